#include "runtime/server/checkpoint_service.h"

#include "checkpoint/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum { PIECE_SIZE = 1 << 20 };

void ps_checkpoint_service_note(struct ps_checkpoint_service *s, const struct ps_job_event *event)
{
    if (event->kind == PS_EVENT_RUNNING || event->kind == PS_EVENT_CHECKPOINT)
        s->saved_version = event->version;
    if (event->kind == PS_EVENT_RUNNING || event->kind == PS_EVENT_STEP)
        s->version = event->version;
    if (event->kind == PS_EVENT_RUNNING)
        s->start_count++;
}

static void fill_pipe(void *context)
{
    struct ps_checkpoint_download *d = context;
    sigset_t broken; /* closing the pipe's read end is how this thread is stopped */
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken, NULL);
    ps_thread_lower_priority();
    struct ps_checkpoint *checkpoint = ps_checkpoint_open_newest(d->run, &d->failure);
    d->has_failed = !checkpoint || ps_checkpoint_copy(checkpoint, &d->write_end, &d->failure) < 0;
    ps_checkpoint_close(checkpoint);
    ps_file_close(&d->write_end);
}

static int begin_stream(struct ps_checkpoint_download *d, struct ps_dirfd_path run,
                        struct ps_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return ps_fail_errno(err, "server 0 cannot make a pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETPIPE_SZ, PIECE_SIZE); /* a smaller one only takes more requests */
    d->run = run;
    d->read_end = (struct ps_file){ends[0], "a pipe"};
    d->write_end = (struct ps_file){ends[1], "a pipe"};
    return ps_thread_start(&d->thread, fill_pipe, d, err);
}

static void end_download(struct ps_checkpoint_download *d)
{
    ps_file_close(&d->read_end);
    ps_thread_join(&d->thread);
    ps_file_close(&d->write_end);
    d->is_open = false;
}

static struct ps_checkpoint_download *find_download(struct ps_checkpoint_service *s, ps_peer peer)
{
    for (struct ps_checkpoint_download *d = s->downloads; d < s->downloads + PS_DOWNLOADS_MAX; d++)
        if (d->is_open && d->peer == peer)
            return d;
    return NULL;
}

/* The peer's download, which is begun if it has none. */
static struct ps_checkpoint_download *get_download(struct ps_checkpoint_service *s, ps_peer peer)
{
    struct ps_checkpoint_download *d = find_download(s, peer);
    for (size_t i = 0; !d && i < PS_DOWNLOADS_MAX; i++) {
        if (s->downloads[i].is_open)
            continue;
        d = &s->downloads[i];
        *d = (struct ps_checkpoint_download){
            .is_open = true, .peer = peer, .read_end = PS_FILE_CLOSED, .write_end = PS_FILE_CLOSED};
    }
    return d;
}

/* A recovery goes back to an older version, and forgets that a save was asked for. */
static enum ps_checkpoint_delay await_save(struct ps_checkpoint_service *s,
                                           struct ps_checkpoint_download *d)
{
    uint64_t start = s->start_count, version = s->version;
    if (start == 0 || version == 0)
        return PS_DELAY_UNTRAINED;
    if (d->start != start) {
        d->start = start;
        d->version = version;
        s->wants_save = true;
        ps_loop_wake(s->coordinator_loop);
    }
    return s->saved_version >= d->version ? PS_DELAY_READING : PS_DELAY_SAVING;
}

static int next_reply(struct ps_checkpoint_service *s, struct ps_checkpoint_download *d,
                      struct ps_message *reply, struct ps_error *err)
{
    *reply = (struct ps_message){PS_MSG_NOT_YET, .not_yet.delay = PS_DELAY_READING};
    if (d->read_end.descriptor < 0) {
        reply->not_yet.delay = await_save(s, d);
        return reply->not_yet.delay == PS_DELAY_READING ? begin_stream(d, s->run, err) : 0;
    }
    s->piece.size = 0;
    if (!ps_buffer_extend(&s->piece, PIECE_SIZE))
        return ps_fail(err, "server 0 is out of memory");
    ssize_t size = read(d->read_end.descriptor, s->piece.data, PIECE_SIZE);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : ps_fail_errno(err, "cannot read a pipe");
    if (size == 0 && d->has_failed) {
        *err = d->failure;
        return -1;
    }
    if (size == 0)
        end_download(d);
    d->size += (uint64_t)size;
    *reply = (struct ps_message){PS_MSG_DATA, .body = {s->piece.data, (size_t)size}};
    return 0;
}

int ps_checkpoint_service_answer(void *service, const struct ps_input *request,
                                 struct ps_message *reply, struct ps_error *err)
{
    if (request->message.type == PS_MSG_DECLARE) {
        *reply = (struct ps_message){PS_MSG_DECLARE_ACK, .declare_ack.status = PS_DECLARE_DONE};
        return 1;
    }
    if (request->message.type != PS_MSG_FETCH_CHECKPOINT)
        return 0;
    struct ps_checkpoint_download *d = get_download(service, request->peer);
    if (!d)
        return ps_fail(err, "%d pulls are under way, which is the limit", PS_DOWNLOADS_MAX);
    uint64_t offset = request->message.fetch_checkpoint.offset;
    if (offset != d->size)
        return ps_fail(err, "a pull cannot go on from byte %ju", (uintmax_t)offset);
    return next_reply(service, d, reply, err) < 0 ? -1 : 1;
}

void ps_checkpoint_service_forget(void *service, ps_peer peer)
{
    struct ps_checkpoint_download *d = find_download(service, peer);
    if (d)
        end_download(d);
}

void ps_checkpoint_service_free(struct ps_checkpoint_service *s)
{
    for (struct ps_checkpoint_download *d = s->downloads; d < s->downloads + PS_DOWNLOADS_MAX; d++)
        if (d->is_open)
            end_download(d);
    ps_buffer_free(&s->piece);
}
