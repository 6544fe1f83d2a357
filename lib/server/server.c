#include "server/state.h"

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

struct ps_server *ps_server_new(struct ps_port port, struct ps_parallel_for threads,
                                struct ps_coordinator_client_config config, struct ps_error *err)
{
    struct ps_server *s = ps_allocate(1, sizeof *s, err);
    if (s) {
        s->port = port;
        s->threads = threads;
        ps_coordinator_client_start(&s->coordinator, &s->port, config);
        s->coordinator.measure = get_heartbeat_stats;
        s->coordinator.owner = s;
    }
    return s;
}

static void end_generation(struct ps_server *s)
{
    ps_server_close_clients(s);
    if (s->is_updating)
        ps_gradient_staging_drop(s->staging, s->applied);
    s->is_updating = false;
    s->applied = NULL;
    ps_server_close_tables(s);
    ps_param_store_free(s->store);
    ps_gradient_staging_free(s->staging);
    ps_arena_free(&s->job.arena);
    s->store = NULL;
    s->staging = NULL;
    s->has_started = false;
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
    size_t slot_count = job->step_plan.step_batches;
    size_t buffer_floats =
        PS_MIN(job->layout.table_count ? SIZE_MAX : job->layout.count, PS_MESSAGE_FLOATS_MAX);
    if (!(s->addends = ps_arena_allocate(&job->arena, slot_count, sizeof *s->addends, err)) ||
        !(s->addend_sources = ps_arena_allocate(&job->arena, slot_count,
                                                sizeof(struct ps_staged_gradient *), err)) ||
        !(s->float_buffer = ps_arena_allocate(&job->arena, buffer_floats, sizeof(float), err)) ||
        !(s->bf16_buffer = ps_arena_allocate(&job->arena, buffer_floats, sizeof(uint16_t), err)) ||
        !(s->staging = ps_gradient_staging_new(s->slice.end - s->slice.first,
                                               job->layout.table_count, slot_count, err)) ||
        ps_server_open_tables(s, err) < 0 ||
        !(s->store = ps_param_store_new(&job->layout, s->slice, &job->options.optimizer,
                                        job->options.seed, true, err)))
        return -1;
    ps_coordinator_client_set_job(&s->coordinator, job);
    ps_coordinator_client_send(&s->coordinator,
                               (struct ps_message){PS_MSG_READY, .generation = s->generation});
    return 0;
}

/* Lines up the named attempts in slot order, each weighted by its records. Attempt 0 is a skip. */
static int gather_step(struct ps_server *s, const struct ps_message *m, size_t *count,
                       struct ps_error *err)
{
    const struct ps_step_plan *plan = &s->job.step_plan;
    const struct ps_cursor body = {.rest = m->body};
    if (s->job.options.stream && ps_job_end_stream(&s->job, m->commit.stream_record_count, err) < 0)
        return -1;
    uint64_t first = ps_step_plan_first_batch(plan, s->version),
             end = ps_step_plan_first_batch(plan, s->version + 1);
    uint64_t record_count = 0;
    struct ps_cursor attempts = body;
    for (uint64_t batch = first; batch < end; batch++)
        record_count += ps_get_u64(&attempts) ? ps_step_plan_batch_records(plan, batch) : 0;
    if (!ps_cursor_finished(&attempts))
        return ps_fail_transient(err, "server 0 committed a step of the wrong size");
    attempts = body;
    *count = 0;
    for (uint64_t batch = first; batch < end; batch++) {
        uint64_t attempt = ps_get_u64(&attempts);
        const struct ps_staged_gradient *staged =
            ps_gradient_staging_find(s->staging, batch, attempt);
        if (attempt && !staged)
            return ps_fail_transient(err, "server 0 committed a gradient that never arrived here");
        double share = (double)ps_step_plan_batch_records(plan, batch) / (double)record_count;
        if (!attempt)
            continue;
        s->addend_sources[*count] = staged;
        s->addends[(*count)++] = (struct ps_weighted_gradient){staged->values, (float)share};
    }
    return 0;
}

