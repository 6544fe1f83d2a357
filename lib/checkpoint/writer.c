/* Writes a checkpoint: as a stream, or as a folder that is renamed into place once it is on disk.
 */
#include "checkpoint/checkpoint.h"

#include "checkpoint/format.h"
#include "checkpoint/retention.h"
#include "checkpoint/table_file.h"

#include <stdio.h>
#include <unistd.h>

struct writer {
    struct ps_sections sections;
    struct ps_buffer bytes;
    const struct ps_manifest *manifest;
    struct ps_checkpoint_source source;
    struct ps_dense_chunk chunk;

    /* For a folder. Messages give its final name, as the temporary one will be gone. */
    struct ps_arena arena;
    struct ps_dirfd_path temporary, final;
    struct ps_writeback writeback;
};

static int write_manifest(struct writer *w, struct ps_error *err)
{
    ps_put_u32(&w->bytes, PS_CHECKPOINT_FORMAT);
    ps_manifest_put(&w->bytes, w->manifest);
    struct ps_section section = {PS_TAG_CHECKPOINT, .meta = ps_buffer_span(&w->bytes)};
    if (ps_buffer_check(&w->bytes, err) < 0)
        return -1;
    return ps_sections_write(&w->sections, &section, (struct ps_span){0}, err);
}

static int write_chunk(struct writer *w, struct ps_error *err)
{
    const float *values = w->source.chunk(w->source.context, &w->chunk, err);
    if (!values)
        return -1;
    size_t count = w->chunk.slice.end - w->chunk.slice.first;
    uint8_t meta[12];
    ps_store_integer(meta, w->chunk.vector, 4);
    ps_store_integer(meta + 4, w->chunk.slice.first, 8);
    struct ps_section section = {PS_TAG_DENSE_CHUNK, .meta = {meta, sizeof meta}};
    struct ps_span words = {(const uint8_t *)values, count * sizeof *values};
    return ps_sections_write_words(&w->sections, &section, words, err);
}

static int write_part(struct writer *w, struct ps_error *err)
{
    w->sections.index = 1; /* each part counts its own sections */
    do {
        ps_manifest_next_chunk(w->manifest, &w->chunk);
        if (write_chunk(w, err) < 0)
            return -1;
    } while (!ps_dense_chunk_ends_part(w->manifest, &w->chunk));
    return 0;
}

static int write_rows(struct writer *w, struct ps_error *err)
{
    const struct ps_row_files *files = &w->manifest->row_files;
    uint64_t version_min = files->count > 1 ? files->items[files->count - 2].version + 1 : 0;
    struct ps_entry_stream rows = w->source.all_rows;
    if (w->source.rows && w->source.rows(w->source.context, (uint32_t)version_min, &rows, err) < 0)
        return -1;
    return ps_table_file_write(&w->sections, w->manifest, rows, err);
}

static void add_own_row_file(struct ps_manifest *m)
{
    if (m->layout.table_count > 0)
        m->row_files.items[m->row_files.count++] = (struct ps_row_file){m->identity, m->version};
}

int ps_checkpoint_write_stream(const struct ps_file *file, const struct ps_manifest *manifest,
                               struct ps_checkpoint_source source, struct ps_error *err)
{
    struct ps_manifest whole = *manifest;
    whole.row_files.count = 0;
    add_own_row_file(&whole);
    struct writer w = {{.file = *file}, .manifest = &whole, .source = source};
    int result = write_manifest(&w, err);
    for (size_t i = 0; result == 0 && i < manifest->part_count; i++)
        result = write_part(&w, err);
    if (result == 0 && whole.row_files.count > 0)
        result = write_rows(&w, err);
    ps_sections_free(&w.sections);
    ps_buffer_free(&w.bytes);
    return result;
}

