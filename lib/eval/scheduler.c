#include "eval/scheduler.h"

#include "base/text.h"
#include "eval/candidate_tasks.h"

#include <math.h>
#include <stdlib.h>

enum {
    STRAGGLE_FACTOR = 3,
    STRAGGLE_MIN_MS = 250,
    HOLDERS_MAX = 3,
    DEATHS_MAX = 8,
};

struct entrant {
    TAILQ_ENTRY(entrant) link;
    uint64_t number;
    struct ps_buffer assignment;
    struct ps_candidate_tasks candidate_tasks;
    bool is_begun;
    double longest_ms; /* of its tasks so far, loading included */

    uint64_t failers[3]; /* the numbers of the workers that failed at it */
    size_t failer_count;
    struct ps_error trouble;
};

struct worker {
    uint64_t number; /* 0 where there is none */
    char name[80];
    bool is_ready, is_busy;
    double heard_at_ms, leased_at_ms, progressed_at_ms;
    uint64_t entrant, task, attempt; /* its last */
};

struct ps_eval_scheduler {
    struct ps_eval_scheduler_config config;
    double now_ms;
    TAILQ_HEAD(, entrant) entrants;
    struct worker *workers; /* by peer */
    size_t worker_capacity;
    uint64_t last_number; /* of entrants, workers and attempts */
    struct ps_eval_scheduler_view view;
    struct ps_error failure;
    bool has_ended;
};

struct ps_eval_scheduler *ps_eval_scheduler_new(struct ps_eval_scheduler_config config,
                                                struct ps_error *err)
{
    struct ps_eval_scheduler *d = ps_allocate(1, sizeof *d, err);
    if (d) {
        d->config = config;
        TAILQ_INIT(&d->entrants);
    }
    return d;
}

static void free_entrant(struct entrant *e)
{
    ps_candidate_tasks_close(&e->candidate_tasks);
    ps_buffer_free(&e->assignment);
    free(e);
}

void ps_eval_scheduler_free(struct ps_eval_scheduler *d)
{
    if (!d)
        return;
    for (struct entrant *e = TAILQ_FIRST(&d->entrants), *next; e; e = next) {
        next = TAILQ_NEXT(e, link);
        free_entrant(e);
    }
    free(d->workers);
    free(d);
}

struct ps_eval_scheduler_view ps_eval_scheduler_view(const struct ps_eval_scheduler *d)
{
    return d->view;
}

static void fail(struct ps_eval_scheduler *d, const struct ps_error *failure)
{
    if (!d->view.failure)
        d->failure = *failure;
    d->view.failure = &d->failure;
}

static ps_peer peer_of(const struct ps_eval_scheduler *d, const struct worker *w)
{
    return (ps_peer)(w - d->workers);
}

static struct entrant *entrant_of(const struct ps_eval_scheduler *d, const struct worker *w)
{
    struct entrant *e = TAILQ_FIRST(&d->entrants);
    while (e && e->number != w->entrant)
        e = TAILQ_NEXT(e, link);
    return e;
}

static bool may_try(const struct entrant *e, const struct worker *w)
{
    for (size_t i = 0; i < e->failer_count; i++)
        if (e->failers[i] == w->number)
            return false;
    return true;
}

static struct entrant *choose_entrant(const struct ps_eval_scheduler *d, const struct worker *w)
{
    struct entrant *best = NULL;
    uint64_t best_worth = 0;
    for (struct entrant *e = TAILQ_FIRST(&d->entrants); e; e = TAILQ_NEXT(e, link)) {
        uint64_t worth = e->number == w->entrant ? UINT64_MAX
                         : e->is_begun
                             ? e->candidate_tasks.task_count - e->candidate_tasks.done_count
                             : UINT64_MAX - 1;
        if (worth > best_worth && !TAILQ_EMPTY(&e->candidate_tasks.task_queue.open) &&
            may_try(e, w)) {
            best = e;
            best_worth = worth;
        }
    }
    return best;
}

