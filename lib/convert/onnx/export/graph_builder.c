#include "convert/onnx/export/graph_builder.h"

#include "base/text.h"
#include "convert/protobuf_write.h"

#include <stdio.h>

/* ONNX 1.12 brought these, and with them LayerNormalization. */
enum { IR_VERSION = 8, OPSET = 17, ML_OPSET = 3 };
#define ML_DOMAIN "ai.onnx.ml"
#define DOC "The metadata pskit.contract says how to make the inputs; see pskit-onnx(7)."

int ps_onnx_builder_check(struct ps_onnx_builder *b)
{
    return b->failed ? -1 : ps_buffer_check(&b->bytes, b->err);
}

void ps_onnx_builder_free(struct ps_onnx_builder *b)
{
    ps_buffer_free(&b->bytes);
    ps_dictionary_free(&b->names);
    ps_arena_free(&b->arena);
}

const char *ps_onnx_to_utf8(struct ps_onnx_builder *b, const char *text)
{
    size_t size = strlen(text);
    uint8_t *copy = ps_arena_copy(&b->arena, text, size, b->err);
    b->failed |= !copy;
    for (size_t at = 0; copy && at < size;) {
        size_t length = ps_text_code_point((struct ps_span){copy + at, size - at}, &(uint32_t){0});
        if (length == 0)
            copy[at] = '?';
        at += PS_MAX(length, 1);
    }
    return copy ? (const char *)copy : "";
}

ps_onnx_name ps_onnx_new_name(struct ps_onnx_builder *b, const char *stem, const char *suffix)
{
    stem = ps_onnx_to_utf8(b, stem);
    char *name = ps_arena_print(&b->arena, b->err, "%s%s", stem, suffix);
    for (size_t n = 2; name && (!*name || ps_dictionary_find(&b->names, ps_text_span(name)) >= 0);)
        name = ps_arena_print(&b->arena, b->err, "%s%s_%zu", stem, suffix, n++);
    int64_t number = name ? ps_dictionary_add(&b->names, ps_text_span(name), b->err) : -1;
    b->failed |= number < 0;
    return (ps_onnx_name)(number + 1);
}

ps_onnx_name ps_onnx_numbered_name(struct ps_onnx_builder *b, const char *stem)
{
    char suffix[24];
    snprintf(suffix, sizeof suffix, "_%zu", b->names.count);
    return ps_onnx_new_name(b, stem, suffix);
}

const char *ps_onnx_name_text(const struct ps_onnx_builder *b, ps_onnx_name name)
{
    return name ? (const char *)ps_dictionary_key(&b->names, name - 1).data : "";
}

static void put_dimension(struct ps_buffer *shape, const char *symbol, size_t size)
{
    struct ps_buffer dimension = {0};
    if (symbol)
        ps_protobuf_put_string(&dimension, DIM_PARAMETER, symbol);
    else
        ps_protobuf_put_integer(&dimension, DIM_VALUE, size);
    ps_protobuf_put_message(shape, SHAPE_DIM, &dimension, 0);
}

void ps_onnx_add_io(struct ps_onnx_builder *b, unsigned field, struct ps_onnx_io io)
{
    struct ps_buffer shape = {0}, tensor = {0}, type = {0}, info = {0};
    put_dimension(&shape, "batch", 0);
    if (io.length)
        put_dimension(&shape, io.length, 0);
    for (size_t i = 0; !io.length && i < io.shape.rank; i++)
        put_dimension(&shape, NULL, io.shape.sizes[i]);
    ps_protobuf_put_integer(&tensor, TYPE_ELEMENT, io.type);
    ps_protobuf_put_message(&tensor, TYPE_SHAPE, &shape, 0);
    ps_protobuf_put_message(&type, TYPE_TENSOR, &tensor, 0);
    ps_protobuf_put_string(&info, VALUE_INFO_NAME, ps_onnx_name_text(b, io.name));
    ps_protobuf_put_message(&info, VALUE_INFO_TYPE, &type, 0);
    ps_protobuf_put_message(&b->bytes, field, &info, 0);
}

/* rest_size more bytes of list items will follow the attribute. */
static void put_attribute(struct ps_buffer *node, const struct ps_onnx_attribute *a,
                          uint64_t rest_size)
{
    struct ps_buffer out = {0};
    ps_protobuf_put_string(&out, ATTRIBUTE_NAME, a->name);
    ps_protobuf_put_integer(&out, ATTRIBUTE_TYPE, a->type);
    if (a->type == PS_ATTR_FLOAT)
        ps_protobuf_put_float(&out, ATTRIBUTE_FLOAT, a->f);
    if (a->type == PS_ATTR_INT)
        ps_protobuf_put_integer(&out, ATTRIBUTE_INT, (uint64_t)a->ints[0]);
    for (size_t i = 0; i < a->count; i++)
        ps_protobuf_put_integer(&out, ATTRIBUTE_INTS, (uint64_t)a->ints[i]);
    ps_protobuf_put_message(node, NODE_ATTRIBUTE, &out, rest_size);
}

