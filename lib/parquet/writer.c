#include "parquet/writer.h"

#include "base/dictionary.h"
#include "base/text.h"
#include "container/compression.h"
#include "parquet/format.h"
#include "parquet/varint.h"
#include "parquet/writer_metadata.h"

#include <assert.h>
#include <stdlib.h>

enum {
    PAGE_SIZE_WANTED = 1 << 20,
    GROUP_SIZE_WANTED = 32 << 20,
    GROUP_ROWS_MAX = 1 << 20,
    LEVEL_SIZE_MAX = 2, /* a run of one */
};

/* Definition levels: how much of a value is there. */
enum { DEFINED_NULL, DEFINED_VALUE, DEFINED_ITEM };

/* Repetition levels. */
enum { STARTS_ROW, CONTINUES_LIST };

/* Levels as runs of the RLE encoding. zstd makes up for the bit packing that short runs lack. */
struct levels {
    struct ps_buffer runs;
    uint64_t run_length;
    uint8_t level;
};

/* The finished pages of a column in this row group, and the page after them. */
struct chunk {
    struct ps_buffer pages, values;
    struct levels repetitions, definitions;
    size_t value_count;
};

struct ps_parquet_writer {
    const struct ps_file *file;
    struct ps_arena arena;
    struct ps_parquet_written_column *columns;
    struct chunk *chunks;
    size_t column_count;
    uint64_t file_size;
    size_t group_row_count, group_size; /* before compression */
    struct ps_parquet_written_groups groups;
    struct ps_compressor compressor;
    struct ps_buffer raw, stored;
};

static void end_run(struct levels *levels)
{
    if (levels->run_length == 0)
        return;
    ps_put_uleb128(&levels->runs, levels->run_length << 1);
    ps_put_u8(&levels->runs, levels->level);
    levels->run_length = 0;
}

static void add_levels(struct levels *levels, uint8_t level, size_t count)
{
    if (level != levels->level)
        end_run(levels);
    levels->level = level;
    levels->run_length += count;
}

static void move_levels(struct ps_buffer *page, struct levels *levels)
{
    end_run(levels);
    ps_put_span(page, ps_buffer_span(&levels->runs));
    page->failed |= levels->runs.failed;
    levels->runs.size = 0;
}

static bool holds_floats(enum ps_parquet_type type)
{
    return type == PS_PARQUET_FLOAT || type == PS_PARQUET_FLOAT_LIST;
}

static int end_page(struct ps_parquet_writer *writer, size_t index, struct ps_error *err)
{
    struct ps_parquet_written_column *column = &writer->columns[index];
    struct chunk *chunk = &writer->chunks[index];
    if (chunk->value_count == 0)
        return 0;
    writer->raw.size = writer->stored.size = 0;
    if (column->type == PS_PARQUET_FLOAT_LIST)
        move_levels(&writer->raw, &chunk->repetitions);
    move_levels(&writer->raw, &chunk->definitions);
    ps_put_bytes(&writer->raw, chunk->values.data, chunk->values.size);
    if (ps_buffer_check(&chunk->values, err) < 0 || ps_buffer_check(&writer->raw, err) < 0 ||
        ps_compress_with(&writer->compressor, &writer->stored, ps_buffer_span(&writer->raw),
                         holds_floats(column->type) ? PS_EFFORT_HUFFMAN : PS_EFFORT_MATCH, err) < 0)
        return -1;
    size_t start = chunk->pages.size;
    ps_parquet_put_page_header(&chunk->pages, chunk->value_count, writer->raw.size,
                               ps_buffer_span(&writer->stored));
    column->raw_size += chunk->pages.size - start + writer->raw.size;
    ps_put_bytes(&chunk->pages, writer->stored.data, writer->stored.size);
    column->value_count += chunk->value_count;
    chunk->value_count = chunk->values.size = 0;
    return 0;
}

static int end_row_group(struct ps_parquet_writer *writer, struct ps_error *err)
{
    if (writer->group_row_count == 0)
        return 0;
    for (size_t i = 0; i < writer->column_count; i++) {
        struct ps_buffer *pages = &writer->chunks[i].pages;
        if (end_page(writer, i, err) < 0)
            return -1;
        writer->columns[i].offset = writer->file_size;
        writer->columns[i].stored_size = pages->size;
        writer->file_size += pages->size;
        if (ps_file_flush_buffer(writer->file, pages, 0, err) < 0)
            return -1;
    }
    ps_parquet_put_row_group(&writer->groups.structs, writer->columns, writer->column_count,
                             writer->group_row_count);
    writer->groups.count++;
    writer->groups.row_count += writer->group_row_count;
    writer->group_row_count = writer->group_size = 0;
    for (size_t i = 0; i < writer->column_count; i++)
        writer->columns[i].value_count = writer->columns[i].raw_size = 0;
    return 0;
}

static bool is_utf8(struct ps_span text)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        struct ps_span rest = {text.data + at, text.size - at};
        size = rest.data[0] < 0x80 ? 1 : ps_text_code_point(rest, &(uint32_t){0});
        if (size == 0)
            return false;
    }
    return true;
}

bool ps_parquet_type_has_size(enum ps_parquet_type type, size_t size)
{
    switch (type) {
    case PS_PARQUET_STRING:
        return true;
    case PS_PARQUET_FLOAT_LIST:
        return size % sizeof(float) == 0;
    case PS_PARQUET_INT32:
    case PS_PARQUET_FLOAT:
    case PS_PARQUET_DATE:
        return size == 4;
    default:
        return size == 8;
    }
}

