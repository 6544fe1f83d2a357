/* Chooses the micro-batches of a sync lease.
 *
 * A block is a subtree of the step's sum (dense/gradient_sum.h), which its worker adds up and
 * pushes as one gradient. A larger block saves more pushes, but cannot be shared out any more. So a
 * worker gets no more than it would compute if the rest of the step were leased batch by batch. */
#pragma once

#include "coordinator/membership.h"

/* Returns open batches for an idle worker: a block, at or after `batch` if possible, or else just
 * that batch. */
struct ps_slice ps_batch_blocks_choose(const struct ps_coordinator *c,
                                       const struct ps_cluster_member *worker, uint64_t batch);

/* How many batches a lease usually has at most. */
uint64_t ps_batch_blocks_usual_count(const struct ps_coordinator *c);
