#include "coordinator/state.h"

enum { TASK_RECORDS_MIN = 256, SPARSE_TASK_RECORDS_MAX = 16384, SPARSE_TASK_COUNT_MIN = 64 };

static void send_learning_rate(struct ps_coordinator *c)
{
    double scale = ps_early_stopping_rate_scale(&c->position.early_stopping);
    ps_membership_tell_servers(c, (struct ps_message){PS_MSG_SET_RATE, .set_rate.scale = scale});
}

void ps_validation_start(struct ps_coordinator *c)
{
    struct ps_validation *v = &c->validation;
    uint64_t version = c->position.version;
    v->is_running = v->is_check = false;
    v->finished_at_ms = c->now_ms;
    ps_task_queue_reset(&c->leases.validation, v->task_end);
    /* A later step's result is of weights that are gone, and this step's may still be missing. */
    if (v->result_version > version)
        v->has_result = false;
    bool lacks_decision = ps_job_options_track_best(&c->job->options) &&
                          c->position.early_stopping.evaluated_version < version;
    if (version > 0 && (!v->has_result || v->result_version != version || lacks_decision))
        ps_pins_note_step(c);
    if (c->position.early_stopping.reduction_count > 0)
        send_learning_rate(c);
}

/* A task is whole batches, so the result does not depend on which worker takes it. A model
 * with tables is quick, so its tasks are longer: each must fill a pipeline and decode chunks. */
static uint64_t task_records(const struct ps_job *job)
{
    uint64_t share = job->eval_record_count / SPARSE_TASK_COUNT_MIN;
    uint64_t count = job->layout.table_count > 0 ? PS_MIN(share, SPARSE_TASK_RECORDS_MAX) : 0;
    return ps_round_up(PS_MAX(count, TASK_RECORDS_MIN), job->options.eval_batch);
}

void ps_validation_begin(struct ps_coordinator *c, bool is_check)
{
    struct ps_validation *v = &c->validation;
    v->is_running = true;
    v->is_check = is_check;
    v->version = c->position.version;
    ps_metrics_clear(&v->sums);
    v->first_task = v->task_end;
    v->task_end += is_check ? 1 : ps_divide_up(c->job->eval_record_count, task_records(c->job));
}

struct ps_slice ps_validation_records(const struct ps_coordinator *c, uint64_t task)
{
    if (c->validation.is_check)
        return (struct ps_slice){
            0, ps_step_plan_batch_records(&c->job->step_plan, c->steps.trained_batch)};
    uint64_t first = (task - c->validation.first_task) * task_records(c->job);
    return (struct ps_slice){first,
                             PS_MIN(first + task_records(c->job), c->job->eval_record_count)};
}

/* Each decision is saved, and the pin for that save also shows that the servers have the new
 * learning rate. */
static int decide(struct ps_coordinator *c, struct ps_error *err)
{
    const struct ps_validation *v = &c->validation;
    /* An extra validation at a pause decides nothing, or the pause would change the result. */
    uint64_t every = c->job->options.eval_every.steps;
    if (ps_step_plan_pauses_at(&c->job->step_plan, v->version) &&
        (every == 0 || v->version % every != 0))
        return 0;
    int decisions = ps_early_stopping_update(&c->position.early_stopping, &c->job->options,
                                             v->version, &v->result, err);
    if (decisions <= 0)
        return decisions;
    c->snapshots.wanted |= PS_SNAPSHOT_FOR_SAVE;
    if (decisions & PS_KEEP_BEST)
        ps_coordinator_report(c, (struct ps_job_event){PS_EVENT_BEST});
    if (decisions & PS_LOWER_RATE) {
        send_learning_rate(c);
        ps_coordinator_report(c, (struct ps_job_event){PS_EVENT_PLATEAU});
    }
    if (decisions & PS_STOP_EARLY)
        ps_coordinator_report(c, (struct ps_job_event){PS_EVENT_EARLY_STOP});
    return 0;
}

static int finish(struct ps_coordinator *c, struct ps_error *err)
{
    struct ps_validation *v = &c->validation;
    ps_metrics_finalize(&v->sums);
    ps_metrics_clear(&v->result);
    v->result = v->sums;
    v->result.omitted_count = ps_validation_omitted_count(c->job);
    v->sums = (struct ps_metrics){0};
    v->is_running = false;
    v->has_result = true;
    v->result_version = v->version;
    v->finished_at_ms = c->now_ms;
    ps_coordinator_report(c, (struct ps_job_event){PS_EVENT_EVALUATION, .version = v->version,
                                                   .metrics = &v->result, .who = "workers"});
    ps_pins_unpin(c, v->version);
    return ps_job_options_track_best(&c->job->options) ? decide(c, err) : 0;
}

void ps_validation_take_result(struct ps_coordinator *c, const struct ps_metrics *metrics)
{
    struct ps_validation *v = &c->validation;
    if (v->is_check) {
        v->is_running = v->is_check = false;
        c->position.is_checked = true;
        ps_pins_unpin(c, v->version);
        return;
    }
    struct ps_error err;
    bool is_last_task = c->leases.validation.first == v->task_end;
    if (ps_metrics_merge(&v->sums, metrics, &err) < 0 || (is_last_task && finish(c, &err) < 0))
        ps_shutdown_fail(c, &err);
}
