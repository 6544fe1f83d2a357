/* Sends ps-eval's checkpoints to the workers that cannot see their files, as the `answer` callback
 * of a data service (runtime/data_service.h).
 *
 * The main thread adds and removes checkpoints while the service's thread reads them. A checkpoint
 * is copied to a scratch file, as one stream, when a worker first asks for it. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "proto/transport.h"

#include <pthread.h>
#include <sys/queue.h>

/* Starts zeroed, with an initialised lock, and must not move. */
struct ps_checkpoint_sender {
    pthread_mutex_t lock; /* of the list */
    LIST_HEAD(, ps_sent_checkpoint) checkpoints;
    struct ps_buffer piece;
};

/* The service's thread must have stopped. */
void ps_checkpoint_sender_close(struct ps_checkpoint_sender *sender);

/* Workers ask for the checkpoint by that id. Only the sender may read the checkpoint's contents,
 * until it is removed. */
PS_MUST_CHECK int ps_checkpoint_sender_add(struct ps_checkpoint_sender *sender,
                                           struct ps_checkpoint *checkpoint, uint64_t id,
                                           struct ps_error *err);
void ps_checkpoint_sender_remove(struct ps_checkpoint_sender *sender,
                                 const struct ps_checkpoint *checkpoint);

int ps_checkpoint_sender_answer(void *sender, const struct ps_input *request,
                                struct ps_message *reply, struct ps_error *err);
