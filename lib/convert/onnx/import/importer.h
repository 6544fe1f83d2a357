/* The state that the files of the ONNX import share. The importer visits the graph's nodes in
 * order, folds constants, and adds steps that compute the same.
 *
 * ONNX has the batch as its first axis and the channels as its second, whereas our shapes are those
 * of one record and have the channels last. So a value keeps both shapes. Ops that only reinterpret
 * axes change ONNX's shape alone, and the text gets a `reshape` only where a layer needs one.
 *
 * A function here that returns -1 has either failed, or rejected something as unsupported. After a
 * rejection the node's results are unknown, and the import goes on, so that one error lists
 * everything that is unsupported. */
#pragma once

#include "base/log.h"
#include "convert/onnx/import/model_text.h"
#include "convert/onnx/import/tensor_data.h"

enum { PS_ONNX_STEPS_MAX = 1 << 17 };

enum ps_onnx_kind {
    PS_ONNX_UNKNOWN, /* the result of an unsupported node */
    PS_ONNX_CONSTANT,
    PS_ONNX_RUNTIME, /* computed from the graph's inputs */
    PS_ONNX_SEQUENCE,
    PS_ONNX_OMITTED, /* an optional output that we do not compute, such as a dropout's mask */
};

struct ps_onnx_value {
    enum ps_onnx_kind kind;
    struct ps_span name;
    struct ps_shape shape; /* ONNX's; for a run-time tensor, without the batch */

    bool is_integer;

    /* A constant. Among integers, NaN stands for a dynamic batch size. */
    const struct ps_onnx_tensor_proto *stored;
    const double *numbers; /* NULL until a stored one is loaded */
    bool is_transposed;    /* from how it is stored */

    /* A run-time tensor. */
    struct ps_onnx_step *step;
    struct ps_shape our_shape; /* the step's shape in the text */
    bool is_nchw;              /* ONNX has the last axis of our_shape first */

    /* A sequence, of shape.sizes[0]. */
    const struct ps_onnx_value *items;
};

/* Starts zeroed, except for the first four members. */
struct ps_onnx_importer {
    struct ps_arena *arena;
    const struct ps_log *log;
    struct ps_error *err;
    struct ps_onnx_data_files store;

    struct ps_onnx_program program;
    int64_t opset;
    double batch; /* the batch size; NaN if it is dynamic */
    bool takes_doubles;
    struct ps_dictionary names, labels, weights, unsupported;
    struct ps_onnx_value **values; /* by the number of their name */
    size_t value_count, step_count, number_count, spare_label_count;
    bool is_rejected; /* at the current node */

    /* The current node; its inputs, where an omitted one is NULL; and its results. out[0] starts as
     * a copy of in[0]. */
    struct ps_onnx_node_proto node;
    const struct ps_onnx_rule *rule;
    struct ps_onnx_value *in[PS_ONNX_OPERANDS_MAX], out[PS_ONNX_OPERANDS_MAX];
};

struct ps_onnx_rule {
    const char *op;
    /* Each letter is an input: r for a run-time tensor, c for a constant, a for either, s for a
     * sequence, and l for a list: a short constant, which is loaded before `apply` is called. A
     * capital marks an optional input, and `+` repeats the last. An op's first matching rule is
     * used. */
    const char *inputs;
    /* The allowed attributes. `a=1` demands that all values of `a` be 1, and `a=` that they be
     * equal. */
    const char *attributes;
    int (*apply)(struct ps_onnx_importer *im);
    const char *ours; /* our function or operator, where several ops share `apply` */
};

extern const struct ps_onnx_rule ps_onnx_constant_rules[], ps_onnx_layer_rules[],
    ps_onnx_shape_rules[], ps_onnx_elementwise_rules[];

/* graph_walk.c */

/* Builds the program and counts its steps' uses, or fails and names everything that is
 * unsupported. */
PS_MUST_CHECK int ps_onnx_import_graph(struct ps_onnx_importer *im, struct ps_span model);

PS_PRINTF(2, 3) void ps_onnx_note_unsupported(struct ps_onnx_importer *im, const char *format, ...);

/* Each of these notes something unsupported, and is -1. `words` follow the current op's name, as in
 * "with a stride". */
#define ps_onnx_unsupported(im, ...) (ps_onnx_note_unsupported(im, __VA_ARGS__), -1)
#define ps_onnx_reject(im, words)                                                                  \
    ps_onnx_unsupported(im, "%s %s", ps_onnx_show((im)->node.op).text, words)
