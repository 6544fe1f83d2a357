/* Who is connected to the coordinator: joining, heartbeats, graceful retirement, and the assignment
 * of servers to slices. */
#pragma once

#include "coordinator/leases.h"
#include "coordinator/throughput.h"

/* A worker, a sidecar evaluator or a server. */
struct ps_cluster_member {
    ps_peer peer;
    uint64_t id; /* no other member ever has it */
    enum ps_role role;
    char name[96];            /* the role's noun, a space, and the name that it joined with */
    size_t noun_size;         /* with the space */
    struct ps_address detail; /* a server's address, or a worker's fingerprint */
    bool is_admitted;         /* it has been sent this generation's ASSIGN or WELCOME */
    bool is_ready;
    size_t server_number; /* of an admitted server */
    bool owes_answer;     /* a server, to a broadcast */
    bool wants_final_pull, was_sent_final_pull;
    double retired_at_ms; /* NaN unless it got a stop signal */
    uint64_t retired_version;

    struct ps_member_work work;
    struct ps_member_stats stats;
};

struct ps_membership {
    struct ps_cluster_member **members; /* by peer */
    size_t capacity, role_counts[PS_ROLE_COUNT], ready_worker_count;
    uint64_t last_id;
    double changed_at_ms; /* the start, or the last loss of a member */
    bool has_warned_of_workers, has_warned_of_precision;
    struct ps_buffer job_bytes;

    /* Of the current generation. */
    struct ps_cluster cluster;
    struct ps_cluster_member *servers[PS_SERVERS_MAX];
    struct ps_cluster_member *sidecar; /* the active one; others stand by */
    struct ps_address *addresses;
    struct ps_buffer welcome;
    size_t answers_owed;
    double final_pull_at_ms; /* NaN before the first FINAL_PULL */
};

static inline bool ps_role_is_server(enum ps_role role)
{
    return role == PS_ROLE_SERVER || role == PS_ROLE_CHIEF;
}

/* Takes the first message of a peer. */
void ps_membership_join(struct ps_coordinator *c, const struct ps_input *input);
void ps_membership_ready(struct ps_coordinator *c, struct ps_cluster_member *member);
void ps_membership_retire(struct ps_coordinator *c, struct ps_cluster_member *member);

/* Reports a fault, and forgets the member, whose connection is closed already. */
void ps_membership_lose(struct ps_coordinator *c, struct ps_cluster_member *member,
                        enum ps_departure departure, const char *reason);

/* Closes the member's connection, and forgets it without an event. */
void ps_membership_dismiss(struct ps_coordinator *c, struct ps_cluster_member *member);

/* Drops the members that are silent or hung, and lets retiring ones go when that is safe. */
void ps_membership_tick(struct ps_coordinator *c);

/* Whether some worker is ready and not retiring. */
bool ps_membership_has_active_worker(const struct ps_coordinator *c);

/* Begins a generation if there are enough servers. Returns whether it did. */
bool ps_membership_assign(struct ps_coordinator *c);
void ps_membership_welcome_all(struct ps_coordinator *c);

/* Dismisses the admitted workers and takes the servers' slices back, to gather the servers again
 * and go back to the last checkpoint. */
void ps_membership_end_generation(struct ps_coordinator *c);

/* Lets the workers that asked for it pull the final weights. Returns whether that is over. */
bool ps_membership_offer_final_pull(struct ps_coordinator *c);

void ps_membership_tell_servers(struct ps_coordinator *c, struct ps_message message);

/* Like ps_membership_tell_servers, and `answers_owed` counts down as the servers answer. */
void ps_membership_ask_servers(struct ps_coordinator *c, struct ps_message message);
