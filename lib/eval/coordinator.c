#include "eval/coordinator.h"

#include "base/text.h"
#include "eval/task_results.h"

#include <stdlib.h>

struct candidate {
    TAILQ_ENTRY(candidate) link;
    struct ps_buffer description; /* the body of its SET_CANDIDATE */
    struct ps_task_results tasks;
    bool is_begun;

    /* A failure is more likely the checkpoint's than one task's, so it counts for all tasks. */
    struct ps_retry retry;
    struct ps_error failure;
};

struct worker {
    uint64_t id; /* 0 where there is no worker */
    ps_peer peer;
    char name[80];
    bool is_ready;
    struct candidate *candidate; /* that it has loaded, unless that is finished */
    struct ps_task_lease lease;
};

struct ps_eval_coordinator {
    struct ps_eval_coordinator_config config;
    double now_ms;
    TAILQ_HEAD(, candidate) candidates;
    struct worker *workers; /* by peer */
    size_t worker_capacity;
    uint64_t last_id; /* of workers and attempts */
    struct ps_eval_coordinator_view view;
    struct ps_error failure;
    bool has_ended;
};

struct ps_eval_coordinator *ps_eval_coordinator_new(struct ps_eval_coordinator_config config,
                                                    struct ps_error *err)
{
    struct ps_eval_coordinator *s = ps_allocate(1, sizeof *s, err);
    if (s) {
        s->config = config;
        TAILQ_INIT(&s->candidates);
    }
    return s;
}

static void free_candidate(struct candidate *c)
{
    ps_task_results_close(&c->tasks);
    ps_buffer_free(&c->description);
    free(c);
}

void ps_eval_coordinator_free(struct ps_eval_coordinator *s)
{
    if (!s)
        return;
    for (struct candidate *c = TAILQ_FIRST(&s->candidates), *next; c; c = next) {
        next = TAILQ_NEXT(c, link);
        free_candidate(c);
    }
    free(s->workers);
    free(s);
}

struct ps_eval_coordinator_view ps_eval_coordinator_get_view(const struct ps_eval_coordinator *s)
{
    return s->view;
}

static void fail(struct ps_eval_coordinator *s, const struct ps_error *failure)
{
    if (!s->view.failure)
        s->failure = *failure;
    s->view.failure = &s->failure;
}

/* Loading a candidate costs time. So a worker keeps to its own, then takes one that nobody has
 * begun, and only then helps with the one that has the most tasks left. */
static uint64_t priority(const struct candidate *c, const struct worker *w)
{
    if (TAILQ_EMPTY(&c->tasks.queue.open) || ps_retry_has_failed_on(&c->retry, w->id))
        return 0;
    if (c == w->candidate)
        return UINT64_MAX;
    return c->is_begun ? c->tasks.task_count - c->tasks.done_count : UINT64_MAX - 1;
}

static void lease(struct ps_eval_coordinator *s, struct worker *w, struct candidate *c,
                  uint64_t task)
{
    struct ps_message set_candidate = {PS_MSG_SET_CANDIDATE,
                                       .body = ps_buffer_span(&c->description)};
    if (w->candidate != c)
        ps_transport_send(&s->config.transport, w->peer, set_candidate);
    c->is_begun = true;
    w->candidate = c;
    ps_task_lease_grant(&w->lease, &c->tasks.queue, task, ++s->last_id, s->now_ms);
    uint64_t count = ps_task_results_records_of(&c->tasks, task);
    struct ps_msg_evaluate evaluate = {.attempt = w->lease.attempt,
                                       .first_record = task * c->tasks.task_records,
                                       .record_count = count};
    ps_transport_send(&s->config.transport, w->peer,
                      (struct ps_message){PS_MSG_EVALUATE, .evaluate = evaluate});
}

static void find_task(struct ps_eval_coordinator *s, struct worker *w)
{
    struct candidate *best = TAILQ_FIRST(&s->candidates);
    for (struct candidate *c = best; c; c = TAILQ_NEXT(c, link))
        if (priority(c, w) > priority(best, w))
            best = c;
    if (best && priority(best, w) > 0) {
        lease(s, w, best, TAILQ_FIRST(&best->tasks.queue.open)->task);
        return;
    }
    for (struct candidate *c = TAILQ_FIRST(&s->candidates); c && !w->lease.attempt;
         c = TAILQ_NEXT(c, link)) {
        /* Any task may be its worker's first, and so include the loading. */
        const struct ps_task_queue *queue = &c->tasks.queue;
        double usual_ms = queue->longest_ms > 0 ? queue->longest_ms : s->config.lease_ms;
        const struct ps_task_queue_entry *straggler =
            ps_task_queue_straggler(queue, usual_ms, s->now_ms);
        if (straggler && !ps_retry_has_failed_on(&c->retry, w->id))
            lease(s, w, c, straggler->task);
    }
}

