#include "convert/weights.h"

#include "container/section.h"
#include "convert/input_order.h"
#include "convert/key_order.h"
#include "convert/npz.h"
#include "convert/safetensors.h"
#include "convert/weight_mapping.h"
#include "os/home.h"

#include <math.h>

struct importer {
    const struct ps_file *file;
    const struct ps_weights_import *config;
    struct ps_arena arena;
    struct ps_model model;
    struct ps_arrays arrays;
    struct ps_fitting fitting;
    struct ps_file unpacked, block; /* the latter holds the layout's floats */
    float *values;                  /* [PS_PIECE_FLOATS_MAX] */
    struct ps_table_arrays table;   /* at hand */
    struct ps_key_order order;
};

int ps_weights_recognise(enum ps_weight_format *format, const struct ps_file *file,
                         struct ps_error *err)
{
    enum { ONNX_VERSION_TAG = 0x08, PICKLE_MARK = 0x80 };
    uint8_t start[9] = {0};
    size_t size = PS_MIN((size_t)ps_file_size(file), sizeof start);
    if (ps_file_read_at(file, start, size, 0, err) < 0)
        return -1;
    if (ps_safetensors_recognise(start))
        *format = PS_WEIGHTS_SAFETENSORS;
    else if (memcmp(start, "PK", 2) == 0)
        *format = PS_WEIGHTS_NPZ;
    else if (start[0] == ONNX_VERSION_TAG)
        *format = PS_WEIGHTS_ONNX;
    else if (size == 0)
        return ps_fail(err, "%s is empty", file->name);
    else
        return ps_fail(
            err, "%s is not a safetensors file, nor npz or ONNX%s", file->name,
            start[0] == PICKLE_MARK ? "; convert a .pt file with safetensors.torch.save_file" : "");
    return 0;
}

static int list_arrays(struct importer *i, struct ps_error *err)
{
    if (i->config->format == PS_WEIGHTS_SAFETENSORS)
        return ps_safetensors_list(&i->arrays, &i->arena, i->file, err);
    const struct ps_npz *npz = ps_home_module("import", "ps_npz", err);
    return !npz || ps_file_open_scratch(&i->unpacked, err) < 0
               ? -1
               : npz->list(&i->arrays, &i->arena, i->file, &i->unpacked, err);
}

/* Checks an array, and folds it into the checksum. */
static int survey(struct importer *i, const struct ps_array *array, uint64_t *checksum,
                  struct ps_error *err)
{
    bool is_keys = array->element == PS_ELEMENT_I64;
    struct ps_array words = *array;
    words.element = is_keys ? PS_ELEMENT_F32 : array->element;
    size_t total = ps_shape_count(&array->shape) * (is_keys ? 2 : 1);
    for (size_t first = 0; first < total; first += PS_PIECE_FLOATS_MAX) {
        size_t count = PS_MIN(total - first, PS_PIECE_FLOATS_MAX);
        if (ps_array_read(&words, first, count, i->values, err) < 0)
            return -1;
        if (!is_keys && !ps_floats_are_finite(i->values, count))
            return ps_fail(err, "%s: %s holds an infinity or a NaN", i->file->name, array->name);
        *checksum = ps_checksum((struct ps_span){(uint8_t *)i->values, count * sizeof *i->values},
                                *checksum);
    }
    return 0;
}

/* Rows go by key, so an import that takes no matrix has no use for the inputs' order. */
static int check_input_order(struct importer *i, struct ps_error *err)
{
    const struct ps_layout *layout = &i->model.layout;
    bool takes_matrix = false;
    for (size_t t = 0; t < layout->tensor_count; t++)
        takes_matrix = takes_matrix || (i->fitting.tensors[t] && layout->tensors[t].shape.rank > 1);
    if (takes_matrix && ps_input_order_check(&i->arrays.inputs, &i->arena, &i->model, err) < 0)
        return ps_fail_within(err, "%s", i->file->name);
    return 0;
}

