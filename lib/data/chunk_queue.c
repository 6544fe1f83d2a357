#include "data/chunk_queue.h"

#include "data/chunk_encoder.h"
#include "data/record_columns.h"
#include "data/shard_writer.h"
#include "os/writeback.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    /* Each thread has two chunks, and more where they are small, so that it need not wait. */
    CHUNKS_PER_THREAD = 2,
    SIZE_PER_THREAD = 1 << 20,
    PENDING_SIZE_MAX = 64 << 20, /* so that huge records are not held once for each thread */
    KEPT_SIZE_MAX = 4 << 20,
    LIVE_RECORDS_MAX = 1024,
    LIVE_SIZE = 64 << 10,
};

struct chunk {
    struct ps_task task;
    struct ps_chunk_queue *queue;
    struct ps_chunk_builder records;
    size_t record_count, size; /* as submitted */
    struct ps_buffer packed;
    struct ps_error err;
    int result;
    bool is_encoded; /* and not yet written */
};

struct ps_chunk_queue {
    struct ps_chunk_queue_config config;
    struct ps_chunk_limits limits;
    struct ps_chunk_encoder **encoders; /* [thread_count], each made at its first use */
    uint64_t submitted_count, retired_count;
    size_t pending_size;

    pthread_mutex_t lock; /* guards the next five members, and each is_encoded */
    struct ps_shard_writer *writer;
    struct ps_writeback writeback;
    uint64_t written_count;
    struct ps_error failure;
    atomic_bool has_failed; /* once it is set, `failure` may be read without the lock */

    size_t chunk_count;
    struct chunk chunks[]; /* a ring */
};

static struct chunk *chunk_at(struct ps_chunk_queue *queue, uint64_t number)
{
    return &queue->chunks[number % queue->chunk_count];
}

static void write_chunk(struct ps_chunk_queue *queue, struct chunk *chunk)
{
    if (queue->has_failed)
        return;
    if (chunk->result == 0)
        chunk->result = ps_shard_writer_append(queue->writer, ps_buffer_span(&chunk->packed),
                                               chunk->record_count, &chunk->err);
    ps_writeback_advance(&queue->writeback, queue->config.file,
                         PS_SECTION_OVERHEAD + chunk->packed.size);
    if (chunk->result < 0) {
        queue->failure = chunk->err;
        queue->has_failed = true;
    }
}

/* A chunk is written by its own task or by that of an earlier chunk, whichever ends last. */
static void write_in_order(struct ps_chunk_queue *queue, struct chunk *chunk)
{
    pthread_mutex_lock(&queue->lock);
    chunk->is_encoded = true;
    for (; chunk_at(queue, queue->written_count)->is_encoded; queue->written_count++) {
        struct chunk *next = chunk_at(queue, queue->written_count);
        write_chunk(queue, next);
        next->is_encoded = false;
    }
    pthread_mutex_unlock(&queue->lock);
}

static void encode_chunk(struct ps_task *task, size_t thread)
{
    struct chunk *chunk = (struct chunk *)task;
    struct ps_chunk_queue *queue = chunk->queue;
    struct ps_chunk_encoder **encoder = &queue->encoders[thread];
    if (!*encoder)
        *encoder = ps_chunk_encoder_new(&chunk->err);
    chunk->packed.size = 0;
    chunk->result =
        *encoder ? ps_chunk_builder_finish(&chunk->records, *encoder, &chunk->packed, &chunk->err)
                 : -1;
    write_in_order(queue, chunk);
}

static void retire_oldest(struct ps_chunk_queue *queue)
{
    struct chunk *chunk = chunk_at(queue, queue->retired_count++);
    ps_task_queue_wait(queue->config.tasks, &chunk->task);
    queue->pending_size -= chunk->size;
    if (chunk->size > KEPT_SIZE_MAX) {
        ps_buffer_free(&chunk->packed);
        ps_chunk_builder_free(&chunk->records);
    }
}

static int check_failure(const struct ps_chunk_queue *queue, struct ps_error *err)
{
    if (!queue->has_failed)
        return 0;
    *err = queue->failure;
    return -1;
}

static int submit(struct ps_chunk_queue *queue, struct chunk *chunk, struct ps_error *err)
{
    queue->pending_size += chunk->size;
    queue->submitted_count++;
    if (chunk->records.record_count > 0)
        ps_task_queue_submit(queue->config.tasks, &chunk->task);
    else
        write_in_order(queue, chunk);
    while (queue->submitted_count - queue->retired_count == queue->chunk_count ||
           queue->pending_size > PENDING_SIZE_MAX)
        retire_oldest(queue);
    return check_failure(queue, err);
}

static int submit_if_full(struct ps_chunk_queue *queue, struct chunk *chunk, struct ps_error *err)
{
    chunk->record_count = chunk->records.record_count;
    chunk->size = chunk->records.size;
    if (chunk->record_count < queue->limits.record_count && chunk->size < queue->limits.size)
        return 0;
    return submit(queue, chunk, err);
}