static void dispatch(struct ps_eval_coordinator *s)
{
    for (struct candidate *c = TAILQ_FIRST(&s->candidates); c; c = TAILQ_NEXT(c, link))
        ps_task_results_extend(&c->tasks, s->view.worker_count);
    for (size_t i = 0; i < s->worker_capacity && !s->view.failure; i++)
        if (s->workers[i].is_ready && !s->workers[i].lease.attempt)
            find_task(s, &s->workers[i]);
}

int ps_eval_coordinator_add(struct ps_eval_coordinator *s, struct ps_span description,
                            size_t checkpoint_count, uint64_t task_records, struct ps_error *err)
{
    struct candidate *c = ps_allocate(1, sizeof *c, err);
    if (!c)
        return -1;
    ps_put_bytes(&c->description, description.data, description.size);
    if (ps_buffer_check(&c->description, err) < 0 ||
        ps_task_results_open(&c->tasks, s->config.request, checkpoint_count, s->config.record_count,
                             task_records, err) < 0) {
        free_candidate(c);
        return -1;
    }
    TAILQ_INSERT_TAIL(&s->candidates, c, link);
    s->view.candidate_count++;
    dispatch(s);
    return 0;
}

/* Forgets a worker whose connection is closed. */
static void lose(struct ps_eval_coordinator *s, struct worker *w, enum ps_departure departure,
                 const char *reason)
{
    struct ps_task_queue_entry *entry = ps_task_lease_release(&w->lease);
    if (departure != PS_DEPARTURE_DISMISSED) {
        struct ps_error fault, err;
        ps_error_set(&fault, PS_ERROR_FAILED, "worker %s: %s", w->name, reason);
        ps_log_printf(s->config.log, PS_LOG_WARNING, "%s", fault.text);
        if (entry &&
            ps_retry_note_departure(&entry->retry, departure, fault.text, s->now_ms, 0, &err) < 0)
            fail(s, &err);
    }
    if (w->is_ready)
        s->view.worker_count--;
    *w = (struct worker){0};
}

static void dismiss(struct ps_eval_coordinator *s, struct worker *w, enum ps_departure departure,
                    const char *reason)
{
    ps_transport_close(&s->config.transport, w->peer);
    lose(s, w, departure, reason);
}

static void send_last(struct ps_eval_coordinator *s, ps_peer peer, struct ps_message message)
{
    ps_transport_send(&s->config.transport, peer, message);
    ps_transport_close(&s->config.transport, peer);
}

static void take_join(struct ps_eval_coordinator *s, ps_peer peer, const struct ps_message *m)
{
    struct ps_error err;
    if (s->has_ended) {
        send_last(s, peer, ps_end_message(s->view.failure));
    } else if (m->type != PS_MSG_JOIN || m->join.role != PS_ROLE_WORKER) {
        send_last(s, peer, ps_refusal("this is ps-eval, which only ps-work can join"));
    } else if (ps_grow(&s->workers, &s->worker_capacity, (size_t)peer + 1, sizeof *s->workers,
                       &err) < 0) {
        send_last(s, peer, ps_refusal(err.text));
    } else {
        struct worker *w = &s->workers[peer];
        *w = (struct worker){.id = ++s->last_id, .peer = peer, .lease.heard_at_ms = s->now_ms};
        ps_text_sanitize(w->name, sizeof w->name, m->join.name);
        ps_transport_send(&s->config.transport, peer,
                          (struct ps_message){PS_MSG_EVAL_WELCOME, .body = s->config.welcome});
    }
}

/* Returns false if the report is malformed. */
static bool take_report(struct ps_eval_coordinator *s, struct worker *w, const struct ps_message *m)
{
    struct candidate *c = w->candidate;
    bool is_first_result = ps_task_lease_entry(&w->lease);
    if (is_first_result && m->report.outcome == PS_TASK_DONE) {
        struct ps_error err;
        int result = ps_task_results_add_result(&c->tasks, w->lease.task, m->body, &err);
        if (result < 0)
            fail(s, &err);
        if (result <= 0)
            return false;
        ps_task_lease_finish(&w->lease, s->now_ms);
        s->view.done_count += ps_task_results_records_of(&c->tasks, w->lease.task);
    } else if (is_first_result) {
        ps_text_sanitize(c->failure.text, sizeof c->failure.text, m->report.reason);
        ps_retry_note_failure(&c->retry, w->id, s->now_ms);
    }
    ps_task_lease_release(&w->lease);
    return true;
}

