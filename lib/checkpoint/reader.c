/* Opens a checkpoint, from a folder or a stream, and reads and verifies it in order. */
#include "checkpoint/checkpoint.h"

#include "checkpoint/format.h"
#include "checkpoint/run_folder.h"
#include "checkpoint/table_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A running job may prune a checkpoint between our finding and opening it. */
enum { OPEN_TRIES = 9 };

struct ps_checkpoint {
    struct ps_arena arena;
    struct ps_manifest manifest;
    const char *path;
    bool is_folder;
    /* The whole stream; or the manifest, the parts and the row files. */
    struct ps_file files[1 + PS_PARTS_MAX + PS_ROW_FILES_MAX];
    size_t file_count;
    struct ps_sections sections;
    struct ps_decompressor decompressor;
    struct ps_table_reader *table_reader;
    bool holds_rows;

    /* Where a rewind returns to: in the first file, and as messages count. They differ for a pipe's
     * copy.
     */
    off_t marked_position;
    uint64_t marked_offset;
    float values[PS_DENSE_CHUNK_MAX];
};

static int open_member(struct ps_checkpoint *c, struct ps_dirfd_path member, struct ps_error *err)
{
    if (ps_dirfd_path_open(&c->files[c->file_count++], member, O_RDONLY, err) == 0)
        return 0;
    if (member.path && !ps_dirfd_path_exists(member))
        return ps_fail_damaged(err, "%s is damaged: its %s is missing", c->path,
                               ps_path_base(member.path));
    return -1;
}

static int read_manifest(struct ps_checkpoint *c, struct ps_error *err)
{
    c->sections.file = c->files[0];
    struct ps_cursor meta;
    if (ps_sections_read_first(&c->sections, PS_TAG_CHECKPOINT, PS_CHECKPOINT_FORMAT, &meta, err) <
        0)
        return -1;
    errno = 0;
    ps_manifest_get(&meta, &c->arena, &c->manifest);
    if (meta.failed && errno == ENOMEM) /* not damage, for which a resume would set it aside */
        return ps_fail_errno(err, "cannot read %s", c->files[0].name);
    if (!ps_cursor_finished(&meta))
        return ps_fail_damaged(err, "%s is damaged: its manifest is malformed", c->files[0].name);
    return 0;
}

static int open_folder(struct ps_checkpoint *c, struct ps_dirfd_path folder, struct ps_error *err)
{
    struct ps_dirfd_path manifest = ps_dirfd_path_join(folder, &c->arena, err, PS_MANIFEST_FILE);
    if (open_member(c, manifest, err) < 0 || read_manifest(c, err) < 0 ||
        ps_sections_read_end(&c->sections, err) < 0)
        return -1;
    const struct ps_manifest *m = &c->manifest;
    for (size_t i = 0; i < m->part_count; i++)
        if (open_member(c, ps_dirfd_path_join(folder, &c->arena, err, PS_PART_FILE, i), err) < 0)
            return -1;
    for (size_t i = 0; i < m->row_files.count; i++) {
        uintmax_t step = m->row_files.items[i].version;
        if (open_member(c, ps_dirfd_path_join(folder, &c->arena, err, PS_ROW_FILE, step), err) < 0)
            return -1;
    }
    return 0;
}

static int open_stream(struct ps_checkpoint *c, struct ps_dirfd_path file, struct ps_error *err)
{
    struct ps_file *stream = &c->files[c->file_count++];
    bool is_plain_name = file.base == AT_FDCWD && strcmp(file.path, file.name) == 0;
    int result = is_plain_name ? ps_file_open(stream, file.name, err) /* it may be - */
                               : ps_dirfd_path_open(stream, file, O_RDONLY, err);
    if (result < 0 || read_manifest(c, err) < 0)
        return -1;
    if (c->manifest.row_files.count > 1)
        return ps_fail(err,
                       "%s is an incremental checkpoint, and can be read only from its folder; "
                       "`ps-ckpt cat FOLDER` makes a stream of that",
                       c->files[0].name);
    return 0;
}

