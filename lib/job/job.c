#include "job/job.h"

#include "job/early_stopping.h"
#include "job/table_options.h"

#include <math.h>

enum { TASK_BATCHES_MAX = 4096, STALENESS_MIN = 16 };

/* A push overlaps only the next batch of the same task, so each task ends with a gap. */
enum { OVERLAPPED_TASK_BATCHES = 16 };

/* A smaller gradient is pushed so fast that it is better to share out single micro-batches. */
enum { SUMMED_FLOATS_MIN = 1 << 18 };

static uint64_t count_task_batches(const struct ps_job *job)
{
    const struct ps_job_options *o = &job->options;
    if (job->pipeline.overlaps_push && !o->records_per_task)
        return OVERLAPPED_TASK_BATCHES;
    return PS_MIN(ps_divide_up(PS_MAX(o->records_per_task, 1), o->batch), TASK_BATCHES_MAX);
}

/* Changes nothing if it fails. */
static int derive_step_plan(struct ps_job *job, uint64_t record_count, struct ps_error *err)
{
    const struct ps_job_options *o = &job->options;
    struct ps_step_plan *plan = &job->step_plan;
    uint64_t epoch_batches =
        o->drop_remainder ? record_count / o->batch : ps_divide_up(record_count, o->batch);
    if (epoch_batches == 0)
        return ps_fail(err,
                       "%ju records make no whole batch of %ju, so --drop-remainder leaves nothing",
                       (uintmax_t)record_count, (uintmax_t)o->batch);

    *plan = (struct ps_step_plan){
        .record_count = record_count, .batch_size = o->batch, .epoch_batches = epoch_batches};
    plan->lane_count = PS_MAX(o->mode == PS_SYNC ? o->grads_to_wait : o->lanes, 1);
    plan->step_batches = o->mode == PS_SYNC ? plan->lane_count : 1;
    plan->task_batches = count_task_batches(job);
    plan->epoch_versions = ps_divide_up(plan->epoch_batches, plan->step_batches);
    plan->version_count = o->epochs ? o->epochs * plan->epoch_versions : o->steps;
    if (o->stream)
        plan->version_count = plan->epoch_versions;
    if (o->steps)
        plan->version_count = PS_MIN(plan->version_count, o->steps);
    plan->planned_count = plan->version_count;
    if (o->pause_at.count > 0) {
        uint64_t pause = ps_milestone_step(o->pause_at.items[0], plan->planned_count);
        plan->version_count = PS_MIN(PS_MAX(pause, 1), plan->planned_count);
    }
    return 0;
}

static struct ps_pipeline_plan plan_pipeline(const struct ps_job *job)
{
    const struct ps_job_options *o = &job->options;
    /* Without tables a push is hidden behind the backward pass anyway. Workers of the C API, which
     * a job without a model has, take one batch at a time. */
    bool is_worthwhile = job->layout.table_count > 0 && *job->model_text;
    if (o->mode == PS_ASYNC) {
        /* Working ahead doubles the staleness, so the bound must leave room for that. */
        bool has_room = o->max_staleness >= 2 * PS_MAX(o->workers, o->lanes) * o->pull_every;
        return (struct ps_pipeline_plan){.fetches_ahead = is_worthwhile && has_room,
                                         .overlaps_push =
                                             is_worthwhile && has_room && o->pull_every == 1,
                                         .block_batches = 1};
    }
    /* A patch covers the rows that had a gradient, so nothing else may change a row. */
    for (size_t t = 0; t < job->layout.table_count; t++)
        is_worthwhile &= !ps_table_config_changes_unused_rows(&job->table_configs[t]);
    /* bf16 rounds each push, so the bits would depend on which micro-batches were summed first. */
    bool sums_blocks = o->wire == PS_FP32 && job->layout.count >= SUMMED_FLOATS_MIN;
    return (struct ps_pipeline_plan){.fetches_ahead = is_worthwhile,
                                     .block_batches = sums_blocks ? PS_BLOCK_BATCHES_MAX : 1};
}

int ps_job_derive(struct ps_job *job, struct ps_error *err)
{
    struct ps_job_options *o = &job->options;
    if (ps_job_options_read(o, &job->arena, &job->settings, err) < 0 ||
        ps_job_options_check(o, err) < 0 ||
        derive_step_plan(job, job->data[PS_DATA_TRAIN].record_count, err) < 0 ||
        ps_table_options_read(job, err) < 0)
        return -1;
    /* With n workers of one speed, a gradient lags by about n for each batch since its pull. */
    if (o->mode == PS_ASYNC && !ps_settings_find(&job->settings, "max-staleness"))
        o->max_staleness = PS_MAX(4 * PS_MAX(o->workers, o->lanes) * o->pull_every, STALENESS_MIN);
    job->eval_record_count = job->data[PS_DATA_VALID].record_count;
    if (o->eval_steps)
        job->eval_record_count = PS_MIN(job->eval_record_count, o->eval_steps * o->eval_batch);
    job->rate_scale = 1;
    job->pipeline = plan_pipeline(job);
    job->step_plan.task_batches = count_task_batches(job); /* now that the pipeline is known */
    if (ps_job_options_track_best(o) && !o->eval_every.steps && o->eval_every.ms == 0)
        o->eval_every.steps = job->step_plan.epoch_versions;
    return 0;
}

int ps_job_end_stream(struct ps_job *job, uint64_t record_count, struct ps_error *err)
{
    if (record_count == 0)
        return ps_fail(err, "the stream holds no records");
    return derive_step_plan(job, record_count, err);
}

