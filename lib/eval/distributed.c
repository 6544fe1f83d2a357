/* ps-eval with workers: feeds candidates to the scheduler, serves their data and checkpoints, and
 * delivers the results in order. */
#include "eval/evaluation.h"

#include "eval/checkpoint_sender.h"
#include "eval/coordinator.h"
#include "eval/worker.h"
#include "os/atomic_file.h"
#include "os/clock.h"
#include "runtime/data_service.h"

#include <stdlib.h>

enum {
    EXIT_WAIT_MS = 3000,
    CANDIDATES_AHEAD = 2,  /* for each worker */
    TASKS_PER_WORKER = 16, /* so that all end at about the same time */
    TASK_CHUNKS = 32,
    REMOTE_WORKERS_GUESS = 8,
    TASK_OUTPUTS_MAX = 1 << 20,
};

struct distributed {
    const struct ps_evaluation *evaluation;
    struct ps_distributed_config config;
    struct ps_role_process process;
    struct ps_buffer welcome;
    struct ps_eval_coordinator *scheduler;
    struct ps_checkpoint_sender sender;
    struct ps_data_service data_service;
    struct ps_local_workers workers;
    double start_ms, had_worker_at_ms;

    struct ps_eval_candidate *candidates; /* that the scheduler has, oldest first */
    size_t candidate_capacity;
    enum ps_eval_candidate_event source; /* a failure waits for the earlier candidates' results */
    struct ps_error source_failure;

    /* Rows are written on another thread, so that a slow reader does not stop the heartbeats. */
    struct ps_async_task writer;
    struct ps_buffer rows;
    bool is_writing, has_write_failed;
    struct ps_error write_failure;
};

static void write_rows(void *context)
{
    struct distributed *d = context;
    d->has_write_failed =
        d->evaluation->write_rows(d->evaluation->context, ps_buffer_span(&d->rows),
                                  &d->write_failure) < 0;
    ps_buffer_free(&d->rows);
}

static void wake(void *context)
{
    const struct distributed *d = context;
    ps_loop_wake(d->process.tcp.loop);
}

/* A task spans many chunks, so that few are decoded twice, unless that makes the tasks too few or
 * their results too large. */
static int size_tasks(const struct distributed *d, struct ps_eval_candidate candidate,
                      uint64_t *task_records, struct ps_error *err)
{
    const struct ps_evaluation *e = d->evaluation;
    const struct ps_catalog *catalog = ps_dataset_catalog(e->data);
    struct ps_arena arena = {0};
    struct ps_model model;
    int status = ps_eval_member_model(&model, &arena, candidate.members[0], err);
    size_t output_count = 1;
    for (size_t i = 0; status == 0 && i < model.output_count; i++)
        output_count += model.outputs[i].count;
    ps_arena_free(&arena);
    size_t worker_count = d->config.workers.count + (d->config.listen ? REMOTE_WORKERS_GUESS : 0);
    uint64_t count =
        TASK_CHUNKS * ps_divide_up(ps_catalog_record_count(catalog), catalog->chunk_count);
    count = PS_MIN(count, e->record_count / (TASKS_PER_WORKER * worker_count));
    count = PS_MIN(count, TASK_OUTPUTS_MAX / output_count / candidate.count);
    *task_records = ps_round_up(PS_MAX(count, 1), e->request.batch_size);
    return status;
}

static int add_candidate(struct distributed *d, struct ps_eval_candidate candidate,
                         struct ps_error *err)
{
    struct ps_buffer assignment = {0};
    size_t position = ps_eval_coordinator_get_view(d->scheduler).candidate_count;
    uint64_t task_records;
    if (size_tasks(d, candidate, &task_records, err) < 0 ||
        ps_grow(&d->candidates, &d->candidate_capacity, position + 1, sizeof candidate, err) < 0)
        return -1;
    d->candidates[position] = candidate;
    ps_put_u32(&assignment, candidate.count);
    int status = 0;
    for (size_t i = 0; status == 0 && i < candidate.count; i++) {
        uint64_t id = ps_unique_number();
        status = ps_checkpoint_sender_add(&d->sender, candidate.members[i].checkpoint, id, err);
        ps_eval_member_put(&assignment, candidate.members[i], id);
    }
    if (status == 0)
        status = ps_buffer_check(&assignment, err);
    if (status == 0)
        status = ps_eval_coordinator_add(d->scheduler, ps_buffer_span(&assignment), candidate.count,
                                         task_records, err);
    ps_buffer_free(&assignment);
    return status;
}

static void add_candidates(struct distributed *d)
{
    const struct ps_evaluation *e = d->evaluation;
    while (d->source == PS_EVAL_CANDIDATE_GIVEN) {
        struct ps_eval_coordinator_view view = ps_eval_coordinator_get_view(d->scheduler);
        struct ps_eval_candidate candidate;
        if (view.candidate_count >= CANDIDATES_AHEAD * (view.worker_count + 1))
            return;
        d->source = e->next(e->context, &candidate, &d->source_failure);
        if (d->source == PS_EVAL_CANDIDATE_GIVEN &&
            add_candidate(d, candidate, &d->source_failure) < 0)
            d->source = PS_EVAL_CANDIDATE_FAILED;
    }
}

