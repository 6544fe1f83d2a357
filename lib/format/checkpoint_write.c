#include "format/checkpoint.h"

#include "format/piece.h"
#include "format/run.h"
#include "os/output.h"

#include <stdio.h>

struct writer {
    struct ps_sections sections;
    struct ps_buffer bytes;
    const struct ps_manifest *manifest;
    ps_piece_source *source;
    void *context;
    struct ps_piece piece;
};

static int write_manifest(struct writer *w, struct ps_error *err)
{
    ps_put_u32(&w->bytes, ps_schema_format(&w->manifest->schema));
    ps_manifest_put(&w->bytes, w->manifest);
    struct ps_section section = {PS_TAG_CHECKPOINT, .meta = ps_buffer_span(&w->bytes)};
    return ps_buffer_check(&w->bytes, err) < 0
               ? -1
               : ps_sections_write(&w->sections, &section, (struct ps_span){0}, err);
}

static int write_piece(struct writer *w, struct ps_error *err)
{
    const float *values = w->source(w->context, &w->piece, err);
    if (!values)
        return -1;
    size_t count = w->piece.slice.end - w->piece.slice.first;
    w->bytes.size = 0;
    uint8_t *planes = ps_buffer_extend(&w->bytes, count * sizeof *values);
    if (!planes)
        return ps_fail(err, "out of memory");
    ps_planes_split(planes, (const uint8_t *)values, count, sizeof *values);
    uint8_t meta[PS_PIECE_META_SIZE];
    ps_piece_meta(meta, &w->piece);
    struct ps_section section = {PS_TAG_PIECE, .meta = {meta, sizeof meta}};
    return ps_sections_write(&w->sections, &section, ps_buffer_span(&w->bytes), err);
}

static int write_part(struct writer *w, struct ps_error *err)
{
    w->sections.index = 1; /* each part counts its own sections */
    while (ps_manifest_next_piece(w->manifest, &w->piece)) {
        if (write_piece(w, err) < 0)
            return -1;
        if (ps_piece_ends_part(w->manifest, &w->piece))
            break;
    }
    return 0;
}

static int release(struct writer *w, int result)
{
    ps_sections_free(&w->sections);
    ps_buffer_free(&w->bytes);
    return result;
}

int ps_checkpoint_write_stream(const struct ps_file *file, const struct ps_manifest *manifest,
                               ps_piece_source *source, void *context, struct ps_error *err)
{
    struct writer w = {{.file = *file}, .manifest = manifest, .source = source, .context = context};
    int result = write_manifest(&w, err);
    for (size_t i = 0; result == 0 && i < manifest->part_count; i++)
        result = write_part(&w, err);
    return release(&w, result);
}

/* Messages name the checkpoint, as its draft will be gone. */
static int write_file(struct writer *w, const char *path, const char *name,
                      int (*write)(struct writer *w, struct ps_error *err), struct ps_error *err)
{
    struct ps_output output;
    if (!path || ps_output_open(&output, path, true, err) < 0)
        return -1;
    output.file.name = name;
    w->sections.file = output.file;
    return ps_output_close(&output, write(w, err), err);
}

static int write_draft(struct writer *w, struct ps_arena *arena, const char *draft,
                       const char *final, struct ps_error *err)
{
    if (ps_folder_make(draft, err) < 0 ||
        write_file(w, ps_arena_print(arena, err, PS_MANIFEST_FILE, draft), final, write_manifest,
                   err) < 0)
        return -1;
    for (size_t i = 0; i < w->manifest->part_count; i++)
        if (write_file(w, ps_arena_print(arena, err, PS_PART_FILE, draft, i), final, write_part,
                       err) < 0)
            return -1;
    return rename(draft, final) < 0 ? ps_fail_errno(err, "cannot write %s", final) : 0;
}

int ps_checkpoint_write_folder(const char *run, const struct ps_manifest *manifest,
                               ps_piece_source *source, void *context, struct ps_error *err)
{
    struct writer w = {.manifest = manifest, .source = source, .context = context};
    struct ps_arena arena = {0};
    const char *final = ps_run_checkpoint_path(&arena, run, manifest->version, err);
    const char *draft = final ? ps_run_draft_path(&arena, run, manifest->version, err) : NULL;
    int result = draft ? write_draft(&w, &arena, draft, final, err) : -1;
    struct ps_error ignored;
    if (result == 0)
        result = ps_folder_sync(run, err);
    else if (draft && ps_path_exists(draft) && ps_folder_remove(draft, &ignored) < 0)
        ps_error_append(err, "; %s is left over", draft);
    ps_arena_free(&arena);
    return release(&w, result);
}
