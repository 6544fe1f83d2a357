/* The parameter layout: where a model's tensors lie in one flat block of floats, and which server
 * holds which slice. A flat block makes push, pull and the optimizer step plain array operations.
 *
 * Weights, gradients and optimizer state all use the same offsets. In a gradient block, a running
 * statistic's place holds the value that the batch observed. A layout points into an arena. */
#pragma once

#include "base/option.h"
#include "tensor/exact_sum.h"
#include "tensor/shape.h"
#include "tensor/table_spec.h"

enum { PS_TENSORS_MAX = 16384 };
#define PS_WEIGHTS_MAX ((size_t)1 << 38)

/* The numbers are stored in files. */
enum ps_tensor_kind {
    PS_TENSOR_DENSE,     /* trained by the optimizer */
    PS_TENSOR_STATISTIC, /* a moving average of the observed values, by `momentum` */
};

struct ps_tensor {
    const char *name;
    enum ps_tensor_kind kind;
    struct ps_shape shape;        /* a layer's weights are [positions..., inputs, outputs] */
    size_t offset;                /* in floats */
    double init_mean, init_range; /* initial values are uniform within init_mean +- init_range */
    double momentum;
    bool is_frozen;       /* no update touches it */
    uint64_t prior_steps; /* optimizer steps taken before a warm start */
};

/* Starts zeroed. */
struct ps_layout {
    struct ps_tensor *tensors;
    size_t tensor_count;
    size_t count;                 /* of floats */
    struct ps_table_spec *tables; /* embedding tables, which lie outside the block */
    size_t table_count;
};

/* The floats [first, end) of a block. */
struct ps_slice {
    size_t first, end;
};

/* Appends a tensor to the block. Its name is not copied. */
PS_MUST_CHECK int ps_layout_add(struct ps_layout *layout, struct ps_arena *arena,
                                struct ps_tensor tensor, struct ps_error *err);

/* Appends an embedding table, whose name must be new and is not copied. */
PS_MUST_CHECK int ps_layout_add_table(struct ps_layout *layout, struct ps_arena *arena,
                                      struct ps_table_spec table, struct ps_error *err);

const struct ps_tensor *ps_layout_find(const struct ps_layout *layout, const char *name);
const struct ps_table_spec *ps_layout_find_table(const struct ps_layout *layout, const char *name);

/* Whether a name is the scope or lies in it, as `fc.weight` lies in `fc` and in `fc.`. */
bool ps_name_is_in_scope(const char *name, struct ps_span scope);
bool ps_name_is_in_any_scope(const char *name, const struct ps_texts *scopes);

/* The tensor that holds the float at that offset. */
const struct ps_tensor *ps_layout_at(const struct ps_layout *layout, size_t offset);

/* Fails, naming the first tensor or table that differs in name, kind or shape. */
PS_MUST_CHECK int ps_layout_check_same(const struct ps_layout *found,
                                       const struct ps_layout *wanted, struct ps_error *err);

/* The part of a tensor within a slice; it is empty if first >= end. */
struct ps_slice ps_tensor_intersect(const struct ps_tensor *tensor, struct ps_slice slice);

/* One server's slice of `count` floats. Sizes differ by less than 128 floats, and may be 0. */
struct ps_slice ps_slice_of_server(size_t count, size_t server, size_t server_count);

/* Writes a slice's initial values, which follow from (seed, name, index) alone. */
void ps_layout_initialise(const struct ps_layout *layout, uint64_t seed, struct ps_slice slice,
                          float *out);

/* Adds the squares of `values`, which are the floats `slice` of one tensor. The total is the same
 * however ps_slice_of_server splits the block. */
void ps_slice_add_squares(struct ps_exact_sum *sum, struct ps_slice slice, const float *values);

/* The factor that clips a gradient's norm to `limit`, as PyTorch's clip_grad_norm_ computes it. */
float ps_clip_scale(const struct ps_exact_sum *squares, double limit);

bool ps_floats_are_finite(const float *values, size_t count);

/* Serialises the tensors, but not which of them are frozen. */
void ps_layout_put(struct ps_buffer *buffer, const struct ps_layout *layout);
void ps_layout_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_layout *layout);

void ps_layout_put_tables(struct ps_buffer *buffer, const struct ps_layout *layout);
void ps_layout_get_tables(struct ps_cursor *cursor, struct ps_arena *arena,
                          struct ps_layout *layout);

/* The history is what a warm start inherits: the prior step counts of all tensors and tables. */
void ps_layout_put_history(struct ps_buffer *buffer, const struct ps_layout *layout);
void ps_layout_get_history(struct ps_cursor *cursor, struct ps_layout *layout);

/* Also copies the tables' init ranges, which a warm start may have set to 0. The two layouts must
 * pass ps_layout_check_same. */
void ps_layout_copy_history(struct ps_layout *to, const struct ps_layout *from);
