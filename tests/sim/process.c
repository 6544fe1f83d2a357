/* The life of each process, and what its messages show of it. */
#include "world.h"

#include "container/section.h"

#include <assert.h>
#include <math.h>
#include <signal.h>
#include <string.h>

static void log_line(void *context, enum ps_log_level level, const char *text)
{
}

static int prepare(void *context, const struct ps_job *job, struct ps_error *err)
{
    return 0;
}

static void compute(void *context, const struct ps_worker_task *task)
{
    struct sim_process *p = context;
    struct sim_network *network = &p->world->network;
    assert(isinf(p->task_done_at_ms));
    p->task = *task;
    p->has_weights = p->is_abandoned = p->has_result = false;
    bool is_loaded = p->is_pipelined && !task->is_final_pull;
    p->wants_rows = !is_loaded && p->world->oracle.job.layout.table_count > 0;
    p->has_rows = !p->wants_rows;
    p->own_rows.set = (struct ps_batch_rows){0};
    p->rows = is_loaded ? &p->inputs[task->input] : &p->own_rows;
    p->read_checksum = 0;
    p->world->overlap_count += ps_worker_is_pushing(p->worker);
    /* The gradient is the computation's from now on, so no push may still read it. */
    for (size_t i = 0; task->is_training && i < SIM_FLOATS; i++)
        task->gradient[i] = NAN;
    /* Now and then a step outlasts a lease. */
    p->task_done_at_ms = network->now_ms + (sim_draw(network, 40) ? p->step_ms : 900);
}

/* What a computation reads must not change under it. */
static void check_reads(struct sim_process *p)
{
    if (!p->has_weights || !p->has_rows || p->is_abandoned)
        return;
    const struct ps_batch_rows *set = &p->rows->set;
    struct ps_span weights = {(const uint8_t *)p->task.weights, SIM_FLOATS * sizeof(float)};
    struct ps_span rows = {(const uint8_t *)set->values, set->count * SIM_WIDTH * sizeof(float)};
    uint64_t checksum = ps_checksum(rows, ps_checksum(weights, 0));
    if (p->read_checksum && p->read_checksum != checksum)
        sim_violate(p->world, "weights or rows changed during a computation");
    p->read_checksum = checksum;
}

static void supply(void *context, size_t end)
{
    struct sim_process *p = context;
    p->has_weights = end == SIZE_MAX;
    check_reads(p);
}

static void load(void *context, const struct ps_worker_task *task)
{
    struct sim_process *p = context;
    struct sim_network *network = &p->world->network;
    assert(isinf(p->loaded_at_ms));
    if (!isinf(p->task_done_at_ms) && p->rows == &p->inputs[task->input])
        sim_violate(p->world, "an input is loaded while it is computed");
    p->loading = *task;
    p->loaded_at_ms = network->now_ms + (double)sim_draw(network, sim_draw(network, 8) ? 10 : 100);
}

/* A batch that no worker has been given may not be there yet, as in a stream. */
static void end_load(struct sim_process *p, double now_ms)
{
    struct sim_world *w = p->world;
    struct sim_rows *rows = &p->inputs[p->loading.input];
    struct ps_error missing = {PS_ERROR_FAILED, "the batch has not arrived"};
    bool has_failed = p->loading.is_training && p->loading.batch >= w->leased_end &&
                      sim_draw(&w->network, 10) == 0;
    rows->set = (struct ps_batch_rows){0};
    if (w->oracle.job.layout.table_count > 0)
        sim_rows_choose(rows, p->loading.is_training, p->loading.batch);
    p->loaded_at_ms = INFINITY;
    ps_worker_loaded(p->worker, has_failed ? NULL : &rows->set, has_failed ? &missing : NULL,
                     now_ms);
}

static void supply_rows(void *context)
{
    struct sim_process *p = context;
    p->has_rows = true;
}

static void abandon(void *context)
{
    struct sim_process *p = context;
    p->is_abandoned = true;
}

static bool is_final_state(const struct sim_process *p)
{
    const struct sim_oracle *o = &p->world->oracle;
    const struct sim_state *state = &o->states[p->task.version];
    bool is_same = p->task.version == p->world->saved_position.version;
    for (size_t i = 0; i < SIM_FLOATS; i++)
        is_same &= p->task.weights[i] == state->blocks[0][i];
    for (size_t i = 0; i < p->rows->set.count * SIM_WIDTH; i++)
        is_same &= p->rows->set.values[i] == state->evaluated_rows[i];
    return is_same;
}

