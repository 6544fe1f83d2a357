#include "coordinator/state.h"

static bool is_due(const struct ps_coordinator *c, struct ps_interval every)
{
    return ps_coordinator_is_at_last_step(c) ||
           (every.steps && c->position.version % every.steps == 0);
}

void ps_pins_note_step(struct ps_coordinator *c)
{
    if (is_due(c, c->job->options.checkpoint_every))
        c->snapshots.wanted |= PS_SNAPSHOT_FOR_SAVE;
    if (is_due(c, c->job->options.eval_every) && c->job->eval_record_count > 0)
        c->snapshots.wanted |= PS_SNAPSHOT_FOR_VALIDATION;
}

static bool has_elapsed(const struct ps_coordinator *c, struct ps_interval every, double since_ms)
{
    return every.ms > 0 && c->now_ms - since_ms >= every.ms;
}

void ps_pins_tick(struct ps_coordinator *c)
{
    const struct ps_pins *s = &c->snapshots;
    const struct ps_validation *v = &c->validation;
    if (s->pinning || ps_coordinator_is_at_last_step(c) || c->position.version == 0)
        return;
    if (!s->is_saving && has_elapsed(c, c->job->options.checkpoint_every, s->saved_at_ms))
        c->snapshots.wanted |= PS_SNAPSHOT_FOR_SAVE;
    if (!v->is_running && c->position.version != v->version &&
        has_elapsed(c, c->job->options.eval_every, v->finished_at_ms))
        c->snapshots.wanted |= PS_SNAPSHOT_FOR_VALIDATION;
}

void ps_coordinator_request_checkpoint(struct ps_coordinator *c)
{
    c->snapshots.wanted |= PS_SNAPSHOT_FOR_SAVE;
    ps_coordinator_advance(c);
}

void ps_coordinator_ensure_checkpoint(struct ps_coordinator *c, uint64_t version)
{
    if (c->phase == PS_COORDINATOR_TRAINING && !(c->snapshots.pinning & PS_SNAPSHOT_FOR_SAVE) &&
        c->snapshots.saving_version < PS_MIN(version, c->position.version))
        ps_coordinator_request_checkpoint(c);
}

static void pin(struct ps_coordinator *c, unsigned uses)
{
    c->snapshots.pinning = uses;
    c->snapshots.wanted &= ~uses;
    struct ps_msg_pin pin = {.version = c->position.version,
                             .count = (uint64_t)__builtin_popcount(uses)};
    ps_membership_ask_servers(c, (struct ps_message){PS_MSG_PIN, .pin = pin});
}

void ps_pins_unpin(struct ps_coordinator *c, uint64_t version)
{
    ps_membership_tell_servers(c, (struct ps_message){PS_MSG_UNPIN, .unpin.version = version});
}

void ps_pins_use_pins(struct ps_coordinator *c)
{
    struct ps_pins *s = &c->snapshots;
    if (s->pinning & PS_SNAPSHOT_FOR_SAVE) {
        s->is_saving = c->is_checkpointer_busy = true;
        s->saving_version = c->position.version;
        c->callbacks.save(c->callbacks.context, &c->membership.cluster, &c->position);
    }
    if (s->pinning & (PS_SNAPSHOT_FOR_VALIDATION | PS_SNAPSHOT_FOR_CHECK))
        ps_validation_begin(c, s->pinning == PS_SNAPSHOT_FOR_CHECK);
    if (s->pinning & PS_SNAPSHOT_FOR_SIDECAR)
        ps_sidecar_enqueue(c);
    s->pinning = 0;
}

/* Weights can be finite and yet give no finite loss, which only the next step would show. So a
 * worker tries the last step's weights before they are saved. Returns whether to wait for that. */
static bool await_final_check(struct ps_coordinator *c)
{
    if (!ps_coordinator_is_at_last_step(c) || c->position.is_checked)
        return false;
    c->position.is_checked = !*c->job->model_text || !c->steps.has_trained_batch;
    if (c->position.is_checked || c->shutdown.is_stopping)
        return false;
    if (!c->validation.is_running)
        pin(c, PS_SNAPSHOT_FOR_CHECK);
    return true;
}

bool ps_pins_advance(struct ps_coordinator *c)
{
    struct ps_pins *s = &c->snapshots;
    bool is_stopping = c->shutdown.is_stopping;
    if (is_stopping)
        s->wanted = PS_SNAPSHOT_FOR_SAVE;
    if (await_final_check(c))
        return false;
    if (s->saving_version == c->position.version)
        s->wanted &= ~(unsigned)PS_SNAPSHOT_FOR_SAVE;
    if (s->wanted & PS_SNAPSHOT_FOR_SAVE && !is_stopping)
        s->wanted |= PS_SNAPSHOT_FOR_SIDECAR;
    if (!c->membership.sidecar && !c->job->options.evaluator)
        s->wanted &= ~(unsigned)PS_SNAPSHOT_FOR_SIDECAR;

    /* With early stopping or reduce-on-plateau, nothing happens at a step until it is validated. */
    bool validation_decides = ps_job_options_track_best(&c->job->options) && !is_stopping;
    bool wants_validation = s->wanted & PS_SNAPSHOT_FOR_VALIDATION;
    if (c->validation.is_running && (validation_decides || wants_validation))
        return false;
    if (!s->wanted)
        return true;
    /* Training waits for the previous save, rather than skip one or pile up pins. */
    if (s->wanted & PS_SNAPSHOT_FOR_SAVE && s->is_saving)
        return false;
    if (validation_decides && wants_validation) {
        pin(c, PS_SNAPSHOT_FOR_VALIDATION);
        return false;
    }
    pin(c, s->wanted);
    /* Only a commit changes a sync job's state, and a commit waits for the servers' answers. */
    return c->job->options.mode == PS_SYNC && !is_stopping && !ps_coordinator_is_at_last_step(c);
}

void ps_coordinator_saved(struct ps_coordinator *c, const struct ps_error *failure)
{
    struct ps_pins *s = &c->snapshots;
    if (!failure)
        ps_coordinator_report(c, (struct ps_job_event){PS_EVENT_CHECKPOINT, s->saving_version});
    if (ps_coordinator_checkpointer_done(c, failure)) {
        s->is_saving = false;
        s->saved_version = s->saving_version;
        s->saved_at_ms = c->now_ms;
        ps_pins_unpin(c, s->saved_version);
    }
    ps_coordinator_advance(c);
}
