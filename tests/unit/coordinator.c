/* The coordinator alone, through histories that the simulator does not reach. */
#include "check.h"

#include "coordinator/status.h"
#include "sched/retry.h"

enum { SERVER, WORKER, SIDECAR, PEER_COUNT };
enum { WAIT_MS = 600000, TASK_TIMEOUT_MS = 1800000 };

struct rig {
    struct ps_job job;
    struct ps_coordinator *coordinator;
    double now_ms;
    struct ps_message last[PEER_COUNT]; /* that each was sent; only the numbers hold */
    struct {
        uint64_t attempt, version;
    } task; /* the last that was leased */
    uint64_t generation;
    bool is_closed[PEER_COUNT];
};

static void send_message(void *context, ps_peer peer, const struct ps_message *message)
{
    struct rig *r = context;
    r->last[peer] = *message;
    if (message->type == PS_MSG_TRAIN) {
        r->task.attempt = message->train.attempt;
        r->task.version = message->train.version;
    } else if (message->type == PS_MSG_EVALUATE) {
        r->task.attempt = message->evaluate.attempt;
        r->task.version = message->evaluate.version;
    }
}

static void close_peer(void *context, ps_peer peer)
{
    struct rig *r = context;
    r->is_closed[peer] = true;
}

static void report(void *context, const struct ps_job_event *event)
{
}

static void restore(void *context, const struct ps_cluster *cluster)
{
}

static void save(void *context, const struct ps_cluster *cluster,
                 const struct ps_training_state *position)
{
}

static void name_records(void *context, uint64_t batch, struct ps_error *text)
{
}

/* A job of one record, and so by default of one step. */
static void open_rig(struct rig *r, const char *settings)
{
    struct ps_error err;
    *r = (struct rig){{.model_name = "", .model_text = "", .data[PS_DATA_TRAIN].record_count = 1}};
    r->job.data[PS_DATA_VALID].record_count = strstr(settings, "valid=") != NULL;
    assert_succeeds(ps_settings_parse_pairs(&r->job.settings, &r->job.arena, settings, &err));
    assert_succeeds(
        ps_job_settings_complete(&r->job.settings, &r->job.arena, &(struct ps_settings){0}, &err));
    assert_succeeds(ps_job_derive(&r->job, &err));
    struct ps_coordinator_callbacks callbacks = {
        {r, NULL, send_message, close_peer}, r, report, restore, save, name_records};
    r->coordinator = ps_coordinator_new(callbacks, &r->job, 0, WAIT_MS, &err);
    require(r->coordinator);
}

static void close_rig(struct rig *r)
{
    ps_coordinator_free(r->coordinator);
    ps_arena_free(&r->job.arena);
}

static void say(struct rig *r, ps_peer peer, struct ps_message message)
{
    ps_coordinator_step(r->coordinator, &(struct ps_input){PS_INPUT_MESSAGE, r->now_ms, peer,
                                                           "127.0.0.1:1", message});
}

static void join_as(struct rig *r, ps_peer peer, enum ps_role role)
{
    struct ps_span name = ps_text_span("name");
    r->is_closed[peer] = false;
    say(r, peer,
        (struct ps_message){PS_MSG_JOIN, .join = {.role = role, .name = name}, .body = name});
}

static void restore_version(struct rig *r, uint64_t version)
{
    struct ps_span name = ps_text_span("name");
    say(r, WORKER,
        (struct ps_message){
            PS_MSG_JOIN, .join = {.role = PS_ROLE_WORKER, .wants_final_pull = true, .name = name},
            .body = name});
    join_as(r, SERVER, PS_ROLE_CHIEF);
    assert_int_equal(r->last[SERVER].type, PS_MSG_ASSIGN);
    r->generation = r->last[SERVER].generation;
    say(r, SERVER, (struct ps_message){PS_MSG_READY, .generation = r->generation});
    ps_coordinator_restored(r->coordinator, &(struct ps_training_state){version}, NULL);
    assert_int_equal(r->last[WORKER].type, PS_MSG_WELCOME);
}

static void restore_the_final_version(struct rig *r)
{
    restore_version(r, 1);
    say(r, WORKER, (struct ps_message){PS_MSG_READY});
}

