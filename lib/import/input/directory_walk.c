#include "import/input/directory_walk.h"

#include "base/oom_detection.h"
#include "import/detect/file_format.h"
#include "import/input/archive.h"
#include "import/input/hive_partitions.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { NESTING_MAX = 16, FOLDER_DEPTH_MAX = 32, PIPE_SIZE = 1 << 20 };
#define UNPACKED_SIZE_FREE ((uint64_t)64 << 20) /* --unpack-ratio applies beyond this size */

/* A file that is read from its start on each walk. */
struct ps_walk_input {
    struct ps_walk *walk;
    struct ps_file file, spool;
    bool is_pipe; /* so the file stays open between walks */
    uint64_t offset, spooled_size;
};

/* An open archive, and its current member. */
struct unpacking {
    struct ps_walk *walk;
    const struct ps_walk_entry *outer;
    const struct ps_archive_member *member;
};

static int expand(struct ps_walk *walk, struct ps_walk_entry entry);

static ssize_t pull_input(void *context, uint8_t *out, size_t size, struct ps_error *err)
{
    struct ps_walk_input *input = context;
    bool is_new = input->is_pipe && input->offset >= input->spooled_size;
    int descriptor = input->is_pipe && !is_new ? input->spool.descriptor : input->file.descriptor;
    ssize_t got = TEMP_FAILURE_RETRY(is_new ? read(descriptor, out, size)
                                            : pread(descriptor, out, size, (off_t)input->offset));
    if (got < 0)
        return ps_fail_errno(err, "cannot read %s", input->file.name);
    input->offset += (uint64_t)got;
    input->walk->input_size += input->is_pipe ? (uint64_t)got : 0;
    if (!is_new || input->walk->is_last)
        return got;
    input->spooled_size = input->offset;
    if (input->spool.descriptor < 0 && ps_file_open_temporary(&input->spool, err) < 0)
        return -1;
    return ps_file_write(&input->spool, out, (size_t)got, err) < 0 ? -1 : got;
}

bool ps_walk_may_unpack(const struct ps_import *import, uint64_t input_size, uint64_t unpacked_size)
{
    return unpacked_size <= UNPACKED_SIZE_FREE ||
           (unpacked_size - UNPACKED_SIZE_FREE) / import->unpack_ratio <= input_size;
}

static ssize_t pull_unpacked(void *context, uint8_t *out, size_t size, struct ps_error *err)
{
    const struct unpacking *u = context;
    struct ps_walk *walk = u->walk;
    ssize_t got = ps_archive_read(u->member->archive, out, size, err);
    walk->unpacked_size += (uint64_t)PS_MAX(got, 0);
    if (!ps_walk_may_unpack(walk->import, walk->input_size, walk->unpacked_size))
        return ps_fail(err,
                       "%s unpacks to over %ju times the input's size, which is the limit; if that "
                       "is right, raise --unpack-ratio",
                       u->outer->stream->name, (uintmax_t)walk->import->unpack_ratio);
    return got;
}

static bool is_hidden(const char *path)
{
    for (const char *at = path; *at; at += strspn(at, "/")) {
        size_t size = strcspn(at, "/");
        if ((*at == '.' && strspn(at, ".") < size) || strncmp(at, "__MACOSX/", 9) == 0 ||
            ps_hive_is_job_file((struct ps_span){(const uint8_t *)at, size}))
            return true;
        at += size;
    }
    return false;
}

/* An archive stands for a folder of its name, unless it is all that the user named. */
static const char *member_path(const struct unpacking *u, struct ps_arena *arena)
{
    const struct ps_walk_entry *outer = u->outer;
    const char *path = u->member->path, *dot = strrchr(outer->base, '.');
    int size = dot ? (int)(dot - outer->path) : (int)strlen(outer->path);
    if (!path && ps_filename_has_extension(outer->base, PS_COMPRESSION_EXTENSIONS))
        return ps_arena_print(arena, u->walk->err, "%.*s", size, outer->path);
    if (!path)
        return outer->path;
    while (*path == '/' || strncmp(path, "./", 2) == 0)
        path++;
    if (outer->is_named && u->walk->import->paths.count == 1)
        return path;
    return ps_arena_print(arena, u->walk->err, "%.*s/%s", size, outer->path, path);
}

