/* What server.c, which obeys the coordinator, shares with server_clients.c, which serves the rest.
 */
#pragma once

#include "job/server.h"
#include "job/staging.h"
#include "store/store.h"

enum { PS_PARKED_MAX = 16 };

struct ps_server_client {
    bool is_connected;
    struct ps_draft *draft;
    struct ps_message *parked; /* [PS_PARKED_MAX]: pulls that wait for their version */
    size_t parked_count;
};

struct ps_server {
    struct ps_port port;
    struct ps_crew crew;
    struct ps_tether tether;
    struct ps_server_client *clients; /* by peer */
    size_t client_capacity;

    /* While workers keep it busy, a pull at leisure needs credit, which their requests earn. */
    double now_ms, busy_at_ms;
    unsigned leisure_credit;
    bool is_leisure_parked;

    /* Of the generation; store is NULL while there is none. */
    struct ps_store *store;
    struct ps_staging *staging;
    struct ps_job job;
    uint64_t generation, version;
    struct ps_slice slice;
    bool is_first, has_started;
    float *foreseen;           /* room for one message's */
    uint8_t *narrowed;         /* likewise */
    struct ps_addend *addends; /* room for one step's */

    /* An update is carried out as its floats are pulled, so that the first leave at once, and each
     * while it is in cache. */
    bool is_updating;
    size_t updated_end;
    struct ps_draft *applied; /* async: its gradient */
};

/* Takes a tick, or a client's input. It fails only for lack of memory. A peer that misbehaves is
 * closed. */
PS_MUST_CHECK int ps_server_serve(struct ps_server *server, const struct ps_input *input,
                                  struct ps_error *err);

/* Answers the parked pulls that can be answered now. */
void ps_server_unpark(struct ps_server *server);

void ps_server_close_clients(struct ps_server *server);

/* server_update.c */

/* Takes the store to its next version. Without addends, only the number changes. */
PS_MUST_CHECK int ps_server_begin_update(struct ps_server *server, size_t addend_count, float scale,
                                         double rate_factor, struct ps_error *err);

/* Async: applies a new batch's draft, which it takes over, or skips the batch if that is NULL. */
PS_MUST_CHECK int ps_server_apply_batch(struct ps_server *server, uint64_t batch,
                                        struct ps_draft *draft, double rate_factor,
                                        struct ps_error *err);

/* Carries the update out, at least below that float. */
void ps_server_update_to(struct ps_server *server, size_t end);

/* Must come before anything but a pull touches the store or the drafts. */
void ps_server_finish_update(struct ps_server *server);
