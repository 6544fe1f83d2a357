/* Applies a step's gradient to a server's dense slice, and has table_update.c do the tables. */
#include "server/state.h"

enum { TASK_FLOATS = PS_MESSAGE_FLOATS_MAX };

int ps_server_begin_update(struct ps_server *s, float clip_scale, double rate_factor,
                           struct ps_error *err)
{
    ps_transport_flush(&s->transport);
    double rate = rate_factor * ps_job_learning_rate(&s->job, s->version);
    if (ps_param_store_begin_step(s->store, s->dense_sum, clip_scale, rate, s->version + 1, err) <
        0)
        return -1;
    s->version++;
    s->clip_scale = clip_scale;
    s->rate_factor = rate_factor;
    s->is_updating = true;
    s->updated_end = s->slice.first;
    return ps_server_begin_table_update(s, err);
}

int ps_server_apply_batch(struct ps_server *s, uint64_t batch, struct ps_staged_gradient *staged,
                          double rate_factor, struct ps_error *err)
{
    s->addends[0] = (struct ps_server_addend){.staged = staged, .share = 1};
    s->dense_addends[0] = (struct ps_weighted_gradient){
        .gradient = staged ? staged->dense->values : NULL, .share = 1};
    s->addend_count = staged ? 1 : 0;
    s->dense_sum = (struct ps_gradient_sum){
        .addends = s->dense_addends, .addend_count = s->addend_count, .factor = 1};
    s->applied = staged;
    ps_gradient_staging_mark_done(&s->staging, batch);
    return ps_server_begin_update(s, 1, rate_factor, err);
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

int ps_server_finish_update(struct ps_server *s, struct ps_error *err)
{
    if (!s->is_updating)
        return 0;
    if (ps_server_finish_table_update(s, err) < 0)
        return -1;
    ps_server_update_to(s, s->slice.end);
    s->is_updating = false;
    ps_gradient_staging_drop(&s->staging, s->applied);
    s->applied = NULL;
    if (s->job.options.mode == PS_SYNC)
        ps_gradient_staging_advance(&s->staging,
                                    ps_step_plan_first_batch(&s->job.step_plan, s->version));
    return 0;
}

int ps_server_measure(struct ps_server *s, struct ps_error *err)
{
    struct ps_exact_sum squares = {0};
    if (s->addend_count > 0)
        ps_param_store_add_norm(s->store, s->dense_sum, &squares);
    if (ps_server_sum_rows(s, err) < 0)
        return -1;
    for (size_t t = 0; t < s->table_count; t++)
        ps_row_set_add_squares(&squares, s->tables[t].step, s->job.layout.tables[t].width);
    s->page.size = 0;
    ps_exact_sum_put(&s->page, &squares);
    if (ps_buffer_check(&s->page, err) < 0)
        return -1;
    struct ps_message reply = {PS_MSG_MEASURED, s->generation, .body = ps_buffer_span(&s->page)};
    ps_coordinator_client_send(&s->coordinator, reply);
    return 0;
}