/* A link has no bytes in an archive, whereas in a folder it would give its target's records. */
static int skip_member(const struct unpacking *u)
{
    const char *name = u->outer->stream->name, *path = u->member->path;
    u->walk->hidden_count += u->member->kind != PS_ARCHIVE_FOLDER;
    if (is_hidden(path) || (!u->walk->reads_samples && ps_filename_is_document(path)))
        return 0;
    if (u->member->kind == PS_ARCHIVE_HARD_LINK)
        return ps_fail(u->walk->err, "%s: %s is a hard link; pack it with tar --hard-dereference",
                       name, path);
    if (u->member->kind == PS_ARCHIVE_SYMBOLIC_LINK)
        return ps_fail(u->walk->err, "%s: %s is a symbolic link; pack it with tar --dereference",
                       name, path);
    return 0;
}

static int expand_member(void *context, const struct ps_archive_member *member)
{
    struct unpacking *u = context;
    const char *path = member->path;
    u->member = member;
    if (path && ps_hive_check_unversioned(path, u->walk->err) < 0)
        return ps_fail_prefix(u->walk->err, "%s", u->outer->stream->name);
    if (path && (member->kind != PS_ARCHIVE_FILE || is_hidden(path)))
        return skip_member(u);
    struct ps_arena arena = {0};
    struct ps_stream stream = {u->outer->stream->name, pull_unpacked, u};
    stream.pipe = u->outer->stream->pipe;
    struct ps_walk_entry entry = *u->outer;
    entry.stream = &stream;
    entry.path = member_path(u, &arena);
    entry.depth++;
    if (path) {
        stream.name = ps_arena_print(&arena, u->walk->err, "%s: %s", stream.name, path);
        entry.is_named = false;
        entry.is_in_archive = true;
    }
    int result = stream.name && entry.path ? expand(u->walk, entry) : -1;
    ps_buffer_free(&stream.buffer);
    ps_arena_free(&arena);
    return result;
}

static enum ps_archive_kind archive_kind_of(const struct ps_walk *walk,
                                            const struct ps_walk_entry *entry)
{
    struct ps_span head = entry->stream->ahead;
    uint8_t start[12];
    bool is_kept = walk->reads_samples && entry->is_in_archive &&
                   !ps_filename_has_extension(entry->base, "tar tgz " PS_COMPRESSION_EXTENSIONS);
    /* A document such as .docx is a zip. */
    bool is_document = !entry->is_named && ps_filename_is_document(entry->base);
    if (is_kept || is_document || ps_detect_magic(head) || ps_detect_unsupported(head))
        return PS_ARCHIVE_NONE;
    /* TFRecord is the only format that comes as a bare zlib stream. */
    size_t size = ps_archive_try_zlib(head, start, sizeof start);
    if (ps_detect_magic((struct ps_span){start, size}) == PS_IMPORT_TFRECORD)
        return PS_ARCHIVE_DEFLATE;
    return ps_archive_detect(head);
}

static int expand(struct ps_walk *walk, struct ps_walk_entry entry)
{
    entry.base = ps_path_base(entry.path);
    if (ps_stream_peek(entry.stream, PS_STREAM_HEAD_SIZE, walk->err) < 0)
        return -1;
    enum ps_archive_kind kind = PS_ARCHIVE_NONE;
    for (int tries = 0; ps_out_of_memory_retry(&tries);)
        kind = archive_kind_of(walk, &entry);
    if (ps_out_of_memory_is_cause(walk->err))
        return -1;
    if (kind == PS_ARCHIVE_NONE)
        return walk->visit(walk->context, &entry);
    if (entry.depth == NESTING_MAX)
        return ps_fail(walk->err, "%s has archives nested more than %d deep, which is the limit",
                       entry.stream->name, NESTING_MAX);
    struct unpacking u = {walk, &entry};
    return ps_archive_for_each(entry.stream, kind, expand_member, &u, walk->err);
}

static int walk_file(struct ps_walk *walk, struct ps_walk_input *input, const char *path,
                     struct ps_walk_entry entry)
{
    if (!input->is_pipe) {
        bool is_first_walk = !input->walk;
        *input = (struct ps_walk_input){walk, .spool = PS_FILE_CLOSED};
        if (ps_file_open(&input->file, path, walk->err) < 0)
            return -1;
        /* Standard input may be a file whose start the shell has read already. */
        input->is_pipe = ps_file_size(&input->file) < 0 ||
                         (is_first_walk && lseek(input->file.descriptor, 0, SEEK_CUR) > 0);
        /* With the default size, the writer would stall whenever we parse a block. */
        if (input->is_pipe && fcntl(input->file.descriptor, F_GETPIPE_SZ) < PIPE_SIZE)
            fcntl(input->file.descriptor, F_SETPIPE_SZ, PIPE_SIZE);
    }
    input->offset = 0;
    walk->input_size += input->is_pipe ? 0 : (uint64_t)ps_file_size(&input->file);
    struct ps_stream stream = {input->file.name, pull_input, input};
    stream.file = input->is_pipe ? NULL : &input->file;
    stream.pipe = input->is_pipe ? &input->file : NULL;
    entry.stream = &stream;
    int result = expand(walk, entry);
    ps_buffer_free(&stream.buffer);
    if (!input->is_pipe)
        ps_file_close(&input->file);
    return result;
}

