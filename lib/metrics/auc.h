/* The exact area under the ROC curve (AUC).
 *
 * Every score is kept, in 4 bytes or 8, where a histogram would approximate. The scores are
 * radix-sorted once, in place and in linear time. A ps_auc owns its buffers, and belongs to one
 * thread. */
#pragma once

#include "base/bytes.h"

/* Starts zeroed but for is_wide. */
struct ps_auc {
    bool is_wide; /* the scores are doubles; else each is a float */
    bool has_nan;
    struct ps_buffer keys[2]; /* negatives, positives; integers that sort as their scores do */
};

/* A failed allocation shows as a failed buffer in `keys`. */
void ps_auc_add(struct ps_auc *auc, double score, bool is_positive);
void ps_auc_merge(struct ps_auc *auc, const struct ps_auc *other);
void ps_auc_free(struct ps_auc *auc);

uint64_t ps_auc_positive_count(const struct ps_auc *auc);

/* The fraction of positive-negative pairs in which the positive scores higher; a tie counts half.
 * NaN if there is no such pair, or if a score was NaN. */
double ps_auc_area(const struct ps_auc *auc);

void ps_auc_put(struct ps_buffer *buffer, const struct ps_auc *auc);
void ps_auc_get(struct ps_cursor *cursor, struct ps_auc *auc);
