#include "coordinator/state.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { SCORE_TASK_RECORDS_MIN = 256 };

/* What the versions that wait for a slow side-car may take up on all servers. */
#define SIDE_QUEUE_SIZE ((size_t)1 << 30)

static bool is_final(const struct ps_coordinator *c)
{
    return ps_position_is_final(&c->position, c->job);
}

static void warn_unscored(struct ps_coordinator *c, uint64_t version, const char *why)
{
    char text[1200];
    snprintf(text, sizeof text, "the side-car did not score version %ju: %s", (uintmax_t)version,
             why);
    ps_coordinator_report(c, (struct ps_event){PS_EVENT_WARNING, .text = text});
}

/* Whether scores steer this job, so that nothing else happens at a version until it is judged. */
static bool is_steered(const struct ps_coordinator *c)
{
    return ps_options_steer(&c->job->options);
}

static void tell_rate(struct ps_coordinator *c)
{
    ps_membership_tell_servers(
        c, (struct ps_message){PS_MSG_SET_RATE, .set_rate.scale = ps_early_stopping_rate_scale(
                                                    &c->position.steering)});
}

/* After a restore. A batch that was skipped would fail, and a stream's may be gone. */
static void recall_trained_batch(struct ps_coordinator *c)
{
    const struct ps_position *p = &c->position;
    c->has_trained_batch = p->version > 0 && p->skipped_batch_count == 0 && !c->job->options.stream;
    c->trained_batch =
        c->has_trained_batch ? ps_step_plan_first_batch(&c->job->pace, p->version) - 1 : 0;
}

void ps_snapshots_start(struct ps_coordinator *c)
{
    uint64_t version = c->position.version;
    bool is_owed = is_final(c) || (c->job->options.evaluator && version > 0);
    c->wants = is_owed && !c->position.has_side_score ? PS_WANT_SIDE : 0;
    for (size_t i = 0; i < c->side_count; i++) {
        if (c->side_queue[i] < version)
            warn_unscored(c, c->side_queue[i], "a server was lost");
        c->wants |= c->side_queue[i] == version ? PS_WANT_SIDE : 0;
    }
    c->is_saving = c->is_scoring = c->is_checking = false;
    recall_trained_batch(c);
    c->side_count = c->pinning = 0;
    c->saved_version = version;
    c->saved_at_ms = c->scored_at_ms = c->now_ms;
    ps_task_queue_reset(&c->ledgers[PS_LEASE_SCORE], c->score_task_end);
    /* A later version's score is of a state that is gone, and this one's may still be missing. */
    c->has_score &= c->scored_version <= version;
    bool lacks_verdict = is_steered(c) && c->position.steering.judged_version < version;
    if (version > 0 && (!c->has_score || c->scored_version != version || lacks_verdict))
        ps_snapshots_note_version(c);
    if (c->position.steering.fall_count > 0)
        tell_rate(c);
}

static bool is_due(const struct ps_coordinator *c, struct ps_interval every)
{
    return is_final(c) || (every.versions && c->position.version % every.versions == 0);
}

void ps_snapshots_note_version(struct ps_coordinator *c)
{
    if (is_due(c, c->job->options.checkpoint_every))
        c->wants |= PS_WANT_SAVE;
    if (is_due(c, c->job->options.eval_every) && c->job->scored_count > 0)
        c->wants |= PS_WANT_SCORE;
}

void ps_coordinator_ensure_checkpoint(struct ps_coordinator *c, uint64_t version)
{
    uint64_t assured = c->pinning & PS_WANT_SAVE ? c->position.version
                       : c->is_saving            ? c->saving_version
                                                 : c->saved_version;
    if (c->phase == PS_TRAINING && assured < PS_MIN(version, c->position.version))
        ps_coordinator_ask_checkpoint(c);
}

static void unpin(struct ps_coordinator *c, uint64_t version)
{
    ps_membership_tell_servers(c, (struct ps_message){PS_MSG_UNPIN, .unpin.version = version});
}

static void leave_side_queue(struct ps_coordinator *c, size_t position, const char *why)
{
    uint64_t version = c->side_queue[position];
    if (why)
        warn_unscored(c, version, why);
    memmove(&c->side_queue[position], &c->side_queue[position + 1],
            (--c->side_count - position) * sizeof version);
    unpin(c, version);
}

