/* The bytes of an ONNX graph in the making, with gaps for its weights and rows.
 *
 * A draft remembers its first failure, so its user checks once, at the end. */
#pragma once

#include "base/dictionary.h"
#include "convert/onnx/type.h"
#include "tensor/shape.h"

/* Stands for the name of a tensor of the graph; 0 is none. */
typedef uint32_t ps_onnx_name;

enum ps_onnx_gap_kind {
    PS_GAP_FLOATS,  /* a tensor as it is */
    PS_GAP_KERNELS, /* a convolution's weight, as [outputs, inputs, size, size] */
    PS_GAP_KEYS,    /* a table's, each as ps_onnx_put_item writes it */
    PS_GAP_NUMBERS, /* likewise, 1 to the number of its rows */
    PS_GAP_ROWS,    /* a row of zeros, and then a table's */
};

struct ps_onnx_gap {
    enum ps_onnx_gap_kind kind;
    size_t place; /* a tensor's offset, or a table's position */
    uint64_t size;
    size_t offset; /* in the draft's bytes */
};

/* Starts zeroed but for err. */
struct ps_onnx_draft {
    struct ps_error *err;
    bool failed;
    struct ps_arena arena;
    struct ps_dictionary names;
    struct ps_buffer bytes; /* of a GraphProto */
    struct ps_onnx_gap *gaps;
    size_t gap_count;
    uint64_t gap_size; /* of them all */
};

/* One without a name ends a node's. */
struct ps_onnx_attribute {
    const char *name;
    enum { PS_ONNX_REAL = 1, PS_ONNX_INTEGER = 2, PS_ONNX_INTEGERS = 7 } type;
    int64_t integers[4];
    size_t count;
    float real;
};

struct ps_onnx_node {
    const char *op;
    ps_onnx_name inputs[5];
    struct ps_onnx_attribute attributes[3];
    const ps_onnx_name *more_inputs, *outputs; /* without outputs it gets one */
    size_t more_input_count, output_count;
};

/* A tensor that enters or leaves the graph: [batch, shape], or with `length` [batch, length]. */
struct ps_onnx_port {
    ps_onnx_name name;
    enum ps_onnx_type type;
    struct ps_shape shape;
    const char *length;
};

PS_MUST_CHECK int ps_onnx_draft_check(struct ps_onnx_draft *draft);
void ps_onnx_draft_free(struct ps_onnx_draft *draft);

/* The text itself if it is UTF-8, as protobuf and JSON demand, and else a copy that is. */
const char *ps_onnx_clean(struct ps_onnx_draft *draft, const char *text);

/* A new name: the two texts joined, with a number behind them if that is taken. */
ps_onnx_name ps_onnx_claim(struct ps_onnx_draft *draft, const char *stem, const char *suffix);

/* One for a tensor within the graph, of which there are many. */
ps_onnx_name ps_onnx_claim_numbered(struct ps_onnx_draft *draft, const char *stem);

/* It holds until the next name is made. */
const char *ps_onnx_spell(const struct ps_onnx_draft *draft, ps_onnx_name name);

void ps_onnx_add_input(struct ps_onnx_draft *draft, struct ps_onnx_port port);
void ps_onnx_add_output(struct ps_onnx_draft *draft, struct ps_onnx_port port);

/* Each of the rest adds to the graph, and gives the name of the result. */

ps_onnx_name ps_onnx_add_node(struct ps_onnx_draft *draft, struct ps_onnx_node node);

#define PS_ONNX_APPLY(draft, op, ...)                                                              \
    ps_onnx_add_node(draft, (struct ps_onnx_node){op, {__VA_ARGS__}})

ps_onnx_name ps_onnx_apply_with(struct ps_onnx_draft *draft, const char *op, ps_onnx_name x,
                                const char *attribute, int64_t value);

/* Of one tensor it is that tensor. */
ps_onnx_name ps_onnx_concat(struct ps_onnx_draft *draft, const ps_onnx_name *parts, size_t count,
                            int64_t axis);

/* To [batch, shape]. */
ps_onnx_name ps_onnx_reshape(struct ps_onnx_draft *draft, ps_onnx_name x, struct ps_shape shape);

ps_onnx_name ps_onnx_sum(struct ps_onnx_draft *draft, ps_onnx_name x, int64_t axis,
                         bool keeps_axis);

/* type is float, double or int64. */
ps_onnx_name ps_onnx_add_constant(struct ps_onnx_draft *draft, enum ps_onnx_type type,
                                  struct ps_shape shape, const void *values);

/* A float or a double. */
ps_onnx_name ps_onnx_add_scalar(struct ps_onnx_draft *draft, enum ps_onnx_type type, double value);

ps_onnx_name ps_onnx_add_integers(struct ps_onnx_draft *draft, const int64_t *values, size_t count);

#define PS_ONNX_LIST(draft, ...)                                                                   \
    ps_onnx_add_integers(draft, (const int64_t[]){__VA_ARGS__},                                    \
                         sizeof(const int64_t[]){__VA_ARGS__} / sizeof(int64_t))

/* Floats that the gap will bring. Its size follows from the shape. */
ps_onnx_name ps_onnx_add_weight(struct ps_onnx_draft *draft, const char *name,
                                struct ps_shape shape, struct ps_onnx_gap gap);

/* Turns each of x that is among the first gap's items into the second's, and any other into 0. */
ps_onnx_name ps_onnx_add_encoder(struct ps_onnx_draft *draft, ps_onnx_name x,
                                 const struct ps_onnx_gap gaps[2]);

/* An item of a list of integers. */
void ps_onnx_put_item(struct ps_buffer *buffer, uint64_t value);
size_t ps_onnx_item_size(uint64_t value);

struct ps_onnx_cover {
    const char *name, *purpose;
    bool has_encoders;
    const char *(*metadata)[2]; /* keys and values */
    size_t metadata_count;
};

/* All of a ModelProto that comes before the draft's bytes. */
void ps_onnx_put_cover(struct ps_buffer *buffer, struct ps_onnx_draft *draft,
                       const struct ps_onnx_cover *cover);
