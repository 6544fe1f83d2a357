#include "runtime/server/init_checkpoint.h"

#include "embedding/entry_converter.h"
#include "rpc/table_transfer.h"

#include <stdlib.h>

static bool is_excepted(const struct ps_job *job, const char *name)
{
    return ps_name_is_in_any_scope(name, &job->options.init_except);
}

static bool has_prefix(const struct ps_layout *layout, struct ps_span prefix)
{
    for (size_t i = 0; i < layout->tensor_count; i++)
        if (ps_name_is_in_scope(layout->tensors[i].name, prefix))
            return true;
    for (size_t i = 0; i < layout->table_count; i++)
        if (ps_name_is_in_scope(layout->tables[i].name, prefix))
            return true;
    return false;
}

static int drop_excepted(struct ps_layout *part, struct ps_arena *arena,
                         const struct ps_layout *all, const struct ps_job *job,
                         struct ps_error *err)
{
    *part = (struct ps_layout){0};
    for (size_t i = 0; i < all->tensor_count; i++)
        if (!is_excepted(job, all->tensors[i].name) &&
            ps_layout_add(part, arena, all->tensors[i], err) < 0)
            return -1;
    for (size_t i = 0; i < all->table_count; i++)
        if (!is_excepted(job, all->tables[i].name) &&
            ps_layout_add_table(part, arena, all->tables[i], err) < 0)
            return -1;
    return 0;
}

static int check_excepted_names(const struct ps_manifest *m, const struct ps_job *job,
                                struct ps_error *err)
{
    const struct ps_texts *prefixes = &job->options.init_except;
    for (size_t i = 0; i < prefixes->count; i++) {
        const char *prefix = prefixes->items[i];
        if (!has_prefix(&m->layout, ps_text_span(prefix)) &&
            !has_prefix(&job->layout, ps_text_span(prefix)) &&
            ps_schema_find(&m->schema, prefix) < 0 && ps_schema_find(&job->schema, prefix) < 0)
            return ps_fail_usage(err,
                                 "--init-except %s: no tensor or table has that name or is under "
                                 "it, and no field has it; `ps-ckpt info --tensors` lists them",
                                 prefix);
    }
    return 0;
}

/* A widening has found a place for each tensor and table already. */
static int check_layout(const struct ps_checkpoint *checkpoint, struct ps_arena *arena,
                        const struct ps_job *job, const struct ps_widening *widening,
                        struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    struct ps_layout found, wanted;
    if (check_excepted_names(m, job, err) < 0 ||
        drop_excepted(&found, arena, &m->layout, job, err) < 0 ||
        drop_excepted(&wanted, arena, &job->layout, job, err) < 0)
        return -1;
    if (widening->tensors || ps_layout_check_same(&found, &wanted, err) == 0)
        return 0;
    ps_error_append(err, "; --init-except NAME leaves a layer out");
    return ps_fail_prefix(err, "%s does not fit the model", ps_checkpoint_path(checkpoint));
}

/* An imported, averaged or stripped checkpoint has neither optimizer state nor row usage. */
static bool inherits_optimizer(const struct ps_manifest *m, const struct ps_job *job)
{
    return *m->optimizer && !job->options.init_weights_only;
}

static int count_vectors(struct ps_init_checkpoint *init, struct ps_arena *arena,
                         const struct ps_job *job, struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(init->checkpoint);
    const struct ps_optimizer *optimizer = &job->options.optimizer;
    struct ps_job_options saved;
    init->vector_count = 1;
    if (!inherits_optimizer(m, job))
        return 0;
    if (ps_job_options_read(&saved, arena, &m->settings, err) < 0)
        return -1;
    if (ps_optimizer_shares_state(optimizer, &saved.optimizer) &&
        m->vector_count == 1 + ps_optimizer_state_count(optimizer))
        init->vector_count = m->vector_count;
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
static void take_piece(struct ps_init_checkpoint *init, const struct ps_job *job,
                       const struct ps_widening *widening, const struct ps_dense_chunk *piece,
                       const float *values)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(init->checkpoint);
    float *vector = init->weights + piece->vector * job->layout.count;
    for (struct ps_slice part = {.end = piece->slice.first}; part.end < piece->slice.end;) {
        const struct ps_tensor *saved = ps_layout_at(&m->layout, part.end);
        struct ps_tensor *tensor = tensor_for(saved, job);
        part = ps_tensor_intersect(saved, piece->slice);
        if (!tensor || (piece->vector > 0 && tensor->is_frozen))
            continue;
        const float *from = values + (part.first - piece->slice.first);
        size_t first = part.first - saved->offset, count = part.end - part.first;
        if (widening->tensors)
            ps_widened_tensor_copy(&widening->tensors[tensor - job->layout.tensors],
                                   vector + tensor->offset, from, first, count);
        else
            memcpy(vector + tensor->offset + first, from, count * sizeof *from);
        if (piece->vector > 0 && !are_zeros(from, count))
            tensor->prior_steps = saved->prior_steps + m->version;
    }
}

static int take_tensors(struct ps_init_checkpoint *init, const struct ps_job *job,
                        const struct ps_widening *widening, struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(init->checkpoint);
    init->weights = ps_allocate(init->vector_count * job->layout.count, sizeof(float), err);
    if (!init->weights)
        return -1;
    if (job->options.init_except.count > 0 || widening->tensors)
        ps_layout_initialise(&job->layout, job->options.seed,
                             (struct ps_slice){0, job->layout.count}, init->weights);
    ps_widening_clear(widening, &job->layout, init->weights);
    for (struct ps_dense_chunk piece = {0}; ps_manifest_next_chunk(m, &piece);) {
        const float *values = ps_checkpoint_read(init->checkpoint, &piece, err);
        if (!values)
            return -1;
        if (piece.vector < init->vector_count)
            take_piece(init, job, widening, &piece, values);
    }
    return 0;
}

