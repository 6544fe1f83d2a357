#include "role/zoo.h"

#include "exchange/safetensors.h"
#include "format/checkpoint.h"
#include "format/section.h"
#include "os/home.h"

#include <math.h>
#include <stdlib.h>

int ps_zoo_read(struct ps_model_source *source, struct ps_arena *arena, const char *name,
                const struct ps_texts *folders, struct ps_error *err)
{
    struct ps_texts all = {0};
    const char *more = getenv("PS_MODEL_PATH");
    for (size_t i = 0; i < folders->count; i++)
        if (ps_texts_add(&all, arena, folders->items[i], err) < 0)
            return -1;
    if (more && ps_texts_add(&all, arena, more, err) < 0)
        return -1;
    const char *path = ps_home_find(arena, "model", name, &all, err);
    if (!path)
        return -1;
    /* Checkpoints keep this name, and should not tell where pskit is installed. */
    source->name = path == name ? name : ps_path_base(path);
    source->text = ps_file_read_text(arena, path, PS_MODEL_TEXT_MAX, err);
    return source->text ? 0 : -1;
}

struct ps_model_source ps_manifest_model(const struct ps_manifest *manifest)
{
    return (struct ps_model_source){manifest->model_name, manifest->model_text,
                                    manifest->model_parameters};
}

static const float *piece_of_block(void *block, const struct ps_piece *piece, struct ps_error *err)
{
    return (const float *)block + piece->slice.first;
}

static int import(const struct ps_file *out, struct ps_arena *arena, struct ps_file *in,
                  const struct ps_model_source *source, const struct ps_schema *schema,
                  struct ps_error *err)
{
    struct ps_model model;
    if (ps_model_build(&model, arena, source, schema, PS_FOR_SCORING, err) < 0)
        return -1;
    if (model.layout.table_count > 0)
        return ps_fail(err, "%s has the table %s, whose keys a safetensors file cannot give",
                       source->name, model.layout.tables[0].name);
    float *weights = ps_arena_allocate(arena, model.layout.count, sizeof *weights, err);
    if (!weights || ps_file_make_seekable(in, err) < 0 ||
        ps_safetensors_read(in, &model.layout, weights, err) < 0)
        return -1;
    struct ps_manifest manifest = {
        .identity = ps_checksum(
            (struct ps_span){(uint8_t *)weights, model.layout.count * sizeof *weights}, 0),
        .loss_average = NAN,
        .fingerprint = "",
        .model_name = source->name,
        .model_text = source->text,
        .model_parameters = source->parameters,
        .schema = schema ? *schema : model.schema,
        .layout = model.layout,
        .optimizer = "",
        .plane_count = 1,
    };
    ps_manifest_divide(&manifest, 1);
    return ps_checkpoint_write_stream(out, &manifest,
                                      (struct ps_checkpoint_source){piece_of_block, weights}, err);
}

int ps_zoo_import(const struct ps_file *out, const char *path, const struct ps_model_source *source,
                  const struct ps_schema *schema, struct ps_error *err)
{
    struct ps_file in;
    if (ps_file_open(&in, path, err) < 0)
        return -1;
    struct ps_arena arena = {0};
    int result = import(out, &arena, &in, source, schema, err);
    ps_arena_free(&arena);
    ps_file_close(&in);
    return result;
}
