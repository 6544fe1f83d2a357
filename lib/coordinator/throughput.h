/* The throughput of the job and of each member, and where their time goes. These figures are only
 * for coordinator/status.h and the summary: no decision about training reads them. */
#pragma once

#include "coordinator/coordinator.h"
#include "proto/heartbeat_stats.h"

/* The indices of a ps_throughput's rates. A result is a worker's batch, or the job's step. */
enum { PS_THROUGHPUT_RECORDS, PS_THROUGHPUT_RESULTS, PS_THROUGHPUT_STALENESS };

struct ps_throughput {
    double at_ms;   /* of the last result, or of the first lease; NaN before that */
    double last_ms; /* that the last result took */
    uint64_t record_count;
    struct ps_moving_rates recent, long_run;
};

struct ps_member_stats {
    struct ps_throughput throughput;
    uint64_t totals[PS_HEARTBEAT_STAT_COUNT]; /* of its heartbeats */
    struct ps_moving_rates rates;             /* likewise */
    double pinged_at_ms;
};

struct ps_job_stats {
    struct ps_throughput throughput;
    double first_lease_at_ms, first_step_at_ms, last_step_at_ms;
    uint64_t first_step_records, later_records;

    /* Why no batch could be leased: since the last tick, and over the recent past. */
    double blocked_ms[PS_ACTIVITY_COUNT];
    struct ps_moving_rates blocked;
};

void ps_throughput_add(struct ps_throughput *throughput, const struct ps_coordinator *c,
                       uint64_t record_count, uint64_t staleness);
double ps_throughput_per_second(const struct ps_throughput *throughput,
                                const struct ps_coordinator *c);

/* Takes the body of a PING. Returns false if it is malformed. */
bool ps_member_stats_take_ping(struct ps_member_stats *stats, const struct ps_coordinator *c,
                               bool is_server, struct ps_span body);

void ps_job_stats_note_step(struct ps_coordinator *c, uint64_t record_count);
void ps_job_stats_tick(struct ps_coordinator *c);

/* Sets the summary's seconds and records_per_second. */
void ps_job_stats_summarise(const struct ps_job_stats *stats, struct ps_job_summary *summary);
