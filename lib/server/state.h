/* A server's state, which only the files of this folder see. server.c takes the coordinator's
 * commands, requests.c and table_requests.c the clients' requests, and update.c and
 * table_update.c apply a step. */
#pragma once

#include "dense/param_store.h"
#include "embedding/table.h"
#include "proto/table_list.h"
#include "server/gradient_staging.h"
#include "server/server.h"

enum { PS_PARKED_MAX = 16 };

/* A malformed request closes the client's connection. After a failure the server cannot go on. */
enum ps_request_status { PS_REQUEST_FAILED = -1, PS_REQUEST_OK, PS_REQUEST_MALFORMED };

struct ps_server_table {
    struct ps_embedding_table *rows;

    /* Of the latest step. A leader's update is its followers' too. */
    size_t leader;
    uint64_t followers;
    struct ps_sparse_gradient_sum sum;
    struct ps_batch_rows step; /* the gradient, in the sum or in the only addend */
    bool *is_updated;          /* by row of the gradient */
    size_t is_updated_capacity;
    size_t next; /* all rows before this one are updated */
};

/* A batch that counts in a step, and its share of those batches' records. */
struct ps_server_addend {
    const struct ps_staged_gradient *staged;
    float share;
};

struct ps_server_client {
    bool is_connected;
    struct ps_staged_gradient *staged; /* that it is pushing */
    size_t parked_count;
    struct ps_message parked[PS_PARKED_MAX]; /* reads that wait, with copies of their bodies */
};

struct ps_server {
    struct ps_transport transport;
    struct ps_parallel_for threads;
    struct ps_coordinator_client coordinator;
    struct ps_server_client *clients; /* by peer */
    size_t client_capacity;
    uint64_t received_size, sent_size; /* since the last heartbeat */

    /* While training keeps the server busy, a background read needs credit, which training's
     * requests earn. */
    double now_ms, busy_at_ms;
    unsigned background_credit;
    bool is_background_parked;

    /* Of the generation; store is NULL while there is none. */
    struct ps_param_store *store;
    struct ps_gradient_staging staging;
    struct ps_job job;
    uint64_t generation, version;
    struct ps_slice slice;
    size_t number, server_count;
    bool has_started;
    struct ps_server_table *tables;
    size_t table_count;
    bool has_reported_full;

    /* Scratch space for one message. */
    float *float_buffer;
    uint8_t *bf16_buffer;
    uint64_t *keys;
    uint32_t *positions;
    uint8_t *is_changed; /* a bit for each key */
    struct ps_buffer page;

    /* Of the latest step. Its dense update is carried out as the floats are pulled, so that the
     * first leave at once, and each while it is in cache. */
    struct ps_server_addend *addends;
    size_t addend_count;
    struct ps_weighted_gradient *dense_addends; /* fewer, if workers have summed some */
    struct ps_gradient_sum dense_sum;
    float clip_scale;
    double rate_factor;
    bool is_updating;
    size_t updated_end;
    struct ps_staged_gradient *applied; /* async: the step's gradient */
    size_t updating_count;              /* the last so many tables have not ended the step */
    uint64_t patch_version; /* the tables' sums hold the keys of the step to this version; or 0 */
};

/* requests.c */

/* Takes a tick, or a client's input. Fails only if the server cannot go on. */
PS_MUST_CHECK int ps_server_serve(struct ps_server *server, const struct ps_input *input,
                                  struct ps_error *err);

/* Answers the parked reads that need wait no longer. */
PS_MUST_CHECK int ps_server_unpark(struct ps_server *server, struct ps_error *err);

void ps_server_close_clients(struct ps_server *server);

/* update.c */

/* Takes the server to the next version. Without addends, only the number changes. */
PS_MUST_CHECK int ps_server_begin_update(struct ps_server *server, float clip_scale,
                                         double rate_factor, struct ps_error *err);

/* Async: begins the update by a new batch's gradient, which it takes over. NULL skips the batch. */
PS_MUST_CHECK int ps_server_apply_batch(struct ps_server *server, uint64_t batch,
                                        struct ps_staged_gradient *staged, double rate_factor,
                                        struct ps_error *err);

/* Carries the dense update out, at least below that float. */
void ps_server_update_to(struct ps_server *server, size_t end);

/* Must come before anything but a read touches the store, the tables or the staged gradients. */
PS_MUST_CHECK int ps_server_finish_update(struct ps_server *server, struct ps_error *err);

/* Sends the coordinator the sum of the squares of the step's gradient, for --clip. */
PS_MUST_CHECK int ps_server_measure(struct ps_server *server, struct ps_error *err);

/* table_update.c */

/* Adds up the addends' rows, into each table's `step`. */
PS_MUST_CHECK int ps_server_sum_rows(struct ps_server *server, struct ps_error *err);
PS_MUST_CHECK int ps_server_begin_table_update(struct ps_server *server, struct ps_error *err);

/* The first does a little of the update, which must be unfinished; the second does all the rest. */
PS_MUST_CHECK int ps_server_continue_table_update(struct ps_server *server, struct ps_error *err);
PS_MUST_CHECK int ps_server_finish_table_update(struct ps_server *server, struct ps_error *err);

/* Sets the bit of each key that the step to patch_version has a gradient for, in that leader's
 * tables, and updates its rows unless that has been done. */
PS_MUST_CHECK int ps_server_update_changed_rows(struct ps_server *server, size_t leader,
                                                const uint64_t *keys, size_t count,
                                                uint8_t *is_changed, struct ps_error *err);

/* table_requests.c. None of these sends anything. */

/* Both take a LOOKUP, a TABLE_STATE or a DUMP_ROWS. `version` is pinned, or PS_CURRENT_VERSION. The
 * reply is valid until the next read. */
bool ps_server_can_read_rows(const struct ps_server *server, const struct ps_message *request);
PS_MUST_CHECK int ps_server_read_rows(struct ps_server *server, const struct ps_message *request,
                                      uint64_t version, struct ps_message *reply,
                                      struct ps_error *err);

enum ps_request_status ps_server_take_rows(struct ps_server *server,
                                           struct ps_staged_gradient *staged,
                                           const struct ps_message *push, struct ps_error *err);
enum ps_request_status ps_server_load_rows(struct ps_server *server, const struct ps_message *load,
                                           struct ps_error *err);
