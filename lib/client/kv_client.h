/* The parameter-server client: pulls, pushes and embedding lookups across all servers. It splits
 * each into one server's pieces, and keeps a few pieces in flight on every connection.
 *
 * A pull goes from the first float up, as the forward pass reads the weights, and a push from the
 * last float down, as the backward pass writes the gradient. Either starts only while neither is
 * under way, except for the pull that comes with the end of a push. One lookup may run beside them,
 * even for another batch. A client belongs to one thread, and does its I/O through a transport. */
#pragma once

#include "client/sparse_batch.h"
#include "proto/transport.h"

/* One generation's servers. An address is completed by that of server 0, as ps_address_complete
 * does. */
struct ps_cluster {
    uint64_t generation;
    size_t server_count;
    const struct ps_address *addresses;
};

enum ps_kv_client_event {
    PS_KV_CLIENT_BROKEN = -1, /* the connections are closed */
    PS_KV_CLIENT_PENDING,
    PS_KV_CLIENT_DONE,    /* the client has just become idle */
    PS_KV_CLIENT_REFUSED, /* likewise, but a server refused; the error says why */
};

/* Starts zeroed. */
struct ps_kv_client {
    const struct ps_transport *transport;
    uint64_t generation;
    struct ps_kv_server *servers;
    size_t server_count;
    double timeout_ms, heard_at_ms;
    uint8_t *bf16_buffer; /* for one piece */

    /* The last pull, push and lookup. `first` is the float that `into` or `from` starts with. */
    struct {
        struct ps_msg_pull request;
        float *into;
        size_t first;
        bool is_refused;
    } pull;
    struct {
        struct ps_message piece; /* a PUSH or a LOAD, without its offset and body */
        uint64_t pulled_version;
        const float *from;
        size_t first;
        struct ps_sparse_batch *rows;
        bool is_deferred, is_refused;
    } push;
    struct {
        struct ps_msg_lookup request;
        struct ps_sparse_batch *rows;
        uint64_t oldest_version, newest_version; /* that any reply was read at */
        uint64_t first_server_version;           /* the oldest of server 0's */
        bool is_refused;
    } lookup;
    size_t offered;      /* the push may send the floats from this one on */
    size_t ending_count; /* the push may end on this many servers */
    uint64_t version;    /* of server 0's first values */
    uint64_t staleness;  /* in server 0's last PS_MSG_ACK */
    struct ps_error refusal;
    struct ps_message answer; /* to ps_kv_client_ask; valid until the next input */
};

/* Starts to connect. float_count is the size of the whole vector. */
PS_MUST_CHECK int ps_kv_client_open(struct ps_kv_client *kv, const struct ps_transport *transport,
                                    const struct ps_cluster *cluster, const char *first_address,
                                    size_t float_count, double timeout_ms, struct ps_error *err);
void ps_kv_client_close(struct ps_kv_client *kv);

/* The request's offset and count are ignored. The range must not be empty. */
void ps_kv_client_pull(struct ps_kv_client *kv, struct ps_msg_pull request, struct ps_slice range,
                       float *into);

/* Restores a range of a vector, before the generation starts. Sending begins at once. */
void ps_kv_client_load(struct ps_kv_client *kv, size_t vector, struct ps_slice range,
                       const float *from);

/* Begins to push a gradient, which waits for ps_kv_client_offer and ps_kv_client_end_push. */
void ps_kv_client_push(struct ps_kv_client *kv, struct ps_msg_push request, uint64_t pulled_version,
                       const float *gradient);

/* Leaves the dense gradient out of a push that has just begun: it will be in a later push's sum. */
void ps_kv_client_defer_dense(struct ps_kv_client *kv);

/* The floats from `first` on are ready to be pushed. */
void ps_kv_client_offer(struct ps_kv_client *kv, size_t first);

/* Adds the embedding rows' gradient to the push. It is sent with the next offer, or the end. */
void ps_kv_client_add_rows(struct ps_kv_client *kv, struct ps_sparse_batch *sparse_batch);

/* The whole gradient is ready. In async mode server 0 decides whether it is too stale, so the
 * others get their PUSH_END only once server 0 has accepted it. Given `into`, the same messages
 * pull the latest weights, extrapolated by look_ahead steps. */
void ps_kv_client_end_push(struct ps_kv_client *kv, bool is_async, float *into, double look_ahead);

/* Gets the batch's rows of all tables. It goes behind a pull, and behind a push that has ended. No
 * other lookup may be under way. */
void ps_kv_client_look_up(struct ps_kv_client *kv, struct ps_msg_lookup request,
                          struct ps_sparse_batch *sparse_batch);

/* Sends one server a request that gets one reply. */
void ps_kv_client_ask(struct ps_kv_client *kv, size_t server, struct ps_message request);

/* Sends no more of the push. */
void ps_kv_client_drop_push(struct ps_kv_client *kv);

/* What was refused is under way until the replies to its other pieces have come. */
bool ps_kv_client_is_pushing(const struct ps_kv_client *kv);
bool ps_kv_client_is_pulling(const struct ps_kv_client *kv);
bool ps_kv_client_is_looking_up(const struct ps_kv_client *kv);
bool ps_kv_client_is_idle(const struct ps_kv_client *kv);

/* The floats of the pull below this one have arrived; SIZE_MAX once all have. */
size_t ps_kv_client_pulled_end(const struct ps_kv_client *kv);

/* As ps_body_target. */
void *ps_kv_client_body_target(const struct ps_kv_client *kv, ps_peer peer,
                               const struct ps_message *message);

/* Takes any input, and ignores those of other peers. */
enum ps_kv_client_event ps_kv_client_step(struct ps_kv_client *kv, const struct ps_input *input,
                                          struct ps_error *err);