static void the_final_pull_is_offered_again_after_a_long_recovery(void **state)
{
    struct rig r;
    open_rig(&r, "epochs=1");
    restore_the_final_version(&r);
    assert_int_equal(r.last[WORKER].type, PS_MSG_FINAL_PULL);
    say(&r, SERVER, (struct ps_message){PS_MSG_LEAVE, .leave.reason = ps_text_span("trouble")});
    r.now_ms = WAIT_MS / 2.0;
    restore_the_final_version(&r);
    assert_int_equal(r.last[WORKER].type, PS_MSG_FINAL_PULL);
    say(&r, WORKER, (struct ps_message){PS_MSG_FINAL_PULL_DONE});
    assert_int_equal(ps_coordinator_outcome(r.coordinator)->kind, PS_JOB_DONE);
    close_rig(&r);
}

static void compute_for(struct rig *r, double ms)
{
    struct ps_buffer body = {0};
    ps_metrics_put(&body, &(struct ps_metrics){1});
    r->now_ms += ms;
    say(r, WORKER,
        (struct ps_message){PS_MSG_REPORT, .report.attempt = r->task.attempt,
                            .body = ps_buffer_span(&body)});
    ps_buffer_free(&body);
}

/* As when the process is woken: no input comes with it. */
static void wait_for(struct rig *r, double ms)
{
    r->now_ms += ms;
    ps_coordinator_note_time(r->coordinator, r->now_ms);
}

static void answer_pin(struct rig *r)
{
    say(r, SERVER, (struct ps_message){PS_MSG_PINNED, .generation = r->generation});
}

/* The worker's ping says that it has computed for a quarter of the time, and else waited. */
static void check_verdict(struct rig *r, enum ps_activity cause)
{
    struct ps_buffer body = {0};
    for (size_t i = 0; i < PS_HEARTBEAT_STAT_COUNT; i++)
        ps_put_u64(&body, i == PS_ACTIVITY_COMPUTE   ? 100000
                          : i == PS_ACTIVITY_WAITING ? 300000
                                                     : 0);
    say(r, WORKER, (struct ps_message){PS_MSG_PING, .body = ps_buffer_span(&body)});
    ps_buffer_free(&body);
    ps_coordinator_step(r->coordinator, &(struct ps_input){PS_INPUT_TICK, r->now_ms});
    struct ps_job_status status = ps_coordinator_status(r->coordinator, 0);
    assert_int_equal(status.bottleneck, cause);
    assert_near(status.shares[cause], 0.75, 1e-6);
    assert_near(status.shares[PS_ACTIVITY_WAITING], 0, 1e-6);
}

/* The worker takes a while to get ready, which is no part of its own shares. */
static void start_training(struct rig *r, const char *settings)
{
    open_rig(r, settings);
    restore_version(r, 0);
    r->now_ms += 1000;
    say(r, WORKER, (struct ps_message){PS_MSG_READY});
}

static void waiting_for_a_save_counts_as_saving(void **state)
{
    struct rig r;
    start_training(&r, "steps=100,checkpoint-every=1");
    compute_for(&r, 0);
    for (size_t i = 0; i < 10; i++) {
        answer_pin(&r);
        compute_for(&r, 10);
        wait_for(&r, 30);
        ps_coordinator_saved(r.coordinator, NULL);
    }
    assert_int_equal(r.task.version, 11);
    check_verdict(&r, PS_ACTIVITY_SAVING);
    close_rig(&r);
}

static void waiting_for_a_stream_counts_as_input(void **state)
{
    struct rig r;
    start_training(&r, "steps=100");
    ps_coordinator_set_stream_limit(r.coordinator, 1);
    for (uint64_t version = 2; version < 12; version++) {
        compute_for(&r, 10);
        wait_for(&r, 30);
        ps_coordinator_set_stream_limit(r.coordinator, version);
    }
    assert_int_equal(r.task.version, 10);
    check_verdict(&r, PS_ACTIVITY_INPUT);
    close_rig(&r);
}

