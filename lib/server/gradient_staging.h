/* Pushed gradients that a server has not applied yet, and which batches it has applied.
 *
 * A batch may be computed several times, and must count once. In sync mode every attempt is kept
 * until a COMMIT names the one that counts; in async mode a second push is found to be a duplicate.
 * Buffers are reused. The staging belongs to one thread and does no I/O. */
#pragma once

#include "embedding/sparse_gradient.h"

/* One table's part of a gradient. Only a leader has keys and frequencies. */
struct ps_staged_rows {
    struct ps_sparse_gradient sparse;
    size_t leader;      /* the table that its keys came with, which may be itself */
    uint64_t followers; /* of a leader, as for ps_table_list_of */
};

struct ps_staged_dense {
    struct ps_staged_dense *next_spare;
    _Alignas(PS_CACHE_LINE_SIZE) float values[];
};

/* One attempt's gradient over the server's slice, and over its rows. */
struct ps_staged_gradient {
    struct ps_staged_gradient *next;
    uint64_t batch, attempt;
    struct ps_staged_dense *dense; /* NULL if it is in the sum of the attempt's last batch */
    size_t filled_count;
    struct ps_staged_rows *rows; /* by table */
    uint64_t push_rows_count;
};

struct ps_batch_rows ps_staged_gradient_rows(const struct ps_staged_gradient *staged, size_t table);

/* The coordinator never leases a batch this far beyond one that is not done. */
enum { PS_BATCHES_AHEAD_MAX = 1 << 16 };

/* Starts zeroed but for its first four members. */
struct ps_gradient_staging {
    size_t float_count; /* of the server's slice */
    size_t table_count, slot_count;
    struct ps_staged_gradient **kept; /* borrowed lists, by batch % slot_count, the newest first */

    struct ps_staged_gradient *spares;
    struct ps_staged_dense *dense_spares;
    uint64_t first_open;                    /* the lowest batch that is not done */
    uint8_t done[PS_BATCHES_AHEAD_MAX / 8]; /* a ring of bits, for the batches from there on */
};

void ps_gradient_staging_free(struct ps_gradient_staging *staging);

/* An empty gradient, which is the caller's until it is kept or dropped. */
PS_MUST_CHECK struct ps_staged_gradient *
ps_gradient_staging_begin(struct ps_gradient_staging *staging, uint64_t batch, uint64_t attempt,
                          struct ps_error *err);
void ps_gradient_staging_drop(struct ps_gradient_staging *staging,
                              struct ps_staged_gradient *staged);

void ps_gradient_staging_clear_rows(const struct ps_gradient_staging *staging,
                                    struct ps_staged_gradient *staged);

/* Sync: complete gradients wait until the coordinator names the attempts that count. Without
 * has_dense, only the rows are kept. */
void ps_gradient_staging_keep(struct ps_gradient_staging *staging,
                              struct ps_staged_gradient *staged, bool has_dense);
const struct ps_staged_gradient *ps_gradient_staging_find(const struct ps_gradient_staging *staging,
                                                          uint64_t batch, uint64_t attempt);

/* Every batch below this one is done: its gradients are dropped, and later pushes are duplicates.
 */
void ps_gradient_staging_advance(struct ps_gradient_staging *staging, uint64_t batch);

enum ps_push_state { PS_PUSH_NEW, PS_PUSH_DUPLICATE, PS_PUSH_TOO_EARLY };

enum ps_push_state ps_gradient_staging_classify(const struct ps_gradient_staging *staging,
                                                uint64_t batch);

/* Async: a new batch has been applied. */
void ps_gradient_staging_mark_done(struct ps_gradient_staging *staging, uint64_t batch);
