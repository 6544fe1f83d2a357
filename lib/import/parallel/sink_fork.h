/* A private copy of the sink, into which another thread reads one block of the input.
 *
 * A fork is speculative. It assumes that its block teaches the sink nothing but counts, labels and
 * encoded records, and that nothing in the block needs a message. If so, joining it gives exactly
 * what reading the block into the sink would have given. If not, the join is refused, and the
 * caller reads the block into the sink itself. So every inference, warning and error comes from one
 * thread, in the order of the input.
 *
 * A fork shares the sink's tables. It stays valid while the sink changes only by joins. All
 * functions but ps_sink_fork_end belong to the sink's thread. */
#pragma once

#include "import/sink/record_sink.h"

struct ps_sink_fork;

/* Whether the sink has finished the set-up that it does at a record, and is of a size to copy. */
bool ps_sink_may_fork(const struct ps_sink *sink);

/* Returns NULL if memory runs out. */
PS_MUST_CHECK struct ps_sink_fork *ps_sink_fork_new(struct ps_sink *parent);
void ps_sink_fork_free(struct ps_sink_fork *fork);

/* Prepares a new or a joined fork for a block, and returns the sink that takes the records. */
struct ps_sink *ps_sink_fork_begin(struct ps_sink_fork *fork);

/* Follows the block's last record. Returns false if the block has failed. */
PS_MUST_CHECK bool ps_sink_fork_end(struct ps_sink_fork *fork);

/* Both are for a fork whose block is the next in the input. A failure is the parent's error. */
bool ps_sink_fork_may_join(const struct ps_sink_fork *fork);
PS_MUST_CHECK int ps_sink_fork_join(struct ps_sink_fork *fork);
