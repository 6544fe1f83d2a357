/* Answers fetches of data chunks, for workers that cannot see the shards. Server 0, ps-eval and
 * `ps-shard serve` all use it, and each adds its own requests, such as for a checkpoint's bytes.
 *
 * The service can run on a thread with its own connections, so that a heartbeat never queues behind
 * a slow disk. That thread alone then reads the chunks and runs the callbacks. */
#pragma once

#include "data/dataset.h"
#include "os/thread.h"
#include "runtime/role_process.h"

/* Starts zeroed but for the data and the callbacks, which are borrowed, and must not move. */
struct ps_data_service {
    struct ps_dataset *data[PS_DATA_SET_COUNT]; /* NULL where there is none */
    void *context;
    /* Answers any request but PS_MSG_FETCH_CHUNK, in a reply that starts as an empty PS_MSG_DATA.
     * Returns 1 to send the reply, 0 to hang up, or -1 to refuse. */
    int (*answer)(void *context, const struct ps_input *request, struct ps_message *reply,
                  struct ps_error *err);
    /* The peer has gone, or was refused. May be NULL. */
    void (*forget)(void *context, ps_peer peer);

    struct ps_tcp_transport tcp;
    struct ps_thread thread;
    atomic_bool is_closing;
};

/* Handles one input, and answers through the port. For an owner that runs the loop itself. */
void ps_data_service_step(const struct ps_data_service *service,
                          const struct ps_transport *transport, const struct ps_input *input);

/* Starts the thread, which takes over the process's connections for PS_SERVICE_DATA. Even if this
 * fails, close the service, and then the process. */
PS_MUST_CHECK int ps_data_service_start(struct ps_data_service *service,
                                        struct ps_role_process *process, struct ps_error *err);
void ps_data_service_close(struct ps_data_service *service, struct ps_role_process *process);
