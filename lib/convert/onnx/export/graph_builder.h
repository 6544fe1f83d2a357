/* Builds a serialized ONNX GraphProto, node by node.
 *
 * Weights and embedding tables may be larger than memory, so the builder holds only the position
 * and size of each such blob, and blob_writer.h streams the contents. A builder remembers its first
 * failure, so its user checks once, at the end. */
#pragma once

#include "base/dictionary.h"
#include "convert/onnx/schema.h"
#include "tensor/shape.h"

/* The id of a tensor's name in the graph; 0 is none. */
typedef uint32_t ps_onnx_name;

enum ps_onnx_blob_kind {
    PS_BLOB_BYTES,       /* a range of the scratch file, unchanged */
    PS_BLOB_CONV_WEIGHT, /* a convolution's weight there, as [outputs, inputs, size, size] */
    PS_BLOB_ROWS,        /* a row of zeros for unknown keys, and then a table's rows */
};

struct ps_onnx_blob {
    enum ps_onnx_blob_kind kind;
    uint64_t place; /* an offset in the scratch file, or a table's index */
    uint64_t size;
    size_t offset; /* where it belongs in the builder's bytes */
};

/* Starts zeroed except for `err`. */
struct ps_onnx_builder {
    struct ps_error *err;
    bool failed;
    struct ps_arena arena;
    struct ps_dictionary names;
    struct ps_buffer bytes; /* of a GraphProto */
    struct ps_onnx_blob *blobs;
    size_t blob_count;
    uint64_t blob_size; /* of all blobs together */
    bool has_encoders;
};

/* A node's list of attributes ends at the first that has no name. */
struct ps_onnx_attribute {
    const char *name;
    enum { PS_ATTR_FLOAT = 1, PS_ATTR_INT = 2, PS_ATTR_INTS = 7 } type;
    int64_t ints[4];
    size_t count;
    float f;
};

struct ps_onnx_node {
    const char *op;
    ps_onnx_name inputs[5];
    struct ps_onnx_attribute attributes[3];
    const ps_onnx_name *more_inputs, *outputs; /* if outputs is NULL, one name is generated */
    size_t more_input_count, output_count;
};

/* An input or output of the graph. Its shape is [batch, shape...], or [batch, length] if `length`
 * names a free dimension. */
struct ps_onnx_io {
    ps_onnx_name name;
    enum ps_onnx_type type;
    struct ps_shape shape;
    const char *length;
};

PS_MUST_CHECK int ps_onnx_builder_check(struct ps_onnx_builder *builder);
void ps_onnx_builder_free(struct ps_onnx_builder *builder);

/* Returns a copy with '?' for each byte that is not UTF-8, which protobuf and JSON demand. */
const char *ps_onnx_to_utf8(struct ps_onnx_builder *builder, const char *text);

/* Makes a unique name: stem and suffix joined, followed by a number if that name is taken. */
ps_onnx_name ps_onnx_new_name(struct ps_onnx_builder *builder, const char *stem,
                              const char *suffix);

/* Makes a unique name for an intermediate tensor. */
ps_onnx_name ps_onnx_numbered_name(struct ps_onnx_builder *builder, const char *stem);

/* The text stays valid until the next name is made. */
const char *ps_onnx_name_text(const struct ps_onnx_builder *builder, ps_onnx_name name);

/* `field` is GRAPH_INPUT or GRAPH_OUTPUT. */
void ps_onnx_add_io(struct ps_onnx_builder *builder, unsigned field, struct ps_onnx_io io);

/* Each function below adds to the graph, and returns the name of the resulting tensor. */

ps_onnx_name ps_onnx_add_node(struct ps_onnx_builder *builder, struct ps_onnx_node node);

#define PS_ONNX_APPLY(builder, op, ...)                                                            \
    ps_onnx_add_node(builder, (struct ps_onnx_node){op, {__VA_ARGS__}})

/* Adds a node with one input and one integer attribute. */
ps_onnx_name ps_onnx_apply_with(struct ps_onnx_builder *builder, const char *op, ps_onnx_name x,
                                const char *attribute, int64_t value);

/* Adds no node if there is only one part. */
ps_onnx_name ps_onnx_concat(struct ps_onnx_builder *builder, const ps_onnx_name *parts,
                            size_t count, int64_t axis);

/* Reshapes x to [batch, shape...]. */
ps_onnx_name ps_onnx_reshape(struct ps_onnx_builder *builder, ps_onnx_name x,
                             struct ps_shape shape);

ps_onnx_name ps_onnx_sum(struct ps_onnx_builder *builder, ps_onnx_name x, int64_t axis,
                         bool keeps_axis);

/* type is float, double or int64. */
ps_onnx_name ps_onnx_add_constant(struct ps_onnx_builder *builder, enum ps_onnx_type type,
                                  struct ps_shape shape, const void *values);

/* A float or a double. */
ps_onnx_name ps_onnx_add_scalar(struct ps_onnx_builder *builder, enum ps_onnx_type type,
                                double value);

ps_onnx_name ps_onnx_add_integers(struct ps_onnx_builder *builder, const int64_t *values,
                                  size_t count);

#define PS_ONNX_LIST(builder, ...)                                                                 \
    ps_onnx_add_integers(builder, (const int64_t[]){__VA_ARGS__},                                  \
                         sizeof(const int64_t[]){__VA_ARGS__} / sizeof(int64_t))

/* Adds a float initializer whose values the blob supplies. The blob's size follows from the
 * shape. */
ps_onnx_name ps_onnx_add_weight(struct ps_onnx_builder *builder, const char *name,
                                struct ps_shape shape, struct ps_onnx_blob blob);

/* Adds a LabelEncoder that maps keys to values, and any other key to 0. Each blob holds the items
 * of an `ints` attribute. */
ps_onnx_name ps_onnx_add_encoder(struct ps_onnx_builder *builder, ps_onnx_name x,
                                 struct ps_onnx_blob keys, struct ps_onnx_blob values);

/* Writes the part of the ModelProto that comes before the builder's bytes. `contract` and the
 * global step go into its metadata. */
void ps_onnx_put_model_header(struct ps_buffer *out, struct ps_onnx_builder *builder,
                              const char *graph_name, const char *contract, uint64_t step);
