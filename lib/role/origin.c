#include "role/origin.h"

#include "client/entries.h"
#include "tensor/recast.h"

#include <stdlib.h>

static bool is_excepted(const struct ps_job *job, const char *name)
{
    const struct ps_texts *stems = &job->options.init_except;
    for (size_t i = 0; i < stems->count; i++)
        if (ps_name_is_under(name, ps_text_span(stems->items[i])))
            return true;
    return false;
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

/* Leaves out what is excepted. Tensors keep their offsets. */
static int narrow(struct ps_layout *part, struct ps_arena *arena, const struct ps_layout *whole,
                  const struct ps_job *job, struct ps_error *err)
{
    *part = (struct ps_layout){0};
    for (size_t i = 0; i < whole->tensor_count; i++) {
        if (is_excepted(job, whole->tensors[i].name))
            continue;
        if (ps_layout_add(part, arena, whole->tensors[i], err) < 0)
            return -1;
        part->tensors[part->tensor_count - 1].offset = whole->tensors[i].offset;
    }
    for (size_t i = 0; i < whole->table_count; i++)
        if (!is_excepted(job, whole->tables[i].name) &&
            ps_layout_add_table(part, arena, whole->tables[i], err) < 0)
            return -1;
    return 0;
}

static int check_stems(const struct ps_layout *found, const struct ps_job *job,
                       struct ps_error *err)
{
    const struct ps_texts *stems = &job->options.init_except;
    for (size_t i = 0; i < stems->count; i++)
        if (!has_under(found, ps_text_span(stems->items[i])) &&
            !has_under(&job->layout, ps_text_span(stems->items[i])))
            return ps_fail_usage(
                err,
                "--init-except %s: no tensor or table has that name or is under it; "
                "`ps-ckpt info --tensors` lists them",
                stems->items[i]);
    return 0;
}

static int take_weights(struct ps_origin *o, struct ps_arena *arena, const struct ps_job *job,
                        struct ps_error *err)
{
    const struct ps_layout *all = &ps_checkpoint_manifest(o->checkpoint)->layout;
    struct ps_layout found, wanted;
    if (check_stems(all, job, err) < 0 || narrow(&found, arena, all, job, err) < 0 ||
        narrow(&wanted, arena, &job->layout, job, err) < 0)
        return -1;
    if (ps_layout_check_same(&found, &wanted, err) < 0) {
        ps_error_append(err, "; --init-except NAME leaves a layer out");
        return ps_fail_within(err, "%s does not fit the model", ps_checkpoint_path(o->checkpoint));
    }
    if (!(o->weights = ps_allocate(job->layout.count, sizeof(float), err)))
        return -1;
    if (job->options.init_except.count == 0)
        return ps_checkpoint_read_weights(o->checkpoint, o->weights, err);
    float *saved = ps_arena_allocate(arena, all->count, sizeof *saved, err);
    if (!saved || ps_checkpoint_read_weights(o->checkpoint, saved, err) < 0)
        return -1;
    ps_layout_initialise(&job->layout, job->options.seed, (struct ps_slice){0, job->layout.count},
                         o->weights);
    for (size_t i = 0; i < found.tensor_count; i++)
        memcpy(o->weights + wanted.tensors[i].offset, saved + found.tensors[i].offset,
               ps_shape_count(&found.tensors[i].shape) * sizeof *saved);
    return 0;
}

int ps_origin_open(struct ps_origin *o, struct ps_checkpoint *checkpoint, const struct ps_job *job,
                   struct ps_error *err)
{
    struct ps_arena arena = {0};
    o->checkpoint = checkpoint;
    int result = take_weights(o, &arena, job, err);
    ps_arena_free(&arena);
    if (result == 0 && ps_checkpoint_manifest(checkpoint)->layout.table_count > 0)
        return ps_checkpoint_hold_rows(checkpoint, err);
    ps_checkpoint_close(checkpoint);
    o->checkpoint = NULL;
    return result;
}

void ps_origin_close(struct ps_origin *o)
{
    free(o->weights);
    ps_checkpoint_close(o->checkpoint);
    *o = (struct ps_origin){0};
}

static int load_table(struct ps_recast *recast, size_t saved, struct ps_client *client,
                      const struct ps_job *job, const char *name, struct ps_error *err)
{
    const struct ps_table *table =
        is_excepted(job, name) ? NULL : ps_layout_find_table(&job->layout, name);
    size_t number = table ? (size_t)(table - job->layout.tables) : 0;
    recast->to = table ? ps_job_row_form(job, number) : recast->from;
    int result = ps_recast_begin(recast, saved, err);
    if (result == 0 && table)
        return ps_table_load(client, number, ps_row_size(recast->to), PS_NO_DECAY,
                             (struct ps_entry_stream){recast, .next = ps_recast_next}, err);
    for (struct ps_entry entry; result >= 0 && (result = ps_recast_next(recast, &entry, err)) > 0;)
        continue;
    return result;
}

int ps_origin_load(const struct ps_origin *o, struct ps_client *client, const struct ps_job *job,
                   struct ps_error *err)
{
    int result =
        ps_client_load(client, 0, (struct ps_slice){0, job->layout.count}, o->weights, err);
    if (result < 0 || !o->checkpoint)
        return result;
    const struct ps_manifest *m = ps_checkpoint_manifest(o->checkpoint);
    struct ps_entry_stream rows;
    result = ps_checkpoint_rows(o->checkpoint, &rows, err);
    for (size_t t = 0; result == 0 && t < m->layout.table_count; t++) {
        struct ps_recast recast = {rows, m->tables[t].form};
        result = load_table(&recast, t, client, job, m->layout.tables[t].name, err);
        ps_recast_free(&recast);
    }
    /* There is no older one to fall back on. */
    return result < 0 && err->kind == PS_ERROR_DAMAGED ? ps_fail(err, "--init: %s", err->text)
                                                       : result;
}
