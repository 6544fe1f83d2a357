/* Streams, and the order in which their work runs.
 *
 *   lazy    Nothing runs until the host waits for it, and then the newest first.
 *   eager   All runs at once, before the host has gone on.
 *   a seed  Some of it runs at any call, from any stream.
 *
 * A program that orders its work properly gives the same bits under all of them. */
#include "standin.h"

#include <stdlib.h>

struct task {
    struct task *next;
    uint64_t serial;
    struct work *work;      /* or NULL, to wait until */
    struct stream *awaited; /* has done */
    uint64_t awaited_count; /* tasks */
};

static struct stream *busy;
static uint64_t task_count;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *handle, unsigned flags)
{
    ENTER();
    read_settings();
    INSIST(flags == cudaStreamDefault || flags == cudaStreamNonBlocking, "unknown flags");
    cudaError_t error = runtime_trouble();
    if (error == cudaSuccess)
        *handle = object_new(STREAM, sizeof(struct stream));
    return error;
}

cudaError_t cudaStreamDestroy(cudaStream_t handle)
{
    ENTER();
    struct stream *stream = object_find(STREAM, handle);
    INSIST(!stream->capture, "the stream is being captured");
    object_end(stream);
    return cudaSuccess;
}

struct stream *stream_find_here(cudaStream_t handle)
{
    INSIST(handle, "the default stream neither overlaps others nor can be captured");
    return object_find_here(STREAM, handle);
}

static void append(struct stream *stream, struct task value)
{
    struct task *task = zeroed(1, sizeof *task);
    *task = value;
    task->serial = task_count++;
    if (stream->first) {
        stream->last->next = task;
    } else {
        stream->first = task;
        stream->next_busy = busy;
        busy = hold(stream);
    }
    stream->last = task;
    stream->queued_count++;
}

void stream_append(struct stream *stream, struct work *work)
{
    append(stream, (struct task){.work = hold(work)});
}

void stream_submit(struct stream *stream, struct work *work)
{
    if (stream->capture)
        capture_add(stream->capture, work);
    else
        stream_append(stream, work);
    let_go(work);
}

void stream_await(struct stream *stream, struct stream *other, uint64_t count)
{
    append(stream, (struct task){.awaited = hold(other), .awaited_count = count});
}

static void drop_first(struct stream *stream)
{
    struct task *task = stream->first;
    stream->first = task->next;
    stream->done_count++;
    let_go(task->work);
    let_go(task->awaited);
    free(task);
    if (stream->first)
        return;
    struct stream **link = &busy;
    while (*link != stream)
        link = &(*link)->next_busy;
    *link = stream->next_busy;
    let_go(stream);
}

static bool is_ready(const struct task *task)
{
    if (!task->work)
        return task->awaited->done_count >= task->awaited_count;
    for (size_t i = 0; i < task->work->party_count; i++)
        if (sums_are_stuck() || task->work->parties[i]->first->work != task->work)
            return false;
    return true;
}

static void run_first(struct stream *stream)
{
    struct work *work = stream->first->work;
    if (work) {
        unsigned devices = 1U << stream->object.device;
        for (size_t i = 0; i < work->party_count; i++)
            devices |= 1U << work->parties[i]->object.device;
        for (size_t i = 0; i < work->need_count; i++)
            INSIST(work->needs[i]->is_alive, "the work of %s runs after the end of its %s",
                   work->call, name_of(work->needs[i]->kind));
        expose(devices);
        if (!is_lost(stream->object.device) && !settings.drops_work)
            work->run(work);
        for (size_t i = 0; i < work->party_count; i++)
            if (work->parties[i] != stream)
                drop_first(work->parties[i]);
    }
    drop_first(stream);
}

static struct stream *choose(void)
{
    struct stream *chosen = NULL;
    uint64_t best = 0;
    for (struct stream *s = busy; s; s = s->next_busy) {
        if ((settings.schedule == LAZY && s->done_count >= s->needed_count) || !is_ready(s->first))
            continue;
        uint64_t rank = settings.schedule == RANDOM ? draw() : s->first->serial;
        if (!chosen || rank > best) {
            chosen = s;
            best = rank;
        }
    }
    return chosen;
}

static uint64_t count_through(const struct stream *stream, const struct work *work)
{
    uint64_t count = stream->done_count + 1;
    for (const struct task *task = stream->first; task->work != work; task = task->next)
        count++;
    return count;
}

static void need(struct stream *stream, uint64_t count)
{
    uint64_t before = stream->needed_count, position = stream->done_count;
    if (count <= before)
        return;
    stream->needed_count = count;
    for (const struct task *task = stream->first; position < count; task = task->next) {
        if (position++ < before)
            continue;
        if (!task->work)
            need(task->awaited, task->awaited_count);
        for (size_t i = 0; task->work && i < task->work->party_count; i++)
            need(task->work->parties[i], count_through(task->work->parties[i], task->work));
    }
}

bool stream_try_finish(struct stream *stream, uint64_t count)
{
    need(hold(stream), count);
    for (struct stream *next; stream->done_count < count && (next = choose());)
        run_first(next);
    bool is_done = stream->done_count >= count;
    let_go(stream);
    return is_done;
}

void stream_finish(struct stream *stream, uint64_t count)
{
    INSIST(stream_try_finish(stream, count), "the streams wait for each other, and would hang");
}

void finish_device(int device)
{
    for (struct stream *s = busy; s;)
        if (device == HOST || s->object.device == device) {
            stream_finish(s, s->queued_count);
            s = busy;
        } else {
            s = s->next_busy;
        }
}

void advance(void)
{
    uint64_t count = settings.schedule == EAGER ? UINT64_MAX : 0;
    if (settings.schedule == RANDOM && busy && draw() % 3 == 0)
        count = 1U << draw() % 8;
    for (struct stream *next; count > 0 && (next = choose()); count--)
        run_first(next);
}

bool is_backwards(void)
{
    return settings.schedule == RANDOM ? draw() % 2 : settings.schedule == LAZY;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle)
{
    ENTER_RUNTIME();
    forbid_in_capture();
    struct stream *stream = object_find(STREAM, handle);
    INSIST(!stream->capture, "the stream is being captured");
    stream_finish(stream, stream->queued_count);
    return cudaSuccess;
}
