/* The embedding rows of one batch, as a worker looks them up and pushes their gradient. The keys
 * are grouped by server, and split into ranges that each fit one message. Tables with the same keys
 * follow the first of them, their leader, and share its messages. A sparse batch belongs to one
 * thread and does no I/O. */
#pragma once

#include "job/job.h"

/* Starts zeroed. */
struct ps_sparse_batch {
    const struct ps_layout *layout;
    struct ps_sparse_batch_table *tables; /* by table */
    uint8_t *body;                        /* scratch space for one message */
};

/* Keys [first, end) of a leader, in their grouped order. The range after a server's last is empty.
 */
struct ps_key_range {
    size_t server, table, first, end;
    uint64_t followers; /* as for ps_table_list_of */
    bool is_gradient;   /* the range is for a push, which skips frozen tables */
};

/* Whether it fails or not, the batch must be closed. The layout is borrowed. */
PS_MUST_CHECK int ps_sparse_batch_open(struct ps_sparse_batch *batch,
                                       const struct ps_layout *layout, struct ps_error *err);
void ps_sparse_batch_close(struct ps_sparse_batch *batch);

/* Copies the sets' keys, and points their values, gradients and has_row into the batch. Sets
 * with the same pointer to keys must have the same frequencies. */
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

/* The bodies of a LOOKUP and a PUSH_ROWS, which are valid until the next call. */
struct ps_span ps_sparse_batch_keys(const struct ps_sparse_batch *batch, struct ps_key_range range);
struct ps_span ps_sparse_batch_pack(struct ps_sparse_batch *batch, struct ps_key_range range,
                                    enum ps_precision precision);

/* Where the reply to that request, of that size, can be decrypted to without a copy, or NULL. */
void *ps_sparse_batch_body_target(const struct ps_sparse_batch *batch, struct ps_key_range range,
                                  const struct ps_msg_lookup *request, size_t size);

/* Takes the body of the reply to that request. Returns whether it has the right size. */
bool ps_sparse_batch_unpack(struct ps_sparse_batch *batch, struct ps_key_range range,
                            const struct ps_msg_lookup *request, struct ps_span body);
