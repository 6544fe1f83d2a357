/* The description of a model's output: its size, its label, and whether it classifies or
 * regresses. */
#pragma once

#include "tensor/shape.h"

enum { PS_OUTLETS_MAX = 64 };

/* The kind follows from the loss that takes the output. */
enum ps_output_spec_kind {
    PS_OUTLET_PLAIN,   /* no loss takes it, so it has no label */
    PS_OUTLET_CLASSES, /* a logit for each class, under a softmax; the label is an i32 */
    PS_OUTLET_BINARY,  /* logits under a sigmoid; the label is an i32 of 0 or 1, or as many f32 */
    PS_OUTLET_VALUES,  /* estimates; the label is as many f32 */
};

/* Sets of kinds, as bit masks. */
enum {
    PS_MULTICLASS_MASK = 1 << PS_OUTLET_CLASSES,
    PS_CLASSIFIER_MASK = PS_MULTICLASS_MASK | 1 << PS_OUTLET_BINARY,
    PS_REGRESSION_MASK = 1 << PS_OUTLET_VALUES,
};

/* The kind follows from the loss that takes the output. The label is an i32 class for a softmax,
 * an i32 of 0 or 1 or `count` f32 for a sigmoid, and `count` f32 for a regression. */
struct ps_output_spec {
    const char *name;
    enum ps_output_spec_kind kind;
    size_t count;       /* of floats, for each record */
    size_t label_field; /* in the model's schema */
};

/* Whether an output of `count` logits chooses between two classes. */
static inline bool ps_output_is_two_class(enum ps_output_spec_kind kind, size_t count)
{
    return count == (kind == PS_OUTLET_BINARY ? 1 : 2);
}
