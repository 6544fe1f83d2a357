/* The restart policy of a job: when its processes are started, restarted and stopped.
 *
 * The supervisor does not know where processes run. The local launcher and the SSH launcher supply
 * that through callbacks, so both tolerate the same faults. It belongs to the main thread. */
#pragma once

#include "launch/host_assignment.h"

/* `child` is a position in the assignment. */
struct ps_supervisor_callbacks {
    void *context;
    int (*start)(void *context, size_t child, struct ps_error *err);
    void (*signal)(void *context, size_t child, int signal_number);
    /* Blocks until the deadline, until the descriptor is readable, or until there are events. */
    void (*await)(void *context, int descriptor, double deadline_ms);
    /* Passes the events to the ps_supervisor_on functions. A failure stops the job. */
    int (*collect)(void *context, struct ps_error *err);
};

enum ps_supervisor_phase {
    PS_SUPERVISOR_RUNNING,
    PS_SUPERVISOR_STOPPING,   /* server 0 has had SIGTERM, and saves a checkpoint */
    PS_SUPERVISOR_DRAINING,   /* server 0 has exited, and the others should follow */
    PS_SUPERVISOR_TERMINATED, /* all have had SIGTERM */
    PS_SUPERVISOR_KILLED,     /* all have had SIGKILL */
};

struct ps_supervisor {
    /* The launcher sets these, and zeroes the rest. */
    const struct ps_deployment *deployment;
    struct ps_supervisor_callbacks callbacks;
    struct ps_host_assignment assignment;
    bool reads_pipe; /* then server 0 cannot be restarted */

    size_t running_count, restart_count;
    struct ps_address address; /* of server 0; empty until it listens */
    enum ps_supervisor_phase phase;
    double deadline_ms; /* of the phase */
    int status;         /* the job's exit status; the first reason to stop sets it */
    bool was_signalled;
};

/* Takes over the signals, and returns when no child runs: with the job's exit status, or -1. */
PS_MUST_CHECK int ps_supervisor_run(struct ps_supervisor *supervisor, struct ps_error *err);

/* For `start`: adds a child's options, without the key and the addresses. */
void ps_supervisor_add_options(struct ps_command *command, const struct ps_supervisor *supervisor,
                               const struct ps_child *child, size_t core_count);

/* Server 0 listens at the address, so the other children can start. */
PS_MUST_CHECK int ps_supervisor_on_address(struct ps_supervisor *supervisor, const char *address,
                                           struct ps_error *err);

/* `where` is for messages: " on node1", or empty. */
PS_MUST_CHECK int ps_supervisor_on_exit(struct ps_supervisor *supervisor, size_t child,
                                        int wait_status, const char *where, struct ps_error *err);

/* Counts and logs a restart after the described fault, or fails if no restart is allowed. */
PS_MUST_CHECK int ps_supervisor_allow_restart(struct ps_supervisor *supervisor, const char *fault,
                                              bool is_of_first_server, struct ps_error *err);