void ps_snapshots_note_time(struct ps_coordinator *c)
{
    const struct ps_job_options *o = &c->job->options;
    bool is_idle = !c->pinning && !is_final(c) && c->position.version > 0;
    if (is_idle && !c->is_saving && o->checkpoint_every.ms > 0 &&
        c->now_ms - c->saved_at_ms >= o->checkpoint_every.ms)
        c->wants |= PS_WANT_SAVE;
    if (is_idle && !c->is_scoring && o->eval_every.ms > 0 &&
        c->now_ms - c->scored_at_ms >= o->eval_every.ms &&
        c->position.version != c->scoring_version)
        c->wants |= PS_WANT_SCORE;

    /* A side-car that the job counts on may come back; another need not. */
    c->side_lost_at_ms =
        c->side_car && c->side_car->is_ready ? NAN : fmin(c->side_lost_at_ms, c->now_ms);
    while (c->side_count > 0 &&
           c->now_ms - c->side_lost_at_ms >= (o->evaluator || c->side_car ? c->wait_ms : 0))
        leave_side_queue(c, 0, "it is gone, or cannot reach the servers");
}

static uint64_t score_task_records(const struct ps_coordinator *c)
{
    return ps_round_up(SCORE_TASK_RECORDS_MIN, c->job->options.eval_batch);
}

struct ps_slice ps_snapshots_score_records(const struct ps_coordinator *c, uint64_t task)
{
    if (c->is_checking)
        return (struct ps_slice){0, ps_step_plan_batch_records(&c->job->pace, c->trained_batch)};
    uint64_t first = (task - c->first_score_task) * score_task_records(c);
    return (struct ps_slice){first, PS_MIN(first + score_task_records(c), c->job->scored_count)};
}

static void join_side_queue(struct ps_coordinator *c)
{
    size_t planes = 1 + ps_optimizer_slot_count(&c->job->options.optimizer);
    size_t count_max = SIDE_QUEUE_SIZE / (c->job->layout.count * planes * sizeof(float));
    if (c->side_count >= PS_MIN(PS_MAX(count_max, 2), PS_SIDE_QUEUE_MAX))
        leave_side_queue(c, 1, "it fell too far behind"); /* the first may be in its hands */
    c->side_queue[c->side_count++] = c->position.version;
}

/* Every server has one pin on the present version for each who wanted it. */
void ps_snapshots_use_pins(struct ps_coordinator *c)
{
    if (c->pinning & PS_WANT_SAVE) {
        c->is_saving = c->is_host_busy = true;
        c->saving_version = c->position.version;
        c->host.save(c->host.context, &c->cluster, &c->position);
    }
    if (c->pinning & (PS_WANT_SCORE | PS_WANT_CHECK)) {
        c->is_scoring = true;
        c->is_checking = c->pinning == PS_WANT_CHECK;
        c->scoring_version = c->position.version;
        ps_metrics_clear(&c->scoring);
        c->first_score_task = c->score_task_end;
        c->score_task_end +=
            c->is_checking ? 1 : ps_divide_up(c->job->scored_count, score_task_records(c));
    }
    if (c->pinning & PS_WANT_SIDE)
        join_side_queue(c);
    c->pinning = 0;
}

static void pin(struct ps_coordinator *c, unsigned wants)
{
    c->pinning = wants;
    c->wants &= ~wants;
    ps_membership_ask_servers(
        c, (struct ps_message){PS_MSG_PIN, .pin = {.version = c->position.version,
                                                   .count = (uint64_t)__builtin_popcount(wants)}});
}

/* Weights can be finite and yet give no finite loss, which only the next step would show. So a
 * worker tries the last version before it is saved. Returns whether the cut must wait for that. */
static bool await_check(struct ps_coordinator *c)
{
    if (!is_final(c) || c->position.is_checked)
        return false;
    c->position.is_checked = !*c->job->model_text || !c->has_trained_batch;
    if (c->position.is_checked || c->is_stopping)
        return false;
    if (!c->is_scoring)
        pin(c, PS_WANT_CHECK);
    return true;
}

