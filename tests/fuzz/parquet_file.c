#include "parquet_file.h"

#include "bench.h"
#include "parquet/format.h"
#include "parquet/thrift.h"

#include <zlib.h>

/* A few bytes can stand for any number of values, which rightly take their time. */
enum { LEAVES_MAX = 32, ROWS_MAX = 1 << 10, VALUES_MAX = 1 << 12, GROUPS_MAX = 3 };

struct chunk {
    int32_t type;
    size_t start, end, value_count, raw_size;
};

struct file {
    struct ps_buffer *out, elements;
    fuzz_compress *compress;
    int32_t codec;
    struct chunk chunks[LEAVES_MAX];
    size_t element_count, leaf_count;
};

static int32_t take_number(struct ps_span *words)
{
    char text[16] = "";
    struct ps_span word = fuzz_cut(words, " ");
    memcpy(text, word.data, PS_MIN(word.size, sizeof text - 1));
    return (int32_t)strtol(text, NULL, 10);
}

static void put_logical_type(struct ps_thrift_writer *element, int logical, int32_t parameter)
{
    struct ps_thrift_writer choice = ps_thrift_put_struct(element, PS_SCHEMA_ELEMENT_LOGICAL_TYPE);
    struct ps_thrift_writer type = ps_thrift_put_struct(&choice, logical);
    if (logical == PS_LOGICAL_DECIMAL)
        ps_thrift_put_i32(&type, PS_DECIMAL_TYPE_SCALE, parameter);
    if (logical == PS_LOGICAL_INTEGER)
        ps_thrift_put_bool(&type, PS_INT_TYPE_IS_SIGNED, parameter);
    if (logical == PS_LOGICAL_TIMESTAMP) {
        struct ps_thrift_writer units = ps_thrift_put_struct(&type, PS_TIME_TYPE_UNIT);
        struct ps_thrift_writer unit = ps_thrift_put_struct(&units, PS_MAX(parameter % 100, 1));
        ps_thrift_end(&unit);
        ps_thrift_end(&units);
    }
    ps_thrift_end(&type);
    ps_thrift_end(&choice);
}

static void add_element(struct file *file, struct ps_span words, struct ps_arena *arena)
{
    const char *name = fuzz_cut_text(&words, " ", arena);
    int32_t repetition = take_number(&words), type = take_number(&words);
    int32_t size = take_number(&words), converted = take_number(&words) % 100;
    int32_t logical = take_number(&words) % 100, parameter = take_number(&words);
    struct ps_thrift_writer element = {.out = &file->elements};
    if (type >= 0) {
        ps_thrift_put_i32(&element, PS_SCHEMA_ELEMENT_TYPE, type);
        ps_thrift_put_i32(&element, PS_SCHEMA_ELEMENT_TYPE_LENGTH, size);
        file->chunks[file->leaf_count++] = (struct chunk){type, file->out->size, file->out->size};
    }
    ps_thrift_put_i32(&element, PS_SCHEMA_ELEMENT_REPETITION, repetition);
    ps_thrift_put_text(&element, PS_SCHEMA_ELEMENT_NAME, name);
    ps_thrift_put_i32(&element, PS_SCHEMA_ELEMENT_NUM_CHILDREN, type < 0 ? size : 0);
    ps_thrift_put_i32(&element, PS_SCHEMA_ELEMENT_CONVERTED_TYPE, converted - 1);
    ps_thrift_put_i32(&element, PS_SCHEMA_ELEMENT_SCALE, parameter);
    if (logical > 0)
        put_logical_type(&element, logical, parameter);
    ps_thrift_end(&element);
    file->element_count++;
}

static void put_page_kind(struct ps_thrift_writer *header, int32_t type, const int32_t numbers[4])
{
    int id = type == PS_PARQUET_DICTIONARY_PAGE ? PS_PAGE_HEADER_DICTIONARY : PS_PAGE_HEADER_DATA;
    bool is_v2 = type == PS_PARQUET_DATA_PAGE_V2;
    struct ps_thrift_writer page =
        ps_thrift_put_struct(header, is_v2 ? PS_PAGE_HEADER_DATA_V2 : id);
    ps_thrift_put_i32(&page, PS_DATA_PAGE_NUM_VALUES, numbers[0]);
    ps_thrift_put_i32(&page, is_v2 ? PS_DATA_PAGE_V2_ENCODING : PS_DATA_PAGE_ENCODING, numbers[1]);
    if (is_v2) {
        ps_thrift_put_i32(&page, PS_DATA_PAGE_V2_DEFINITION_SIZE, numbers[3]);
        ps_thrift_put_i32(&page, PS_DATA_PAGE_V2_REPETITION_SIZE, numbers[2]);
    } else if (type == PS_PARQUET_DATA_PAGE) {
        ps_thrift_put_i32(&page, PS_DATA_PAGE_DEFINITION_ENCODING, PS_PARQUET_RLE + numbers[3]);
        ps_thrift_put_i32(&page, PS_DATA_PAGE_REPETITION_ENCODING, PS_PARQUET_RLE + numbers[2]);
    }
    ps_thrift_end(&page);
}

