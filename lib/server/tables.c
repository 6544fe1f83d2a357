/* A server's tables, through the life of a generation. */
#include "server/state.h"

int ps_server_open_tables(struct ps_server *s, struct ps_error *err)
{
    struct ps_job *job = &s->job;
    size_t count = job->layout.table_count;
    s->has_reported_full = false;
    if (!(s->keys = ps_arena_allocate(&job->arena, count ? PS_MESSAGE_FLOATS_MAX : 0,
                                      sizeof *s->keys, err)) ||
        !(s->tables = ps_arena_allocate(&job->arena, count, sizeof *s->tables, err)))
        return -1;
    for (; s->table_count < count; s->table_count++) {
        size_t t = s->table_count;
        if (!(s->tables[t].rows =
                  ps_embedding_table_new(&job->layout.tables[t], &job->table_configs[t],
                                         job->options.seed, s->number, s->server_count, err)))
            return -1;
    }
    return 0;
}

void ps_server_close_tables(struct ps_server *s)
{
    for (size_t t = 0; t < s->table_count; t++) {
        ps_embedding_table_free(s->tables[t].rows);
        ps_sparse_gradient_sum_free(&s->tables[t].sum);
    }
    s->table_count = 0;
    ps_buffer_free(&s->page);
}

int ps_server_start_tables(struct ps_server *s, struct ps_error *err)
{
    for (size_t t = 0; t < s->table_count; t++)
        if (ps_embedding_table_end_load(s->tables[t].rows, err) < 0)
            return -1;
    return 0;
}

int ps_server_pin_tables(struct ps_server *s, size_t pin_count, struct ps_error *err)
{
    for (size_t t = 0; t < s->table_count; t++)
        if (ps_embedding_table_snapshot(s->tables[t].rows, s->version, pin_count, err) < 0)
            return -1;
    return 0;
}

int ps_server_unpin_tables(struct ps_server *s, uint64_t version, struct ps_error *err)
{
    for (size_t t = 0; t < s->table_count; t++)
        if (ps_embedding_table_release(s->tables[t].rows, version, err) < 0)
            return -1;
    return 0;
}

/* The step's gradient. That of a lone batch stays where it is. */
static int sum_rows(struct ps_server *s, size_t table, size_t addend_count,
                    struct ps_batch_rows *set, struct ps_error *err)
{
    struct ps_sparse_gradient_sum *sum = &s->tables[table].sum;
    if (addend_count == 1) {
        *set = ps_sparse_gradient_set(&s->addend_sources[0]->rows[table]);
        return 0;
    }
    ps_sparse_gradient_sum_clear(sum);
    for (size_t i = 0; i < addend_count; i++)
        if (ps_sparse_gradient_sum_add(
                sum, ps_sparse_gradient_set(&s->addend_sources[i]->rows[table]),
                s->job.layout.tables[table].width, s->addends[i].share, err) < 0)
            return -1;
    *set = ps_sparse_gradient_set(&sum->total);
    return 0;
}

int ps_server_measure_tables(struct ps_server *s, size_t addend_count, struct ps_exact_sum *squares,
                             struct ps_error *err)
{
    for (size_t t = 0; t < s->table_count; t++) {
        struct ps_batch_rows set;
        if (sum_rows(s, t, addend_count, &set, err) < 0)
            return -1;
        ps_row_set_add_squares(squares, set, s->job.layout.tables[t].width);
    }
    return 0;
}

static void report_full(struct ps_server *s, size_t table)
{
    struct ps_error reason;
    ps_error_set(&reason, PS_ERROR_FAILED,
                 "table %s has outgrown its %.4g MiB at version %ju; resume with more in "
                 "--table memory=SIZE, or with --table when-full=evict",
                 s->job.layout.tables[table].name,
                 (double)s->job.table_configs[table].memory_size / (1 << 20),
                 (uintmax_t)s->version);
    ps_coordinator_client_send(
        &s->coordinator,
        (struct ps_message){PS_MSG_TABLE_FULL, .table_full.reason = ps_text_span(reason.text)});
    s->has_reported_full = true;
}

int ps_server_update_tables(struct ps_server *s, size_t addend_count, float scale,
                            double rate_factor, struct ps_error *err)
{
    /* A step's batches are all of one epoch. */
    const struct ps_step_plan *plan = &s->job.step_plan;
    uint64_t epoch = addend_count > 0 ? s->addend_sources[0]->batch / plan->epoch_batches : 0;
    for (size_t t = 0; t < s->table_count; t++) {
        struct ps_batch_rows set;
        if (sum_rows(s, t, addend_count, &set, err) < 0)
            return -1;
        ps_row_set_scale(set, s->job.layout.tables[t].width, scale);
        double rate = ps_job_scheduled_rate(&s->job, s->job.table_configs[t].lr, s->version - 1);
        ps_embedding_table_set_epoch(s->tables[t].rows, epoch, plan->epoch_versions);
        if (ps_embedding_table_apply(s->tables[t].rows, &set, rate, rate_factor, s->version, err) <
            0)
            return -1;
        if (!s->has_reported_full && ps_embedding_table_is_full(s->tables[t].rows))
            report_full(s, t);
    }
    return 0;
}
