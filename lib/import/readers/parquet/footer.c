#include "import/readers/parquet/footer.h"

enum { TAIL_SIZE = 4 + PS_PARQUET_MAGIC_SIZE, METADATA_SIZE_MAX = 1 << 30, SCAN_SIZE = 16 << 10 };
#define COUNT_MAX ((uint64_t)1 << 46) /* so that a sum over all columns cannot overflow */

#define ENCRYPTED "it is encrypted; have its writer save it without encryption"

/* A row group that is being parsed. */
struct group {
    struct ps_parquet_footer *footer;
    const char *refusal; /* a feature that we do not read */
};

static uint64_t get_count(struct ps_thrift_reader *field)
{
    uint64_t count = (uint64_t)ps_thrift_get_i64(field);
    return ps_cursor_require(field->in, count <= COUNT_MAX) ? count : 0;
}

static void read_column_metadata(struct ps_parquet_chunk *chunk, const struct ps_parquet_leaf *leaf,
                                 struct ps_thrift_reader field)
{
    uint64_t stored_size = 0, dictionary_offset = 0;
    while (ps_thrift_next(&field)) {
        if (field.id == PS_COLUMN_METADATA_TYPE)
            ps_cursor_require(field.in, ps_thrift_get_i32(&field) == (int32_t)leaf->physical);
        else if (field.id == PS_COLUMN_METADATA_CODEC)
            chunk->codec = ps_thrift_get_i32(&field);
        else if (field.id == PS_COLUMN_METADATA_NUM_VALUES)
            chunk->value_count = get_count(&field);
        else if (field.id == PS_COLUMN_METADATA_UNCOMPRESSED_SIZE)
            chunk->raw_size = get_count(&field);
        else if (field.id == PS_COLUMN_METADATA_COMPRESSED_SIZE)
            stored_size = get_count(&field);
        else if (field.id == PS_COLUMN_METADATA_DATA_PAGE_OFFSET)
            chunk->start = get_count(&field);
        else if (field.id == PS_COLUMN_METADATA_DICTIONARY_PAGE_OFFSET)
            dictionary_offset = get_count(&field);
    }
    /* Some writers give 0 for a page that the chunk lacks. */
    if (dictionary_offset > 0 && (dictionary_offset < chunk->start || chunk->start == 0))
        chunk->start = dictionary_offset;
    chunk->end = chunk->start + stored_size;
}

static void read_chunks(struct group *group, struct ps_thrift_reader *list)
{
    struct ps_parquet_footer *footer = group->footer;
    size_t count = ps_thrift_get_structs(list);
    for (size_t i = 0; ps_cursor_require(list->in, count == footer->schema.leaf_count) && i < count;
         i++) {
        for (struct ps_thrift_reader field = {.in = list->in}; ps_thrift_next(&field);) {
            if (field.id == PS_COLUMN_CHUNK_METADATA)
                read_column_metadata(&footer->chunks[i], &footer->schema.leaves[i],
                                     ps_thrift_get_struct(&field));
            else if (field.id == PS_COLUMN_CHUNK_FILE_PATH && ps_thrift_get_binary(&field).size > 0)
                group->refusal = "it only describes other files; name those, or their folder";
            else if (field.id == PS_COLUMN_CHUNK_CRYPTO_METADATA)
                group->refusal = ENCRYPTED;
        }
    }
}

static void read_group(struct group *group, struct ps_cursor *in)
{
    struct ps_parquet_footer *footer = group->footer;
    bool has_chunks = false;
    footer->row_count = 0;
    memset(footer->chunks, 0, footer->schema.leaf_count * sizeof *footer->chunks);
    for (struct ps_thrift_reader field = {.in = in}; ps_thrift_next(&field);) {
        has_chunks |= field.id == PS_ROW_GROUP_COLUMNS;
        if (field.id == PS_ROW_GROUP_COLUMNS)
            read_chunks(group, &field);
        else if (field.id == PS_ROW_GROUP_NUM_ROWS)
            footer->row_count = get_count(&field);
    }
    ps_cursor_require(in, has_chunks);
}

static bool is_valid_chunk(const struct ps_parquet_footer *footer, size_t i)
{
    const struct ps_parquet_chunk *chunk = &footer->chunks[i];
    if (footer->row_count == 0)
        return chunk->value_count == 0 && chunk->end <= footer->data_end;
    bool has_lists = footer->schema.leaves[i].list_depth > 0;
    return chunk->start >= PS_PARQUET_MAGIC_SIZE && chunk->end <= footer->data_end &&
           (chunk->value_count == footer->row_count ||
            (has_lists && chunk->value_count > footer->row_count));
}

/* After `cat a b`, the footer of b would lead to the pages of a. Indexes may lie between the last
 * page and the footer, but the end of a file and the start of another may not. */
static int check_single_file(const struct ps_parquet_footer *footer, const struct ps_file *file,
                             uint64_t pages_end, struct ps_error *err)
{
    static const char seam[] = PS_PARQUET_MAGIC PS_PARQUET_MAGIC;
    uint8_t bytes[SCAN_SIZE];
    for (uint64_t at = pages_end; at < footer->data_end; at += SCAN_SIZE - sizeof seam) {
        size_t size = PS_MIN(footer->data_end - at, SCAN_SIZE);
        if (ps_file_read_at(file, bytes, size, at, err) < 0)
            return -1;
        if (memmem(bytes, size, seam, sizeof seam - 1))
            return ps_fail(err, "it is several Parquet files in a row; name each, or their folder, "
                                "or pipe them through tar");
    }
    return 0;
}

