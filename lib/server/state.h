/* What server.c, which obeys the coordinator, shares with the other files of a server. */
#pragma once

#include "dense/param_store.h"
#include "embedding/table.h"
#include "server/gradient_staging.h"
#include "server/server.h"

enum { PS_PARKED_MAX = 16 };

enum ps_request_status { PS_REQUEST_FAILED = -1, PS_REQUEST_OK, PS_REQUEST_MALFORMED };

struct ps_server_table {
    struct ps_embedding_table *rows;
    struct ps_sparse_gradient_sum sum;
};

struct ps_server_client {
    bool is_connected;
    struct ps_staged_gradient *staged;
    struct ps_message *parked; /* [PS_PARKED_MAX]: reads that wait, with their own bodies */
    size_t parked_count;
};

struct ps_server {
    struct ps_port port;
    struct ps_parallel_for threads;
    struct ps_coordinator_client coordinator;
    struct ps_server_client *clients; /* by peer */
    size_t client_capacity;
    uint64_t received_size, sent_size; /* since the last ping */

    /* While workers keep it busy, a pull at leisure needs credit, which their requests earn. */
    double now_ms, busy_at_ms;
    unsigned background_credit;
    bool is_background_parked;

    /* Of the generation; store is NULL while there is none. */
    struct ps_param_store *store;
    struct ps_gradient_staging *staging;
    struct ps_job job;
    uint64_t generation, version;
    struct ps_slice slice;
    size_t number, server_count;
    bool has_started;
    float *float_buffer;                              /* room for one message's */
    uint8_t *bf16_buffer;                             /* likewise */
    struct ps_weighted_gradient *addends;             /* room for one step's */
    const struct ps_staged_gradient **addend_sources; /* that they are from */

    struct ps_server_table *tables;
    size_t table_count;
    uint64_t *keys; /* room for one message's */
    struct ps_buffer page;
    bool has_reported_full;

    /* An update is carried out as its floats are pulled, so that the first leave at once, and each
     * while it is in cache. */
    bool is_updating;
    size_t updated_end;
    struct ps_staged_gradient *applied; /* async: its gradient */
};

/* Takes a tick, or a client's input. It fails only where the server cannot go on. A peer that
 * misbehaves is closed. */
PS_MUST_CHECK int ps_server_serve(struct ps_server *server, const struct ps_input *input,
                                  struct ps_error *err);

/* Takes a PULL, a LOOKUP, a TABLE_STATE or a DUMP_ROWS. */
struct ps_read ps_server_read_of(const struct ps_message *request);

/* Answers the parked pulls that can be answered now. */
void ps_server_unpark(struct ps_server *server);

void ps_server_close_clients(struct ps_server *server);

/* server_update.c */

/* Takes the store to its next version. Without addends, only the number changes.
 * ps_server_update_tables must follow, before a table is read. */
PS_MUST_CHECK int ps_server_begin_update(struct ps_server *server, size_t addend_count, float scale,
                                         double rate_factor, struct ps_error *err);

/* Async: begins the update by a new batch's draft, which it takes over, or skips the batch if that
 * is NULL. */
PS_MUST_CHECK int ps_server_apply_batch(struct ps_server *server, uint64_t batch,
                                        struct ps_staged_gradient *staged, double rate_factor,
                                        struct ps_error *err);

/* Carries the update out, at least below that float. */
void ps_server_update_to(struct ps_server *server, size_t end);

/* Must come before anything but a pull touches the store or the drafts. */
void ps_server_finish_update(struct ps_server *server);

/* server_tables.c */

PS_MUST_CHECK int ps_server_open_tables(struct ps_server *server, struct ps_error *err);
void ps_server_close_tables(struct ps_server *server);
PS_MUST_CHECK int ps_server_start_tables(struct ps_server *server, struct ps_error *err);
PS_MUST_CHECK int ps_server_pin_tables(struct ps_server *server, size_t pin_count,
                                       struct ps_error *err);
PS_MUST_CHECK int ps_server_unpin_tables(struct ps_server *server, uint64_t version,
                                         struct ps_error *err);
PS_MUST_CHECK int ps_server_measure_tables(struct ps_server *server, size_t addend_count,
                                           struct ps_exact_sum *squares, struct ps_error *err);
PS_MUST_CHECK int ps_server_update_tables(struct ps_server *server, size_t addend_count,
                                          float scale, double rate_factor, struct ps_error *err);

/* server_rows.c. None of these sends anything. */

/* Both take a PS_MSG_LOOKUP, a PS_MSG_TABLE_STATE or a PS_MSG_DUMP_ROWS. The reply holds until the
 * next read. */
bool ps_server_can_read_rows(const struct ps_server *server, const struct ps_message *request);
struct ps_message ps_server_read_rows(struct ps_server *server, const struct ps_message *request);

enum ps_request_status ps_server_take_rows(struct ps_server *server,
                                           struct ps_staged_gradient *staged,
                                           const struct ps_message *push, struct ps_error *err);
enum ps_request_status ps_server_load_rows(struct ps_server *server, const struct ps_message *load,
                                           struct ps_error *err);
