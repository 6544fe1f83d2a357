/* What the coordinator's files share:
 *
 *     coordinator.c  its inputs, and its phases from gathering the servers to training
 *     endings.c      stopping, finishing and giving up
 *     roster.c       who is connected
 *     leases.c       who works on what
 *     setbacks.c     tasks that fail, or whose worker is lost
 *     steps.c        finished batches into versions
 *     cuts.c         pinned versions, saved and scored
 *     status.c       rates and shares of time, which decide nothing
 *
 * Handlers only note what happened. After each, ps_coordinator_advance does what has become
 * possible. */
#pragma once

#include "coordinator/coordinator.h"
#include "proto/heartbeat_stats.h"
#include "sched/task_queue.h"

enum ps_lease_kind { PS_LEASE_TRAIN, PS_LEASE_SCORE, PS_LEASE_SIDE, PS_LEASE_NONE };

/* Of a worker's batches, or of the job's versions. */
struct ps_output_rate {
    double at_ms; /* of the last one, or of the first lease; NaN before that */
    double last_ms;
    uint64_t record_count;
    struct ps_trend recent, long_run;
};

struct ps_member {
    ps_peer peer;
    uint64_t number; /* no other member ever has it */
    enum ps_role role;
    char name[96];
    struct ps_address detail; /* a server's address, or a worker's fingerprint */
    double heard_at_ms;
    bool is_placed; /* it has been sent this generation's PS_MSG_ASSIGN or PS_MSG_WELCOME */
    bool is_ready;
    bool owes_answer;           /* a server, to a broadcast */
    bool wants_last, is_called; /* a worker, for a PS_MSG_FINAL_PULL that it has not yet answered */

    double retired_at_ms; /* NaN unless it has been told to stop */
    uint64_t retired_version;

    bool is_idle, is_starving;
    double starves_until_ms;
    unsigned failure_count; /* in a row */
    double rests_until_ms;  /* NaN unless it has just failed */
    TAILQ_ENTRY(ps_member) idle_link;
    enum ps_lease_kind lease;
    uint64_t task, attempt;
    uint64_t batches_left; /* this task and its followers */
    double leased_at_ms;
    double progressed_at_ms; /* when it last began a batch of a longer task */
    bool has_trained;
    uint64_t last_batch;

    size_t noun_size; /* of the name's start, which says its role */
    struct ps_output_rate output;
    uint64_t vitals[PS_VITAL_COUNT];
    struct ps_trend trend; /* of those */
    double pinged_at_ms;
};

enum ps_phase { PS_GATHERING, PS_ASSIGNING, PS_RESTORING, PS_TRAINING, PS_ENDED };

/* How a member goes. */
enum ps_parting {
    PS_DISMISSED, /* by us, or by a signal */
    PS_CUT_OFF,   /* it fell silent, or left as it could not reach a server */
    PS_VANISHED,  /* it died, perhaps of its task */
    PS_HUNG,      /* it is alive, and does not finish its batch */
};

/* Who wants the next cut. */
enum ps_want { PS_WANT_SAVE = 1, PS_WANT_SCORE = 2, PS_WANT_SIDE = 4, PS_WANT_CHECK = 8 };

enum { PS_SIDE_QUEUE_MAX = 256 };

struct ps_coordinator {
    struct ps_coordinator_host host;
    const struct ps_job *job;
    struct ps_buffer job_bytes, welcome, scratch;
    double wait_ms, now_ms;
    double unsettled_at_ms; /* the start, or the last loss of a member */
    enum ps_phase phase;
    double waiting_since_ms; /* for servers or workers; NaN if none is missing */
    struct ps_error last_fault;
    double assign_at_ms;        /* no sooner */
    unsigned failed_save_count; /* in a row */

    bool is_stopping; /* `outcome` takes effect once a checkpoint is saved */
    bool is_called_off;
    double stopped_at_ms;
    struct ps_ending outcome, ending;

