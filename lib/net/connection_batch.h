/* Links whose sealing, opening and system calls several threads share. Private to the loop. */
#pragma once

#include "net/connection.h"
#include "os/pool.h"

enum { PS_READY_MAX = 64 };

/* Starts zeroed. A link is in it once at most. */
struct ps_connection_batch {
    struct ps_connection *links[PS_READY_MAX];
    size_t count;
};

/* Returns whether it is full now. */
bool ps_connection_batch_add(struct ps_connection_batch *round, struct ps_connection *link);
void ps_connection_batch_remove(struct ps_connection_batch *round,
                                const struct ps_connection *link);

/* Calls ps_connection_flush on each. pool may be NULL. */
void ps_connection_batch_flush(struct ps_connection_batch *round, struct ps_pool *pool);

/* Calls ps_connection_read_ahead on each. */
void ps_connection_batch_read_ahead(struct ps_connection_batch *round, struct ps_pool *pool);
