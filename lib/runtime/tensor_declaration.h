/* How a job without --model learns its tensors: its first worker, a program on the C API, sends
 * them with their initial values, as a checkpoint of version 0. Server 0 keeps that file until the
 * job has a checkpoint of its own. Both ends are here, and each belongs to one thread. */
#pragma once

#include "os/dirfd_path.h"
#include "rpc/blocking_client.h"
#include "runtime/role_process.h"

#define PS_DECLARATION_FILE "declared"

/* Server 0's end, without its loop. Starts zeroed but for its first four members. */
struct ps_declaration_receiver {
    const struct ps_transport *transport;
    struct ps_dirfd_path run;
    double wait_ms, heard_at_ms;
    bool is_open, is_done;
    ps_peer sender;
    struct ps_replacement output;
    uint64_t size;
};

/* Call it with each input, until it fails or the receiver is done. */
PS_MUST_CHECK int ps_declaration_receiver_step(struct ps_declaration_receiver *receiver,
                                               const struct ps_input *input, struct ps_error *err);

/* Deletes an unfinished file. */
void ps_declaration_receiver_discard(struct ps_declaration_receiver *receiver);

/* On server 0, before the coordinator runs. Returns once the file is there, and leaves no peer
 * connected. If the process gets a stop_signal first, it fails without a message. */
PS_MUST_CHECK int ps_declaration_await(struct ps_role_process *process, struct ps_dirfd_path run,
                                       double wait_ms, struct ps_error *err);

/* The worker's end. Returns once server 0 has a job. `write` makes the checkpoint, and is called
 * only if server 0 needs it. */
PS_MUST_CHECK int ps_declaration_offer(struct ps_blocking_client *client, double wait_ms,
                                       int (*write)(void *context, const struct ps_file *file,
                                                    struct ps_error *err),
                                       void *context, struct ps_error *err);
