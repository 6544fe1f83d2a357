#include "import/input/seekable_files.h"

#include <fcntl.h>
#include <stdlib.h>

enum { MEMBERS_MAX = 512 };

static int hold(struct ps_file *file, struct ps_stream *stream, struct ps_error *err)
{
    if (!stream->file)
        return ps_stream_spool(stream, file, err);
    file->descriptor = fcntl(stream->file->descriptor, F_DUPFD_CLOEXEC, 3);
    return file->descriptor < 0 ? ps_fail_errno(err, "%s", stream->name) : 0;
}

struct ps_member *ps_members_add(struct ps_members *members, const struct ps_entry *entry,
                                 struct ps_error *err)
{
    if (members->count == MEMBERS_MAX) {
        ps_error_set(err, PS_ERROR_FAILED,
                     "there are more than %d files of arrays, which is the limit", MEMBERS_MAX);
        return NULL;
    }
    if (!members->items && !(members->items = ps_arena_allocate(&members->arena, MEMBERS_MAX,
                                                                sizeof *members->items, err)))
        return NULL;
    struct ps_member *member = &members->items[members->count];
    const char *name = ps_arena_print(&members->arena, err, "%s", entry->stream->name);
    *member = (struct ps_member){.base = ps_arena_print(&members->arena, err, "%s", entry->base),
                                 .path_number = entry->path_number};
    if (!name || !member->base || hold(&member->file, entry->stream, err) < 0)
        return NULL;
    member->file.name = name;
    member->size = (uint64_t)ps_file_size(&member->file);
    members->count++;
    return member;
}

void ps_members_drop_last(struct ps_members *members)
{
    ps_file_close(&members->items[--members->count].file);
}

static int compare_members(const void *first, const void *second)
{
    const struct ps_member *a = first, *b = second;
    if (a->path_number != b->path_number)
        return a->path_number < b->path_number ? -1 : 1;
    return strverscmp(a->file.name, b->file.name);
}

void ps_members_sort(struct ps_members *members)
{
    if (members->count > 0)
        qsort(members->items, members->count, sizeof *members->items, compare_members);
}

void ps_members_close(struct ps_members *members)
{
    while (members->count > 0)
        ps_members_drop_last(members);
    ps_arena_free(&members->arena);
}
