/* Feature columns: how a record's fields become embedding keys and numeric inputs. The model's
 * builder fills in the description, in its arena, and data/features.c applies it to each batch.
 * pskit-model(5) has the rules. */
#pragma once

#include "base/compiler.h"

#define PS_NO_FIELD SIZE_MAX

/* How one field gives keys. An array fills a feature slot for each element; any other field fills
 * one slot. */
struct ps_key_source {
    size_t field, weight_field; /* in the model's schema; the second may be PS_NO_FIELD */
    const char *name;           /* seeds the hash of its keys */
    bool takes_mean;            /* a list is mean-pooled, and else summed */
    bool is_crossed; /* a feature cross: it fills no slot, and mixes into the previous key */

    /* A bucketised number has one of these: significant binary digits, or bucket boundaries. */
    size_t digit_count, edge_count;
    const double *edges;
};

/* One embedding lookup. */
struct ps_lookup {
    size_t table;
    const struct ps_key_source *sources; /* lookups of the same keys have the same pointer */
    size_t source_count;
};

enum ps_number_form {
    PS_NUMBER_PLAIN,
    PS_NUMBER_LOGARITHM, /* sign(x) ln(1 + |x|) */
    PS_NUMBER_ABSENCE,   /* 0 for any number, so that only `missing` shows */
};

/* The elements of some fields, side by side as floats. */
struct ps_numbers {
    const size_t *fields;
    size_t field_count, count;
    enum ps_number_form form;
    const double *means, *deviations; /* [count], or both NULL */
    float missing;                    /* replaces a missing or non-finite value */
    bool refuses_missing;             /* such a value is an error instead */
};

/* Starts zeroed. */
struct ps_feature_plan {
    struct ps_lookup *lookups;
    struct ps_numbers *numbers;
    size_t lookup_count, numbers_count;
};

/* One entry of an embedding bag. A feature slot is the weighted sum of its entries' rows, or 0 if
 * it has none. */
struct ps_pick {
    uint32_t slot;
    uint32_t row; /* in the table's ps_row_set */
    float weight;
};

/* The entries of one record in one lookup, sorted by slot. */
struct ps_picks {
    const struct ps_pick *first, *end;
};

struct ps_feature_batch {
    const struct ps_picks *const *picks; /* by lookup, then by record */
    const float *const *numbers;         /* as in ps_feature_plan; each is [records, count] */
};
