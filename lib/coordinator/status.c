#include "coordinator/status.h"

#include "coordinator/state.h"

#include <math.h>
#include <string.h>

/* The time left looks further back, so that it takes in the pauses for scores and saves. */
enum { RECENT_MS = 20000, RECENT_BATCHES = 5, LONG_RUN_MS = 300000 };

enum { RECORDS, RESULTS, STALENESS }; /* the amounts of an output */

const char *ps_occupation_name(enum ps_occupation occupation)
{
    static const char *const names[PS_OCCUPATION_COUNT] = {"input",   "compute", "wire",
                                                           "scoring", "saving",  "waiting"};
    return names[occupation];
}

static double recent_ms(const struct ps_coordinator *c)
{
    return fmax(RECENT_MS, RECENT_BATCHES * c->typical_ms[PS_LEASE_TRAIN]);
}

void ps_output_rate_add(struct ps_output_rate *output, const struct ps_coordinator *c,
                        uint64_t record_count, uint64_t staleness)
{
    const double amounts[PS_VITAL_COUNT] = {(double)record_count, 1, (double)staleness};
    output->last_ms = c->now_ms - fmin(output->at_ms, c->now_ms);
    output->at_ms = c->now_ms;
    output->record_count += record_count;
    ps_trend_add(&output->recent, output->last_ms, recent_ms(c), amounts);
    ps_trend_add(&output->long_run, output->last_ms, LONG_RUN_MS, amounts);
}

/* The rate falls while a result is overdue. */
static double records_per_second(const struct ps_output_rate *output,
                                 const struct ps_coordinator *c)
{
    struct ps_trend trend = output->recent;
    ps_trend_add(&trend, fmax(c->now_ms - output->at_ms - 2 * output->last_ms, 0), recent_ms(c),
                 (const double[PS_VITAL_COUNT]){0});
    return 1e3 * ps_trend_rate(&trend, RECORDS);
}

bool ps_status_take_ping(struct ps_coordinator *c, struct ps_member *member, struct ps_span body)
{
    struct ps_cursor cursor = {.rest = body};
    double amounts[PS_VITAL_COUNT], sum = 0;
    if (body.size != sizeof member->vitals)
        return body.size == 0;
    bool is_server = member->role >= PS_ROLE_SERVER;
    for (size_t i = 0; i < PS_VITAL_COUNT; i++) {
        uint64_t value = ps_get_u64(&cursor);
        bool is_level = is_server && (i == PS_STOCK_SIZE || i == PS_STOCK_ROWS);
        member->vitals[i] = is_level ? value : member->vitals[i] + value;
        sum += amounts[i] = is_server ? (double)value : (double)value / 1e3;
    }
    ps_trend_add(&member->trend, is_server ? c->now_ms - member->pinged_at_ms : sum, recent_ms(c),
                 amounts);
    member->pinged_at_ms = c->now_ms;
    return true;
}

/* Why no batch is leased. While some may be, it is PS_AT_COMPUTE. */
static enum ps_occupation hold_of(const struct ps_coordinator *c)
{
    if (c->position.version < c->limit)
        return PS_AT_COMPUTE;
    if (c->is_saving && c->wants & PS_WANT_SAVE)
        return PS_AT_SAVING;
    if (c->position.version >= c->supplied_version)
        return PS_AT_INPUT;
    return c->is_scoring ? PS_AT_SCORING : PS_AT_WAITING;
}

/* The holds are to explain the workers' waiting, so they cover the same time. */
void ps_coordinator_note_time(struct ps_coordinator *c, double now_ms)
{
    if (c->phase == PS_TRAINING && c->ready_worker_count > 0)
        c->held_ms[hold_of(c)] += now_ms - c->now_ms;
    c->now_ms = now_ms;
}

void ps_status_tick(struct ps_coordinator *c)
{
    double sum = 0;
    for (size_t i = 0; i < PS_OCCUPATION_COUNT; i++)
        sum += c->held_ms[i];
    ps_trend_add(&c->holds, sum, recent_ms(c), c->held_ms);
    memset(c->held_ms, 0, sizeof c->held_ms);
}

static void divide(const struct ps_trend *trend, double *shares)
{
    for (size_t i = 0; i < PS_OCCUPATION_COUNT; i++)
        shares[i] = trend->ms > 0 ? ps_trend_rate(trend, i) : NAN;
}

