/* Feature columns: how a record's fields become embedding keys and numeric inputs. The model's
 * builder fills in the description, in its arena, and data/feature_extraction.c applies it to each
 * batch. pskit-model(5) has the rules. */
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

    /* Unless NULL, the keys are those of this number instead of the time; see time_feature.h. */
    const struct ps_time_feature *time;
};

/* One embedding lookup. */
struct ps_lookup {
    size_t table;
    const struct ps_key_source *sources; /* lookups of the same keys have the same pointer */
    size_t source_count;
};

enum ps_numeric_transform {
    PS_NUMERIC_IDENTITY,
    PS_NUMERIC_LOG1P,      /* sign(x) ln(1 + |x|) */
    PS_NUMERIC_IS_MISSING, /* 0 for any number, so that only `missing` shows */
};

/* The elements of some fields, side by side as floats. */
struct ps_numeric_input {
    const size_t *fields;
    size_t field_count, count;
    enum ps_numeric_transform transform;
    const double *means, *deviations;  /* [count], or both NULL */
    float missing;                     /* replaces a missing or non-finite value */
    bool refuses_missing;              /* such a value is an error instead */
    const struct ps_time_feature *age; /* unless NULL, the fields are times, and this is read */
};

/* Starts zeroed. */
struct ps_feature_spec {
    struct ps_lookup *lookups;
    struct ps_numeric_input *numbers;
    size_t lookup_count, numbers_count;
};

/* One entry of an embedding bag. A feature slot is the weighted sum of its entries' rows, or 0 if
 * it has none. */
struct ps_bag_entry {
    uint32_t slot;
    uint32_t row; /* in the table's ps_batch_rows */
    float weight;
};

/* The entries of one record in one lookup, sorted by slot. */
struct ps_bag_entries {
    const struct ps_bag_entry *first, *end;
};

struct ps_feature_batch {
    const struct ps_bag_entries *const *bag_entries; /* by lookup, then by record */
    const float *const *numbers; /* as in ps_feature_spec; each is [records, count] */
};
