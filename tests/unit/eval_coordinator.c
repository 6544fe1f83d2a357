#include "check.h"

#include "base/random.h"
#include "eval/coordinator.h"
#include "sched/retry.h"

enum { WORKERS_MAX = 5, CANDIDATE_COUNT = 5, RECORD_COUNT = 47, TASK_RECORDS = 4, TASK_COUNT = 12 };
enum { TASK_TIMEOUT_MS = 1800000 };

struct room {
    struct ps_eval_coordinator *scheduler;
    struct ps_eval_request request;
    double now_ms;
    struct {
        bool is_here, is_busy;
        uint8_t candidate; /* by its last assignment */
        struct ps_msg_evaluate task;
    } workers[WORKERS_MAX];
    size_t assignment_count;
    bool is_done[CANDIDATE_COUNT][TASK_COUNT];
};

static void receive(void *context, ps_peer peer, const struct ps_message *m)
{
    struct room *r = context;
    if (m->type == PS_MSG_SET_CANDIDATE) {
        r->workers[peer].candidate = *m->body.data;
        r->assignment_count++;
    } else if (m->type == PS_MSG_EVALUATE) {
        assert_false(r->workers[peer].is_busy);
        r->workers[peer].is_busy = true;
        r->workers[peer].task = m->evaluate;
    }
}

static void hang_up(void *context, ps_peer peer)
{
    struct room *r = context;
    r->workers[peer].is_here = r->workers[peer].is_busy = false;
}

static void say_nothing(void *context, enum ps_log_level level, const char *text)
{
}

static void open_room(struct room *r, bool predicts)
{
    static const struct ps_log silence = {.line = say_nothing};
    struct ps_error err;
    *r = (struct room){.request = {TASK_RECORDS, .predicts = predicts}};
    struct ps_eval_coordinator_config config = {{r, NULL, receive, hang_up},
                                                &silence,
                                                &r->request,
                                                {0},
                                                RECORD_COUNT,
                                                1000,
                                                TASK_TIMEOUT_MS};
    require((r->scheduler = ps_eval_coordinator_new(config, &err)));
    for (size_t i = 0; i < CANDIDATE_COUNT; i++)
        assert_succeeds(ps_eval_coordinator_add(
            r->scheduler, (struct ps_span){&(uint8_t){(uint8_t)i}, 1}, 1, TASK_RECORDS, &err));
}

static void say(struct room *r, ps_peer peer, struct ps_message message)
{
    ps_eval_coordinator_step(r->scheduler,
                             &(struct ps_input){PS_INPUT_MESSAGE, r->now_ms, peer, "", message});
}

static void join(struct room *r, ps_peer peer)
{
    r->workers[peer].is_here = true;
    say(r, peer, (struct ps_message){PS_MSG_JOIN, .join.role = PS_ROLE_WORKER});
    say(r, peer, (struct ps_message){PS_MSG_READY});
}

static void die(struct room *r, ps_peer peer)
{
    hang_up(r, peer);
    ps_eval_coordinator_step(r->scheduler, &(struct ps_input){PS_INPUT_CLOSED, r->now_ms, peer,
                                                              .cause = &(struct ps_error){0}});
}

/* Record n has the loss (entrant + 1) n, and the one byte n as its row. */
static void report(struct room *r, ps_peer peer)
{
    struct ps_msg_evaluate task = r->workers[peer].task;
    struct ps_metrics metrics = {task.record_count};
    struct ps_eval_result eval_result = {&metrics, 1};
    struct ps_buffer body = {0};
    for (uint64_t n = task.first_record; n < task.first_record + task.record_count; n++) {
        ps_exact_sum_add(&metrics.loss, (r->workers[peer].candidate + 1) * (double)n);
        if (r->request.predicts)
            ps_put_u8(&eval_result.rows, n);
    }
    ps_eval_result_put(&body, &eval_result);
    r->workers[peer].is_busy = false;
    r->is_done[r->workers[peer].candidate][task.first_record / TASK_RECORDS] = true;
    say(r, peer,
        (struct ps_message){PS_MSG_REPORT, .report.attempt = task.attempt,
                            .body = ps_buffer_span(&body)});
    ps_buffer_free(&body);
    ps_buffer_free(&eval_result.rows);
}

static void check_that_no_task_waits_for_the_idle(const struct room *r)
{
    bool is_taken[CANDIDATE_COUNT][TASK_COUNT], is_anyone_idle = false;
    memcpy(is_taken, r->is_done, sizeof is_taken);
    for (size_t i = 0; i < WORKERS_MAX; i++) {
        is_anyone_idle |= r->workers[i].is_here && !r->workers[i].is_busy;
        if (r->workers[i].is_busy)
            is_taken[r->workers[i].candidate][r->workers[i].task.first_record / TASK_RECORDS] =
                true;
    }
    assert_false(is_anyone_idle && memchr(is_taken, false, sizeof is_taken));
}

static void take_results(struct room *r, size_t *row_count, size_t *evaluated_count)
{
    for (struct ps_buffer rows; ps_eval_coordinator_take_rows(r->scheduler, &rows);
         ps_buffer_free(&rows))
        for (size_t i = 0; i < rows.size; i++)
            assert_int_equal(rows.data[i], (*row_count)++ % RECORD_COUNT);
    struct ps_eval_result eval_result;
    if (!ps_eval_coordinator_take_metrics(r->scheduler, &eval_result))
        return;
    assert_int_equal(eval_result.metrics->record_count, RECORD_COUNT);
    assert_true(ps_metrics_loss(eval_result.metrics) ==
                (double)++*evaluated_count * (RECORD_COUNT - 1) / 2);
    assert_int_equal(*row_count, r->request.predicts * *evaluated_count * RECORD_COUNT);
    ps_eval_result_close(&eval_result);
}

