/* The process that deals a contest out: it feeds the dealer, and passes on what comes back. */
#include "eval/evaluation.h"

#include "eval/data_service.h"
#include "eval/scheduler.h"
#include "eval/worker.h"
#include "os/clock.h"
#include "os/output.h"
#include "os/thread.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEAVING_MS = 3000,
    ENTRANTS_AHEAD = 2, /* for each worker */
    TASKS_EACH = 16,    /* of each worker, so that all end at about the same time */
    TASK_CHUNKS = 32,
    REMOTE_WORKERS_GUESS = 8,
    TASK_OUTPUTS_MAX = 1 << 20,
};

struct host {
    const struct ps_evaluation *contest;
    struct ps_host_config config;
    struct ps_role_process station;
    struct ps_buffer welcome;
    struct ps_eval_scheduler *scheduler;
    struct ps_depot *depot;
    struct ps_local_workers staff;
    double start_ms, manned_at_ms;

    struct ps_entrant *entrants; /* those that the dealer has, oldest first */
    size_t entrant_capacity;
    enum ps_entrant_event source; /* a failure waits until the entrants before it are scored */
    struct ps_error source_failure;

    /* A reader of the rows that takes its time must not look like our silence. */
    struct ps_errand writer;
    struct ps_buffer rows;
    bool is_writing, has_write_failed;
    struct ps_error write_failure;
};

static void write_rows(void *context)
{
    struct host *h = context;
    h->has_write_failed = h->contest->write_rows(h->contest->context, ps_buffer_span(&h->rows),
                                                 &h->write_failure) < 0;
    ps_buffer_free(&h->rows);
}

static void wake(void *context)
{
    const struct host *h = context;
    ps_loop_wake(h->station.wire.loop);
}

/* Many chunks, so that few are decoded twice, unless that makes too few tasks or too large ones.
 */
static int size_tasks(const struct host *h, struct ps_entrant entrant, uint64_t *task_records,
                      struct ps_error *err)
{
    const struct ps_evaluation *c = h->contest;
    const struct ps_catalog *catalog = ps_dataset_catalog(c->data);
    struct ps_arena arena = {0};
    struct ps_model model;
    int result = ps_candidate_model(&model, &arena, entrant.candidates[0], err);
    size_t output_count = 1;
    for (size_t i = 0; result == 0 && i < model.outlet_count; i++)
        output_count += model.outlets[i].count;
    ps_arena_free(&arena);
    size_t worker_count = h->config.staff.count + (h->config.listen ? REMOTE_WORKERS_GUESS : 0);
    uint64_t count =
        TASK_CHUNKS * ps_divide_up(ps_catalog_record_count(catalog), catalog->chunk_count);
    count = PS_MIN(count, c->record_count / (TASKS_EACH * worker_count));
    count = PS_MIN(count, TASK_OUTPUTS_MAX / output_count / entrant.count);
    *task_records = ps_round_up(PS_MAX(count, 1), c->brief.batch_size);
    return result;
}

static int admit(struct host *h, struct ps_entrant entrant, struct ps_error *err)
{
    struct ps_buffer assignment = {0};
    size_t position = ps_eval_scheduler_view(h->scheduler).entrant_count;
    uint64_t task_records, number = 0;
    if (size_tasks(h, entrant, &task_records, err) < 0 ||
        ps_grow(&h->entrants, &h->entrant_capacity, position + 1, sizeof entrant, err) < 0)
        return -1;
    h->entrants[position] = entrant;
    ps_put_u32(&assignment, entrant.count);
    int result = 0;
    for (size_t i = 0; result == 0 && i < entrant.count; i++) {
        result = ps_depot_offer(h->depot, entrant.candidates[i].checkpoint, &number, err);
        ps_eval_member_put(&assignment, entrant.candidates[i], number);
    }
    if (result == 0 && (result = ps_buffer_check(&assignment, err)) == 0)
        result = ps_eval_scheduler_add(h->scheduler, ps_buffer_span(&assignment), entrant.count,
                                       task_records, err);
    ps_buffer_free(&assignment);
    return result;
}

static void take_entrants(struct host *h)
{
    const struct ps_evaluation *c = h->contest;
    while (h->source == PS_ENTRANT_GIVEN) {
        struct ps_eval_scheduler_view view = ps_eval_scheduler_view(h->scheduler);
        struct ps_entrant entrant;
        if (view.entrant_count >= ENTRANTS_AHEAD * (view.worker_count + 1))
            return;
        h->source = c->next(c->context, &entrant, &h->source_failure);
        if (h->source == PS_ENTRANT_GIVEN && admit(h, entrant, &h->source_failure) < 0)
            h->source = PS_ENTRANT_FAILED;
    }
}