void ps_job_put(struct ps_buffer *buffer, const struct ps_job *job)
{
    ps_settings_put(buffer, &job->settings);
    ps_put_text(buffer, job->model_name);
    ps_put_text(buffer, job->model_text);
    ps_schema_put(buffer, &job->schema);
    ps_layout_put(buffer, &job->layout);
    ps_layout_put_tables(buffer, &job->layout);
    ps_layout_put_history(buffer, &job->layout);
    for (size_t i = 0; i < job->layout.tensor_count; i++)
        ps_put_u8(buffer, job->layout.tensors[i].is_frozen);
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        ps_put_u64(buffer, job->data[i].record_count);
        ps_put_span(buffer, job->data[i].catalog);
    }
}

int ps_job_get(struct ps_job *job, struct ps_span bytes, struct ps_error *err)
{
    *job = (struct ps_job){0};
    struct ps_arena *arena = &job->arena;
    struct ps_cursor cursor = {.rest = bytes};
    ps_settings_get(&cursor, arena, &job->settings);
    job->model_name = ps_get_text(&cursor, arena);
    job->model_text = ps_get_text(&cursor, arena);
    ps_schema_get(&cursor, arena, &job->schema);
    ps_layout_get(&cursor, arena, &job->layout);
    ps_layout_get_tables(&cursor, arena, &job->layout);
    ps_layout_get_history(&cursor, &job->layout);
    for (size_t i = 0; i < job->layout.tensor_count; i++)
        job->layout.tensors[i].is_frozen = ps_get_u8(&cursor);
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        job->data[i].record_count = ps_get_u64(&cursor);
        struct ps_span *catalog = &job->data[i].catalog;
        *catalog = ps_get_span(&cursor);
        catalog->data = ps_arena_copy(arena, catalog->data, catalog->size, err);
        if (!catalog->data)
            return -1;
    }
    if (!ps_cursor_finished(&cursor))
        return ps_fail(err, "the job that server 0 sent is malformed");
    if (ps_job_derive(job, err) < 0)
        return ps_fail(err, "server 0 sent a job that this pskit cannot run: %s", err->text);
    return 0;
}

struct ps_row_layout ps_job_row_form(const struct ps_job *job, size_t table)
{
    return ps_row_layout_of(&job->table_configs[table], job->layout.tables[table].width);
}

double ps_job_learning_rate(const struct ps_job *job, uint64_t version)
{
    return ps_job_scheduled_rate(job, job->options.lr, version);
}

double ps_job_scheduled_rate(const struct ps_job *job, double peak_rate, uint64_t version)
{
    const struct ps_job_options *o = &job->options;
    uint64_t total = o->stream && o->steps ? o->steps : job->step_plan.planned_count;
    uint64_t warmup = o->warmup.count ? ps_milestone_step(o->warmup.items[0], total) : 0;
    double rate = peak_rate * job->rate_scale;
    for (size_t i = 0; o->schedule == PS_STEP && i < o->milestones.count; i++)
        if (version >= ps_milestone_step(o->milestones.items[i], total))
            rate *= o->gamma;
    if (version < warmup)
        return rate * (double)(version + 1) / (double)warmup;
    double passed = (double)(version - warmup) / (double)PS_MAX(total - warmup, 1);
    if (o->schedule == PS_LINEAR)
        return rate * (1 - passed);
    return o->schedule == PS_COSINE ? rate * (1 + cos(M_PI * passed)) / 2 : rate;
}

void ps_job_list_records(const struct ps_job *job, uint64_t batch, uint64_t *records)
{
    const struct ps_step_plan *plan = &job->step_plan;
    uint64_t key =
        ps_random_draw(ps_random_key(job->options.seed, "records"), batch / plan->epoch_batches);
    for (size_t i = 0; i < ps_step_plan_batch_records(plan, batch); i++)
        records[i] = ps_random_permute(key, plan->record_count,
                                       batch % plan->epoch_batches * plan->batch_size + i);
}

uint64_t ps_job_next_in_lease(const struct ps_job *job, uint64_t batch)
{
    return job->options.mode == PS_SYNC ? batch + 1
                                        : ps_step_plan_next_in_lane(&job->step_plan, batch);
}

double ps_job_peer_timeout_ms(const struct ps_job *job)
{
    return fmax(3 * job->options.lease_ms, 3000);
}

uint64_t ps_step_plan_first_batch(const struct ps_step_plan *plan, uint64_t version)
{
    return version / plan->epoch_versions * plan->epoch_batches +
           version % plan->epoch_versions * plan->step_batches;
}

uint64_t ps_step_plan_batch_records(const struct ps_step_plan *plan, uint64_t batch)
{
    return PS_MIN(plan->batch_size,
                  plan->record_count - batch % plan->epoch_batches * plan->batch_size);
}

float ps_step_plan_share(const struct ps_step_plan *plan, uint64_t batch)
{
    uint64_t first = batch % plan->epoch_batches / plan->step_batches * plan->step_batches;
    uint64_t end = PS_MIN(first + plan->step_batches, plan->epoch_batches);
    uint64_t record_count =
        (end - 1 - first) * plan->batch_size + ps_step_plan_batch_records(plan, end - 1);
    return (float)((double)ps_step_plan_batch_records(plan, batch) / (double)record_count);
}

uint64_t ps_step_plan_next_in_lane(const struct ps_step_plan *plan, uint64_t batch)
{
    uint64_t position = batch % plan->epoch_batches;
    if (position + plan->lane_count < plan->epoch_batches)
        return batch + plan->lane_count;
    return batch - position + plan->epoch_batches + position % plan->lane_count;
}
