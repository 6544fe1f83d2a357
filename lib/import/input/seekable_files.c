#include "import/input/seekable_files.h"

#include <fcntl.h>
#include <stdlib.h>

static int make_seekable(struct ps_file *file, struct ps_stream *stream, struct ps_error *err)
{
    if (!stream->file)
        return ps_stream_spool(stream, file, err);
    file->descriptor = fcntl(stream->file->descriptor, F_DUPFD_CLOEXEC, 3);
    return file->descriptor < 0 ? ps_fail_errno(err, "%s", stream->name) : 0;
}

struct ps_seekable *ps_seekables_add(struct ps_seekables *files, const struct ps_walk_entry *entry,
                                     struct ps_error *err)
{
    if (files->count == PS_SEEKABLES_MAX) {
        ps_error_set(err, PS_ERROR_FAILED,
                     "there are more than %d files of arrays, which is the limit",
                     PS_SEEKABLES_MAX);
        return NULL;
    }

    struct ps_seekable *input = &files->items[files->count];
    const char *name = ps_arena_print(&files->arena, err, "%s", entry->stream->name);
    *input = (struct ps_seekable){.base = ps_arena_print(&files->arena, err, "%s", entry->base)};
    if (!name || !input->base || make_seekable(&input->file, entry->stream, err) < 0)
        return NULL;
    input->file.name = name;
    input->size = (uint64_t)ps_file_size(&input->file);
    files->count++;
    return input;
}

void ps_seekables_drop_last(struct ps_seekables *files)
{
    ps_file_close(&files->items[--files->count].file);
}

static int compare_files(const void *first, const void *second)
{
    const struct ps_seekable *a = first, *b = second;
    if (a->path_number != b->path_number)
        return a->path_number < b->path_number ? -1 : 1;
    return strverscmp(a->file.name, b->file.name);
}

void ps_seekables_sort(struct ps_seekables *files)
{
    qsort(files->items, files->count, sizeof *files->items, compare_files);
}

void ps_seekables_close(struct ps_seekables *files)
{
    while (files->count > 0)
        ps_seekables_drop_last(files);
    ps_arena_free(&files->arena);
}
