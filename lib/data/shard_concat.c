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
    if (number == 0)
        s->schema = reader->schema;
    else if (ps_schema_merge(&s->schema, &reader->schema, err) < 0)
        return ps_fail_prefix(err, "%s disagrees with %s", file.name,
                              s->readers->sections.file.name);
    return 0;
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
    return s->readers ? 0 : -1;
}

void ps_shard_concat_close(struct ps_shard_concat *s)
{
    for (size_t i = 0; i < s->count; i++)
        ps_shard_reader_close(&s->readers[i]);
    free(s->readers);
}

int ps_shard_concat_next(struct ps_shard_concat *s, struct ps_error *err)
{
    for (; s->current < s->count; s->current++) {
        int found = ps_shard_reader_next(&s->readers[s->current], err);
        s->values = s->readers[s->current].values;
        if (found != 0)
            return found;
    }
    return 0;
}

int ps_shard_concat_rewind(struct ps_shard_concat *s, struct ps_error *err)
{
    s->current = 0;
    for (size_t i = 0; i < s->count; i++) {
        struct ps_file file = s->readers[i].sections.file;
        s->readers[i].sections.file = PS_FILE_CLOSED;
        ps_shard_reader_close(&s->readers[i]);
        lseek(file.descriptor, 0, SEEK_SET);
        if (start(s, i, file, err) < 0)
            return -1;
    }
    return 0;
}
