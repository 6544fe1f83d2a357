/* A user of the public API alone, in what C99 and C++ have in common.
 *
 *     use-api dump CHECKPOINT NAME     a tensor or a table, in the form of ps-ckpt dump
 *     use-api predict CHECKPOINT DEVICE BATCH SHARD...     each record's outputs, as a JSON array
 *     use-api version CHECKPOINT
 *
 * A CHECKPOINT of pull=ADDRESS is a live job's. */
#include "ps.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COLUMNS_MAX = 64, PAGE_ROWS = 7 };

static struct ps_error err;

static void need(int holds, const char *otherwise)
{
    if (holds)
        return;
    fprintf(stderr, "use-api: error: %s\n", otherwise);
    exit(1);
}

static size_t checked(int64_t result)
{
    need(result >= 0, err.text);
    return (size_t)result;
}

static void *room(size_t size)
{
    void *memory = calloc(size + 1, 1);
    need(memory != NULL, "out of memory");
    return memory;
}

static void print_floats(const float *values, size_t count, const char *before)
{
    for (size_t i = 0; i < count; i++)
        printf("%s%.9g", i ? ", " : before, (double)values[i]);
}

static void dump_tensor(const struct ps_snapshot *snapshot, int tensor)
{
    struct ps_tensor_info info;
    checked(ps_snapshot_tensor(snapshot, tensor, &info, &err));
    float *values = (float *)room(info.count * sizeof(float));
    checked(ps_snapshot_read(snapshot, tensor, values, info.count, &err));
    printf("{\"shape\": [");
    for (size_t axis = 0; axis < info.rank; axis++)
        printf("%s%zu", axis ? ", " : "", info.shape[axis]);
    print_floats(values, info.count, "], \"values\": [");
    puts("]}");
    free(values);
}

static void dump_table(const struct ps_snapshot *snapshot, int table)
{
    struct ps_table_info info;
    checked(ps_snapshot_table(snapshot, table, &info, &err));
    uint64_t keys[PAGE_ROWS];
    float *rows = (float *)room(PAGE_ROWS * info.width * sizeof(float));
    size_t first = 0, count;
    for (; (count = checked(ps_snapshot_list(snapshot, table, first, keys, PAGE_ROWS, &err))) > 0;
         first += count) {
        checked(ps_snapshot_look_up(snapshot, table, keys, count, rows, count * info.width, NULL,
                                    &err));
        for (size_t i = 0; i < count; i++) {
            printf("{\"key\": \"%" PRIu64 "\"", keys[i]);
            print_floats(rows + i * info.width, info.width, ", \"values\": [");
            puts("]}");
        }
    }
    need(first == info.row_count, "the list does not have all the rows");
    free(rows);
}

static void run_on_columns(struct ps_predictor *predictor, struct ps_records *records,
                           const uint64_t *numbers, size_t count, struct ps_values *outputs)
{
    struct ps_values columns[COLUMNS_MAX], inputs[COLUMNS_MAX];
    size_t field_count = checked(ps_records_field_count(records, &err));
    size_t input_count = checked(ps_predictor_input_count(predictor, &err));
    need(field_count <= COLUMNS_MAX && input_count <= COLUMNS_MAX, "too many fields");
    checked(ps_records_read(records, numbers, count, columns, field_count, &err));
    for (size_t i = 0; i < input_count; i++) {
        struct ps_field_info input;
        checked(ps_predictor_input(predictor, (int)i, &input, &err));
        inputs[i] = columns[checked(ps_records_find(records, input.name, &err))];
    }
    checked(ps_predictor_run(predictor, count, inputs, input_count, outputs,
                             checked(ps_predictor_output_count(predictor, &err)), &err));
}

static void print_unknown_keys(const struct ps_predictor *predictor)
{
    const struct ps_field_keys *fields = NULL;
    size_t count = checked(ps_predictor_unknown_keys(predictor, &fields, &err));
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "%s %lu/%lu\n", fields[i].name, (unsigned long)fields[i].unknown_count,
                (unsigned long)fields[i].count);
}

/* With BY_COLUMNS set, the records pass through this program. */
static void predict(struct ps_predictor *predictor, struct ps_records *records)
{
    struct ps_values outputs[COLUMNS_MAX];
    size_t count = checked(ps_records_count(records, &err));
    size_t output_count = checked(ps_predictor_output_count(predictor, &err));
    uint64_t *numbers = (uint64_t *)room(count * sizeof(uint64_t));
    for (size_t i = 0; i < count; i++)
        numbers[i] = i;
    if (getenv("BY_COLUMNS")) {
        run_on_columns(predictor, records, numbers, count, outputs);
    } else {
        /* The first run must leave no trace in the second's outputs or unknown keys. */
        checked(
            ps_predictor_run_records(predictor, records, numbers, 1, outputs, output_count, &err));
        checked(ps_predictor_run_records(predictor, records, numbers, count, outputs, output_count,
                                         &err));
    }
    setlocale(LC_ALL, "C");
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < output_count; k++) {
            struct ps_output_info info;
            checked(ps_predictor_output(predictor, (int)k, &info, &err));
            print_floats((const float *)outputs[k].data + i * info.count, info.count,
                         k ? ", " : "[");
        }
        puts("]");
    }
    print_unknown_keys(predictor);
    free(numbers);
}

int main(int argc, char **argv)
{
    need(argc >= 3, "see the top of use-api.c");
    setlocale(LC_ALL, "");
    struct ps_snapshot *snapshot = strncmp(argv[2], "pull=", 5) == 0
                                       ? ps_snapshot_pull(argv[2] + 5, NULL, 120, &err)
                                       : ps_snapshot_open(argv[2], &err);
    need(snapshot != NULL, err.text);
    if (strcmp(argv[1], "predict") == 0 && argc >= 6) {
        struct ps_predictor *predictor =
            ps_predictor_open(snapshot, argv[3], 2, strtoul(argv[4], NULL, 10), &err);
        need(predictor != NULL, err.text);
        ps_snapshot_close(snapshot);
        struct ps_records *records =
            ps_records_open((const char *const *)argv + 5, (size_t)argc - 5, &err);
        need(records != NULL, err.text);
        predict(predictor, records);
        ps_records_close(records);
        ps_predictor_close(predictor);
        return 0;
    }
    setlocale(LC_ALL, "C");
    if (strcmp(argv[1], "dump") != 0 || argc != 4)
        printf("%zu\n", checked(ps_snapshot_version(snapshot, &err)));
    else if (ps_snapshot_find_table(snapshot, argv[3], NULL) >= 0)
        dump_table(snapshot, ps_snapshot_find_table(snapshot, argv[3], NULL));
    else
        dump_tensor(snapshot, (int)checked(ps_snapshot_find_tensor(snapshot, argv[3], &err)));
    ps_snapshot_close(snapshot);
    return 0;
}
