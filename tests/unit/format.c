#include "check.h"

#include "base/random.h"
#include "checkpoint/checkpoint.h"
#include "data/loader.h"
#include "data/shard_reader.h"
#include "data/shard_writer.h"

#include <unistd.h>

struct scratch {
    struct ps_file file;
    char path[32];
};

static void open_scratch(struct scratch *s)
{
    struct ps_error err;
    assert_succeeds(ps_file_open_temporary(&s->file, &err));
    snprintf(s->path, sizeof s->path, "/proc/self/fd/%d", s->file.descriptor);
}

static struct ps_field fields[] = {
    {"x", PS_FIELD_FEATURE, PS_F32},
    {"label", PS_FIELD_LABEL, PS_I32, .class_count = 2,
     .class_names = (const char *[]){"no", "yes"}},
};
static const struct ps_schema schema = {fields, 2};

/* Record r is (r % 16, r % modulus). There are 1,024 to a chunk. */
static void write_shard(const struct scratch *s, int32_t count, int32_t modulus)
{
    struct ps_error err;
    struct ps_shard_writer *writer = ps_shard_writer_open(&s->file, &schema, &err);
    require(writer);
    for (int32_t r = 0; r < count; r++) {
        float x = (float)(r % 16);
        int32_t label = r % modulus;
        assert_succeeds(ps_shard_writer_add(
            writer, (struct ps_span[]){{(uint8_t *)&x, 4}, {(uint8_t *)&label, 4}}, &err));
    }
    assert_succeeds(ps_shard_writer_close(writer, 0, &err));
}

static int read_in_order(const char *path, struct ps_error *err)
{
    struct ps_shard_reader reader;
    int found = ps_shard_reader_open(&reader, path, err) < 0 ? -1 : 1;
    while (found > 0 && (found = ps_shard_reader_next(&reader, err)) > 0)
        assert_true(ps_dtype_read(PS_F32, reader.values[0].data, 0) ==
                    (double)((reader.record_count - 1) % 16));
    ps_shard_reader_close(&reader);
    return found;
}

static int read_by_index(const char *path, struct ps_error *err)
{
    struct ps_dataset *data = ps_dataset_open(&(struct ps_texts){&path, 1}, NULL, err);
    struct ps_loader *loader = data ? ps_loader_new(data, &schema, 4, err) : NULL;
    struct ps_batch batch;
    int result =
        loader ? ps_loader_gather(loader, 0, (uint64_t[]){2099, 3, 1025, 4}, 4, &batch, err) : -1;
    if (result == 0)
        assert_memory_equal(batch.columns[0], ((float[]){3, 3, 1, 4}), 4 * sizeof(float));
    ps_loader_free(loader);
    ps_dataset_close(data);
    return result;
}

static void assert_all_damage_shows(const struct scratch *s,
                                    int (*read_all)(const char *, struct ps_error *))
{
    struct ps_error err;
    int descriptor = s->file.descriptor;
    off_t size = ps_file_size(&s->file);
    assert_succeeds(read_all(s->path, &err));
    for (off_t at = 0; at < size; at++) {
        uint8_t byte = 0;
        require(pread(descriptor, &byte, 1, at) == 1);
        require(pwrite(descriptor, &(uint8_t){byte ^ (uint8_t)(1 << at % 8)}, 1, at) == 1);
        assert_fails(read_all(s->path, &err), "damaged");
        assert_int_equal(err.kind, PS_ERROR_DAMAGED);
        require(pwrite(descriptor, &byte, 1, at) == 1);
    }
    require(pwrite(descriptor, "", 1, size) == 1);
    assert_fails(read_all(s->path, &err), "damaged");
    while (size-- > 0) {
        require(ftruncate(descriptor, size) == 0);
        assert_fails(read_all(s->path, &err), size == 0 ? "empty" : "damaged");
        assert_int_equal(err.kind, PS_ERROR_DAMAGED);
    }
}

static void any_damage_to_a_shard_shows(void **state)
{
    for (int way = 0; way < 2; way++) {
        struct scratch s;
        open_scratch(&s);
        write_shard(&s, 2100, 2);
        assert_all_damage_shows(&s, way ? read_by_index : read_in_order);
        ps_file_close(&s.file);
    }
}

