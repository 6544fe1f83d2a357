/* Measures how well one field alone predicts a label, without fitting a model.
 *
 * The records are sorted by the field, with ties in random order, and each label is predicted by
 * its neighbour's, as in Chatterjee's rank correlation. That finds a lookup table, a threshold or
 * any other function alike, and gives nothing for a field whose values are merely all different.
 * The keys are those of field_sample.h. An order or a label belongs to one thread. */
#pragma once

#include "base/error.h"

enum { PS_DEPENDENCE_RECORDS_MAX = 1 << 16 };

/* Starts zeroed. */
struct ps_record_order {
    size_t count, sorted_count;
    uint64_t *records;  /* [sorted_count]: their numbers */
    uint64_t *shuffled; /* [count]: the order of ties */
};

PS_MUST_CHECK int ps_record_order_init(struct ps_record_order *order, size_t count,
                                       struct ps_error *err);
void ps_record_order_free(struct ps_record_order *order);

/* Sorts a random `sorted_count` of the records by keys[count]. */
void ps_record_order_sort(struct ps_record_order *order, const uint64_t *keys, size_t sorted_count);

/* The owner frees `ranks`. */
struct ps_ranked_label {
    double *ranks; /* by record; equal values share their mean rank */
    bool is_class;
    double chance_loss;    /* the expected loss in a random order */
    size_t minority_count; /* of records without the commonest value */
};

/* It sorts `order` by the label. */
PS_MUST_CHECK int ps_ranked_label_init(struct ps_ranked_label *label, const uint64_t *keys,
                                       bool is_class, struct ps_record_order *order,
                                       struct ps_error *err);

/* The neighbours' loss as a share of the loss by chance: near 0 if the field that gave the order
 * determines the label, and near 1 if they are independent. The loss is the count of wrong classes,
 * or a target's squared differences of rank. The label must not be constant. The loss by chance is
 * that of all records, so a part of them gives a lower bound. */
double ps_dependence_loss(const struct ps_ranked_label *label, const struct ps_record_order *order);
