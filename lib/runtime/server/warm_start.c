#include "runtime/server/warm_start.h"

#include "embedding/entry_convert.h"
#include "rpc/table_transfer.h"

#include <stdlib.h>

static bool is_excepted(const struct ps_job *job, const char *name)
{
    return ps_name_is_under_any(name, &job->options.init_except);
}

static bool has_under(const struct ps_layout *layout, struct ps_span stem)
{
    for (size_t i = 0; i < layout->tensor_count; i++)
        if (ps_name_is_under(layout->tensors[i].name, stem))
            return true;
    for (size_t i = 0; i < layout->table_count; i++)
        if (ps_name_is_under(layout->tables[i].name, stem))
            return true;
    return false;
}

/* Leaves out what is excepted. */
static int narrow(struct ps_layout *part, struct ps_arena *arena, const struct ps_layout *whole,
                  const struct ps_job *job, struct ps_error *err)
{
    *part = (struct ps_layout){0};
    for (size_t i = 0; i < whole->tensor_count; i++)
        if (!is_excepted(job, whole->tensors[i].name) &&
            ps_layout_add(part, arena, whole->tensors[i], err) < 0)
            return -1;
    for (size_t i = 0; i < whole->table_count; i++)
        if (!is_excepted(job, whole->tables[i].name) &&
            ps_layout_add_table(part, arena, whole->tables[i], err) < 0)
            return -1;
    return 0;
}

static int check_stems(const struct ps_manifest *m, const struct ps_job *job, struct ps_error *err)
{
    const struct ps_texts *stems = &job->options.init_except;
    for (size_t i = 0; i < stems->count; i++) {
        const char *stem = stems->items[i];
        if (!has_under(&m->layout, ps_text_span(stem)) &&
            !has_under(&job->layout, ps_text_span(stem)) && ps_schema_find(&m->schema, stem) < 0 &&
            ps_schema_find(&job->schema, stem) < 0)
            return ps_fail_usage(err,
                                 "--init-except %s: no tensor or table has that name or is under "
                                 "it, and no field has it; `ps-ckpt info --tensors` lists them",
                                 stem);
    }
    return 0;
}

static int check_layout(const struct ps_checkpoint *checkpoint, struct ps_arena *arena,
                        const struct ps_job *job, struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    struct ps_layout found, wanted;
    if (check_stems(m, job, err) < 0 || narrow(&found, arena, &m->layout, job, err) < 0 ||
        narrow(&wanted, arena, &job->layout, job, err) < 0)
        return -1;
    if (ps_layout_check_same(&found, &wanted, err) == 0)
        return 0;
    ps_error_append(err, "; --init-except NAME leaves a layer out");
    return ps_fail_within(err, "%s does not fit the model", ps_checkpoint_path(checkpoint));
}

/* One that was imported, averaged or stripped has neither optimizer state nor the rows' usage. */
static bool carries_on(const struct ps_manifest *m, const struct ps_job *job)
{
    return *m->optimizer && !job->options.init_weights_only;
}

static int count_planes(struct ps_origin *o, struct ps_arena *arena, const struct ps_job *job,
                        struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(o->checkpoint);
    const struct ps_optimizer *optimizer = &job->options.optimizer;
    struct ps_job_options saved;
    o->plane_count = 1;
    if (!carries_on(m, job))
        return 0;
    if (ps_job_options_read(&saved, arena, &m->settings, err) < 0)
        return -1;
    if (ps_optimizer_shares_slots(optimizer, &saved.optimizer) &&
        m->plane_count == 1 + ps_optimizer_slot_count(optimizer))
        o->plane_count = m->plane_count;
    return 0;
}

/* The job's tensor that starts from a saved one, or NULL. */
static struct ps_tensor *tensor_for(const struct ps_tensor *saved, const struct ps_job *job)
{
    const struct ps_tensor *tensor =
        is_excepted(job, saved->name) ? NULL : ps_layout_find(&job->layout, saved->name);
    return tensor ? &job->layout.tensors[tensor - job->layout.tensors] : NULL;
}

static bool are_zeros(const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] != 0)
            return false;
    return true;
}

/* A frozen tensor keeps no slots, as its momentum would move it under --look-ahead. So one whose
 * slots are empty has taken no step, and Adam's bias correction starts anew for it. */
static void take_piece(struct ps_origin *o, const struct ps_job *job, const struct ps_piece *piece,
                       const float *values)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(o->checkpoint);
    float *plane = o->weights + piece->plane * job->layout.count;
    for (struct ps_slice part = {.end = piece->slice.first}; part.end < piece->slice.end;) {
        const struct ps_tensor *saved = ps_layout_at(&m->layout, part.end);
        struct ps_tensor *tensor = tensor_for(saved, job);
        part = ps_tensor_within(saved, piece->slice);
        if (!tensor || (piece->plane > 0 && tensor->is_frozen))
            continue;
        const float *from = values + (part.first - piece->slice.first);
        size_t count = part.end - part.first;
        memcpy(plane + tensor->offset + (part.first - saved->offset), from, count * sizeof *from);
        if (piece->plane > 0 && !are_zeros(from, count))
            tensor->prior_steps = saved->prior_steps + m->version;
    }
}

