/* Gradients on their way into a server's store. It belongs to one thread and does no I/O. */
#pragma once

#include "embedding/sparse_gradient.h"

/* One attempt's gradient over the server's slice, and over its rows. */
struct ps_staged_gradient {
    struct ps_staged_gradient *next;
    uint64_t batch, attempt;
    size_t filled_count;
    struct ps_sparse_gradient *rows; /* by table */
    uint64_t push_rows_count;
    _Alignas(PS_CACHE_LINE_SIZE) float values[];
};

struct ps_gradient_staging;

/* float_count is the size of the slice. */
PS_MUST_CHECK struct ps_gradient_staging *ps_gradient_staging_new(size_t float_count,
                                                                  size_t table_count,
                                                                  size_t slot_count,
                                                                  struct ps_error *err);
void ps_gradient_staging_free(struct ps_gradient_staging *staging);

/* An empty draft, which is the caller's until it is kept or dropped. */
PS_MUST_CHECK struct ps_staged_gradient *
ps_gradient_staging_begin(struct ps_gradient_staging *staging, uint64_t batch, uint64_t attempt,
                          struct ps_error *err);
void ps_gradient_staging_drop(struct ps_gradient_staging *staging,
                              struct ps_staged_gradient *staged);

void ps_gradient_staging_clear_rows(const struct ps_gradient_staging *staging,
                                    struct ps_staged_gradient *staged);

/* Sync: whole drafts wait until the coordinator names the attempts that count. */
void ps_gradient_staging_keep(struct ps_gradient_staging *staging,
                              struct ps_staged_gradient *staged);
const struct ps_staged_gradient *ps_gradient_staging_find(const struct ps_gradient_staging *staging,
                                                          uint64_t batch, uint64_t attempt);

/* Every batch below this one is done: their drafts are dropped, and they cannot be claimed. */
void ps_gradient_staging_advance(struct ps_gradient_staging *staging, uint64_t batch);

/* The coordinator never leases a batch this far beyond one that is not done. */
enum { PS_BATCHES_AHEAD_MAX = 1 << 16 };

enum ps_push_state { PS_PUSH_NEW, PS_PUSH_DUPLICATE, PS_PUSH_TOO_EARLY };

enum ps_push_state ps_gradient_staging_classify(const struct ps_gradient_staging *staging,
                                                uint64_t batch);

/* Async: a new batch has been applied. */
void ps_gradient_staging_mark_done(struct ps_gradient_staging *staging, uint64_t batch);
