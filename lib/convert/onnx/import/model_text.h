/* The imported model as a list of steps, each a call or an arithmetic operator, and its printing as
 * a model text.
 *
 * The text is printed only at the end, since a later ONNX node may fuse with earlier steps or leave
 * them unused. Everything lives in the importer's arena. */
#pragma once

#include "schema/schema.h"

enum { PS_ONNX_WEIGHTS_MAX = 4 };

struct ps_onnx_value;

/* A step is `left | label: function(right, width, arguments)`, or `left sign right`, where `number`
 * stands for a missing operand. A step with neither operand reads an input. */
struct ps_onnx_step {
    struct ps_onnx_step *left, *right;
    const char *label, *function, *arguments;
    size_t width;
    char sign;
    double number;
    /* weight, bias, running_mean and running_var. One that is NULL keeps its initial values. */
    const struct ps_onnx_value *weights[PS_ONNX_WEIGHTS_MAX];
    bool has_outputs_first; /* its weight is [outputs, inputs...], and not the reverse */
    bool is_frozen;
    bool is_tied;             /* in the file, to the weight of an earlier layer */
    bool keeps_width;         /* it accepts any number of channels, and gives as many */
    bool is_in_training_mode; /* in the file, so that it has no fixed result for a record */
    bool follows_weights;     /* it has weights, or depends on a step that has */

    /* Set if the step is valid only as part of a pattern of several ops, such as the Erf of a GELU:
     * the words for the error if the step remains. */
    const char *unsupported;
    bool is_fused;

    struct ps_onnx_step *previous; /* among all steps */
    struct ps_onnx_step *next;     /* among the used steps */
    size_t use_count;              /* by steps that lead to the output */
    size_t variable;
};

/* The model's task, as far as the file tells: one class, independent binary labels, or
 * regression. */
enum ps_onnx_task { PS_ONNX_MULTICLASS, PS_ONNX_MULTILABEL, PS_ONNX_REGRESSION };

/* An input of the graph. A block of the model text reads it from the data, with channels last. */
struct ps_onnx_input {
    const char *block;
    const char *field;         /* NULL if it is the only input, which accepts any field */
    struct ps_shape shape;     /* ONNX's */
    struct ps_shape our_shape; /* of the block's result */
    bool is_nchw;              /* ONNX has its channels first */
    bool is_image;             /* the only input, with 1 or 3 channels, so it can be resized */
    bool takes_bytes;
};

struct ps_onnx_program {
    struct ps_onnx_step *last;           /* of all steps */
    struct ps_onnx_step *first, *output; /* of the used steps, which lead to the output */
    struct ps_onnx_step *head;           /* the layer whose width is that of the output, or NULL */
    struct ps_onnx_input *inputs;
    size_t input_count;
    enum ps_onnx_task task;
    bool had_softmax; /* which was taken off the output */
    size_t output_count;
};

static inline bool ps_onnx_is_call(const struct ps_onnx_step *step, const char *function)
{
    return step->function && strcmp(step->function, function) == 0;
}

/* Counts the uses of each step, links the used steps, and finds the head. */
void ps_onnx_count_uses(struct ps_onnx_program *program);

/* Prints the model text into the arena, without the unused steps. */
PS_MUST_CHECK const char *ps_onnx_model_text(struct ps_onnx_program *program,
                                             struct ps_arena *arena, struct ps_error *err);

/* Appends up to 1,023 bytes to a model text, unless the text is already over its size limit. */
PS_PRINTF(2, 3) void ps_onnx_print(struct ps_buffer *text, const char *format, ...);

/* model_text_inputs.c */

/* Infers from ONNX's shape of one record where the channels are. */
struct ps_onnx_input ps_onnx_input_of(struct ps_shape shape, bool is_only);

/* The field that an input expects when no data is given. */
struct ps_field ps_onnx_input_field(const struct ps_onnx_input *input,
                                    const struct ps_settings *parameters);

/* Writes the block that reads each input, and the parameters that those blocks use. */
void ps_onnx_write_inputs(struct ps_buffer *text, const struct ps_onnx_program *program);

struct ps_onnx_numeral {
    char text[24];
};

/* The shortest decimal, of at least 6 digits' precision, that reads back as the same float. */
struct ps_onnx_numeral ps_onnx_format_number(double number);
