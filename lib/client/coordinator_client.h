/* A role's connection to the coordinator: it joins, pings, and after any loss joins anew, until the
 * job ends or the wait runs out. */
#pragma once

#include "base/log.h"
#include "job/job.h"
#include "proto/heartbeat_stats.h"
#include "proto/port.h"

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
    const struct ps_port *port;
    struct ps_coordinator_client_config config;
    enum {
        PS_COORDINATOR_CLIENT_DOWN,
        PS_COORDINATOR_CLIENT_OPENING,
        PS_COORDINATOR_CLIENT_UP,
        PS_COORDINATOR_CLIENT_LEAVING
    } state;
    ps_peer peer;
    bool is_held;    /* by its owner, who is not ready to join again */
    bool is_failing; /* it left by itself, and has not settled since */
    int stop_signal; /* once it is retiring */
    double ping_ms, timeout_ms, backoff_ms;
    double lost_at_ms; /* NaN while all is well */
    double retry_at_ms, heard_at_ms, pinged_at_ms;
    struct ps_error cause; /* of the last loss */
    struct ps_error logged_cause;
    struct ps_outcome ending;

    /* If its owner sets this, it fills in each ping's vitals, which start as zeros. */
    void (*measure)(void *owner, uint64_t *stats);
    void *owner;
};

enum ps_coordinator_client_event {
    PS_COORDINATOR_CLIENT_OTHER, /* the input is for someone else too, or instead */
    PS_COORDINATOR_CLIENT_QUIET,
    PS_COORDINATOR_CLIENT_MESSAGE, /* from the coordinator, for the owner */
    PS_COORDINATOR_CLIENT_LOST,    /* all that the coordinator has said is void */
};

void ps_coordinator_client_start(struct ps_coordinator_client *client, const struct ps_port *port,
                                 struct ps_coordinator_client_config config);

/* Afterwards, tether->ending may say that it is all over. */
enum ps_coordinator_client_event ps_coordinator_client_step(struct ps_coordinator_client *client,
                                                            const struct ps_input *input);

/* The role has its place in that job. */
void ps_coordinator_client_set_job(struct ps_coordinator_client *client, const struct ps_job *job);

void ps_coordinator_client_send(const struct ps_coordinator_client *client,
                                struct ps_message message);

/* Leaves, to join again; or for good, unless the cause is PS_ERROR_PASSING. */
void ps_coordinator_client_leave(struct ps_coordinator_client *client, double now_ms,
                                 const struct ps_error *cause);

/* A signal says to stop. The coordinator may first need this role for a last checkpoint, so it
 * works on until it is let go, or gets SIGINT on top. */
void ps_coordinator_client_retire(struct ps_coordinator_client *client, int signal_number);
