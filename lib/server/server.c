#include "server/state.h"

#include <math.h>
#include <stdlib.h>

static void get_heartbeat_stats(void *owner, uint64_t *stats)
{
    struct ps_server *s = owner;
    if (s->store)
        stats[PS_SERVER_STAT_SIZE] = (s->slice.end - s->slice.first) * sizeof(float) *
                                     (1 + ps_optimizer_state_count(&s->job.options.optimizer));
    for (size_t t = 0; t < s->table_count; t++)
        ps_embedding_table_add_usage(s->tables[t].rows, &stats[PS_SERVER_STAT_ROWS],
                                     &stats[PS_SERVER_STAT_SIZE]);
    stats[PS_SERVER_STAT_RECEIVED] = s->received_size;
    stats[PS_SERVER_STAT_SENT] = s->sent_size;
    s->received_size = s->sent_size = 0;
}

struct ps_server *ps_server_new(struct ps_transport transport, struct ps_parallel_for threads,
                                struct ps_coordinator_client_config config, struct ps_error *err)
{
    struct ps_server *s = ps_allocate(1, sizeof *s, err);
    if (s) {
        s->transport = transport;
        s->threads = threads;
        ps_coordinator_client_start(&s->coordinator, &s->transport, config);
        s->coordinator.measure = get_heartbeat_stats;
        s->coordinator.owner = s;
    }
    return s;
}

static void end_generation(struct ps_server *s)
{
    ps_server_close_clients(s);
    ps_gradient_staging_drop(&s->staging, s->applied);
    ps_gradient_staging_free(&s->staging);
    for (size_t t = 0; t < s->table_count; t++) {
        ps_embedding_table_free(s->tables[t].rows);
        ps_sparse_gradient_sum_free(&s->tables[t].sum);
        free(s->tables[t].is_updated);
    }
    ps_buffer_free(&s->page);
    ps_param_store_free(s->store);
    ps_arena_free(&s->job.arena);
    s->applied = NULL;
    s->store = NULL;
    s->table_count = s->updating_count = 0;
    s->patch_version = 0;
    s->is_updating = s->has_started = s->has_reported_full = false;
}

void ps_server_free(struct ps_server *s)
{
    if (!s)
        return;
    end_generation(s);
    free(s->clients);
    free(s);
}

const struct ps_outcome *ps_server_outcome(const struct ps_server *s)
{
    return &s->coordinator.ending;
}

void ps_server_retire(struct ps_server *s, int signal_number)
{
    ps_coordinator_client_retire(&s->coordinator, signal_number);
}

static int allocate_buffers(struct ps_server *s, struct ps_error *err)
{
    struct ps_arena *arena = &s->job.arena;
    size_t slot_count = s->job.step_plan.step_batches, table_count = s->job.layout.table_count;
    size_t key_count = table_count ? PS_MESSAGE_FLOATS_MAX : 0;
    size_t float_count = PS_MIN(PS_MAX(s->job.layout.count, key_count), PS_MESSAGE_FLOATS_MAX);
    void *kept = ps_arena_allocate(arena, slot_count, sizeof(void *), err);
    s->addends = ps_arena_allocate(arena, slot_count, sizeof *s->addends, err);
    s->dense_addends = ps_arena_allocate(arena, slot_count, sizeof *s->dense_addends, err);
    s->float_buffer = ps_arena_allocate(arena, float_count, sizeof(float), err);
    s->bf16_buffer = ps_arena_allocate(arena, float_count, sizeof(uint16_t), err);
    s->keys = ps_arena_allocate(arena, key_count, sizeof *s->keys, err);
    s->positions = ps_arena_allocate(arena, key_count, sizeof *s->positions, err);
    s->is_changed = ps_arena_allocate(arena, key_count / 8, 1, err);
    s->tables = ps_arena_allocate(arena, table_count, sizeof *s->tables, err);
    if (!kept || !s->addends || !s->dense_addends || !s->float_buffer || !s->bf16_buffer ||
        !s->keys || !s->positions || !s->is_changed || !s->tables)
        return -1;
    s->staging = (struct ps_gradient_staging){.float_count = s->slice.end - s->slice.first,
                                              .table_count = table_count,
                                              .slot_count = slot_count,
                                              .kept = kept};
    return 0;
}

