/* A thread pool for parallel-for loops. The calling thread works too, and only one thread at a time
 * may call a pool. A loop never waits for a thread that has not claimed one of its tasks, so a pool
 * costs little when the other cores are busy. */
#pragma once

#include "base/error.h"
#include "base/parallel_for.h"

struct ps_thread_pool;

PS_MUST_CHECK struct ps_thread_pool *ps_thread_pool_new(size_t thread_count, struct ps_error *err);
void ps_thread_pool_free(struct ps_thread_pool *pool);

/* Runs tasks 0 to task_count - 1, each on any thread, and returns when all have finished. Tasks
 * start in their order, and all of them may run on the caller. */
void ps_thread_pool_run(struct ps_thread_pool *pool, size_t task_count, ps_parallel_task *task,
                        void *context);

/* Lends the pool to code that makes no system call. NULL gives the calling thread alone. */
struct ps_parallel_for ps_thread_pool_parallel_for(struct ps_thread_pool *pool);

/* The cores that this process may use, within its affinity and its control groups' quotas. */
size_t ps_core_count(void);
