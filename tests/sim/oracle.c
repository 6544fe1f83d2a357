#include "oracle.h"

#include "base/random.h"
#include "container/section.h"
#include "dense/param_store.h"
#include "embedding/sparse_gradient.h"
#include "embedding/table_group.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void set(struct sim_oracle *o, const char *key, uint64_t number)
{
    struct ps_error err;
    const char *value = ps_arena_print(&o->job.arena, &err, "%ju", (uintmax_t)number);
    if (ps_settings_add(&o->job.settings, &o->job.arena, (struct ps_setting){key, value, NULL},
                        &err) < 0)
        abort();
}

static void add_table(struct sim_oracle *o, struct sim_network *n, bool is_sync)
{
    static const char *const rules[] = {"optimizer=sgd",
                                        "optimizer=adam,admit-after=3",
                                        "optimizer=adagrad",
                                        "optimizer=adam,weight-decay=20,admit-after=3",
                                        "optimizer=adagrad,evict-after=3,admit-after=2",
                                        "optimizer=ftrl,l1=0.1,memory=100KiB,when-full=evict"};
    struct ps_error err;
    o->table = (struct ps_table_spec){"t", SIM_WIDTH, is_sync};
    o->job.layout.tables = &o->table;
    o->job.layout.table_count = 1;
    struct ps_setting setting = {"table", rules[is_sync ? sim_draw(n, PS_COUNT_OF(rules)) : 0]};
    if (ps_settings_add(&o->job.settings, &o->job.arena, setting, &err) < 0)
        abort();
}

static void draw_options(struct sim_oracle *o, struct sim_network *n)
{
    struct ps_error err;
    bool is_sync = sim_draw(n, 2);
    if (ps_settings_parse_pairs(&o->job.settings, &o->job.arena,
                                is_sync ? "valid=v,lease=500ms,momentum=0.9,schedule=cosine"
                                        : "valid=v,lease=500ms,mode=async,lr=1",
                                &err) < 0)
        abort();
    if (sim_draw(n, 2))
        add_table(o, n, is_sync);
    bool has_long_steps = is_sync && sim_draw(n, 2);
    set(o, "batch", 1 + sim_draw(n, has_long_steps ? 3 : 7));
    set(o, "epochs", 1 + sim_draw(n, 3));
    set(o, "workers", 1 + sim_draw(n, 5));
    set(o, "evaluator", sim_draw(n, 4) == 0);
    set(o, "checkpoint-every", sim_draw(n, 9));
    set(o, "eval-every", sim_draw(n, 12));
    set(o, "eval-batch", 100 + sim_draw(n, 200));
    set(o, "skip-limit", 1);
    set(o, is_sync ? "grads-to-wait" : "lanes",
        1 + sim_draw(n, has_long_steps ? SIM_LANES_MAX : 4));
    if (is_sync) {
        set(o, "clip", sim_draw(n, 2));
    } else {
        set(o, "max-staleness", sim_draw(n, sim_draw(n, 2) ? 8 : 16));
        set(o, "pull-every", sim_draw(n, 2) ? 1 : 1 + sim_draw(n, 3));
        set(o, "records-per-task", 1 + sim_draw(n, 20));
    }
    if (sim_draw(n, 4) == 0 &&
        ps_settings_parse_pairs(&o->job.settings, &o->job.arena,
                                "checkpoint-every=150ms,eval-every=400ms", &err) < 0)
        abort();
    if (is_sync && sim_draw(n, 2)) {
        set(o, "eval-every", sim_draw(n, 4));
        set(o, "plateau", 1 + sim_draw(n, 2));
        set(o, "early-stop", sim_draw(n, 5));
        if (ps_settings_parse_pairs(&o->job.settings, &o->job.arena, "keep-best=loss", &err) < 0)
            abort();
    }
}

static void make_gradient(const struct sim_oracle *o, uint64_t batch, const float *weights,
                          float *gradient, const struct ps_batch_rows *rows)
{
    const struct ps_step_plan *plan = &o->job.step_plan;
    uint64_t key = ps_checksum(
        (struct ps_span){(const uint8_t *)weights, SIM_FLOATS * sizeof *weights}, batch);
    key = ps_checksum(
        (struct ps_span){(const uint8_t *)rows->values, rows->count * SIM_WIDTH * sizeof(float)},
        key);
    for (size_t i = 0; i < rows->count * SIM_WIDTH; i++)
        rows->gradient[i] =
            o->job.options.mode == PS_SYNC ? ps_random_uniform(ps_random_draw(~key, i)) - 0.5F : -1;
    for (size_t i = 0; i < SIM_FLOATS; i++) {
        uint64_t record = i % SIM_RECORDS_MAX;
        bool is_in_batch =
            record < plan->record_count && record / plan->batch_size == batch % plan->epoch_batches;
        gradient[i] = o->job.options.mode == PS_SYNC
                          ? ps_random_uniform(ps_random_draw(key, i)) - 0.5F
                          : -(float)is_in_batch;
    }
}

