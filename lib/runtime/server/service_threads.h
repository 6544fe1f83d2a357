/* The two services of server 0 that have their own thread and connections, so that a lease never
 * queues behind tensors or data: its store, and the depot that hands out chunks and pulls. */
#pragma once

#include "data/dataset.h"
#include "os/thread.h"
#include "runtime/role_process.h"
#include "runtime/server/checkpoint_service.h"
#include "runtime/server/host.h"

/* Starts zeroed, and must not move. */
struct ps_service_threads {
    struct ps_role_process *station;
    struct ps_dataset *const *data; /* [PS_DATA_SET_COUNT]; the depot alone reads their chunks */
    struct ps_address address;
    struct ps_tcp_port store_wire, depot_wire;
    struct ps_server_host shop;
    struct ps_checkpoint_service checkpoint_service;
    struct ps_thread store_thread, depot_thread;
    atomic_bool is_closing, has_store_failed;
};

/* Whether it fails or not, they must be stopped, and be freed after the station is closed. */
PS_MUST_CHECK int ps_service_threads_start(struct ps_service_threads *service_threads,
                                           struct ps_role_process *station,
                                           const struct ps_key *key, struct ps_dataset *const *data,
                                           size_t thread_count, struct ps_error *err);

/* What the depot's thread does with each input. It answers through depot_wire's port. */
void ps_service_threads_step_depot(struct ps_service_threads *service_threads,
                                   const struct ps_input *input);

/* Why the store gave up, or NULL. It wakes the station when it does. */
const struct ps_error *ps_service_threads_failure(const struct ps_service_threads *service_threads);

void ps_service_threads_stop(struct ps_service_threads *service_threads);
void ps_service_threads_free(struct ps_service_threads *service_threads);
