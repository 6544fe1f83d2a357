#include "net/round.h"

bool ps_round_add(struct ps_round *round, struct ps_link *link)
{
    ps_round_remove(round, link);
    round->links[round->count++] = link;
    return round->count == PS_ROUND_LINKS_MAX;
}

void ps_round_remove(struct ps_round *round, const struct ps_link *link)
{
    for (size_t i = 0; i < round->count; i++)
        if (round->links[i] == link)
            round->links[i] = round->links[--round->count];
}

static void flush(void *context, size_t task, size_t thread)
{
    ps_link_flush(((const struct ps_round *)context)->links[task]);
}

void ps_round_flush(struct ps_round *round, struct ps_pool *pool)
{
    size_t laden_count = 0;
    for (size_t i = 0; i < round->count; i++)
        laden_count += round->links[i]->queued_count > 0;
    if (pool && laden_count > 1)
        ps_pool_run(pool, round->count, flush, round);
    else
        for (size_t i = 0; i < round->count; i++)
            flush(round, i, 0);
}

static void ripen(void *context, size_t task, size_t thread)
{
    ps_link_ripen(((const struct ps_round *)context)->links[task]);
}

void ps_round_ripen(struct ps_round *round, struct ps_pool *pool)
{
    if (round->count > 1)
        ps_pool_run(pool, round->count, ripen, round);
}
