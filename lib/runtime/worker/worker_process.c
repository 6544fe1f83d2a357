#include "runtime/worker/worker_process.h"

#include "image/batch_decoder.h"
#include "runtime/worker/compute_thread.h"

#include <stdio.h>
#include <string.h>

enum { NETWORK_THREADS_MAX = 8 };

struct worker_process {
    const struct ps_worker_process_config *config;
    struct ps_role_process process;
    struct ps_compute_thread compute;
    struct ps_thread_pool *network_pool; /* or NULL */
    struct ps_worker *worker;
    uint64_t task_count;
};

static void handle_wake(struct worker_process *p, double now_ms)
{
    if (p->process.stop_signal)
        ps_worker_retire(p->worker, p->process.stop_signal);
    struct ps_worker_result result;
    uint64_t version;
    bool has_ended =
        ps_task_channel_collect(&p->compute.channel, p->worker, now_ms, &result, &version);
    ps_input_thread_collect(&p->compute.input, p->worker, now_ms);
    if (!has_ended || result.has_failed || result.is_partial)
        return;
    p->task_count++;
    ps_notifier_set_status(p->process.notifier, "%ju tasks done for server 0 at %s",
                           (uintmax_t)p->task_count, p->config->address);
    if (p->config->evaluated)
        p->config->evaluated(p->config->context, version, &result.metrics);
}

static void handle_input(struct worker_process *p, const struct ps_input *input)
{
    if (input->kind == PS_INPUT_MESSAGE && input->message.type == PS_MSG_WELCOME)
        ps_notifier_set_status(p->process.notifier, "joined server 0 at %s", p->config->address);
    if (input->kind == PS_INPUT_TICK && atomic_exchange(&p->compute.watchdog.has_progress, false))
        ps_worker_note_progress(p->worker);
    ps_worker_step(p->worker, input);
}

static struct ps_outcome run(struct worker_process *p)
{
    struct ps_tcp_transport *tcp = &p->process.tcp;
    ps_notifier_set_status(p->process.notifier, "joining server 0 at %s", p->config->address);
    ps_tcp_transport_set_body_target(tcp, ps_worker_body_target, p->worker);
    for (struct ps_input input; ps_worker_outcome(p->worker)->kind == PS_RUNNING;) {
        if (ps_role_process_next(&p->process, &input))
            handle_input(p, &input);
        else
            handle_wake(p, input.now_ms);
    }
    struct ps_outcome ending = *ps_worker_outcome(p->worker);
    /* A device that has worked before may work again in a new process. */
    if (ending.kind == PS_ROLE_FAILED && ending.error.kind == PS_ERROR_DEVICE && p->task_count > 0)
        ending.kind = PS_ROLE_FAULTED;
    /* A running batch may never end, so hang up first, and limit the wait for it. */
    ps_loop_close_all(tcp->loop);
    ps_tcp_transport_set_body_target(tcp, NULL, NULL);
    ps_watchdog_expect_exit(&p->compute.watchdog, &ending);
    return ending;
}

/* A GPU makes gradients faster than one thread can encrypt them, and leaves the cores free. So each
 * server's connection gets a thread of its own. */
static int open_network_pool(struct worker_process *p, struct ps_error *err)
{
    const struct ps_device_config *device = &p->config->device;
    size_t thread_count = PS_MIN(device->thread_count / 2, NETWORK_THREADS_MAX);
    if (!ps_device_is_gpu(device->name) || thread_count < 2)
        return 0;
    p->network_pool = ps_thread_pool_new(thread_count, err);
    ps_loop_set_thread_pool(p->process.tcp.loop, p->network_pool);
    return p->network_pool ? 0 : -1;
}

/* If the start fails, only the ending's error is set. */
static void start_and_run(struct worker_process *p, const struct ps_fingerprint *fingerprint,
                          struct ps_outcome *ending)
{
    const struct ps_worker_process_config *config = p->config;
    struct ps_coordinator_client_config client = {.address = config->address,
                                                  .role = config->evaluated ? PS_ROLE_EVALUATOR
                                                                            : PS_ROLE_WORKER,
                                                  .name = p->process.name,
                                                  .detail = fingerprint->text,
                                                  .wait_ms = config->wait_ms,
                                                  .log = p->process.log,
                                                  .has_bf16 = fingerprint->has_bf16};
    if (ps_compute_thread_start(&p->compute, p->process.tcp.loop, &ending->error) == 0 &&
        open_network_pool(p, &ending->error) == 0) {
        struct ps_worker_callbacks callbacks =
            ps_task_channel_callbacks(&p->compute.channel, p->process.tcp.transport);
        callbacks.threads = ps_thread_pool_parallel_for(p->network_pool);
        callbacks.accepts_ps_eval = config->eval.run != NULL;
        p->worker = ps_worker_new(callbacks, client, &ending->error);
    }
    if (p->worker)
        *ending = run(p);
    ps_compute_thread_stop(&p->compute);
    ps_worker_free(p->worker);
    ps_compute_thread_close(&p->compute);
}

struct ps_outcome ps_worker_process_run(struct ps_worker_process_config config)
{
    struct ps_outcome ending = {PS_ROLE_FAILED};
    struct ps_error *err = &ending.error;
    struct worker_process p = {.config = &config, .compute.config = &config};
    struct ps_fingerprint fingerprint;
    if (config.device.backend->describe(config.device.name, &fingerprint, err) < 0)
        return ending;
    /* The image decoder's library affects a result's bits too. */
    size_t length = strlen(fingerprint.text);
    snprintf(fingerprint.text + length, sizeof fingerprint.text - length, ", %s",
             ps_batch_decoder_library());
    p.compute.has_bf16 = fingerprint.has_bf16;
    if (ps_role_process_open(&p.process, config.key, config.log, NULL, err) == 0 &&
        ps_role_process_begin(&p.process, NULL, err) == 0)
        start_and_run(&p, &fingerprint, &ending);
    ps_role_process_close(&p.process);
    ps_thread_pool_free(p.network_pool);
    return ending;
}
