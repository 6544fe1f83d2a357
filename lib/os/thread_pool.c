#include "os/thread_pool.h"

#include "base/memory.h"
#include "os/cgroup.h"
#include "os/clock.h"
#include "os/thread.h"
#include "os/thread_spin.h"

#include <sched.h>
#include <stdlib.h>

/* Loops follow each other within microseconds, and waking a sleeping thread takes longer. */
#define SPIN_MS 0.1

struct worker {
    struct ps_thread_pool *pool;
    struct ps_thread thread;
};

/* Threads that sleep until a condition holds. */
struct wait_queue {
    pthread_cond_t changed;
    atomic_size_t sleeper_count;
};

struct ps_thread_pool {
    /* A thread claims a task by taking one from this count, which may fall below zero. A loop
     * cannot end before its claimed tasks, so only a thread that has one may read the loop. */
    atomic_long unclaimed_count;
    atomic_size_t unfinished_count;
    struct {
        size_t task_count;
        ps_parallel_task *task;
        void *context;
    } loop;

    atomic_bool is_closing;
    struct ps_spin_policy spin;
    pthread_mutex_t lock;
    struct wait_queue idle_workers, caller;
    size_t worker_count;
    struct worker workers[];
};

static bool has_work(const struct ps_thread_pool *pool)
{
    return pool->unclaimed_count > 0 || pool->is_closing;
}

static bool has_finished(const struct ps_thread_pool *pool)
{
    return pool->unfinished_count == 0;
}

static void await(struct ps_thread_pool *pool, struct wait_queue *queue,
                  bool (*condition)(const struct ps_thread_pool *pool))
{
    for (double end_ms = ps_clock_ms() + SPIN_MS; !condition(pool);) {
        double now_ms = ps_clock_ms();
        if (now_ms < end_ms && ps_spin_policy_allows(&pool->spin, now_ms)) {
            sched_yield();
            continue;
        }
        pthread_mutex_lock(&pool->lock);
        queue->sleeper_count++;
        if (!condition(pool))
            pthread_cond_wait(&queue->changed, &pool->lock);
        queue->sleeper_count--;
        pthread_mutex_unlock(&pool->lock);
        /* A worker that woke too late for one loop is then in time for the next. */
        end_ms = ps_clock_ms() + SPIN_MS;
    }
}

/* Call it once the queue's condition holds. */
static void wake(struct ps_thread_pool *pool, struct wait_queue *queue)
{
    if (queue->sleeper_count == 0)
        return;
    /* Whoever has counted itself is asleep, or has seen the condition, once the lock is free. */
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&queue->changed);
}

/* Returns whether this thread has finished the loop's last task. */
static bool run_tasks(struct ps_thread_pool *pool, size_t thread)
{
    size_t count = 0;
    for (long left = pool->unclaimed_count--; left > 0; left = pool->unclaimed_count--) {
        pool->loop.task(pool->loop.context, pool->loop.task_count - (size_t)left, thread);
        count++;
    }
    return count > 0 && atomic_fetch_sub(&pool->unfinished_count, count) == count;
}

static void run_worker(void *context)
{
    struct worker *worker = context;
    struct ps_thread_pool *pool = worker->pool;
    ps_thread_mark_as_batch();
    while (!pool->is_closing) {
        if (run_tasks(pool, 1 + (size_t)(worker - pool->workers))) /* the caller is thread 0 */
            wake(pool, &pool->caller);
        await(pool, &pool->idle_workers, has_work);
    }
}

struct ps_thread_pool *ps_thread_pool_new(size_t thread_count, struct ps_error *err)
{
    struct ps_thread_pool *pool =
        ps_allocate(1, sizeof *pool + thread_count * sizeof(struct worker), err);
    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->idle_workers.changed, NULL);
    pthread_cond_init(&pool->caller.changed, NULL);
    ps_spin_policy_open(&pool->spin, "");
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
    pool->is_closing = true;
    wake(pool, &pool->idle_workers);
    for (size_t i = 0; i < pool->worker_count; i++)
        ps_thread_join(&pool->workers[i].thread);
    ps_spin_policy_close(&pool->spin);
    pthread_cond_destroy(&pool->idle_workers.changed);
    pthread_cond_destroy(&pool->caller.changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void ps_thread_pool_run(struct ps_thread_pool *pool, size_t task_count, ps_parallel_task *task,
                        void *context)
{
    if (pool->worker_count == 0 || task_count <= 1) {
        for (size_t i = 0; i < task_count; i++)
            task(context, i, 0);
        return;
    }
    pool->loop.task_count = task_count;
    pool->loop.task = task;
    pool->loop.context = context;
    pool->unfinished_count = task_count;
    pool->unclaimed_count = (long)task_count;
    wake(pool, &pool->idle_workers);
    if (!run_tasks(pool, 0))
        await(pool, &pool->caller, has_finished);
}

static void run_parallel_for(void *pool, size_t task_count, ps_parallel_task *task, void *argument)
{
    ps_thread_pool_run(pool, task_count, task, argument);
}

struct ps_parallel_for ps_thread_pool_parallel_for(struct ps_thread_pool *pool)
{
    if (!pool || pool->worker_count == 0)
        return (struct ps_parallel_for){.thread_count = 1};
    return (struct ps_parallel_for){
        .thread_count = pool->worker_count + 1, .context = pool, .run = run_parallel_for};
}

size_t ps_core_count(void)
{
    cpu_set_t cores;
    size_t count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
    size_t quota = ps_cgroup_core_count("");
    return PS_MIN(count, quota);
}