/* Callers allocate room for the weights before they read any, so the claimed size must be
 * plausible. */
static int check_size(const struct ps_checkpoint *c, struct ps_error *err)
{
    int64_t size = ps_checkpoint_stored_size(c);
    size_t count = c->manifest.layout.count;
    if (size >= 0 && count / PS_DENSE_CHUNK_MAX > (size_t)size / PS_SECTION_OVERHEAD)
        return ps_fail_damaged(
            err, "%s is truncated or damaged: it is too short for its %zu weights", c->path, count);
    return 0;
}

struct ps_checkpoint *ps_checkpoint_open_at(struct ps_dirfd_path location, struct ps_error *err)
{
    struct ps_checkpoint *c = location.path ? ps_allocate(1, sizeof *c, err) : NULL;
    if (!c)
        return NULL;
    c->path = location.name = ps_arena_print(&c->arena, err, "%s", location.name);
    c->is_folder = strcmp(location.path, "-") != 0 && ps_dirfd_path_is_folder(location);
    int result = -1;
    if (c->path)
        result = c->is_folder ? open_folder(c, location, err) : open_stream(c, location, err);
    if (result == 0 && check_size(c, err) == 0)
        return c;
    ps_checkpoint_close(c);
    return NULL;
}

struct ps_checkpoint *ps_checkpoint_open(const char *name, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_checkpoint *c = NULL;
    for (int try = 0; !c && try < OPEN_TRIES; try++) {
        const char *path = ps_run_folder_resolve(&arena, name, err);
        c = ps_checkpoint_open_at(ps_dirfd_path_of(path), err);
        if (!path || strcmp(path, name) == 0 || ps_path_exists(path))
            break;
    }
    ps_arena_free(&arena);
    return c;
}

struct ps_checkpoint *ps_checkpoint_open_newest(struct ps_dirfd_path run, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_checkpoint *c = NULL;
    for (int try = 0; !c && try < OPEN_TRIES; try++) {
        struct ps_dirfd_path newest = ps_run_folder_find(run, NULL, &arena, err);
        c = ps_checkpoint_open_at(newest, err);
        if (!newest.path || ps_dirfd_path_exists(newest))
            break;
    }
    ps_arena_free(&arena);
    return c;
}

void ps_checkpoint_close(struct ps_checkpoint *c)
{
    if (!c)
        return;
    ps_table_reader_free(c->table_reader);
    for (size_t i = 0; i < c->file_count; i++)
        ps_file_close(&c->files[i]);
    ps_sections_free(&c->sections);
    ps_decompressor_free(&c->decompressor);
    ps_arena_free(&c->arena);
    free(c);
}

const struct ps_manifest *ps_checkpoint_manifest(const struct ps_checkpoint *c)
{
    return &c->manifest;
}

const char *ps_checkpoint_path(const struct ps_checkpoint *c)
{
    return c->path;
}

int64_t ps_checkpoint_stored_size(const struct ps_checkpoint *c)
{
    int64_t size = 0;
    for (size_t i = 0; i < c->file_count; i++)
        size += ps_file_size(&c->files[i]);
    return size;
}

static int read_chunk(struct ps_checkpoint *c, const struct ps_dense_chunk *chunk,
                      struct ps_error *err)
{
    struct ps_section section;
    if (ps_sections_read(&c->sections, &section, err) < 0)
        return -1;

    size_t count = chunk->slice.end - chunk->slice.first;
    struct ps_cursor meta = {section.meta};
    uint64_t vector = ps_get_u32(&meta), first = ps_get_u64(&meta);
    if (section.tag != PS_TAG_DENSE_CHUNK || section.raw_size != count * sizeof(float) ||
        !ps_cursor_finished(&meta) || vector != chunk->vector || first != chunk->slice.first)
        return ps_sections_reject(&c->sections, &section, err);
    if (ps_zstd_decompress(&c->decompressor, section.packed, section.raw_size, err) < 0)
        return ps_fail_prefix(err, "%s", c->sections.file.name);
    ps_bytes_unshuffle((uint8_t *)c->values, c->decompressor.raw.data, count, sizeof(float));
    return 0;
}