struct ps_worker_result sim_oracle_compute(const struct sim_oracle *o,
                                           const struct ps_worker_task *task,
                                           const struct ps_batch_rows *rows)
{
    struct ps_worker_result result = {.metrics.record_count = task->count};
    if (task->is_training) {
        result.metrics.record_count = ps_step_plan_batch_records(&o->job.step_plan, task->batch);
        make_gradient(o, task->batch, task->weights, task->gradient, rows);
        *(rows->count ? rows->gradient : &task->gradient[SIM_FLOATS - 1]) +=
            task->batch == o->poisoned_batch ? NAN : 0;
    }
    for (uint64_t r = task->first; !task->is_training && r < task->first + task->count; r++)
        ps_exact_sum_add(&result.metrics.loss,
                         ((double)task->weights[r % SIM_FLOATS] +
                          (rows->count ? rows->values[r % (rows->count * SIM_WIDTH)] : 0)) *
                             (double)(r + 1));
    return result;
}

static void update_table(const struct sim_oracle *o, struct ps_embedding_table *table,
                         struct ps_batch_rows set, float scale, uint64_t version)
{
    struct ps_error err;
    uint64_t epoch_versions = o->job.step_plan.epoch_versions;
    ps_row_set_scale(set, SIM_WIDTH, scale);
    if (!table)
        return;
    ps_embedding_table_set_epoch(table, version / epoch_versions, epoch_versions);
    double rate = ps_job_scheduled_rate(&o->job, o->job.table_configs->lr, version);
    struct ps_group_gradient gradient = {.keys = set.keys,
                                         .frequencies = set.frequencies,
                                         .gradients = &(const float *){set.gradient},
                                         .count = set.count};
    if (ps_embedding_table_begin_step(table, rate, 1, version + 1, &err) < 0 ||
        ps_table_group_update((struct ps_table_group){&table, 1}, gradient, &err) < 0 ||
        ps_embedding_table_end_step(table, &err) < 0)
        abort();
}

static void read_table(struct ps_embedding_table *table, bool is_training,
                       const struct ps_batch_rows *set, float *out)
{
    ps_table_group_read((struct ps_table_group){&table, 1}, PS_CURRENT_VERSION, is_training,
                        set->keys, set->count, &out, NULL);
}

static void note_table(const struct sim_oracle *o, struct ps_embedding_table *table,
                       struct sim_state *state)
{
    struct ps_buffer page = {0};
    struct sim_rows rows;
    sim_rows_choose(&rows, false, 0);
    read_table(table, false, &rows.set, state->evaluated_rows);
    ps_embedding_table_dump(table, PS_CURRENT_VERSION, 0, 0, PS_PAGE_SIZE, &page);
    state->table.decay = ps_embedding_table_state(table, PS_CURRENT_VERSION)->decay;
    if (!sim_table_take_page(&state->table, ps_buffer_span(&page),
                             ps_row_size(ps_job_row_form(&o->job, 0))))
        abort();
    ps_buffer_free(&page);
}

/* Sums the weighted gradients into the first that is there, which it returns: neighbours, then
 * neighbouring pairs, and so on. A skipped batch's is NULL. */
static const float *sum_in_pairs(float *gradients[SIM_LANES_MAX])
{
    for (size_t gap = 1; gap < SIM_LANES_MAX; gap *= 2) {
        for (size_t left = 0; left + gap < SIM_LANES_MAX; left += 2 * gap) {
            for (size_t i = 0; gradients[left] && gradients[left + gap] && i < SIM_FLOATS; i++)
                gradients[left][i] += gradients[left + gap][i];
            if (!gradients[left])
                gradients[left] = gradients[left + gap];
        }
    }
    return gradients[0];
}

