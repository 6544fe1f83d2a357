#include "coordinator/state.h"

#include <math.h>

/* The share of the moving average that each step's loss gets, once there are enough steps. */
#define LOSS_WEIGHT 0.02

bool ps_training_state_is_final(const struct ps_training_state *position, const struct ps_job *job)
{
    return position->version == job->step_plan.version_count ||
           ps_early_stopping_has_stopped(&position->early_stopping, &job->options);
}

double ps_training_state_rate(const struct ps_training_state *position, const struct ps_job *job,
                              uint64_t version)
{
    double scale = ps_early_stopping_rate_scale(&position->early_stopping);
    return ps_job_scheduled_rate(job, job->options.lr * scale, version);
}

void ps_steps_start(struct ps_coordinator *c)
{
    const struct ps_training_state *p = &c->position;
    uint64_t first_batch = ps_step_plan_first_batch(&c->job->step_plan, p->version);
    /* The final check computes a batch again. A skipped one would fail, and a stream's may be gone.
     */
    bool can_repeat = p->version > 0 && p->skipped_batch_count == 0 && !c->job->options.stream;
    c->steps = (struct ps_steps){.limit = p->version,
                                 .supplied_version = c->steps.supplied_version,
                                 .has_trained_batch = can_repeat,
                                 .trained_batch = can_repeat ? first_batch - 1 : 0,
                                 .attempts = c->steps.attempts};
    ps_task_queue_reset(&c->leases.training, first_batch);
}

void ps_coordinator_set_stream_limit(struct ps_coordinator *c, uint64_t version)
{
    c->steps.supplied_version = version;
    ps_coordinator_advance(c);
}

static void count_step(struct ps_coordinator *c, struct ps_job_event event)
{
    struct ps_steps *s = &c->steps;
    struct ps_training_state *p = &c->position;
    p->version++;
    p->is_checked = false;
    p->record_count += s->metrics.record_count;
    p->skipped_batch_count += s->skipped_batch_count;
    p->skipped_record_count += s->skipped_record_count;
    s->skipped_batch_count = s->skipped_record_count = 0;
    double loss = ps_metrics_loss(&s->metrics);
    if (isnan(p->loss_average))
        p->loss_average = loss;
    else if (!isnan(loss)) /* else the whole step was skipped */
        p->loss_average += fmax(LOSS_WEIGHT, 1 / (double)p->version) * (loss - p->loss_average);
    ps_job_stats_note_step(c, s->metrics.record_count);
    event.kind = PS_EVENT_STEP;
    event.metrics = &s->metrics;
    ps_coordinator_report(c, event);
    ps_metrics_merge_totals(&s->epoch_metrics, &s->metrics);
    s->metrics = (struct ps_metrics){0};
    if (p->version % c->job->step_plan.epoch_versions == 0) {
        ps_coordinator_report(c,
                              (struct ps_job_event){PS_EVENT_EPOCH, .metrics = &s->epoch_metrics});
        s->epoch_metrics = (struct ps_metrics){0};
    }
    ps_pins_note_step(c);
}

void ps_steps_take(struct ps_coordinator *c, struct ps_slice batches, uint64_t attempt,
                   struct ps_job_event done)
{
    struct ps_steps *s = &c->steps;
    ps_metrics_merge_totals(&s->metrics, done.metrics);
    if (done.metrics->record_count > 0) {
        s->trained_batch = PS_MAX(s->trained_batch, batches.end - 1);
        s->has_trained_batch = true;
    }
    if (c->job->options.mode == PS_ASYNC) {
        count_step(c, done);
        return;
    }
    uint64_t first = ps_step_plan_first_batch(&c->job->step_plan, c->position.version);
    for (uint64_t batch = batches.first; batch < batches.end; batch++)
        s->attempts[batch - first] = attempt;
}

void ps_steps_skip(struct ps_coordinator *c, uint64_t batch)
{
    c->steps.skipped_batch_count++;
    c->steps.skipped_record_count += ps_step_plan_batch_records(&c->job->step_plan, batch);
    if (c->job->options.mode == PS_ASYNC)
        ps_membership_tell_servers(c, (struct ps_message){PS_MSG_SKIP, .skip.batch = batch});
    ps_steps_take(c, (struct ps_slice){batch, batch + 1}, 0,
                  (struct ps_job_event){.metrics = &(struct ps_metrics){0}});
}

void ps_steps_advance(struct ps_coordinator *c)
{
    struct ps_steps *s = &c->steps;
    const struct ps_job *job = c->job;
    uint64_t version = c->position.version;
    uint64_t first = ps_step_plan_first_batch(&job->step_plan, version);
    uint64_t end = ps_step_plan_first_batch(&job->step_plan, version + 1);
    if (job->options.mode == PS_ASYNC || s->limit == version || c->leases.training.first < end)
        return;
    struct ps_message message = {
        PS_MSG_COMMIT,
        .commit = {.version = version,
                   .stream_record_count = job->step_plan.record_count,
                   .clip_scale = 1},
        .body = {(const uint8_t *)s->attempts, (end - first) * sizeof *s->attempts}};
    if (job->options.clip > 0 && !s->is_measuring) {
        s->is_measuring = true;
        s->squares = (struct ps_exact_sum){0};
        message.type = PS_MSG_MEASURE;
        ps_membership_ask_servers(c, message);
        return;
    }
    if (s->is_measuring)
        message.commit.clip_scale = ps_clip_scale(&s->squares, job->options.clip);
    s->is_measuring = false;
    ps_membership_tell_servers(c, message);
    count_step(c, (struct ps_job_event){0});
}

/* A sync step that is under way has changed nothing yet. Async batches may be half applied: once
 * those below the limit are done and no other was ever leased, every server has exactly those. */
void ps_steps_pause(struct ps_coordinator *c)
{
    if (c->job->options.mode == PS_SYNC) {
        c->steps.limit = c->position.version;
        return;
    }
    ps_task_queue_trim(&c->leases.training);
    c->steps.limit = c->leases.training.end;
}

static uint64_t next_multiple(uint64_t version, uint64_t every)
{
    return every && every < UINT64_MAX / 2 ? (version / every + 1) * every : UINT64_MAX;
}

void ps_steps_resume(struct ps_coordinator *c)
{
    const struct ps_job_options *options = &c->job->options;
    /* Async batches that no worker stays to finish would rule out the next snapshot. */
    if (options->mode == PS_ASYNC && !ps_membership_has_active_worker(c))
        return;
    uint64_t version = c->position.version;
    uint64_t next_snapshot = PS_MIN(next_multiple(version, options->checkpoint_every.steps),
                                    next_multiple(version, options->eval_every.steps));
    uint64_t limit = version + 1;
    if (options->mode == PS_ASYNC)
        limit = PS_MIN(next_snapshot, c->job->step_plan.version_count);
    c->steps.limit = PS_MIN(limit, PS_MAX(c->steps.supplied_version, version));
}

bool ps_steps_have_stalled(const struct ps_coordinator *c, double since_ms)
{
    double timeout_ms = ps_job_peer_timeout_ms(c->job) + 3 * c->leases.training.typical_ms;
    return c->now_ms - fmax(since_ms, c->stats.last_step_at_ms) > timeout_ms;
}
