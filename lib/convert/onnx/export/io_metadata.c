/* The JSON in the metadata `pskit.contract`: what a caller must know to prepare the graph's inputs
 * and to read its outputs. pskit-onnx(7) describes it. */
#include "convert/onnx/export/exporter.h"

#include "schema/time_feature.h"

#include <jansson.h>
#include <stdio.h>
#include <xxhash.h>

/* set and append take ownership of the value. jansson refuses NULL for either argument. */
static void set(struct ps_onnx_exporter *e, json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) < 0)
        e->builder.bytes.failed = true;
}

static void append(struct ps_onnx_exporter *e, json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) < 0)
        e->builder.bytes.failed = true;
}

static void set_text(struct ps_onnx_exporter *e, json_t *object, const char *key, const char *text)
{
    set(e, object, key, json_string(ps_onnx_to_utf8(&e->builder, text)));
}

static json_t *list_texts(struct ps_onnx_exporter *e, const char *const *texts, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        append(e, list, json_string(ps_onnx_to_utf8(&e->builder, texts[i])));
    return list;
}

static json_t *list_sizes(struct ps_onnx_exporter *e, struct ps_shape shape)
{
    json_t *list = json_array();
    for (size_t i = 0; i < shape.rank; i++)
        append(e, list, json_integer((json_int_t)shape.sizes[i]));
    return list;
}

static json_t *describe_tensor(struct ps_onnx_exporter *e, ps_onnx_name name, const char *kind,
                               const struct ps_shape *shape)
{
    return json_pack("{s:s, s:s, s:o}", "name", ps_onnx_name_text(&e->builder, name), "kind", kind,
                     "shape", shape ? list_sizes(e, *shape) : json_null());
}

static void describe_field(struct ps_onnx_exporter *e, json_t *object, size_t position)
{
    const struct ps_field *field = &e->model.schema.fields[position];
    bool has_numbers = field->form <= PS_FORM_LIST || field->form == PS_FORM_JPEG;
    set_text(e, object, "field", field->name);
    const char *other_type = field->form == PS_FORM_BYTES ? "bytes" : "text";
    set_text(e, object, "type", has_numbers ? ps_field_element_name(field) : other_type);
    e->has_times |= field->time != PS_TIME_NONE;
    if (field->sources.count > 0)
        set(e, object, "columns", list_texts(e, field->sources.items, field->sources.count));
}

static json_t *describe_values(struct ps_onnx_exporter *e, size_t position)
{
    const struct ps_image_transforms *images = &e->model.images;
    const struct ps_image_transform *view = NULL;
    for (size_t i = 0; i < images->count; i++)
        if (images->items[i].column == position)
            view = &images->items[i];
    const struct ps_onnx_io *io = &e->fields[position];
    json_t *input = describe_tensor(e, io->name, view ? "image" : "values", &io->shape);
    describe_field(e, input, position);
    if (view) {
        set(e, input, "cover", list_sizes(e, ps_image_resize_shape(view)));
        set_text(e, input, "filter", view->filter == PS_BICUBIC ? "bicubic" : "bilinear");
    }
    return input;
}

static json_t *describe_source(struct ps_onnx_exporter *e, const struct ps_key_source *source)
{
    /* Many readers of JSON would round a number of 64 bits. */
    char seed[24];
    snprintf(seed, sizeof seed, "%ju", (uintmax_t)XXH3_64bits(source->name, strlen(source->name)));
    json_t *part = json_object();
    describe_field(e, part, source->field);
    set_text(e, part, "seed", seed);
    const struct ps_field *field = &e->model.schema.fields[source->field];
    if (field->form > PS_FORM_LIST && ps_field_is_canonical(field)) {
        set_text(e, part, "spelling", "canonical");
        e->has_canonical_keys = true;
    }
    if (source->time) {
        set_text(e, part, "time", ps_time_feature_name(source->time));
        set(e, part, "offset_s", json_integer(source->time->offset_us / PS_SECOND_US));
    }
    if (source->digit_count)
        set(e, part, "digits", json_integer((json_int_t)source->digit_count));
    if (source->edge_count) {
        json_t *edges = json_array();
        for (size_t i = 0; i < source->edge_count; i++)
            append(e, edges, json_real(source->edges[i]));
        set(e, part, "edges", edges);
    }
    return part;
}

static void describe_keys(struct ps_onnx_exporter *e, json_t *inputs,
                          const struct ps_onnx_keys *keys)
{
    const struct ps_key_source *first = keys->sources;
    const struct ps_field *field = &e->model.schema.fields[first->field];
    const struct ps_shape *shape = keys->is_list ? NULL : &field->shape;
    json_t *input = describe_tensor(e, keys->name, "keys", shape), *parts = json_array();
    for (size_t i = 0; i < keys->source_count; i++)
        append(e, parts, describe_source(e, &keys->sources[i]));
    set(e, input, "parts", parts);
    append(e, inputs, input);
    if (!keys->weights)
        return;
    input = describe_tensor(e, keys->weights, "weights", shape);
    set_text(e, input, "of", field->name);
    if (first->weight_field != PS_NO_FIELD)
        describe_field(e, input, first->weight_field);
    append(e, inputs, input);
}

static json_t *describe_output(struct ps_onnx_exporter *e, size_t index)
{
    static const char *const kinds[] = {[PS_OUTPUT_PLAIN] = "plain",
                                        [PS_OUTPUT_CLASSES] = "softmax",
                                        [PS_OUTPUT_BINARY] = "sigmoid",
                                        [PS_OUTPUT_VALUES] = "estimate"};
    const struct ps_output_spec *spec = &e->model.outputs[index];
    const struct ps_onnx_io *io = &e->outputs[index];
    json_t *output = describe_tensor(e, io->name, kinds[spec->kind], &io->shape);
    if (spec->kind == PS_OUTPUT_PLAIN)
        return output;
    const struct ps_field *label = &e->model.schema.fields[spec->label_field];
    set_text(e, output, "label", label->name);
    if (label->class_names)
        set(e, output, "classes", list_texts(e, label->class_names, label->class_count));
    return output;
}

char *ps_onnx_io_metadata(struct ps_onnx_exporter *e)
{
    json_t *inputs = json_array(), *outputs = json_array();
    for (size_t i = 0; i < e->model.schema.field_count; i++)
        if (e->fields[i].name)
            append(e, inputs, describe_values(e, i));
    for (size_t i = 0; i < e->keys_count; i++)
        describe_keys(e, inputs, &e->keys[i]);
    for (size_t i = 0; i < e->model.output_count; i++)
        append(e, outputs, describe_output(e, i));
    /* A caller that knows only format 1 would hash canonical strings to the wrong keys, and one
     * that knows only format 2 would do so with times. */
    int format = e->has_canonical_keys ? 2 : 1;
    json_t *contract = json_pack("{s:i, s:o, s:o}", "format", e->has_times ? 3 : format, "inputs",
                                 inputs, "outputs", outputs);
    char *text = json_dumps(contract, 0);
    json_decref(contract);
    e->builder.bytes.failed |= !text;
    return text;
}
