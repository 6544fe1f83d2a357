#include "os/thread.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

static void *enter(void *argument)
{
    const struct ps_thread *thread = argument;
    thread->run(thread->context);
    return NULL;
}

int ps_thread_start(struct ps_thread *thread, void (*run)(void *context), void *context,
                    struct ps_error *err)
{
    *thread = (struct ps_thread){.run = run, .context = context};
    errno = pthread_create(&thread->handle, NULL, enter, thread);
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

void ps_thread_stand_back(void)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), 10); /* on Linux, each thread has its own */
}

static void run_errands(void *context)
{
    struct ps_errand *errand = context;
    for (;;) {
        if (sem_wait(&errand->begun) < 0)
            continue;
        if (errand->is_closing)
            return;
        errand->run(errand->context);
        errand->is_done = true;
        errand->notify(errand->context);
    }
}

int ps_errand_open(struct ps_errand *errand, void (*run)(void *context),
                   void (*notify)(void *context), void *context, struct ps_error *err)
{
    errand->run = run;
    errand->notify = notify;
    errand->context = context;
    sem_init(&errand->begun, 0, 0);
    return ps_thread_start(&errand->thread, run_errands, errand, err);
}

void ps_errand_begin(struct ps_errand *errand)
{
    sem_post(&errand->begun);
}

bool ps_errand_collect(struct ps_errand *errand)
{
    return atomic_exchange(&errand->is_done, false);
}

void ps_errand_close(struct ps_errand *errand)
{
    if (!errand->thread.run)
        return;
    errand->is_closing = true;
    sem_post(&errand->begun);
    ps_thread_join(&errand->thread);
    sem_destroy(&errand->begun);
}
