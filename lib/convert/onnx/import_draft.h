/* A model on its way to being a text: a list of steps, each a call or a sum. */
#pragma once

#include "schema/schema.h"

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
    bool is_tied;             /* in the file, to the weight of an earlier layer */
    bool keeps_width;         /* it suits any number of channels, and gives as many */
    bool is_in_training_mode; /* in the file, so that it has no fixed result for a record */
    bool learns;              /* it has weights, or follows a step that has */

    /* A part of a layer that takes several ops, which means nothing alone: what to call it then. */
    const char *lack;
    bool is_absorbed;

    struct ps_draft_step *previous, *next;
    size_t use_count; /* by steps that lead to the output */
    size_t variable;
};

/* What the model's result is, as far as the file tells. */
enum ps_draft_result { PS_DRAFT_CLASSES, PS_DRAFT_SHARES, PS_DRAFT_QUANTITIES };

/* An input of the graph. A block of the text reads it, with its channels last. */
struct ps_draft_input {
    const char *block;
    const char *field;     /* NULL for an only input, which takes any */
    struct ps_shape shape; /* ONNX's */
    struct ps_shape held;  /* of the block's result */
    bool is_turned;        /* ONNX has its channels first */
    bool is_image;         /* an only input of 1 or 3 channels, which can be resized */
    bool takes_bytes;
};

struct ps_draft {
    struct ps_draft_step *first, *last, *output;
    struct ps_draft_step *head; /* the layer whose width is that of the output, or NULL */
    struct ps_draft_input *inputs;
    size_t input_count;
    enum ps_draft_result result;
    bool had_softmax; /* which was taken off the output */
    size_t output_count;
};

static inline bool ps_draft_is_call(const struct ps_draft_step *step, const char *function)
{
    return step->function && strcmp(step->function, function) == 0;
}

/* Counts the uses of each step, and finds the head. */
void ps_draft_trace(struct ps_draft *draft);

/* Leaves out the steps that have no use. */
PS_MUST_CHECK const char *ps_draft_text(struct ps_draft *draft, struct ps_arena *arena,
                                        struct ps_error *err);

/* Adds up to 1,023 bytes to a model text, unless that is over its limit already. */
PS_PRINTF(2, 3) void ps_draft_say(struct ps_buffer *text, const char *format, ...);

/* import_source.c */

/* Tells from ONNX's shape of one record where the channels are. */
struct ps_draft_input ps_draft_input_of(struct ps_shape shape, bool is_only);

/* The field that an input expects where no data is given. */
struct ps_field ps_draft_input_field(const struct ps_draft_input *input,
                                     const struct ps_settings *parameters);

/* Writes the block of each input, and the parameters of those. */
void ps_draft_write_inputs(struct ps_buffer *text, const struct ps_draft *draft);

/* The shortest that gives the same float. */
struct ps_draft_number {
    char text[24];
};

struct ps_draft_number ps_draft_number(double number);
