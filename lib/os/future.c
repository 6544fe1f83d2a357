#include "os/future.h"

#include <assert.h>

static void run(void *context)
{
    struct ps_future *f = context;
    f->result = f->call(f->context, &f->error);
}

static void notify(void *context)
{
    struct ps_future *f = context;
    sem_post(&f->finished);
}

int ps_future_start(struct ps_future *f, struct ps_error *err)
{
    assert(!f->is_pending);
    if (!f->is_open) {
        if (ps_async_task_open(&f->task, run, notify, f, err) < 0)
            return -1;
        sem_init(&f->finished, 0, 0);
        f->is_open = true;
    }
    f->is_pending = true;
    ps_async_task_start(&f->task);
    return 0;
}

static void await_call(struct ps_future *f)
{
    while (f->is_pending)
        f->is_pending = sem_wait(&f->finished) < 0; /* a signal interrupts it */
}

int ps_future_wait(struct ps_future *f, struct ps_error *err)
{
    if (!f->is_pending)
        return 0;
    await_call(f);
    if (f->result < 0)
        *err = f->error;
    return f->result;
}

void ps_future_close(struct ps_future *f)
{
    if (!f->is_open)
        return;
    await_call(f);
    ps_async_task_close(&f->task);
    sem_destroy(&f->finished);
    *f = (struct ps_future){f->call, f->context};
}