static int take_assignment(struct ps_server *s, const struct ps_message *m, struct ps_error *err)
{
    end_generation(s);
    if (m->assign.server_count > PS_SERVERS_MAX || m->assign.server >= m->assign.server_count)
        return ps_fail(err, "server 0 assigned a slice that does not exist");
    struct ps_job *job = &s->job;
    if (ps_job_get(job, m->body, err) < 0)
        return -1;
    s->generation = m->generation;
    s->number = m->assign.server;
    s->server_count = m->assign.server_count;
    s->slice = ps_slice_of_server(job->layout.count, m->assign.server, m->assign.server_count);
    if (allocate_buffers(s, err) < 0)
        return -1;
    for (size_t t = 0; t < job->layout.table_count; t++) {
        s->tables[t].rows =
            ps_embedding_table_new(&job->layout.tables[t], &job->table_configs[t],
                                   job->options.seed, s->number, s->server_count, err);
        if (!s->tables[t].rows)
            return -1;
        s->table_count++;
    }
    s->store = ps_param_store_new(&job->layout, s->slice, &job->options.optimizer,
                                  job->options.seed, true, err);
    if (!s->store)
        return -1;
    ps_coordinator_client_set_job(&s->coordinator, job);
    ps_coordinator_client_send(&s->coordinator, (struct ps_message){PS_MSG_READY, s->generation});
    return 0;
}

/* A worker weights a block's micro-batches before it can know of a skip. So the dense shares are
 * always those of the whole step, and the sum is scaled up by `factor`. */
static int gather_dense(struct ps_server *s, float factor, struct ps_error *err)
{
    const struct ps_step_plan *plan = &s->job.step_plan;
    uint64_t step_first = ps_step_plan_first_batch(plan, s->version);
    size_t count = 0;
    for (size_t i = 0; i < s->addend_count; i++) {
        const struct ps_staged_gradient *first = s->addends[i].staged, *last = first;
        while (!last->dense && i + 1 < s->addend_count)
            last = s->addends[++i].staged;
        if (!last->dense || last->attempt != first->attempt)
            return ps_fail_transient(err, "server 0 committed a sum that never arrived here");
        s->dense_addends[count++] = (struct ps_weighted_gradient){
            .gradient = last->dense->values,
            .share = last == first ? ps_step_plan_share(plan, first->batch) : 1,
            .position = first->batch - step_first};
    }
    s->dense_sum = (struct ps_gradient_sum){
        .addends = s->dense_addends, .addend_count = count, .factor = factor};
    return 0;
}

/* Lines up the named attempts in slot order, each weighted by its records. Attempt 0 is a skip. */
static int gather_step(struct ps_server *s, const struct ps_message *m, struct ps_error *err)
{
    const struct ps_step_plan *plan = &s->job.step_plan;
    const struct ps_cursor body = {.rest = m->body};
    if (s->job.options.stream && ps_job_end_stream(&s->job, m->commit.stream_record_count, err) < 0)
        return -1;
    uint64_t first = ps_step_plan_first_batch(plan, s->version),
             end = ps_step_plan_first_batch(plan, s->version + 1);
    uint64_t record_count = 0, planned_count = 0;
    struct ps_cursor attempts = body;
    for (uint64_t batch = first; batch < end; batch++) {
        planned_count += ps_step_plan_batch_records(plan, batch);
        record_count += ps_get_u64(&attempts) ? ps_step_plan_batch_records(plan, batch) : 0;
    }
    if (!ps_cursor_finished(&attempts))
        return ps_fail_transient(err, "server 0 committed a step of the wrong size");
    attempts = body;
    s->addend_count = 0;
    for (uint64_t batch = first; batch < end; batch++) {
        uint64_t attempt = ps_get_u64(&attempts);
        if (!attempt)
            continue;
        const struct ps_staged_gradient *staged =
            ps_gradient_staging_find(&s->staging, batch, attempt);
        if (!staged)
            return ps_fail_transient(err, "server 0 committed a gradient that never arrived here");
        double share = (double)ps_step_plan_batch_records(plan, batch) / (double)record_count;
        s->addends[s->addend_count++] =
            (struct ps_server_addend){.staged = staged, .share = (float)share};
    }
    return gather_dense(s, (float)((double)planned_count / (double)PS_MAX(record_count, 1)), err);
}