/* Returns false if the message is unexpected. */
static bool take_message(struct ps_eval_coordinator *s, struct worker *w,
                         const struct ps_message *m)
{
    w->lease.heard_at_ms = s->now_ms;
    if (m->type == PS_MSG_PROGRESS)
        return ps_task_lease_renew(&w->lease, m->progress.attempt, s->now_ms);
    if (m->type == PS_MSG_REPORT)
        return ps_task_lease_renew(&w->lease, m->report.attempt, s->now_ms) && take_report(s, w, m);
    if (m->type == PS_MSG_PING) {
        ps_transport_send(&s->config.transport, w->peer, (struct ps_message){PS_MSG_PONG});
    } else if (m->type == PS_MSG_READY && !w->is_ready) {
        w->is_ready = true;
        s->view.worker_count++;
    } else if (m->type == PS_MSG_RETIRE) {
        dismiss(s, w, PS_DEPARTURE_DISMISSED, NULL);
    } else if (m->type == PS_MSG_LEAVE) {
        char reason[1024];
        ps_text_sanitize(reason, sizeof reason, m->leave.reason);
        dismiss(s, w, PS_DEPARTURE_CUT_OFF, reason);
    } else {
        return false;
    }
    return true;
}

/* One broken machine says nothing about a candidate, while another may still try. */
static bool is_hopeless(const struct ps_eval_coordinator *s, const struct candidate *c)
{
    if (c->retry.failure_count == 0 || c->tasks.done_count == c->tasks.task_count)
        return false;
    if (c->retry.failed_worker_count == PS_RETRY_WORKERS_MAX)
        return true;
    for (size_t i = 0; i < s->worker_capacity; i++)
        if (s->workers[i].is_ready && !ps_retry_has_failed_on(&c->retry, s->workers[i].id))
            return false;
    return true;
}

static void drop_expired(struct ps_eval_coordinator *s)
{
    enum ps_departure departure;
    struct ps_error reason;
    for (size_t i = 0; i < s->worker_capacity; i++) {
        struct worker *w = &s->workers[i];
        if (w->id &&
            ps_task_lease_has_expired(&w->lease, s->config.lease_ms, s->config.task_timeout_ms,
                                      s->now_ms, &departure, &reason))
            dismiss(s, w, departure, reason.text);
    }
}

void ps_eval_coordinator_step(struct ps_eval_coordinator *s, const struct ps_input *input)
{
    s->now_ms = input->now_ms;
    bool has_joined = input->peer < s->worker_capacity && s->workers[input->peer].id;
    struct worker *w = has_joined ? &s->workers[input->peer] : NULL;
    if (input->kind == PS_INPUT_TICK)
        drop_expired(s);
    else if (input->kind == PS_INPUT_CLOSED && w)
        lose(s, w, PS_DEPARTURE_DIED, input->cause->text);
    else if (input->kind == PS_INPUT_MESSAGE && !w)
        take_join(s, input->peer, &input->message);
    else if (input->kind == PS_INPUT_MESSAGE && !take_message(s, w, &input->message))
        dismiss(s, w, PS_DEPARTURE_CUT_OFF, "it sent an unexpected message");
    for (const struct candidate *c = TAILQ_FIRST(&s->candidates); c; c = TAILQ_NEXT(c, link))
        if (is_hopeless(s, c))
            fail(s, &c->failure);
    dispatch(s);
}

bool ps_eval_coordinator_take_rows(struct ps_eval_coordinator *s, struct ps_buffer *rows)
{
    struct candidate *c = TAILQ_FIRST(&s->candidates);
    if (!c || !ps_task_results_take_rows(&c->tasks, rows))
        return false;
    dispatch(s);
    return true;
}

bool ps_eval_coordinator_take_metrics(struct ps_eval_coordinator *s, struct ps_eval_result *result)
{
    struct candidate *c = TAILQ_FIRST(&s->candidates);
    if (!c || !ps_task_results_take_sums(&c->tasks, result))
        return false;
    if (c->retry.failure_count > 0)
        ps_log_printf(s->config.log, PS_LOG_WARNING,
                      "a worker failed, and others did its tasks: %s", c->failure.text);
    /* A backup worker may still be at one of the tasks. */
    for (size_t i = 0; i < s->worker_capacity; i++) {
        struct worker *w = &s->workers[i];
        if (w->candidate == c) {
            w->candidate = NULL;
            w->lease.queue = NULL;
        }
    }
    TAILQ_REMOVE(&s->candidates, c, link);
    free_candidate(c);
    s->view.candidate_count--;
    return true;
}

void ps_eval_coordinator_end(struct ps_eval_coordinator *s, const struct ps_error *failure)
{
    s->has_ended = true;
    if (failure)
        fail(s, failure);
    for (size_t i = 0; i < s->worker_capacity; i++) {
        if (s->workers[i].id) {
            send_last(s, s->workers[i].peer, ps_end_message(s->view.failure));
            lose(s, &s->workers[i], PS_DEPARTURE_DISMISSED, NULL);
        }
    }
}
