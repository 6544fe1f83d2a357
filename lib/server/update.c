#include "server/state.h"

enum { TASK_FLOATS = PS_MESSAGE_FLOATS_MAX };

int ps_server_begin_update(struct ps_server *s, size_t addend_count, float scale,
                           double rate_factor, struct ps_error *err)
{
    ps_port_flush(&s->port);
    if (ps_param_store_begin_step(s->store, s->addends, addend_count, scale,
                                  rate_factor * ps_job_learning_rate(&s->job, s->version),
                                  s->version + 1, err) < 0)
        return -1;
    s->version++;
    s->is_updating = true;
    s->updated_end = s->slice.first;
    return 0;
}

int ps_server_apply_batch(struct ps_server *s, uint64_t batch, struct ps_staged_gradient *staged,
                          double rate_factor, struct ps_error *err)
{
    s->addends[0] = (struct ps_weighted_gradient){staged ? staged->values : NULL, 1};
    s->addend_sources[0] = staged;
    if (ps_server_begin_update(s, staged != NULL, 1, rate_factor, err) < 0) {
        ps_gradient_staging_drop(s->staging, staged);
        return -1;
    }
    s->applied = staged;
    ps_gradient_staging_mark_done(s->staging, batch);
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
    if (s->threads.run) {
        count = PS_MIN(ps_round_up(count, s->threads.thread_count),
                       ps_divide_up(s->slice.end - s->updated_end, TASK_FLOATS));
        s->threads.run(s->threads.context, count, update_part, s);
    } else {
        for (size_t task = 0; task < count; task++)
            update_part(s, task, 0);
    }
    s->updated_end = PS_MIN(s->updated_end + count * TASK_FLOATS, s->slice.end);
}

void ps_server_finish_update(struct ps_server *s)
{
    if (!s->is_updating)
        return;
    ps_server_update_to(s, s->slice.end);
    s->is_updating = false;
    ps_gradient_staging_drop(s->staging, s->applied);
    s->applied = NULL;
    if (s->job.options.mode == PS_SYNC)
        ps_gradient_staging_advance(s->staging,
                                    ps_step_plan_first_batch(&s->job.step_plan, s->version));
}
