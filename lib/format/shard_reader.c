#include "format/shard_reader.h"

#include <string.h>

int ps_shard_read_schema(struct ps_sections *sections, struct ps_arena *arena,
                         struct ps_schema *schema, struct ps_error *err)
{
    struct ps_cursor meta;
    if (ps_sections_read_first(sections, PS_TAG_SHARD, PS_SHARD_FORMAT, &meta, err) < 0)
        return -1;
    ps_schema_get(&meta, arena, schema);
    return ps_cursor_finished(&meta)
               ? 0
               : ps_fail(err, "%s is damaged: its schema makes no sense", sections->file.name);
}

int ps_shard_reader_open(struct ps_shard_reader *reader, const char *path, struct ps_error *err)
{
    *reader = (struct ps_shard_reader){0};
    if (ps_file_open(&reader->sections.file, path, err) < 0 ||
        ps_shard_read_schema(&reader->sections, &reader->arena, &reader->schema, err) < 0)
        return -1;
    reader->values =
        ps_arena_allocate(&reader->arena, reader->schema.field_count, sizeof *reader->values, err);
    return reader->values ? 0 : -1;
}

static int take_index(struct ps_shard_reader *reader, const struct ps_section *section,
                      struct ps_error *err)
{
    struct ps_buffer *seen = &reader->index;
    ps_put_u32(seen, seen->size / PS_CHUNK_ENTRY_SIZE);
    if (ps_buffer_check(seen, err) < 0)
        return -1;
    if (section->meta.size != seen->size || memcmp(section->meta.data, seen->data, seen->size) != 0)
        return ps_sections_reject(&reader->sections, section, err);
    return ps_sections_read_end(&reader->sections, err);
}

static int take_chunk(struct ps_shard_reader *reader, const struct ps_section *section,
                      struct ps_error *err)
{
    struct ps_cursor meta = {.rest = section->meta};
    uint32_t count = ps_get_u32(&meta);
    if (section->tag != PS_TAG_CHUNK || !ps_cursor_finished(&meta) || count == 0 ||
        count * ps_schema_record_size(&reader->schema) != section->raw_size)
        return ps_sections_reject(&reader->sections, section, err);
    ps_chunk_entry_put(
        &reader->index,
        (struct ps_chunk_entry){count, (uint32_t)section->stored_size, section->checksum});
    reader->columns.size = 0;
    uint8_t *columns = ps_buffer_extend(&reader->columns, section->raw_size);
    if (!columns)
        return ps_fail(err, "out of memory");
    if (ps_chunk_decode(columns, &reader->unpacker, &reader->schema, section->packed, count,
                        reader->record_count, err) < 0)
        return ps_fail_within(err, "%s", reader->sections.file.name);
    reader->chunk_count = count;
    reader->chunk_position = 0;
    return 0;
}

int ps_shard_reader_next(struct ps_shard_reader *reader, struct ps_error *err)
{
    if (reader->chunk_position == reader->chunk_count) {
        struct ps_section section;
        if (ps_sections_read(&reader->sections, &section, err) < 0)
            return -1;
        if (section.tag == PS_TAG_INDEX)
            return take_index(reader, &section, err);
        if (take_chunk(reader, &section, err) < 0)
            return -1;
    }
    ps_chunk_record(reader->values, reader->columns.data, &reader->schema, reader->chunk_count,
                    reader->chunk_position++);
    reader->record_count++;
    return 1;
}

void ps_shard_reader_close(struct ps_shard_reader *reader)
{
    ps_file_close(&reader->sections.file);
    ps_sections_free(&reader->sections);
    ps_unpacker_free(&reader->unpacker);
    ps_buffer_free(&reader->columns);
    ps_buffer_free(&reader->index);
    ps_arena_free(&reader->arena);
}