static struct entrant *find_straggler(const struct ps_eval_scheduler *d, const struct worker *w)
{
    for (struct entrant *e = TAILQ_FIRST(&d->entrants); e; e = TAILQ_NEXT(e, link)) {
        const struct ps_task_queue_entry *task = TAILQ_FIRST(&e->candidate_tasks.task_queue.leased);
        double usual_ms = e->longest_ms > 0 ? e->longest_ms : d->config.lease_ms;
        if (task && task->holder_count < HOLDERS_MAX && may_try(e, w) &&
            d->now_ms - task->leased_at_ms > STRAGGLE_FACTOR * usual_ms + STRAGGLE_MIN_MS)
            return e;
    }
    return NULL;
}

static void lease(struct ps_eval_scheduler *d, struct worker *w, struct entrant *e,
                  struct ps_task_queue_entry *task)
{
    if (w->entrant != e->number)
        ps_port_send(
            &d->config.port, peer_of(d, w),
            (struct ps_message){PS_MSG_SET_CANDIDATE, .body = ps_buffer_span(&e->assignment)});
    ps_task_queue_lease(&e->candidate_tasks.task_queue, task, d->now_ms);
    e->is_begun = w->is_busy = true;
    w->entrant = e->number;
    w->task = task->task;
    w->attempt = ++d->last_number;
    w->leased_at_ms = w->progressed_at_ms = d->now_ms;
    ps_port_send(
        &d->config.port, peer_of(d, w),
        (struct ps_message){PS_MSG_EVALUATE,
                            .evaluate = {.attempt = w->attempt,
                                         .first_record = w->task * e->candidate_tasks.task_records,
                                         .record_count = ps_candidate_tasks_records_of(
                                             &e->candidate_tasks, w->task)}});
}

static void deal(struct ps_eval_scheduler *d)
{
    for (struct entrant *e = TAILQ_FIRST(&d->entrants); e; e = TAILQ_NEXT(e, link))
        ps_candidate_tasks_extend(&e->candidate_tasks, d->view.worker_count);
    for (size_t i = 0; i < d->worker_capacity && !d->view.failure; i++) {
        struct worker *w = &d->workers[i];
        struct entrant *e;
        if (!w->is_ready || w->is_busy)
            continue;
        if ((e = choose_entrant(d, w)))
            lease(d, w, e, TAILQ_FIRST(&e->candidate_tasks.task_queue.open));
        else if ((e = find_straggler(d, w)))
            lease(d, w, e, TAILQ_FIRST(&e->candidate_tasks.task_queue.leased));
    }
}

int ps_eval_scheduler_add(struct ps_eval_scheduler *d, struct ps_span assignment,
                          size_t checkpoint_count, uint64_t task_records, struct ps_error *err)
{
    struct entrant *e = ps_allocate(1, sizeof *e, err);
    if (!e)
        return -1;
    e->number = ++d->last_number;
    ps_put_bytes(&e->assignment, assignment.data, assignment.size);
    if (ps_buffer_check(&e->assignment, err) < 0 ||
        ps_candidate_tasks_open(&e->candidate_tasks, d->config.brief, checkpoint_count,
                                d->config.record_count, task_records, err) < 0) {
        free_entrant(e);
        return -1;
    }
    TAILQ_INSERT_TAIL(&d->entrants, e, link);
    d->view.entrant_count++;
    deal(d);
    return 0;
}

/* Returns the task that the worker held, unless another has done it. */
static struct ps_task_queue_entry *release(struct ps_eval_scheduler *d, struct worker *w)
{
    struct entrant *e = w->is_busy ? entrant_of(d, w) : NULL;
    struct ps_task_queue_entry *task =
        e ? ps_task_queue_find(&e->candidate_tasks.task_queue, w->task) : NULL;
    if (task)
        ps_task_queue_release(&e->candidate_tasks.task_queue, task);
    w->is_busy = false;
    return task;
}

static void count_loss(struct ps_eval_scheduler *d, struct ps_retry *s, const struct ps_error *why)
{
    s->death_count++;
    s->hang_count += why->kind == PS_ERROR_TIMEOUT;
    if (s->death_count < DEATHS_MAX && s->hang_count < PS_HANGS_MAX)
        return;
    struct ps_error failure;
    ps_error_set(&failure, why->kind, "%u workers were lost on one task, the last as %s",
                 s->death_count, why->text);
    fail(d, &failure);
}

