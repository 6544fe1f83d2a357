/* Goes through an ONNX graph, and drafts a model that computes the same.
 *
 * ONNX has the batch as its first axis and the channels as its second, where our shapes are one
 * record's and have the channels last. So a value keeps both shapes. Ops that only rename axes
 * change the first, and the text gets a `reshape` only where a layer needs one.
 *
 * A function here that returns -1 has either failed, or noted a lack with ps_onnx_lack. After a
 * lack the node's results are unknown, and the walk goes on to find the others. */
#pragma once

#include "base/log.h"
#include "convert/onnx/import_draft.h"
#include "convert/onnx/import_tensor.h"

enum { PS_ONNX_STEPS_MAX = 1 << 17 };

enum ps_onnx_kind {
    PS_ONNX_UNKNOWN,
    PS_ONNX_CONSTANT,
    PS_ONNX_RECORDS,
    PS_ONNX_SEQUENCE,
    PS_ONNX_UNMADE
};

struct ps_onnx_value {
    enum ps_onnx_kind kind;
    struct ps_span name;
    struct ps_shape shape; /* ONNX's; of records, without the batch */

    bool is_whole; /* its type is one of integers */

    /* A constant. Among whole numbers, NaN is the size of a free batch. */
    const struct ps_onnx_tensor *stored;
    const double *numbers; /* NULL until a stored one is loaded */
    bool is_transposed;    /* from how it is stored */

    /* Records. */
    struct ps_draft_step *step;
    struct ps_shape held; /* the step's shape in the text */
    bool is_turned;       /* ONNX's order has the last axis of `held` first */

    /* A sequence, of shape.sizes[0]. */
    const struct ps_onnx_value *items;
};

/* Starts zeroed, but for the first four. */
struct ps_onnx_walk {
    struct ps_arena *arena;
    const struct ps_log *log;
    struct ps_error *err;
    struct ps_onnx_store *store;

    struct ps_draft draft;
    int64_t opset;
    double batch; /* NaN if it is free */
    bool takes_doubles;
    struct ps_dictionary names, labels, weights, lacks;
    struct ps_onnx_value **values; /* by the number of their name */
    size_t value_count, step_count, number_count, spare_label_count;
    bool has_lacked; /* at this node */

    /* The node at hand, its inputs, which are NULL if left out, and its results. */
    struct ps_onnx_file_node node;
    struct ps_onnx_value *in[PS_ONNX_OPERANDS_MAX], out[PS_ONNX_OPERANDS_MAX];
};

struct ps_onnx_rule {
    const char *op;
    /* Each letter is an input: r for records, c for a constant, a for either and s for a sequence.
     * Capitals may be left out, and `+` repeats the last. Of an op's rules the first that fits
     * counts. */
    const char *inputs;
    /* Those that it may have. `a=1` must be all 1, and `a=` all equal. */
    const char *attributes;
    int (*apply)(struct ps_onnx_walk *w);
};

extern const struct ps_onnx_rule ps_onnx_constant_rules[], ps_onnx_layer_rules[],
    ps_onnx_shape_rules[], ps_onnx_arithmetic_rules[];

/* import_graph.c */

/* Leaves the draft traced, or fails and names all that we lack. */
PS_MUST_CHECK int ps_onnx_walk_run(struct ps_onnx_walk *w, const struct ps_onnx_model *model);
void ps_onnx_walk_free(struct ps_onnx_walk *w);

PS_PRINTF(2, 3) void ps_onnx_note_lack(struct ps_onnx_walk *w, const char *format, ...);

/* These are -1. The words follow the op's name, as in "with a stride". */
#define ps_onnx_lack(w, words)                                                                     \
    (ps_onnx_note_lack(w, "%s %s", ps_onnx_show((w)->node.op).text, words), -1)
#define ps_onnx_misfit(w) ps_onnx_lack(w, "with inputs or attributes that disagree")

/* import_rule.c */

/* The rule for the node at hand, or NULL if something is lacking or an input is unknown. */
const struct ps_onnx_rule *ps_onnx_choose_rule(struct ps_onnx_walk *w);

