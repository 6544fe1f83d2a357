/* The interface between the roles' state machines and the network.
 *
 * A state machine makes no system call and reads no clock: it takes inputs, and sends through a
 * transport. So the same code runs over TCP and, in tests, over a simulated network. A transport
 * belongs to one thread. */
#pragma once

#include "base/address.h"
#include "proto/message.h"

/* A connection. Numbers are small, and used again once closed by either side. */
typedef uint32_t ps_peer;

/* No call blocks, or feeds an input back before it returns. */
struct ps_transport {
    void *context;
    /* PS_INPUT_OPENED or PS_INPUT_CLOSED follows. */
    int (*dial)(void *context, const char *address, enum ps_service service, ps_peer *peer,
                struct ps_error *err);
    void (*send)(void *context, ps_peer peer, const struct ps_message *message);
    /* The peer gives no more input. */
    void (*close)(void *context, ps_peer peer);
    /* Ends the borrowing of the bodies that were sent as is_body_stable. It may be NULL. */
    void (*flush)(void *context);
};

/* Returns where the body of an arriving message should be decrypted to, so that it need not be
 * copied, or NULL. Of the body only the size is known yet, and the message may never arrive. The
 * function changes nothing, and several threads may call it at once for different peers. */
typedef void *ps_body_target(void *context, ps_peer peer, const struct ps_message *message);

enum { PS_TICK_MS = 50 };

enum ps_input_kind {
    PS_INPUT_TICK, /* about every PS_TICK_MS, and once at the start */
    PS_INPUT_OPENED,
    PS_INPUT_MESSAGE, /* also the first input from a peer that dialed us */
    PS_INPUT_CLOSED,
};

struct ps_input {
    enum ps_input_kind kind;
    double now_ms;
    ps_peer peer;
    const char *address; /* the peer's */
    struct ps_message message;
    const struct ps_error *cause; /* why it closed */
};

static inline void ps_transport_send(const struct ps_transport *transport, ps_peer peer,
                                     struct ps_message message)
{
    transport->send(transport->context, peer, &message);
}

static inline void ps_transport_close(const struct ps_transport *transport, ps_peer peer)
{
    transport->close(transport->context, peer);
}

/* A refusal blames the task's data. If the data's source is merely unreachable, the connection is
 * closed instead, and the worker tries again. */
static inline void ps_transport_refuse_fetch(const struct ps_transport *transport, ps_peer peer,
                                             const struct ps_error *cause)
{
    if (cause->kind == PS_ERROR_TIMEOUT)
        ps_transport_close(transport, peer);
    else
        ps_transport_send(transport, peer, ps_refusal(cause->text));
}

static inline void ps_transport_flush(const struct ps_transport *transport)
{
    if (transport->flush)
        transport->flush(transport->context);
}

/* How a role ended. */
struct ps_outcome {
    enum ps_outcome_kind {
        PS_RUNNING,
        PS_JOB_DONE,
        PS_JOB_FAILED, /* server 0 said so, and reports it itself */
        PS_ROLE_FAILED,
        PS_ROLE_STOPPED,
        PS_ROLE_FAULTED, /* a failure that a new process on this machine may not have */
    } kind;
    int signal_number; /* that stopped it */
    struct ps_error error;
};

/* The message for a worker that is alive and makes no progress. It takes the seconds. */
#define PS_HUNG_FORMAT "a batch has not ended after %g s (--task-timeout)"

/* Tells a role that the job is over. failure is NULL if the job is done, and is borrowed. */
static inline struct ps_message ps_end_message(const struct ps_error *failure)
{
    if (!failure)
        return (struct ps_message){PS_MSG_END, .end.outcome = PS_END_DONE};
    bool is_transient = ps_exit_status(failure) == PS_EXIT_UNAVAILABLE;
    return (struct ps_message){PS_MSG_END,
                               .end = {.outcome = is_transient ? PS_END_GAVE_UP : PS_END_FAILED,
                                       .reason = ps_text_span(failure->text)}};
}
