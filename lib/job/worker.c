#include "job/worker.h"

#include "base/text.h"
#include "job/transfer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum phase { JOINING, CONNECTING, IDLE, PULLING, COMPUTING, PUSHING };

#define NO_VERSION UINT64_MAX

struct ps_worker {
    struct ps_worker_host host;
    struct ps_tether tether;
    struct ps_transfer transfer;
    enum phase phase;

    struct ps_job job;
    struct ps_buffer job_bytes;
    float *weights, *gradient;
    uint64_t held_version; /* of the weights, if they are exactly one */

    struct ps_task task;
    uint64_t attempt;
    struct ps_buffer metrics; /* of the task, encoded */
};

struct ps_worker *ps_worker_new(struct ps_worker_host host, struct ps_tether_terms terms,
                                struct ps_error *err)
{
    struct ps_worker *w = ps_allocate(1, sizeof *w, err);
    if (w) {
        w->host = host;
        ps_tether_start(&w->tether, &w->host.port, terms);
    }
    return w;
}

static void forget_job(struct ps_worker *w)
{
    w->host.prepare(w->host.context, NULL, &(struct ps_error){0});
    ps_arena_free(&w->job.arena);
    ps_buffer_free(&w->job_bytes);
    free(w->weights);
    free(w->gradient);
    w->weights = w->gradient = NULL;
}

void ps_worker_free(struct ps_worker *w)
{
    if (!w)
        return;
    ps_transfer_close(&w->transfer);
    forget_job(w);
    ps_buffer_free(&w->metrics);
    free(w);
}

const struct ps_ending *ps_worker_ending(const struct ps_worker *w)
{
    return &w->tether.ending;
}

static void start_over(struct ps_worker *w)
{
    w->tether.is_held |= w->phase == COMPUTING; /* until the host is done with our blocks */
    w->phase = JOINING;
    ps_transfer_close(&w->transfer);
}

static void leave(struct ps_worker *w, double now_ms, const struct ps_error *cause)
{
    ps_tether_leave(&w->tether, now_ms, cause);
    start_over(w);
}

static int take_job(struct ps_worker *w, struct ps_span bytes, struct ps_error *err)
{
    if (w->weights && bytes.size == w->job_bytes.size &&
        memcmp(bytes.data, w->job_bytes.data, bytes.size) == 0)
        return 0;
    forget_job(w);
    ps_put_bytes(&w->job_bytes, bytes.data, bytes.size);
    if (ps_buffer_check(&w->job_bytes, err) < 0 || ps_job_get(&w->job, bytes, err) < 0 ||
        !(w->gradient = ps_allocate(w->job.layout.count, sizeof(float), err)) ||
        !(w->weights = ps_allocate(w->job.layout.count, sizeof(float), err)))
        return -1;
    return w->host.prepare(w->host.context, &w->job, err);
}

static int take_welcome(struct ps_worker *w, const struct ps_message *welcome, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_cursor cursor = {.rest = welcome->body};
    struct ps_cluster cluster = {welcome->generation};
    struct ps_address *addresses =
        ps_get_array(&cursor, &arena, &cluster.server_count, sizeof *addresses, 4);
    for (size_t i = 0; i < cluster.server_count; i++)
        ps_text_scrub(addresses[i].text, sizeof addresses[i].text, ps_get_span(&cursor));
    cluster.addresses = addresses;
    int result = cursor.failed || cluster.server_count == 0 || cluster.server_count > PS_SERVERS_MAX
                     ? ps_fail(err, "server 0 sent a list of servers that makes no sense")
                     : take_job(w, cursor.rest, err);
    w->phase = CONNECTING;
    w->held_version = NO_VERSION;
    if (result == 0)
        result = ps_transfer_open(&w->transfer, &w->host.port, &cluster, w->tether.terms.address,
                                  w->job.layout.count, ps_job_patience_ms(&w->job), err);
    ps_arena_free(&arena);
    return result;
}

static struct ps_slice whole_block(const struct ps_worker *w)
{
    return (struct ps_slice){0, w->job.layout.count};
}

static void compute(struct ps_worker *w)
{
    bool is_exact = !w->task.is_training || w->job.options.mode == PS_SYNC;
    w->held_version = is_exact ? w->task.version : NO_VERSION;
    w->phase = COMPUTING;
    w->host.compute(w->host.context, &w->task);
}

static int take_task(struct ps_worker *w, const struct ps_message *m, struct ps_error *err)
{
    bool is_training = m->type == PS_TRAIN,
         is_latest = is_training && w->job.options.mode == PS_ASYNC;
    uint64_t valid_count = w->job.data[PS_DATA_VALID].record_count;
    if (!is_training &&
        (m->count == 0 || m->count > valid_count || m->offset > valid_count - m->count))
        return ps_fail(err, "server 0 asked for the score of records that do not exist");
    w->attempt = m->attempt;
    w->task = (struct ps_task){is_training, m->version, m->batch,   m->offset,
                               m->count,    w->weights, w->gradient};
    if (!is_latest && w->held_version == m->version) {
        compute(w);
        return 0;
    }
    w->held_version = NO_VERSION;
    w->phase = PULLING;
    enum ps_reading reading = is_latest     ? PS_READ_LATEST
                              : is_training ? PS_READ_VERSION
                                            : PS_READ_PINNED;
    ps_transfer_pull(&w->transfer,
                     (struct ps_message){PS_PULL, .version = m->version, .code = reading},
                     whole_block(w), w->weights);
    return 0;
}

