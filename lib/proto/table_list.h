/* The embedding tables that one LOOKUP or PUSH_ROWS is about, which all take its keys.
 *
 * A model often looks the same keys up in several tables, such as DeepFM's vectors and biases.
 * The keys then cross the wire once, and the server hashes them once. */
#pragma once

#include "tensor/param_layout.h"

enum { PS_FOLLOWERS_MAX = 64 };

struct ps_table_list {
    size_t count; /* 0 if the list is not valid */
    size_t width; /* of all the tables together, at most PS_TABLE_WIDTH_MAX */
    uint16_t tables[1 + PS_FOLLOWERS_MAX];
};

/* Lists the leader, and table leader + 1 + i for each bit i of `followers`. */
struct ps_table_list ps_table_list_of(const struct ps_layout *layout, uint64_t leader,
                                      uint64_t followers);

static inline uint64_t ps_follower_bit(size_t leader, size_t follower)
{
    return UINT64_C(1) << (follower - leader - 1);
}
