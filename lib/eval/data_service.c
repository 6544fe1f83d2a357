#include "eval/data_service.h"

#include "os/thread.h"

#include <stdlib.h>
#include <sys/queue.h>

enum { PIECE_SIZE = 4 << 20 };

struct offer {
    LIST_ENTRY(offer) link;
    uint64_t number;
    struct ps_checkpoint *checkpoint;

    pthread_mutex_t in_use;
    struct ps_file stream; /* written when it is first asked for */
    bool has_failed;
    struct ps_error failure;
};

struct ps_depot {
    struct ps_tcp_port wire;
    struct ps_dataset *data;
    uint64_t digest;
    struct ps_thread thread;
    atomic_bool is_closing;
    struct ps_buffer piece;

    pthread_mutex_t lock;
    LIST_HEAD(, offer) offers;
};

static int read_piece(struct ps_depot *d, struct offer *o, uint64_t offset, struct ps_error *err)
{
    if (o->stream.descriptor < 0 && !o->has_failed)
        o->has_failed = ps_file_open_scratch(&o->stream, &o->failure) < 0 ||
                        ps_checkpoint_copy(o->checkpoint, &o->stream, &o->failure) < 0;
    if (o->has_failed) {
        *err = o->failure;
        return -1;
    }
    uint64_t size = (uint64_t)ps_file_size(&o->stream);
    size_t count = PS_MIN(size - PS_MIN(offset, size), PIECE_SIZE);
    d->piece.size = 0;
    ps_buffer_extend(&d->piece, count);
    return ps_buffer_check(&d->piece, err) < 0
               ? -1
               : ps_file_read_at(&o->stream, d->piece.data, count, offset, err);
}

static int look_up(struct ps_depot *d, const struct ps_message *m, struct ps_span *bytes,
                   struct ps_error *err)
{
    if (m->type == PS_MSG_FETCH_CHUNK && m->fetch_chunk.catalog_digest == d->digest &&
        m->fetch_chunk.chunk < ps_dataset_catalog(d->data)->chunk_count)
        return ps_dataset_read(d->data, m->fetch_chunk.chunk, bytes, err);
    pthread_mutex_lock(&d->lock);
    struct offer *o = m->type == PS_MSG_FETCH_CANDIDATE ? LIST_FIRST(&d->offers) : NULL;
    while (o && o->number != m->fetch_candidate.checkpoint_id)
        o = LIST_NEXT(o, link);
    if (o)
        pthread_mutex_lock(&o->in_use);
    pthread_mutex_unlock(&d->lock);
    if (!o)
        return ps_fail(err, "ps-eval no longer has what was asked for");
    int result = read_piece(d, o, m->fetch_candidate.offset, err);
    pthread_mutex_unlock(&o->in_use);
    *bytes = ps_buffer_span(&d->piece);
    return result;
}

static void run(void *context)
{
    struct ps_depot *d = context;
    const struct ps_port *port = &d->wire.port;
    for (struct ps_input input; !d->is_closing;) {
        struct ps_span bytes;
        struct ps_error err;
        if (ps_tcp_port_next(&d->wire, &input) != PS_WIRE_INPUT || input.kind != PS_INPUT_MESSAGE)
            continue;
        if (input.message.type != PS_MSG_FETCH_CHUNK &&
            input.message.type != PS_MSG_FETCH_CANDIDATE)
            ps_port_close(port, input.peer);
        else if (look_up(d, &input.message, &bytes, &err) < 0)
            ps_port_refuse_fetch(port, input.peer, &err);
        else
            ps_port_send(port, input.peer, (struct ps_message){PS_MSG_DATA, .body = bytes});
    }
}

struct ps_depot *ps_depot_new(struct ps_role_process *station, const struct ps_key *key,
                              struct ps_dataset *data, struct ps_error *err)
{
    struct ps_depot *d = ps_allocate(1, sizeof *d, err);
    if (!d)
        return NULL;
    d->data = data;
    d->digest = ps_catalog_digest(ps_dataset_catalog(data));
    pthread_mutex_init(&d->lock, NULL);
    if (ps_tcp_port_open(&d->wire, key, err) < 0 || ps_thread_start(&d->thread, run, d, err) < 0) {
        ps_depot_free(d);
        return NULL;
    }
    ps_loop_forward(station->wire.loop, PS_SERVICE_DATA, d->wire.loop);
    return d;
}

void ps_depot_stop(struct ps_depot *d)
{
    if (!d)
        return;
    d->is_closing = true;
    ps_loop_wake(d->wire.loop);
    ps_thread_join(&d->thread);
}

/* It is in no list, but may still be in use. */
static void free_offer(struct offer *o)
{
    pthread_mutex_lock(&o->in_use);
    pthread_mutex_unlock(&o->in_use);
    pthread_mutex_destroy(&o->in_use);
    ps_file_close(&o->stream);
    free(o);
}

void ps_depot_free(struct ps_depot *d)
{
    if (!d)
        return;
    for (struct offer *o = LIST_FIRST(&d->offers), *next; o; o = next) {
        next = LIST_NEXT(o, link);
        free_offer(o);
    }
    ps_tcp_port_close(&d->wire);
    ps_buffer_free(&d->piece);
    pthread_mutex_destroy(&d->lock);
    free(d);
}

int ps_depot_offer(struct ps_depot *d, struct ps_checkpoint *checkpoint, uint64_t *number,
                   struct ps_error *err)
{
    struct offer *o = ps_allocate(1, sizeof *o, err);
    if (!o)
        return -1;
    *number = o->number = ps_unique_number();
    o->checkpoint = checkpoint;
    o->stream = PS_FILE_CLOSED;
    pthread_mutex_init(&o->in_use, NULL);
    pthread_mutex_lock(&d->lock);
    LIST_INSERT_HEAD(&d->offers, o, link);
    pthread_mutex_unlock(&d->lock);
    return 0;
}

void ps_depot_withdraw(struct ps_depot *d, const struct ps_checkpoint *checkpoint)
{
    pthread_mutex_lock(&d->lock);
    struct offer *o = LIST_FIRST(&d->offers);
    while (o && o->checkpoint != checkpoint)
        o = LIST_NEXT(o, link);
    if (o)
        LIST_REMOVE(o, link);
    pthread_mutex_unlock(&d->lock);
    if (o)
        free_offer(o);
}