/* why is NULL if it goes in peace. Its kind is PS_ERROR_TIMEOUT for a worker that hangs,
 * PS_ERROR_PASSING for one that is cut off, and else PS_ERROR_FAILED. */
static void lose(struct ps_eval_scheduler *d, struct worker *w, const struct ps_error *why)
{
    struct ps_task_queue_entry *task = release(d, w);
    if (why)
        ps_log_say(d->config.log, PS_LOG_WARNING, "worker %s: %s", w->name, why->text);
    if (why && task)
        count_loss(d, &task->retry, why);
    d->view.worker_count -= w->is_ready;
    *w = (struct worker){0};
}

static void dismiss(struct ps_eval_scheduler *d, struct worker *w, const struct ps_error *why)
{
    ps_port_close(&d->config.port, peer_of(d, w));
    lose(d, w, why);
}

static void send_end(struct ps_eval_scheduler *d, ps_peer peer)
{
    ps_port_send(&d->config.port, peer, ps_end_message(d->view.failure));
    ps_port_close(&d->config.port, peer);
}

static void take_join(struct ps_eval_scheduler *d, const struct ps_input *input)
{
    struct ps_error err = {.text = "this is ps-eval, which only ps-work can join"};
    if (d->has_ended) {
        send_end(d, input->peer);
    } else if (input->message.type != PS_MSG_JOIN || input->message.join.role != PS_ROLE_WORKER ||
               ps_grow(&d->workers, &d->worker_capacity, (size_t)input->peer + 1,
                       sizeof *d->workers, &err) < 0) {
        ps_port_send(&d->config.port, input->peer, ps_refusal(err.text));
        ps_port_close(&d->config.port, input->peer);
    } else {
        struct worker *w = &d->workers[input->peer];
        *w = (struct worker){++d->last_number, .heard_at_ms = d->now_ms};
        ps_text_scrub(w->name, sizeof w->name, input->message.join.name);
        ps_port_send(&d->config.port, input->peer,
                     (struct ps_message){PS_MSG_EVAL_WELCOME, .body = d->config.welcome});
    }
}

/* Returns false if the bytes make no sense. */
static bool take_yield(struct ps_eval_scheduler *d, struct entrant *e,
                       struct ps_task_queue_entry *task, struct ps_span bytes)
{
    struct ps_error failure;
    int result = ps_candidate_tasks_finish(&e->candidate_tasks, task, bytes, &failure);
    if (result < 0)
        fail(d, &failure);
    if (result > 0)
        d->view.done_count += ps_candidate_tasks_records_of(&e->candidate_tasks, task->task);
    return result != 0;
}

/* The first result of a task counts; a later one finds it done. */
static bool take_report(struct ps_eval_scheduler *d, struct worker *w,
                        const struct ps_message *report)
{
    if (!w->is_busy || report->report.attempt != w->attempt)
        return false;
    struct entrant *e = entrant_of(d, w);
    struct ps_task_queue_entry *task = release(d, w);
    if (!e || !task)
        return true;
    if (report->report.outcome == PS_TASK_DONE) {
        e->longest_ms = fmax(e->longest_ms, d->now_ms - w->leased_at_ms);
        return take_yield(d, e, task, report->body);
    }
    ps_text_scrub(e->trouble.text, sizeof e->trouble.text, report->report.reason);
    if (e->failer_count < PS_COUNT_OF(e->failers))
        e->failers[e->failer_count++] = w->number;
    return true;
}

static void take_message(struct ps_eval_scheduler *d, struct worker *w, const struct ps_message *m)
{
    w->heard_at_ms = d->now_ms;
    if (m->type == PS_MSG_PING) {
        ps_port_send(&d->config.port, peer_of(d, w), (struct ps_message){PS_MSG_PONG});
    } else if (m->type == PS_MSG_READY && !w->is_ready) {
        w->is_ready = true;
        d->view.worker_count++;
    } else if (m->type == PS_MSG_PROGRESS && w->is_busy && m->progress.attempt == w->attempt) {
        w->progressed_at_ms = d->now_ms;
    } else if (m->type != PS_MSG_REPORT || !take_report(d, w, m)) {
        struct ps_error why = {.text = "it sent an unexpected message"};
        if (m->type == PS_MSG_LEAVE) {
            why.kind = PS_ERROR_PASSING;
            ps_text_scrub(why.text, sizeof why.text, m->leave.reason);
        }
        dismiss(d, w, m->type == PS_MSG_RETIRE ? NULL : &why);
    }
}

