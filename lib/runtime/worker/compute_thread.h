/* The thread of a worker that computes its tasks, while another talks.
 *
 * It starts on a task while the weights are still arriving, offers the gradient while the backward
 * pass still runs, and gathers the likely next batch while the gradient leaves. */
#pragma once

#include "executor/executor.h"
#include "net/key.h"
#include "runtime/worker/task_channel.h"
#include "runtime/worker/watchdog.h"

/* All is borrowed. */
struct ps_compute_thread_config {
    struct ps_device device;
    const struct ps_key *key;
    const char *address; /* of server 0, for data that is not here */
    bool is_side_car, has_bf16;

    /* Called on its thread, when there is a result or more of the gradient, or it needs rows. */
    void (*wake)(void *context);
    void *context;

    struct ps_watchdog *watchdog; /* it is armed for each batch */
};

struct ps_compute_thread;

PS_MUST_CHECK struct ps_compute_thread *
ps_compute_thread_new(struct ps_compute_thread_config config, struct ps_error *err);

/* Gives up a running task, and ends the thread. The job is let go of afterwards, as ever. */
void ps_compute_thread_stop(struct ps_compute_thread *computer);
void ps_compute_thread_free(struct ps_compute_thread *computer);

struct ps_task_channel *ps_compute_thread_task_channel(struct ps_compute_thread *computer);

/* For the profile: the last gradient has left. */
void ps_compute_thread_note_pushed(struct ps_compute_thread *computer);