    /* roster.c */
    struct ps_member **members; /* by peer */
    size_t member_capacity, role_counts[PS_ROLE_COUNT];
    size_t ready_worker_count, told_worker_count;
    struct ps_member *servers[PS_SERVERS_MAX], *side_car;
    struct ps_address *addresses;
    struct ps_cluster cluster;
    size_t answers_owed;
    uint64_t joined_count;
    bool has_warned_of_workers, has_warned_of_precision;
    double last_call_at_ms; /* NaN before this generation's first PS_MSG_FINAL_PULL */

    /* leases.c */
    struct ps_task_queue ledgers[2]; /* for training and for scoring */
    double typical_ms[2];
    TAILQ_HEAD(, ps_member) idle;
    uint64_t attempt_count;
    size_t starving_count;
    struct ps_staleness staleness;

    /* setbacks.c */
    uint64_t side_hang_version;
    unsigned side_hang_count; /* on that version */

    /* steps.c */
    struct ps_position position;
    uint64_t limit;            /* the version at which training next pauses */
    uint64_t supplied_version; /* the last that there are records for */
    uint64_t *attempts;
    struct ps_metrics step_metrics, epoch_metrics;
    uint64_t step_skipped_batches, step_skipped_records; /* a cut within the step omits them */
    bool has_trained_batch;
    uint64_t trained_batch; /* the latest that gave a gradient */
    bool is_measuring;
    struct ps_exact_sum squares;
    double first_lease_at_ms, first_step_at_ms, last_step_at_ms;
    uint64_t first_step_records, later_records;

    /* cuts.c */
    unsigned wants, pinning; /* sets of ps_want */
    double saved_at_ms, scored_at_ms;
    bool is_host_busy, is_saving, is_scoring;
    bool is_checking; /* that score is the last version's check, on trained_batch */
    uint64_t saving_version, saved_version;
    uint64_t scoring_version, first_score_task, score_task_end;
    struct ps_metrics scoring;
    uint64_t side_queue[PS_SIDE_QUEUE_MAX];
    size_t side_count;
    double side_lost_at_ms;
    bool has_score;
    uint64_t scored_version;
    struct ps_metrics score;

    /* status.c */
    struct ps_output_rate output;
    double held_ms[PS_OCCUPATION_COUNT]; /* since the last tick */
    struct ps_trend holds;
};

/* coordinator.c */
void ps_coordinator_advance(struct ps_coordinator *c);
void ps_coordinator_report(struct ps_coordinator *c, struct ps_event event);
/* Gives up the generation, to go back to the last checkpoint. */
void ps_coordinator_regather(struct ps_coordinator *c);
/* Takes what the host says of a restore or a save. Returns whether to go on from there. */
bool ps_coordinator_host_done(struct ps_coordinator *c, const struct ps_error *failure);

/* endings.c */
/* Ends at once. */
void ps_coordinator_end(struct ps_coordinator *c, struct ps_ending ending);
/* Ends once a checkpoint is saved, which ps_shutdown_advance_stop sees to. */
void ps_shutdown_begin_stop(struct ps_coordinator *c, struct ps_ending outcome);
void ps_shutdown_advance_stop(struct ps_coordinator *c);
/* The final version is saved and scored. */
void ps_shutdown_finish(struct ps_coordinator *c);
/* Stops the job if servers or workers have been missing for all of the wait. */
void ps_shutdown_watch_for_absence(struct ps_coordinator *c);
/* Once it has ended: tells the members, and lets them go. */
void ps_shutdown_take_leave(struct ps_coordinator *c);

/* roster.c */
void ps_membership_join(struct ps_coordinator *c, const struct ps_input *input);
void ps_membership_ready(struct ps_coordinator *c, struct ps_member *member);
/* Forgets a member, and reports why. */
void ps_membership_lose(struct ps_coordinator *c, struct ps_member *member, enum ps_parting parting,
                        const char *why);
