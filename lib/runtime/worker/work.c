#include "runtime/worker/work.h"

#include "image/batch_decoder.h"
#include "runtime/worker/compute_thread.h"

#include <stdio.h>
#include <string.h>

struct hand {
    struct ps_work_config config;
    struct ps_role_process station;
    struct ps_watchdog *watchdog;
    struct ps_compute_thread *computer;
    struct ps_worker *worker;
    uint64_t task_count;
};

static void wake(void *context)
{
    const struct hand *h = context;
    ps_loop_wake(h->station.wire.loop);
}

static void *place(void *context, ps_peer peer, const struct ps_message *message)
{
    return ps_worker_place(context, peer, message);
}

static void take_wakening(struct hand *h, double now_ms)
{
    int number = ps_role_process_stop_signal(&h->station);
    if (number)
        ps_worker_retire(h->worker, number);
    struct ps_task_result result;
    uint64_t version;
    if (!ps_task_channel_collect(ps_compute_thread_task_channel(h->computer), h->worker, now_ms,
                                 &result, &version) ||
        result.has_failed)
        return;
    ps_notifier_set_status(h->station.notifier, "%ju tasks done for server 0 at %s",
                           (uintmax_t)++h->task_count, h->config.address);
    if (h->config.scored)
        h->config.scored(h->config.context, version, &result.metrics);
}

static bool is_from_ps_eval(const struct ps_input *input)
{
    return input->kind == PS_INPUT_MESSAGE && input->message.type == PS_MSG_EVAL_WELCOME;
}

struct ps_ending ps_work_conclude(const struct ps_role_process *station,
                                  struct ps_watchdog *watchdog, struct ps_ending ending,
                                  bool has_done_task)
{
    if (ending.kind == PS_ROLE_FAILED && ending.error.kind == PS_ERROR_DEVICE && has_done_task)
        ending.kind = PS_ROLE_FAULTED;
    ps_loop_hang_up(station->wire.loop);
    ps_watchdog_expect_exit(watchdog, &ending);
    return ending;
}

static struct ps_ending work(struct hand *h, struct ps_coordinator_client_config tether)
{
    ps_notifier_set_status(h->station.notifier, "joining server 0 at %s", h->config.address);
    ps_tcp_port_place(&h->station.wire, place, h->worker);
    while (ps_worker_ending(h->worker)->kind == PS_RUNNING) {
        struct ps_input input;
        if (ps_tcp_port_next(&h->station.wire, &input) != PS_WIRE_INPUT) {
            take_wakening(h, input.now_ms);
            continue;
        }
        if (h->config.work_for_ps_eval && is_from_ps_eval(&input))
            return h->config.work_for_ps_eval(&h->config, &h->station, h->watchdog, tether, &input);
        if (input.kind == PS_INPUT_MESSAGE && input.message.type == PS_MSG_WELCOME)
            ps_notifier_set_status(h->station.notifier, "joined server 0 at %s", h->config.address);
        if (input.kind == PS_INPUT_OPENED)
            ps_role_process_note_seal(&h->station, &input);
        if (h->config.device.profile && ps_worker_is_pushing(h->worker))
            ps_compute_thread_note_pushed(h->computer);
        if (input.kind == PS_INPUT_TICK && ps_watchdog_take_progress(h->watchdog))
            ps_worker_note_progress(h->worker);
        ps_worker_step(h->worker, &input);
    }
    return ps_work_conclude(&h->station, h->watchdog, *ps_worker_ending(h->worker),
                            h->task_count > 0);
}

static int describe(struct ps_device device, struct ps_fingerprint *fingerprint,
                    struct ps_error *err)
{
    if (device.backend->describe(device.name, fingerprint, err) < 0)
        return -1;
    size_t length = strlen(fingerprint->text);
    snprintf(fingerprint->text + length, sizeof fingerprint->text - length, ", %s",
             ps_batch_decoder_library());
    return 0;
}

static int start(struct hand *h, struct ps_coordinator_client_config tether, struct ps_error *err)
{
    const struct ps_work_config *t = &h->config;
    h->watchdog = ps_watchdog_new(t->quit, t->context, err);
    if (!h->watchdog)
        return -1;
    struct ps_compute_thread_config computer = {t->device,       t->key, t->address, t->scored,
                                                tether.has_bf16, wake,   h,          h->watchdog};
    h->computer = ps_compute_thread_new(computer, err);
    if (!h->computer)
        return -1;
    struct ps_worker_host host =
        ps_task_channel_host(ps_compute_thread_task_channel(h->computer), h->station.wire.port);
    h->worker = ps_worker_new(host, tether, err);
    return h->worker ? 0 : -1;
}

struct ps_ending ps_work(struct ps_work_config config)
{
    struct ps_ending ending = {PS_ROLE_FAILED};
    struct ps_error *err = &ending.error;
    struct hand h = {.config = config};
    struct ps_fingerprint fingerprint;
    if (describe(config.device, &fingerprint, err) < 0)
        return ending;
    struct ps_coordinator_client_config tether = {
        config.address,      config.scored ? PS_ROLE_EVALUATOR : PS_ROLE_WORKER,
        h.station.name,      fingerprint.text,
        config.wait_ms,      config.log,
        fingerprint.has_bf16};
    bool is_open = ps_role_process_open(&h.station, config.key, config.log, NULL, err) == 0;
    tether.log = h.station.log;
    if (is_open && ps_role_process_begin(&h.station, NULL, err) == 0 && start(&h, tether, err) == 0)
        ending = work(&h, tether);
    ps_compute_thread_stop(h.computer);
    if (h.worker)
        ps_tcp_port_place(&h.station.wire, NULL, NULL);
    ps_worker_free(h.worker);
    ps_compute_thread_free(h.computer);
    ps_watchdog_free(h.watchdog);
    ps_role_process_close(&h.station);
    return ending;
}