struct ps_chunk_queue *ps_chunk_queue_open(struct ps_chunk_queue_config config,
                                           struct ps_error *err)
{
    struct ps_chunk_limits limits = ps_chunk_limits(config.schema);
    if (config.is_live)
        limits = (struct ps_chunk_limits){LIVE_RECORDS_MAX, LIVE_SIZE};
    size_t share = PS_MAX(SIZE_PER_THREAD / limits.size, CHUNKS_PER_THREAD);
    size_t count = config.thread_count == 1 ? 1 : share * config.thread_count;
    struct ps_chunk_queue *queue =
        ps_allocate(1, sizeof *queue + count * sizeof(struct chunk), err);
    if (!queue)
        return NULL;
    queue->encoders = ps_allocate(config.thread_count, sizeof(struct ps_chunk_encoder *), err);
    if (queue->encoders)
        queue->writer = ps_shard_writer_open(config.file, config.schema, err);
    if (!queue->writer) {
        free(queue->encoders);
        free(queue);
        return NULL;
    }
    pthread_mutex_init(&queue->lock, NULL);
    queue->config = config;
    queue->limits = limits;
    queue->chunk_count = count;
    for (size_t i = 0; i < count; i++)
        queue->chunks[i] = (struct chunk){
            .task.run = encode_chunk, .queue = queue, .records.schema = config.schema};
    return queue;
}

int ps_chunk_queue_add(struct ps_chunk_queue *queue, const struct ps_span *values,
                       struct ps_error *err)
{
    struct chunk *chunk = chunk_at(queue, queue->submitted_count);
    if (ps_chunk_builder_add(&chunk->records, values, err) < 0)
        return -1;
    return submit_if_full(queue, chunk, err);
}

/* Where the chunk would end if it took the records one by one, from `first` on. */
static size_t find_chunk_end(const struct ps_chunk_queue *queue,
                             const struct ps_chunk_builder *chunk,
                             const struct ps_chunk_builder *records, size_t first)
{
    size_t low = first + 1;
    size_t high =
        PS_MIN(records->record_count, first + queue->limits.record_count - chunk->record_count);
    size_t full_size = ps_record_columns_size(records, first) + queue->limits.size - chunk->size;
    if (ps_record_columns_size(records, high) < full_size)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ps_record_columns_size(records, middle) < full_size)
            low = middle + 1;
        else
            high = middle;
    }
    return high;
}

int ps_chunk_queue_add_all(struct ps_chunk_queue *queue, const struct ps_chunk_builder *records,
                           struct ps_error *err)
{
    for (size_t first = 0, end; first < records->record_count; first = end) {
        struct chunk *chunk = chunk_at(queue, queue->submitted_count);
        end = find_chunk_end(queue, &chunk->records, records, first);
        if (ps_record_columns_append(&chunk->records, records, first, end, err) < 0 ||
            submit_if_full(queue, chunk, err) < 0)
            return -1;
    }
    return 0;
}

int ps_chunk_queue_add_packed(struct ps_chunk_queue *queue, struct ps_span packed,
                              size_t record_count, struct ps_error *err)
{
    struct chunk *chunk = chunk_at(queue, queue->submitted_count);
    if (chunk->records.record_count > 0 && submit(queue, chunk, err) < 0)
        return -1;
    chunk = chunk_at(queue, queue->submitted_count);
    chunk->packed.size = 0;
    ps_put_bytes(&chunk->packed, packed.data, packed.size);
    chunk->record_count = record_count;
    chunk->size = packed.size;
    chunk->result = ps_buffer_check(&chunk->packed, &chunk->err);
    return submit(queue, chunk, err);
}

int ps_chunk_queue_close(struct ps_chunk_queue *queue, int result, struct ps_error *err)
{
    /* Run here, the last chunk spares a small import the start of a thread. */
    struct chunk *last = chunk_at(queue, queue->submitted_count);
    if (result == 0 && last->records.record_count > 0)
        encode_chunk(&last->task, 0);
    while (queue->retired_count < queue->submitted_count)
        retire_oldest(queue);
    /* A chunk's failure comes before any failure of the records after it. */
    if (check_failure(queue, err) < 0)
        result = -1;
    result = ps_shard_writer_close(queue->writer, result, err);
    for (size_t i = 0; i < queue->chunk_count; i++) {
        ps_chunk_builder_free(&queue->chunks[i].records);
        ps_buffer_free(&queue->chunks[i].packed);
    }
    for (size_t i = 0; i < queue->config.thread_count; i++)
        ps_chunk_encoder_free(queue->encoders[i]);
    pthread_mutex_destroy(&queue->lock);
    free(queue->encoders);
    free(queue);
    return result;
}
