/* Looks for the mistakes in a table that training would not reveal: a label with one class, an id
 * that nearly identifies its record, and a field that alone predicts the label (leakage).
 *
 * The checks read a bounded sample of the fields that a model uses, and change nothing. */
#pragma once

#include "data/dataset.h"
#include "schema/feature_spec.h"

/* Everything is borrowed. */
struct ps_data_checks {
    const struct ps_schema *schema; /* the model's */
    const struct ps_feature_spec *features;
    struct ps_dataset *train, *valid; /* either may be NULL, and neither a stream */
};

/* Appends a sentence for each finding, up to ten about the features. */
PS_MUST_CHECK int ps_data_checks_run(const struct ps_data_checks *checks, struct ps_texts *findings,
                                     struct ps_arena *arena, struct ps_error *err);