/* One step on one store, with nothing in between. Returns its records. */
static uint64_t take_step(const struct sim_oracle *o, struct ps_param_store *store,
                          struct ps_embedding_table *table, uint64_t version)
{
    struct sim_rows rows[SIM_LANES_MAX] = {0};
    const struct ps_step_plan *plan = &o->job.step_plan;
    float gradients[SIM_LANES_MAX][SIM_FLOATS], *by_position[SIM_LANES_MAX] = {NULL};
    uint64_t sizes[SIM_LANES_MAX], record_count = 0, planned_count = 0;
    uint64_t first = ps_step_plan_first_batch(plan, version);
    uint64_t end = ps_step_plan_first_batch(plan, version + 1);
    size_t count = 0;
    for (uint64_t batch = first; batch < end; batch++)
        planned_count += ps_step_plan_batch_records(plan, batch);
    for (uint64_t batch = first; batch < end; batch++) {
        if (batch == o->poisoned_batch)
            continue;
        if (table) {
            sim_rows_choose(&rows[count], true, batch);
            read_table(table, true, &rows[count].set, rows[count].values);
        }
        make_gradient(o, batch, ps_param_store_vector(store, 0), gradients[count],
                      &rows[count].set);
        sizes[count] = ps_step_plan_batch_records(plan, batch);
        for (size_t i = 0; i < SIM_FLOATS; i++)
            gradients[count][i] *= (float)((double)sizes[count] / (double)planned_count);
        by_position[batch - first] = gradients[count];
        record_count += sizes[count++];
    }
    if (count == 0) {
        update_table(o, table, rows[0].set, 1, version);
        return 0;
    }
    struct ps_gradient_sum dense = {&(struct ps_weighted_gradient){sum_in_pairs(by_position), 1}, 1,
                                    (float)((double)planned_count / (double)record_count)};
    struct ps_exact_sum squares = {0};
    struct ps_error err;
    ps_param_store_add_norm(store, dense, &squares);
    struct ps_sparse_gradient_sum sum = {0};
    ps_sparse_gradient_sum_clear(&sum);
    for (size_t i = 0; i < count; i++)
        if (ps_sparse_gradient_sum_add(&sum, rows[i].set, SIM_WIDTH,
                                       (float)((double)sizes[i] / (double)record_count), &err) < 0)
            abort();
    ps_row_set_add_squares(&squares, ps_sparse_gradient_set(&sum.total), SIM_WIDTH);
    float scale = o->job.options.clip > 0 ? ps_clip_scale(&squares, o->job.options.clip) : 1;
    if (ps_param_store_apply(store, dense, scale, ps_job_learning_rate(&o->job, version),
                             version + 1, &err) < 0)
        abort();
    update_table(o, table, ps_sparse_gradient_set(&sum.total), scale, version);
    ps_sparse_gradient_sum_free(&sum);
    return record_count;
}

struct ps_metrics sim_oracle_evaluate(const struct sim_oracle *o, uint64_t version)
{
    struct ps_worker_task whole = {.count = o->job.eval_record_count,
                                   .weights = o->states[version].blocks[0]};
    struct ps_batch_rows rows = {o->job.layout.table_count * SIM_KEYS,
                                 .values = o->states[version].evaluated_rows};
    return sim_oracle_compute(o, &whole, &rows).metrics;
}

/* Returns whether the job goes on. */
static bool apply_early_stopping(struct sim_oracle *o, uint64_t version)
{
    const struct ps_job_options *options = &o->job.options;
    bool is_last = version == o->job.step_plan.version_count;
    if (ps_job_options_track_best(options) &&
        (is_last || version % options->eval_every.steps == 0)) {
        struct ps_metrics evaluation = sim_oracle_evaluate(o, version);
        if (ps_early_stopping_update(&o->early_stopping, options, version, &evaluation,
                                     &(struct ps_error){0}) < 0)
            abort();
    }
    o->job.rate_scale = ps_early_stopping_rate_scale(&o->early_stopping);
    return !is_last && !ps_early_stopping_has_stopped(&o->early_stopping, options);
}

void sim_oracle_open(struct sim_oracle *o, struct sim_network *n)
{
    *o = (struct sim_oracle){.tensor = {"w", .shape = {1, {SIM_FLOATS}}}};
    static struct ps_field field = {"x"};
    struct ps_job *job = &o->job;
    *job = (struct ps_job){.model_name = "",
                           .model_text = "any, so that the last version is checked",
                           .schema = {&field, 1},
                           .layout = {&o->tensor, 1, SIM_FLOATS}};
    job->data[PS_DATA_TRAIN].record_count = 1 + sim_draw(n, SIM_RECORDS_MAX);
    job->data[PS_DATA_VALID].record_count = 1 + sim_draw(n, 900);
    draw_options(o, n);
    struct ps_error err;
    if (ps_job_settings_complete(&job->settings, &job->arena, &(struct ps_settings){0}, &err) < 0 ||
        ps_job_derive(job, &err) < 0)
        abort();
    /* The coordinator has this very job, and so takes its small gradient for a large one. */
    if (job->options.mode == PS_SYNC && sim_draw(n, 4) > 0)
        job->pipeline.block_batches = PS_BLOCK_BATCHES_MAX;
    o->poisoned_batch = sim_draw(n, 5) ? UINT64_MAX : sim_draw(n, job->step_plan.epoch_batches);

    struct ps_param_store *store = ps_param_store_new(
        &job->layout, (struct ps_slice){0, SIM_FLOATS}, &job->options.optimizer, 0, false, &err);
    o->states =
        ps_arena_allocate(&job->arena, job->step_plan.version_count + 1, sizeof *o->states, &err);
    struct ps_embedding_table *table =
        job->layout.table_count
            ? ps_embedding_table_new(&o->table, job->table_configs, 0, 0, 1, &err)
            : NULL;
    assert(store && o->states);
    do {
        uint64_t version = o->last_version++;
        struct sim_state *next = &o->states[version + 1];
        next->record_count = next[-1].record_count + take_step(o, store, table, version);
        if (table)
            note_table(o, table, next);
        for (size_t block = 0; ps_param_store_vector(store, block); block++)
            memcpy(next->blocks[block], ps_param_store_vector(store, block),
                   sizeof next->blocks[block]);
    } while (apply_early_stopping(o, o->last_version));
    ps_param_store_free(store);
    ps_embedding_table_free(table);
}
