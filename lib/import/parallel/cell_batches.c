#include "import/parallel/cell_batches.h"

#include "import/encode/batch.h"
#include "import/parallel/sink_fork.h"
#include "import/schema/batch_stats.h"

#include <errno.h>

struct slot {
    struct ps_task task;
    struct ps_cell_batch batch;
    struct ps_sink_fork *fork;
    struct ps_sink *sink; /* the fork's */
    bool is_taken;
};

struct pipeline {
    struct ps_sink *sink;
    ps_batch_filler *fill;
    void *context;
    int fill_result;
    struct ps_error fill_error; /* which an error in an earlier batch goes before */

    struct slot slots[PS_BATCH_SLOTS_MAX]; /* a ring */
    size_t slot_count, first, filled_count, submitted_count;
    size_t window; /* how many batches may be submitted; a refusal closes it, and joins open it */
};

static struct slot *slot_at(struct pipeline *p, size_t i)
{
    return &p->slots[(p->first + i) % p->slot_count];
}

static int take_rows(struct ps_sink *sink, const struct ps_cell_batch *batch)
{
    errno = 0;
    for (size_t row = 0; row < batch->row_count; row++) {
        sink->place.number++;
        for (size_t i = 0; i < batch->vector_count; i++)
            ps_sink_put(sink, sink->columns[i], ps_cell_vector_at(&batch->vectors[i], row));
        if (ps_sink_end_record(sink, 0) < 0)
            return -1;
    }
    return 0;
}

static void take_in_fork(struct ps_task *task, size_t thread)
{
    struct slot *slot = (struct slot *)task;
    struct ps_sink *sink = slot->sink;
    errno = 0;
    int result = sink->is_inferring ? ps_column_stats_update_batch(sink, &slot->batch)
                                    : ps_encode_batch(sink, &slot->batch, &sink->block->records);
    if (errno == ENOMEM)
        result = -1;
    if (result == 0)
        sink->record_count += slot->batch.row_count;
    if (result > 0) /* --skip-bad may allow the bad rows */
        result = take_rows(sink, &slot->batch);
    slot->is_taken = result == 0;
}

static bool fill_next(struct pipeline *p)
{
    struct slot *slot = slot_at(p, p->filled_count);
    if (p->fill_result > 0)
        p->fill_result =
            p->fill(p->context, (size_t)(slot - p->slots), &slot->batch, &p->fill_error);
    p->filled_count += p->fill_result > 0;
    return p->fill_result > 0;
}

static bool submit_next(struct pipeline *p)
{
    if (!ps_sink_may_fork(p->sink) || (p->submitted_count == p->filled_count && !fill_next(p)))
        return false;
    struct slot *slot = slot_at(p, p->submitted_count);
    if (!slot->fork)
        slot->fork = ps_sink_fork_new(p->sink);
    if (!slot->fork)
        return false;
    slot->sink = ps_sink_fork_begin(slot->fork);
    slot->task.run = take_in_fork;
    p->submitted_count++;
    ps_task_queue_submit(p->sink->tasks, &slot->task);
    return true;
}

/* The batches stay filled, and may be submitted again. */
static void drop_forks(struct pipeline *p)
{
    for (size_t i = 0; i < p->submitted_count; i++)
        ps_task_queue_wait(p->sink->tasks, &slot_at(p, i)->task);
    for (size_t i = 0; i < p->slot_count; i++) {
        ps_sink_fork_free(p->slots[i].fork);
        p->slots[i].fork = NULL;
    }
    p->submitted_count = 0;
    p->window = 1;
}

static int take_first(struct pipeline *p)
{
    struct slot *slot = slot_at(p, 0);
    if (p->submitted_count > 0)
        ps_task_queue_wait(p->sink->tasks, &slot->task);
    bool joins = p->submitted_count > 0 && slot->is_taken && ps_sink_fork_may_join(slot->fork);
    if (!joins) /* the sink is about to change, which outdates its forks */
        drop_forks(p);
    p->first = (p->first + 1) % p->slot_count;
    p->filled_count--;
    if (!joins)
        return take_rows(p->sink, &slot->batch);
    p->submitted_count--;
    p->window = PS_MIN(p->window + 1, p->slot_count);
    p->sink->place.number += slot->batch.row_count;
    return ps_sink_fork_join(slot->fork);
}

int ps_cell_batches_read(struct ps_sink *sink, ps_batch_filler *fill, void *context)
{
    struct pipeline p = {
        .sink = sink, .fill = fill, .context = context, .fill_result = 1, .window = 1};
    p.slot_count = sink->thread_count == 1 ? 1 : PS_MIN(sink->thread_count + 1, PS_BATCH_SLOTS_MAX);
    int result = 0;
    while (result == 0 && (p.filled_count > 0 || fill_next(&p))) {
        while (p.submitted_count < p.window && submit_next(&p))
            continue;
        result = take_first(&p);
    }
    drop_forks(&p);
    errno = 0; /* a fork's lack of memory is not the import's */
    if (result == 0 && p.fill_result < 0)
        *sink->err = p.fill_error;
    return PS_MIN(result, p.fill_result);
}
