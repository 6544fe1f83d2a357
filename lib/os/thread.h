/* Threads, and asynchronous tasks, with which an event loop runs blocking work on another
 * thread. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

/* Starts zeroed, and must not move while it runs. */
struct ps_thread {
    pthread_t handle;
    void (*run)(void *context);
    void *context;
};

PS_MUST_CHECK int ps_thread_start(struct ps_thread *thread, void (*run)(void *context),
                                  void *context, struct ps_error *err);

/* Does nothing if the thread was never started. */
void ps_thread_join(struct ps_thread *thread);

/* Permanently lowers the calling thread's priority, for background work. */
void ps_thread_lower_priority(void);

/* One function that runs on its own thread each time that it is started. Starts zeroed. From
 * ps_async_task_start until ps_async_task_poll returns true, the data that `run` touches belongs to
 * the task's thread. */
struct ps_async_task {
    struct ps_thread thread;
    sem_t started;
    atomic_bool is_done, is_closing;
    void (*run)(void *context);
    void (*notify)(void *context); /* called on the task's thread when `run` has returned */
    void *context;
};

PS_MUST_CHECK int ps_async_task_open(struct ps_async_task *task, void (*run)(void *context),
                                     void (*notify)(void *context), void *context,
                                     struct ps_error *err);
void ps_async_task_start(struct ps_async_task *task);
/* Returns true once for each run that has finished. */
bool ps_async_task_poll(struct ps_async_task *task);

/* Waits for a running task to finish, and ends the thread. */
void ps_async_task_close(struct ps_async_task *task);

/* For a thread that computes for long. When it wakes, it then lets the thread that woke it go on,
 * which often has messages to send that other processes wait for. */
void ps_thread_mark_as_batch(void);
