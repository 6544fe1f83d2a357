/* The scores of true and of false cases, for the area under their ROC curve.
 *
 * Every score is kept, in 4 bytes or 8, so the area is exact. They are sorted once, in place and in
 * linear time. */
#pragma once

#include "base/bytes.h"

/* Starts zeroed but for is_wide. */
struct ps_ranks {
    bool is_wide; /* the scores are doubles; else each is a float */
    bool has_nan;
    struct ps_buffer keys[2]; /* false, true; they sort as their scores do */
};

/* A lack of memory shows in ps_ranks_check. */
void ps_ranks_add(struct ps_ranks *ranks, double score, bool is_true);
void ps_ranks_merge(struct ps_ranks *ranks, const struct ps_ranks *other);
PS_MUST_CHECK int ps_ranks_check(const struct ps_ranks *ranks, struct ps_error *err);
void ps_ranks_free(struct ps_ranks *ranks);

uint64_t ps_ranks_true_count(const struct ps_ranks *ranks);

/* The share of the pairs of a true and a false case in which the true one scores higher; a tie
 * counts half. NaN if there is no such pair, or a score was NaN. */
double ps_ranks_area(const struct ps_ranks *ranks);

void ps_ranks_put(struct ps_buffer *buffer, const struct ps_ranks *ranks);
void ps_ranks_get(struct ps_cursor *cursor, struct ps_ranks *ranks);
