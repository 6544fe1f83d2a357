/* A parallel loop that its caller's owner lends, so that code with no system call can use threads.
 */
#pragma once

#include "base/compiler.h"

/* `thread` is below thread_count, and no two tasks that run at once have the same. */
typedef void ps_parallel_task(void *argument, size_t task, size_t thread);

/* Zeroed, it runs every task on the calling thread. */
struct ps_parallel_for {
    size_t thread_count;
    void *context;
    void (*run)(void *context, size_t task_count, ps_parallel_task *task, void *argument);
};

/* Returns once the task has run for each number below task_count. */
static inline void ps_parallel_for_run(struct ps_parallel_for threads, size_t task_count,
                                       ps_parallel_task *task, void *argument)
{
    if (threads.run)
        threads.run(threads.context, task_count, task, argument);
    else
        for (size_t i = 0; i < task_count; i++)
            task(argument, i, 0);
}