static void each_record_counts_once_whoever_dies_or_stalls(void **state)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct room r;
        size_t row_count = 0, evaluated_count = 0;
        open_room(&r, seed % 2);
        for (uint64_t turn = 0; evaluated_count < CANDIDATE_COUNT; turn++) {
            uint64_t bits = ps_random_draw(seed, turn), fate = (bits >> 8) % 40;
            ps_peer peer = (ps_peer)((bits >> 32) % (1 + seed % WORKERS_MAX));
            require(turn < 10000 && !ps_eval_coordinator_get_view(r.scheduler).failure);
            if (!r.workers[peer].is_here) {
                join(&r, peer);
            } else if (fate == 0) {
                die(&r, peer);
            } else if (fate < 3) {
                r.now_ms += 600;
                ps_eval_coordinator_step(r.scheduler, &(struct ps_input){PS_INPUT_TICK, r.now_ms});
            } else if (r.workers[peer].is_busy) {
                report(&r, peer);
            }
            if (!r.request.predicts)
                check_that_no_task_waits_for_the_idle(&r);
            take_results(&r, &row_count, &evaluated_count);
        }
        ps_eval_coordinator_free(r.scheduler);
    }
}

static void two_workers_load_five_candidates_six_times(void **state)
{
    struct room r;
    open_room(&r, false);
    join(&r, 0);
    join(&r, 1);
    for (size_t i = 0; i < (size_t)CANDIDATE_COUNT * TASK_COUNT; i++)
        report(&r, i % 2);
    assert_int_equal(ps_eval_coordinator_get_view(r.scheduler).done_count,
                     CANDIDATE_COUNT * RECORD_COUNT);
    assert_int_equal(r.assignment_count, 6);
    ps_eval_coordinator_free(r.scheduler);
}

static void a_result_for_another_task_is_refused(void **state)
{
    struct room r;
    open_room(&r, false);
    join(&r, 0);
    r.workers[0].task.attempt--;
    report(&r, 0);
    join(&r, 1);
    r.workers[1].task.record_count--;
    report(&r, 1);
    assert_false(r.workers[0].is_here || r.workers[1].is_here);
    assert_int_equal(ps_eval_coordinator_get_view(r.scheduler).done_count, 0);
    ps_eval_coordinator_free(r.scheduler);
}

static void fail_task(struct room *r, ps_peer peer)
{
    r->workers[peer].is_busy = false;
    say(r, peer,
        (struct ps_message){PS_MSG_REPORT, .report.attempt = r->workers[peer].task.attempt,
                            .report.outcome = PS_TASK_FAILED,
                            .report.reason = ps_text_span("out of memory")});
}

static void one_broken_worker_fails_nothing_while_another_is_there(void **state)
{
    struct room r;
    open_room(&r, false);
    join(&r, 0);
    join(&r, 1);
    while (r.workers[0].is_busy)
        fail_task(&r, 0);
    assert_null(ps_eval_coordinator_get_view(r.scheduler).failure);
    while (r.workers[1].is_busy && !ps_eval_coordinator_get_view(r.scheduler).failure)
        fail_task(&r, 1);
    require(ps_eval_coordinator_get_view(r.scheduler).failure);
    assert_string_equal(ps_eval_coordinator_get_view(r.scheduler).failure->text, "out of memory");
    ps_eval_coordinator_free(r.scheduler);
}

static void stay_alive_for(struct room *r, ps_peer peer, double ms)
{
    r->now_ms += ms;
    say(r, peer, (struct ps_message){PS_MSG_PING});
    ps_eval_coordinator_step(r->scheduler, &(struct ps_input){PS_INPUT_TICK, r->now_ms});
}

static void a_task_may_take_long_but_a_batch_may_not(void **state)
{
    struct room r;
    open_room(&r, false);
    for (size_t hang = 0; !ps_eval_coordinator_get_view(r.scheduler).failure; hang++) {
        require(hang < (size_t)PS_HANGS_MAX * CANDIDATE_COUNT);
        join(&r, 0);
        for (size_t batch = 0; batch < 3; batch++) {
            stay_alive_for(&r, 0, TASK_TIMEOUT_MS);
            assert_true(r.workers[0].is_here);
            say(&r, 0,
                (struct ps_message){PS_MSG_PROGRESS,
                                    .progress.attempt = r.workers[0].task.attempt});
        }
        stay_alive_for(&r, 0, TASK_TIMEOUT_MS + 1);
        assert_false(r.workers[0].is_here);
    }
    assert_int_equal(ps_eval_coordinator_get_view(r.scheduler).failure->kind, PS_ERROR_TIMEOUT);
    ps_eval_coordinator_free(r.scheduler);
}

RUN_TESTS(TEST(a_task_may_take_long_but_a_batch_may_not),
          TEST(each_record_counts_once_whoever_dies_or_stalls),
          TEST(two_workers_load_five_candidates_six_times),
          TEST(a_result_for_another_task_is_refused),
          TEST(one_broken_worker_fails_nothing_while_another_is_there))
