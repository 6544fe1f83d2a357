#include "coordinator/state.h"

#include <math.h>

/* The share of the moving average that each version's loss gets, once there are enough. */
#define LOSS_WEIGHT 0.02

double ps_position_rate(const struct ps_position *position, const struct ps_job *job,
                        uint64_t version)
{
    return ps_job_rate_of(job, job->options.lr * ps_early_stopping_rate_scale(&position->steering),
                          version);
}

static void time_step(struct ps_coordinator *c, uint64_t record_count)
{
    if (c->first_step_records == 0) {
        c->first_step_records = record_count;
        c->first_step_at_ms = c->now_ms;
    } else {
        c->later_records += record_count;
    }
    c->last_step_at_ms = c->now_ms;
    ps_output_rate_add(&c->output, c, record_count, 0);
}

static void count_version(struct ps_coordinator *c, struct ps_event step)
{
    struct ps_position *p = &c->position;
    double loss = ps_metrics_loss(&c->step_metrics),
           weight = fmax(LOSS_WEIGHT, 1 / (double)++p->version);
    p->is_checked = false;
    p->record_count += c->step_metrics.record_count;
    p->skipped_batch_count += c->step_skipped_batches;
    p->skipped_record_count += c->step_skipped_records;
    c->step_skipped_batches = c->step_skipped_records = 0;
    if (!isnan(loss)) /* else all of it was skipped */
        p->loss_average =
            isnan(p->loss_average) ? loss : p->loss_average + weight * (loss - p->loss_average);
    time_step(c, c->step_metrics.record_count);
    step.kind = PS_EVENT_STEP;
    step.metrics = &c->step_metrics;
    ps_coordinator_report(c, step);
    ps_metrics_merge_totals(&c->epoch_metrics, &c->step_metrics);
    c->step_metrics = (struct ps_metrics){0};
    if (p->version % c->job->pace.epoch_versions == 0) {
        ps_coordinator_report(c, (struct ps_event){PS_EVENT_EPOCH, .metrics = &c->epoch_metrics});
        c->epoch_metrics = (struct ps_metrics){0};
    }
    ps_snapshots_note_version(c);
}

void ps_steps_take(struct ps_coordinator *c, uint64_t batch, uint64_t attempt, struct ps_event done)
{
    ps_metrics_merge_totals(&c->step_metrics, done.metrics);
    if (done.metrics->record_count > 0) {
        c->trained_batch = c->has_trained_batch ? PS_MAX(c->trained_batch, batch) : batch;
        c->has_trained_batch = true;
    }
    if (c->job->options.mode == PS_ASYNC)
        count_version(c, done); /* every server has applied it */
    else
        c->attempts[batch - ps_step_plan_first_batch(&c->job->pace, c->position.version)] = attempt;
}

void ps_steps_skip(struct ps_coordinator *c, uint64_t batch)
{
    c->step_skipped_batches++;
    c->step_skipped_records += ps_step_plan_batch_records(&c->job->pace, batch);
    if (c->job->options.mode == PS_ASYNC)
        ps_membership_tell_servers(c, (struct ps_message){PS_MSG_SKIP, .skip.batch = batch});
    ps_steps_take(c, batch, 0, (struct ps_event){.metrics = &(struct ps_metrics){0}});
}

void ps_steps_advance(struct ps_coordinator *c)
{
    const struct ps_job *job = c->job;
    uint64_t version = c->position.version, end = ps_step_plan_first_batch(&job->pace, version + 1);
    if (job->options.mode == PS_ASYNC || c->limit == version ||
        c->ledgers[PS_LEASE_TRAIN].first < end)
        return;
    c->scratch.size = 0;
    for (size_t i = 0; i < end - ps_step_plan_first_batch(&job->pace, version); i++)
        ps_put_u64(&c->scratch, c->attempts[i]);
    struct ps_ending failure = {PS_ROLE_FAILED};
    if (ps_buffer_check(&c->scratch, &failure.error) < 0) {
        ps_coordinator_end(c, failure);
        return;
    }
    struct ps_message message = {
        PS_MSG_MEASURE,
        .commit = {.version = version, .stream_record_count = job->pace.record_count},
        .body = ps_buffer_span(&c->scratch)};
    if (job->options.clip > 0 && !c->is_measuring) {
        c->is_measuring = true;
        c->squares = (struct ps_exact_sum){0};
        ps_membership_ask_servers(c, message);
        return;
    }
    message.type = PS_MSG_COMMIT;
    message.commit.clip_scale = c->is_measuring ? ps_clip_scale(&c->squares, job->options.clip) : 1;
    c->is_measuring = false;
    ps_membership_tell_servers(c, message);
    count_version(c, (struct ps_event){0});
}

static uint64_t next_multiple(uint64_t version, uint64_t every)
{
    return every && every < UINT64_MAX / 2 ? (version / every + 1) * every : UINT64_MAX;
}

void ps_steps_resume(struct ps_coordinator *c)
{
    const struct ps_job_options *o = &c->job->options;
    /* Async batches that nobody stays to finish would rule out the next cut. */
    if (o->mode == PS_ASYNC && !ps_membership_has_lasting_worker(c))
        return;
    uint64_t version = c->position.version;
    uint64_t cut = PS_MIN(next_multiple(version, o->checkpoint_every.versions),
                          next_multiple(version, o->eval_every.versions));
    c->limit = o->mode == PS_SYNC ? version + 1 : PS_MIN(cut, c->job->pace.version_count);
    c->limit = PS_MIN(c->limit, PS_MAX(c->supplied_version, version));
}

/* A sync step that is under way has changed nothing yet. Async batches may be half applied: once
 * those below the limit are done and no other was ever leased, every server has exactly those. */
void ps_steps_pause(struct ps_coordinator *c)
{
    if (c->job->options.mode == PS_SYNC) {
        c->limit = c->position.version;
        return;
    }
    ps_task_queue_trim(&c->ledgers[PS_LEASE_TRAIN]);
    c->limit = c->ledgers[PS_LEASE_TRAIN].end;
}

bool ps_steps_have_stalled(const struct ps_coordinator *c, double since_ms)
{
    double patience_ms = ps_job_patience_ms(c->job) + 3 * c->typical_ms[PS_LEASE_TRAIN];
    return c->now_ms - fmax(since_ms, c->last_step_at_ms) > patience_ms;
}
