#include "server/gradient_staging.h"

#include <stdlib.h>

/* Far more than the workers that can hold one task, so only long-dead attempts are pushed out. */
enum { KEPT_PER_SLOT_MAX = 16 };

struct ps_gradient_staging {
    size_t float_count, table_count, slot_count;
    struct ps_staged_gradient *spares;
    uint64_t first_open;                    /* the lowest batch that is not done */
    uint8_t done[PS_BATCHES_AHEAD_MAX / 8]; /* a ring of bits, for the batches from there on */
    struct ps_staged_gradient *kept[];      /* by batch % slot_count, the newest first */
};

struct ps_gradient_staging *ps_gradient_staging_new(size_t float_count, size_t table_count,
                                                    size_t slot_count, struct ps_error *err)
{
    struct ps_gradient_staging *s =
        ps_allocate(1, sizeof *s + slot_count * sizeof(struct ps_staged_gradient *), err);
    if (s) {
        s->float_count = float_count;
        s->table_count = table_count;
        s->slot_count = slot_count;
    }
    return s;
}

void ps_gradient_staging_free(struct ps_gradient_staging *s)
{
    if (!s)
        return;
    ps_gradient_staging_advance(s, UINT64_MAX);
    for (struct ps_staged_gradient *staged = s->spares, *next; staged; staged = next) {
        next = staged->next;
        for (size_t t = 0; t < s->table_count; t++)
            ps_sparse_gradient_free(&staged->rows[t]);
        free(staged->rows);
        free(staged);
    }
    free(s);
}

static struct ps_staged_gradient *new_gradient(const struct ps_gradient_staging *s,
                                               struct ps_error *err)
{
    struct ps_staged_gradient *staged =
        ps_allocate_aligned(sizeof *staged + s->float_count * sizeof(float), err);
    if (staged && (staged->rows = ps_allocate(s->table_count, sizeof *staged->rows, err)))
        return staged;
    free(staged);
    return NULL;
}

void ps_gradient_staging_clear_rows(const struct ps_gradient_staging *s,
                                    struct ps_staged_gradient *staged)
{
    for (size_t t = 0; t < s->table_count; t++)
        ps_sparse_gradient_clear(&staged->rows[t]);
    staged->push_rows_count = 0;
}

struct ps_staged_gradient *ps_gradient_staging_begin(struct ps_gradient_staging *s, uint64_t batch,
                                                     uint64_t attempt, struct ps_error *err)
{
    struct ps_staged_gradient *staged = s->spares;
    if (staged)
        s->spares = staged->next;
    else if (!(staged = new_gradient(s, err)))
        return NULL;
    *staged = (struct ps_staged_gradient){.batch = batch, .attempt = attempt, .rows = staged->rows};
    ps_gradient_staging_clear_rows(s, staged);
    return staged;
}

void ps_gradient_staging_drop(struct ps_gradient_staging *s, struct ps_staged_gradient *staged)
{
    if (staged) {
        staged->next = s->spares;
        s->spares = staged;
    }
}

/* Drops a slot's drafts below a batch, and those beyond the limit. */
static void prune(struct ps_gradient_staging *s, struct ps_staged_gradient **link, uint64_t batch)
{
    for (size_t count = 0; *link;) {
        struct ps_staged_gradient *staged = *link;
        if (staged->batch >= batch && count++ < KEPT_PER_SLOT_MAX) {
            link = &staged->next;
        } else {
            *link = staged->next;
            ps_gradient_staging_drop(s, staged);
        }
    }
}

void ps_gradient_staging_keep(struct ps_gradient_staging *s, struct ps_staged_gradient *staged)
{
    struct ps_staged_gradient **slot = &s->kept[staged->batch % s->slot_count];
    staged->next = *slot;
    *slot = staged;
    prune(s, slot, s->first_open);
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
        prune(s, &s->kept[i], batch);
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
