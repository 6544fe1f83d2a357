/* How a job is going, as its coordinator sees it. Looking changes nothing. */
#pragma once

#include "coordinator/coordinator.h"
#include "proto/heartbeat_stats.h"

/* Rates and shares are of the recent past. What is not known is NaN. */
struct ps_job_status {
    const char *state;
    double records_per_second, seconds_left;
    double shares[PS_ACTIVITY_COUNT];
    enum ps_activity bottleneck; /* PS_ACTIVITY_WAITING if none is known */
};

/* Its texts hold until the coordinator's next step. */
struct ps_member_status {
    enum ps_role role;
    const char *name, *detail, *state;
    double silent_seconds;

    /* Of a worker. */
    uint64_t record_count;
    double records_per_second, staleness;
    double shares[PS_ACTIVITY_COUNT];

    /* Of a server. */
    int number; /* -1 while it has no slice */
    uint64_t server_stats[PS_HEARTBEAT_STAT_COUNT];
    double received_per_second, sent_per_second;
};

/* length is the last version, or 0 if that is not known. */
struct ps_job_status ps_coordinator_status(const struct ps_coordinator *coordinator,
                                           uint64_t length);

/* Goes through the members. *position starts at 0. */
bool ps_coordinator_next_member(const struct ps_coordinator *coordinator, size_t *position,
                                struct ps_member_status *member);

const char *ps_activity_name(enum ps_activity activity);