static int deliver_results(struct distributed *d, struct ps_error *err)
{
    d->is_writing = d->is_writing && !ps_async_task_poll(&d->writer);
    if (d->is_writing)
        return 0;
    if (d->has_write_failed) {
        *err = d->write_failure;
        return -1;
    }
    d->is_writing = ps_eval_coordinator_take_rows(d->scheduler, &d->rows);
    if (d->is_writing) {
        ps_async_task_start(&d->writer);
        return 0;
    }
    for (struct ps_eval_result result; ps_eval_coordinator_take_metrics(d->scheduler, &result);) {
        struct ps_eval_candidate candidate = d->candidates[0];
        memmove(d->candidates, d->candidates + 1,
                ps_eval_coordinator_get_view(d->scheduler).candidate_count * sizeof candidate);
        for (size_t i = 0; i < candidate.count; i++)
            ps_checkpoint_sender_remove(&d->sender, candidate.members[i].checkpoint);
        if (ps_evaluation_deliver(d->evaluation, candidate, &result, err) < 0)
            return -1;
    }
    return 0;
}

static int tick(struct distributed *d, double now_ms, struct ps_error *err)
{
    struct ps_eval_coordinator_view view = ps_eval_coordinator_get_view(d->scheduler);
    if (d->source == PS_EVAL_CANDIDATE_NOT_YET)
        d->source = PS_EVAL_CANDIDATE_GIVEN;
    if (view.worker_count > 0 || view.candidate_count == 0)
        d->had_worker_at_ms = now_ms;
    if (view.candidate_count == 0)
        d->start_ms += PS_TICK_MS; /* waiting does not count against the throughput */
    ps_evaluation_log_progress(d->evaluation, view.done_count, d->start_ms);
    if (now_ms - d->had_worker_at_ms > d->config.wait_ms)
        return ps_fail_timeout(err, d->config.wait_ms, "there is no worker");
    return ps_local_workers_supervise(&d->workers, err);
}

/* Returns whether the input was a tick. */
static bool step(struct distributed *d)
{
    struct ps_input input;
    if (ps_role_process_next(&d->process, &input))
        ps_eval_coordinator_step(d->scheduler, &input);
    return input.kind == PS_INPUT_TICK;
}

static int run(struct distributed *d, struct ps_error *err)
{
    for (;;) {
        add_candidates(d);
        struct ps_eval_coordinator_view view = ps_eval_coordinator_get_view(d->scheduler);
        if (view.candidate_count == 0 && d->source == PS_EVAL_CANDIDATE_NO_MORE)
            return 0;
        if (view.failure || (view.candidate_count == 0 && d->source == PS_EVAL_CANDIDATE_FAILED)) {
            *err = view.failure ? *view.failure : d->source_failure;
            return -1;
        }
        if (step(d) && tick(d, d->process.tcp.now_ms, err) < 0)
            return -1;
        if (deliver_results(d, err) < 0)
            return -1;
    }
}

/* Signals keep their usual effect: there is nothing to save, and local workers die with us. */
static int start(struct distributed *d, struct ps_error *err)
{
    const struct ps_evaluation *e = d->evaluation;
    const struct ps_distributed_config *config = &d->config;
    const char *listen = config->listen ? config->listen : "127.0.0.1:0";
    if (ps_role_process_open(&d->process, config->workers.key, e->log, listen, err) < 0)
        return -1;
    ps_eval_welcome_put(&d->welcome, config->lease_ms, config->task_timeout_ms, &e->request,
                        ps_dataset_catalog(e->data));
    if (ps_buffer_check(&d->welcome, err) < 0)
        return -1;
    struct ps_eval_coordinator_config scheduler = {.transport = d->process.tcp.transport,
                                                   .log = e->log,
                                                   .request = &e->request,
                                                   .welcome = ps_buffer_span(&d->welcome),
                                                   .record_count = e->record_count,
                                                   .lease_ms = config->lease_ms,
                                                   .task_timeout_ms = config->task_timeout_ms};
    d->scheduler = ps_eval_coordinator_new(scheduler, err);
    if (!d->scheduler || ps_data_service_start(&d->data_service, &d->process, err) < 0 ||
        ps_async_task_open(&d->writer, write_rows, wake, d, err) < 0 ||
        (config->address_file &&
         ps_atomic_file_write_line(config->address_file, d->process.bound.text, err) < 0))
        return -1;
    if (config->listen)
        ps_log_printf(e->log, PS_LOG_NOTE, "listening on %s for ps-work", d->process.bound.text);
    return ps_local_workers_start(&d->workers, config->workers,
                                  ps_role_process_local_address(d->process.bound.text).text, err);
}

int ps_evaluation_run_distributed(const struct ps_evaluation *evaluation,
                                  struct ps_distributed_config config, struct ps_error *err)
{
    struct distributed d = {.evaluation = evaluation,
                            .config = config,
                            .sender.lock = PTHREAD_MUTEX_INITIALIZER,
                            .data_service = {.data[PS_DATA_VALID] = evaluation->data,
                                             .context = &d.sender,
                                             .answer = ps_checkpoint_sender_answer},
                            .start_ms = ps_clock_ms()};
    int status = start(&d, err) < 0 ? -1 : run(&d, err);
    if (d.scheduler)
        ps_eval_coordinator_end(d.scheduler, status < 0 ? err : NULL);
    double deadline_ms = ps_clock_ms() + EXIT_WAIT_MS;
    while (status == 0 && !ps_local_workers_have_exited(&d.workers) && ps_clock_ms() < deadline_ms)
        step(&d);
    ps_local_workers_close(&d.workers);
    ps_async_task_close(&d.writer);
    ps_data_service_close(&d.data_service, &d.process);
    ps_role_process_close(&d.process);
    ps_checkpoint_sender_close(&d.sender);
    ps_eval_coordinator_free(d.scheduler);
    ps_buffer_free(&d.welcome);
    ps_buffer_free(&d.rows);
    free(d.candidates);
    return status;
}
