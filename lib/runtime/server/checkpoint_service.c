#include "runtime/server/checkpoint_service.h"

#include "checkpoint/checkpoint.h"
#include "rpc/checkpoint_pull.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum { PIECE_SIZE = 1 << 20 };

void ps_checkpoint_service_note(struct ps_checkpoint_service *h, const struct ps_event *event)
{
    if (event->kind == PS_EVENT_RUNNING || event->kind == PS_EVENT_CHECKPOINT)
        h->saved_version = event->version;
    if (event->kind == PS_EVENT_RUNNING || event->kind == PS_EVENT_STEP)
        h->version = event->version;
    if (event->kind == PS_EVENT_RUNNING)
        h->start_count++;
}

void ps_checkpoint_service_steer(struct ps_checkpoint_service *h,
                                 struct ps_coordinator *coordinator)
{
    if (atomic_exchange(&h->wants_save, false))
        ps_coordinator_ask_checkpoint(coordinator);
}

static void fill_pipe(void *context)
{
    struct ps_pull *p = context;
    sigset_t broken; /* closing the spout is how this thread is stopped */
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken, NULL);
    ps_thread_stand_back();
    struct ps_checkpoint *checkpoint = ps_checkpoint_open_newest(p->run, &p->failure);
    p->has_failed = !checkpoint || ps_checkpoint_copy(checkpoint, &p->inlet, &p->failure) < 0;
    ps_checkpoint_close(checkpoint);
    ps_file_close(&p->inlet);
}

static int begin_stream(struct ps_pull *p, struct ps_location run, struct ps_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return ps_fail_errno(err, "server 0 cannot make a pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETPIPE_SZ, PIECE_SIZE); /* a smaller one only takes more requests */
    p->run = run;
    p->spout = (struct ps_file){ends[0], "a pipe"};
    p->inlet = (struct ps_file){ends[1], "a pipe"};
    return ps_thread_start(&p->thread, fill_pipe, p, err);
}

static void end_pull(struct ps_pull *p)
{
    ps_file_close(&p->spout);
    ps_thread_join(&p->thread);
    ps_file_close(&p->inlet);
    p->is_open = false;
}

static struct ps_pull *pull_of(struct ps_checkpoint_service *h, ps_peer peer)
{
    for (struct ps_pull *p = h->pulls; p < h->pulls + PS_PULLS_MAX; p++)
        if (p->is_open && p->peer == peer)
            return p;
    return NULL;
}

static struct ps_pull *open_pull(struct ps_checkpoint_service *h, ps_peer peer,
                                 struct ps_error *err)
{
    for (struct ps_pull *p = h->pulls; p < h->pulls + PS_PULLS_MAX; p++) {
        if (!p->is_open) {
            *p = (struct ps_pull){true, peer, .spout = PS_FILE_CLOSED, .inlet = PS_FILE_CLOSED};
            return p;
        }
    }
    ps_error_set(err, PS_ERROR_FAILED, "%d pulls are under way, which is the limit", PS_PULLS_MAX);
    return NULL;
}

/* A recovery goes back to an older version, and forgets that a save was asked for. */
static enum ps_checkpoint_delay await_save(struct ps_checkpoint_service *h, struct ps_pull *p,
                                           struct ps_loop *coordinator)
{
    uint64_t start = h->start_count, version = h->version;
    if (start == 0 || version == 0)
        return PS_DELAY_UNTRAINED;
    if (p->start != start) {
        p->start = start;
        p->version = version;
        h->wants_save = true;
        ps_loop_wake(coordinator);
    }
    return h->saved_version >= p->version ? PS_DELAY_READING : PS_DELAY_SAVING;
}

static int next_reply(struct ps_checkpoint_service *h, struct ps_pull *p,
                      struct ps_loop *coordinator, struct ps_message *reply, struct ps_error *err)
{
    bool has_begun = p->spout.descriptor >= 0;
    *reply = (struct ps_message){PS_MSG_NOT_YET,
                                 .not_yet.delay =
                                     has_begun ? PS_DELAY_READING : await_save(h, p, coordinator)};
    if (!has_begun)
        return reply->not_yet.delay == PS_DELAY_READING ? begin_stream(p, h->run, err) : 0;
    h->piece.size = 0;
    if (!ps_buffer_extend(&h->piece, PIECE_SIZE))
        return ps_fail(err, "server 0 is out of memory");
    ssize_t size = read(p->spout.descriptor, h->piece.data, PIECE_SIZE);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : ps_fail_errno(err, "cannot read a pipe");
    if (size == 0 && p->has_failed) {
        *err = p->failure;
        return -1;
    }
    p->size += (uint64_t)size;
    *reply = (struct ps_message){PS_MSG_DATA, .body = {h->piece.data, (size_t)size}};
    return 0;
}

void ps_checkpoint_service_answer(struct ps_checkpoint_service *h, const struct ps_port *port,
                                  const struct ps_input *request, struct ps_loop *coordinator)
{
    struct ps_error err;
    struct ps_message reply;
    struct ps_pull *p = pull_of(h, request->peer);
    p = p ? p : open_pull(h, request->peer, &err);
    int result = !p ? -1
                 : request->message.fetch_checkpoint.offset != p->size
                     ? ps_fail(&err, "a pull cannot go on from byte %ju",
                               (uintmax_t)request->message.fetch_checkpoint.offset)
                     : next_reply(h, p, coordinator, &reply, &err);
    if (result < 0)
        reply = ps_refusal(err.text);
    ps_port_send(port, request->peer, reply);
    if (reply.type != PS_MSG_NOT_YET && reply.body.size == 0)
        ps_checkpoint_service_forget(h, request->peer);
}

void ps_checkpoint_service_forget(struct ps_checkpoint_service *h, ps_peer peer)
{
    struct ps_pull *p = pull_of(h, peer);
    if (p)
        end_pull(p);
}

void ps_checkpoint_service_free(struct ps_checkpoint_service *h)
{
    for (struct ps_pull *p = h->pulls; p < h->pulls + PS_PULLS_MAX; p++)
        if (p->is_open)
            end_pull(p);
    ps_buffer_free(&h->piece);
}