static void add_page(struct file *file, struct ps_span words, struct ps_span raw)
{
    int32_t type = take_number(&words), numbers[4];
    for (size_t i = 0; i < PS_COUNT_OF(numbers); i++)
        numbers[i] = take_number(&words) % VALUES_MAX;
    size_t levels_size = type == PS_PARQUET_DATA_PAGE_V2 ? (size_t)(numbers[2] + numbers[3]) : 0;
    levels_size = PS_MIN(levels_size, raw.size);
    struct ps_buffer stored = {0};
    ps_put_bytes(&stored, raw.data, levels_size);
    file->compress(&stored, (struct ps_span){raw.data + levels_size, raw.size - levels_size},
                   file->codec);
    struct ps_thrift_writer header = {.out = file->out};
    ps_thrift_put_i32(&header, PS_PAGE_HEADER_TYPE, type);
    ps_thrift_put_i32(&header, PS_PAGE_HEADER_UNCOMPRESSED_SIZE, (int32_t)raw.size);
    ps_thrift_put_i32(&header, PS_PAGE_HEADER_COMPRESSED_SIZE, (int32_t)stored.size);
    ps_thrift_put_i32(&header, PS_PAGE_HEADER_CRC,
                      (int32_t)crc32(0, stored.data, (uInt)stored.size));
    put_page_kind(&header, type, numbers);
    ps_thrift_end(&header);
    ps_put_bytes(file->out, stored.data, stored.size);
    ps_buffer_free(&stored);
    struct chunk *chunk = &file->chunks[file->leaf_count - 1];
    chunk->end = file->out->size;
    chunk->raw_size += raw.size;
    chunk->value_count += type == PS_PARQUET_DICTIONARY_PAGE ? 0 : (size_t)numbers[0];
}

static void put_row_group(const struct file *file, int32_t row_count)
{
    struct ps_thrift_writer group = {.out = file->out};
    ps_thrift_put_list(&group, PS_ROW_GROUP_COLUMNS, PS_THRIFT_STRUCT, file->leaf_count);
    for (const struct chunk *c = file->chunks; c < file->chunks + file->leaf_count; c++) {
        struct ps_thrift_writer column = {.out = file->out};
        struct ps_thrift_writer facts = ps_thrift_put_struct(&column, PS_COLUMN_CHUNK_METADATA);
        ps_thrift_put_i32(&facts, PS_COLUMN_METADATA_TYPE, c->type);
        ps_thrift_put_i32(&facts, PS_COLUMN_METADATA_CODEC, file->codec);
        ps_thrift_put_i64(&facts, PS_COLUMN_METADATA_NUM_VALUES, (int64_t)c->value_count);
        ps_thrift_put_i64(&facts, PS_COLUMN_METADATA_UNCOMPRESSED_SIZE, (int64_t)c->raw_size);
        ps_thrift_put_i64(&facts, PS_COLUMN_METADATA_COMPRESSED_SIZE, (int64_t)(c->end - c->start));
        ps_thrift_put_i64(&facts, PS_COLUMN_METADATA_DATA_PAGE_OFFSET, (int64_t)c->start);
        ps_thrift_end(&facts);
        ps_thrift_end(&column);
    }
    ps_thrift_put_i64(&group, PS_ROW_GROUP_NUM_ROWS, row_count);
    ps_thrift_end(&group);
}

static void put_footer(const struct file *file, int32_t row_count, size_t group_count)
{
    size_t start = file->out->size;
    struct ps_thrift_writer metadata = {.out = file->out};
    ps_thrift_put_i32(&metadata, PS_FILE_METADATA_VERSION, 1);
    ps_thrift_put_list(&metadata, PS_FILE_METADATA_SCHEMA, PS_THRIFT_STRUCT, file->element_count);
    ps_put_bytes(file->out, file->elements.data, file->elements.size);
    ps_thrift_put_i64(&metadata, PS_FILE_METADATA_NUM_ROWS, row_count * (int64_t)group_count);
    ps_thrift_put_list(&metadata, PS_FILE_METADATA_ROW_GROUPS, PS_THRIFT_STRUCT, group_count);
    for (size_t i = 0; i < group_count; i++)
        put_row_group(file, row_count);
    ps_thrift_end(&metadata);
    ps_put_u32(file->out, file->out->size - start);
    ps_put_bytes(file->out, PS_PARQUET_MAGIC, PS_PARQUET_MAGIC_SIZE);
}

void fuzz_put_parquet(struct ps_buffer *out, struct ps_span text, fuzz_compress *compress)
{
    struct ps_arena arena = {0};
    struct ps_span words = fuzz_cut(&text, "\n");
    int32_t row_count = take_number(&words) % ROWS_MAX;
    struct file file = {.out = out, .compress = compress, .codec = take_number(&words)};
    size_t group_count = 1 + (size_t)take_number(&words) % GROUPS_MAX;
    char root[32];
    snprintf(root, sizeof root, "root 0 -1 %d", take_number(&words));
    ps_put_bytes(out, PS_PARQUET_MAGIC, PS_PARQUET_MAGIC_SIZE);
    add_element(&file, ps_text_span(root), &arena);
    while (text.size > 0 && file.leaf_count < LEAVES_MAX) {
        struct ps_span line = fuzz_cut(&text, "\n");
        words = fuzz_cut(&line, "|");
        struct ps_span kind = fuzz_cut(&words, " ");
        if (PS_STARTS_WITH(kind, "e"))
            add_element(&file, words, &arena);
        else if (file.leaf_count > 0)
            add_page(&file, words, line);
    }
    put_footer(&file, row_count, group_count);
    ps_buffer_free(&file.elements);
    ps_arena_free(&arena);
}
