/* When a job's processes are started, started again and stopped, wherever they run. */
#pragma once

#include "base/address.h"
#include "launch/local_launcher.h"
#include "proto/message.h"

struct ps_child {
    enum ps_role role;
    size_t index; /* among the servers, or among its role */
    bool is_running;
};

/* Children are known by their position. */
struct ps_supervisor_callbacks {
    void *context;
    int (*start)(void *context, size_t child, struct ps_error *err);
    void (*signal)(void *context, size_t child, int signal_number);
    /* Returns by the deadline, and once the descriptor is readable or there is news to collect. */
    void (*await)(void *context, int descriptor, double deadline_ms);
    /* Passes the news to the ps_supervisor_take functions. A failure stops the job. */
    int (*collect)(void *context, struct ps_error *err);
};

/* The first three are the caller's to set, and the rest starts zeroed. */
struct ps_supervisor {
    const struct ps_local_config *config;
    struct ps_supervisor_callbacks host;
    bool reads_pipe;

    struct ps_child *children; /* server 0 first, then the other servers */
    size_t child_count, running_count, restart_count;
    struct ps_address address; /* of server 0, or empty before it listens */
    enum { PS_SUPERVISING, PS_STOPPING, PS_LEAVING, PS_TERMINATED, PS_KILLED } phase;
    double deadline_ms;
    int status; /* the first reason to end sets it */
    bool was_signalled;
};

/* counts is by role. */
PS_MUST_CHECK int ps_children_list(struct ps_child **children, size_t *child_count,
                                   struct ps_arena *arena, const size_t *counts,
                                   struct ps_error *err);

/* Takes the signals over, and returns when no child runs: the exit status for the job, or -1. */
PS_MUST_CHECK int ps_supervisor_run(struct ps_supervisor *supervisor, struct ps_error *err);

/* Server 0 listens, so the others can start. */
PS_MUST_CHECK int ps_supervisor_take_address(struct ps_supervisor *supervisor, const char *address,
                                             struct ps_error *err);

/* place is such as " on node1", or empty. */
PS_MUST_CHECK int ps_supervisor_take_exit(struct ps_supervisor *supervisor, size_t child,
                                          int wait_status, const char *place, struct ps_error *err);

/* Counts a restart after the loss that the words describe, or fails if there must be none. */
PS_MUST_CHECK int ps_supervisor_allow_restart(struct ps_supervisor *supervisor, const char *loss,
                                              bool is_of_first_server, struct ps_error *err);
