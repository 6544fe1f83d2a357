/* The scores of true and of false cases, for the area under their ROC curve.
 *
 * Every score is kept, in 4 bytes or 8, so the area is exact. They are sorted once, in place and in
 * linear time. */
#pragma once

#include "base/bytes.h"

/* Starts zeroed but for is_wide. */
struct ps_auc {
    bool is_wide; /* the scores are doubles; else each is a float */
    bool has_nan;
    struct ps_buffer keys[2]; /* false, true; they sort as their scores do */
};

/* A lack of memory shows in ps_auc_check. */
void ps_auc_add(struct ps_auc *ranks, double score, bool is_true);
void ps_auc_merge(struct ps_auc *ranks, const struct ps_auc *other);
PS_MUST_CHECK int ps_auc_check(const struct ps_auc *ranks, struct ps_error *err);
void ps_auc_free(struct ps_auc *ranks);

uint64_t ps_auc_positive_count(const struct ps_auc *ranks);

/* The share of the pairs of a true and a false case in which the true one scores higher; a tie
 * counts half. NaN if there is no such pair, or a score was NaN. */
double ps_auc_area(const struct ps_auc *ranks);

void ps_auc_put(struct ps_buffer *buffer, const struct ps_auc *ranks);
void ps_auc_get(struct ps_cursor *cursor, struct ps_auc *ranks);
