/* The coordinator as a state machine. It gathers the servers, leases tasks, commits steps, and
 * pins the snapshots that are saved and evaluated. It never sees a weight.
 *
 * It belongs to one thread of server 0, and does its I/O through callbacks. */
#pragma once

#include "client/kv_client.h"
#include "job/early_stopping.h"
#include "metrics/metrics.h"

/* What a checkpoint keeps of the coordinator. */
struct ps_training_state {
    uint64_t version, record_count;
    uint64_t skipped_batch_count, skipped_record_count;
    double loss_average;         /* NaN before any training */
    bool has_mixed_fingerprints; /* the workers' fingerprints differed */
    char fingerprint[256];
    struct ps_early_stopping early_stopping;
    bool has_sidecar_result; /* no checkpoint keeps this; a restore may know it otherwise */
    bool is_checked;         /* the last step has passed the final check; see snapshot_pins.c */
};

bool ps_training_state_is_final(const struct ps_training_state *position, const struct ps_job *job);

/* The learning rate of the step from a version, after the plateaus so far. */
double ps_training_state_rate(const struct ps_training_state *position, const struct ps_job *job,
                              uint64_t version);

struct ps_job_event {
    enum ps_job_event_kind {
        PS_EVENT_RUNNING,    /* at the start, and after each recovery */
        PS_EVENT_JOIN,       /* who; text: its fingerprint or address */
        PS_EVENT_STEP,       /* metrics of its records */
        PS_EVENT_EPOCH,      /* likewise, of those since this start */
        PS_EVENT_EVALUATION, /* metrics; who is "workers" or "side-car" */
        PS_EVENT_CHECKPOINT,
        PS_EVENT_FAULT,   /* who; text */
        PS_EVENT_RETRY,   /* who; text; perhaps batch: a task failed, and is tried again */
        PS_EVENT_SKIP,    /* who; text; batch: it failed too often, and --skip-limit allows that */
        PS_EVENT_RETIRE,  /* who has been told to stop */
        PS_EVENT_WARNING, /* text */
        PS_EVENT_BEST,    /* these three are what the current version's validation has decided */
        PS_EVENT_PLATEAU,
        PS_EVENT_EARLY_STOP,
    } kind;
    uint64_t version;
    const struct ps_metrics *metrics;
    const char *who, *text;
    const uint64_t *batch, *staleness; /* where they apply */
    bool is_worker_lost;               /* of a fault */
};

/* Of `restore` and `save`, one runs at a time. The cluster holds until it is reported as done. */
struct ps_coordinator_callbacks {
    struct ps_transport transport;
    void *context;
    void (*report)(void *context, const struct ps_job_event *event);
    /* Starts to load the newest checkpoint, or the first weights. ps_coordinator_restored follows.
     */
    void (*restore)(void *context, const struct ps_cluster *cluster);
    /* Starts to save a pinned version. ps_coordinator_saved follows. */
    void (*save)(void *context, const struct ps_cluster *cluster,
                 const struct ps_training_state *position);
    /* Names a training batch's records, for a message. */
    void (*name_records)(void *context, uint64_t batch, struct ps_error *text);
};

/* Of async gradients, in this start. */
struct ps_staleness {
    uint64_t count, sum, max;
    uint64_t refused_count;
};

struct ps_job_summary {
    struct ps_training_state position;
    uint64_t saved_version; /* 0 if there is no checkpoint */
    struct ps_staleness staleness;
    double seconds, records_per_second; /* of this start */
    bool has_stopped_early, is_stop_requested;
    bool has_validation;
    uint64_t validation_version;
    struct ps_metrics validation;
};

struct ps_coordinator;

/* The job is borrowed. */
PS_MUST_CHECK struct ps_coordinator *ps_coordinator_new(struct ps_coordinator_callbacks callbacks,
                                                        const struct ps_job *job,
                                                        uint64_t first_generation, double wait_ms,
                                                        struct ps_error *err);
void ps_coordinator_free(struct ps_coordinator *coordinator);

void ps_coordinator_step(struct ps_coordinator *coordinator, const struct ps_input *input);

/* The calls below bring no time with them, as an input does. So this comes first, or they take
 * effect as of the last input. */
void ps_coordinator_note_time(struct ps_coordinator *coordinator, double now_ms);

/* failure is NULL on success. If it is PS_ERROR_PASSING the servers are gathered anew; any other
 * fails the job. */
void ps_coordinator_restored(struct ps_coordinator *coordinator,
                             const struct ps_training_state *position,
                             const struct ps_error *failure);
void ps_coordinator_saved(struct ps_coordinator *coordinator, const struct ps_error *failure);

void ps_coordinator_request_checkpoint(struct ps_coordinator *coordinator);

/* Likewise, unless that version or a later one is saved or being saved. */
void ps_coordinator_ensure_checkpoint(struct ps_coordinator *coordinator, uint64_t version);

/* Saves a checkpoint and ends as PS_JOB_DONE, so that every role leaves and none is restarted. */
void ps_coordinator_request_stop(struct ps_coordinator *coordinator);

/* Saves a checkpoint and ends, leaving the other roles to wait for the next start. */
void ps_coordinator_stop(struct ps_coordinator *coordinator, int signal_number);

/* Saves a checkpoint, and fails. */
void ps_coordinator_save_and_fail(struct ps_coordinator *coordinator,
                                  const struct ps_error *failure);

/* For a stream: its records reach as far as that version. */
void ps_coordinator_set_stream_limit(struct ps_coordinator *coordinator, uint64_t version);

void ps_coordinator_fail(struct ps_coordinator *coordinator, const struct ps_error *failure);

/* PS_RUNNING until the others have been told, too. */
const struct ps_outcome *ps_coordinator_outcome(const struct ps_coordinator *coordinator);

/* The first summary after the end takes over the last validation's metrics, which the caller must
 * clear. No other summary has them. */
void ps_coordinator_summarise(struct ps_coordinator *coordinator, struct ps_job_summary *summary);
