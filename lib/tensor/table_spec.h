/* The description of an embedding table, and the rows of it that one batch uses. A table maps
 * 64-bit keys to rows of floats, which are created on first use. */
#pragma once

#include "base/compiler.h"

enum { PS_TABLES_MAX = 256, PS_TABLE_WIDTH_MAX = 16384 };

struct ps_table_spec {
    const char *name;
    size_t width;
    double init_range; /* initial values are uniform within +- init_range */
    bool is_frozen;
    uint64_t prior_steps;        /* optimizer steps taken before a warm start */
    uint64_t prior_global_steps; /* likewise global steps; a row's last-used step includes them */
};

/* The distinct rows of one table that a batch uses. It owns nothing. */
struct ps_batch_rows {
    size_t count;
    const uint64_t *keys;
    const uint32_t *frequencies; /* how often the batch holds each key */
    float *values;               /* [count, width] */
    float *gradient;  /* [count, width], in training; a run writes all unless it is frozen */
    uint8_t *has_row; /* [count], in evaluation: whether each key has a row; or NULL */
};
