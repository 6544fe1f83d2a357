/* Server 0's side of rpc/checkpoint_pull.h: asks the coordinator for a save, and then streams that
 * checkpoint to the client.
 *
 * It runs as the callbacks of server 0's data service (runtime/data_service.h). A thread for each
 * download fills a pipe, so that the service never waits for a disk or a slow client. */
#pragma once

#include "coordinator/coordinator.h"
#include "os/dirfd_path.h"
#include "os/thread.h"
#include "rpc/tcp_transport.h"

enum { PS_DOWNLOADS_MAX = 16 };

struct ps_checkpoint_download {
    bool is_open;
    ps_peer peer;
    uint64_t start;   /* the start_count at which a save was asked for; 0 before that */
    uint64_t version; /* the oldest that will do */
    uint64_t size;    /* sent so far */

    struct ps_dirfd_path run;
    struct ps_thread thread;
    struct ps_file read_end, write_end;
    atomic_bool has_failed;
    struct ps_error failure;
};

/* Starts zeroed, with `run` and `coordinator_loop` set before the job runs, and must not move. */
struct ps_checkpoint_service {
    struct ps_dirfd_path run;
    struct ps_loop *coordinator_loop; /* woken when wants_save is set */
    _Atomic uint64_t start_count, version, saved_version;
    atomic_bool wants_save; /* the coordinator's thread clears it, and asks for a checkpoint */

    struct ps_checkpoint_download downloads[PS_DOWNLOADS_MAX];
    struct ps_buffer piece;
};

/* For the coordinator's thread. */
void ps_checkpoint_service_note(struct ps_checkpoint_service *service,
                                const struct ps_job_event *event);

/* The data service's callbacks. A worker that offers its tensors is told that the job has them. */
int ps_checkpoint_service_answer(void *service, const struct ps_input *request,
                                 struct ps_message *reply, struct ps_error *err);
void ps_checkpoint_service_forget(void *service, ps_peer peer);

/* The data service must have stopped. */
void ps_checkpoint_service_free(struct ps_checkpoint_service *service);
