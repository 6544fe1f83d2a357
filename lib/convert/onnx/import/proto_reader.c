#include "convert/onnx/import/proto_reader.h"

#include "base/text.h"

enum { SPARE_FIELDS_MAX = 256 };

bool ps_onnx_ends_with(struct ps_span name, const char *end)
{
    size_t size = strlen(end);
    return size == 0 || (name.size >= size && memcmp(name.data + name.size - size, end, size) == 0);
}

bool ps_onnx_equals(struct ps_span name, const char *text)
{
    return name.size == strlen(text) && ps_onnx_ends_with(name, text);
}

struct ps_onnx_shown ps_onnx_show(struct ps_span name)
{
    struct ps_onnx_shown shown = {""};
    if (name.size > 0)
        ps_text_sanitize(shown.text, sizeof shown.text, name);
    return shown;
}

bool ps_onnx_next(struct ps_cursor *message, uint64_t number, struct ps_span *bytes)
{
    for (struct ps_protobuf_item item; ps_protobuf_next(message, &item);) {
        if (item.number == number) {
            *bytes = item.bytes;
            return ps_cursor_require(message, item.type == PS_PROTOBUF_LEN);
        }
    }
    return false;
}

/* If a field is repeated, the last one counts. A malformed message fails the cursor `outer`. */
static struct ps_span get_bytes(struct ps_cursor *outer, struct ps_span message, uint64_t number)
{
    struct ps_cursor fields = {message};
    struct ps_span last = {0};
    for (struct ps_span bytes; ps_onnx_next(&fields, number, &bytes);)
        last = bytes;
    outer->failed |= fields.failed;
    return last;
}

static int64_t get_integer(struct ps_cursor *outer, struct ps_span message, uint64_t number)
{
    struct ps_cursor fields = {message};
    uint64_t last = 0;
    for (struct ps_protobuf_item item; ps_protobuf_next(&fields, &item);)
        if (item.number == number && ps_cursor_require(&fields, item.type == PS_PROTOBUF_VARINT))
            last = ps_get_varint(&(struct ps_cursor){item.bytes});
    outer->failed |= fields.failed;
    return (int64_t)last;
}

bool ps_onnx_read_model(struct ps_span *graph, int64_t *opset, struct ps_span message)
{
    struct ps_cursor fields = {message};
    *graph = get_bytes(&fields, message, MODEL_GRAPH);
    *opset = 0;
    for (struct ps_span set; ps_onnx_next(&fields, MODEL_OPSET, &set);) {
        struct ps_span domain = get_bytes(&fields, set, OPSET_DOMAIN);
        if (domain.size == 0 || ps_onnx_equals(domain, "ai.onnx"))
            *opset = get_integer(&fields, set, OPSET_VERSION);
    }
    return !fields.failed && graph->size > 0 && *opset > 0;
}

static void add_size(struct ps_cursor *outer, struct ps_shape *shape, uint64_t size)
{
    size_t count = 1;
    for (size_t i = 0; i < shape->rank; i++)
        count *= PS_MAX(shape->sizes[i], 1);
    if (ps_cursor_require(outer, shape->rank < PS_RANK_MAX && size <= PS_ELEMENTS_MAX / count))
        shape->sizes[shape->rank++] = size;
}

bool ps_onnx_read_tensor(struct ps_onnx_tensor_proto *tensor, struct ps_span message)
{
    struct ps_cursor fields = {message}, entries = {message};
    *tensor = (struct ps_onnx_tensor_proto){.message = message};
    tensor->name = get_bytes(&fields, message, TENSOR_NAME);
    tensor->element = get_integer(&fields, message, TENSOR_TYPE);
    tensor->raw = get_bytes(&fields, message, TENSOR_RAW);
    tensor->is_external = get_integer(&fields, message, TENSOR_LOCATION) == 1;
    size_t field_count = 0;
    for (struct ps_protobuf_item item; ps_protobuf_next(&fields, &item); field_count++) {
        struct ps_cursor sizes = {item.bytes};
        while (item.number == TENSOR_DIMS && sizes.rest.size > 0 && !sizes.failed)
            add_size(&sizes, &tensor->shape, ps_get_varint(&sizes));
        fields.failed |= sizes.failed;
    }
    for (struct ps_span entry; ps_onnx_next(&entries, TENSOR_EXTERNAL, &entry);) {
        struct ps_span key = get_bytes(&entries, entry, ENTRY_KEY);
        struct ps_span value = get_bytes(&entries, entry, ENTRY_VALUE);
        if (ps_onnx_equals(key, "location"))
            tensor->location = value;
        else if (ps_onnx_equals(key, "offset"))
            tensor->offset = value;
        else if (ps_onnx_equals(key, "length"))
            tensor->length = value;
    }
    /* A tensor may be read many times, so padding it with fields must not make a read slow. */
    return !fields.failed && !entries.failed &&
           field_count <= ps_shape_count(&tensor->shape) + SPARE_FIELDS_MAX;
}