static int pass_results_on(struct host *h, struct ps_error *err)
{
    h->is_writing = h->is_writing && !ps_errand_collect(&h->writer);
    if (h->is_writing)
        return 0;
    if (h->has_write_failed) {
        *err = h->write_failure;
        return -1;
    }
    if ((h->is_writing = ps_eval_scheduler_take_rows(h->scheduler, &h->rows))) {
        ps_errand_begin(&h->writer);
        return 0;
    }
    for (struct ps_yield yield; ps_eval_scheduler_take_metrics(h->scheduler, &yield);) {
        struct ps_entrant entrant = h->entrants[0];
        memmove(h->entrants, h->entrants + 1,
                ps_eval_scheduler_view(h->scheduler).entrant_count * sizeof entrant);
        for (size_t i = 0; i < entrant.count; i++)
            ps_depot_withdraw(h->depot, entrant.candidates[i].checkpoint);
        if (ps_evaluation_deliver(h->contest, entrant, &yield, err) < 0)
            return -1;
    }
    return 0;
}

static int tick(struct host *h, double now_ms, struct ps_error *err)
{
    struct ps_eval_scheduler_view view = ps_eval_scheduler_view(h->scheduler);
    if (h->source == PS_ENTRANT_NOT_YET)
        h->source = PS_ENTRANT_GIVEN;
    if (view.worker_count > 0 || view.entrant_count == 0)
        h->manned_at_ms = now_ms;
    if (view.entrant_count == 0)
        h->start_ms += PS_TICK_MS; /* the rate leaves waiting out */
    ps_evaluation_log_progress(h->contest, view.done_count, h->start_ms);
    if (now_ms - h->manned_at_ms > h->config.wait_ms)
        return ps_fail_timeout(err, h->config.wait_ms, "there is no worker");
    return ps_local_workers_look_after(&h->staff, err);
}

static enum ps_input_kind step(struct host *h)
{
    struct ps_input input;
    enum ps_tcp_port_event event = ps_tcp_port_next(&h->station.wire, &input);
    if (event == PS_WIRE_REFUSED)
        ps_role_process_log_refusal(&h->station, &input);
    else if (event == PS_WIRE_INPUT)
        ps_eval_scheduler_step(h->scheduler, &input);
    return input.kind;
}

static int run(struct host *h, struct ps_error *err)
{
    for (;;) {
        take_entrants(h);
        struct ps_eval_scheduler_view view = ps_eval_scheduler_view(h->scheduler);
        if (view.entrant_count == 0 && h->source == PS_ENTRANT_NO_MORE)
            return 0;
        if (view.failure || (view.entrant_count == 0 && h->source == PS_ENTRANT_FAILED)) {
            *err = view.failure ? *view.failure : h->source_failure;
            return -1;
        }
        if ((step(h) == PS_INPUT_TICK && tick(h, h->station.wire.now_ms, err) < 0) ||
            pass_results_on(h, err) < 0)
            return -1;
    }
}

/* Signals keep their usual effect: there is nothing to save, and the staff cannot outlive us. */
static int open_host(struct host *h, struct ps_error *err)
{
    const struct ps_evaluation *c = h->contest;
    const struct ps_host_config *t = &h->config;
    const char *listen = t->listen ? t->listen : "127.0.0.1:0";
    if (ps_role_process_open(&h->station, t->staff.key, c->log, listen, err) < 0)
        return -1;
    ps_eval_welcome_put(&h->welcome, t->lease_ms, t->task_timeout_ms, &c->brief,
                        ps_dataset_catalog(c->data));
    struct ps_eval_scheduler_config scheduler = {
        h->station.wire.port, c->log,      &c->brief,         ps_buffer_span(&h->welcome),
        c->record_count,      t->lease_ms, t->task_timeout_ms};
    if (ps_buffer_check(&h->welcome, err) < 0 ||
        !(h->scheduler = ps_eval_scheduler_new(scheduler, err)) ||
        !(h->depot = ps_depot_new(&h->station, t->staff.key, c->data, err)) ||
        ps_errand_open(&h->writer, write_rows, wake, h, err) < 0 ||
        (t->address_file && ps_output_line(t->address_file, h->station.bound.text, err) < 0))
        return -1;
    if (t->listen)
        ps_log_say(c->log, PS_LOG_NOTE, "listening on %s for ps-work", h->station.bound.text);
    return ps_local_workers_start(&h->staff, t->staff,
                                  ps_role_process_local_address(h->station.bound.text).text, err);
}

int ps_evaluation_host(const struct ps_evaluation *contest, struct ps_host_config config,
                       struct ps_error *err)
{
    struct host h = {contest, config, .start_ms = ps_clock_ms()};
    int result = open_host(&h, err) < 0 ? -1 : run(&h, err);
    if (h.scheduler)
        ps_eval_scheduler_end(h.scheduler, result < 0 ? err : NULL);
    double deadline_ms = ps_clock_ms() + LEAVING_MS;
    while (result == 0 && !ps_local_workers_is_gone(&h.staff) && ps_clock_ms() < deadline_ms)
        step(&h);
    ps_local_workers_close(&h.staff);
    ps_errand_close(&h.writer);
    ps_depot_stop(h.depot);
    ps_role_process_close(&h.station);
    ps_depot_free(h.depot);
    ps_eval_scheduler_free(h.scheduler);
    ps_buffer_free(&h.welcome);
    ps_buffer_free(&h.rows);
    free(h.entrants);
    return result;
}
