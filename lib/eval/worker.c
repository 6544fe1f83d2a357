#include "eval/worker.h"

#include "eval/worker_state.h"
#include "os/clock.h"
#include "os/thread.h"

#include <math.h>

struct hand {
    struct ps_role_process *station;
    struct ps_profile *profile;
    struct ps_coordinator_client tether;
    struct ps_errand errand;
    atomic_bool is_cancelled;
    struct ps_watchdog *watchdog;
    bool is_busy, has_done_task;

    /* The errand's, while it is busy. */
    struct ps_desk *desk;
    struct ps_buffer welcome, assignment, report;
    struct ps_msg_evaluate task;
    bool has_failed;
    struct ps_error failure;
    double idle_since_ms;
};

static void run_task(void *context)
{
    struct hand *h = context;
    if (h->profile && !isnan(h->idle_since_ms))
        h->profile->phase_ms[PS_PHASE_WAITING] += ps_clock_ms() - h->idle_since_ms;
    h->has_failed =
        ps_desk_score(h->desk, ps_buffer_span(&h->welcome), ps_buffer_span(&h->assignment),
                      h->task.first_record, h->task.record_count, &h->report, &h->failure) < 0;
    ps_watchdog_disarm(h->watchdog);
    h->idle_since_ms = ps_clock_ms();
}

static void wake(void *context)
{
    const struct hand *h = context;
    ps_loop_wake(h->station->wire.loop);
}

static int keep(struct ps_buffer *buffer, struct ps_span bytes, struct ps_error *err)
{
    buffer->size = 0;
    ps_put_bytes(buffer, bytes.data, bytes.size);
    return ps_buffer_check(buffer, err);
}

static int obey(struct hand *h, const struct ps_message *m, struct ps_error *err)
{
    if (m->type == PS_MSG_WELCOME)
        return ps_fail(err, "%s was ps-eval, and is now a training job", h->tether.config.address);
    if (m->type == PS_MSG_EVAL_WELCOME && !h->is_busy) {
        double lease_ms = ps_welcome_lease_ms(m->body);
        if (lease_ms == 0)
            return ps_fail(err, "ps-eval's welcome is malformed");
        ps_coordinator_client_settle(&h->tether, &(struct ps_job){.options.lease_ms = lease_ms});
        ps_coordinator_client_send(&h->tether, (struct ps_message){PS_MSG_READY});
        return keep(&h->welcome, m->body, err);
    }
    if (m->type == PS_MSG_SET_CANDIDATE && !h->is_busy)
        return keep(&h->assignment, m->body, err);
    if (m->type != PS_MSG_EVALUATE || h->is_busy || h->assignment.size == 0)
        return ps_fail_passing(err, "ps-eval sent an unexpected %s", ps_message_name(m->type));
    h->task = m->evaluate;
    h->is_busy = true;
    h->is_cancelled = false;
    ps_errand_begin(&h->errand);
    return 0;
}

/* It joins again only once a running task has let go of the desk. */
static void give_up_task(struct hand *h)
{
    h->tether.is_held = h->is_busy;
    h->is_cancelled = true;
}

static void take_input(struct hand *h, const struct ps_input *input)
{
    struct ps_error err;
    if (input->kind == PS_INPUT_TICK && h->is_busy && !h->is_cancelled &&
        ps_watchdog_take_progress(h->watchdog))
        ps_coordinator_client_send(
            &h->tether, (struct ps_message){PS_MSG_PROGRESS, .progress.attempt = h->task.attempt});
    enum ps_coordinator_client_event event = ps_coordinator_client_step(&h->tether, input);
    bool has_failed = event == PS_COORDINATOR_CLIENT_MESSAGE && obey(h, &input->message, &err) < 0;
    if (has_failed)
        ps_coordinator_client_leave(&h->tether, input->now_ms, &err);
    if (has_failed || event == PS_COORDINATOR_CLIENT_LOST)
        give_up_task(h);
}

static void take_wakening(struct hand *h, double now_ms)
{
    int number = ps_role_process_stop_signal(h->station);
    if (number)
        ps_coordinator_client_retire(&h->tether, number);
    if (!ps_errand_collect(&h->errand))
        return;
    h->is_busy = h->tether.is_held = false;
    h->has_done_task |= !h->has_failed;
    struct ps_message report = {PS_MSG_REPORT, .report.attempt = h->task.attempt,
                                .report.outcome = h->has_failed ? PS_TASK_FAILED : PS_TASK_DONE};
    if (h->has_failed)
        report.report.reason = ps_text_span(h->failure.text);
    else
        report.body = ps_buffer_span(&h->report);
    if (h->is_cancelled)
        return;
    if (h->has_failed && ps_error_is_the_workers(&h->failure))
        ps_coordinator_client_leave(&h->tether, now_ms, &h->failure);
    else
        ps_coordinator_client_send(&h->tether, report);
}

struct ps_ending ps_hand_work(const struct ps_work_config *config, struct ps_role_process *station,
                              struct ps_watchdog *watchdog,
                              struct ps_coordinator_client_config tether,
                              const struct ps_input *welcome)
{
    struct ps_ending ending = {PS_ROLE_FAILED};
    struct hand h = {station, config->device.profile, .watchdog = watchdog, .idle_since_ms = NAN};
    struct ps_blocking_client_config client = {config->key, config->address, PS_REMOTE_PATIENCE_MS,
                                               &h.is_cancelled};
    ps_coordinator_client_start(&h.tether, &station->wire.port, tether);
    h.tether.state = PS_COORDINATOR_CLIENT_UP;
    h.tether.peer = welcome->peer;
    if ((h.desk = ps_desk_new(config->device, client, watchdog, &ending.error)) &&
        ps_errand_open(&h.errand, run_task, wake, &h, &ending.error) == 0) {
        take_input(&h, welcome);
        for (struct ps_input input; h.tether.ending.kind == PS_RUNNING;) {
            if (ps_tcp_port_next(&station->wire, &input) == PS_WIRE_INPUT)
                take_input(&h, &input);
            else
                take_wakening(&h, input.now_ms);
        }
        ending = h.tether.ending;
    }
    h.is_cancelled = true;
    ending = ps_work_conclude(station, watchdog, ending, h.has_done_task);
    ps_errand_close(&h.errand);
    ps_desk_free(h.desk);
    ps_buffer_free(&h.welcome);
    ps_buffer_free(&h.assignment);
    ps_buffer_free(&h.report);
    return ending;
}
