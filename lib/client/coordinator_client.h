/* A worker's or a server's connection to the coordinator. The client joins, sends heartbeats, and
 * after any loss reconnects with a back-off, until the job ends or --wait expires.
 *
 * It is a state machine that belongs to one thread, and does its I/O through a transport. */
#pragma once

#include "base/log.h"
#include "job/job.h"
#include "proto/heartbeat_stats.h"
#include "proto/transport.h"

/* The texts are borrowed. */
struct ps_coordinator_client_config {
    const char *address; /* of server 0 */
    enum ps_role role;
    const char *name, *detail; /* the text and the body of PS_MSG_JOIN */
    double wait_ms;
    const struct ps_log *log;
    bool has_bf16;
    bool wants_final_pull; /* a task in which to pull the final state */
};

struct ps_coordinator_client {
    const struct ps_transport *transport;
    struct ps_coordinator_client_config config;
    enum {
        PS_COORDINATOR_CLIENT_DOWN,
        PS_COORDINATOR_CLIENT_OPENING,
        PS_COORDINATOR_CLIENT_UP,
        PS_COORDINATOR_CLIENT_LEAVING
    } state;
    ps_peer peer;
    bool is_held;    /* the owner is not ready to join again */
    bool is_failing; /* the client has left, and has had no job since */
    int stop_signal; /* once the role is retiring */
    double ping_ms, timeout_ms, backoff_ms;
    double lost_at_ms; /* NaN while all is well */
    double retry_at_ms, heard_at_ms, pinged_at_ms;
    struct ps_error cause; /* of the last loss */
    struct ps_error logged_cause;
    struct ps_outcome ending;

    /* Optional. Fills in each heartbeat's statistics, which start as zeros. */
    void (*measure)(void *owner, uint64_t *stats);
    void *owner;
};

enum ps_coordinator_client_event {
    PS_COORDINATOR_CLIENT_OTHER, /* the owner must handle the input too, or instead */
    PS_COORDINATOR_CLIENT_QUIET,
    PS_COORDINATOR_CLIENT_MESSAGE, /* from the coordinator, for the owner */
    PS_COORDINATOR_CLIENT_LOST,    /* the role's task or slice is void */
};

void ps_coordinator_client_start(struct ps_coordinator_client *client,
                                 const struct ps_transport *transport,
                                 struct ps_coordinator_client_config config);

/* Afterwards, client->ending may show that the role has ended. */
enum ps_coordinator_client_event ps_coordinator_client_step(struct ps_coordinator_client *client,
                                                            const struct ps_input *input);

/* The role has been admitted to that job, whose timeouts apply from here on. */
void ps_coordinator_client_set_job(struct ps_coordinator_client *client, const struct ps_job *job);

void ps_coordinator_client_send(const struct ps_coordinator_client *client,
                                struct ps_message message);

/* Leaves, to join again; or for good, unless the cause is PS_ERROR_PASSING. */
void ps_coordinator_client_leave(struct ps_coordinator_client *client, double now_ms,
                                 const struct ps_error *cause);

/* The role got a stop signal. The coordinator may first need the role for a last checkpoint, so
 * the role works on until the coordinator closes the connection, or a SIGINT follows. */
void ps_coordinator_client_retire(struct ps_coordinator_client *client, int signal_number);
