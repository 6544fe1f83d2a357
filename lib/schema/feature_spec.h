/* How a record's fields become keys of tables and plain numbers. pskit-model(5) has the rules. */
#pragma once

#include "base/compiler.h"

#define PS_NO_FIELD SIZE_MAX

/* The keys of one field. An array fills a slot for each element, and anything else one. */
struct ps_key_source {
    size_t field, weight_field; /* in the model's schema; the second may be PS_NO_FIELD */
    const char *name;           /* that seeds its keys */
    bool takes_mean;            /* of a list */
    bool is_crossed;            /* it fills no slot, and mixes its key into the one before */

    /* Buckets have one of these. */
    size_t digit_count, edge_count;
    const double *edges;
};

struct ps_lookup {
    size_t table;
    const struct ps_key_source *sources; /* lookups of the same keys have the same pointer */
    size_t source_count;
};

enum ps_number_form {
    PS_NUMBER_PLAIN,
    PS_NUMBER_LOGARITHM, /* sign(x) ln(1 + |x|) */
    PS_NUMBER_ABSENCE,   /* 0 for any number */
};

/* The elements of some fields, side by side as floats. */
struct ps_numbers {
    const size_t *fields;
    size_t field_count, count;
    enum ps_number_form form;
    const double *means, *deviations; /* [count], or both NULL */
    float missing;                    /* stands for what is missing, or no finite float */
    bool refuses_missing;             /* such a value is an error instead */
};

/* Starts zeroed. */
struct ps_feature_plan {
    struct ps_lookup *lookups;
    struct ps_numbers *numbers;
    size_t lookup_count, numbers_count;
};

/* A slot is the weighted sum of its picks' rows, and 0 without any. */
struct ps_pick {
    uint32_t slot;
    uint32_t row; /* in the table's ps_row_set */
    float weight;
};

/* What one record looks up, in order of slot. */
struct ps_picks {
    const struct ps_pick *first, *end;
};

struct ps_feature_batch {
    const struct ps_picks *const *picks; /* by lookup, then by record */
    const float *const *numbers;         /* as in the plan; each is [records, count] */
};
