/* Compares two checkpoints' weights, running statistics and embedding rows, matched by name. */
#pragma once

#include "checkpoint/checkpoint.h"

/* The difference in one tensor or table. Each pair is of the first checkpoint and the second. */
struct ps_difference {
    const char *name;
    bool is_table;
    bool is_in[2];
    struct ps_shape shapes[2]; /* of a tensor, or of one row */

    /* The rest is set if both have it, with one shape. A row that one lacks counts as zeros. */
    bool is_compared;
    uint64_t count, changed_count; /* of floats, or of the rows that both have */
    uint64_t unmatched_counts[2];  /* of the rows that only that checkpoint has */
    double max_difference;         /* the largest absolute difference; infinite for a NaN */
    double squares, first_squares; /* of the differences, and of the first's values */
};

struct ps_differences {
    struct ps_difference *items; /* they point into the checkpoints */
    size_t count;
};

/* Reads and verifies both checkpoints. The second's weights pass through a temporary file. */
PS_MUST_CHECK int ps_checkpoint_compare(struct ps_differences *differences, struct ps_arena *arena,
                                        struct ps_checkpoint *first, struct ps_checkpoint *second,
                                        struct ps_error *err);