/* A sync step waits for the worker that waits least. In async mode all count alike. */
static struct ps_trend pace_setters(const struct ps_coordinator *c)
{
    struct ps_trend all = {0};
    for (size_t i = 0; i < c->member_capacity; i++) {
        const struct ps_member *m = c->members[i];
        if (!m || m->role != PS_ROLE_WORKER || m->trend.ms == 0)
            continue;
        if (c->job->options.mode == PS_ASYNC) {
            all.ms += 1;
            for (size_t k = 0; k < PS_OCCUPATION_COUNT; k++)
                all.sums[k] += ps_trend_rate(&m->trend, k);
        } else if (all.ms == 0 ||
                   ps_trend_rate(&m->trend, PS_AT_WAITING) < ps_trend_rate(&all, PS_AT_WAITING)) {
            all = m->trend;
        }
    }
    return all;
}

static void judge(const struct ps_coordinator *c, struct ps_status *status)
{
    struct ps_trend workers = pace_setters(c);
    double *shares = status->shares, most = 0;
    divide(&workers, shares);
    static const enum ps_occupation holds[] = {PS_AT_INPUT, PS_AT_SAVING};
    for (size_t i = 0; workers.ms > 0 && i < PS_COUNT_OF(holds); i++) {
        double explained = fmin(shares[PS_AT_WAITING], ps_trend_rate(&c->holds, holds[i]));
        shares[PS_AT_WAITING] -= explained;
        shares[holds[i]] += explained;
    }
    for (enum ps_occupation each = 0; each < PS_AT_WAITING; each++) {
        if (shares[each] > most) {
            most = shares[each];
            status->bottleneck = each;
        }
    }
}

static const char *state_of(const struct ps_coordinator *c)
{
    if (c->is_stopping)
        return "stopping";
    if (c->phase < PS_TRAINING)
        return c->phase == PS_GATHERING ? "gathering" : "restoring";
    if (c->phase == PS_ENDED || ps_position_is_final(&c->position, c->job))
        return "finishing";
    return c->ready_worker_count == 0 ? "waiting" : "training";
}

struct ps_status ps_coordinator_status(const struct ps_coordinator *c, uint64_t length)
{
    struct ps_status status = {state_of(c), records_per_second(&c->output, c), NAN,
                               .bottleneck = PS_AT_WAITING};
    double versions_per_ms = ps_trend_rate(&c->output.long_run, RESULTS);
    if (c->phase == PS_TRAINING && c->ready_worker_count > 0 && length > 0 && versions_per_ms > 0)
        status.seconds_left =
            (double)(length - PS_MIN(c->position.version, length)) / versions_per_ms / 1e3;
    judge(c, &status);
    return status;
}

static const char *member_state_of(const struct ps_member *m)
{
    if (!isnan(m->retired_at_ms))
        return "retiring";
    if (!m->is_placed)
        return "standby";
    if (m->role >= PS_ROLE_SERVER)
        return "serving";
    if (m->lease != PS_LEASE_NONE)
        return m->lease == PS_LEASE_TRAIN ? "training" : "scoring";
    return m->is_ready ? "idle" : "joining";
}

bool ps_coordinator_next_member(const struct ps_coordinator *c, size_t *position,
                                struct ps_member_status *status)
{
    while (*position < c->member_capacity && !c->members[*position])
        ++*position;
    if (*position == c->member_capacity)
        return false;
    const struct ps_member *m = c->members[(*position)++];
    const double *sums = m->output.recent.sums;
    *status = (struct ps_member_status){
        m->role,
        m->name + m->noun_size,
        m->detail.text,
        member_state_of(m),
        (c->now_ms - m->heard_at_ms) / 1e3,
        m->output.record_count,
        records_per_second(&m->output, c),
        c->job->options.mode == PS_ASYNC && sums[RESULTS] > 0 ? sums[STALENESS] / sums[RESULTS]
                                                              : NAN,
        .number = -1,
        .received_per_second = 1e3 * ps_trend_rate(&m->trend, PS_STOCK_RECEIVED),
        .sent_per_second = 1e3 * ps_trend_rate(&m->trend, PS_STOCK_SENT)};
    divide(&m->trend, status->shares);
    memcpy(status->stock, m->vitals, sizeof m->vitals);
    for (size_t i = 0; m->role >= PS_ROLE_SERVER && m->is_placed && i < c->cluster.server_count;
         i++)
        status->number = c->servers[i] == m ? (int)i : status->number;
    return true;
}
