#include "job/worker.h"

#include "base/text.h"
#include "job/transfer.h"
#include "store/store.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum phase { JOINING, CONNECTING, IDLE, PULLING, COMPUTING, PUSHING };

/* After this many refusals of one batch, the coordinator holds the faster workers back. */
enum { REFUSALS_UNTIL_STARVING = 2 };

#define NO_VERSION UINT64_MAX
#define STALENESS_WEIGHT 0.1 /* of each gradient, in a moving average */

struct ps_worker {
    struct ps_worker_host host;
    struct ps_tether tether;
    struct ps_transfer transfer;
    enum phase phase;

    struct ps_job job;
    struct ps_buffer job_bytes;
    float *weights, *gradient;
    uint64_t held_version; /* of the weights, if they are exactly one */

    /* Async. The weights are those of `local`, if there are updates between pulls. */
    struct ps_store *local;
    uint64_t local_step_count;
    uint64_t base_version; /* that was pulled, and one more for each own gradient since */
    uint64_t batches_until_pull;
    double usual_staleness;

    struct ps_task task;
    uint64_t attempt, batches_left, refusal_count;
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
    if (!w->local)
        free(w->weights);
    ps_store_free(w->local);
    w->local = NULL;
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

void ps_worker_retire(struct ps_worker *w, int signal_number)
{
    ps_tether_retire(&w->tether, signal_number);
}

static struct ps_slice whole_block(const struct ps_worker *w)
{
    return (struct ps_slice){0, w->job.layout.count};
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

static float *make_weights(struct ps_worker *w, struct ps_error *err)
{
    const struct ps_job *job = &w->job;
    if (job->options.pull_every == 1)
        return ps_allocate(job->layout.count, sizeof(float), err);
    w->local_step_count = 0;
    /* The servers' momentum is in the weights that we pull, by looking ahead. So a local step has
     * none, and takes at once all the effect that its gradient will come to have. */
    struct ps_optimizer optimizer = job->options.optimizer;
    optimizer.momentum = optimizer.beta1 = 0;
    w->local = ps_store_new(&job->layout, whole_block(w), &optimizer, 0, false, err);
    return w->local ? ps_store_plane(w->local, 0) : NULL;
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
        !(w->weights = make_weights(w, err)))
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
    w->batches_until_pull = 0;
    if (result == 0)
        result = ps_transfer_open(&w->transfer, &w->host.port, &cluster, w->tether.terms.address,
                                  w->job.layout.count, ps_job_patience_ms(&w->job), err);
    ps_arena_free(&arena);
    return result;
}

static bool is_async_training(const struct ps_worker *w)
{
    return w->task.is_training && w->job.options.mode == PS_ASYNC;
}

static void compute(struct ps_worker *w)
{
    w->held_version = is_async_training(w) ? NO_VERSION : w->task.version;
    w->phase = COMPUTING;
    w->host.compute(w->host.context, &w->task);
}

static void get_weights(struct ps_worker *w)
{
    if (is_async_training(w) ? w->batches_until_pull > 0 : w->held_version == w->task.version) {
        compute(w);
        return;
    }
    w->held_version = NO_VERSION;
    w->batches_until_pull = is_async_training(w) ? w->job.options.pull_every : 0;
    w->phase = PULLING;
    enum ps_reading reading = is_async_training(w)  ? PS_READ_LATEST
                              : w->task.is_training ? PS_READ_VERSION
                                                    : PS_READ_PINNED;
    ps_transfer_pull(
        &w->transfer,
        (struct ps_message){PS_PULL, .version = w->task.version, .code = reading,
                            .scale = w->job.options.look_ahead ? w->usual_staleness : 0},
        whole_block(w), w->weights);
}

static int take_task(struct ps_worker *w, const struct ps_message *m, struct ps_error *err)
{
    bool is_training = m->type == PS_TRAIN;
    uint64_t valid_count = w->job.data[PS_DATA_VALID].record_count;
    if (m->count == 0 ||
        (!is_training && (m->count > valid_count || m->offset > valid_count - m->count)))
        return ps_fail(err, "server 0 gave a task of records that do not exist");
    w->attempt = m->attempt;
    w->batches_left = is_training ? m->count : 1;
    w->task = (struct ps_task){is_training, m->version, m->batch,   m->offset,
                               m->count,    w->weights, w->gradient};
    w->refusal_count = 0;
    get_weights(w);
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

/* Each batch of a task is reported, and any but a done one ends the task. */
static void report(struct ps_worker *w, enum ps_task_outcome outcome, const char *why)
{
    struct ps_message message = {PS_REPORT,
                                 .attempt = w->attempt,
                                 .code = outcome,
                                 .offset = w->refusal_count,
                                 .count = w->transfer.staleness,
                                 .text = ps_text_span(why)};
    if (outcome == PS_TASK_DONE)
        message.body = ps_buffer_span(&w->metrics);
    else
        w->batches_until_pull = 0;
    ps_tether_send(&w->tether, message);
    w->phase = IDLE;
    w->refusal_count = 0;
    if (outcome == PS_TASK_DONE && --w->batches_left > 0) {
        w->task.batch = ps_pace_follower(&w->job.pace, w->task.batch);
        get_weights(w);
    }
}

/* Every server has the gradient. Our own weights take it too, and so do our own optimizer's slots,
 * which no pull replaces. */
static int finish_push(struct ps_worker *w, struct ps_error *err)
{
    w->usual_staleness += STALENESS_WEIGHT * ((double)w->transfer.staleness - w->usual_staleness);
    w->batches_until_pull -= is_async_training(w);
    if (w->local) {
        double rate = ps_job_rate(&w->job, PS_MIN(w->base_version, w->job.pace.version_count - 1));
        rate /= fmax(1 - w->job.options.optimizer.momentum, 0.01);
        w->base_version++;
        if (ps_store_apply(w->local, &(struct ps_addend){w->gradient, 1}, 1, 1, rate,
                           ++w->local_step_count, err) < 0)
            return -1;
    }
    report(w, PS_TASK_DONE, "");
    return 0;
}

static int finish_transfer(struct ps_worker *w, struct ps_error *err)
{
    if (w->phase == CONNECTING) {
        w->phase = IDLE;
        ps_tether_settle(&w->tether, &w->job);
        ps_tether_send(&w->tether,
                       (struct ps_message){PS_READY, .generation = w->transfer.generation});
    } else if (w->phase == PULLING) {
        w->base_version = w->transfer.version;
        compute(w);
    } else if (w->transfer.end_end < w->transfer.leg_count) {
        ps_transfer_end_push(&w->transfer);
    } else {
        return finish_push(w, err);
    }
    return 0;
}

static void take_refusal(struct ps_worker *w, const char *why)
{
    if (w->phase != PUSHING) {
        report(w, PS_TASK_OVERTAKEN, why);
        return;
    }
    if (++w->refusal_count >= REFUSALS_UNTIL_STARVING)
        ps_tether_send(&w->tether, (struct ps_message){PS_STARVING});
    w->batches_until_pull = 0;
    get_weights(w);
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
    if (outcome == PS_TRANSFER_REFUSED)
        take_refusal(w, err.text);
    else if (outcome == PS_TRANSFER_BROKEN ||
             (outcome == PS_TRANSFER_DONE && finish_transfer(w, &err) < 0))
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
                     (struct ps_message){PS_PUSH, .attempt = w->attempt, .version = w->base_version,
                                         .batch = w->task.batch},
                     whole_block(w), w->gradient, is_async_training(w) ? 1 : w->transfer.leg_count);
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
