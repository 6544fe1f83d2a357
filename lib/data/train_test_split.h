/* A train/test split: chooses a random part of the records from the seed alone, optionally
 * stratified or by group. It reads the records twice, and holds a few numbers for each stratum or
 * group and nothing for each record. */
#pragma once

#include "base/dictionary.h"
#include "data/shard_concat.h"

struct ps_split_config {
    uint64_t seed;
    uint64_t count; /* of the part's records; if it is 0, the fraction counts */
    double fraction;
    const char *field; /* whose values make the strata or the groups, or NULL */
    bool keeps_groups; /* each goes whole to one side, where a stratum gives its share */
};

/* Callers may read the counts. */
struct ps_split {
    uint64_t record_count, chosen_count;

    struct ps_split_config config;
    size_t field;
    struct ps_dictionary keys;
    struct ps_stratum {
        uint64_t count, quota, seen_count;
    } * strata;
    size_t capacity;
};

/* Reads all the records, and rewinds. Whether it fails or not, the split must be closed. */
PS_MUST_CHECK int ps_split_open(struct ps_split *split, struct ps_split_config config,
                                struct ps_shard_concat *input, struct ps_error *err);
void ps_split_close(struct ps_split *split);

/* Takes each record in turn. Returns 1 if it is of the part, 0 if not, or -1. */
PS_MUST_CHECK int ps_split_next(struct ps_split *split, const struct ps_span *values,
                                struct ps_error *err);
