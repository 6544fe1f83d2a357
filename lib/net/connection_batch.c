#include "net/connection_batch.h"

bool ps_connection_batch_add(struct ps_connection_batch *batch, struct ps_connection *c)
{
    ps_connection_batch_remove(batch, c);
    batch->connections[batch->count++] = c;
    return batch->count == PS_READY_MAX;
}

void ps_connection_batch_remove(struct ps_connection_batch *batch, const struct ps_connection *c)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->connections[i] == c)
            batch->connections[i] = batch->connections[--batch->count];
}

static void flush(void *context, size_t task, size_t thread)
{
    ps_connection_flush(((const struct ps_connection_batch *)context)->connections[task]);
}

void ps_connection_batch_flush(struct ps_connection_batch *batch, struct ps_thread_pool *pool)
{
    size_t busy_count = 0;
    for (size_t i = 0; i < batch->count; i++)
        busy_count += batch->connections[i]->queued_count > 0;
    if (pool && busy_count > 1)
        ps_thread_pool_run(pool, batch->count, flush, batch);
    else
        for (size_t i = 0; i < batch->count; i++)
            flush(batch, i, 0);
}

static void read_ahead(void *context, size_t task, size_t thread)
{
    ps_connection_read_ahead(((const struct ps_connection_batch *)context)->connections[task]);
}

void ps_connection_batch_read_ahead(struct ps_connection_batch *batch, struct ps_thread_pool *pool)
{
    if (batch->count > 1)
        ps_thread_pool_run(pool, batch->count, read_ahead, batch);
}
