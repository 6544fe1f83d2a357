/* A server's state, which only the files of this folder see. server.c takes the coordinator's
 * commands, requests.c and table_requests.c the clients' requests, and update.c applies a step. */
#pragma once

#include "dense/param_store.h"
#include "embedding/table.h"
#include "server/gradient_staging.h"
#include "server/server.h"

enum { PS_PARKED_MAX = 16 };

/* A malformed request closes the client's connection. After a failure the server cannot go on. */
enum ps_request_status { PS_REQUEST_FAILED = -1, PS_REQUEST_OK, PS_REQUEST_MALFORMED };

struct ps_server_table {
    struct ps_embedding_table *rows;
    struct ps_sparse_gradient_sum sum;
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
    struct ps_buffer page;

    /* Of the latest step. Its dense update is carried out as the floats are pulled, so that the
     * first leave at once, and each while it is in cache. */
    struct ps_weighted_gradient *addends;
    const struct ps_staged_gradient **addend_sources;
    size_t addend_count;
    float clip_scale;
    double rate_factor;
    bool is_updating;
    size_t updated_end;
    struct ps_staged_gradient *applied; /* async: the step's gradient */
};

/* requests.c */

/* Takes a tick, or a client's input. Fails only if the server cannot go on. */
PS_MUST_CHECK int ps_server_serve(struct ps_server *server, const struct ps_input *input,
                                  struct ps_error *err);

/* Answers the parked reads that need wait no longer. */
void ps_server_unpark(struct ps_server *server);

void ps_server_close_clients(struct ps_server *server);

/* update.c */

/* Takes the dense parameters to the next version. Without addends, only the number changes.
 * ps_server_update_tables must follow, before a table is read. */
PS_MUST_CHECK int ps_server_begin_update(struct ps_server *server, float clip_scale,
                                         double rate_factor, struct ps_error *err);
PS_MUST_CHECK int ps_server_update_tables(struct ps_server *server, struct ps_error *err);

/* Async: begins the update by a new batch's gradient, which it takes over. NULL skips the batch. */
PS_MUST_CHECK int ps_server_apply_batch(struct ps_server *server, uint64_t batch,
                                        struct ps_staged_gradient *staged, double rate_factor,
                                        struct ps_error *err);

/* Carries the dense update out, at least below that float. */
void ps_server_update_to(struct ps_server *server, size_t end);

/* Must come before anything but a pull touches the store or the staged gradients. */
void ps_server_finish_update(struct ps_server *server);

/* Sends the coordinator the sum of the squares of the step's gradient, for --clip. */
PS_MUST_CHECK int ps_server_measure(struct ps_server *server, struct ps_error *err);

/* table_requests.c. None of these sends anything. */

/* Both take a LOOKUP, a TABLE_STATE or a DUMP_ROWS. `version` is pinned, or PS_CURRENT_VERSION. The
 * reply is valid until the next read. */
bool ps_server_can_read_rows(const struct ps_server *server, const struct ps_message *request);
struct ps_message ps_server_read_rows(struct ps_server *server, const struct ps_message *request,
                                      uint64_t version);

enum ps_request_status ps_server_take_rows(struct ps_server *server,
                                           struct ps_staged_gradient *staged,
                                           const struct ps_message *push, struct ps_error *err);
enum ps_request_status ps_server_load_rows(struct ps_server *server, const struct ps_message *load,
                                           struct ps_error *err);
