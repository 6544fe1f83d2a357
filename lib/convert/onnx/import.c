#include "convert/onnx/import.h"

#include "checkpoint/checkpoint.h"
#include "container/section.h"
#include "convert/onnx/import/importer.h"
#include "model/model.h"

#include <math.h>
#include <stdio.h>

/* Layers that share weights get copies, so without a limit a small file could ask for any amount of
 * memory. */
enum { SPARE_WEIGHTS = 1 << 22, WEIGHTS_PER_BYTE_MAX = 2 };

static struct ps_field make_label(const struct ps_onnx_program *program)
{
    size_t count = program->output_count;
    if (program->task == PS_ONNX_MULTICLASS || (program->task == PS_ONNX_MULTILABEL && count == 1))
        return (struct ps_field){"label", PS_FIELD_LABEL, PS_I32, .class_count = PS_MAX(count, 2)};
    return (struct ps_field){
        "label", PS_FIELD_TARGET, PS_F32, {count > 1, {count > 1 ? count : 0}}};
}

static bool suits_output(const struct ps_field *label, const struct ps_onnx_program *program)
{
    if (label->role == PS_FIELD_TARGET)
        return ps_shape_count(&label->shape) == program->output_count;
    return program->output_count == 1
               ? label->class_count == 2
               : label->class_count == program->output_count && program->task != PS_ONNX_MULTILABEL;
}

/* The data's fields, or else those that the graph's inputs suggest, with one label that suits the
 * graph's output. */
static int make_schema(struct ps_onnx_importer *im, const struct ps_schema *data,
                       const struct ps_settings *parameters, struct ps_schema *schema)
{
    size_t count = data ? data->field_count : im->program.input_count;
    *schema = (struct ps_schema){
        ps_arena_allocate(im->arena, count + 1, sizeof *schema->fields, im->err)};
    if (!schema->fields)
        return -1;
    if (data)
        schema->import_options = data->import_options;
    struct ps_field label = make_label(&im->program);
    bool has_label = false;
    for (size_t i = 0; i < count; i++) {
        struct ps_field field =
            data ? data->fields[i] : ps_onnx_input_field(&im->program.inputs[i], parameters);
        bool is_label = field.role != PS_FIELD_FEATURE;
        if (is_label && !suits_output(&field, &im->program)) {
            label.name = field.name;
            continue;
        }
        schema->fields[schema->field_count++] = field;
        has_label |= is_label;
    }
    if (!has_label)
        schema->fields[schema->field_count++] = label;
    return 0;
}

/* Scatters the values into our [positions, inputs, outputs]. */
static int copy_tensor(struct ps_onnx_importer *im, float *weights, const struct ps_tensor *tensor,
                       const struct ps_onnx_value *from, bool has_outputs_first)
{
    size_t count = ps_shape_count(&tensor->shape), outputs = ps_shape_channels(&tensor->shape);
    if (count != ps_shape_count(&from->shape))
        return ps_fail(
            im->err,
            "--set makes %s %s, where the file has %s; set that when you train, with --init-except",
            tensor->name, ps_shape_to_text(&tensor->shape).text,
            ps_shape_to_text(&from->shape).text);
    size_t inputs = tensor->shape.rank > 1 ? tensor->shape.sizes[tensor->shape.rank - 2] : 1;
    size_t positions = count / outputs / inputs;
    float *out = weights + tensor->offset;
    struct ps_onnx_scatter scatter = {{inputs, positions, outputs}, {outputs, inputs * outputs, 1}};
    if (has_outputs_first != (from->is_transposed && !from->numbers))
        scatter =
            (struct ps_onnx_scatter){{outputs, inputs, positions}, {1, outputs, inputs * outputs}};
    scatter.floats = out;
    for (size_t i = 0; from->numbers && i < count; i++)
        ps_onnx_scatter_put(&scatter, from->numbers[i]);
    if (!from->numbers && ps_onnx_tensor_read(&im->store, from->stored, &scatter, im->err) < 0)
        return -1;
    if (!ps_floats_are_finite(out, count))
        return ps_fail(im->err, "%s holds an infinity or a NaN", tensor->name);
    return 0;
}

