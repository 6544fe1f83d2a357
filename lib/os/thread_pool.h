/* A thread pool for parallel-for loops. The calling thread works too, and only one thread at a time
 * may call a pool. */
#pragma once

#include "base/error.h"

struct ps_thread_pool;

/* `thread` is below the pool's thread count, and no two running tasks share it. */
typedef void ps_thread_pool_task(void *context, size_t task, size_t thread);

PS_MUST_CHECK struct ps_thread_pool *ps_thread_pool_new(size_t thread_count, struct ps_error *err);
void ps_thread_pool_free(struct ps_thread_pool *pool);

/* Runs tasks 0 to task_count - 1, each on any thread, and returns when all have finished. */
void ps_thread_pool_run(struct ps_thread_pool *pool, size_t task_count, ps_thread_pool_task *task,
                        void *context);

/* The cores that this process may use, within its affinity and its control groups' quotas. */
size_t ps_core_count(void);
