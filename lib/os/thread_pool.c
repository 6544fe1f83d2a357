#include "os/thread_pool.h"

#include "base/memory.h"
#include "os/cgroup.h"
#include "os/thread.h"

#include <sched.h>
#include <stdlib.h>

/* Loops follow each other within microseconds, and waking a sleeping thread takes longer. */
enum { SPIN_COUNT = 200 };

struct worker {
    struct ps_thread_pool *pool;
    struct ps_thread thread;
};

struct ps_thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_size_t started_count;  /* of loops */
    atomic_size_t finished_count; /* of loops that every worker has left */
    atomic_size_t busy_count, next_task;
    size_t task_count, worker_count;
    ps_thread_pool_task *task; /* NULL tells the workers to exit */
    void *context;
    struct worker workers[];
};

static void await(struct ps_thread_pool *pool, const atomic_size_t *counter, size_t value)
{
    for (int spin = 0; spin < SPIN_COUNT; spin++) {
        if (*counter == value)
            return;
        sched_yield();
    }
    pthread_mutex_lock(&pool->lock);
    while (*counter != value)
        pthread_cond_wait(&pool->changed, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

static void advance(struct ps_thread_pool *pool, atomic_size_t *counter)
{
    pthread_mutex_lock(&pool->lock);
    ++*counter;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

static void run_tasks(struct ps_thread_pool *pool, size_t thread)
{
    for (size_t task; (task = pool->next_task++) < pool->task_count;)
        pool->task(pool->context, task, thread);
}

static void run_worker(void *context)
{
    struct worker *worker = context;
    struct ps_thread_pool *pool = worker->pool;
    for (size_t loop = 1;; loop++) {
        await(pool, &pool->started_count, loop);
        if (!pool->task)
            return;
        run_tasks(pool, 1 + (size_t)(worker - pool->workers)); /* the caller is thread 0 */
        if (--pool->busy_count == 0)
            advance(pool, &pool->finished_count);
    }
}

struct ps_thread_pool *ps_thread_pool_new(size_t thread_count, struct ps_error *err)
{
    struct ps_thread_pool *pool =
        ps_allocate(1, sizeof *pool + thread_count * sizeof(struct worker), err);
    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    for (; pool->worker_count + 1 < thread_count; pool->worker_count++) {
        struct worker *worker = &pool->workers[pool->worker_count];
        worker->pool = pool;
        if (ps_thread_start(&worker->thread, run_worker, worker, err) < 0) {
            ps_thread_pool_free(pool);
            return NULL;
        }
    }
    return pool;
}

void ps_thread_pool_free(struct ps_thread_pool *pool)
{
    if (!pool)
        return;
    pool->task = NULL;
    advance(pool, &pool->started_count);
    for (size_t i = 0; i < pool->worker_count; i++)
        ps_thread_join(&pool->workers[i].thread);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void ps_thread_pool_run(struct ps_thread_pool *pool, size_t task_count, ps_thread_pool_task *task,
                        void *context)
{
    if (pool->worker_count == 0 || task_count == 1) {
        for (size_t i = 0; i < task_count; i++)
            task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->task_count = task_count;
    pool->next_task = 0;
    pool->busy_count = pool->worker_count;
    advance(pool, &pool->started_count);
    run_tasks(pool, 0);
    await(pool, &pool->finished_count, pool->started_count);
}

size_t ps_core_count(void)
{
    cpu_set_t cores;
    size_t count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
    size_t quota = ps_cgroup_core_count("");
    return PS_MIN(count, quota);
}
