#include "eval/checkpoint_sender.h"

#include <stdlib.h>

enum { PIECE_SIZE = 4 << 20 };

struct ps_sent_checkpoint {
    LIST_ENTRY(ps_sent_checkpoint) link;
    uint64_t id;
    struct ps_checkpoint *checkpoint;

    /* Apart from the list's lock, so that a long copy does not block the main thread. */
    pthread_mutex_t in_use;
    struct ps_file stream;
    bool has_failed;
    struct ps_error failure;
};

static int read_piece(struct ps_buffer *piece, struct ps_sent_checkpoint *c, uint64_t offset,
                      struct ps_error *err)
{
    if (c->stream.descriptor < 0 && !c->has_failed)
        c->has_failed = ps_file_open_temporary(&c->stream, &c->failure) < 0 ||
                        ps_checkpoint_copy(c->checkpoint, &c->stream, &c->failure) < 0;
    if (c->has_failed) {
        *err = c->failure;
        return -1;
    }
    uint64_t size = (uint64_t)ps_file_size(&c->stream);
    size_t count = PS_MIN(size - PS_MIN(offset, size), PIECE_SIZE);
    piece->size = 0;
    ps_buffer_extend(piece, count);
    if (ps_buffer_check(piece, err) < 0)
        return -1;
    return ps_file_read_at(&c->stream, piece->data, count, offset, err);
}

int ps_checkpoint_sender_answer(void *sender, const struct ps_input *request,
                                struct ps_message *reply, struct ps_error *err)
{
    struct ps_checkpoint_sender *s = sender;
    const struct ps_msg_fetch_candidate *fetch = &request->message.fetch_candidate;
    if (request->message.type != PS_MSG_FETCH_CANDIDATE)
        return 0;
    pthread_mutex_lock(&s->lock);
    struct ps_sent_checkpoint *c = LIST_FIRST(&s->checkpoints);
    while (c && c->id != fetch->checkpoint_id)
        c = LIST_NEXT(c, link);
    if (c)
        pthread_mutex_lock(&c->in_use);
    pthread_mutex_unlock(&s->lock);
    if (!c)
        return ps_fail(err, "ps-eval has already closed that checkpoint");
    int result = read_piece(&s->piece, c, fetch->offset, err);
    pthread_mutex_unlock(&c->in_use);
    reply->body = ps_buffer_span(&s->piece);
    return result < 0 ? -1 : 1;
}

int ps_checkpoint_sender_add(struct ps_checkpoint_sender *s, struct ps_checkpoint *checkpoint,
                             uint64_t id, struct ps_error *err)
{
    struct ps_sent_checkpoint *c = ps_allocate(1, sizeof *c, err);
    if (!c)
        return -1;
    *c = (struct ps_sent_checkpoint){.id = id, .checkpoint = checkpoint, .stream = PS_FILE_CLOSED};
    pthread_mutex_init(&c->in_use, NULL);
    pthread_mutex_lock(&s->lock);
    LIST_INSERT_HEAD(&s->checkpoints, c, link);
    pthread_mutex_unlock(&s->lock);
    return 0;
}

void ps_checkpoint_sender_remove(struct ps_checkpoint_sender *s,
                                 const struct ps_checkpoint *checkpoint)
{
    pthread_mutex_lock(&s->lock);
    struct ps_sent_checkpoint *c = LIST_FIRST(&s->checkpoints);
    while (c && c->checkpoint != checkpoint)
        c = LIST_NEXT(c, link);
    if (c)
        LIST_REMOVE(c, link);
    pthread_mutex_unlock(&s->lock);
    if (!c)
        return;
    pthread_mutex_lock(&c->in_use); /* waits for a read that is under way */
    pthread_mutex_unlock(&c->in_use);
    pthread_mutex_destroy(&c->in_use);
    ps_file_close(&c->stream);
    free(c);
}

void ps_checkpoint_sender_close(struct ps_checkpoint_sender *s)
{
    while (!LIST_EMPTY(&s->checkpoints))
        ps_checkpoint_sender_remove(s, LIST_FIRST(&s->checkpoints)->checkpoint);
    ps_buffer_free(&s->piece);
    pthread_mutex_destroy(&s->lock);
}
