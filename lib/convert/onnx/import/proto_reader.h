/* Parses the messages of onnx.proto that the import needs. The results point into the file's bytes.
 *
 * Nothing here recurses or allocates, so neither deep nesting nor a false count costs anything. */
#pragma once

#include "convert/onnx/schema.h"
#include "convert/protobuf_read.h"
#include "tensor/shape.h"

enum { PS_ONNX_OPERANDS_MAX = 256, PS_ONNX_ATTRIBUTES_MAX = 32, PS_ONNX_LIST_MAX = 16 };

struct ps_onnx_tensor_proto {
    struct ps_span name, message;
    int64_t element;
    struct ps_shape shape; /* a size may be 0 */
    struct ps_span raw;    /* raw_data; its pointer is NULL if the field is absent */
    bool is_external;
    struct ps_span location, offset, length;
};

/* A graph's input or output. */
struct ps_onnx_io_proto {
    struct ps_span name;
    int64_t element;
    struct ps_shape shape; /* a dynamic size is 0 */
};

struct ps_onnx_attr_proto {
    struct ps_span name, text, tensor;
    bool is_float;
    size_t count; /* of its numbers, of which only the first are kept */
    double numbers[PS_ONNX_LIST_MAX];
};

struct ps_onnx_node_proto {
    struct ps_span name, op, domain;
    struct ps_span scopes; /* the enclosing PyTorch modules, as the dynamo exporter lists them */
    struct ps_span inputs[PS_ONNX_OPERANDS_MAX], outputs[PS_ONNX_OPERANDS_MAX];
    struct ps_onnx_attr_proto attributes[PS_ONNX_ATTRIBUTES_MAX];
    size_t input_count, output_count, attribute_count;
};

/* Each returns false if the message is malformed, or over the limits above. A model's opset is
 * that of the standard operators. */
bool ps_onnx_read_model(struct ps_span *graph, int64_t *opset, struct ps_span message);
bool ps_onnx_read_tensor(struct ps_onnx_tensor_proto *tensor, struct ps_span message);
bool ps_onnx_read_io(struct ps_onnx_io_proto *info, struct ps_span message);
bool ps_onnx_read_node(struct ps_onnx_node_proto *node, struct ps_span message);

/* Moves to the next field of that number, which must be a message or bytes. */
bool ps_onnx_next(struct ps_cursor *message, uint64_t number, struct ps_span *bytes);

bool ps_onnx_equals(struct ps_span name, const char *text);
bool ps_onnx_ends_with(struct ps_span name, const char *end);

static inline bool ps_onnx_is_float(int64_t element)
{
    return element == PS_ONNX_FLOAT || element == PS_ONNX_FLOAT16 || element == PS_ONNX_DOUBLE ||
           element == PS_ONNX_BFLOAT16;
}

/* A name from the file, shortened and made safe for an error message. */
struct ps_onnx_shown {
    char text[80];
};

struct ps_onnx_shown ps_onnx_show(struct ps_span name);
