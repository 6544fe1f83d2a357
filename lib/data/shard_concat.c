#include "data/shard_concat.h"

#include <stdlib.h>
#include <unistd.h>

/* Takes over the file. */
static int start(struct ps_shard_concat *s, size_t number, struct ps_file file,
                 struct ps_error *err)
{
    struct ps_shard_reader *reader = &s->readers[number];
    if (ps_shard_reader_start(reader, file, err) < 0)
        return -1;
    if (ps_schema_merge(&s->schema, &s->arena, &reader->schema, err) < 0)
        return ps_fail_prefix(err, "%s disagrees with %s", file.name,
                              number > 1 ? "the shards before it" : s->readers->sections.file.name);
    return 0;
}

/* Once every shard has been started. */
static int prepare_conversion(struct ps_shard_concat *s, struct ps_error *err)
{
    for (size_t i = 0; i < s->count; i++)
        if (ps_schema_check_readable(&s->readers[i].schema, &s->schema, err) < 0)
            return ps_fail_prefix(err, "%s disagrees with the other shards",
                                  s->readers[i].sections.file.name);
    s->converted = ps_arena_allocate(&s->arena, s->schema.field_count, sizeof *s->converted, err);
    return s->converted ? 0 : -1;
}

int ps_shard_concat_open(struct ps_shard_concat *s, const struct ps_texts *paths, bool can_rewind,
                         struct ps_error *err)
{
    *s = (struct ps_shard_concat){.readers = ps_allocate(paths->count, sizeof *s->readers, err)};
    while (s->readers && s->count < paths->count) {
        size_t i = s->count++; /* so that it is closed after a failure too */
        struct ps_file *file = &s->readers[i].sections.file;
        if (ps_file_open(file, paths->items[i], err) < 0 ||
            (can_rewind && ps_file_make_seekable(file, err) < 0) || start(s, i, *file, err) < 0)
            return -1;
    }
    return s->readers ? prepare_conversion(s, err) : -1;
}

void ps_shard_concat_close(struct ps_shard_concat *s)
{
    for (size_t i = 0; i < s->count; i++)
        ps_shard_reader_close(&s->readers[i]);
    free(s->readers);
    ps_chunk_converter_free(&s->converter);
    ps_arena_free(&s->arena);
}

static int take_record(struct ps_shard_concat *s, const struct ps_shard_reader *reader,
                       struct ps_error *err)
{
    size_t record = reader->chunk_position - 1;
    if (reader->record_count == 1)
        s->converts = !ps_chunk_needs_no_conversion(&reader->schema, &s->schema);
    s->values = s->converts ? s->converted : reader->values;
    if (!s->converts)
        return 1;
    s->converter.wanted = &s->schema;
    if (record == 0 && ps_chunk_convert(&s->converter, &reader->chunk, &reader->schema, err) < 0)
        return ps_fail_prefix(err, "%s", reader->sections.file.name);
    for (size_t f = 0; f < s->schema.field_count; f++)
        s->converted[f] = ps_chunk_column_value(&s->converter.columns[f], record);
    return 1;
}

int ps_shard_concat_next(struct ps_shard_concat *s, struct ps_error *err)
{
    for (; s->current < s->count; s->current++) {
        int found = ps_shard_reader_next(&s->readers[s->current], err);
        if (found != 0)
            return found < 0 ? -1 : take_record(s, &s->readers[s->current], err);
    }
    return 0;
}

int ps_shard_concat_rewind(struct ps_shard_concat *s, struct ps_error *err)
{
    s->current = 0;
    s->schema = (struct ps_schema){0};
    ps_arena_free(&s->arena);
    for (size_t i = 0; i < s->count; i++) {
        struct ps_file file = s->readers[i].sections.file;
        s->readers[i].sections.file = PS_FILE_CLOSED;
        ps_shard_reader_close(&s->readers[i]);
        lseek(file.descriptor, 0, SEEK_SET);
        if (start(s, i, file, err) < 0)
            return -1;
    }
    return prepare_conversion(s, err);
}