const struct ps_onnx_file_attribute *ps_onnx_attribute(const struct ps_onnx_walk *w,
                                                       const char *name);
double ps_onnx_number(const struct ps_onnx_walk *w, const char *name, double otherwise);

struct ps_onnx_list {
    size_t count;
    const double *items;
};

/* What older opsets have as an attribute, and newer ones as an input. It is empty if left out. */
PS_MUST_CHECK int ps_onnx_list(struct ps_onnx_walk *w, const char *name, size_t input,
                               struct ps_onnx_list *list);

/* A position among count, which may be given from the end. */
PS_MUST_CHECK int ps_onnx_position(struct ps_onnx_walk *w, double given, size_t count,
                                   size_t *position);

/* An axis of x's own shape, from one of ONNX's. For records it must not be the batch. */
PS_MUST_CHECK int ps_onnx_axis(struct ps_onnx_walk *w, const struct ps_onnx_value *x, double given,
                               size_t *axis);

/* import_step.c */

/* Adds a step, of which x is then the result. */
PS_MUST_CHECK int ps_onnx_add_step(struct ps_onnx_walk *w, struct ps_onnx_value *x,
                                   struct ps_draft_step step);

/* Pipes x into a call. arguments may be NULL. */
PS_MUST_CHECK PS_PRINTF(4, 5) int ps_onnx_call(struct ps_onnx_walk *w, struct ps_onnx_value *x,
                                               struct ps_draft_step step, const char *arguments,
                                               ...);

/* Whether the order of its numbers differs from ONNX's. */
bool ps_onnx_is_reordered(const struct ps_onnx_value *x);

/* Makes `held` the same as `shape`, or if is_turned, that with its first axis last. */
PS_MUST_CHECK int ps_onnx_arrange(struct ps_onnx_walk *w, struct ps_onnx_value *x, bool is_turned);

/* Likewise, in whichever way x is in. */
PS_MUST_CHECK int ps_onnx_settle(struct ps_onnx_walk *w, struct ps_onnx_value *x);

/* Where an axis of an arranged value's shape is in `held`. */
size_t ps_onnx_held_axis(const struct ps_onnx_value *x, size_t axis);

/* A name from the file as words of letters and digits between dots. It may be empty. */
PS_MUST_CHECK char *ps_onnx_clean_name(struct ps_onnx_walk *w, struct ps_span name);

/* Gives a step with weights a label of its own: PyTorch's, if the file tells it. */
PS_MUST_CHECK int ps_onnx_label(struct ps_onnx_walk *w, struct ps_draft_step *step);

/* import_constant.c */

PS_MUST_CHECK int ps_onnx_take_tensor(struct ps_onnx_walk *w, struct ps_onnx_value *x,
                                      struct ps_span message);

/* Gives a small constant its numbers. */
PS_MUST_CHECK int ps_onnx_load(struct ps_onnx_walk *w, struct ps_onnx_value *x);

/* For a constant that is added or taken off. Fails if the graph needs its doubles to do that. */
PS_MUST_CHECK int ps_onnx_check_offset(struct ps_onnx_walk *w, struct ps_onnx_value *offset);

/* Makes x a constant, and returns its numbers, which are 0. */
PS_MUST_CHECK double *ps_onnx_make_constant(struct ps_onnx_walk *w, struct ps_onnx_value *x,
                                            struct ps_shape shape, bool is_whole);

/* The places first, first + stride and so on, along an axis. */
struct ps_onnx_range {
    size_t axis, first, count;
    int64_t stride;
};

PS_MUST_CHECK int ps_onnx_cut_constant(struct ps_onnx_walk *w, struct ps_onnx_value *x,
                                       struct ps_onnx_range range);

/* import_ends.c */

PS_MUST_CHECK int ps_onnx_take_input(struct ps_onnx_walk *w, struct ps_onnx_value *x,
                                     const struct ps_onnx_file_port *port, bool is_only);
PS_MUST_CHECK int ps_onnx_take_output(struct ps_onnx_walk *w, struct ps_onnx_value x);
