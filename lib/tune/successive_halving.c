#include "tune/successive_halving.h"

#include <math.h>

/* A trial that failed at a later rung gives up its place. */
static bool beats(const struct ps_halving *h, size_t a, size_t b, size_t rung)
{
    double left = h->trials[a].state == PS_TRIAL_FAILED ? INFINITY : h->trials[a].costs[rung];
    double right = h->trials[b].costs[rung];
    return left < right || (left == right && a < b);
}

/* Once no further trial can finish the rung, the quota is rounded up, so that some trial always
 * reaches the top. */
static size_t promotable(const struct ps_halving *h, size_t rung)
{
    size_t best = PS_NO_TRIAL, count = 0, rank = 0;
    bool is_open = false;
    for (size_t i = 0; i < h->trial_count; i++) {
        const struct ps_halving_trial *t = &h->trials[i];
        if (t->done_count > rung)
            count++;
        is_open |= t->done_count <= rung && t->state != PS_TRIAL_FAILED &&
                   (t->state != PS_TRIAL_IDLE || t->done_count == 0);
        if (t->state == PS_TRIAL_IDLE && t->done_count == rung + 1 && t->costs[rung] < INFINITY &&
            (best == PS_NO_TRIAL || beats(h, i, best, rung)))
            best = i;
    }
    for (size_t i = 0; best != PS_NO_TRIAL && i < h->trial_count; i++)
        if (h->trials[i].done_count > rung && beats(h, i, best, rung))
            rank++;
    size_t quota = is_open ? count / h->reduction : ps_divide_up(count, h->reduction);
    return rank < quota ? best : PS_NO_TRIAL;
}

size_t ps_halving_next(const struct ps_halving *h)
{
    for (size_t i = 0; i < h->trial_count; i++)
        if (h->trials[i].state == PS_TRIAL_DUE)
            return i;
    for (size_t rung = 0; rung + 1 < h->rung_count; rung++) {
        size_t trial = promotable(h, rung);
        if (trial != PS_NO_TRIAL)
            return trial;
    }
    for (size_t i = 0; i < h->trial_count; i++)
        if (h->trials[i].state == PS_TRIAL_IDLE && h->trials[i].done_count == 0)
            return i;
    return PS_NO_TRIAL;
}

double ps_halving_share(const struct ps_halving *h, size_t rung)
{
    return pow((double)h->reduction, (double)(rung + 1) - (double)h->rung_count);
}

int ps_halving_compare(const void *trial, const void *other, void *halving)
{
    const struct ps_halving *h = halving;
    const struct ps_halving_trial *a = &h->trials[*(const size_t *)trial];
    const struct ps_halving_trial *b = &h->trials[*(const size_t *)other];
    if ((a->state == PS_TRIAL_FAILED) != (b->state == PS_TRIAL_FAILED))
        return b->state == PS_TRIAL_FAILED ? -1 : 1;
    if (a->done_count != b->done_count)
        return a->done_count > b->done_count ? -1 : 1;
    size_t rung = a->done_count - 1;
    if (a->done_count > 0 && a->costs[rung] != b->costs[rung])
        return a->costs[rung] < b->costs[rung] ? -1 : 1;
    return a < b ? -1 : 1;
}