static int check_groups(struct ps_parquet_footer *footer, const struct ps_file *file,
                        uint64_t declared_row_count, struct ps_error *err)
{
    struct ps_cursor in = footer->groups;
    struct group group = {.footer = footer};
    uint64_t row_count = 0, pages_end = 0;
    for (size_t g = 0; g < footer->group_count && !in.failed; g++) {
        read_group(&group, &in);
        if (group.refusal && !in.failed)
            return ps_fail(err, "%s", group.refusal);
        row_count += footer->row_count;
        for (size_t i = 0; i < footer->schema.leaf_count; i++) {
            const struct ps_parquet_chunk *chunk = &footer->chunks[i];
            ps_cursor_require(&in, is_valid_chunk(footer, i));
            footer->unpacked_size += PS_MAX(chunk->raw_size, chunk->value_count);
            pages_end = PS_MAX(pages_end, chunk->end);
        }
        ps_cursor_require(&in, footer->unpacked_size <= COUNT_MAX && row_count <= COUNT_MAX);
    }
    /* Early versions of the Rust writer declared 0 rows. */
    if (in.failed || (declared_row_count != row_count && declared_row_count != 0))
        return ps_fail_damaged(err, "its metadata is damaged, or does not match the file");
    return check_single_file(footer, file, pages_end, err);
}

static int parse_metadata(struct ps_parquet_footer *footer, const struct ps_file *file,
                          struct ps_cursor *in, struct ps_error *err)
{
    uint64_t row_count = 0;
    for (struct ps_thrift_reader field = {.in = in}; ps_thrift_next(&field);) {
        if (field.id == PS_FILE_METADATA_NUM_ROWS) {
            row_count = get_count(&field);
        } else if (field.id == PS_FILE_METADATA_ROW_GROUPS) {
            struct ps_thrift_reader later = field;
            footer->groups = *in;
            later.in = &footer->groups;
            footer->group_count = ps_thrift_get_structs(&later);
        } else if (field.id == PS_FILE_METADATA_SCHEMA &&
                   ps_parquet_schema_read(&footer->schema, &field, &footer->arena, err) < 0) {
            return -1;
        }
    }
    if (in->failed || !footer->groups.rest.data)
        return ps_fail_damaged(err, "its metadata is damaged");
    footer->chunks =
        ps_arena_allocate(&footer->arena, footer->schema.leaf_count, sizeof *footer->chunks, err);
    if (footer->schema.leaf_count == 0) /* as Spark writes for an empty table */
        footer->group_count = row_count = 0;
    return footer->chunks ? check_groups(footer, file, row_count, err) : -1;
}

int ps_parquet_footer_read(struct ps_parquet_footer *footer, const struct ps_file *file,
                           struct ps_error *err)
{
    uint8_t head[PS_PARQUET_MAGIC_SIZE] = {0}, tail[TAIL_SIZE] = {0};
    uint64_t size = (uint64_t)ps_file_size(file);
    if (size >= sizeof head + sizeof tail &&
        (ps_file_read_at(file, head, sizeof head, 0, err) < 0 ||
         ps_file_read_at(file, tail, sizeof tail, size - sizeof tail, err) < 0))
        return -1;
    if (memcmp(head, PS_PARQUET_ENCRYPTED_MAGIC, sizeof head) == 0)
        return ps_fail(err, ENCRYPTED);
    if (memcmp(head, PS_PARQUET_MAGIC, sizeof head) != 0)
        return ps_fail_damaged(err, size == 0 ? "it is empty" : "it is damaged, or is not Parquet");
    if (memcmp(tail + 4, PS_PARQUET_MAGIC, sizeof head) != 0)
        return ps_fail_damaged(err, "it has no Parquet footer, so it is truncated or is still "
                                    "being written");
    size_t metadata_size = ps_load_integer(tail, 4);
    if (metadata_size > PS_MIN(size - sizeof head - sizeof tail, METADATA_SIZE_MAX))
        return ps_fail_damaged(err, "its metadata is damaged, or is over the limit of 1 GiB");
    footer->data_end = size - sizeof tail - metadata_size;
    uint8_t *metadata = ps_arena_allocate(&footer->arena, metadata_size, 1, err);
    if (!metadata || ps_file_read_at(file, metadata, metadata_size, footer->data_end, err) < 0)
        return -1;
    return parse_metadata(footer, file, &(struct ps_cursor){{metadata, metadata_size}}, err);
}

bool ps_parquet_footer_next_group(struct ps_parquet_footer *footer)
{
    footer->row_count = 0;
    for (; footer->group_count > 0 && footer->row_count == 0; footer->group_count--)
        read_group(&(struct group){.footer = footer}, &footer->groups);
    return footer->row_count > 0;
}

void ps_parquet_footer_free(struct ps_parquet_footer *footer)
{
    ps_arena_free(&footer->arena);
}
