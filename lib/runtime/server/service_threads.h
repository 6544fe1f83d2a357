/* The two services of server 0 that have their own thread and connections, so that a lease never
 * queues behind tensors or data: its store, and the depot that hands out chunks and pulls. */
#pragma once

#include "data/dataset.h"
#include "os/thread.h"
#include "runtime/role_process.h"
#include "runtime/server/checkpoint_service.h"
#include "runtime/server/host.h"

/* Starts zeroed, and must not move. */
struct ps_lodgers {
    struct ps_station *station;
    struct ps_dataset *const *data; /* [PS_DATA_SET_COUNT]; the depot alone reads their chunks */
    struct ps_address address;
    struct ps_wire store_wire, depot_wire;
    struct ps_shop shop;
    struct ps_handout handout;
    struct ps_thread store_thread, depot_thread;
    atomic_bool is_closing, has_store_failed;
};

/* Whether it fails or not, they must be stopped, and be freed after the station is closed. */
PS_MUST_CHECK int ps_lodgers_start(struct ps_lodgers *lodgers, struct ps_station *station,
                                   const struct ps_key *key, struct ps_dataset *const *data,
                                   size_t thread_count, struct ps_error *err);

/* What the depot's thread does with each input. It answers through depot_wire's port. */
void ps_lodgers_step_depot(struct ps_lodgers *lodgers, const struct ps_input *input);

/* Why the store gave up, or NULL. It wakes the station when it does. */
const struct ps_error *ps_lodgers_failure(const struct ps_lodgers *lodgers);

void ps_lodgers_stop(struct ps_lodgers *lodgers);
void ps_lodgers_free(struct ps_lodgers *lodgers);