static ps_onnx_name put_node(struct ps_buffer *out, struct ps_onnx_builder *b,
                             const struct ps_onnx_node *node)
{
    ps_onnx_name result = node->outputs ? node->outputs[0] : ps_onnx_numbered_name(b, node->op);
    for (size_t i = 0; i < PS_COUNT_OF(node->inputs) && node->inputs[i]; i++)
        ps_protobuf_put_string(out, NODE_INPUT, ps_onnx_name_text(b, node->inputs[i]));
    for (size_t i = 0; i < node->more_input_count; i++)
        ps_protobuf_put_string(out, NODE_INPUT, ps_onnx_name_text(b, node->more_inputs[i]));
    ps_protobuf_put_string(out, NODE_OUTPUT, ps_onnx_name_text(b, result));
    for (size_t i = 1; node->outputs && i < node->output_count; i++)
        ps_protobuf_put_string(out, NODE_OUTPUT, ps_onnx_name_text(b, node->outputs[i]));
    ps_protobuf_put_string(out, NODE_OP, node->op);
    for (size_t i = 0; i < PS_COUNT_OF(node->attributes) && node->attributes[i].name; i++)
        put_attribute(out, &node->attributes[i], 0);
    return result;
}

ps_onnx_name ps_onnx_add_node(struct ps_onnx_builder *b, struct ps_onnx_node node)
{
    struct ps_buffer out = {0};
    ps_onnx_name result = put_node(&out, b, &node);
    ps_protobuf_put_message(&b->bytes, GRAPH_NODE, &out, 0);
    return result;
}

ps_onnx_name ps_onnx_apply_with(struct ps_onnx_builder *b, const char *op, ps_onnx_name x,
                                const char *attribute, int64_t value)
{
    return ps_onnx_add_node(b, (struct ps_onnx_node){op, {x}, {{attribute, PS_ATTR_INT, {value}}}});
}

ps_onnx_name ps_onnx_concat(struct ps_onnx_builder *b, const ps_onnx_name *parts, size_t count,
                            int64_t axis)
{
    struct ps_onnx_node node = {"Concat", .attributes = {{"axis", PS_ATTR_INT, {axis}}},
                                .more_inputs = parts, .more_input_count = count};
    return count == 1 ? parts[0] : ps_onnx_add_node(b, node);
}

ps_onnx_name ps_onnx_reshape(struct ps_onnx_builder *b, ps_onnx_name x, struct ps_shape shape)
{
    int64_t sizes[1 + PS_RANK_MAX] = {0}; /* 0 keeps the batch size */
    for (size_t i = 0; i < shape.rank; i++)
        sizes[1 + i] = (int64_t)shape.sizes[i];
    return PS_ONNX_APPLY(b, "Reshape", x, ps_onnx_add_integers(b, sizes, 1 + shape.rank));
}

ps_onnx_name ps_onnx_sum(struct ps_onnx_builder *b, ps_onnx_name x, int64_t axis, bool keeps_axis)
{
    struct ps_onnx_node node = {
        "ReduceSum", {x, PS_ONNX_LIST(b, axis)}, {{"keepdims", PS_ATTR_INT, {keeps_axis}}}};
    return ps_onnx_add_node(b, node);
}

static void reserve_blob(struct ps_onnx_builder *b, struct ps_onnx_blob blob)
{
    blob.offset = b->bytes.size;
    b->blob_size += blob.size;
    b->failed |= PS_ARENA_APPEND(&b->arena, b->blobs, b->blob_count, blob, b->err) < 0;
}

/* Starts an initializer. Returns the size of its raw data, which must follow. */
static size_t begin_tensor(struct ps_onnx_builder *b, ps_onnx_name name, enum ps_onnx_type type,
                           struct ps_shape shape)
{
    size_t size = ps_shape_count(&shape) * (type == PS_ONNX_FLOAT ? 4 : 8);
    struct ps_buffer out = {0};
    for (size_t i = 0; i < shape.rank; i++)
        ps_protobuf_put_integer(&out, TENSOR_DIMS, shape.sizes[i]);
    ps_protobuf_put_integer(&out, TENSOR_TYPE, type);
    ps_protobuf_put_string(&out, TENSOR_NAME, ps_onnx_name_text(b, name));
    ps_protobuf_put_length(&out, TENSOR_RAW, size);
    ps_protobuf_put_message(&b->bytes, GRAPH_INITIALIZER, &out, size);
    return size;
}

