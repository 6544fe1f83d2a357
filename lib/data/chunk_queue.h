/* Writes a shard whose chunks are encoded on all threads of a task queue.
 *
 * Where a chunk ends depends only on the records, and chunks are written in order, so the bytes do
 * not depend on the threads or on how the records arrive. A full chunk goes out without a further
 * call, so it never waits for a slow input. Only the task queue's owner calls these functions. */
#pragma once

#include "data/chunk_builder.h"
#include "os/task_queue.h"

struct ps_chunk_queue;

/* The pointers are borrowed. */
struct ps_chunk_queue_config {
    const struct ps_file *file;
    const struct ps_schema *schema;
    struct ps_task_queue *tasks;
    size_t thread_count; /* of `tasks` */
    bool is_live;        /* a reader may be waiting for the records, so chunks are small */
};

PS_MUST_CHECK struct ps_chunk_queue *ps_chunk_queue_open(struct ps_chunk_queue_config config,
                                                         struct ps_error *err);

/* Both may report the failure of an earlier chunk. `values` is as for ps_chunk_builder_add. */
PS_MUST_CHECK int ps_chunk_queue_add(struct ps_chunk_queue *queue, const struct ps_span *values,
                                     struct ps_error *err);
PS_MUST_CHECK int ps_chunk_queue_add_all(struct ps_chunk_queue *queue,
                                         const struct ps_chunk_builder *records,
                                         struct ps_error *err);

/* Appends a chunk that is encoded already. The records before it end their chunk, full or not. */
PS_MUST_CHECK int ps_chunk_queue_add_packed(struct ps_chunk_queue *queue, struct ps_span packed,
                                            size_t record_count, struct ps_error *err);

/* Completes the shard if result is 0, and frees the queue. Returns the outcome of both. */
PS_MUST_CHECK int ps_chunk_queue_close(struct ps_chunk_queue *queue, int result,
                                       struct ps_error *err);
