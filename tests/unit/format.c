#include "check.h"

#include "base/random.h"
#include "checkpoint/checkpoint.h"
#include "data/chunk_builder.h"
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
    struct ps_compressor compressor = {0};
    struct ps_chunk_decoder decoder = {0};
    struct ps_chunk chunk = {0};
    struct ps_error err;
    for (size_t i = 0; i < PS_COUNT_OF(contents); i++) {
        struct ps_buffer packed = {0};
        assert_succeeds(ps_compress(&compressor, &packed,
                                    (struct ps_span){(const uint8_t *)contents[i], 8}, &err));
        int result = ps_chunk_decode(&chunk, &decoder, &(struct ps_schema){&list, 1},
                                     ps_buffer_span(&packed), 1, 0, &err);
        if (i == 0)
            assert_succeeds(result);
        else
            assert_fails(result, "damaged");
        ps_buffer_free(&packed);
    }
    ps_compressor_free(&compressor);
    ps_chunk_free(&chunk);
    ps_chunk_decoder_free(&decoder);
}

static struct ps_field every_form[] = {
    {"id", .dtype = PS_I64},
    {"real", .dtype = PS_F32},
    {"wide", .dtype = PS_F64},
    {"short", .dtype = PS_I16},
    {"pixels", .dtype = PS_U8, .shape = {2, {3, 5}}},
    {"pair", .dtype = PS_I32, .shape = {1, {2}}},
    {"ids", .dtype = PS_I64, .form = PS_FORM_LIST},
    {"octets", .dtype = PS_I8, .form = PS_FORM_LIST},
    {"text", .form = PS_FORM_TEXT},
    {"texts", .form = PS_FORM_TEXTS},
    {"blob", .form = PS_FORM_BYTES},
};
enum { FORM_COUNT = PS_COUNT_OF(every_form) };

/* Of one chunk, in which they decide whether dictionaries and narrow planes arise. */
struct habits {
    uint64_t seed, distinct_count, mask;
    size_t size_min, size_spread; /* of strings and lists */
};

static void put_item(struct ps_buffer *out, const struct ps_field *field, struct habits h,
                     uint64_t key)
{
    uint64_t item = ps_random_draw(h.seed, key % h.distinct_count);
    size_t size = ps_dtype_size(field->dtype);
    if (ps_field_has_strings(field))
        size = h.size_min + item % h.size_spread;
    if (field->form == PS_FORM_TEXTS)
        ps_put_u32(out, size);
    /* Bytes of 255 make strings of different sizes look alike to the dictionary. */
    for (size_t i = 0; i < size; i++)
        ps_put_u8(out, (ps_random_draw(item, i / 8) | ~h.mask) >> i % 8 * 8);
}

static struct ps_span make_value(struct ps_buffer *out, size_t f, struct habits h, size_t record)
{
    const struct ps_field *field = &every_form[f];
    uint64_t key = ps_random_draw(h.seed + f, record);
    size_t count = ps_field_is_list(field) ? key % h.size_spread : ps_shape_count(&field->shape);
    out->size = 0;
    for (size_t i = 0; i < count; i++)
        put_item(out, field, h, ps_random_draw(key, i));
    return ps_buffer_span(out);
}

static void encode_chunk(struct ps_buffer *packed, struct ps_chunk_encoder *encoder,
                         struct habits h, size_t count)
{
    struct ps_error err;
    struct ps_chunk_builder builder = {&(struct ps_schema){every_form, FORM_COUNT}};
    struct ps_buffer rooms[FORM_COUNT] = {0};
    for (size_t r = 0; r < count; r++) {
        struct ps_span values[FORM_COUNT];
        for (size_t f = 0; f < FORM_COUNT; f++)
            values[f] = make_value(&rooms[f], f, h, r);
        assert_succeeds(ps_chunk_builder_add(&builder, values, &err));
    }
    size_t size = builder.size;
    packed->size = 0;
    assert_succeeds(ps_chunk_builder_finish(&builder, encoder, packed, &err));
    assert_int_equal(ps_chunk_plain_size(ps_buffer_span(packed)), size);
    ps_chunk_builder_free(&builder);
    for (size_t f = 0; f < FORM_COUNT; f++)
        ps_buffer_free(&rooms[f]);
}

