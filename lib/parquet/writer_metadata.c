#include "parquet/writer_metadata.h"

#include "parquet/format.h"
#include "parquet/thrift.h"
#include "parquet/varint.h"

#include <isa-l/crc.h>

/* A list is a group of this name, repeated, with one field of the second name. */
#define LIST_GROUP "list"
#define LIST_ELEMENT "element"

/* Both annotations are written, as older readers know only the converted type. */
static const struct annotated_type {
    enum ps_parquet_physical_type physical;
    enum ps_parquet_converted_type converted;
    enum ps_parquet_logical_type logical;
} types[] = {
    [PS_PARQUET_INT32] = {PS_PHYSICAL_INT32, PS_CONVERTED_NONE, PS_LOGICAL_NONE},
    [PS_PARQUET_INT64] = {PS_PHYSICAL_INT64, PS_CONVERTED_NONE, PS_LOGICAL_NONE},
    [PS_PARQUET_UINT64] = {PS_PHYSICAL_INT64, PS_CONVERTED_UINT_64, PS_LOGICAL_INTEGER},
    [PS_PARQUET_FLOAT] = {PS_PHYSICAL_FLOAT, PS_CONVERTED_NONE, PS_LOGICAL_NONE},
    [PS_PARQUET_DOUBLE] = {PS_PHYSICAL_DOUBLE, PS_CONVERTED_NONE, PS_LOGICAL_NONE},
    [PS_PARQUET_STRING] = {PS_PHYSICAL_BYTE_ARRAY, PS_CONVERTED_UTF8, PS_LOGICAL_STRING},
    [PS_PARQUET_DATE] = {PS_PHYSICAL_INT32, PS_CONVERTED_DATE, PS_LOGICAL_DATE},
    [PS_PARQUET_TIMESTAMP] = {PS_PHYSICAL_INT64, PS_CONVERTED_TIMESTAMP_MICROS,
                              PS_LOGICAL_TIMESTAMP},
    [PS_PARQUET_FLOAT_LIST] = {PS_PHYSICAL_FLOAT, PS_CONVERTED_LIST, PS_LOGICAL_LIST},
};

void ps_parquet_put_page_header(struct ps_buffer *out, size_t value_count, size_t raw_size,
                                struct ps_span stored)
{
    struct ps_thrift_writer header = {.out = out};
    ps_thrift_put_i32(&header, PS_PAGE_HEADER_TYPE, PS_PARQUET_DATA_PAGE);
    ps_thrift_put_i32(&header, PS_PAGE_HEADER_UNCOMPRESSED_SIZE, (int32_t)raw_size);
    ps_thrift_put_i32(&header, PS_PAGE_HEADER_COMPRESSED_SIZE, (int32_t)stored.size);
    ps_thrift_put_i32(&header, PS_PAGE_HEADER_CRC,
                      (int32_t)crc32_gzip_refl(0, stored.data, stored.size));
    struct ps_thrift_writer page = ps_thrift_put_struct(&header, PS_PAGE_HEADER_DATA);
    ps_thrift_put_i32(&page, PS_DATA_PAGE_NUM_VALUES, (int32_t)value_count);
    ps_thrift_put_i32(&page, PS_DATA_PAGE_ENCODING, PS_PARQUET_PLAIN);
    ps_thrift_put_i32(&page, PS_DATA_PAGE_DEFINITION_ENCODING, PS_PARQUET_RLE);
    ps_thrift_put_i32(&page, PS_DATA_PAGE_REPETITION_ENCODING, PS_PARQUET_RLE);
    ps_thrift_end(&page);
    ps_thrift_end(&header);
}

static void put_column_chunk(struct ps_buffer *out, const struct ps_parquet_written_column *column)
{
    const char *path[] = {column->name, LIST_GROUP, LIST_ELEMENT};
    size_t depth = column->type == PS_PARQUET_FLOAT_LIST ? PS_COUNT_OF(path) : 1;
    struct ps_thrift_writer chunk = {.out = out};
    ps_thrift_put_i64(&chunk, PS_COLUMN_CHUNK_FILE_OFFSET, 0); /* required, but deprecated */
    struct ps_thrift_writer metadata = ps_thrift_put_struct(&chunk, PS_COLUMN_CHUNK_METADATA);
    ps_thrift_put_i32(&metadata, PS_COLUMN_METADATA_TYPE, (int32_t)types[column->type].physical);
    ps_thrift_put_list(&metadata, PS_COLUMN_METADATA_ENCODINGS, PS_THRIFT_I32, 2);
    ps_put_zigzag(out, PS_PARQUET_PLAIN);
    ps_put_zigzag(out, PS_PARQUET_RLE);
    ps_thrift_put_list(&metadata, PS_COLUMN_METADATA_PATH, PS_THRIFT_BINARY, depth);
    for (size_t i = 0; i < depth; i++)
        ps_thrift_put_text_item(out, path[i]);
    ps_thrift_put_i32(&metadata, PS_COLUMN_METADATA_CODEC, PS_PARQUET_ZSTD);
    ps_thrift_put_i64(&metadata, PS_COLUMN_METADATA_NUM_VALUES, (int64_t)column->value_count);
    ps_thrift_put_i64(&metadata, PS_COLUMN_METADATA_UNCOMPRESSED_SIZE, (int64_t)column->raw_size);
    ps_thrift_put_i64(&metadata, PS_COLUMN_METADATA_COMPRESSED_SIZE, (int64_t)column->stored_size);
    ps_thrift_put_i64(&metadata, PS_COLUMN_METADATA_DATA_PAGE_OFFSET, (int64_t)column->offset);
    ps_thrift_end(&metadata);
    ps_thrift_end(&chunk);
}

