/* The search space of --vary, and the hyperparameters that each trial draws from it. A draw depends
 * only on the seed and the trial's number, so a resumed search gets the same trials. There is no
 * I/O, and results live in the caller's arena. */
#pragma once

#include "base/option.h"

struct ps_search_dimension {
    const char *name;         /* as the user wrote it */
    const char *option, *key; /* key is that of a pair, or NULL */
    struct ps_texts values;   /* none for a range */
    double low, high;
    bool is_integer, is_logarithmic;
};

struct ps_search_space {
    struct ps_search_dimension *dimensions;
    size_t count;
    uint64_t grid_count; /* of combinations, or UINT64_MAX; 0 if there is a range */
};

/* Each text is NAME=VALUE,... or NAME=LOW..HIGH[:log]. */
PS_MUST_CHECK int ps_search_space_parse(struct ps_search_space *space, struct ps_arena *arena,
                                        const struct ps_texts *texts, struct ps_error *err);

/* Adds a setting for each dimension, by its name. A grid's first grid_count trials all differ. */
PS_MUST_CHECK int ps_search_space_draw(const struct ps_search_space *space, uint64_t seed,
                                       uint64_t trial, struct ps_settings *values,
                                       struct ps_arena *arena, struct ps_error *err);

/* Sets the dimension's option in the job's settings. */
PS_MUST_CHECK int ps_search_dimension_set(const struct ps_search_dimension *dimension,
                                          const char *value, struct ps_settings *job,
                                          struct ps_arena *arena, struct ps_error *err);
