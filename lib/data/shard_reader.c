#include "data/shard_reader.h"

#include <errno.h>

int ps_shard_read_schema(struct ps_sections *sections, struct ps_arena *arena,
                         struct ps_schema *schema, struct ps_error *err)
{
    struct ps_cursor meta;
    if (ps_sections_read_first(sections, PS_TAG_SHARD, PS_SHARD_FORMAT, &meta, err) < 0)
        return -1;
    errno = 0;
    ps_schema_get(&meta, arena, schema);
    if (meta.failed && errno == ENOMEM)
        return ps_fail_errno(err, "cannot read %s", sections->file.name);
    if (!ps_cursor_finished(&meta))
        return ps_fail_damaged(err, "%s is damaged: its schema is malformed", sections->file.name);
    return 0;
}

int ps_shard_reader_open(struct ps_shard_reader *reader, const char *path, struct ps_error *err)
{
    *reader = (struct ps_shard_reader){0};
    if (ps_file_open(&reader->sections.file, path, err) < 0)
        return -1;
    return ps_shard_reader_start(reader, reader->sections.file, err);
}

int ps_shard_reader_start(struct ps_shard_reader *reader, struct ps_file file, struct ps_error *err)
{
    *reader = (struct ps_shard_reader){.sections.file = file};
    if (ps_shard_read_schema(&reader->sections, &reader->arena, &reader->schema, err) < 0)
        return -1;
    reader->values =
        ps_arena_allocate(&reader->arena, reader->schema.field_count, sizeof *reader->values, err);
    return reader->values ? 0 : -1;
}

static void free_room(struct ps_shard_reader *reader)
{
    ps_sections_free(&reader->sections);
    ps_chunk_decoder_free(&reader->decoder);
    ps_chunk_free(&reader->chunk);
    reader->chunk_position = 0;
}

static int take_index(struct ps_shard_reader *reader, const struct ps_section *section,
                      struct ps_error *err)
{
    struct ps_cursor meta = {.rest = section->meta};
    size_t entry_size = ps_chunk_entry_size(reader->sections.format);
    uint64_t count = section->index - 1, digest = 0;
    for (uint64_t i = 0; i < count && !meta.failed; i++)
        digest = ps_checksum(ps_get_bytes(&meta, entry_size), digest);
    if (ps_get_u32(&meta) != count || !ps_cursor_finished(&meta) ||
        digest != reader->entries_digest)
        return ps_sections_reject(&reader->sections, section, err);
    free_room(reader); /* many shards may be open at once */
    return ps_sections_read_end(&reader->sections, err);
}

/* Returns 1 for a chunk, 0 at a valid end, or -1. */
static int read_chunk(struct ps_shard_reader *reader, struct ps_span *packed, size_t *record_count,
                      struct ps_error *err)
{
    struct ps_section section;
    if (ps_sections_read(&reader->sections, &section, err) < 0)
        return -1;
    if (section.tag == PS_TAG_INDEX)
        return take_index(reader, &section, err);
    struct ps_cursor meta = {.rest = section.meta};
    *record_count = ps_get_u32(&meta);
    *packed = section.packed;
    if (section.tag != PS_TAG_CHUNK || !ps_cursor_finished(&meta) || *record_count == 0 ||
        ps_chunk_plain_size(section.packed) != section.raw_size)
        return ps_sections_reject(&reader->sections, &section, err);
    uint8_t entry[PS_CHUNK_ENTRY_SIZE];
    ps_chunk_entry_encode(entry, &section);
    size_t size = ps_chunk_entry_size(reader->sections.format);
    reader->entries_digest = ps_checksum((struct ps_span){entry, size}, reader->entries_digest);
    return 1;
}

int ps_shard_reader_next_packed(struct ps_shard_reader *reader, struct ps_span *packed,
                                size_t *record_count, struct ps_error *err)
{
    int found = read_chunk(reader, packed, record_count, err);
    reader->record_count += found > 0 ? *record_count : 0;
    return found;
}

int ps_shard_reader_next(struct ps_shard_reader *reader, struct ps_error *err)
{
    if (reader->chunk_position == reader->chunk.record_count) {
        struct ps_span packed = {0};
        size_t count = 0;
        int found = read_chunk(reader, &packed, &count, err);
        if (found <= 0)
            return found;
        if (ps_chunk_decode(&reader->chunk, &reader->decoder, &reader->schema, packed, count,
                            reader->record_count, err) < 0)
            return ps_fail_prefix(err, "%s", reader->sections.file.name);
        reader->chunk_position = 0;
    }
    for (size_t f = 0; f < reader->schema.field_count; f++)
        reader->values[f] = ps_chunk_value(&reader->chunk, f, reader->chunk_position);
    reader->chunk_position++;
    reader->record_count++;
    return 1;
}

void ps_shard_reader_close(struct ps_shard_reader *reader)
{
    ps_file_close(&reader->sections.file);
    free_room(reader);
    ps_arena_free(&reader->arena);
}