/* The gradient is offered in parts, some time before the task ends. */
static void go_on_computing(struct sim_process *p, double now_ms)
{
    struct sim_world *w = p->world;
    if (p->wants_rows && !p->is_abandoned) {
        p->wants_rows = false;
        sim_rows_choose(p->rows, p->task.is_training, p->task.batch);
        ps_worker_want_rows(p->worker, &p->rows->set, true, now_ms);
    }
    if ((!p->has_weights || !p->has_rows) && !p->is_abandoned)
        return;
    check_reads(p);
    if (!p->has_result && !p->is_abandoned) {
        struct ps_metrics earlier = p->result.metrics;
        p->result = sim_oracle_compute(&w->oracle, &p->task, &p->rows->set);
        if (p->task.is_continued)
            ps_metrics_merge_totals(&p->result.metrics, &earlier);
    }
    if (p->task.is_final_pull && !p->is_abandoned && !is_final_state(p))
        sim_violate(w, "the last pull is not of the final state");
    p->has_result = true;
    if (!p->is_abandoned && p->task.is_training && sim_draw(&w->network, 2)) {
        size_t first = sim_draw(&w->network, SIM_FLOATS);
        ps_worker_offer(p->worker, first, sim_draw(&w->network, 2), now_ms);
        return;
    }
    p->task_done_at_ms = INFINITY;
    ps_worker_computed(p->worker, p->is_abandoned ? &(struct ps_worker_result){0} : &p->result,
                       now_ms);
}

/* Bodies are placed where their receiver asks, as over TCP. */
static void place_body(struct ps_message *m, void *place)
{
    if (place && m->body.size > 0)
        m->body.data = memcpy(place, m->body.data, m->body.size);
}

static void step_worker(struct sim_node *node, struct ps_input *input)
{
    const struct sim_process *p = node->owner;
    if (input->kind == PS_INPUT_MESSAGE)
        place_body(&input->message, ps_worker_body_target(p->worker, input->peer, &input->message));
    ps_worker_step(p->worker, input);
}

/* Without fencing, a push would count for whichever attempt has its slot now. */
static void strip_fence(const struct sim_world *w, uint64_t *batch, uint64_t *attempt)
{
    const struct ps_step_plan *plan = &w->oracle.job.step_plan;
    const struct ps_msg_train *lease = &w->leases[*batch % plan->epoch_batches % plan->lane_count];
    *batch = lease->batch;
    *attempt = lease->attempt;
}

static void step_server(struct sim_node *node, struct ps_input *input)
{
    const struct sim_process *p = node->owner;
    struct sim_world *w = p->world;
    struct ps_message *m = &input->message;
    bool is_sync = w->oracle.job.options.mode == PS_SYNC;
    bool is_unfenced = w->sabotage == SIM_NO_FENCING && is_sync;
    if (is_unfenced && m->type == PS_MSG_PUSH)
        strip_fence(w, &m->push.batch, &m->push.attempt);
    if (is_unfenced && m->type == PS_MSG_PUSH_END)
        strip_fence(w, &m->push_end.push.batch, &m->push_end.push.attempt);
    if (is_unfenced && m->type == PS_MSG_PUSH_ROWS)
        strip_fence(w, &m->push_rows.batch, &m->push_rows.attempt);
    if (w->sabotage == SIM_NO_PATCHES && m->type == PS_MSG_LOOKUP && m->lookup.is_patch)
        m->lookup.held_version = m->lookup.read.version;
    if (p == w->processes && m->type == PS_MSG_START) {
        w->first_server_version = m->start.version;
        for (size_t i = 0; i < PS_COUNT_OF(w->applied); i++)
            w->applied[i] = i < m->start.version;
    }
    if (p == w->processes && m->type == PS_MSG_SKIP)
        w->first_server_version++;
    w->push_at_first_server =
        p == w->processes && m->type == PS_MSG_PUSH_END && !is_sync ? &m->push_end : NULL;
    if (input->kind == PS_INPUT_MESSAGE)
        place_body(m, ps_server_body_target(p->server, input->peer, m));
    ps_server_step(p->server, input);
    w->push_at_first_server = NULL;
}

void sim_watch(struct sim_node *from, const struct ps_message *message)
{
    struct sim_world *w = from->network->nodes[0].owner;
    const struct ps_job *job = &w->oracle.job;
    const struct ps_msg_train *lease = &message->train;
    sim_trace(w, "%s sends %s", from->address.text, ps_message_name(message->type));
    if (message->type == PS_MSG_TRAIN) {
        sim_trace(w, "  attempt %ju, version %ju, batch %ju", (uintmax_t)lease->attempt,
                  (uintmax_t)lease->version, (uintmax_t)lease->batch);
        w->leases[lease->batch % job->step_plan.epoch_batches % job->step_plan.lane_count] = *lease;
        if (job->options.mode == PS_SYNC)
            w->block_sizes |= 1U << lease->batch_count;
        w->leased_end =
            PS_MAX(w->leased_end, lease->batch + lease->batch_count * job->step_plan.lane_count);
    }
    const struct ps_msg_push_end *end = w->push_at_first_server;
    if (message->type != PS_MSG_ACK || !end || w->applied[end->push.batch])
        return;
    w->applied[end->push.batch] = true;
    if (w->first_server_version++ > end->pulled_version + job->options.max_staleness)
        sim_violate(w, "batch %ju was applied though it was too stale", (uintmax_t)end->push.batch);
}