void ps_parquet_put_row_group(struct ps_buffer *out,
                              const struct ps_parquet_written_column *columns, size_t column_count,
                              uint64_t row_count)
{
    struct ps_thrift_writer group = {.out = out};
    uint64_t raw_size = 0;
    ps_thrift_put_list(&group, PS_ROW_GROUP_COLUMNS, PS_THRIFT_STRUCT, column_count);
    for (size_t i = 0; i < column_count; i++) {
        put_column_chunk(out, &columns[i]);
        raw_size += columns[i].raw_size;
    }
    ps_thrift_put_i64(&group, PS_ROW_GROUP_TOTAL_BYTE_SIZE, (int64_t)raw_size);
    ps_thrift_put_i64(&group, PS_ROW_GROUP_NUM_ROWS, (int64_t)row_count);
    ps_thrift_end(&group);
}

static void put_annotation(struct ps_thrift_writer *element, const struct annotated_type *type)
{
    ps_thrift_put_i32(element, PS_SCHEMA_ELEMENT_CONVERTED_TYPE, type->converted);
    struct ps_thrift_writer choice = ps_thrift_put_struct(element, PS_SCHEMA_ELEMENT_LOGICAL_TYPE);
    struct ps_thrift_writer logical = ps_thrift_put_struct(&choice, (int)type->logical);
    if (type->logical == PS_LOGICAL_INTEGER) {
        ps_thrift_put_i8(&logical, PS_INT_TYPE_BIT_WIDTH, 64);
        ps_thrift_put_bool(&logical, PS_INT_TYPE_IS_SIGNED, false);
    } else if (type->logical == PS_LOGICAL_TIMESTAMP) {
        ps_thrift_put_bool(&logical, PS_TIME_TYPE_IS_UTC, true);
        struct ps_thrift_writer unit = ps_thrift_put_struct(&logical, PS_TIME_TYPE_UNIT);
        struct ps_thrift_writer micros = ps_thrift_put_struct(&unit, PS_PARQUET_MICROS);
        ps_thrift_end(&micros);
        ps_thrift_end(&unit);
    }
    ps_thrift_end(&logical);
    ps_thrift_end(&choice);
}

/* Begins a SchemaElement: a group if there is no type, and else a leaf. */
static struct ps_thrift_writer put_element(struct ps_buffer *out, const char *name,
                                           enum ps_parquet_repetition repetition,
                                           const struct annotated_type *type, size_t child_count)
{
    struct ps_thrift_writer element = {.out = out};
    if (type)
        ps_thrift_put_i32(&element, PS_SCHEMA_ELEMENT_TYPE, (int32_t)type->physical);
    ps_thrift_put_i32(&element, PS_SCHEMA_ELEMENT_REPETITION, (int32_t)repetition);
    ps_thrift_put_text(&element, PS_SCHEMA_ELEMENT_NAME, name);
    if (!type)
        ps_thrift_put_i32(&element, PS_SCHEMA_ELEMENT_NUM_CHILDREN, (int32_t)child_count);
    return element;
}

static void put_column_elements(struct ps_buffer *out,
                                const struct ps_parquet_written_column *column)
{
    const struct annotated_type *type = &types[column->type];
    bool is_list = column->type == PS_PARQUET_FLOAT_LIST;
    struct ps_thrift_writer element =
        put_element(out, column->name, PS_PARQUET_OPTIONAL, is_list ? NULL : type, 1);
    if (type->logical && !column->is_binary)
        put_annotation(&element, type);
    ps_thrift_end(&element);
    if (!is_list)
        return;
    element = put_element(out, LIST_GROUP, PS_PARQUET_REPEATED, NULL, 1);
    ps_thrift_end(&element);
    element = put_element(out, LIST_ELEMENT, PS_PARQUET_REQUIRED, type, 0);
    ps_thrift_end(&element);
}

static void put_schema(struct ps_thrift_writer *file,
                       const struct ps_parquet_written_column *columns, size_t column_count)
{
    size_t element_count = 1;
    for (size_t i = 0; i < column_count; i++)
        element_count += columns[i].type == PS_PARQUET_FLOAT_LIST ? 3 : 1;
    ps_thrift_put_list(file, PS_FILE_METADATA_SCHEMA, PS_THRIFT_STRUCT, element_count);
    struct ps_thrift_writer root =
        put_element(file->out, "schema", PS_PARQUET_REQUIRED, NULL, column_count);
    ps_thrift_end(&root);
    for (size_t i = 0; i < column_count; i++)
        put_column_elements(file->out, &columns[i]);
}

void ps_parquet_put_footer(struct ps_buffer *out, const struct ps_parquet_written_column *columns,
                           size_t column_count, const struct ps_parquet_written_groups *groups)
{
    size_t start = out->size;
    struct ps_thrift_writer file = {.out = out};
    ps_thrift_put_i32(&file, PS_FILE_METADATA_VERSION, 1);
    put_schema(&file, columns, column_count);
    ps_thrift_put_i64(&file, PS_FILE_METADATA_NUM_ROWS, (int64_t)groups->row_count);
    ps_thrift_put_list(&file, PS_FILE_METADATA_ROW_GROUPS, PS_THRIFT_STRUCT, groups->count);
    ps_put_bytes(out, groups->structs.data, groups->structs.size);
    ps_thrift_put_text(&file, PS_FILE_METADATA_CREATED_BY, "pskit version " PS_VERSION);
    ps_thrift_end(&file);
    ps_put_u32(out, out->size - start);
    ps_put_bytes(out, PS_PARQUET_MAGIC, PS_PARQUET_MAGIC_SIZE);
    out->failed |= groups->structs.failed;
}