static int compare_paths(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* An entry's path is its file's path without the first root_size bytes. */
static int walk_folder(struct ps_walk *walk, const char *folder, size_t root_size, size_t depth)
{
    if (depth == FOLDER_DEPTH_MAX)
        return ps_fail(walk->err, "%s is more than %d folders deep, which is the limit", folder,
                       FOLDER_DEPTH_MAX);
    struct ps_arena arena = {0};
    struct ps_texts paths = {0};
    int result = ps_folder_list(&paths, &arena, folder, walk->err);
    if (paths.count > 0)
        qsort(paths.items, paths.count, sizeof *paths.items, compare_paths);
    bool has_tar = false;
    for (size_t i = 0; i < paths.count; i++)
        has_tar |= ps_filename_is_tar(paths.items[i]);
    for (size_t i = 0; result == 0 && i < paths.count; i++)
        if (ps_hive_check_unversioned(ps_path_base(paths.items[i]), walk->err) < 0)
            result = ps_fail_prefix(walk->err, "%s", folder);
    for (size_t i = 0; result == 0 && i < paths.count; i++) {
        const char *path = paths.items[i], *base = ps_path_base(path);
        struct ps_walk_entry entry = {.path = path + root_size + strspn(path + root_size, "/"),
                                      .root = {(const uint8_t *)path, root_size},
                                      .is_beside_tar = has_tar};
        bool is_shown = !is_hidden(base) && strcmp(base, "__MACOSX") != 0;
        if (is_shown && ps_path_is_folder(path))
            result = walk_folder(walk, path, root_size, depth + 1);
        else if (is_shown && (ps_path_is_file(path) || !ps_path_exists(path)))
            result = walk_file(walk, &(struct ps_walk_input){0}, path, entry);
        else if (is_shown && (ps_filename_is_data(base) || ps_filename_is_archive(base)))
            result = ps_fail_usage(
                walk->err, "%s is a pipe or a device, which is read only if it is named", path);
        else
            walk->hidden_count++;
    }
    ps_arena_free(&arena);
    return result;
}

/* Where several folders are named, their own names count, as they may be classes. */
static size_t root_size_of(const char *folder, bool keeps_name)
{
    size_t size = strlen(folder);
    while (size > 0 && folder[size - 1] == '/')
        size--;
    while (keeps_name && size > 0 && folder[size - 1] != '/')
        size--;
    return size;
}

int ps_walk_run(struct ps_walk *walk, ps_walk_visitor *visit, void *context)
{
    const struct ps_texts *paths = &walk->import->paths;
    if (!walk->inputs)
        walk->inputs = ps_allocate(paths->count, sizeof *walk->inputs, walk->err);
    if (!walk->inputs)
        return -1;
    walk->visit = visit;
    walk->context = context;
    walk->hidden_count = walk->input_size = walk->unpacked_size = 0;
    int result = 0;
    for (size_t i = 0; result == 0 && i < paths->count; i++) {
        const char *path = paths->items[i];
        walk->path_number = i;
        struct ps_walk_entry entry = {.path = ps_path_base(path), .is_named = true};
        entry.root = (struct ps_span){(const uint8_t *)path, (size_t)(entry.path - path)};
        result = ps_path_is_folder(path)
                     ? walk_folder(walk, path, root_size_of(path, paths->count > 1), 0)
                     : walk_file(walk, &walk->inputs[i], path, entry);
    }
    return result < 0 ? -1 : 0;
}

void ps_walk_close(struct ps_walk *walk)
{
    for (size_t i = 0; walk->inputs && i < walk->import->paths.count; i++) {
        if (walk->inputs[i].is_pipe) {
            ps_file_close(&walk->inputs[i].file);
            ps_file_close(&walk->inputs[i].spool);
        }
    }
    free(walk->inputs);
}
