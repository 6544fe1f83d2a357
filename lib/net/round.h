/* Links whose sealing, opening and system calls several threads share. Private to the loop. */
#pragma once

#include "net/link.h"
#include "os/pool.h"

enum { PS_ROUND_LINKS_MAX = 64 };

/* Starts zeroed. A link is in it once at most. */
struct ps_round {
    struct ps_link *links[PS_ROUND_LINKS_MAX];
    size_t count;
};

/* Returns whether it is full now. */
bool ps_round_add(struct ps_round *round, struct ps_link *link);
void ps_round_remove(struct ps_round *round, const struct ps_link *link);

/* Calls ps_link_flush on each. pool may be NULL. */
void ps_round_flush(struct ps_round *round, struct ps_pool *pool);

/* Calls ps_link_ripen on each. */
void ps_round_ripen(struct ps_round *round, struct ps_pool *pool);