static void every_form_comes_back_from_a_chunk(void **state)
{
    static const uint64_t distinct_counts[] = {1, 3, 300, UINT64_MAX};
    static const uint64_t masks[] = {UINT64_MAX, 0x1ff, 0};
    static const size_t sizes[][2] = {{0, 1}, {8, 1}, {3, 1}, {6, 4}, {0, 20}};
    struct ps_error err;
    struct ps_chunk_encoder *used = ps_chunk_encoder_new(&err);
    struct ps_chunk_decoder decoder = {0};
    struct ps_chunk chunk = {0};
    struct ps_buffer packed = {0}, again = {0}, room = {0};
    for (size_t trial = 0; trial < 60; trial++) {
        struct habits h = {trial, distinct_counts[trial % 4], masks[trial % 3], sizes[trial % 5][0],
                           sizes[trial % 5][1]};
        size_t count = trial % 7 ? 1 + ps_random_draw(1, trial) % 900 : 1 + trial % 2;
        struct ps_chunk_encoder *fresh = ps_chunk_encoder_new(&err);
        require(used && fresh);
        encode_chunk(&packed, used, h, count);
        encode_chunk(&again, fresh, h, count);
        ps_chunk_encoder_free(fresh);
        assert_int_equal(packed.size, again.size);
        assert_memory_equal(packed.data, again.data, packed.size);

        assert_succeeds(ps_chunk_decode(&chunk, &decoder,
                                        &(struct ps_schema){every_form, FORM_COUNT},
                                        ps_buffer_span(&packed), count, 0, &err));
        for (size_t i = 0; i < count * FORM_COUNT; i++) {
            struct ps_span wanted = make_value(&room, i % FORM_COUNT, h, i / FORM_COUNT);
            struct ps_span found = ps_chunk_value(&chunk, i % FORM_COUNT, i / FORM_COUNT);
            assert_int_equal(found.size, wanted.size);
            assert_memory_equal(found.data, wanted.data, wanted.size);
        }
    }
    ps_chunk_encoder_free(used);
    ps_chunk_decoder_free(&decoder);
    ps_chunk_free(&chunk);
    ps_buffer_free(&packed);
    ps_buffer_free(&again);
    ps_buffer_free(&room);
}

/* The texts ab, c and ab, as pskit-shard(5) describes them. */
static const uint8_t documented_column[] = {
    0x5c, 0x2a, 0x4d, 0x18, 32, 0, 0, 0, 0, 0, 0, 0, 17, 0, 0, 0, 1, /* the head */
    1,    0,    0,    1,    0,  0, 0, 0, 0, 0,                       /* codes */
    1,    2,    1,    0,    0,  0, 0, 0, 0,                          /* sizes */
    1,    'a',  'b',  'c',                                           /* elements */
};

static void a_column_is_as_documented_and_its_damage_is_named(void **state)
{
    static const struct {
        size_t at;
        uint8_t byte;
        const char *words;
    } harms[] = {
        {4, 33, "record 7 on is damaged: its sizes disagree"},
        {8, 1, "its sizes disagree"},
        {12, 18, "record 7 on is damaged, in `city`: its sizes disagree"},
        {15, 1, "its sizes disagree"},
        {16, 2, "its sizes disagree"},
        {17, 3, "in `city`: a byte plane is malformed"},
        {18, 1, "in `city`: a code is not in its dictionary"},
        {20, 3, "in `city`: a code is not in its dictionary"},
        {35, 1, "in `city`: its sizes disagree"},
        {36, 2, "in `city`: a byte plane is malformed"},
    };
    struct ps_schema one = {&(struct ps_field){"city", .form = PS_FORM_TEXT}, 1};
    struct ps_error err;
    struct ps_buffer packed = {0};
    struct ps_chunk_encoder *encoder = ps_chunk_encoder_new(&err);
    struct ps_chunk_column plain = {(const uint8_t *)"abcab", (uint32_t[]){2, 3, 5}, 4};
    require(encoder);
    assert_succeeds(ps_chunk_encode(encoder, &one, &plain, 3, &packed, &err));
    assert_int_equal(packed.size, sizeof documented_column);
    assert_memory_equal(packed.data, documented_column, packed.size);

    struct ps_chunk_decoder decoder = {0};
    struct ps_chunk chunk = {0};
    for (size_t i = 0; i < PS_COUNT_OF(harms); i++) {
        packed.data[harms[i].at] = harms[i].byte;
        assert_fails(ps_chunk_decode(&chunk, &decoder, &one, ps_buffer_span(&packed), 3, 7, &err),
                     harms[i].words);
        assert_int_equal(err.kind, PS_ERROR_DAMAGED);
        packed.data[harms[i].at] = documented_column[harms[i].at];
    }
    ps_chunk_free(&chunk);
    ps_chunk_decoder_free(&decoder);
    ps_chunk_encoder_free(encoder);
    ps_buffer_free(&packed);
}