static int measure(struct ps_server *s, size_t count, struct ps_error *err)
{
    struct ps_exact_sum squares = {0};
    struct ps_buffer body = {0};
    if (count > 0)
        ps_param_store_add_norm(s->store, s->addends, count, &squares);
    if (ps_server_measure_tables(s, count, &squares, err) < 0)
        return -1;
    ps_exact_sum_put(&body, &squares);
    int result = ps_buffer_check(&body, err);
    if (result == 0)
        ps_coordinator_client_send(&s->coordinator,
                                   (struct ps_message){PS_MSG_MEASURED, .generation = s->generation,
                                                       .body = ps_buffer_span(&body)});
    ps_buffer_free(&body);
    return result;
}

static int take_step(struct ps_server *s, const struct ps_message *m, struct ps_error *err)
{
    size_t count;
    if (gather_step(s, m, &count, err) < 0)
        return -1;
    if (m->type == PS_MSG_MEASURE)
        return measure(s, count, err);
    if (ps_server_begin_update(s, count, (float)m->commit.clip_scale, 1, err) < 0 ||
        ps_server_update_tables(s, count, (float)m->commit.clip_scale, 1, err) < 0)
        return -1;
    ps_server_unpark(s);
    return 0;
}

static int start(struct ps_server *s, uint64_t version, struct ps_error *err)
{
    if (ps_server_start_tables(s, err) < 0)
        return -1;
    s->has_started = true;
    s->version = version;
    ps_gradient_staging_advance(s->staging, ps_step_plan_first_batch(&s->job.step_plan, version));
    ps_server_unpark(s);
    return 0;
}

static int pin(struct ps_server *s, size_t count, struct ps_error *err)
{
    if (ps_server_pin_tables(s, count, err) < 0)
        return -1;
    ps_param_store_snapshot(s->store, s->version, count);
    ps_coordinator_client_send(&s->coordinator, (struct ps_message){PS_MSG_PINNED, s->generation});
    return 0;
}

static int unpin(struct ps_server *s, uint64_t version, struct ps_error *err)
{
    ps_port_flush(&s->port);
    ps_param_store_release(s->store, version);
    return ps_server_unpin_tables(s, version, err);
}

static int skip(struct ps_server *s, uint64_t batch, struct ps_error *err)
{
    if (ps_gradient_staging_classify(s->staging, batch) != PS_PUSH_NEW)
        return 0;
    if (ps_server_apply_batch(s, batch, NULL, 1, err) < 0)
        return -1;
    return ps_server_update_tables(s, 0, 1, 1, err);
}

static int take_command(struct ps_server *s, const struct ps_message *m, struct ps_error *err)
{
    bool is_step = m->type == PS_MSG_MEASURE || m->type == PS_MSG_COMMIT;
    ps_server_finish_update(s);
    if (m->type == PS_MSG_ASSIGN)
        return take_assignment(s, m, err);
    if (m->type == PS_MSG_START && s->store && !s->has_started)
        return start(s, m->start.version, err);
    if (is_step && s->has_started && m->commit.version == s->version)
        return take_step(s, m, err);
    if (m->type == PS_MSG_SKIP && s->has_started)
        return skip(s, m->skip.batch, err);
    if (m->type == PS_MSG_PIN && s->has_started && m->pin.version == s->version)
        return pin(s, m->pin.count, err);
    if (m->type == PS_MSG_UNPIN && s->has_started)
        return unpin(s, m->unpin.version, err);
    if (m->type != PS_MSG_SET_RATE || !s->store)
        return ps_fail_transient(err, "server 0 sent an unexpected %s", ps_message_name(m->type));
    s->job.rate_scale = m->set_rate.scale;
    return 0;
}

void ps_server_step(struct ps_server *s, const struct ps_input *input)
{
    struct ps_error err;
    enum ps_coordinator_client_event event = ps_coordinator_client_step(&s->coordinator, input);
    bool has_failed =
        event == PS_COORDINATOR_CLIENT_MESSAGE
            ? take_command(s, &input->message, &err) < 0
            : event == PS_COORDINATOR_CLIENT_OTHER && ps_server_serve(s, input, &err) < 0;
    if (has_failed)
        ps_coordinator_client_leave(&s->coordinator, input->now_ms, &err);
    if (has_failed || event == PS_COORDINATOR_CLIENT_LOST)
        end_generation(s);
}