ps_onnx_name ps_onnx_add_constant(struct ps_onnx_builder *b, enum ps_onnx_type type,
                                  struct ps_shape shape, const void *values)
{
    ps_onnx_name name = ps_onnx_numbered_name(b, "constant");
    ps_put_bytes(&b->bytes, values, begin_tensor(b, name, type, shape));
    return name;
}

ps_onnx_name ps_onnx_add_scalar(struct ps_onnx_builder *b, enum ps_onnx_type type, double value)
{
    if (type == PS_ONNX_FLOAT)
        return ps_onnx_add_constant(b, type, (struct ps_shape){0}, &(float){(float)value});
    return ps_onnx_add_constant(b, type, (struct ps_shape){0}, &value);
}

ps_onnx_name ps_onnx_add_integers(struct ps_onnx_builder *b, const int64_t *values, size_t count)
{
    return ps_onnx_add_constant(b, PS_ONNX_INT64, (struct ps_shape){1, {count}}, values);
}

ps_onnx_name ps_onnx_add_weight(struct ps_onnx_builder *b, const char *name, struct ps_shape shape,
                                struct ps_onnx_blob blob)
{
    ps_onnx_name result = ps_onnx_new_name(b, name, "");
    blob.size = begin_tensor(b, result, PS_ONNX_FLOAT, shape);
    reserve_blob(b, blob);
    return result;
}

ps_onnx_name ps_onnx_add_encoder(struct ps_onnx_builder *b, ps_onnx_name x,
                                 struct ps_onnx_blob keys, struct ps_onnx_blob values)
{
    struct ps_onnx_node node = {"LabelEncoder", {x}, {{"default_int64", PS_ATTR_INT, {0}}}};
    struct ps_buffer front = {0}, middle = {0};
    b->has_encoders = true;
    ps_onnx_name result = put_node(&front, b, &node);
    ps_protobuf_put_string(&front, NODE_DOMAIN, ML_DOMAIN);
    put_attribute(&front, &(struct ps_onnx_attribute){"keys_int64s", PS_ATTR_INTS}, keys.size);
    put_attribute(&middle, &(struct ps_onnx_attribute){"values_int64s", PS_ATTR_INTS}, values.size);
    ps_protobuf_put_message(&b->bytes, GRAPH_NODE, &front, keys.size + middle.size + values.size);
    reserve_blob(b, keys);
    ps_put_bytes(&b->bytes, middle.data, middle.size);
    b->bytes.failed |= middle.failed;
    ps_buffer_free(&middle);
    reserve_blob(b, values);
    return result;
}

static void put_opset(struct ps_buffer *model, const char *domain, uint64_t version)
{
    struct ps_buffer opset = {0};
    ps_protobuf_put_string(&opset, OPSET_DOMAIN, domain);
    ps_protobuf_put_integer(&opset, OPSET_VERSION, version);
    ps_protobuf_put_message(model, MODEL_OPSET, &opset, 0);
}

static void put_metadata(struct ps_buffer *model, const char *key, const char *value)
{
    struct ps_buffer entry = {0};
    ps_protobuf_put_string(&entry, ENTRY_KEY, key);
    ps_protobuf_put_string(&entry, ENTRY_VALUE, value);
    ps_protobuf_put_message(model, MODEL_METADATA, &entry, 0);
}

void ps_onnx_put_model_header(struct ps_buffer *out, struct ps_onnx_builder *b,
                              const char *graph_name, const char *contract, uint64_t step)
{
    char version[24];
    snprintf(version, sizeof version, "%ju", (uintmax_t)step);
    ps_protobuf_put_integer(out, MODEL_IR_VERSION, IR_VERSION);
    ps_protobuf_put_string(out, MODEL_PRODUCER, "pskit");
    ps_protobuf_put_string(out, MODEL_PRODUCER_VERSION, PS_VERSION);
    ps_protobuf_put_string(out, MODEL_DOC, DOC);
    put_opset(out, "", OPSET);
    if (b->has_encoders)
        put_opset(out, ML_DOMAIN, ML_OPSET);
    put_metadata(out, "pskit.contract", contract);
    put_metadata(out, "pskit.version", version);
    struct ps_buffer graph = {0};
    ps_protobuf_put_string(&graph, GRAPH_NAME,
                           *graph_name ? ps_onnx_to_utf8(b, graph_name) : "model");
    ps_protobuf_put_message(out, MODEL_GRAPH, &graph, b->bytes.size + b->blob_size);
}
