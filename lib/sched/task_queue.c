#include "sched/task_queue.h"

enum { STRAGGLER_FACTOR = 3, STRAGGLER_MIN_MS = 250, HOLDERS_MAX = 3 };

int ps_task_queue_open(struct ps_task_queue *queue, size_t capacity, struct ps_arena *arena,
                       struct ps_error *err)
{
    queue->capacity = capacity;
    queue->entries = ps_arena_allocate(arena, capacity, sizeof *queue->entries, err);
    ps_task_queue_reset(queue, 0);
    return queue->entries ? 0 : -1;
}

void ps_task_queue_reset(struct ps_task_queue *queue, uint64_t first)
{
    queue->first = queue->end = first;
    TAILQ_INIT(&queue->open);
    TAILQ_INIT(&queue->leased);
}

static struct ps_task_queue_entry *entry_of(const struct ps_task_queue *queue, uint64_t task)
{
    return &queue->entries[task % queue->capacity];
}

static void unlist(struct ps_task_queue *queue, struct ps_task_queue_entry *entry)
{
    struct ps_task_queue_list *list = entry->holder_count ? &queue->leased : &queue->open;
    TAILQ_REMOVE(list, entry, link);
}

void ps_task_queue_extend(struct ps_task_queue *queue, uint64_t end)
{
    for (; queue->end < end && queue->end - queue->first < queue->capacity; queue->end++) {
        struct ps_task_queue_entry *entry = entry_of(queue, queue->end);
        *entry = (struct ps_task_queue_entry){.task = queue->end};
        TAILQ_INSERT_TAIL(&queue->open, entry, link);
    }
}

void ps_task_queue_trim(struct ps_task_queue *queue)
{
    while (queue->end > queue->first && !entry_of(queue, queue->end - 1)->was_leased)
        unlist(queue, entry_of(queue, --queue->end));
}

struct ps_task_queue_entry *ps_task_queue_find(const struct ps_task_queue *queue, uint64_t task)
{
    if (task < queue->first || task >= queue->end || entry_of(queue, task)->is_done)
        return NULL;
    return entry_of(queue, task);
}

struct ps_task_queue_entry *ps_task_queue_straggler(const struct ps_task_queue *queue,
                                                    double usual_ms, double now_ms)
{
    struct ps_task_queue_entry *oldest = TAILQ_FIRST(&queue->leased);
    if (!oldest || oldest->holder_count >= HOLDERS_MAX)
        return NULL;
    double limit_ms = STRAGGLER_FACTOR * usual_ms + STRAGGLER_MIN_MS;
    return now_ms - oldest->leased_at_ms > limit_ms ? oldest : NULL;
}

void ps_task_queue_lease(struct ps_task_queue *queue, struct ps_task_queue_entry *entry,
                         double now_ms)
{
    unlist(queue, entry);
    entry->holder_count++;
    entry->was_leased = true;
    entry->leased_at_ms = now_ms;
    TAILQ_INSERT_TAIL(&queue->leased, entry, link);
}

void ps_task_queue_release(struct ps_task_queue *queue, struct ps_task_queue_entry *entry)
{
    if (entry->holder_count == 1) {
        unlist(queue, entry);
        TAILQ_INSERT_HEAD(&queue->open, entry, link);
    }
    entry->holder_count--;
}

void ps_task_queue_finish(struct ps_task_queue *queue, struct ps_task_queue_entry *entry)
{
    unlist(queue, entry);
    entry->is_done = true;
    while (queue->first < queue->end && entry_of(queue, queue->first)->is_done)
        queue->first++;
}