#define ps_onnx_mismatch(im) ps_onnx_reject(im, "with inputs or attributes that disagree")

/* op_dispatch.c */

/* Imports the current node. A node with an unknown input is rejected without a note. */
PS_MUST_CHECK int ps_onnx_apply_rule(struct ps_onnx_importer *im);

/* The current node's attribute of that name, or NULL; and its first number, or a default. */
const struct ps_onnx_attr_proto *ps_onnx_find_attr(const struct ps_onnx_importer *im,
                                                   const char *name);
double ps_onnx_number(const struct ps_onnx_importer *im, const char *name, double otherwise);

struct ps_onnx_list {
    size_t count;
    const double *items;
};

/* A list that older opsets have as an attribute, and newer ones as an input, which the rule must
 * mark with `l`. An omitted list is empty. */
struct ps_onnx_list ps_onnx_get_list(const struct ps_onnx_importer *im, const char *name,
                                     size_t input);

/* Checks an index below `count`. A negative one counts from the end. */
PS_MUST_CHECK int ps_onnx_index(struct ps_onnx_importer *im, double given, size_t count,
                                size_t *position);

/* Converts an ONNX axis to an index into x->shape. The batch axis is rejected. */
PS_MUST_CHECK int ps_onnx_axis(struct ps_onnx_importer *im, const struct ps_onnx_value *x,
                               double given, size_t *axis);

/* op_emitter.c   */

/* Adds a step, and makes x its result. A step with weights gets a label. */
PS_MUST_CHECK int ps_onnx_add_step(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                                   struct ps_onnx_step step);

/* Adds a step that pipes x into a call. `arguments` is a printf format, or NULL. */
PS_MUST_CHECK PS_PRINTF(4, 5) int ps_onnx_call(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                                               struct ps_onnx_step step, const char *arguments,
                                               ...);

/* Likewise for a function that has no arguments and keeps the number of channels. */
PS_MUST_CHECK int ps_onnx_call_simple(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                                      const char *function);

/* Whether x's elements are in another order in our model than in ONNX's. */
bool ps_onnx_is_reordered(const struct ps_onnx_value *x);

/* Reshapes x's step to ONNX's shape, or if is_nchw, to that shape with its first axis last. Rejects
 * a layout that would need a transposition. */
PS_MUST_CHECK int ps_onnx_set_layout(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                                     bool is_nchw);

/* Likewise, in the layout that x already has. */
PS_MUST_CHECK int ps_onnx_sync_shape(struct ps_onnx_importer *im, struct ps_onnx_value *x);

/* After either of those two, converts an index into x->shape to an index into x->our_shape. */
size_t ps_onnx_our_axis(const struct ps_onnx_value *x, size_t axis);

/* layer_names.c */

/* A name from the file as words of letters and digits between dots. It may be empty. */
PS_MUST_CHECK char *ps_onnx_clean_name(struct ps_onnx_importer *im, struct ps_span name);

/* Gives a step with weights a unique label: the name of PyTorch's module, if the file has it. */
PS_MUST_CHECK int ps_onnx_label(struct ps_onnx_importer *im, struct ps_onnx_step *step);

/* constant_folding.c */

/* Makes x the constant that a TensorProto holds. The values are read later. */
PS_MUST_CHECK int ps_onnx_import_tensor(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                                        struct ps_span message);

/* Reads a small constant's values into x->numbers. */
PS_MUST_CHECK int ps_onnx_load(struct ps_onnx_importer *im, struct ps_onnx_value *x);

/* Rejects a constant that is added or subtracted if only double precision would give the graph's
 * result. */
PS_MUST_CHECK int ps_onnx_check_offset(struct ps_onnx_importer *im, struct ps_onnx_value *offset);

/* Makes x a constant, and returns its values, which are zeroed. */
PS_MUST_CHECK double *ps_onnx_make_constant(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                                            struct ps_shape shape, bool is_integer);

/* The indices first, first + stride and so on, along an axis. */
struct ps_onnx_range {
    size_t axis, first, count;
    int64_t stride;
};

PS_MUST_CHECK int ps_onnx_slice_constant(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                                         struct ps_onnx_range range);

/* graph_io.c */

PS_MUST_CHECK int ps_onnx_import_input(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                                       const struct ps_onnx_io_proto *info, bool is_only);
PS_MUST_CHECK int ps_onnx_import_output(struct ps_onnx_importer *im, struct ps_onnx_value x);
