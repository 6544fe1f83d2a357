/* The import of weights. Every array is checked, and the dense ones are transposed into a scratch
 * file, before the first byte of the checkpoint is written. */
#include "convert/weights.h"

#include "container/section.h"
#include "convert/column_order_check.h"
#include "convert/npz.h"
#include "convert/safetensors.h"
#include "convert/sorted_keys.h"
#include "convert/usage_metadata.h"
#include "convert/weight_mapping.h"
#include "os/install_paths.h"
#include "schema/field_usage.h"

#include <math.h>

struct importer {
    const struct ps_file *file;
    const struct ps_weights_import_config *config;
    struct ps_arena arena;
    struct ps_schema schema; /* a copy of the config's, with the file's usages */
    struct ps_model model;
    struct ps_arrays arrays;
    struct ps_weight_mapping mapping;
    struct ps_file unpacked, dense; /* an npz file's arrays; the dense parameters in our layout */
    float *values;                  /* [PS_DENSE_CHUNK_MAX] */
    const struct ps_array *rows;    /* of the table being written, or NULL */
    struct ps_sorted_keys sorted_keys;
};

int ps_weights_detect_format(enum ps_weight_format *format, const struct ps_file *file,
                             struct ps_error *err)
{
    enum { ONNX_VERSION_TAG = 0x08, PICKLE_MARK = 0x80 };
    uint8_t start[9] = {0};
    size_t size = PS_MIN((size_t)ps_file_size(file), sizeof start);
    if (ps_file_read_at(file, start, size, 0, err) < 0)
        return -1;
    /* safetensors starts with the u64 size of its header, which is a JSON object. */
    if (start[8] == '{' && ps_load_integer(start, 8) >> 32 == 0)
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

static int list_arrays(struct importer *im, struct ps_error *err)
{
    if (im->config->format == PS_WEIGHTS_SAFETENSORS)
        return ps_safetensors_list(&im->arrays, &im->arena, im->file, err);
    const struct ps_npz *npz = ps_install_load_module("import", "ps_npz", err);
    if (!npz || ps_file_open_temporary(&im->unpacked, err) < 0)
        return -1;
    return npz->list(&im->arrays, &im->arena, im->file, &im->unpacked, err);
}

/* Checks that an array's values are finite, and adds them to the checksum. */
static int check_array(struct importer *im, const struct ps_array *array, uint64_t *checksum,
                       struct ps_error *err)
{
    bool is_keys = array->element == PS_ELEMENT_I64;
    struct ps_array words = *array;
    words.element = is_keys ? PS_ELEMENT_F32 : array->element;
    size_t total = ps_shape_count(&array->shape) * (is_keys ? 2 : 1);
    for (size_t first = 0; first < total; first += PS_DENSE_CHUNK_MAX) {
        size_t count = PS_MIN(total - first, PS_DENSE_CHUNK_MAX);
        if (ps_array_read(&words, first, count, im->values, err) < 0)
            return -1;
        if (!is_keys && !ps_floats_are_finite(im->values, count))
            return ps_fail(err, "%s: %s holds an infinity or a NaN", im->file->name, array->name);
        *checksum = ps_checksum((struct ps_span){(uint8_t *)im->values, count * sizeof *im->values},
                                *checksum);
    }
    return 0;
}

/* Embedding rows are found by key, so the order of the inputs matters only if a matrix is
 * imported. */
static int check_input_order(struct importer *im, struct ps_error *err)
{
    const struct ps_layout *layout = &im->model.layout;
    bool takes_matrix = false;
    for (size_t t = 0; t < layout->tensor_count; t++)
        takes_matrix |= im->mapping.tensors[t] && layout->tensors[t].shape.rank > 1;
    if (takes_matrix && ps_column_order_check(&im->arrays.inputs, &im->arena, &im->model, err) < 0)
        return ps_fail_prefix(err, "%s", im->file->name);
    return 0;
}

static int prepare(struct importer *im, uint64_t *checksum, struct ps_error *err)
{
    const struct ps_layout *layout = &im->model.layout;
    const struct ps_torch_shape *shapes = ps_torch_shapes(&im->arena, layout, &im->model, err);
    im->values = ps_arena_allocate(&im->arena, PS_DENSE_CHUNK_MAX, sizeof(float), err);
    if (!shapes || !im->values ||
        ps_arrays_rename(&im->arrays, &im->arena, &im->config->renames, err) < 0 ||
        ps_weight_mapping_find(&im->mapping, &im->arena, &im->arrays, im->file->name, layout,
                               shapes, im->config, err) < 0 ||
        check_input_order(im, err) < 0 || ps_file_open_temporary(&im->dense, err) < 0)
        return -1;
    for (size_t t = 0; t < layout->tensor_count; t++) {
        const struct ps_array *array = im->mapping.tensors[t];
        const size_t *ours = shapes[t].sizes, theirs[] = {ours[2], ours[1], ours[0]};
        if (array && (check_array(im, array, checksum, err) < 0 ||
                      ps_array_transpose(array, theirs, &im->dense,
                                         layout->tensors[t].offset * sizeof(float), err) < 0))
            return -1;
    }
    for (size_t t = 0; t < layout->table_count; t++) {
        struct ps_table_arrays table = im->mapping.tables[t];
        if (table.keys && (check_array(im, table.keys, checksum, err) < 0 ||
                           check_array(im, table.rows, checksum, err) < 0))
            return -1;
    }
    return 0;
}

static const float *read_dense(void *context, const struct ps_dense_chunk *chunk,
                               struct ps_error *err)
{
    struct importer *im = context;
    const struct ps_layout *layout = &im->model.layout;
    for (struct ps_slice part = {.end = chunk->slice.first}; part.end < chunk->slice.end;) {
        const struct ps_tensor *tensor = ps_layout_at(layout, part.end);
        part = ps_tensor_intersect(tensor, chunk->slice);
        float *out = im->values + (part.first - chunk->slice.first);
        if (!im->mapping.tensors[tensor - layout->tensors])
            ps_layout_initialise(layout, 0, part, out);
        else if (ps_file_read_at(&im->dense, out, (part.end - part.first) * sizeof *out,
                                 part.first * sizeof *out, err) < 0)
            return NULL;
    }
    return im->values;
}

static int begin_table(void *context, size_t table, struct ps_table_state *state,
                       struct ps_error *err)
{
    struct importer *im = context;
    *state = (struct ps_table_state){PS_NO_DECAY};
    ps_sorted_keys_free(&im->sorted_keys);
    im->sorted_keys.keys = im->mapping.tables[table].keys;
    im->rows = im->mapping.tables[table].rows;
    return 0;
}

static int next_row(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct importer *im = context;
    struct ps_indexed_key sorted;
    int got = im->rows ? ps_sorted_keys_next(&im->sorted_keys, &sorted, err) : 0;
    if (got <= 0)
        return got;
    size_t width = im->rows->shape.sizes[1];
    *entry = (struct ps_table_entry){sorted.key, .row = (const uint8_t *)im->values};
    return ps_array_read(im->rows, sorted.index * width, width, im->values, err) < 0 ? -1 : 1;
}

static int open_rows(void *context, uint32_t last_used_min, struct ps_entry_stream *rows,
                     struct ps_error *err)
{
    *rows = (struct ps_entry_stream){context, begin_table, next_row};
    return 0;
}

static int build_model(struct importer *im, struct ps_error *err)
{
    const struct ps_weights_import_config *config = im->config;
    if (!config->schema)
        return ps_model_build(&im->model, &im->arena, &config->model, NULL, PS_MODEL_EVAL, err);
    struct ps_schema *schema = &im->schema;
    *schema = *config->schema;
    schema->fields = ps_arena_copy(&im->arena, schema->fields,
                                   schema->field_count * sizeof *schema->fields, err);
    if (!schema->fields)
        return -1;
    if (im->arrays.usages &&
        ps_usage_metadata_apply(schema, &im->arena, im->arrays.usages, err) < 0)
        return ps_fail_prefix(err, "%s", im->file->name);
    if (ps_model_build(&im->model, &im->arena, &config->model, schema, PS_MODEL_EVAL, err) < 0)
        return -1;
    bool has_edges = false;
    for (size_t i = 0; i < schema->field_count; i++) {
        struct ps_field *field = &schema->fields[i];
        field->usage = im->model.reads_usage ? field->usage : NULL;
        has_edges |= field->usage && field->usage->edge_count > 0;
    }
    if (has_edges && !im->arrays.usages && im->model.layout.table_count > 0)
        ps_log_printf(config->log, PS_LOG_WARNING,
                      "%s does not say how its model read numbers, so --like must be the data that "
                      "the model was first trained on",
                      im->file->name);
    return 0;
}

static int import(struct importer *im, const struct ps_file *out, struct ps_error *err)
{
    const struct ps_model_source *source = &im->config->model;
    if (list_arrays(im, err) < 0 || build_model(im, err) < 0)
        return -1;
    struct ps_manifest manifest = {
        .identity = ps_checksum(ps_text_span(source->text), 0),
        .loss_average = NAN,
        .fingerprint = "",
        .model_name = source->name,
        .model_text = source->text,
        .model_parameters = source->parameters,
        .schema = im->config->schema ? im->schema : im->model.schema,
        .layout = im->model.layout,
    };
    if (ps_manifest_strip(&manifest, &im->arena, err) < 0 ||
        prepare(im, &manifest.identity, err) < 0)
        return -1;
    return ps_checkpoint_write_stream(
        out, &manifest, (struct ps_checkpoint_source){read_dense, im, open_rows}, err);
}

int ps_weights_import(const struct ps_file *out, const struct ps_file *file,
                      const struct ps_weights_import_config *config, struct ps_error *err)
{
    struct importer im = {file, config, .unpacked = PS_FILE_CLOSED, .dense = PS_FILE_CLOSED};
    int result = import(&im, out, err);
    ps_sorted_keys_free(&im.sorted_keys);
    ps_dictionary_free(&im.arrays.names);
    ps_file_close(&im.unpacked);
    ps_file_close(&im.dense);
    ps_arena_free(&im.arena);
    return result;
}
