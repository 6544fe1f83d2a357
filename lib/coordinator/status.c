#include "coordinator/status.h"

#include "coordinator/state.h"

#include <math.h>

const char *ps_activity_name(enum ps_activity activity)
{
    static const char *const names[PS_ACTIVITY_COUNT] = {"input",   "compute", "wire",
                                                         "scoring", "saving",  "waiting"};
    return names[activity];
}

static void get_shares(const struct ps_moving_rates *rates, double *shares)
{
    for (size_t i = 0; i < PS_ACTIVITY_COUNT; i++)
        shares[i] = rates->ms > 0 ? ps_moving_rate(rates, i) : NAN;
}

/* The time of the workers on the critical path. A sync step waits for the worker that waits least;
 * in async mode all count alike. */
static struct ps_moving_rates critical_path(const struct ps_coordinator *c)
{
    struct ps_moving_rates all = {0};
    for (size_t i = 0; i < c->membership.capacity; i++) {
        const struct ps_cluster_member *m = c->membership.members[i];
        if (!m || m->role != PS_ROLE_WORKER || m->stats.rates.ms == 0)
            continue;
        const struct ps_moving_rates *own = &m->stats.rates;
        if (c->job->options.mode == PS_ASYNC) {
            all.ms += 1;
            for (size_t k = 0; k < PS_ACTIVITY_COUNT; k++)
                all.sums[k] += ps_moving_rate(own, k);
        } else if (all.ms == 0 || ps_moving_rate(own, PS_ACTIVITY_WAITING) <
                                      ps_moving_rate(&all, PS_ACTIVITY_WAITING)) {
            all = *own;
        }
    }
    return all;
}

static void find_bottleneck(const struct ps_coordinator *c, struct ps_job_status *status)
{
    struct ps_moving_rates workers = critical_path(c);
    double *shares = status->shares, largest = 0;
    get_shares(&workers, shares);
    /* A worker sees only that it waits. The coordinator knows when a stream or a save is why. */
    static const enum ps_activity causes[] = {PS_ACTIVITY_INPUT, PS_ACTIVITY_SAVING};
    for (size_t i = 0; workers.ms > 0 && i < PS_COUNT_OF(causes); i++) {
        double explained =
            fmin(shares[PS_ACTIVITY_WAITING], ps_moving_rate(&c->stats.blocked, causes[i]));
        shares[PS_ACTIVITY_WAITING] -= explained;
        shares[causes[i]] += explained;
    }
    for (enum ps_activity each = 0; each < PS_ACTIVITY_WAITING; each++) {
        if (shares[each] > largest) {
            largest = shares[each];
            status->bottleneck = each;
        }
    }
}

static const char *job_state(const struct ps_coordinator *c)
{
    if (c->shutdown.is_stopping)
        return "stopping";
    if (c->phase < PS_COORDINATOR_TRAINING)
        return c->phase == PS_COORDINATOR_GATHERING ? "gathering" : "restoring";
    if (c->phase == PS_COORDINATOR_ENDED || ps_coordinator_is_at_last_step(c))
        return "finishing";
    return c->membership.ready_worker_count == 0 ? "waiting" : "training";
}

struct ps_job_status ps_coordinator_status(const struct ps_coordinator *c, uint64_t step_count)
{
    struct ps_job_status status = {.state = job_state(c),
                                   .records_per_second =
                                       ps_throughput_per_second(&c->stats.throughput, c),
                                   .seconds_left = NAN,
                                   .bottleneck = PS_ACTIVITY_WAITING};
    double steps_per_ms = ps_moving_rate(&c->stats.throughput.long_run, PS_THROUGHPUT_RESULTS);
    bool is_training = c->phase == PS_COORDINATOR_TRAINING && c->membership.ready_worker_count > 0;
    uint64_t steps_left = step_count - PS_MIN(c->position.version, step_count);
    if (is_training && step_count > 0 && steps_per_ms > 0)
        status.seconds_left = (double)steps_left / steps_per_ms / 1e3;
    find_bottleneck(c, &status);
    return status;
}

static const char *member_state(const struct ps_cluster_member *m)
{
    if (!isnan(m->retired_at_ms))
        return "retiring";
    if (!m->is_admitted)
        return "standby";
    if (ps_role_is_server(m->role))
        return "serving";
    if (m->work.kind != PS_WORK_NONE)
        return m->work.kind == PS_WORK_TRAIN ? "training" : "scoring";
    return m->is_ready ? "idle" : "joining";
}

bool ps_coordinator_next_member(const struct ps_coordinator *c, size_t *position,
                                struct ps_member_status *status)
{
    while (*position < c->membership.capacity && !c->membership.members[*position])
        ++*position;
    if (*position == c->membership.capacity)
        return false;
    const struct ps_cluster_member *m = c->membership.members[(*position)++];
    const struct ps_member_stats *stats = &m->stats;
    *status = (struct ps_member_status){
        .role = m->role,
        .name = m->name + m->noun_size,
        .detail = m->detail.text,
        .state = member_state(m),
        .silent_seconds = (c->now_ms - m->work.lease.heard_at_ms) / 1e3,
        .record_count = stats->throughput.record_count,
        .records_per_second = ps_throughput_per_second(&stats->throughput, c),
        .staleness = NAN,
        .number = ps_role_is_server(m->role) && m->is_admitted ? (int)m->server_number : -1,
        .received_per_second = 1e3 * ps_moving_rate(&stats->rates, PS_SERVER_STAT_RECEIVED),
        .sent_per_second = 1e3 * ps_moving_rate(&stats->rates, PS_SERVER_STAT_SENT)};
    const double *sums = stats->throughput.recent.sums;
    if (c->job->options.mode == PS_ASYNC && sums[PS_THROUGHPUT_RESULTS] > 0)
        status->staleness = sums[PS_THROUGHPUT_STALENESS] / sums[PS_THROUGHPUT_RESULTS];
    get_shares(&stats->rates, status->shares);
    memcpy(status->server_stats, stats->totals, sizeof stats->totals);
    return true;
}
