/* A bounded sample of some fields of a data set, with each value reduced to a 64-bit key.
 *
 * The sample is runs of consecutive records from evenly spaced chunks, so that it sees both the
 * parts of sorted data and the repeats among neighbours. It depends on the data alone. */
#pragma once

#include "data/dataset.h"

/* Equal values have equal keys, and the keys of numbers are in their order. A list's key is that of
 * its length. */
enum { PS_SAMPLE_MISSING = 0 };

struct ps_sample_limits {
    size_t record_count;
    uint64_t read_size; /* of the chunks to read, unpacked; one is read whatever its size */
};

/* The owner frees `keys`. */
struct ps_field_sample {
    size_t record_count, capacity;
    uint64_t *keys; /* [fields, capacity] */
};

/* Single numbers, texts and lists; not arrays or images. */
bool ps_field_can_be_sampled(const struct ps_field *field);

/* The data set must not be a stream. A field that a shard lacks is missing there. */
PS_MUST_CHECK int ps_field_sample_take(struct ps_field_sample *sample, struct ps_dataset *data,
                                       const struct ps_field *fields, size_t field_count,
                                       struct ps_sample_limits limits, struct ps_error *err);

static inline const uint64_t *ps_field_sample_keys(const struct ps_field_sample *sample,
                                                   size_t field)
{
    return sample->keys + field * sample->capacity;
}

/* The number that a key of a numeric field stands for. */
double ps_field_sample_number(const struct ps_field *field, uint64_t key);
