/* Times the C API's predictor: predict CHECKPOINT SHARD BATCH THREADS
 *
 * It prints the microseconds of one ps_predictor_run. The batches are read beforehand, and each is
 * run once, so the rows are as cold as a service would find them. It uses only the public API, so
 * that another build's libps can be preloaded. */
#include <ps.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RECORD_COUNT = 204800, BATCH_COUNT_MAX = 20000, FIELDS_MAX = 256 };

static struct ps_error err;

static void require(int holds)
{
    if (holds)
        return;
    fprintf(stderr, "predict: %s\n", *err.text ? err.text : "out of memory, or too many fields");
    exit(1);
}

static void *copy_of(const void *bytes, size_t size)
{
    void *copy = malloc(size + 1);
    require(copy != NULL);
    return size > 0 ? memcpy(copy, bytes, size) : copy;
}

static void read_batch(struct ps_values *inputs, int input_count,
                       const struct ps_predictor *predictor, struct ps_records *records,
                       uint64_t *numbers, size_t count)
{
    struct ps_values columns[FIELDS_MAX];
    int field_count = ps_records_field_count(records, &err);
    require(field_count <= FIELDS_MAX &&
            ps_records_read(records, numbers, count, columns, (size_t)field_count, &err) >= 0);
    for (int i = 0; i < input_count; i++) {
        struct ps_field_info info;
        require(ps_predictor_input(predictor, i, &info, &err) == 0);
        int field = ps_records_find(records, info.name, &err);
        require(field >= 0);
        struct ps_values column = columns[field];
        inputs[i] = (struct ps_values){copy_of(column.data, column.size), column.size, NULL};
        if (column.offsets)
            inputs[i].offsets = copy_of(column.offsets, (count + 1) * sizeof *column.offsets);
    }
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int argc, char **argv)
{
    size_t size = argc == 5 ? strtoul(argv[3], NULL, 10) : 0;
    if (size == 0 || size > RECORD_COUNT) {
        fputs("usage: predict CHECKPOINT SHARD BATCH THREADS\n", stderr);
        return 2;
    }
    struct ps_snapshot *snapshot = ps_snapshot_open(argv[1], &err);
    require(snapshot != NULL);
    struct ps_records *records = ps_records_open((const char *const *)argv + 2, 1, &err);
    require(records != NULL);
    struct ps_predictor *predictor =
        ps_predictor_open(snapshot, NULL, strtoul(argv[4], NULL, 10), size, &err);
    require(predictor != NULL);

    size_t count = RECORD_COUNT / size < BATCH_COUNT_MAX ? RECORD_COUNT / size : BATCH_COUNT_MAX;
    size_t input_count = (size_t)ps_predictor_input_count(predictor, &err);
    struct ps_values *inputs = calloc(count * input_count, sizeof *inputs), output;
    uint64_t *numbers = calloc(size, sizeof *numbers);
    require(inputs && numbers);
    for (size_t b = 0; b < count; b++) {
        for (size_t i = 0; i < size; i++)
            numbers[i] = b * size + i;
        read_batch(inputs + b * input_count, (int)input_count, predictor, records, numbers, size);
    }
    double start_us = now_us();
    for (size_t b = 0; b < count; b++)
        require(ps_predictor_run(predictor, size, inputs + b * input_count, input_count, &output, 1,
                                 &err) == 0);
    printf("%.2f\n", (now_us() - start_us) / (double)count);

    for (size_t i = 0; i < count * input_count; i++) {
        free((void *)inputs[i].data);
        free((void *)inputs[i].offsets);
    }
    free(inputs);
    free(numbers);
    ps_predictor_close(predictor);
    ps_records_close(records);
    ps_snapshot_close(snapshot);
    return 0;
}