static int take_tensors(struct ps_origin *o, const struct ps_job *job, struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(o->checkpoint);
    if (!(o->weights = ps_allocate(o->plane_count * job->layout.count, sizeof(float), err)))
        return -1;
    if (job->options.init_except.count > 0)
        ps_layout_initialise(&job->layout, job->options.seed,
                             (struct ps_slice){0, job->layout.count}, o->weights);
    for (struct ps_piece piece = {0}; ps_manifest_next_piece(m, &piece);) {
        const float *values = ps_checkpoint_read(o->checkpoint, &piece, err);
        if (!values)
            return -1;
        if (piece.plane < o->plane_count)
            take_piece(o, job, &piece, values);
    }
    return 0;
}

/* How a saved table becomes the job's. */
struct table_start {
    int number; /* among the job's tables, or -1 if it is left out */
    struct ps_entry_converter recast;
    struct ps_row_update update;
};

static struct table_start plan_table(const struct ps_manifest *m, size_t saved,
                                     const struct ps_job *job)
{
    const char *name = m->layout.tables[saved].name;
    const struct ps_table *table =
        is_excepted(job, name) ? NULL : ps_layout_find_table(&job->layout, name);
    struct ps_row_form form = m->tables[saved].form;
    struct table_start start = {-1, {.from = form, .to = form}};
    if (!table)
        return start;
    start.number = (int)(table - job->layout.tables);
    const struct ps_row_rules *rules = &job->row_rules[start.number];
    start.recast.to = ps_row_form_of(rules, table->width);
    start.recast.keeps_usage = carries_on(m, job);
    start.recast.keeps_slots =
        carries_on(m, job) && form.slot_count == start.recast.to.slot_count &&
        strcmp(m->tables[saved].optimizer, ps_row_optimizer_name(rules)) == 0;
    start.update = ps_row_update_of(rules, table->width, rules->lr, 1);
    return start;
}

/* A table takes no step while it is frozen, and its rows do not age. */
static void take_table_history(const struct ps_manifest *m, const struct ps_job *job)
{
    for (size_t t = 0; t < m->layout.table_count; t++) {
        const struct ps_table *saved = &m->layout.tables[t];
        struct table_start start = plan_table(m, t, job);
        uint64_t step_count = saved->is_frozen ? 0 : m->version;
        if (start.recast.keeps_slots)
            job->layout.tables[start.number].prior_steps = saved->prior_steps + step_count;
        if (start.recast.keeps_usage)
            job->layout.tables[start.number].prior_versions = saved->prior_versions + step_count;
    }
}

int ps_origin_open(struct ps_origin *o, struct ps_checkpoint *checkpoint, const struct ps_job *job,
                   struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    struct ps_arena arena = {0};
    o->checkpoint = checkpoint;
    bool fits =
        check_layout(checkpoint, &arena, job, err) == 0 && count_planes(o, &arena, job, err) == 0;
    ps_arena_free(&arena);
    if (!fits || take_tensors(o, job, err) < 0)
        return -1;
    take_table_history(m, job);
    if (m->layout.table_count > 0)
        return ps_checkpoint_hold_rows(checkpoint, err);
    ps_checkpoint_close(checkpoint);
    o->checkpoint = NULL;
    return 0;
}

void ps_origin_close(struct ps_origin *o)
{
    free(o->weights);
    ps_checkpoint_close(o->checkpoint);
    *o = (struct ps_origin){0};
}

static int next_entry(void *context, struct ps_entry *entry, struct ps_error *err)
{
    struct table_start *start = context;
    struct ps_entry_converter *recast = &start->recast;
    int got = ps_entry_converter_next(recast, entry, err);
    if (got > 0 && entry->row)
        ps_row_update_fit_slots(&start->update,
                                recast->row + ps_row_floats_offset(recast->to) / sizeof(float));
    return got;
}

static int load_table(struct table_start *start, size_t saved, struct ps_blocking_client *client,
                      struct ps_error *err)
{
    struct ps_entry_converter *recast = &start->recast;
    int result = ps_entry_converter_begin(recast, saved, err);
    if (result == 0 && start->number >= 0)
        return ps_table_load(client, (size_t)start->number, ps_row_size(recast->to),
                             ps_entry_converter_decay(recast),
                             (struct ps_entry_stream){start, .next = next_entry}, err);
    for (struct ps_entry entry;
         result >= 0 && (result = ps_entry_converter_next(recast, &entry, err)) > 0;)
        continue;
    return result;
}

int ps_origin_load(const struct ps_origin *o, struct ps_blocking_client *client,
                   const struct ps_job *job, struct ps_error *err)
{
    struct ps_slice all = {0, job->layout.count};
    for (size_t plane = 0; plane < o->plane_count; plane++)
        if (ps_blocking_client_load(client, plane, all, o->weights + plane * all.end, err) < 0)
            return -1;
    if (!o->checkpoint)
        return 0;
    const struct ps_manifest *m = ps_checkpoint_manifest(o->checkpoint);
    struct ps_entry_stream rows;
    int result = ps_checkpoint_rows(o->checkpoint, &rows, err);
    for (size_t t = 0; result == 0 && t < m->layout.table_count; t++) {
        struct table_start start = plan_table(m, t, job);
        start.recast.source = rows;
        result = load_table(&start, t, client, err);
        ps_entry_converter_free(&start.recast);
    }
    /* There is no older one to fall back on. */
    return result < 0 && err->kind == PS_ERROR_DAMAGED ? ps_fail(err, "--init: %s", err->text)
                                                       : result;
}