void sim_process_start(struct sim_process *p)
{
    static const struct ps_log log = {.line = log_line};
    struct sim_world *w = p->world;
    struct ps_error err;
    const char *name = p->node->address.text;
    struct ps_coordinator_client_config config = {w->head.node->address.text,
                                                  p->role,
                                                  name,
                                                  p->role == PS_ROLE_SERVER ? name : "",
                                                  SIM_WAIT_MS,
                                                  &log,
                                                  .wants_final_pull = p->role == PS_ROLE_WORKER &&
                                                                      sim_draw(&w->network, 2)};
    p->is_pipelined = sim_draw(&w->network, 4) > 0;
    struct ps_worker_callbacks callbacks = {.transport = p->node->transport,
                                            .context = p,
                                            .prepare = prepare,
                                            .compute = compute,
                                            .supply_weights = supply,
                                            .cancel = abandon,
                                            .supply_rows = supply_rows,
                                            .load = p->is_pipelined ? load : NULL};
    sim_trace(w, "%s starts", name);
    if (p->role == PS_ROLE_CHIEF)
        sim_head_start(w);
    if (p->role >= PS_ROLE_SERVER)
        p->server = ps_server_new(p->node->transport, (struct ps_parallel_for){0}, config, &err);
    else
        p->worker = ps_worker_new(callbacks, config, &err);
    p->node->step = p->server ? step_server : step_worker;
    p->task_done_at_ms = p->loaded_at_ms = INFINITY;
    p->is_up = true;
}

void sim_process_end(struct sim_process *p, bool vanishes)
{
    struct sim_world *w = p->world;
    if (!p->is_up)
        return;
    sim_trace(w, "%s ends", p->node->address.text);
    if (p->role == PS_ROLE_CHIEF)
        sim_head_end(w, vanishes);
    sim_take_down(p->node, vanishes);
    ps_server_free(p->server);
    ps_worker_free(p->worker);
    p->server = NULL;
    p->worker = NULL;
    p->is_up = false;
    p->start_at_ms = w->network.now_ms + (double)sim_draw(&w->network, 2000);
}

void sim_process_terminate(struct sim_process *p)
{
    if (p->role == PS_ROLE_CHIEF)
        ps_coordinator_stop(p->world->head.coordinator, SIGTERM);
    else if (p->server)
        ps_server_retire(p->server, SIGTERM);
    else
        ps_worker_retire(p->worker, SIGTERM);
}

static void take_ending(struct sim_process *p, const struct ps_outcome *ending)
{
    struct sim_world *w = p->world;
    bool is_first = p->role == PS_ROLE_CHIEF;
    if (ending->kind == PS_ROLE_FAILED && !w->is_done &&
        !strstr(ending->error.text, "the disk is full"))
        sim_violate(w, "%s failed: %s", p->node->address.text, ending->error.text);
    if (ending->kind == PS_JOB_DONE &&
        (!w->has_final_evaluation || w->saved_position.version != w->oracle.last_version ||
         (w->oracle.early_stopping.best.version > 0 && !w->has_saved_best)))
        sim_violate(w, "the job ended before its last checkpoint and evaluation");
    w->is_done |= is_first && ending->kind == PS_JOB_DONE;
    sim_process_end(p, false);
}

static const struct ps_outcome *outcome_of(const struct sim_process *p)
{
    if (p->role == PS_ROLE_CHIEF)
        return ps_coordinator_outcome(p->world->head.coordinator);
    return p->server ? ps_server_outcome(p->server) : ps_worker_outcome(p->worker);
}

void sim_process_run(struct sim_process *p)
{
    struct sim_world *w = p->world;
    double now_ms = w->network.now_ms;
    if (!p->is_up && !w->is_done && now_ms >= p->start_at_ms)
        sim_process_start(p);
    if (!p->is_up || sim_is_frozen(p->node))
        return;
    if (p->server && ps_server_has_idle_work(p->server) && sim_draw(&w->network, 8) == 0)
        ps_server_do_idle_work(p->server, now_ms);
    if (now_ms >= p->loaded_at_ms)
        end_load(p, now_ms);
    if (now_ms >= p->task_done_at_ms)
        go_on_computing(p, now_ms);
    const struct ps_outcome *ending = outcome_of(p);
    if (ending->kind != PS_RUNNING)
        take_ending(p, ending);
}
