/* Threads, and a helper thread that runs one errand at a time for an event loop. */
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

/* Lowers the calling thread's priority for good, so that it runs on what others leave. */
void ps_thread_stand_back(void);

/* Starts zeroed. Between ps_errand_begin and a true ps_errand_collect, what `run` touches belongs
 * to the errand's thread. */
struct ps_errand {
    struct ps_thread thread;
    sem_t begun;
    atomic_bool is_done, is_closing;
    void (*run)(void *context);
    void (*notify)(void *context); /* called on the errand's thread when there is a result */
    void *context;
};

PS_MUST_CHECK int ps_errand_open(struct ps_errand *errand, void (*run)(void *context),
                                 void (*notify)(void *context), void *context,
                                 struct ps_error *err);
void ps_errand_begin(struct ps_errand *errand);
bool ps_errand_collect(struct ps_errand *errand);

/* Waits for a running errand to end. */
void ps_errand_close(struct ps_errand *errand);
