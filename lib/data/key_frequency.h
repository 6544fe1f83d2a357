/* Counts a batch's keys by the feature values that made them.
 *
 * A model may look one value up several times, in one table or in many, as a category and as a
 * bucket. The frequency for admission and the out-of-vocabulary rate both count values, not
 * lookups. A value is a single field's, an item of a list or an array, or a cross's. It belongs to
 * one thread. */
#pragma once

#include "data/feature_keys.h"
#include "metrics/unknown_keys.h"
#include "tensor/table_spec.h"

struct ps_key_frequency {
    const struct ps_feature_keys *keys;
    size_t lookup_count;
    struct ps_field_use *uses; /* by field, and then by table */
    size_t use_count;
    uint32_t **slot_uses; /* by lookup, and then by slot */
    bool has_repeats;     /* some table has two uses of one field */
};

/* Completes a counter that is zeroed but for its first two members. keys is by lookup, and is
 * borrowed; those that were never opened are left out. */
PS_MUST_CHECK int ps_key_frequency_open(struct ps_key_frequency *frequency, struct ps_arena *arena,
                                        struct ps_error *err);
void ps_key_frequency_close(struct ps_key_frequency *frequency);

/* Both of these are for keys that have read a batch, and whose picks have their rows. */

/* `frequencies` is by table and then by row, and has counted every pick. Subtracts the picks that
 * repeat a value's key. */
PS_MUST_CHECK int ps_key_frequency_discount_repeats(struct ps_key_frequency *frequency,
                                                    uint32_t *const *frequencies,
                                                    struct ps_error *err);

/* Adds each field's values, in the schema's order. A value is unknown if any of its keys has no
 * row. sets is by table. */
PS_MUST_CHECK int ps_key_frequency_count_unknown(struct ps_key_frequency *frequency,
                                                 const struct ps_batch_rows *sets,
                                                 struct ps_unknown_keys *sums,
                                                 struct ps_error *err);
