#include "coordinator/batch_blocks.h"

#include "coordinator/state.h"

#include <math.h>

/* A batch that has failed, or lost a worker, goes alone: it would take a whole block with it. */
static bool may_join_block(const struct ps_coordinator *c, uint64_t batch)
{
    const struct ps_task_queue_entry *entry = ps_task_queue_find(&c->leases.training, batch);
    return entry && entry->holder_count == 0 && ps_retry_is_clean(&entry->retry);
}

static bool may_be_block(const struct ps_coordinator *c, struct ps_slice batches)
{
    for (uint64_t batch = batches.first; batch < batches.end; batch++)
        if (!may_join_block(c, batch))
            return false;
    return true;
}

/* The batch under way counts by the part of its usual time that is left. */
static double batches_left_of(const struct ps_coordinator *c, const struct ps_member_work *work)
{
    if (work->kind != PS_WORK_TRAIN)
        return 0;
    double done = work->batch_ms > 0 ? (c->now_ms - work->lease.leased_at_ms) / work->batch_ms : 0;
    return (double)work->queued_count + fmax(1 - done, 0);
}

/* The worker's part of the step's unfinished batches, by its speed. Each other idle worker is left
 * a batch, so one that was slow once can show that it no longer is. */
static uint64_t fair_count_of(const struct ps_coordinator *c, const struct ps_member_work *own)
{
    uint64_t open_count = 0, idle_count = 0;
    double leased_count = 0;
    double speed = 0; /* of all workers, as a multiple of this one's */
    for (const struct ps_task_queue_entry *entry = TAILQ_FIRST(&c->leases.training.open); entry;
         entry = TAILQ_NEXT(entry, link))
        open_count++;
    for (size_t i = 0; i < c->membership.capacity; i++) {
        const struct ps_cluster_member *member = c->membership.members[i];
        if (!member || member->role != PS_ROLE_WORKER || !member->is_ready)
            continue;
        const struct ps_member_work *work = &member->work;
        speed += work->batch_ms > 0 ? own->batch_ms / work->batch_ms : 1;
        leased_count += batches_left_of(c, work);
        idle_count += work->is_idle && work != own;
    }
    uint64_t count = (uint64_t)round(((double)open_count + leased_count) / speed);
    return PS_MIN(count, open_count - PS_MIN(idle_count, open_count));
}

struct ps_slice ps_batch_blocks_choose(const struct ps_coordinator *c,
                                       const struct ps_cluster_member *worker, uint64_t batch)
{
    const struct ps_step_plan *plan = &c->job->step_plan;
    struct ps_slice alone = {batch, batch + 1};
    if (c->job->pipeline.block_batches <= 1 || worker->work.batch_ms == 0 ||
        !may_join_block(c, batch))
        return alone;
    uint64_t first = ps_step_plan_first_batch(plan, c->position.version);
    uint64_t end = ps_step_plan_first_batch(plan, c->position.version + 1);
    uint64_t fair_count = fair_count_of(c, &worker->work);
    for (uint64_t size = c->job->pipeline.block_batches; size > 1; size /= 2) {
        uint64_t block_count = ps_divide_up(end - first, size);
        for (uint64_t i = 0; size / 2 < fair_count && i < block_count; i++) {
            uint64_t at = first + ((batch - first) / size + i) % block_count * size;
            /* The step's end may cut a subtree short. */
            struct ps_slice block = {at, PS_MIN(at + size, end)};
            uint64_t count = block.end - block.first;
            if (count > size / 2 && count <= fair_count && may_be_block(c, block))
                return block;
        }
    }
    return alone;
}

uint64_t ps_batch_blocks_usual_count(const struct ps_coordinator *c)
{
    size_t worker_count = PS_MAX(c->membership.ready_worker_count, 1);
    return PS_MIN(ps_divide_up(c->job->step_plan.step_batches, worker_count),
                  c->job->pipeline.block_batches);
}
