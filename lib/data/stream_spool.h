/* An on-disk log of a live stream's chunks, kept for as long as a rollback or a resume may need
 * them.
 *
 * A folder holds segments, each named by its first record's number. They are raw data, so only
 * their owner may read them. One thread may append while another reads and a third prunes. */
#pragma once

#include "data/chunk.h"
#include "os/dirfd_path.h"

struct ps_spool;

struct ps_spool_state {
    uint64_t record_count; /* since the stream's start */
    size_t record_size;    /* a recent mean */
    bool has_ended;        /* until the next append */
};

/* Recovers what the folder holds, and drops a chunk that a crash has truncated. It fails if any
 * records from `position` on are known to be lost. The schema is borrowed. */
PS_MUST_CHECK struct ps_spool *ps_spool_open(struct ps_dirfd_path folder,
                                             const struct ps_schema *schema, uint64_t position,
                                             struct ps_error *err);
void ps_spool_close(struct ps_spool *spool);

struct ps_spool_state ps_spool_get_state(struct ps_spool *spool);

PS_MUST_CHECK int ps_spool_append(struct ps_spool *spool, struct ps_span packed,
                                  size_t record_count, struct ps_error *err);

/* Records that the stream has ended for now, and its length. */
PS_MUST_CHECK int ps_spool_end(struct ps_spool *spool, struct ps_error *err);

/* Gives a u32 count and a chunk with those records, of which there are fewer only
 * at the stream's end. The bytes are valid until the next call. */
PS_MUST_CHECK int ps_spool_read(struct ps_spool *spool, uint64_t first, size_t count,
                                struct ps_span *bytes, struct ps_error *err);

/* Removes the segments that lie wholly before that record. */
void ps_spool_prune(struct ps_spool *spool, uint64_t position);
