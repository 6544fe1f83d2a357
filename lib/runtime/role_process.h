/* What the process of every role has: a TCP port, signal handling, a name, and status reports to a
 * service manager such as systemd. It belongs to the process's main thread. */
#pragma once

#include "base/log.h"
#include "os/systemd_notify.h"
#include "rpc/tcp_transport.h"

enum { PS_ROLE_PROCESS_NAME_SIZE = 80 };

/* "host/pid", by which a job knows this process. */
void ps_role_process_name(char name[PS_ROLE_PROCESS_NAME_SIZE]);

/* It must not move. */
struct ps_role_process {
    struct ps_tcp_transport tcp;
    const struct ps_shared_key *key;
    const struct ps_log *log; /* given_log, or a relay that also reports notes as the status */
    const struct ps_log *given_log;
    struct ps_log relay;
    struct ps_notifier *notifier; /* or NULL */
    int signals;
    int stop_signal; /* that the last ps_role_process_next took, or 0 */
    char name[PS_ROLE_PROCESS_NAME_SIZE];
    struct ps_address bound;              /* if it listens */
    double refused_at_ms, refusal_credit; /* a token bucket for log messages */
    enum ps_seal wanted_seal;             /* until a peer has been found to want another */
};

/* Close the process even if this fails. listen may be NULL. */
PS_MUST_CHECK int ps_role_process_open(struct ps_role_process *process,
                                       const struct ps_shared_key *key, const struct ps_log *log,
                                       const char *listen, struct ps_error *err);

/* Makes signals wake the port, writes the address to address_file unless that is NULL, and reports
 * the process as ready. Call it before any thread starts. */
PS_MUST_CHECK int ps_role_process_begin(struct ps_role_process *process, const char *address_file,
                                        struct ps_error *err);

/* Flushes the messages that were sent. */
void ps_role_process_close(struct ps_role_process *process);

/* Waits for the next event, and returns whether it is an input. If not, the port was woken, perhaps
 * by a stop_signal, or has refused a peer, and only the input's time is meaningful. Logs refusals,
 * and warns once if a peer that we dialled will not do without encryption. */
bool ps_role_process_next(struct ps_role_process *process, struct ps_input *input);
/* The same for an event that the caller has got from the process's transport. */
bool ps_role_process_take(struct ps_role_process *process, enum ps_tcp_transport_event event,
                          const struct ps_input *input);

/* Logs a refusal and returns true, unless refused peers are flooding the log. */
bool ps_role_process_log_refusal(struct ps_role_process *process, const struct ps_input *input);

/* Where a listening address can be reached from its own machine. */
struct ps_address ps_role_process_local_address(const char *bound);
