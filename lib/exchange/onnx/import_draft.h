/* A model on its way to being a text: a list of steps, each a call or a sum. */
#pragma once

#include "tensor/schema.h"

enum { PS_DRAFT_WEIGHTS_MAX = 4 };

struct ps_onnx_value;

/* It is `left | label: function(right, width, arguments)`, or `left sign right`, in which a
 * missing side is the number. A step with neither side reads a field. */
struct ps_draft_step {
    struct ps_draft_step *left, *right;
    const char *label, *function, *arguments;
    size_t width;
    char sign;
    double number;
    /* Its weight, bias, running_mean and running_var; without one it has its first values. */
    const struct ps_onnx_value *weights[PS_DRAFT_WEIGHTS_MAX];
    bool has_outputs_first; /* its weight is [outputs, inputs...], and not the reverse */
    bool is_frozen;
    bool keeps_width; /* it suits any number of channels, and gives as many */
    bool learns;      /* it has weights, or follows a step that has */

    /* A part of a layer that takes several ops, which means nothing alone: what to call it then. */
    const char *lack;
    bool is_absorbed;

    struct ps_draft_step *previous, *next;
    size_t use_count; /* by steps that lead to the output */
    size_t variable;
};

/* What the model's result is, as far as the file tells. */
enum ps_draft_result { PS_DRAFT_CLASSES, PS_DRAFT_SHARES, PS_DRAFT_QUANTITIES };

struct ps_draft {
    struct ps_draft_step *first, *last, *output;
    struct ps_draft_step *head; /* the layer whose width is that of the output, or NULL */
    struct ps_schema inputs;    /* as they would be in a shard */
    struct ps_shape image;      /* of an only input that is one */
    enum ps_draft_result result;
    size_t output_count;
};

/* Counts the uses of each step, and finds the head. */
void ps_draft_trace(struct ps_draft *draft);

/* Leaves out the steps that have no use. */
PS_MUST_CHECK const char *ps_draft_text(struct ps_draft *draft, struct ps_arena *arena,
                                        struct ps_error *err);

/* The shortest that gives the same float. */
struct ps_draft_number {
    char text[24];
};

struct ps_draft_number ps_draft_number(double number);