static int prepare(struct importer *i, uint64_t *checksum, struct ps_error *err)
{
    const struct ps_layout *layout = &i->model.layout;
    const struct ps_torch_form *forms = ps_torch_forms(&i->arena, layout, &i->model, err);
    if (!forms || list_arrays(i, err) < 0 ||
        ps_arrays_rename(&i->arrays, &i->arena, &i->config->renames, err) < 0 ||
        ps_fitting_find(&i->fitting, &i->arena, &i->arrays, i->file->name, layout, forms, i->config,
                        err) < 0 ||
        check_input_order(i, err) < 0 ||
        !(i->values = ps_arena_allocate(&i->arena, PS_PIECE_FLOATS_MAX, sizeof(float), err)) ||
        ps_file_open_scratch(&i->block, err) < 0)
        return -1;
    for (size_t t = 0; t < layout->tensor_count; t++) {
        const struct ps_array *array = i->fitting.tensors[t];
        const size_t *ours = forms[t].sizes, theirs[] = {ours[2], ours[1], ours[0]};
        if (array && (survey(i, array, checksum, err) < 0 ||
                      ps_array_turn(array, theirs, &i->block,
                                    layout->tensors[t].offset * sizeof(float), err) < 0))
            return -1;
    }
    for (size_t t = 0; t < layout->table_count; t++) {
        struct ps_table_arrays table = i->fitting.tables[t];
        if (table.keys &&
            (survey(i, table.keys, checksum, err) < 0 || survey(i, table.rows, checksum, err) < 0))
            return -1;
    }
    return 0;
}

static const float *give_piece(void *context, const struct ps_piece *piece, struct ps_error *err)
{
    struct importer *i = context;
    const struct ps_layout *layout = &i->model.layout;
    for (struct ps_slice part = {.end = piece->slice.first}; part.end < piece->slice.end;) {
        const struct ps_tensor *tensor = ps_layout_at(layout, part.end);
        part = ps_tensor_within(tensor, piece->slice);
        float *out = i->values + (part.first - piece->slice.first);
        if (!i->fitting.tensors[tensor - layout->tensors])
            ps_layout_initialise(layout, 0, part, out);
        else if (ps_file_read_at(&i->block, out, (part.end - part.first) * sizeof *out,
                                 part.first * sizeof *out, err) < 0)
            return NULL;
    }
    return i->values;
}

static int begin_table(void *context, size_t table, struct ps_table_state *state,
                       struct ps_error *err)
{
    struct importer *i = context;
    *state = (struct ps_table_state){PS_NO_DECAY};
    ps_key_order_free(&i->order);
    i->table = i->fitting.tables[table];
    i->order.keys = i->table.keys;
    return 0;
}

static int give_row(void *context, struct ps_entry *entry, struct ps_error *err)
{
    struct importer *i = context;
    struct ps_placed_key placed;
    int got = i->table.keys ? ps_key_order_next(&i->order, &placed, err) : 0;
    if (got <= 0)
        return got;
    size_t width = i->table.rows->shape.sizes[1];
    *entry = (struct ps_entry){placed.key, .row = (const uint8_t *)i->values};
    return ps_array_read(i->table.rows, placed.index * width, width, i->values, err) < 0 ? -1 : 1;
}

static int give_rows(void *context, uint32_t stamp_min, struct ps_entry_stream *rows,
                     struct ps_error *err)
{
    *rows = (struct ps_entry_stream){context, begin_table, give_row};
    return 0;
}

static int import(struct importer *i, const struct ps_file *out, struct ps_error *err)
{
    const struct ps_model_source *source = &i->config->model;
    if (ps_model_build(&i->model, &i->arena, source, i->config->schema, PS_FOR_SCORING, err) < 0)
        return -1;
    struct ps_manifest manifest = {
        .identity = ps_checksum(ps_text_span(source->text), 0),
        .loss_average = NAN,
        .fingerprint = "",
        .model_name = source->name,
        .model_text = source->text,
        .model_parameters = source->parameters,
        .schema = i->config->schema ? *i->config->schema : i->model.schema,
        .layout = i->model.layout,
    };
    return ps_manifest_strip(&manifest, &i->arena, err) < 0 ||
                   prepare(i, &manifest.identity, err) < 0
               ? -1
               : ps_checkpoint_write_stream(
                     out, &manifest, (struct ps_checkpoint_source){give_piece, i, give_rows}, err);
}

int ps_weights_import(const struct ps_file *out, const struct ps_file *file,
                      const struct ps_weights_import *config, struct ps_error *err)
{
    struct importer i = {file, config, .unpacked = PS_FILE_CLOSED, .block = PS_FILE_CLOSED};
    int result = import(&i, out, err);
    ps_key_order_free(&i.order);
    ps_file_close(&i.unpacked);
    ps_file_close(&i.block);
    ps_arena_free(&i.arena);
    return result;
}
