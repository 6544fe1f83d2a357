/* A call that runs on another thread while its caller goes on, for reading ahead and writing
 * behind.
 *
 * From ps_future_start until ps_future_wait returns, the data that `call` touches belongs to the
 * other thread. That thread begins with the first start, at its caller's priority. A future belongs
 * to one thread, and must not move. */
#pragma once

#include "os/thread.h"

/* Starts zeroed but for its first two members, and must be closed. */
struct ps_future {
    int (*call)(void *context, struct ps_error *err);
    void *context;

    struct ps_async_task task;
    sem_t finished;
    bool is_open, is_pending;
    int result;
    struct ps_error error;
};

/* No call may be pending. */
PS_MUST_CHECK int ps_future_start(struct ps_future *future, struct ps_error *err);

/* Returns the pending call's result, or 0 if there is none. */
PS_MUST_CHECK int ps_future_wait(struct ps_future *future, struct ps_error *err);

/* Waits for a pending call, whose result is dropped, and ends the thread. */
void ps_future_close(struct ps_future *future);