/* How a saved table becomes the job's. */
struct table_mapping {
    int number; /* among the job's tables, or -1 if it is left out */
    struct ps_entry_converter converter;
    struct ps_row_update update;
};

static struct table_mapping map_table(const struct ps_manifest *m, size_t saved,
                                      const struct ps_job *job)
{
    const char *name = m->layout.tables[saved].name;
    const struct ps_table_spec *table =
        is_excepted(job, name) ? NULL : ps_layout_find_table(&job->layout, name);
    struct ps_row_layout form = m->tables[saved].form;
    struct table_mapping mapping = {-1, {.from = form, .to = form}};
    if (!table)
        return mapping;
    mapping.number = (int)(table - job->layout.tables);
    const struct ps_table_config *rules = &job->table_configs[mapping.number];
    mapping.converter.to = ps_row_layout_of(rules, table->width);
    mapping.converter.keeps_usage = inherits_optimizer(m, job);
    mapping.converter.keeps_state =
        inherits_optimizer(m, job) && form.state_count == mapping.converter.to.state_count &&
        strcmp(m->tables[saved].optimizer, ps_row_optimizer_name(rules)) == 0;
    mapping.update = ps_row_update_of(rules, table->width, rules->lr, 1);
    return mapping;
}

/* A table takes no step while it is frozen, and its rows do not age. */
static void take_table_history(const struct ps_manifest *m, const struct ps_job *job)
{
    for (size_t t = 0; t < m->layout.table_count; t++) {
        const struct ps_table_spec *saved = &m->layout.tables[t];
        struct table_mapping mapping = map_table(m, t, job);
        uint64_t step_count = saved->is_frozen ? 0 : m->version;
        if (mapping.converter.keeps_state)
            job->layout.tables[mapping.number].prior_steps = saved->prior_steps + step_count;
        if (mapping.converter.keeps_usage)
            job->layout.tables[mapping.number].prior_global_steps =
                saved->prior_global_steps + step_count;
    }
}

int ps_init_checkpoint_open(struct ps_init_checkpoint *init, struct ps_checkpoint *checkpoint,
                            const struct ps_job *job, const struct ps_widening *widening,
                            struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    struct ps_arena arena = {0};
    init->checkpoint = checkpoint;
    bool fits = check_layout(checkpoint, &arena, job, widening, err) == 0 &&
                count_vectors(init, &arena, job, err) == 0;
    ps_arena_free(&arena);
    if (!fits || take_tensors(init, job, widening, err) < 0)
        return -1;
    take_table_history(m, job);
    if (m->layout.table_count > 0)
        return ps_checkpoint_hold_rows(checkpoint, err);
    ps_checkpoint_close(checkpoint);
    init->checkpoint = NULL;
    return 0;
}

void ps_init_checkpoint_close(struct ps_init_checkpoint *init)
{
    free(init->weights);
    ps_checkpoint_close(init->checkpoint);
    *init = (struct ps_init_checkpoint){0};
}

static int next_entry(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct table_mapping *mapping = context;
    struct ps_entry_converter *converter = &mapping->converter;
    int got = ps_entry_converter_next(converter, entry, err);
    if (got > 0 && entry->row)
        ps_row_update_fit_state(
            &mapping->update, converter->row + ps_row_floats_offset(converter->to) / sizeof(float));
    return got;
}

static int load_table(struct table_mapping *mapping, size_t saved,
                      struct ps_blocking_client *client, struct ps_error *err)
{
    struct ps_entry_converter *converter = &mapping->converter;
    int result = ps_entry_converter_begin(converter, saved, err);
    if (result < 0)
        return -1;
    if (mapping->number >= 0)
        return ps_table_load(client, (size_t)mapping->number, ps_row_size(converter->to),
                             ps_entry_converter_decay(converter),
                             (struct ps_entry_stream){mapping, .next = next_entry}, err);
    struct ps_table_entry skipped;
    do
        result = ps_entry_converter_next(converter, &skipped, err);
    while (result > 0);
    return result;
}

int ps_init_checkpoint_load(const struct ps_init_checkpoint *init,
                            struct ps_blocking_client *client, const struct ps_job *job,
                            struct ps_error *err)
{
    struct ps_slice all = {0, job->layout.count};
    for (size_t vector = 0; vector < init->vector_count; vector++)
        if (ps_blocking_client_load(client, vector, all, init->weights + vector * all.end, err) < 0)
            return -1;
    if (!init->checkpoint)
        return 0;
    const struct ps_manifest *m = ps_checkpoint_manifest(init->checkpoint);
    struct ps_entry_stream rows;
    int result = ps_checkpoint_rows(init->checkpoint, &rows, err);
    for (size_t t = 0; result == 0 && t < m->layout.table_count; t++) {
        struct table_mapping mapping = map_table(m, t, job);
        mapping.converter.source = rows;
        result = load_table(&mapping, t, client, err);
        ps_entry_converter_free(&mapping.converter);
    }
    /* Not PS_ERROR_DAMAGED, as there is no older checkpoint to fall back on. */
    if (result < 0 && err->kind == PS_ERROR_DAMAGED)
        return ps_fail(err, "--init: %s", err->text);
    return result;
}