const float *ps_checkpoint_read(void *checkpoint, const struct ps_dense_chunk *chunk,
                                struct ps_error *err)
{
    struct ps_checkpoint *c = checkpoint;
    size_t part_start = chunk->part ? c->manifest.part_ends[chunk->part - 1] : 0;
    if (chunk->vector == 0 && chunk->slice.first == part_start) {
        c->sections.index = 1;
        if (c->is_folder) {
            c->sections.file = c->files[1 + chunk->part];
            c->sections.offset = 0;
        }
    }
    bool ends_file = ps_dense_chunk_ends_part(&c->manifest, chunk) &&
                     (c->is_folder || (chunk->part + 1 == c->manifest.part_count &&
                                       c->manifest.row_files.count == 0));
    if (read_chunk(c, chunk, err) < 0 || (ends_file && ps_sections_read_end(&c->sections, err) < 0))
        return NULL;
    return c->values;
}

int ps_checkpoint_read_weights(struct ps_checkpoint *c, float *weights, struct ps_error *err)
{
    for (struct ps_dense_chunk chunk = {0}; ps_manifest_next_chunk(&c->manifest, &chunk);) {
        if (!ps_checkpoint_read(c, &chunk, err))
            return -1;
        if (weights && chunk.vector == 0)
            memcpy(weights + chunk.slice.first, c->values,
                   (chunk.slice.end - chunk.slice.first) * sizeof *weights);
    }
    return 0;
}

int ps_checkpoint_allow_rewind(struct ps_checkpoint *c, struct ps_error *err)
{
    if (ps_file_make_seekable(&c->files[0], err) < 0)
        return -1;
    c->sections.file = c->files[0];
    c->marked_position = lseek(c->files[0].descriptor, 0, SEEK_CUR);
    c->marked_offset = c->sections.offset;
    return 0;
}

int ps_checkpoint_rewind(struct ps_checkpoint *c, struct ps_error *err)
{
    ps_table_reader_free(c->table_reader);
    c->table_reader = NULL;
    for (size_t i = 0; i < c->file_count; i++)
        if (lseek(c->files[i].descriptor, i == 0 ? c->marked_position : 0, SEEK_SET) < 0)
            return ps_fail_errno(err, "cannot read %s again", c->files[i].name);
    c->sections.offset = c->marked_offset;
    return 0;
}

int ps_checkpoint_hold_rows(struct ps_checkpoint *c, struct ps_error *err)
{
    c->holds_rows = true;
    return ps_checkpoint_allow_rewind(c, err);
}

int ps_checkpoint_rows(struct ps_checkpoint *c, struct ps_entry_stream *rows, struct ps_error *err)
{
    const struct ps_file *files = c->is_folder ? c->files + 1 + c->manifest.part_count : c->files;
    if (c->holds_rows && ps_checkpoint_rewind(c, err) < 0)
        return -1;
    ps_table_reader_free(c->table_reader);
    c->table_reader =
        ps_table_reader_new(rows, &c->manifest, files, c->is_folder ? 0 : c->sections.offset, err);
    return c->table_reader ? 0 : -1;
}

int ps_checkpoint_rows_once(struct ps_checkpoint *c, struct ps_entry_stream *rows,
                            struct ps_error *err)
{
    if (ps_checkpoint_rows(c, rows, err) < 0)
        return -1;
    ps_table_reader_drop_behind(c->table_reader);
    return 0;
}

static int all_rows(void *checkpoint, uint32_t version_min, struct ps_entry_stream *rows,
                    struct ps_error *err)
{
    return ps_checkpoint_rows(checkpoint, rows, err);
}

int ps_checkpoint_copy(struct ps_checkpoint *c, const struct ps_file *stream, struct ps_error *err)
{
    return ps_checkpoint_write_stream(
        stream, &c->manifest, (struct ps_checkpoint_source){ps_checkpoint_read, c, all_rows}, err);
}