/* Closes its connection, and forgets it without a word. */
void ps_membership_dismiss(struct ps_coordinator *c, struct ps_member *member);
void ps_membership_retire(struct ps_coordinator *c, struct ps_member *member);
/* Whether some worker is ready and not retiring. */
bool ps_membership_has_lasting_worker(const struct ps_coordinator *c);
/* Drops the silent and the hung, lets the retiring go, and wakes the resting. */
void ps_membership_tick(struct ps_coordinator *c);
/* If there are enough servers, gives each its slice. */
bool ps_membership_assign(struct ps_coordinator *c);
/* Lets the workers that want it pull the final state. Returns whether that is over. */
bool ps_membership_make_last_call(struct ps_coordinator *c);
void ps_membership_welcome_all(struct ps_coordinator *c);
void ps_membership_tell_servers(struct ps_coordinator *c, struct ps_message message);
/* Likewise, and c->answers_owed counts down as they answer. */
void ps_membership_ask_servers(struct ps_coordinator *c, struct ps_message message);

/* leases.c */
void ps_leases_offer(struct ps_coordinator *c, struct ps_member *member);
void ps_leases_dispatch(struct ps_coordinator *c);
void ps_leases_note_starving(struct ps_coordinator *c, struct ps_member *member, bool is_starving);
/* Returns false if the report makes no sense. */
bool ps_leases_report(struct ps_coordinator *c, struct ps_member *member,
                      const struct ps_message *report);
/* The member is going. */
void ps_leases_withdraw(struct ps_coordinator *c, struct ps_member *member,
                        enum ps_parting parting);

/* setbacks.c. The entry is the member's task, released already; NULL if that is done. */
void ps_retry_failure(struct ps_coordinator *c, struct ps_member *member,
                      struct ps_task_queue_entry *entry, const char *why);
void ps_retry_parting(struct ps_coordinator *c, const struct ps_member *member,
                      struct ps_task_queue_entry *entry, enum ps_parting parting);
void ps_retry_side_car_hang(struct ps_coordinator *c, uint64_t version);
void ps_retry_fail_job(struct ps_coordinator *c, const struct ps_member *member, const char *why);

/* steps.c */
/* done has the batch's metrics, and for async mode its worker and staleness. */
void ps_steps_take(struct ps_coordinator *c, uint64_t batch, uint64_t attempt,
                   struct ps_event done);
void ps_steps_skip(struct ps_coordinator *c, uint64_t batch);
/* Commits a step that is whole. */
void ps_steps_advance(struct ps_coordinator *c);
/* Lets training go on from the limit. */
void ps_steps_resume(struct ps_coordinator *c);
/* Whether no version has come for too long, counting from no earlier than since_ms. */
bool ps_steps_have_stalled(const struct ps_coordinator *c, double since_ms);
/* Brings the limit as near as can be, for a cut. */
void ps_steps_pause(struct ps_coordinator *c);

/* cuts.c */
void ps_snapshots_start(struct ps_coordinator *c);
/* Notes what is due at the new version, or by now. */
void ps_snapshots_note_version(struct ps_coordinator *c);
void ps_snapshots_note_time(struct ps_coordinator *c);
/* Once the servers have answered, starts what the pins are for. */
void ps_snapshots_use_pins(struct ps_coordinator *c);
/* At the limit, makes the cut that is wanted. Returns whether training may go on. */
bool ps_snapshots_advance(struct ps_coordinator *c);
bool ps_snapshots_are_done(const struct ps_coordinator *c);
/* The records of a score task. */
struct ps_slice ps_snapshots_score_records(const struct ps_coordinator *c, uint64_t task);
uint64_t ps_snapshots_omitted_count(const struct ps_coordinator *c);
void ps_snapshots_take_score(struct ps_coordinator *c, const struct ps_metrics *metrics);
/* metrics is NULL if that version goes unscored, for the reason given. */
void ps_snapshots_take_side_score(struct ps_coordinator *c, const struct ps_metrics *metrics,
                                  const char *why);

/* status.c */
void ps_output_rate_add(struct ps_output_rate *output, const struct ps_coordinator *c,
                        uint64_t record_count, uint64_t staleness);
/* Returns false if the body makes no sense. */
bool ps_status_take_ping(struct ps_coordinator *c, struct ps_member *member, struct ps_span body);
void ps_status_tick(struct ps_coordinator *c);
