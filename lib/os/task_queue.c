#include "os/task_queue.h"

#include "base/memory.h"
#include "os/thread.h"

#include <errno.h>
#include <stdlib.h>

struct worker {
    struct ps_task_queue *queue;
    struct ps_thread thread;
};

struct ps_task_queue {
    pthread_mutex_t lock;
    pthread_cond_t submitted, finished;
    struct ps_task *first, **end;
    size_t queued_count, idle_count;
    bool is_closing;
    size_t worker_count, worker_count_max; /* only the owner uses these two */
    struct worker workers[];
};

/* The caller holds the lock, which is released while the task runs. */
static void run_first(struct ps_task_queue *queue, size_t thread)
{
    struct ps_task *task = queue->first;
    queue->first = task->next;
    if (!queue->first)
        queue->end = &queue->first;
    queue->queued_count--;
    pthread_mutex_unlock(&queue->lock);
    task->run(task, thread);
    pthread_mutex_lock(&queue->lock);
    task->is_pending = false;
    pthread_cond_signal(&queue->finished);
}

static void run_worker(void *context)
{
    struct worker *worker = context;
    struct ps_task_queue *queue = worker->queue;
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closing) {
        if (queue->first) {
            run_first(queue, 1 + (size_t)(worker - queue->workers));
        } else {
            queue->idle_count++;
            pthread_cond_wait(&queue->submitted, &queue->lock);
            queue->idle_count--;
        }
    }
    pthread_mutex_unlock(&queue->lock);
}

struct ps_task_queue *ps_task_queue_new(size_t thread_count, struct ps_error *err)
{
    struct ps_task_queue *queue =
        ps_allocate(1, sizeof *queue + thread_count * sizeof(struct worker), err);
    if (!queue)
        return NULL;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->submitted, NULL);
    pthread_cond_init(&queue->finished, NULL);
    queue->end = &queue->first;
    queue->worker_count_max = thread_count - 1;
    return queue;
}

void ps_task_queue_free(struct ps_task_queue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->is_closing = true;
    pthread_cond_broadcast(&queue->submitted);
    pthread_mutex_unlock(&queue->lock);
    for (size_t i = 0; i < queue->worker_count; i++)
        ps_thread_join(&queue->workers[i].thread);
    pthread_cond_destroy(&queue->finished);
    pthread_cond_destroy(&queue->submitted);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

/* If the system refuses a thread, the others do its work. */
static void start_worker(struct ps_task_queue *queue)
{
    struct worker *worker = &queue->workers[queue->worker_count];
    struct ps_error ignored;
    worker->queue = queue;
    if (ps_thread_start(&worker->thread, run_worker, worker, &ignored) == 0)
        queue->worker_count++;
    else
        queue->worker_count_max = queue->worker_count;
    errno = 0; /* or a later failure would be blamed on memory */
}

void ps_task_queue_submit(struct ps_task_queue *queue, struct ps_task *task)
{
    task->next = NULL;
    task->is_pending = true;
    pthread_mutex_lock(&queue->lock);
    *queue->end = task;
    queue->end = &task->next;
    bool needs_worker = ++queue->queued_count > queue->idle_count;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->submitted);
    if (needs_worker && queue->worker_count < queue->worker_count_max)
        start_worker(queue);
    if (queue->worker_count == 0)
        ps_task_queue_wait(queue, task);
}

void ps_task_queue_wait(struct ps_task_queue *queue, const struct ps_task *task)
{
    pthread_mutex_lock(&queue->lock);
    while (task->is_pending) {
        if (queue->first)
            run_first(queue, 0);
        else
            pthread_cond_wait(&queue->finished, &queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
}

void ps_task_queue_withdraw(struct ps_task_queue *queue, struct ps_task *task)
{
    pthread_mutex_lock(&queue->lock);
    struct ps_task **link = &queue->first;
    while (*link && *link != task)
        link = &(*link)->next;
    if (*link) {
        *link = task->next;
        if (!task->next)
            queue->end = link;
        queue->queued_count--;
        task->is_pending = false;
    }
    while (task->is_pending)
        pthread_cond_wait(&queue->finished, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
}
