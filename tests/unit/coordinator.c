/* The coordinator alone, through histories that the simulator does not reach. */
#include "check.h"

#include "coordinator/status.h"
#include "sched/retry.h"

#include <math.h>

enum { SERVER, WORKER, SIDECAR, WORKERS_MAX = 4, PEER_COUNT = WORKER + WORKERS_MAX };
enum { WAIT_MS = 600000, TASK_TIMEOUT_MS = 1800000 };

struct rig {
    struct ps_job job;
    struct ps_coordinator *coordinator;
    double now_ms;
    struct ps_message last[PEER_COUNT]; /* that each was sent; only the numbers hold */
    struct {
        uint64_t attempt, version;
    } task; /* the last that was leased */
    struct {
        uint64_t attempt, left_count;
        double since_ms; /* when the batch was begun */
    } leases[PEER_COUNT];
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
        r->leases[peer].attempt = message->train.attempt;
        r->leases[peer].left_count = message->train.batch_count;
        r->leases[peer].since_ms = r->now_ms;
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

static void open_rig_for(struct rig *r, const char *settings, uint64_t record_count,
                         size_t float_count)
{
    struct ps_error err;
    *r = (struct rig){{.model_name = "",
                       .model_text = "",
                       .layout.count = float_count,
                       .data[PS_DATA_TRAIN].record_count = record_count}};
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

/* A job of one record, and so by default of one step. */
static void open_rig(struct rig *r, const char *settings)
{
    open_rig_for(r, settings, 1, 0);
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

/* Each step has that many micro-batches of one record. */
static void start_cluster(struct rig *r, uint64_t step_batches, size_t float_count,
                          size_t worker_count)
{
    char settings[64];
    snprintf(settings, sizeof settings, "steps=100,batch=1,grads-to-wait=%ju",
             (uintmax_t)step_batches);
    open_rig_for(r, settings, step_batches, float_count);
    restore_version(r, 0);
    for (ps_peer peer = WORKER; peer < WORKER + worker_count; peer++) {
        if (peer != WORKER)
            join_as(r, peer, PS_ROLE_WORKER);
        say(r, peer, (struct ps_message){PS_MSG_READY});
    }
}

struct step_cost {
    double ms;
    uint64_t push_count;
};

/* Each worker takes its own time for a batch. */
static struct step_cost run_step(struct rig *r, const double *batch_ms)
{
    struct step_cost cost = {.ms = -r->now_ms};
    struct ps_buffer body = {0};
    ps_metrics_put(&body, &(struct ps_metrics){1});
    for (uint64_t version = r->task.version; r->task.version == version;) {
        ps_peer next = 0;
        double next_ms = INFINITY;
        for (ps_peer peer = WORKER; peer < PEER_COUNT; peer++) {
            double end_ms = r->leases[peer].since_ms + batch_ms[peer - WORKER];
            if (r->leases[peer].left_count > 0 && end_ms < next_ms) {
                next = peer;
                next_ms = end_ms;
            }
        }
        require(next);
        r->now_ms = r->leases[next].since_ms = next_ms;
        cost.push_count += --r->leases[next].left_count == 0;
        say(r, next,
            (struct ps_message){PS_MSG_REPORT, .report.attempt = r->leases[next].attempt,
                                .body = ps_buffer_span(&body)});
    }
    ps_buffer_free(&body);
    cost.ms += r->now_ms;
    return cost;
}

enum { SMALL_MODEL = 1000, LARGE_MODEL = 1 << 20 };

static struct step_cost cost_of_later_step(uint64_t step_batches, size_t float_count,
                                           const double *batch_ms)
{
    struct rig r;
    size_t worker_count = 0;
    while (worker_count < WORKERS_MAX && batch_ms[worker_count] > 0)
        worker_count++;
    start_cluster(&r, step_batches, float_count, worker_count);
    run_step(&r, batch_ms);
    struct step_cost cost = run_step(&r, batch_ms);
    close_rig(&r);
    return cost;
}

static void blocks_save_pushes_and_keep_the_balance(void **state)
{
    static const struct {
        uint64_t step_batches, push_count;
        double batch_ms[WORKERS_MAX];
    } cases[] = {
        {16, 4, {10, 10, 10, 10}},
        {16, 4, {10, 10.4, 9.7, 10.2}},
        {8, 1, {10}},
        {6, 1, {10}},
        {40, 3, {10}},
        {4, 4, {10, 10, 10, 10}},
        {8, 5, {10, 10, 10}},
        {16, 3, {10, 30}},
        {16, 6, {10, 10, 10, 20}},
        {16, 7, {40, 10, 13, 10}},
        {12, 5, {10, 15}},
        {6, 4, {10, 10, 10, 10}},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct step_cost single =
            cost_of_later_step(cases[i].step_batches, SMALL_MODEL, cases[i].batch_ms);
        struct step_cost summed =
            cost_of_later_step(cases[i].step_batches, LARGE_MODEL, cases[i].batch_ms);
        assert_int_equal(single.push_count, cases[i].step_batches);
        assert_int_equal(summed.push_count, cases[i].push_count);
        assert_true(summed.ms <= single.ms + 1e-6);
    }
}

static void a_worker_that_was_slow_once_gets_its_part_again(void **state)
{
    struct rig r;
    start_cluster(&r, 8, LARGE_MODEL, 2);
    run_step(&r, (double[WORKERS_MAX]){10, 200});
    struct step_cost cost = {0};
    for (size_t step = 0; step < 15; step++)
        cost = run_step(&r, (double[WORKERS_MAX]){10, 10});
    assert_int_equal(cost.push_count, 2);
    assert_near(cost.ms, 40, 1e-6);
    close_rig(&r);
}

static void a_batch_that_fails_in_a_block_is_tried_alone(void **state)
{
    struct rig r;
    start_cluster(&r, 4, LARGE_MODEL, 1);
    run_step(&r, (double[WORKERS_MAX]){10});
    assert_int_equal(r.last[WORKER].train.batch_count, 4);
    compute_for(&r, 10);
    say(&r, WORKER, (struct ps_message){PS_MSG_REPORT, .report = {r.task.attempt, PS_TASK_FAILED}});
    stay_alive_for(&r, 1000, WORKER);
    assert_int_equal(r.last[WORKER].train.batch, 5);
    assert_int_equal(r.last[WORKER].train.batch_count, 1);
    /* Batch 4 was reported, but its gradient was never pushed: 5, then 6 and 7, then 4. */
    assert_int_equal(run_step(&r, (double[WORKERS_MAX]){10}).push_count, 3);
    close_rig(&r);
}

static void a_bf16_wire_rules_blocks_out(void **state)
{
    struct rig r;
    open_rig_for(&r, "steps=100,batch=1,grads-to-wait=4,wire=bf16", 4, LARGE_MODEL);
    restore_version(&r, 0);
    say(&r, WORKER, (struct ps_message){PS_MSG_READY});
    for (size_t step = 0; step < 2; step++)
        assert_int_equal(run_step(&r, (double[WORKERS_MAX]){10}).push_count, 4);
    close_rig(&r);
}

RUN_TESTS(TEST(a_bf16_wire_rules_blocks_out), TEST(blocks_save_pushes_and_keep_the_balance),
          TEST(a_worker_that_was_slow_once_gets_its_part_again),
          TEST(a_batch_that_fails_in_a_block_is_tried_alone),
          TEST(a_batch_that_a_worker_has_died_on_is_leased_alone),
          TEST(by_default_a_live_worker_has_half_an_hour_for_a_batch),
          TEST(a_sidecar_may_be_slow_but_cannot_hold_up_the_end),
          TEST(the_final_pull_is_offered_again_after_a_long_recovery),
          TEST(waiting_for_a_save_counts_as_saving), TEST(waiting_for_a_stream_counts_as_input))
