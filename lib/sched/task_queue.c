#include "sched/task_queue.h"

#include "base/memory.h"

#include <stdlib.h>

int ps_task_queue_open(struct ps_task_queue *l, size_t capacity, struct ps_error *err)
{
    l->capacity = capacity;
    l->entries = ps_allocate(capacity, sizeof *l->entries, err);
    ps_task_queue_reset(l, 0);
    return l->entries ? 0 : -1;
}

void ps_task_queue_close(struct ps_task_queue *l)
{
    free(l->entries);
    l->entries = NULL;
}

void ps_task_queue_reset(struct ps_task_queue *l, uint64_t first)
{
    l->first = l->end = first;
    TAILQ_INIT(&l->open);
    TAILQ_INIT(&l->leased);
}

static struct ps_task_queue_entry *entry_of(const struct ps_task_queue *l, uint64_t task)
{
    return &l->entries[task % l->capacity];
}

static void unlist(struct ps_task_queue *l, struct ps_task_queue_entry *entry)
{
    struct ps_task_queue_list *list = entry->holder_count ? &l->leased : &l->open;
    TAILQ_REMOVE(list, entry, link);
}

void ps_task_queue_extend(struct ps_task_queue *l, uint64_t end)
{
    for (; l->end < end && l->end - l->first < l->capacity; l->end++) {
        struct ps_task_queue_entry *entry = entry_of(l, l->end);
        *entry = (struct ps_task_queue_entry){.task = l->end};
        TAILQ_INSERT_TAIL(&l->open, entry, link);
    }
}

void ps_task_queue_trim(struct ps_task_queue *l)
{
    while (l->end > l->first && !entry_of(l, l->end - 1)->was_leased)
        unlist(l, entry_of(l, --l->end));
}

struct ps_task_queue_entry *ps_task_queue_find(const struct ps_task_queue *l, uint64_t task)
{
    return task >= l->first && task < l->end && !entry_of(l, task)->is_done ? entry_of(l, task)
                                                                            : NULL;
}

void ps_task_queue_lease(struct ps_task_queue *l, struct ps_task_queue_entry *entry, double now_ms)
{
    unlist(l, entry);
    entry->holder_count++;
    entry->was_leased = true;
    entry->leased_at_ms = now_ms;
    TAILQ_INSERT_TAIL(&l->leased, entry, link);
}

void ps_task_queue_release(struct ps_task_queue *l, struct ps_task_queue_entry *entry)
{
    if (entry->holder_count == 1) {
        unlist(l, entry);
        TAILQ_INSERT_HEAD(&l->open, entry, link);
    }
    entry->holder_count--;
}

void ps_task_queue_finish(struct ps_task_queue *l, struct ps_task_queue_entry *entry)
{
    unlist(l, entry);
    entry->is_done = true;
    while (l->first < l->end && entry_of(l, l->first)->is_done)
        l->first++;
}
