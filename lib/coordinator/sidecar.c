#include "coordinator/state.h"

#include <math.h>

/* What the waiting snapshots of the dense weights may take up on all servers together. */
#define QUEUE_SIZE_MAX ((size_t)1 << 30)

static void warn_of_gap(struct ps_coordinator *c, uint64_t version, const char *reason)
{
    ps_coordinator_warn(c, "the sidecar evaluator did not evaluate global step %ju: %s",
                        (uintmax_t)version, reason);
}

void ps_sidecar_start(struct ps_coordinator *c)
{
    struct ps_sidecar *s = &c->sidecar;
    uint64_t version = c->position.version;
    bool is_owed = ps_coordinator_is_at_last_step(c) || (c->job->options.evaluator && version > 0);
    if (is_owed && !c->position.has_sidecar_result)
        c->snapshots.wanted |= PS_SNAPSHOT_FOR_SIDECAR;
    for (size_t i = 0; i < s->count; i++) {
        if (s->versions[i] < version)
            warn_of_gap(c, s->versions[i], "a server was lost");
        else if (s->versions[i] == version)
            c->snapshots.wanted |= PS_SNAPSHOT_FOR_SIDECAR;
    }
    s->count = 0;
}

/* `reason` is NULL if the version was evaluated. */
static void dequeue(struct ps_coordinator *c, size_t index, const char *reason)
{
    struct ps_sidecar *s = &c->sidecar;
    uint64_t version = s->versions[index];
    if (reason)
        warn_of_gap(c, version, reason);
    s->count--;
    memmove(&s->versions[index], &s->versions[index + 1], (s->count - index) * sizeof version);
    ps_pins_unpin(c, version);
}

void ps_sidecar_enqueue(struct ps_coordinator *c)
{
    size_t block_count = 1 + ps_optimizer_state_count(&c->job->options.optimizer);
    size_t count_max = QUEUE_SIZE_MAX / (c->job->layout.count * block_count * sizeof(float));
    if (c->sidecar.count >= PS_MIN(PS_MAX(count_max, 2), PS_SIDECAR_QUEUE_MAX))
        dequeue(c, 1, "it fell too far behind"); /* it may be evaluating the first */
    c->sidecar.versions[c->sidecar.count++] = c->position.version;
}

void ps_sidecar_tick(struct ps_coordinator *c)
{
    struct ps_sidecar *s = &c->sidecar;
    const struct ps_cluster_member *member = c->membership.sidecar;
    s->absent_since_ms = member && member->is_ready ? NAN : fmin(s->absent_since_ms, c->now_ms);
    /* An evaluator that the job counts on may come back; another need not. */
    double timeout_ms = c->job->options.evaluator || member ? c->wait_ms : 0;
    while (s->count > 0 && c->now_ms - s->absent_since_ms >= timeout_ms)
        dequeue(c, 0, "it is gone, or cannot reach the servers");
}

void ps_sidecar_take_result(struct ps_coordinator *c, const struct ps_metrics *metrics,
                            const char *reason)
{
    if (metrics)
        ps_coordinator_report(c, (struct ps_job_event){PS_EVENT_EVALUATION,
                                                       .version = c->sidecar.versions[0],
                                                       .metrics = metrics, .who = "side-car"});
    dequeue(c, 0, metrics ? NULL : reason);
}

void ps_sidecar_note_hang(struct ps_coordinator *c, uint64_t version)
{
    struct ps_sidecar *s = &c->sidecar;
    s->hang_count = version == s->hang_version ? s->hang_count + 1 : 1;
    s->hang_version = version;
    if (s->hang_count >= PS_HANGS_MAX)
        dequeue(c, 0, "it keeps hanging (--task-timeout)");
}
