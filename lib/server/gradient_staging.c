#include "server/gradient_staging.h"

#include <stdlib.h>

/* Far more than the workers that can hold one task, so only long-dead attempts are pushed out. */
enum { KEPT_PER_SLOT_MAX = 16 };

struct ps_batch_rows ps_staged_gradient_rows(const struct ps_staged_gradient *staged, size_t table)
{
    const struct ps_staged_rows *rows = &staged->rows[table];
    struct ps_batch_rows set = ps_sparse_gradient_set(&staged->rows[rows->leader].sparse);
    set.gradient = ps_sparse_gradient_set(&rows->sparse).gradient;
    return set;
}

void ps_gradient_staging_free(struct ps_gradient_staging *s)
{
    ps_gradient_staging_advance(s, UINT64_MAX);
    for (struct ps_staged_gradient *staged = s->spares, *next; staged; staged = next) {
        next = staged->next;
        for (size_t t = 0; t < s->table_count; t++)
            ps_sparse_gradient_free(&staged->rows[t].sparse);
        free(staged->rows);
        free(staged);
    }
    for (struct ps_staged_dense *dense = s->dense_spares, *next; dense; dense = next) {
        next = dense->next_spare;
        free(dense);
    }
    *s = (struct ps_gradient_staging){0};
}

static int add_spare(struct ps_gradient_staging *s, struct ps_error *err)
{
    struct ps_staged_rows *rows = ps_allocate(s->table_count, sizeof *rows, err);
    s->spares = rows ? ps_allocate(1, sizeof *s->spares, err) : NULL;
    if (!s->spares) {
        free(rows);
        return -1;
    }
    s->spares->rows = rows;
    return 0;
}

void ps_gradient_staging_clear_rows(const struct ps_gradient_staging *s,
                                    struct ps_staged_gradient *staged)
{
    for (size_t t = 0; t < s->table_count; t++) {
        ps_sparse_gradient_clear(&staged->rows[t].sparse);
        staged->rows[t].leader = t;
        staged->rows[t].followers = 0;
    }
    staged->push_rows_count = 0;
}

struct ps_staged_gradient *ps_gradient_staging_begin(struct ps_gradient_staging *s, uint64_t batch,
                                                     uint64_t attempt, struct ps_error *err)
{
    size_t dense_size = sizeof *s->dense_spares + s->float_count * sizeof(float);
    if (!s->dense_spares)
        s->dense_spares = ps_allocate_aligned(dense_size, err);
    if (!s->dense_spares || (!s->spares && add_spare(s, err) < 0))
        return NULL;
    struct ps_staged_gradient *staged = s->spares;
    s->spares = staged->next;
    *staged = (struct ps_staged_gradient){
        .batch = batch, .attempt = attempt, .dense = s->dense_spares, .rows = staged->rows};
    s->dense_spares = staged->dense->next_spare;
    ps_gradient_staging_clear_rows(s, staged);
    return staged;
}

static void drop_dense(struct ps_gradient_staging *s, struct ps_staged_gradient *staged)
{
    if (!staged->dense)
        return;
    staged->dense->next_spare = s->dense_spares;
    s->dense_spares = staged->dense;
    staged->dense = NULL;
}

void ps_gradient_staging_drop(struct ps_gradient_staging *s, struct ps_staged_gradient *staged)
{
    if (staged) {
        drop_dense(s, staged);
        staged->next = s->spares;
        s->spares = staged;
    }
}

/* Drops a slot's gradients of the batches that are done, and those beyond the limit. */
static void prune(struct ps_gradient_staging *s, struct ps_staged_gradient **link)
{
    for (size_t count = 0; *link;) {
        struct ps_staged_gradient *staged = *link;
        if (staged->batch >= s->first_open && count < KEPT_PER_SLOT_MAX) {
            count++;
            link = &staged->next;
        } else {
            *link = staged->next;
            ps_gradient_staging_drop(s, staged);
        }
    }
}

void ps_gradient_staging_keep(struct ps_gradient_staging *s, struct ps_staged_gradient *staged,
                              bool has_dense)
{
    if (!has_dense)
        drop_dense(s, staged);
    struct ps_staged_gradient **slot = &s->kept[staged->batch % s->slot_count];
    staged->next = *slot;
    *slot = staged;
    prune(s, slot);
}

const struct ps_staged_gradient *ps_gradient_staging_find(const struct ps_gradient_staging *s,
                                                          uint64_t batch, uint64_t attempt)
{
    const struct ps_staged_gradient *staged = s->kept[batch % s->slot_count];
    while (staged && (staged->batch != batch || staged->attempt != attempt))
        staged = staged->next;
    return staged;
}

void ps_gradient_staging_advance(struct ps_gradient_staging *s, uint64_t batch)
{
    s->first_open = batch;
    for (size_t i = 0; i < s->slot_count; i++)
        prune(s, &s->kept[i]);
}

static bool is_marked(const struct ps_gradient_staging *s, uint64_t batch)
{
    return s->done[batch / 8 % sizeof s->done] >> batch % 8 & 1;
}

static void toggle(struct ps_gradient_staging *s, uint64_t batch)
{
    s->done[batch / 8 % sizeof s->done] ^= (uint8_t)(1U << batch % 8);
}

enum ps_push_state ps_gradient_staging_classify(const struct ps_gradient_staging *s, uint64_t batch)
{
    if (batch < s->first_open)
        return PS_PUSH_DUPLICATE;
    if (batch - s->first_open >= PS_BATCHES_AHEAD_MAX)
        return PS_PUSH_TOO_EARLY;
    return is_marked(s, batch) ? PS_PUSH_DUPLICATE : PS_PUSH_NEW;
}

void ps_gradient_staging_mark_done(struct ps_gradient_staging *s, uint64_t batch)
{
    toggle(s, batch);
    for (; is_marked(s, s->first_open); s->first_open++)
        toggle(s, s->first_open);
}