/* The layout has the steps' tensors in their order. */
static int copy_weights(struct ps_onnx_importer *im, const struct ps_layout *layout, float *weights)
{
    static const char *const parts[] = {"weight", "bias", "running_mean", "running_var"};
    const struct ps_tensor *tensor = layout->tensors, *end = tensor + layout->tensor_count;
    for (const struct ps_onnx_step *step = im->program.first; step; step = step->next) {
        for (size_t i = 0; step->label && i < PS_COUNT_OF(parts); i++) {
            char name[512];
            snprintf(name, sizeof name, "%s.%s", step->label, parts[i]);
            bool is_norm_layer = strstr(step->function, "_norm") != NULL;
            if (tensor == end || (!step->weights[i] && !is_norm_layer) ||
                strcmp(tensor->name, name) != 0)
                continue;
            for (size_t k = 0; !step->weights[i] && k < ps_shape_count(&tensor->shape); k++)
                weights[tensor->offset + k] = (float)tensor->init_mean;
            if (step->weights[i] &&
                copy_tensor(im, weights, tensor, step->weights[i], step->has_outputs_first) < 0)
                return -1;
            tensor++;
        }
    }
    return tensor == end ? 0 : ps_fail(im->err, "it has no values for %s", tensor->name);
}

static const float *get_chunk(void *block, const struct ps_dense_chunk *chunk, struct ps_error *err)
{
    return (const float *)block + chunk->slice.first;
}

/* Fills in the manifest's model text, schema and layout, and gives the weights. */
static int convert(struct ps_onnx_importer *im, struct ps_span bytes, const struct ps_schema *data,
                   struct ps_manifest *m, float **weights)
{
    if (ps_onnx_import_graph(im, bytes) < 0)
        return -1;
    m->model_text = ps_onnx_model_text(&im->program, im->arena, im->err);
    struct ps_model_source source = {m->model_name, m->model_text, m->model_parameters};
    struct ps_model model;
    if (!source.text || make_schema(im, data, &source.parameters, &m->schema) < 0 ||
        ps_model_build(&model, im->arena, &source, &m->schema, PS_MODEL_EVAL, im->err) < 0)
        return -1;
    m->layout = model.layout;
    if (m->layout.count > SPARE_WEIGHTS + WEIGHTS_PER_BYTE_MAX * im->store.size)
        return ps_fail(im->err, "its layers would have %zu weights, far more than it holds",
                       m->layout.count);
    *weights = ps_arena_allocate(im->arena, m->layout.count, sizeof **weights, im->err);
    return *weights ? copy_weights(im, &m->layout, *weights) : -1;
}

static int import(struct ps_onnx_importer *im, const struct ps_file *out, const struct ps_file *in,
                  const struct ps_onnx_import_options *options)
{
    int64_t size = ps_file_size(in);
    if (size < 0 || size > PS_ONNX_FILE_SIZE_MAX)
        return ps_fail(im->err, "%s is not a valid ONNX file: those have at most 2 GiB", in->name);
    im->store.size = (uint64_t)size;
    const char *path = options->path;
    if (strcmp(path, "-") != 0 && ps_path_is_file(path)) {
        im->store.folder =
            ps_arena_print(im->arena, im->err, "%.*s.", (int)(ps_path_base(path) - path), path);
        if (!im->store.folder)
            return -1;
    }
    uint8_t *bytes = ps_arena_allocate(im->arena, (size_t)size, 1, im->err);
    if (!bytes || ps_file_read_at(in, bytes, (size_t)size, 0, im->err) < 0)
        return -1;
    struct ps_manifest manifest = {
        .loss_average = NAN,
        .fingerprint = "",
        .model_name = "onnx.model",
        .model_parameters = options->parameters,
    };
    float *weights;
    if (convert(im, (struct ps_span){bytes, (size_t)size}, options->schema, &manifest, &weights) <
        0)
        return ps_fail_prefix(im->err, "%s", ps_path_display_name(path));
    if (im->program.head)
        ps_log_printf(im->log, PS_LOG_NOTE, "for other classes, train it with --init-except %s",
                      im->program.head->label);
    manifest.identity = ps_checksum(
        (struct ps_span){(uint8_t *)weights, manifest.layout.count * sizeof *weights}, 0);
    if (ps_manifest_strip(&manifest, im->arena, im->err) < 0)
        return -1;
    return ps_checkpoint_write_stream(out, &manifest,
                                      (struct ps_checkpoint_source){get_chunk, weights}, im->err);
}

int ps_onnx_import(const struct ps_file *out, const struct ps_file *in,
                   const struct ps_onnx_import_options *options, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_onnx_importer im = {&arena, options->log, err, .store.replaced = options->replaced};
    int result = import(&im, out, in, options);
    ps_dictionary_free(&im.store.files);
    ps_dictionary_free(&im.names);
    ps_dictionary_free(&im.labels);
    ps_dictionary_free(&im.weights);
    ps_dictionary_free(&im.unsupported);
    ps_arena_free(&arena);
    return result;
}
