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
void ps_thread_stand_back(void);

/* One function that runs on its own thread each time that it is started. Starts zeroed. From
 * ps_errand_begin until ps_errand_collect returns true, the data that `run` touches belongs to the
 * task's thread. */
struct ps_errand {
    struct ps_thread thread;
    sem_t started;
    atomic_bool is_done, is_closing;
    void (*run)(void *context);
    void (*notify)(void *context); /* called on the task's thread when `run` has returned */
    void *context;
};

PS_MUST_CHECK int ps_errand_open(struct ps_errand *task, void (*run)(void *context),
                                 void (*notify)(void *context), void *context,
                                 struct ps_error *err);
void ps_errand_begin(struct ps_errand *task);
/* Returns true once for each run that has finished. */
bool ps_errand_collect(struct ps_errand *task);

/* Waits for a running task to finish, and ends the thread. */
void ps_errand_close(struct ps_errand *task);
