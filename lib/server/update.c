/* Applies a step's gradient to a server's dense slice and embedding tables. */
#include "server/state.h"

enum { TASK_FLOATS = PS_MESSAGE_FLOATS_MAX };

int ps_server_begin_update(struct ps_server *s, float clip_scale, double rate_factor,
                           struct ps_error *err)
{
    ps_transport_flush(&s->transport);
    double rate = rate_factor * ps_job_learning_rate(&s->job, s->version);
    if (ps_param_store_begin_step(s->store, s->addends, s->addend_count, clip_scale, rate,
                                  s->version + 1, err) < 0)
        return -1;
    s->version++;
    s->clip_scale = clip_scale;
    s->rate_factor = rate_factor;
    s->is_updating = true;
    s->updated_end = s->slice.first;
    return 0;
}

int ps_server_apply_batch(struct ps_server *s, uint64_t batch, struct ps_staged_gradient *staged,
                          double rate_factor, struct ps_error *err)
{
    s->addends[0] = (struct ps_weighted_gradient){staged ? staged->values : NULL, 1};
    s->addend_sources[0] = staged;
    s->addend_count = staged ? 1 : 0;
    if (ps_server_begin_update(s, 1, rate_factor, err) < 0) {
        ps_gradient_staging_drop(&s->staging, staged);
        return -1;
    }
    s->applied = staged;
    ps_gradient_staging_mark_done(&s->staging, batch);
    return 0;
}

static void update_part(void *context, size_t task, size_t thread)
{
    const struct ps_server *s = context;
    size_t first = s->updated_end + task * TASK_FLOATS;
    ps_param_store_update(s->store,
                          (struct ps_slice){first, PS_MIN(first + TASK_FLOATS, s->slice.end)});
}

void ps_server_update_to(struct ps_server *s, size_t end)
{
    if (!s->is_updating || end <= s->updated_end)
        return;
    size_t count = ps_divide_up(end - s->updated_end, TASK_FLOATS);
    count = PS_MIN(ps_round_up(count, PS_MAX(s->threads.thread_count, 1)),
                   ps_divide_up(s->slice.end - s->updated_end, TASK_FLOATS));
    ps_parallel_for_run(s->threads, count, update_part, s);
    s->updated_end = PS_MIN(s->updated_end + count * TASK_FLOATS, s->slice.end);
}

void ps_server_finish_update(struct ps_server *s)
{
    if (!s->is_updating)
        return;
    ps_server_update_to(s, s->slice.end);
    s->is_updating = false;
    ps_gradient_staging_drop(&s->staging, s->applied);
    s->applied = NULL;
    if (s->job.options.mode == PS_SYNC)
        ps_gradient_staging_advance(&s->staging,
                                    ps_step_plan_first_batch(&s->job.step_plan, s->version));
}

/* The step's gradient of one table. That of a single batch is used where it lies. */
static int sum_rows(struct ps_server *s, size_t table, struct ps_batch_rows *set,
                    struct ps_error *err)
{
    struct ps_sparse_gradient_sum *sum = &s->tables[table].sum;
    size_t width = s->job.layout.tables[table].width;
    if (s->addend_count == 1) {
        *set = ps_sparse_gradient_set(&s->addend_sources[0]->rows[table]);
        return 0;
    }
    ps_sparse_gradient_sum_clear(sum);
    for (size_t i = 0; i < s->addend_count; i++) {
        struct ps_batch_rows addend = ps_sparse_gradient_set(&s->addend_sources[i]->rows[table]);
        if (ps_sparse_gradient_sum_add(sum, addend, width, s->addends[i].share, err) < 0)
            return -1;
    }
    *set = ps_sparse_gradient_set(&sum->total);
    return 0;
}

int ps_server_measure(struct ps_server *s, struct ps_error *err)
{
    struct ps_exact_sum squares = {0};
    if (s->addend_count > 0)
        ps_param_store_add_norm(s->store, s->addends, s->addend_count, &squares);
    for (size_t t = 0; t < s->table_count; t++) {
        struct ps_batch_rows set;
        if (sum_rows(s, t, &set, err) < 0)
            return -1;
        ps_row_set_add_squares(&squares, set, s->job.layout.tables[t].width);
    }
    s->page.size = 0;
    ps_exact_sum_put(&s->page, &squares);
    if (ps_buffer_check(&s->page, err) < 0)
        return -1;
    struct ps_message reply = {PS_MSG_MEASURED, s->generation, .body = ps_buffer_span(&s->page)};
    ps_coordinator_client_send(&s->coordinator, reply);
    return 0;
}

static void report_full(struct ps_server *s, size_t table)
{
    struct ps_error reason;
    ps_error_set(&reason, PS_ERROR_FAILED,
                 "embedding table %s has outgrown its %.4g MiB at step %ju; resume with more in "
                 "--table memory=SIZE, or with --table when-full=evict",
                 s->job.layout.tables[table].name,
                 (double)s->job.table_configs[table].memory_size / (1 << 20),
                 (uintmax_t)s->version);
    ps_coordinator_client_send(
        &s->coordinator,
        (struct ps_message){PS_MSG_TABLE_FULL, .table_full.reason = ps_text_span(reason.text)});
    s->has_reported_full = true;
}

int ps_server_update_tables(struct ps_server *s, struct ps_error *err)
{
    /* A step's batches are all of one epoch. */
    const struct ps_step_plan *plan = &s->job.step_plan;
    uint64_t epoch = s->addend_count > 0 ? s->addend_sources[0]->batch / plan->epoch_batches : 0;
    for (size_t t = 0; t < s->table_count; t++) {
        struct ps_embedding_table *rows = s->tables[t].rows;
        struct ps_batch_rows set;
        if (sum_rows(s, t, &set, err) < 0)
            return -1;
        ps_row_set_scale(set, s->job.layout.tables[t].width, s->clip_scale);
        double rate = ps_job_scheduled_rate(&s->job, s->job.table_configs[t].lr, s->version - 1);
        ps_embedding_table_set_epoch(rows, epoch, plan->epoch_versions);
        if (ps_embedding_table_apply(rows, &set, rate, s->rate_factor, s->version, err) < 0)
            return -1;
        if (!s->has_reported_full && ps_embedding_table_is_full(rows))
            report_full(s, t);
    }
    return 0;
}
