#include "data/shard_index.h"

#include "data/shard_reader.h"

/* The index ends with its count and its section's checksum. */
enum { TAIL_SIZE = 12 };

static int fail_index(const struct ps_file *file, struct ps_error *err)
{
    return ps_fail_damaged(err, "%s is truncated or damaged: it does not end with its index",
                           file->name);
}

static int read_bytes(const struct ps_file *file, struct ps_buffer *buffer, size_t size,
                      uint64_t offset, struct ps_error *err)
{
    buffer->size = 0;
    uint8_t *room = ps_buffer_extend(buffer, size);
    return room ? ps_file_read_at(file, room, size, offset, err) : ps_fail(err, "out of memory");
}

/* The chunks must fill the file from offset to end. */
static bool parse_entries(struct ps_shard_index *index, struct ps_span meta, uint32_t format,
                          uint64_t offset, uint64_t end)
{
    struct ps_cursor cursor = {.rest = meta};
    size_t record_size = ps_schema_record_size(&index->schema);
    for (size_t i = 0; i < index->chunk_count; i++) {
        struct ps_chunk_entry *entry = &index->entries[i];
        entry->record_count = ps_get_u32(&cursor);
        entry->stored_size = ps_get_u32(&cursor);
        entry->checksum = ps_get_u64(&cursor);
        size_t least = entry->record_count * record_size;
        /* Format 1 has only records of one size, and so stores no raw size. */
        size_t raw_size = format == 1 ? least : ps_get_u32(&cursor);
        ps_cursor_require(&cursor, least > 0 && least <= raw_size &&
                                       raw_size <= PS_SECTION_SIZE_MAX &&
                                       entry->stored_size <= PS_SECTION_SIZE_MAX);
        entry->offset = offset;
        offset += entry->stored_size;
        index->raw_size += raw_size;
        index->record_count += entry->record_count;
    }
    return !cursor.failed && offset == end;
}

static int read_index(struct ps_shard_index *index, struct ps_arena *arena,
                      struct ps_sections *sections, struct ps_error *err)
{
    const struct ps_file *file = &sections->file;
    uint64_t file_size = (uint64_t)ps_file_size(file);
    uint8_t tail[TAIL_SIZE];
    if (ps_file_read_at(file, tail, sizeof tail, file_size - sizeof tail, err) < 0)
        return -1;
    size_t count = ps_load_integer(tail, 4);
    size_t meta_size = count * ps_chunk_entry_size(sections->format) + 4;
    size_t size = PS_SECTION_OVERHEAD + meta_size;
    if (meta_size > PS_SECTION_SIZE_MAX || sections->offset + size > file_size)
        return fail_index(file, err);
    if (read_bytes(file, &sections->bytes, size, file_size - size, err) < 0)
        return -1;
    struct ps_section section;
    if (!ps_section_parse(ps_buffer_span(&sections->bytes), sections->salt, &section) ||
        section.tag != PS_TAG_INDEX || section.index != count + 1)
        return fail_index(file, err);

    index->salt = sections->salt;
    index->digest = section.checksum;
    index->chunk_count = count;
    index->entries = ps_arena_allocate(arena, count, sizeof *index->entries, err);
    if (!index->entries)
        return -1;
    bool is_valid =
        parse_entries(index, section.meta, sections->format, sections->offset, file_size - size);
    return is_valid ? 0 : fail_index(file, err);
}

int ps_shard_index_read(struct ps_shard_index *index, struct ps_arena *arena,
                        const struct ps_file *file, struct ps_error *err)
{
    *index = (struct ps_shard_index){0};
    struct ps_sections sections = {.file = *file};
    int result = ps_shard_read_schema(&sections, arena, &index->schema, err);
    if (result == 0)
        result = read_index(index, arena, &sections, err);
    ps_sections_free(&sections);
    return result;
}

int ps_shard_index_fetch(const struct ps_shard_index *index, const struct ps_file *file,
                         size_t chunk, struct ps_buffer *buffer, struct ps_span *packed,
                         struct ps_error *err)
{
    const struct ps_chunk_entry *entry = &index->entries[chunk];
    if (read_bytes(file, buffer, entry->stored_size, entry->offset, err) < 0)
        return -1;
    struct ps_section section;
    if (!ps_section_parse(ps_buffer_span(buffer), index->salt, &section) ||
        section.checksum != entry->checksum)
        return ps_section_fail_at(file, entry->offset, err);
    *packed = section.packed;
    return 0;
}
