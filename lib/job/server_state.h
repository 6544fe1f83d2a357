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
    struct ps_addend *addends; /* room for one step's */
};

/* Takes a tick, or a client's input. It fails only for lack of memory. A peer that misbehaves is
 * closed. */
PS_MUST_CHECK int ps_server_serve(struct ps_server *server, const struct ps_input *input,
                                  struct ps_error *err);

/* Answers the parked pulls that can be answered now. */
void ps_server_unpark(struct ps_server *server);

void ps_server_close_clients(struct ps_server *server);

/* Takes the store to its next version. Without addends, only the number changes. */
PS_MUST_CHECK int ps_server_apply(struct ps_server *server, size_t addend_count, float scale,
                                  double rate_factor, struct ps_error *err);