static int take_step(struct ps_server *s, const struct ps_message *m, struct ps_error *err)
{
    if (gather_step(s, m, err) < 0)
        return -1;
    if (m->type == PS_MSG_MEASURE)
        return ps_server_measure(s, err);
    if (ps_server_begin_update(s, (float)m->commit.clip_scale, 1, err) < 0)
        return -1;
    return ps_server_unpark(s, err);
}

static int start(struct ps_server *s, uint64_t version, struct ps_error *err)
{
    for (size_t t = 0; t < s->table_count; t++)
        if (ps_embedding_table_end_load(s->tables[t].rows, err) < 0)
            return -1;
    s->has_started = true;
    s->version = version;
    ps_gradient_staging_advance(&s->staging, ps_step_plan_first_batch(&s->job.step_plan, version));
    return ps_server_unpark(s, err);
}

static int pin(struct ps_server *s, size_t count, struct ps_error *err)
{
    for (size_t t = 0; t < s->table_count; t++)
        if (ps_embedding_table_snapshot(s->tables[t].rows, s->version, count, err) < 0)
            return -1;
    ps_param_store_snapshot(s->store, s->version, count);
    s->busy_at_ms = -INFINITY; /* if training has ended, the save need not wait to find that out */
    ps_coordinator_client_send(&s->coordinator, (struct ps_message){PS_MSG_PINNED, s->generation});
    return 0;
}

static int unpin(struct ps_server *s, uint64_t version, struct ps_error *err)
{
    ps_transport_flush(&s->transport);
    ps_param_store_release(s->store, version);
    for (size_t t = 0; t < s->table_count; t++)
        if (ps_embedding_table_release(s->tables[t].rows, version, err) < 0)
            return -1;
    return 0;
}

static int take_command(struct ps_server *s, const struct ps_message *m, struct ps_error *err)
{
    bool is_step = m->type == PS_MSG_MEASURE || m->type == PS_MSG_COMMIT;
    if (ps_server_finish_update(s, err) < 0)
        return -1;
    if (m->type == PS_MSG_ASSIGN)
        return take_assignment(s, m, err);
    if (m->type == PS_MSG_START && s->store && !s->has_started)
        return start(s, m->start.version, err);
    if (is_step && s->has_started && m->commit.version == s->version)
        return take_step(s, m, err);
    if (m->type == PS_MSG_SKIP && s->has_started) {
        if (ps_gradient_staging_classify(&s->staging, m->skip.batch) != PS_PUSH_NEW)
            return 0;
        return ps_server_apply_batch(s, m->skip.batch, NULL, 1, err);
    }
    if (m->type == PS_MSG_PIN && s->has_started && m->pin.version == s->version)
        return pin(s, m->pin.count, err);
    if (m->type == PS_MSG_UNPIN && s->has_started)
        return unpin(s, m->unpin.version, err);
    if (m->type != PS_MSG_SET_RATE || !s->store)
        return ps_fail_transient(err, "server 0 sent an unexpected %s", ps_message_name(m->type));
    s->job.rate_scale = m->set_rate.scale;
    return 0;
}

static void leave(struct ps_server *s, double now_ms, const struct ps_error *cause)
{
    ps_coordinator_client_leave(&s->coordinator, now_ms, cause);
    end_generation(s);
}

void ps_server_step(struct ps_server *s, const struct ps_input *input)
{
    struct ps_error err;
    enum ps_coordinator_client_event event = ps_coordinator_client_step(&s->coordinator, input);
    int result = 0;
    if (event == PS_COORDINATOR_CLIENT_MESSAGE)
        result = take_command(s, &input->message, &err);
    else if (event == PS_COORDINATOR_CLIENT_OTHER)
        result = ps_server_serve(s, input, &err);
    if (result < 0)
        leave(s, input->now_ms, &err);
    else if (event == PS_COORDINATOR_CLIENT_LOST)
        end_generation(s);
}

bool ps_server_has_idle_work(const struct ps_server *s)
{
    return s->updating_count > 0;
}

void ps_server_do_idle_work(struct ps_server *s, double now_ms)
{
    struct ps_error err;
    if (ps_server_continue_table_update(s, &err) < 0)
        leave(s, now_ms, &err);
}
