/* A set of connections whose encryption, decryption and system calls run in parallel on a thread
 * pool, as one thread cannot encrypt for many workers. Private to the event loop. */
#pragma once

#include "net/connection.h"
#include "os/thread_pool.h"

enum { PS_READY_MAX = 64 };

/* Starts zeroed. It borrows the connections, and holds each at most once. */
struct ps_connection_batch {
    struct ps_connection *connections[PS_READY_MAX];
    size_t count;
};

/* Returns whether the batch has become full. */
bool ps_connection_batch_add(struct ps_connection_batch *batch, struct ps_connection *c);
void ps_connection_batch_remove(struct ps_connection_batch *batch, const struct ps_connection *c);

/* Calls ps_connection_flush on each. pool may be NULL. */
void ps_connection_batch_flush(struct ps_connection_batch *batch, struct ps_thread_pool *pool);

/* Calls ps_connection_read_ahead on each. */
void ps_connection_batch_read_ahead(struct ps_connection_batch *batch, struct ps_thread_pool *pool);
