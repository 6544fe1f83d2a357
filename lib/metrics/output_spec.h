/* A model's outputs, and what their numbers mean. */
#pragma once

#include "tensor/shape.h"

enum { PS_OUTLETS_MAX = 64 };

/* It follows from the loss that takes the output. */
enum ps_output_spec_kind {
    PS_OUTLET_PLAIN,   /* no loss does, so it has no label */
    PS_OUTLET_CLASSES, /* a logit for each class, under a softmax; the label is an i32 */
    PS_OUTLET_BINARY,  /* logits under a sigmoid; the label is an i32 of 0 or 1, or as many f32 */
    PS_OUTLET_VALUES,  /* estimates; the label is as many f32 */
};

struct ps_output_spec {
    const char *name;
    enum ps_output_spec_kind kind;
    size_t count;       /* of floats, for each record */
    size_t label_field; /* in the model's schema */
};

/* Whether an output of count numbers chooses between two classes. */
static inline bool ps_output_is_two_class(enum ps_output_spec_kind kind, size_t count)
{
    return count == (kind == PS_OUTLET_BINARY ? 1 : 2);
}