/* All who are connected keep pinging. */
static void stay_alive_for(struct rig *r, double ms, ps_peer last_peer)
{
    r->now_ms += ms;
    for (ps_peer peer = 0; peer <= last_peer; peer++)
        if (!r->is_closed[peer])
            say(r, peer, (struct ps_message){PS_MSG_PING});
    ps_coordinator_step(r->coordinator, &(struct ps_input){PS_INPUT_TICK, r->now_ms});
}

static void by_default_a_live_worker_has_half_an_hour_for_a_batch(void **state)
{
    struct rig r;
    start_training(&r, "steps=100");
    for (size_t hang = 1; hang <= PS_HANGS_MAX; hang++) {
        assert_int_equal(ps_coordinator_outcome(r.coordinator)->kind, PS_RUNNING);
        stay_alive_for(&r, TASK_TIMEOUT_MS, WORKER);
        assert_false(r.is_closed[WORKER]);
        stay_alive_for(&r, 1, WORKER);
        assert_true(r.is_closed[WORKER]);
        join_as(&r, WORKER, PS_ROLE_WORKER);
        if (hang < PS_HANGS_MAX)
            say(&r, WORKER, (struct ps_message){PS_MSG_READY});
    }
    assert_int_equal(ps_coordinator_outcome(r.coordinator)->error.kind, PS_ERROR_TIMEOUT);
    assert_int_equal(r.last[SERVER].end.outcome, PS_END_GAVE_UP);
    close_rig(&r);
}

static void a_sidecar_may_be_slow_but_cannot_hold_up_the_end(void **state)
{
    struct rig r;
    open_rig(&r, "epochs=1,valid=valid.shard,evaluator=true");
    r.job.layout.count = 1;
    join_as(&r, SIDECAR, PS_ROLE_EVALUATOR);
    restore_the_final_version(&r);
    answer_pin(&r);
    compute_for(&r, 0);
    for (size_t hang = 1; hang <= PS_HANGS_MAX; hang++) {
        assert_int_not_equal(r.last[WORKER].type, PS_MSG_FINAL_PULL);
        say(&r, SIDECAR, (struct ps_message){PS_MSG_READY});
        for (size_t batch = 0; batch < 3; batch++) {
            stay_alive_for(&r, TASK_TIMEOUT_MS, SIDECAR);
            assert_false(r.is_closed[SIDECAR]);
            say(&r, SIDECAR,
                (struct ps_message){PS_MSG_PROGRESS, .progress.attempt = r.task.attempt});
        }
        stay_alive_for(&r, TASK_TIMEOUT_MS + 1, SIDECAR);
        assert_true(r.is_closed[SIDECAR]);
        join_as(&r, SIDECAR, PS_ROLE_EVALUATOR);
    }
    assert_int_equal(r.last[WORKER].type, PS_MSG_FINAL_PULL);
    close_rig(&r);
}

static void a_batch_that_a_worker_has_died_on_is_leased_alone(void **state)
{
    struct rig r;
    open_rig(&r, "mode=async,epochs=9,batch=1,records-per-task=4");
    restore_version(&r, 0);
    say(&r, WORKER, (struct ps_message){PS_MSG_READY, .generation = r.generation});
    assert_int_equal(r.last[WORKER].train.batch_count, 4);
    assert_false(r.last[WORKER].train.is_isolated);
    struct ps_error cause = {PS_ERROR_PASSING, "it closed the connection"};
    ps_coordinator_step(r.coordinator,
                        &(struct ps_input){PS_INPUT_CLOSED, .peer = WORKER, .cause = &cause});
    join_as(&r, WORKER, PS_ROLE_WORKER);
    say(&r, WORKER, (struct ps_message){PS_MSG_READY, .generation = r.generation});
    assert_int_equal(r.last[WORKER].train.batch, 0);
    assert_int_equal(r.last[WORKER].train.batch_count, 1);
    assert_true(r.last[WORKER].train.is_isolated);
    close_rig(&r);
}

RUN_TESTS(TEST(a_batch_that_a_worker_has_died_on_is_leased_alone),
          TEST(by_default_a_live_worker_has_half_an_hour_for_a_batch),
          TEST(a_sidecar_may_be_slow_but_cannot_hold_up_the_end),
          TEST(the_final_pull_is_offered_again_after_a_long_recovery),
          TEST(waiting_for_a_save_counts_as_saving), TEST(waiting_for_a_stream_counts_as_input))