static void add_value(struct ps_parquet_written_column *column, struct chunk *chunk,
                      struct ps_parquet_value value)
{
    size_t item_count = 0;
    if (column->type == PS_PARQUET_FLOAT_LIST) {
        item_count = value.is_null ? 0 : value.bytes.size / sizeof(float);
        add_levels(&chunk->repetitions, STARTS_ROW, 1);
        if (item_count > 1)
            add_levels(&chunk->repetitions, CONTINUES_LIST, item_count - 1);
    }
    if (item_count > 0)
        add_levels(&chunk->definitions, DEFINED_ITEM, item_count);
    else
        add_levels(&chunk->definitions, value.is_null ? DEFINED_NULL : DEFINED_VALUE, 1);
    chunk->value_count += PS_MAX(item_count, 1);
    if (value.is_null)
        return;
    assert(ps_parquet_type_has_size(column->type, value.bytes.size));
    if (column->type == PS_PARQUET_STRING) {
        column->is_binary = column->is_binary || !is_utf8(value.bytes);
        ps_put_u32(&chunk->values, value.bytes.size);
    }
    ps_put_bytes_fast(&chunk->values, value.bytes.data, value.bytes.size);
}

int ps_parquet_writer_add(struct ps_parquet_writer *writer, const struct ps_parquet_value *row,
                          struct ps_error *err)
{
    for (size_t i = 0; i < writer->column_count; i++) {
        struct chunk *chunk = &writer->chunks[i];
        size_t old_size = chunk->values.size;
        if (!row[i].is_null && row[i].bytes.size > PS_CONTENT_SIZE_MAX)
            return ps_fail(err, "a value of the column `%s` is over the limit of %zu MiB",
                           writer->columns[i].name, PS_CONTENT_SIZE_MAX >> 20);
        add_value(&writer->columns[i], chunk, row[i]);
        writer->group_size += chunk->values.size - old_size + LEVEL_SIZE_MAX;
        if (chunk->values.size >= PAGE_SIZE_WANTED && end_page(writer, i, err) < 0)
            return -1;
    }
    writer->group_row_count++;
    bool is_full =
        writer->group_size >= GROUP_SIZE_WANTED || writer->group_row_count == GROUP_ROWS_MAX;
    return is_full ? end_row_group(writer, err) : 0;
}

static int copy_columns(struct ps_parquet_writer *writer, const struct ps_parquet_column *columns,
                        struct ps_dictionary *names, struct ps_error *err)
{
    for (size_t i = 0; i < writer->column_count; i++) {
        struct ps_span name = ps_text_span(columns[i].name);
        if (ps_dictionary_find(names, name) >= 0)
            return ps_fail(err, "a Parquet file cannot have two columns named `%s`", name.data);
        writer->columns[i].type = columns[i].type;
        writer->columns[i].name = ps_arena_copy(&writer->arena, name.data, name.size, err);
        if (!writer->columns[i].name || ps_dictionary_add(names, name, err) < 0)
            return -1;
    }
    return 0;
}

static int start_file(struct ps_parquet_writer *writer, const struct ps_parquet_column *columns,
                      size_t count, struct ps_error *err)
{
    writer->columns = ps_arena_allocate(&writer->arena, count, sizeof *writer->columns, err);
    writer->chunks = ps_arena_allocate(&writer->arena, count, sizeof *writer->chunks, err);
    if (!writer->columns || !writer->chunks)
        return -1;
    writer->column_count = count;
    struct ps_dictionary names = {0};
    int result = copy_columns(writer, columns, &names, err);
    ps_dictionary_free(&names);
    writer->file_size = PS_PARQUET_MAGIC_SIZE;
    return result < 0 ? -1
                      : ps_file_write(writer->file, PS_PARQUET_MAGIC, PS_PARQUET_MAGIC_SIZE, err);
}

static void free_writer(struct ps_parquet_writer *writer)
{
    for (size_t i = 0; i < writer->column_count; i++) {
        ps_buffer_free(&writer->chunks[i].pages);
        ps_buffer_free(&writer->chunks[i].values);
        ps_buffer_free(&writer->chunks[i].repetitions.runs);
        ps_buffer_free(&writer->chunks[i].definitions.runs);
    }
    ps_buffer_free(&writer->groups.structs);
    ps_buffer_free(&writer->raw);
    ps_buffer_free(&writer->stored);
    ps_compressor_free(&writer->compressor);
    ps_arena_free(&writer->arena);
    free(writer);
}

struct ps_parquet_writer *ps_parquet_writer_open(const struct ps_file *file,
                                                 const struct ps_parquet_column *columns,
                                                 size_t column_count, struct ps_error *err)
{
    struct ps_parquet_writer *writer = ps_allocate(1, sizeof *writer, err);
    if (!writer)
        return NULL;
    writer->file = file;
    if (start_file(writer, columns, column_count, err) == 0)
        return writer;
    free_writer(writer);
    return NULL;
}

static int end_file(struct ps_parquet_writer *writer, struct ps_error *err)
{
    if (end_row_group(writer, err) < 0)
        return -1;
    writer->raw.size = 0;
    ps_parquet_put_footer(&writer->raw, writer->columns, writer->column_count, &writer->groups);
    return ps_file_flush_buffer(writer->file, &writer->raw, 0, err);
}

int ps_parquet_writer_close(struct ps_parquet_writer *writer, int result, struct ps_error *err)
{
    if (!writer)
        return -1;
    if (result == 0)
        result = end_file(writer, err);
    free_writer(writer);
    return result;
}
