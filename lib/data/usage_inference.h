/* Infers how a model should use each numeric field, from a sample of the training data.
 *
 * The sample is chosen by record number, so the result depends on the records and their order
 * alone. pskit-model(5) states the rules. */
#pragma once

#include "data/dataset.h"
#include "schema/field_usage.h"

/* Gives the data set's schema with a usage for each numeric scalar, label and target. It points
 * into the arena and the data set. A stream has no sample, and so no usages. */
PS_MUST_CHECK int ps_usage_infer_schema(struct ps_schema *schema, struct ps_arena *arena,
                                        struct ps_dataset *data, struct ps_error *err);

struct ps_usage_record {
    double value, label;
};

/* The records of a sample in which a scalar feature is finite. */
struct ps_usage_sample {
    struct ps_usage_record *records; /* inference sorts them */
    size_t count;
    double weight; /* the records of the data that each stands for */
    bool is_integer, has_labels;
};

PS_MUST_CHECK int ps_usage_infer(struct ps_field_usage *usage, struct ps_arena *arena,
                                 struct ps_usage_sample sample, struct ps_error *err);
