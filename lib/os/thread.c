#include "os/thread.h"

#include <errno.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

static void *thread_main(void *argument)
{
    const struct ps_thread *thread = argument;
    thread->run(thread->context);
    return NULL;
}

int ps_thread_start(struct ps_thread *thread, void (*run)(void *context), void *context,
                    struct ps_error *err)
{
    *thread = (struct ps_thread){.run = run, .context = context};
    errno = pthread_create(&thread->handle, NULL, thread_main, thread);
    if (errno == 0)
        return 0;
    thread->run = NULL;
    return ps_fail_errno(err, "cannot start a thread");
}

void ps_thread_join(struct ps_thread *thread)
{
    if (thread->run)
        pthread_join(thread->handle, NULL);
    thread->run = NULL;
}

void ps_thread_lower_priority(void)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), 10); /* on Linux, each thread has its own */
}

static void run_async_task(void *context)
{
    struct ps_async_task *task = context;
    for (;;) {
        if (sem_wait(&task->started) < 0)
            continue;
        if (task->is_closing)
            return;
        task->run(task->context);
        task->is_done = true;
        task->notify(task->context);
    }
}

int ps_async_task_open(struct ps_async_task *task, void (*run)(void *context),
                       void (*notify)(void *context), void *context, struct ps_error *err)
{
    task->run = run;
    task->notify = notify;
    task->context = context;
    sem_init(&task->started, 0, 0);
    return ps_thread_start(&task->thread, run_async_task, task, err);
}

void ps_async_task_start(struct ps_async_task *task)
{
    sem_post(&task->started);
}

bool ps_async_task_poll(struct ps_async_task *task)
{
    return atomic_exchange(&task->is_done, false);
}

void ps_async_task_close(struct ps_async_task *task)
{
    if (!task->thread.run)
        return;
    task->is_closing = true;
    sem_post(&task->started);
    ps_thread_join(&task->thread);
    sem_destroy(&task->started);
}

void ps_thread_mark_as_batch(void)
{
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}
