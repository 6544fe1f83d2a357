#include "server/gradient_staging.h"

#include <stdlib.h>

/* Far more than the workers that can hold one task, so only long-dead attempts are pushed out. */
enum { SLOT_DRAFTS_MAX = 16 };

struct ps_staging {
    size_t float_count, table_count, slot_count;
    struct ps_staged_gradient *spares;
    uint64_t first_open;                    /* the lowest batch that is not done */
    uint8_t done[PS_BATCHES_AHEAD_MAX / 8]; /* a ring of bits, for the batches from there on */
    struct ps_staged_gradient *kept[];      /* by batch % slot_count, the newest first */
};

struct ps_staging *ps_staging_new(size_t float_count, size_t table_count, size_t slot_count,
                                  struct ps_error *err)
{
    struct ps_staging *s =
        ps_allocate(1, sizeof *s + slot_count * sizeof(struct ps_staged_gradient *), err);
    if (s) {
        s->float_count = float_count;
        s->table_count = table_count;
        s->slot_count = slot_count;
    }
    return s;
}

void ps_staging_free(struct ps_staging *s)
{
    if (!s)
        return;
    ps_staging_pass(s, UINT64_MAX);
    for (struct ps_staged_gradient *draft = s->spares, *next; draft; draft = next) {
        next = draft->next;
        for (size_t t = 0; t < s->table_count; t++)
            ps_sparse_gradient_free(&draft->piles[t]);
        free(draft->piles);
        free(draft);
    }
    free(s);
}

static struct ps_staged_gradient *new_draft(const struct ps_staging *s, struct ps_error *err)
{
    struct ps_staged_gradient *draft =
        ps_allocate_aligned(sizeof *draft + s->float_count * sizeof(float), err);
    if (draft && (draft->piles = ps_allocate(s->table_count, sizeof *draft->piles, err)))
        return draft;
    free(draft);
    return NULL;
}

void ps_staging_clear_piles(const struct ps_staging *s, struct ps_staged_gradient *draft)
{
    for (size_t t = 0; t < s->table_count; t++)
        ps_sparse_gradient_clear(&draft->piles[t]);
    draft->parcel_count = 0;
}

struct ps_staged_gradient *ps_staging_begin(struct ps_staging *s, uint64_t batch, uint64_t attempt,
                                            struct ps_error *err)
{
    struct ps_staged_gradient *draft = s->spares;
    if (draft)
        s->spares = draft->next;
    else if (!(draft = new_draft(s, err)))
        return NULL;
    *draft = (struct ps_staged_gradient){.batch = batch, .attempt = attempt, .piles = draft->piles};
    ps_staging_clear_piles(s, draft);
    return draft;
}

void ps_staging_drop(struct ps_staging *s, struct ps_staged_gradient *draft)
{
    if (draft) {
        draft->next = s->spares;
        s->spares = draft;
    }
}

/* Drops a slot's drafts below a batch, and those beyond the limit. */
static void weed(struct ps_staging *s, struct ps_staged_gradient **link, uint64_t batch)
{
    for (size_t count = 0; *link;) {
        struct ps_staged_gradient *draft = *link;
        if (draft->batch >= batch && count++ < SLOT_DRAFTS_MAX) {
            link = &draft->next;
        } else {
            *link = draft->next;
            ps_staging_drop(s, draft);
        }
    }
}

void ps_staging_keep(struct ps_staging *s, struct ps_staged_gradient *draft)
{
    struct ps_staged_gradient **slot = &s->kept[draft->batch % s->slot_count];
    draft->next = *slot;
    *slot = draft;
    weed(s, slot, s->first_open);
}

const struct ps_staged_gradient *ps_staging_find(const struct ps_staging *s, uint64_t batch,
                                                 uint64_t attempt)
{
    const struct ps_staged_gradient *draft = s->kept[batch % s->slot_count];
    while (draft && (draft->batch != batch || draft->attempt != attempt))
        draft = draft->next;
    return draft;
}

void ps_staging_pass(struct ps_staging *s, uint64_t batch)
{
    s->first_open = batch;
    for (size_t i = 0; i < s->slot_count; i++)
        weed(s, &s->kept[i], batch);
}

static bool is_marked(const struct ps_staging *s, uint64_t batch)
{
    return s->done[batch / 8 % sizeof s->done] >> batch % 8 & 1;
}

static void toggle(struct ps_staging *s, uint64_t batch)
{
    s->done[batch / 8 % sizeof s->done] ^= (uint8_t)(1U << batch % 8);
}

enum ps_claim ps_staging_judge(const struct ps_staging *s, uint64_t batch)
{
    if (batch < s->first_open)
        return PS_CLAIM_DONE;
    if (batch - s->first_open >= PS_BATCHES_AHEAD_MAX)
        return PS_CLAIM_TOO_EARLY;
    return is_marked(s, batch) ? PS_CLAIM_DONE : PS_CLAIM_NEW;
}

void ps_staging_mark(struct ps_staging *s, uint64_t batch)
{
    toggle(s, batch);
    for (; is_marked(s, s->first_open); s->first_open++)
        toggle(s, s->first_open);
}