static void a_label_out_of_range_names_its_record(void **state)
{
    struct scratch s;
    struct ps_error err;
    open_scratch(&s);
    write_shard(&s, 2100, 3);
    assert_fails(read_in_order(s.path, &err), "record 2: the label 2 is out of range");
    assert_fails(read_by_index(s.path, &err), "record 2048: the label 2 is out of range");
    ps_file_close(&s.file);
}

/* Record r's value of field f is up to 800 bytes of a pattern, and empty for one in nine. */
static struct ps_span varying_value(uint64_t record, size_t field)
{
    static uint8_t pattern[2048];
    for (size_t i = 0; !pattern[sizeof pattern - 1] && i < sizeof pattern; i++)
        pattern[i] = (uint8_t)(ps_random_draw(7, i) | 1);
    uint64_t bits = ps_random_draw(record, field);
    return (struct ps_span){pattern + bits % 1000, bits % 9 ? (bits >> 32) % 101 * 8 : 0};
}

static void values_that_vary_in_size_come_back_in_any_order(void **state)
{
    enum { COUNT = 700, BATCH = 50 };
    struct ps_field varying[] = {{"ids", .dtype = PS_I64, .form = PS_FORM_LIST},
                                 {"blob", .form = PS_FORM_BYTES}};
    struct ps_schema both = {varying, 2};
    struct scratch s;
    struct ps_error err;
    open_scratch(&s);
    struct ps_shard_writer *writer = ps_shard_writer_open(&s.file, &both, &err);
    require(writer);
    for (uint64_t r = 0; r < COUNT; r++)
        assert_succeeds(ps_shard_writer_add(
            writer, (struct ps_span[]){varying_value(r, 0), varying_value(r, 1)}, &err));
    assert_succeeds(ps_shard_writer_close(writer, 0, &err));

    /* The cache has room for one chunk, so a batch outlives those that it came from. */
    struct ps_dataset *data =
        ps_dataset_open(&(struct ps_texts){(const char *[]){s.path}, 1}, NULL, &err);
    struct ps_loader *loader = data ? ps_loader_new(data, &both, BATCH, &err) : NULL;
    require(loader && ps_dataset_catalog(data)->chunk_count > 4);
    assert_in_range(ps_catalog_record_size(ps_dataset_catalog(data)), 650, 800);
    struct ps_batch batches[PS_LOADER_BUFFER_COUNT];
    for (size_t number = 0; number < COUNT / BATCH; number++) {
        uint64_t records[BATCH];
        for (size_t i = 0; i < BATCH; i++)
            records[i] = ps_random_permute(1, COUNT, number * BATCH + i);
        size_t buffer = number % PS_LOADER_BUFFER_COUNT;
        assert_succeeds(ps_loader_gather(loader, buffer, records, BATCH, &batches[buffer], &err));

        /* The oldest batch that is still alive. */
        size_t oldest = number - PS_MIN(number, PS_LOADER_BUFFER_COUNT - 1);
        const struct ps_batch *batch = &batches[oldest % PS_LOADER_BUFFER_COUNT];
        for (size_t i = 0; i < 2 * BATCH; i++) {
            struct ps_span found = ((const struct ps_span *)batch->columns[i % 2])[i / 2];
            struct ps_span wanted =
                varying_value(ps_random_permute(1, COUNT, oldest * BATCH + i / 2), i % 2);
            assert_int_equal(found.size, wanted.size);
            assert_memory_equal(found.data, wanted.data, wanted.size);
        }
    }
    ps_loader_free(loader);
    ps_dataset_close(data);
    ps_file_close(&s.file);
}

static void sizes_that_disagree_with_their_chunk_are_damage(void **state)
{
    static const char *const contents[] = {"\4\0\0\0abcd", "\x08\0\0\0abcd", "\0\0\0\0abcd",
                                           "\2\0\0\0abcd"};
    struct ps_field list = {"x", .dtype = PS_I32, .form = PS_FORM_LIST};
    struct ps_decompressor decompressor = {0};
    struct ps_chunk chunk = {0};
    struct ps_error err;
    for (size_t i = 0; i < PS_COUNT_OF(contents); i++) {
        struct ps_buffer packed = {0};
        assert_succeeds(
            ps_zstd_compress(&packed, (struct ps_span){(const uint8_t *)contents[i], 8}, &err));
        int result = ps_chunk_decode(&chunk, &decompressor, &(struct ps_schema){&list, 1},
                                     ps_buffer_span(&packed), 1, 0, &err);
        if (i == 0)
            assert_succeeds(result);
        else
            assert_fails(result, "damaged");
        ps_buffer_free(&packed);
    }
    ps_chunk_free(&chunk);
    ps_decompressor_free(&decompressor);
}

