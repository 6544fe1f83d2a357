/* Pulls and pushes across all servers: it cuts a range of floats into each server's pieces, and
 * keeps a few of them in flight on every connection. One transfer runs at a time. */
#pragma once

#include "job/port.h"
#include "tensor/layout.h"

/* One generation's servers. An address is completed by that of server 0, as ps_address_complete
 * does. */
struct ps_cluster {
    uint64_t generation;
    size_t server_count;
    const struct ps_address *addresses;
};

enum ps_transfer_news {
    PS_TRANSFER_BROKEN = -1, /* the connections are closed */
    PS_TRANSFER_PENDING,
    PS_TRANSFER_DONE,    /* connecting, pulling or pushing */
    PS_TRANSFER_REFUSED, /* a server said no, and the error says why; all may go on */
};

/* Starts zeroed. */
struct ps_transfer {
    const struct ps_port *port;
    uint64_t generation;
    struct ps_leg *legs;
    size_t leg_count, busy_count;
    double patience_ms, heard_at_ms;

    struct ps_message request;
    size_t first; /* the float that `into` or `from` points to */
    float *into;
    const float *from;
    size_t end_first, end_end; /* the servers that get PS_PUSH_END */
    uint64_t version,
        staleness; /* as server 0 gave them: with its first values, and its last PS_ACK */
    bool is_refused;
    struct ps_error refusal;
};

/* Starts to connect. float_count is the size of the whole block. */
PS_MUST_CHECK int ps_transfer_open(struct ps_transfer *transfer, const struct ps_port *port,
                                   const struct ps_cluster *cluster, const char *first_address,
                                   size_t float_count, double patience_ms, struct ps_error *err);
void ps_transfer_close(struct ps_transfer *transfer);

/* request is a PS_PULL without its generation and range. The range must not be empty. */
void ps_transfer_pull(struct ps_transfer *transfer, struct ps_message request,
                      struct ps_slice range, float *into);

/* request is a PS_LOAD, or a PS_PUSH of the whole block. Then the first end_count servers get
 * PS_PUSH_END. */
void ps_transfer_push(struct ps_transfer *transfer, struct ps_message request,
                      struct ps_slice range, const float *from, size_t end_count);

/* Sends the last push's PS_PUSH_END to the remaining servers, of which there must be some. */
void ps_transfer_end_push(struct ps_transfer *transfer);

/* Takes any input, and passes over those of other peers. */
enum ps_transfer_news ps_transfer_step(struct ps_transfer *transfer, const struct ps_input *input,
                                       struct ps_error *err);
