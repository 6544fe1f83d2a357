/* Traces every element of a graph back to the inputs that it is made of, in comparison with another
 * build of the model on other fields.
 *
 * An element has the same tag in both graphs wherever it lies, so the tags tell which weights of
 * the one are which of the other. A trace lives in an arena. */
#pragma once

#include "model/model.h"

enum ps_element_state {
    PS_ELEMENT_SHARED, /* the other graph has it too */
    PS_ELEMENT_ZERO,   /* only this one has it, and it is 0 while the rows of new keys are */
    PS_ELEMENT_NEW,    /* only this one has it */
};

struct ps_traced_element {
    uint64_t tag;
    enum ps_element_state state;
    uint32_t layer; /* 1 + the new tensor that makes the element 0 when it is muted, or 0 */
    struct ps_traced_element *unit; /* of a resized layer, until its tag is known */
};

struct ps_traced_elements {
    struct ps_traced_element *items;
    size_t count;
};

/* A tensor as a matrix. An axis that belongs to no input has no elements. */
struct ps_traced_tensor {
    struct ps_traced_elements rows, columns;
    bool is_muted; /* it is new, and what it gives is added to shared elements */
    uint32_t bias; /* 1 + the new bias that follows it, or 0 */
};

struct ps_trace {
    struct ps_traced_elements *values; /* by value of the graph */
    struct ps_traced_tensor *tensors;  /* by tensor of the layout */
    bool gains_keys[PS_TABLES_MAX];    /* by table: it is looked up by keys that the other lacks */
};

/* Both models are built for evaluation. */
PS_MUST_CHECK int ps_trace_inputs(struct ps_trace *trace, struct ps_arena *arena,
                                  const struct ps_model *model, const struct ps_model *other,
                                  struct ps_error *err);