bool ps_onnx_read_io(struct ps_onnx_io_proto *info, struct ps_span message)
{
    struct ps_cursor sizes = {0};
    struct ps_span type =
        get_bytes(&sizes, get_bytes(&sizes, message, VALUE_INFO_TYPE), TYPE_TENSOR);
    *info = (struct ps_onnx_io_proto){get_bytes(&sizes, message, VALUE_INFO_NAME)};
    info->element = get_integer(&sizes, type, TYPE_ELEMENT);
    sizes.rest = get_bytes(&sizes, type, TYPE_SHAPE);
    for (struct ps_span size; ps_onnx_next(&sizes, SHAPE_DIM, &size);) {
        int64_t value = get_integer(&sizes, size, DIM_VALUE);
        add_size(&sizes, &info->shape, (uint64_t)PS_MAX(value, 0));
    }
    return !sizes.failed;
}

/* Repeated numbers may be packed or not. */
static bool add_numbers(struct ps_onnx_attr_proto *attribute, struct ps_protobuf_item item)
{
    struct ps_cursor packed = {item.bytes};
    attribute->is_float = item.number == ATTRIBUTE_FLOAT || item.number == ATTRIBUTE_FLOATS;
    for (; packed.rest.size > 0 && !packed.failed; attribute->count++) {
        double number = attribute->is_float
                            ? ps_dtype_read(PS_F32, &(uint32_t){ps_get_u32(&packed)}, 0)
                            : (double)(int64_t)ps_get_varint(&packed);
        if (attribute->count < PS_ONNX_LIST_MAX)
            attribute->numbers[attribute->count] = number;
    }
    return !packed.failed;
}

static bool read_attribute(struct ps_onnx_attr_proto *attribute, struct ps_span message)
{
    struct ps_cursor fields = {message};
    *attribute = (struct ps_onnx_attr_proto){get_bytes(&fields, message, ATTRIBUTE_NAME)};
    attribute->text = get_bytes(&fields, message, ATTRIBUTE_TEXT);
    attribute->tensor = get_bytes(&fields, message, ATTRIBUTE_TENSOR);
    for (struct ps_protobuf_item item; ps_protobuf_next(&fields, &item);)
        if (item.number == ATTRIBUTE_FLOAT || item.number == ATTRIBUTE_INT ||
            item.number == ATTRIBUTE_FLOATS || item.number == ATTRIBUTE_INTS)
            ps_cursor_require(&fields, add_numbers(attribute, item));
    return !fields.failed;
}

static bool read_names(struct ps_span *names, size_t *count, struct ps_span message,
                       uint64_t number)
{
    struct ps_cursor fields = {message};
    *count = 0;
    for (struct ps_span name; ps_onnx_next(&fields, number, &name);)
        if (ps_cursor_require(&fields, *count < PS_ONNX_OPERANDS_MAX))
            names[(*count)++] = name;
    return !fields.failed;
}

bool ps_onnx_read_node(struct ps_onnx_node_proto *node, struct ps_span message)
{
    struct ps_cursor fields = {message}, entries = {message};
    node->name = get_bytes(&fields, message, NODE_NAME);
    node->op = get_bytes(&fields, message, NODE_OP);
    node->domain = get_bytes(&fields, message, NODE_DOMAIN);
    node->scopes = (struct ps_span){0};
    node->attribute_count = 0;
    for (struct ps_span bytes; ps_onnx_next(&fields, NODE_ATTRIBUTE, &bytes);)
        if (ps_cursor_require(&fields, node->attribute_count < PS_ONNX_ATTRIBUTES_MAX))
            fields.failed = !read_attribute(&node->attributes[node->attribute_count++], bytes);
    for (struct ps_span entry; ps_onnx_next(&entries, NODE_METADATA, &entry);)
        if (ps_onnx_equals(get_bytes(&entries, entry, ENTRY_KEY), "pkg.torch.onnx.name_scopes"))
            node->scopes = get_bytes(&entries, entry, ENTRY_VALUE);
    return !fields.failed && !entries.failed &&
           read_names(node->inputs, &node->input_count, message, NODE_INPUT) &&
           read_names(node->outputs, &node->output_count, message, NODE_OUTPUT);
}