/* A chunk from a peer has no checksum around it. */
static void a_harmed_chunk_decodes_or_is_called_damaged(void **state)
{
    enum { COUNT = 70 };
    struct ps_error err;
    struct ps_chunk_encoder *encoder = ps_chunk_encoder_new(&err);
    struct ps_chunk_decoder decoder = {0};
    struct ps_chunk chunk = {0};
    struct ps_buffer packed = {0};
    require(encoder);
    encode_chunk(&packed, encoder, (struct habits){1, 9, UINT64_MAX, 0, 4}, COUNT);
    size_t refused_count = 0;
    for (size_t at = 0; at < packed.size; at++) {
        packed.data[at] ^= (uint8_t)(1 << at % 8);
        if (ps_chunk_decode(&chunk, &decoder, &(struct ps_schema){every_form, FORM_COUNT},
                            ps_buffer_span(&packed), COUNT, 0, &err) < 0) {
            assert_int_equal(err.kind, PS_ERROR_DAMAGED);
            refused_count++;
        }
        packed.data[at] ^= (uint8_t)(1 << at % 8);
    }
    assert_true(refused_count > packed.size / 2);
    ps_chunk_free(&chunk);
    ps_chunk_decoder_free(&decoder);
    ps_chunk_encoder_free(encoder);
    ps_buffer_free(&packed);
}

/* Such a column is a few bytes, and is padded to what a reader will believe. */
static void a_large_constant_value_comes_back(void **state)
{
    enum { SIZE = 4 << 20 };
    struct ps_schema one = {&(struct ps_field){"zeros", .dtype = PS_U8, .shape = {1, {SIZE}}}, 1};
    struct ps_error err;
    struct ps_chunk_encoder *encoder = ps_chunk_encoder_new(&err);
    struct ps_chunk_decoder decoder = {0};
    struct ps_chunk chunk = {0};
    struct ps_buffer packed = {0};
    uint8_t *zeros = calloc(SIZE, 1);
    require(encoder && zeros);
    assert_succeeds(ps_chunk_encode(encoder, &one, &(struct ps_chunk_column){zeros, NULL, SIZE}, 1,
                                    &packed, &err));
    assert_int_equal(packed.size, SIZE >> 15);
    assert_succeeds(ps_chunk_decode(&chunk, &decoder, &one, ps_buffer_span(&packed), 1, 0, &err));
    assert_memory_equal(ps_chunk_value(&chunk, 0, 0).data, zeros, SIZE);
    free(zeros);
    ps_chunk_free(&chunk);
    ps_chunk_decoder_free(&decoder);
    ps_chunk_encoder_free(encoder);
    ps_buffer_free(&packed);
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
          TEST(every_form_comes_back_from_a_chunk),
          TEST(a_column_is_as_documented_and_its_damage_is_named),
          TEST(a_harmed_chunk_decodes_or_is_called_damaged),
          TEST(a_large_constant_value_comes_back), TEST(any_damage_to_a_checkpoint_shows),
          TEST(the_hash_follows_the_state_and_not_the_parts),
          TEST(a_newer_format_is_told_from_damage))
