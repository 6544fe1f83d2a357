/* The description of a model's output: its size, its label, and whether it classifies or
 * regresses. */
#pragma once

#include "tensor/shape.h"

enum { PS_OUTPUTS_MAX = 64 };

/* Sets of ps.h's output kinds, as bit masks. */
enum {
    PS_MULTICLASS_MASK = 1 << PS_OUTPUT_CLASSES,
    PS_CLASSIFIER_MASK = PS_MULTICLASS_MASK | 1 << PS_OUTPUT_BINARY,
    PS_REGRESSION_MASK = 1 << PS_OUTPUT_VALUES,
};

/* The kind follows from the loss that takes the output. The label is an i32 class for a softmax,
 * an i32 of 0 or 1 or `count` f32 for a sigmoid, and `count` f32 for a regression. */
struct ps_output_spec {
    const char *name;
    enum ps_output_kind kind;
    size_t count;       /* of floats, for each record */
    size_t label_field; /* in the model's schema */
};

/* Whether an output of `count` logits chooses between two classes. */
static inline bool ps_output_is_two_class(enum ps_output_kind kind, size_t count)
{
    return count == (kind == PS_OUTPUT_BINARY ? 1 : 2);
}