/* One broken machine says nothing about an entrant, while another may still try. */
static void give_up_on_hopeless(struct ps_eval_scheduler *d)
{
    for (const struct entrant *e = TAILQ_FIRST(&d->entrants); e; e = TAILQ_NEXT(e, link)) {
        bool has_hope =
            e->failer_count == 0 || e->candidate_tasks.done_count == e->candidate_tasks.task_count;
        for (size_t i = 0;
             !has_hope && e->failer_count < PS_COUNT_OF(e->failers) && i < d->worker_capacity; i++)
            has_hope = d->workers[i].is_ready && may_try(e, &d->workers[i]);
        if (!has_hope)
            fail(d, &e->trouble);
    }
}

static void drop_the_overdue(struct ps_eval_scheduler *d)
{
    struct ps_error why;
    for (size_t i = 0; i < d->worker_capacity; i++) {
        struct worker *w = &d->workers[i];
        if (w->number && d->now_ms - w->heard_at_ms > d->config.lease_ms) {
            ps_error_set(&why, PS_ERROR_PASSING, "it has been silent for %g s",
                         d->config.lease_ms / 1e3);
            dismiss(d, w, &why);
        } else if (w->is_busy && d->now_ms - w->progressed_at_ms > d->config.task_timeout_ms) {
            ps_error_set(&why, PS_ERROR_TIMEOUT, PS_HUNG_FORMAT, d->config.task_timeout_ms / 1e3);
            dismiss(d, w, &why);
        }
    }
}

/* The task may have killed it, so another try of the whole evaluation is unlikely to help. */
static void lose_dead(struct ps_eval_scheduler *d, struct worker *w, const char *cause)
{
    struct ps_error why;
    ps_error_set(&why, PS_ERROR_FAILED, "%s", cause);
    lose(d, w, &why);
}

void ps_eval_scheduler_step(struct ps_eval_scheduler *d, const struct ps_input *input)
{
    d->now_ms = input->now_ms;
    struct worker *w = input->peer < d->worker_capacity && d->workers[input->peer].number
                           ? &d->workers[input->peer]
                           : NULL;
    if (input->kind == PS_INPUT_TICK)
        drop_the_overdue(d);
    else if (input->kind == PS_INPUT_CLOSED && w)
        lose_dead(d, w, input->cause->text);
    else if (input->kind == PS_INPUT_MESSAGE && w)
        take_message(d, w, &input->message);
    else if (input->kind == PS_INPUT_MESSAGE)
        take_join(d, input);
    give_up_on_hopeless(d);
    deal(d);
}

bool ps_eval_scheduler_take_rows(struct ps_eval_scheduler *d, struct ps_buffer *rows)
{
    struct entrant *e = TAILQ_FIRST(&d->entrants);
    if (!e || !ps_candidate_tasks_take_rows(&e->candidate_tasks, rows))
        return false;
    deal(d);
    return true;
}

bool ps_eval_scheduler_take_metrics(struct ps_eval_scheduler *d, struct ps_yield *yield)
{
    struct entrant *e = TAILQ_FIRST(&d->entrants);
    if (!e || !ps_candidate_tasks_take_sums(&e->candidate_tasks, yield))
        return false;
    if (e->failer_count > 0)
        ps_log_say(d->config.log, PS_LOG_WARNING, "a worker failed, and others did its tasks: %s",
                   e->trouble.text);
    TAILQ_REMOVE(&d->entrants, e, link);
    free_entrant(e);
    d->view.entrant_count--;
    return true;
}

void ps_eval_scheduler_end(struct ps_eval_scheduler *d, const struct ps_error *failure)
{
    d->has_ended = true;
    if (failure)
        fail(d, failure);
    for (size_t i = 0; i < d->worker_capacity; i++) {
        if (d->workers[i].number) {
            send_end(d, (ps_peer)i);
            lose(d, &d->workers[i], NULL);
        }
    }
}
