/* Server 0's side of rpc/checkpoint_pull.h: it asks the coordinator for a save, and streams that
 * checkpoint.
 *
 * A thread for each pull fills a pipe, so the depot never waits for a disk or a slow reader. */
#pragma once

#include "coordinator/coordinator.h"
#include "os/location.h"
#include "os/thread.h"
#include "rpc/tcp_port.h"

enum { PS_PULLS_MAX = 16 };

struct ps_pull {
    bool is_open;
    ps_peer peer;
    uint64_t start;   /* in which it asked for a save; 0 before that */
    uint64_t version; /* the oldest that will do */
    uint64_t size;    /* sent so far */

    struct ps_location run;
    struct ps_thread thread;
    struct ps_file spout, inlet;
    atomic_bool has_failed;
    struct ps_error failure;
};

/* Starts zeroed, and must not move. */
struct ps_checkpoint_service {
    struct ps_location run; /* set before the job runs */
    _Atomic uint64_t start_count, version, saved_version;
    atomic_bool wants_save;

    struct ps_pull pulls[PS_PULLS_MAX];
    struct ps_buffer piece;
};

/* These two are for the coordinator's thread. */
void ps_checkpoint_service_note(struct ps_checkpoint_service *checkpoint_service,
                                const struct ps_event *event);
void ps_checkpoint_service_steer(struct ps_checkpoint_service *checkpoint_service,
                                 struct ps_coordinator *coordinator);

/* The rest are for the depot's. It wakes the coordinator's loop when there is need to steer. */
void ps_checkpoint_service_answer(struct ps_checkpoint_service *checkpoint_service,
                                  const struct ps_port *port, const struct ps_input *request,
                                  struct ps_loop *coordinator);
void ps_checkpoint_service_forget(struct ps_checkpoint_service *checkpoint_service, ps_peer peer);
void ps_checkpoint_service_free(struct ps_checkpoint_service *checkpoint_service);
