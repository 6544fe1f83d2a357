/* Sliced metrics: all of an evaluation's metrics once more for each value of one field. They merge
 * exactly, in any order.
 *
 * A field with too many values drops its slices and says so, whichever worker meets the limit, so
 * that a job does not fail for it. A ps_slices owns all that it points to, and belongs to one
 * thread. */
#pragma once

#include "base/dictionary.h"
#include "metrics/metrics.h"

enum { PS_SLICES_MAX = 10000 };

struct ps_metrics_slice {
    char *name; /* the value, as the data spelled it; empty for a missing value */
    size_t key_number;
    struct ps_metrics metrics; /* with no slices of their own */
};

struct ps_slices {
    char *field;
    size_t limit; /* on `count` */
    bool has_too_many;
    bool is_sorted; /* by key, with the missing value last; nothing can be added then */
    struct ps_metrics_slice *items;
    size_t count, capacity;
    struct ps_dictionary keys; /* bytes that tell the values apart and sort as they do */
};

/* `whole` has the accumulators that each slice will have, whose size may lower the limit. The
 * slices must be closed even after a failure. */
PS_MUST_CHECK int ps_slices_open(struct ps_slices *slices, const char *field,
                                 const struct ps_metrics *whole, struct ps_error *err);
void ps_slices_close(struct ps_slices *slices);

/* The position of the key's slice, or -1. */
static inline int64_t ps_slices_find(const struct ps_slices *slices, struct ps_span key)
{
    return ps_dictionary_find(&slices->keys, key);
}

/* Appends an empty slice with a new key, or at the limit drops them all and sets has_too_many. The
 * key of the missing value is empty. */
PS_MUST_CHECK int ps_slices_append(struct ps_slices *slices, struct ps_span key,
                                   struct ps_span name, struct ps_error *err);

PS_MUST_CHECK int ps_slices_merge(struct ps_slices *slices, const struct ps_slices *other,
                                  struct ps_error *err);

/* Finalises each slice's metrics, and sorts the slices. */
void ps_slices_finalize(struct ps_slices *slices);

/* Fails, naming the field and the limit, if it has too many values. */
PS_MUST_CHECK int ps_slices_check(const struct ps_slices *slices, struct ps_error *err);

void ps_slices_put(struct ps_buffer *buffer, const struct ps_slices *slices);

/* The slices must be closed even if the cursor fails. */
void ps_slices_get(struct ps_cursor *cursor, const struct ps_metrics *whole,
                   struct ps_slices *slices);