bool ps_snapshots_advance(struct ps_coordinator *c)
{
    if (await_check(c))
        return false;
    if ((c->is_saving ? c->saving_version : c->saved_version) == c->position.version)
        c->wants &= ~(unsigned)PS_WANT_SAVE;
    if (c->wants & PS_WANT_SAVE && !c->is_stopping)
        c->wants |= PS_WANT_SIDE;
    if (!c->side_car && !c->job->options.evaluator)
        c->wants &= ~(unsigned)PS_WANT_SIDE;
    bool awaits_verdict =
        is_steered(c) && !c->is_stopping && (c->is_scoring || c->wants & PS_WANT_SCORE);
    if (awaits_verdict && c->is_scoring)
        return false;
    if (!c->wants)
        return true;
    /* Training waits for the last save or score, rather than skip one or pile up pins. */
    if ((c->wants & PS_WANT_SAVE && c->is_saving) || (c->wants & PS_WANT_SCORE && c->is_scoring))
        return false;
    pin(c, awaits_verdict ? PS_WANT_SCORE : c->wants);
    /* Only a commit changes a sync job's state, and that waits for the answers. */
    return c->job->options.mode == PS_SYNC && !c->is_stopping && !is_final(c) && !awaits_verdict;
}

bool ps_snapshots_are_done(const struct ps_coordinator *c)
{
    return !c->is_saving && !c->is_scoring && c->side_count == 0;
}

void ps_coordinator_saved(struct ps_coordinator *c, const struct ps_error *failure)
{
    if (!failure)
        ps_coordinator_report(c, (struct ps_event){PS_EVENT_CHECKPOINT, c->saving_version});
    if (ps_coordinator_host_done(c, failure)) {
        c->is_saving = false;
        c->saved_version = c->saving_version;
        c->saved_at_ms = c->now_ms;
        unpin(c, c->saved_version);
    }
    ps_coordinator_advance(c);
}

uint64_t ps_snapshots_omitted_count(const struct ps_coordinator *c)
{
    return c->job->data[PS_DATA_VALID].record_count - c->job->scored_count;
}

/* Each decision is saved, and the pin for that also shows that the servers have the new rate. */
static int steer(struct ps_coordinator *c, struct ps_error *err)
{
    /* A job without the pause would not have this score. */
    uint64_t every = c->job->options.eval_every.versions;
    if (ps_step_plan_pauses_at(&c->job->pace, c->scored_version) &&
        (every == 0 || c->scored_version % every != 0))
        return 0;
    int decisions = ps_early_stopping_judge(&c->position.steering, &c->job->options,
                                            c->scored_version, &c->score, err);
    if (decisions <= 0)
        return decisions;
    c->wants |= PS_WANT_SAVE;
    if (decisions & PS_KEEP_IT)
        ps_coordinator_report(c, (struct ps_event){PS_EVENT_BEST});
    if (decisions & PS_LOWER_RATE) {
        tell_rate(c);
        ps_coordinator_report(c, (struct ps_event){PS_EVENT_PLATEAU});
    }
    if (decisions & PS_STOP_EARLY)
        ps_coordinator_report(c, (struct ps_event){PS_EVENT_EARLY_STOP});
    return 0;
}

void ps_snapshots_take_score(struct ps_coordinator *c, const struct ps_metrics *metrics)
{
    if (c->is_checking) {
        c->is_scoring = c->is_checking = false;
        c->position.is_checked = true;
        unpin(c, c->scoring_version);
        return;
    }
    struct ps_ending failure = {PS_ROLE_FAILED};
    if (ps_metrics_merge(&c->scoring, metrics, &failure.error) < 0) {
        ps_coordinator_end(c, failure);
        return;
    }
    if (c->ledgers[PS_LEASE_SCORE].first < c->score_task_end)
        return;
    c->is_scoring = false;
    c->has_score = true;
    ps_metrics_settle(&c->scoring);
    c->scoring.omitted_count = ps_snapshots_omitted_count(c);
    ps_metrics_clear(&c->score);
    c->score = c->scoring;
    c->scoring = (struct ps_metrics){0};
    c->scored_version = c->scoring_version;
    c->scored_at_ms = c->now_ms;
    ps_coordinator_report(
        c, (struct ps_event){PS_EVENT_SCORE, c->scored_version, &c->score, "workers"});
    unpin(c, c->scored_version);
    if (is_steered(c) && steer(c, &failure.error) < 0)
        ps_coordinator_end(c, failure);
}

void ps_snapshots_take_side_score(struct ps_coordinator *c, const struct ps_metrics *metrics,
                                  const char *why)
{
    if (metrics)
        ps_coordinator_report(
            c, (struct ps_event){PS_EVENT_SCORE, c->side_queue[0], metrics, "side-car"});
    leave_side_queue(c, 0, metrics ? NULL : why);
}
