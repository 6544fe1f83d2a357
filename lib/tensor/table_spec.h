/* Sparse tables: rows of floats under 64-bit keys, which come into being on first use. */
#pragma once

#include "base/compiler.h"

enum { PS_TABLES_MAX = 256, PS_TABLE_WIDTH_MAX = 16384 };

struct ps_table {
    const char *name;
    size_t width;
    double spread; /* first values are uniform within +- spread */
    bool is_frozen;
    uint64_t prior_steps;    /* that its optimizer had taken before a warm start's version 0 */
    uint64_t prior_versions; /* that its rows had aged by then; a stamp is a version plus this */
};

/* The rows of one table that a batch uses, each once. It owns nothing. */
struct ps_row_set {
    size_t count;
    const uint64_t *keys;
    const uint32_t *frequencies; /* how often the batch holds each key */
    float *values;               /* [count, width] */
    float *gradient;  /* likewise, in training; a run writes all of it unless it is frozen */
    uint8_t *has_row; /* [count], in evaluation: whether each key has a row; or NULL */
};