static const float *made_up_piece(void *context, const struct ps_dense_chunk *piece,
                                  struct ps_error *err)
{
    float *values = context;
    for (size_t i = piece->slice.first; i < piece->slice.end; i++)
        values[i - piece->slice.first] = (float)(i % 7 + 10 * piece->vector);
    return values;
}

static void write_checkpoint(const struct scratch *s, size_t float_count, size_t part_count)
{
    static float values[PS_DENSE_CHUNK_MAX];
    struct ps_error err;
    struct ps_tensor tensor = {"w", .shape = {1, {float_count}}};
    struct ps_manifest manifest = {.fingerprint = "",
                                   .model_name = "m",
                                   .model_text = "",
                                   .schema = schema,
                                   .layout = {&tensor, 1, float_count},
                                   .optimizer = "sgd",
                                   .vector_count = 2};
    ps_manifest_divide(&manifest, part_count);
    assert_succeeds(ps_checkpoint_write_stream(
        &s->file, &manifest, (struct ps_checkpoint_source){made_up_piece, values}, &err));
}

static int hash_checkpoint(const char *path, struct ps_state_hash *hash, struct ps_error *err)
{
    struct ps_checkpoint *checkpoint = ps_checkpoint_open(path, err);
    int result = checkpoint ? ps_checkpoint_hash(checkpoint, hash, err) : -1;
    ps_checkpoint_close(checkpoint);
    return result;
}

static int read_checkpoint(const char *path, struct ps_error *err)
{
    return hash_checkpoint(path, &(struct ps_state_hash){0}, err);
}

static void any_damage_to_a_checkpoint_shows(void **state)
{
    struct scratch s;
    open_scratch(&s);
    write_checkpoint(&s, 130, 2);
    assert_all_damage_shows(&s, read_checkpoint);
    ps_file_close(&s.file);
}

static void the_hash_follows_the_state_and_not_the_parts(void **state)
{
    struct ps_state_hash hashes[3];
    for (size_t i = 0; i < PS_COUNT_OF(hashes); i++) {
        struct scratch s;
        struct ps_error err;
        open_scratch(&s);
        write_checkpoint(&s, 600000 + (i == 2), i == 1 ? 5 : 1);
        assert_succeeds(hash_checkpoint(s.path, &hashes[i], &err));
        ps_file_close(&s.file);
    }
    assert_string_equal(hashes[0].text, hashes[1].text);
    assert_string_not_equal(hashes[0].text, hashes[2].text);
}

static void a_newer_format_is_told_from_damage(void **state)
{
    struct scratch s;
    struct ps_error err;
    open_scratch(&s);
    struct ps_sections sections = {.file = s.file};
    struct ps_section first = {PS_TAG_CHECKPOINT, .meta = {(const uint8_t *)"\x63\0\0\0", 4}};
    assert_succeeds(ps_sections_write(&sections, &first, (struct ps_span){0}, &err));
    assert_fails(read_checkpoint(s.path, &err), "checkpoint format 99");
    assert_int_equal(err.kind, PS_ERROR_FAILED);
    assert_fails(read_in_order(s.path, &err), "is a checkpoint, where a shard is expected");
    ps_sections_free(&sections);
    ps_file_close(&s.file);
}

RUN_TESTS(TEST(any_damage_to_a_shard_shows), TEST(a_label_out_of_range_names_its_record),
          TEST(values_that_vary_in_size_come_back_in_any_order),
          TEST(sizes_that_disagree_with_their_chunk_are_damage),
          TEST(any_damage_to_a_checkpoint_shows),
          TEST(the_hash_follows_the_state_and_not_the_parts),
          TEST(a_newer_format_is_told_from_damage))