/* Without `write` the file is empty. */
static int write_file(struct writer *w, const char *name,
                      int (*write)(struct writer *w, struct ps_error *err), struct ps_error *err)
{
    struct ps_dirfd_path file = ps_dirfd_path_join(w->temporary, &w->arena, err, "%s", name);
    file.name = w->final.name;
    if (ps_dirfd_path_open(&w->sections.file, file, O_WRONLY | O_CREAT | O_EXCL, err) < 0)
        return -1;
    w->writeback = (struct ps_writeback){.drops_behind = true};
    w->sections.writeback = &w->writeback;
    int result = write ? write(w, err) : 0;
    if (result == 0 && fsync(w->sections.file.descriptor) < 0)
        result = ps_fail_errno(err, "cannot write %s", file.name);
    ps_file_close(&w->sections.file);
    return result;
}

/* Returns how many of the files it could link into the temporary folder: all, or none. */
static size_t link_row_files(struct writer *w, struct ps_dirfd_path run)
{
    const struct ps_row_files *files = &w->manifest->row_files;
    struct ps_error ignored;
    struct ps_dirfd_path links[PS_ROW_FILES_MAX];
    size_t count = 0;
    for (; count < files->count; count++) {
        uintmax_t version = files->items[count].version,
                  newest = files->items[files->count - 1].version;
        struct ps_dirfd_path from = ps_run_folder_checkpoint(run, newest, &w->arena, &ignored), to;
        from = ps_dirfd_path_join(from, &w->arena, &ignored, PS_ROW_FILE, version);
        to = ps_dirfd_path_join(w->temporary, &w->arena, &ignored, PS_ROW_FILE, version);
        if (!from.path || !to.path || linkat(from.base, from.path, to.base, to.path, 0) < 0)
            break;
        links[count] = to;
    }
    while (count > 0 && count < files->count)
        ps_dirfd_path_unlink(links[--count]);
    return count;
}

static int write_files(struct writer *w, bool is_interim, struct ps_error *err)
{
    char name[32];
    if (write_file(w, PS_MANIFEST_FILE, write_manifest, err) < 0)
        return -1;
    for (size_t i = 0; i < w->manifest->part_count; i++) {
        snprintf(name, sizeof name, PS_PART_FILE, i);
        if (write_file(w, name, write_part, err) < 0)
            return -1;
    }
    snprintf(name, sizeof name, PS_ROW_FILE, (uintmax_t)w->manifest->version);
    if ((w->manifest->row_files.count > 0 && write_file(w, name, write_rows, err) < 0) ||
        (is_interim && write_file(w, PS_INTERIM_FILE, NULL, err) < 0))
        return -1;
    return ps_dirfd_path_sync(w->temporary, err);
}

int ps_checkpoint_write_folder(struct ps_dirfd_path run, struct ps_manifest *manifest,
                               struct ps_checkpoint_source source, bool is_interim,
                               struct ps_error *err)
{
    struct writer w = {.manifest = manifest, .source = source};
    w.final = ps_run_folder_checkpoint(run, manifest->version, &w.arena, err);
    w.temporary = ps_run_folder_temporary(run, manifest->version, &w.arena, err);
    int result = w.final.path ? ps_dirfd_path_make_folder(w.temporary, 0777, err) : -1;
    if (result == 0) {
        manifest->row_files.count = link_row_files(&w, run);
        add_own_row_file(manifest);
        result = write_files(&w, is_interim, err);
    }
    if (result == 0 && ps_dirfd_path_rename(w.temporary, w.final) < 0)
        result = ps_fail_errno(err, "cannot write %s", w.final.name);
    struct ps_error ignored;
    if (result == 0)
        result = ps_dirfd_path_sync(run, err);
    else if (ps_dirfd_path_exists(w.temporary) &&
             ps_dirfd_path_remove_folder(w.temporary, &ignored) < 0)
        ps_error_append(err, "; %s is left over", w.temporary.name);
    ps_arena_free(&w.arena);
    ps_sections_free(&w.sections);
    ps_buffer_free(&w.bytes);
    return result;
}
