/* The rows of one batch, as a worker asks for them and sends their gradient: grouped by server, and
 * cut into parcels of one message each. It belongs to one thread and does no I/O. */
#pragma once

#include "job/job.h"

/* Starts zeroed. */
struct ps_sparse_batch {
    const struct ps_layout *layout;
    struct ps_sparse_batch_table *tables; /* by table */
    uint8_t *body;                        /* room for one parcel's */
};

/* Keys [first, end) of a table, in the cargo's order. It is empty after a server's last. */
struct ps_key_range {
    size_t server, table, first, end;
    bool is_gradient; /* which frozen tables do not have */
};

/* Whether it fails or not, it must be closed. The layout is borrowed. */
PS_MUST_CHECK int ps_sparse_batch_open(struct ps_sparse_batch *batch,
                                       const struct ps_layout *layout, struct ps_error *err);
void ps_sparse_batch_close(struct ps_sparse_batch *batch);

/* Copies the sets' keys, and points their values, gradients and has_row at its own room. */
PS_MUST_CHECK int ps_sparse_batch_load(struct ps_sparse_batch *batch, struct ps_batch_rows *sets,
                                       size_t server_count, struct ps_error *err);

/* A table's gradient, without its keys. */
struct ps_batch_rows ps_sparse_batch_gradient(const struct ps_sparse_batch *batch, size_t table);
bool ps_sparse_batch_is_finite(const struct ps_sparse_batch *batch);

struct ps_key_range ps_sparse_batch_first(const struct ps_sparse_batch *batch, size_t server,
                                          bool is_gradient);
struct ps_key_range ps_sparse_batch_after(const struct ps_sparse_batch *batch,
                                          struct ps_key_range range);

static inline size_t ps_key_range_count(struct ps_key_range range)
{
    return range.end - range.first;
}

/* The bodies of a PS_MSG_LOOKUP and a PS_MSG_PUSH_ROWS. They hold until the next call. */
struct ps_span ps_sparse_batch_keys(const struct ps_sparse_batch *batch, struct ps_key_range range);
struct ps_span ps_sparse_batch_pack(struct ps_sparse_batch *batch, struct ps_key_range range,
                                    enum ps_precision precision);

/* Where that many bytes of fp32 for the parcel can be opened to, or NULL. */
void *ps_sparse_batch_place(const struct ps_sparse_batch *batch, struct ps_key_range range,
                            size_t size);

/* Takes the answer to a PS_MSG_LOOKUP. Returns whether it has the right size. */
bool ps_sparse_batch_unpack(struct ps_sparse_batch *batch, struct ps_key_range range,
                            struct ps_span body, enum ps_precision precision);

/* Likewise, where the answer also says which keys have a row. */
bool ps_sparse_batch_unpack_for_evaluation(struct ps_sparse_batch *batch, struct ps_key_range range,
                                           struct ps_span body);