static int obey(struct ps_worker *w, const struct ps_message *message, struct ps_error *err)
{
    if (message->type == PS_WELCOME && w->phase == JOINING)
        return take_welcome(w, message, err);
    if ((message->type == PS_TRAIN || message->type == PS_SCORE) && w->phase == IDLE)
        return take_task(w, message, err);
    return ps_fail_passing(err, "server 0 sent a %s out of turn", ps_message_name(message->type));
}

static void report(struct ps_worker *w, enum ps_task_outcome outcome, const char *why)
{
    w->phase = IDLE;
    struct ps_message message = {PS_REPORT, .attempt = w->attempt, .code = outcome,
                                 .text = ps_text_span(why)};
    if (outcome == PS_TASK_DONE)
        message.body = ps_buffer_span(&w->metrics);
    ps_tether_send(&w->tether, message);
}

static void finish_transfer(struct ps_worker *w)
{
    if (w->phase == CONNECTING) {
        w->phase = IDLE;
        ps_tether_settle(&w->tether, &w->job);
        ps_tether_send(&w->tether,
                       (struct ps_message){PS_READY, .generation = w->transfer.generation});
    } else if (w->phase == PULLING) {
        compute(w);
    } else {
        report(w, PS_TASK_DONE, "");
    }
}

void ps_worker_step(struct ps_worker *w, const struct ps_input *input)
{
    struct ps_error err;
    enum ps_tether_news news = ps_tether_step(&w->tether, input);
    if (news == PS_TETHER_LOST)
        start_over(w);
    if (news == PS_TETHER_MESSAGE && obey(w, &input->message, &err) < 0)
        leave(w, input->now_ms, &err);
    if (news != PS_TETHER_OTHER)
        return;
    enum ps_transfer_news outcome = ps_transfer_step(&w->transfer, input, &err);
    if (outcome == PS_TRANSFER_DONE)
        finish_transfer(w);
    else if (outcome == PS_TRANSFER_REFUSED)
        report(w, PS_TASK_OVERTAKEN, err.text);
    else if (outcome == PS_TRANSFER_BROKEN)
        leave(w, input->now_ms, &err);
}

static void clip(struct ps_worker *w)
{
    const struct ps_layout *layout = &w->job.layout;
    const struct ps_tensor *end = layout->tensors + layout->tensor_count;
    struct ps_exact squares = {0};
    for (const struct ps_tensor *tensor = layout->tensors; tensor < end; tensor++)
        if (tensor->kind == PS_TENSOR_DENSE)
            ps_slice_add_squares(&squares, ps_tensor_within(tensor, whole_block(w)),
                                 w->gradient + tensor->offset);
    float scale = ps_clip_scale(&squares, w->job.options.clip);
    for (const struct ps_tensor *tensor = layout->tensors; tensor < end; tensor++) {
        size_t count = tensor->kind == PS_TENSOR_DENSE ? ps_shape_count(&tensor->shape) : 0;
        for (size_t i = 0; i < count; i++)
            w->gradient[tensor->offset + i] *= scale;
    }
}

static void push(struct ps_worker *w, const struct ps_metrics *metrics)
{
    if (!isfinite(ps_metrics_loss(metrics)) ||
        !ps_floats_are_finite(w->gradient, w->job.layout.count)) {
        report(w, PS_TASK_FAILED,
               "the loss or the gradient is not finite: training has diverged "
               "(lower --lr, or set --clip), or the data holds a NaN");
        return;
    }
    if (w->job.options.mode == PS_ASYNC && w->job.options.clip > 0)
        clip(w);
    w->phase = PUSHING;
    ps_transfer_push(&w->transfer,
                     (struct ps_message){PS_PUSH, .attempt = w->attempt, .batch = w->task.batch},
                     whole_block(w), w->gradient);
}

void ps_worker_computed(struct ps_worker *w, const struct ps_task_result *result, double now_ms)
{
    w->tether.is_held = false;
    if (w->phase != COMPUTING)
        return;
    w->phase = IDLE;
    w->metrics.size = 0;
    ps_metrics_put(&w->metrics, &result->metrics);
    struct ps_error err;
    if (ps_buffer_check(&w->metrics, &err) < 0)
        leave(w, now_ms, &err);
    else if (result->has_failed && result->error.kind == PS_ERROR_PASSING)
        leave(w, now_ms, &result->error);
    else if (result->has_failed)
        report(w, PS_TASK_FAILED, result->error.text);
    else if (w->task.is_training)
        push(w, &result->metrics);
    else
        report(w, PS_TASK_DONE, "");
}
