#include "coordinator/state.h"

#include <math.h>

/* The estimate of the time left looks further back, to take in the pauses for validation and saves.
 */
enum { RECENT_MS = 20000, RECENT_BATCHES = 5, LONG_RUN_MS = 300000 };

static double recent_ms(const struct ps_coordinator *c)
{
    return fmax(RECENT_MS, RECENT_BATCHES * c->leases.training.typical_ms);
}

void ps_throughput_add(struct ps_throughput *t, const struct ps_coordinator *c,
                       uint64_t record_count, uint64_t staleness)
{
    const double amounts[PS_HEARTBEAT_STAT_COUNT] = {(double)record_count, 1, (double)staleness};
    t->last_ms = c->now_ms - fmin(t->at_ms, c->now_ms);
    t->at_ms = c->now_ms;
    t->record_count += record_count;
    ps_moving_rates_add(&t->recent, t->last_ms, recent_ms(c), amounts);
    ps_moving_rates_add(&t->long_run, t->last_ms, LONG_RUN_MS, amounts);
}

/* The throughput falls while a result is overdue. */
double ps_throughput_per_second(const struct ps_throughput *t, const struct ps_coordinator *c)
{
    struct ps_moving_rates rates = t->recent;
    double overdue_ms = fmax(c->now_ms - t->at_ms - 2 * t->last_ms, 0);
    ps_moving_rates_add(&rates, overdue_ms, recent_ms(c),
                        (const double[PS_HEARTBEAT_STAT_COUNT]){0});
    return 1e3 * ps_moving_rate(&rates, PS_THROUGHPUT_RECORDS);
}

bool ps_member_stats_take_ping(struct ps_member_stats *stats, const struct ps_coordinator *c,
                               bool is_server, struct ps_span body)
{
    if (body.size != sizeof stats->totals)
        return body.size == 0;
    struct ps_cursor cursor = {.rest = body};
    double amounts[PS_HEARTBEAT_STAT_COUNT], sum = 0;
    for (size_t i = 0; i < PS_HEARTBEAT_STAT_COUNT; i++) {
        uint64_t value = ps_get_u64(&cursor);
        bool is_gauge = is_server && (i == PS_SERVER_STAT_SIZE || i == PS_SERVER_STAT_ROWS);
        stats->totals[i] = is_gauge ? value : stats->totals[i] + value;
        amounts[i] = is_server ? (double)value : (double)value / 1e3;
        sum += amounts[i];
    }
    ps_moving_rates_add(&stats->rates, is_server ? c->now_ms - stats->pinged_at_ms : sum,
                        recent_ms(c), amounts);
    stats->pinged_at_ms = c->now_ms;
    return true;
}

void ps_job_stats_note_step(struct ps_coordinator *c, uint64_t record_count)
{
    struct ps_job_stats *stats = &c->stats;
    if (stats->first_step_records == 0) {
        stats->first_step_records = record_count;
        stats->first_step_at_ms = c->now_ms;
    } else {
        stats->later_records += record_count;
    }
    stats->last_step_at_ms = c->now_ms;
    ps_throughput_add(&stats->throughput, c, record_count, 0);
}

/* The first step warms caches up, so the throughput leaves it out unless it is the only one. */
void ps_job_stats_summarise(const struct ps_job_stats *stats, struct ps_job_summary *summary)
{
    if (stats->first_step_records == 0)
        return;
    summary->seconds = (stats->last_step_at_ms - stats->first_lease_at_ms) / 1e3;
    double steady_seconds = (stats->last_step_at_ms - stats->first_step_at_ms) / 1e3;
    if (steady_seconds > 0)
        summary->records_per_second = (double)stats->later_records / steady_seconds;
    else if (summary->seconds > 0)
        summary->records_per_second = (double)stats->first_step_records / summary->seconds;
}

/* Why no batch can be leased. While one can, it is PS_ACTIVITY_COMPUTE. */
static enum ps_activity blocker(const struct ps_coordinator *c)
{
    if (c->position.version < c->steps.limit)
        return PS_ACTIVITY_COMPUTE;
    if (c->snapshots.is_saving && c->snapshots.wanted & PS_SNAPSHOT_FOR_SAVE)
        return PS_ACTIVITY_SAVING;
    if (c->position.version >= c->steps.supplied_version)
        return PS_ACTIVITY_INPUT;
    return c->validation.is_running ? PS_ACTIVITY_EVALUATION : PS_ACTIVITY_WAITING;
}

/* The blocked time is to explain the workers' waiting, so it counts only while there are workers.
 */
void ps_coordinator_note_time(struct ps_coordinator *c, double now_ms)
{
    if (c->phase == PS_COORDINATOR_TRAINING && c->membership.ready_worker_count > 0)
        c->stats.blocked_ms[blocker(c)] += now_ms - c->now_ms;
    c->now_ms = now_ms;
}

void ps_job_stats_tick(struct ps_coordinator *c)
{
    double sum = 0;
    for (size_t i = 0; i < PS_ACTIVITY_COUNT; i++)
        sum += c->stats.blocked_ms[i];
    ps_moving_rates_add(&c->stats.blocked, sum, recent_ms(c), c->stats.blocked_ms);
    memset(c->stats.blocked_ms, 0, sizeof c->stats.blocked_ms);
}
