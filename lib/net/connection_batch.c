#include "net/connection_batch.h"

bool ps_connection_batch_add(struct ps_connection_batch *round, struct ps_connection *link)
{
    ps_connection_batch_remove(round, link);
    round->links[round->count++] = link;
    return round->count == PS_READY_MAX;
}

void ps_connection_batch_remove(struct ps_connection_batch *round, const struct ps_connection *link)
{
    for (size_t i = 0; i < round->count; i++)
        if (round->links[i] == link)
            round->links[i] = round->links[--round->count];
}

static void flush(void *context, size_t task, size_t thread)
{
    ps_connection_flush(((const struct ps_connection_batch *)context)->links[task]);
}

void ps_connection_batch_flush(struct ps_connection_batch *round, struct ps_pool *pool)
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
    ps_connection_read_ahead(((const struct ps_connection_batch *)context)->links[task]);
}

void ps_connection_batch_read_ahead(struct ps_connection_batch *round, struct ps_pool *pool)
{
    if (round->count > 1)
        ps_pool_run(pool, round->count, ripen, round);
}
