/* The exact areas under the ROC curve (AUC), over all records or within groups (GAUC), and under
 * the precision-recall curve.
 *
 * Every score is kept, where a histogram would approximate. The scores are sorted in place when an
 * area is asked for. A ps_auc owns its buffers, and belongs to one thread. */
#pragma once

#include "base/bytes.h"

/* What is kept of a record. The number is its size, and goes over the wire. */
enum ps_auc_key {
    PS_AUC_FLOAT = 4,
    PS_AUC_DOUBLE = 8,
    PS_AUC_GROUPED = 16, /* a double, and above it a group's id */
};

/* Starts zeroed but for `key`. */
struct ps_auc {
    enum ps_auc_key key;
    bool has_nan;
    struct ps_buffer keys[2]; /* negatives, positives; integers that sort as their scores do */
};

/* A failed allocation shows as a failed buffer in `keys`. Only a grouped key has the group. */
void ps_auc_add(struct ps_auc *auc, double score, bool is_positive, uint64_t group);
void ps_auc_merge(struct ps_auc *auc, const struct ps_auc *other);
void ps_auc_free(struct ps_auc *auc);

uint64_t ps_auc_positive_count(const struct ps_auc *auc);

/* Each of the following is NaN if a score was NaN. */

/* The fraction of positive-negative pairs in which the positive scores higher; a tie counts half.
 * NaN if there is no such pair. */
double ps_auc_area(const struct ps_auc *auc);

/* The mean of that fraction over the groups that have such a pair, weighted by their records. NaN
 * if no group has one. The keys must be grouped. */
double ps_auc_grouped_area(const struct ps_auc *auc);

/* The mean, over the positives, of the precision among the records that score as high or higher.
 * NaN if there is no positive. */
double ps_auc_average_precision(const struct ps_auc *auc);

void ps_auc_put(struct ps_buffer *buffer, const struct ps_auc *auc);
void ps_auc_get(struct ps_cursor *cursor, struct ps_auc *auc);
