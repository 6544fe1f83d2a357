#include "backend/cuda/runner.h"

#include "backend/cuda/device_replica.h"
#include "os/clock.h"
#include "os/thread_pool.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* A wait spins at first, since most waits are short, and then sleeps. */
enum { SPIN_MS = 2, SLEEP_US = 50, TIMEOUT_S = 600 };

enum { PACKING_THREADS_MAX = 4 };

struct ps_cuda_runner {
    struct ps_arena arena;
    struct ps_cuda_schedule schedule;
    struct ps_cuda_device *devices;
    size_t device_count;
    cudaEvent_t *downloaded; /* by segment: its gradients have reached the host */
    const struct ps_nccl_api *module;
    struct ps_nccl nccl;         /* not open if nothing is to be summed */
    struct ps_thread_pool *pool; /* packs the embedding lookups; NULL without any */
    struct ps_cuda_pins pins;
    uint64_t weights_id; /* of the weights that the GPUs have */

    /* Of the run under way: pinned memory, which is the caller's own or else the first device's.
     * The former is NULL if the GPUs have the weights. */
    uint8_t *weights, *gradient;
};

static int check(const struct ps_cuda_runner *r, struct ps_error *err)
{
    for (const struct ps_cuda_device *d = r->devices; d < r->devices + r->device_count; d++) {
        if (d->gpu.has_failed) {
            *err = d->gpu.error;
            return -1;
        }
    }
    return 0;
}

static bool is_ok(const struct ps_cuda_runner *r)
{
    struct ps_error ignored;
    return check(r, &ignored) == 0;
}

static enum ps_precision precision_on(const struct ps_cuda_platform *platform,
                                      enum ps_precision asked)
{
    bool is_forbidden = platform->settings.forbids_tf32 && asked != PS_BF16;
    return platform->capability < 80 || is_forbidden ? PS_FP32 : asked;
}

static int assemble(struct ps_cuda_runner *r, const struct ps_cuda_platform *platform,
                    const struct ps_graph *graph, struct ps_run_config config, struct ps_error *err)
{
    const struct ps_cuda_schedule *s = &r->schedule;
    size_t count = platform->gpus.count;
    size_t capacity = PS_MAX(config.capacity, 1);
    struct ps_cuda_config each = {.device_count = count,
                                  .batch_capacity = capacity,
                                  .capacity = ps_divide_up(capacity, count),
                                  .precision = precision_on(platform, config.precision),
                                  .has_tf32 = platform->capability >= 80,
                                  .settings = platform->settings};
    if (ps_cuda_schedule_make(&r->schedule, &r->arena, graph, each, err) < 0)
        return -1;
    if (s->lookup_count > 0) {
        r->pool = ps_thread_pool_new(PS_MIN(config.thread_count, PACKING_THREADS_MAX), err);
        if (!r->pool)
            return -1;
        r->schedule.config.threads = ps_thread_pool_parallel_for(r->pool);
    }
    r->devices = ps_arena_allocate(&r->arena, count, sizeof *r->devices, err);
    r->downloaded = ps_arena_allocate(&r->arena, s->segment_count, sizeof(cudaEvent_t), err);
    if (!r->devices || !r->downloaded)
        return -1;
    for (size_t i = 0; i < count && is_ok(r); i++)
        ps_cuda_device_open(&r->devices[r->device_count++], s, i, platform->gpus.numbers[i]);
    struct ps_gpu *first = &r->devices[0].gpu;
    ps_gpu_set_current(first);
    for (size_t i = 0; i < s->segment_count; i++)
        PS_GPU_CALL(first, cudaEventCreateWithFlags, &r->downloaded[i], cudaEventDisableTiming);
    if (check(r, err) < 0)
        return -1;
    return count > 1 && graph->has_backward_pass ? r->module->open(&r->nccl, &platform->gpus, err)
                                                 : 0;
}

void *ps_cuda_runner_open(const struct ps_cuda_platform *platform, const struct ps_graph *graph,
                          struct ps_run_config config, struct ps_error *err)
{
    struct ps_cuda_runner *r = ps_allocate(1, sizeof *r, err);
    if (!r)
        return NULL;
    r->module = platform->nccl;
    if (assemble(r, platform, graph, config, err) == 0)
        return r;
    ps_error_prefix(err, "for batches of %zu records", config.capacity);
    ps_cuda_runner_close(r);
    return NULL;
}

void ps_cuda_runner_close(void *runner)
{
    struct ps_cuda_runner *r = runner;
    if (r->nccl.count && !r->devices[0].gpu.is_hung)
        r->module->close(&r->nccl, !is_ok(r));
    if (r->device_count > 0 && ps_gpu_synchronize(&r->devices[0].gpu))
        for (size_t s = 0; s < r->schedule.segment_count && r->downloaded[s]; s++)
            cudaEventDestroy(r->downloaded[s]);
    /* The first device closes last, as the others copy from its pinned memory. */
    for (size_t i = r->device_count; i-- > 0;)
        ps_cuda_device_close(&r->devices[i]);
    if (r->device_count > 0 && !r->devices[0].gpu.is_hung)
        ps_cuda_pins_release(&r->pins);
    ps_thread_pool_free(r->pool);
    ps_buffer_free(&r->schedule.constants);
    ps_arena_free(&r->arena);
    free(r);
}

void ps_cuda_runner_pin(void *runner, const void *data, size_t size)
{
    struct ps_cuda_runner *r = runner;
    ps_gpu_set_current(&r->devices[0].gpu);
    ps_cuda_pins_add(&r->pins, &r->arena, data, size);
}

/* Finds the GPU that has failed. Such a GPU leaves the others waiting in their sum, and NCCL does
 * not notice; and where NCCL reports an error, it names no GPU. So `nccl_error`, which may be NULL,
 * counts only if no GPU has failed. It is then charged to `current`, which is the current device
 * afterwards. */
static void check_nccl(struct ps_cuda_runner *r, struct ps_gpu *current,
                       const struct ps_error *nccl_error)
{
    for (struct ps_cuda_device *d = r->devices; d < r->devices + r->device_count; d++) {
        ps_gpu_set_current(&d->gpu);
        cudaError_t status = cudaEventQuery(d->gpu.sync_event);
        if (status != cudaErrorNotReady)
            ps_gpu_check(&d->gpu, status, "a step failed");
    }
    if (nccl_error && is_ok(r))
        ps_gpu_fail(current, "%s", nccl_error->text);
    ps_gpu_set_current(current);
}

/* The runtime's own waits have no deadline, and do not notice a sum that has failed. */
static bool await(struct ps_cuda_runner *r, struct ps_gpu *gpu, cudaEvent_t event)
{
    struct ps_error err;
    double start_ms = ps_clock_ms();
    ps_gpu_set_current(gpu);
    while (is_ok(r)) {
        cudaError_t status = cudaEventQuery(event);
        double waited_ms = ps_clock_ms() - start_ms;
        if (status != cudaErrorNotReady)
            return ps_gpu_check(gpu, status, "a step failed");
        if (waited_ms < SPIN_MS) {
            sched_yield();
        } else if (waited_ms < TIMEOUT_S * 1e3) {
            if (r->nccl.count)
                check_nccl(r, gpu, r->module->check(&r->nccl, &err) < 0 ? &err : NULL);
            usleep(SLEEP_US);
        } else {
            ps_gpu_fail(gpu, "timeout: a step has not ended after %d s", TIMEOUT_S);
            for (size_t i = 0; i < r->device_count; i++)
                r->devices[i].gpu.is_hung = true;
        }
    }
    return false;
}

static const struct ps_gpu_buffer *gradient_of(const struct ps_cuda_device *d, bool is_rows)
{
    return is_rows ? &d->tables.gradient : &d->regions[PS_REGION_GRADIENT];
}

/* Sums that range of the GPUs' gradients, and starts to download the sum. */
static void reduce_gradient(struct ps_cuda_runner *r, bool is_rows, size_t offset, size_t size)
{
    void *blocks[PS_GPUS_MAX] = {0};
    cudaStream_t streams[PS_GPUS_MAX] = {0};
    struct ps_gpu *first = &r->devices[0].gpu;
    struct ps_error err;
    if (size == 0 || !is_ok(r))
        return;
    for (size_t i = 0; i < r->device_count; i++) {
        blocks[i] = gradient_of(&r->devices[i], is_rows)->device + offset;
        streams[i] = r->devices[i].gpu.download;
    }
    if (r->nccl.count && r->module->add(&r->nccl, blocks, size / sizeof(float), streams, &err) < 0)
        check_nccl(r, first, &err);
    ps_gpu_set_current(first);
    uint8_t *host = is_rows ? r->devices[0].tables.gradient.host : r->gradient;
    ps_gpu_download(first, host + offset, blocks[0], size);
}

static bool releases(const struct ps_cuda_segment *segment)
{
    return segment->ends_embedding || segment->download.size > 0;
}

/* Copies between the caller's memory and pinned memory, unless they are the same. */
static void stage(void *to, const void *from, const struct ps_cuda_transfer *transfer)
{
    if (to != from && transfer->size > 0)
        memcpy((uint8_t *)to + transfer->offset, (const uint8_t *)from + transfer->offset,
               transfer->size);
}

/* Returns false if a callback cancels the run. */
static bool start_segment(struct ps_cuda_runner *r, const struct ps_pass *pass, size_t index)
{
    const struct ps_cuda_schedule *s = &r->schedule;
    const struct ps_cuda_segment *segment = &s->segments[index];
    struct ps_cuda_device *first = &r->devices[0];
    const struct ps_cuda_transfer *upload = &segment->upload;
    if (!ps_pass_await_weights(pass, (upload->offset + upload->size) / sizeof(float)))
        return false;
    if (r->weights)
        stage(r->weights, pass->weights, upload);
    for (size_t i = 0; i < r->device_count; i++)
        ps_cuda_device_advance(&r->devices[i], index, r->weights);
    if (segment->ends_embedding)
        reduce_gradient(r, true, 0, first->tables.gradient_count * sizeof(float));
    reduce_gradient(r, false, segment->download.offset, segment->download.size);
    if (releases(segment)) {
        ps_gpu_set_current(&first->gpu);
        PS_GPU_CALL(&first->gpu, cudaEventRecord, r->downloaded[index], first->gpu.download);
    }
    return true;
}

static void deliver_segment(struct ps_cuda_runner *r, const struct ps_pass *pass, size_t index)
{
    const struct ps_cuda_schedule *s = &r->schedule;
    const struct ps_cuda_segment *segment = &s->segments[index];
    struct ps_cuda_device *first = &r->devices[0];
    if (!releases(segment) || !await(r, &first->gpu, r->downloaded[index]))
        return;
    if (segment->ends_embedding) {
        ps_cuda_tables_deliver(&first->tables, s, pass);
        ps_pass_offer_rows(pass);
    }
    stage(pass->gradient, r->gradient, &segment->download);
    if (segment->download.size > 0)
        ps_pass_offer_gradient(pass, segment->download.offset / sizeof(float));
}

/* Queues the GPU's last work. Once its event has fired, the GPU is idle. */
static void finish_device(struct ps_cuda_device *d, bool is_wanted)
{
    struct ps_gpu *gpu = &d->gpu;
    const struct ps_gpu_buffer *output = &d->regions[PS_REGION_OUTPUT];
    ps_gpu_set_current(gpu);
    if (is_wanted) {
        ps_gpu_download(gpu, output->host, output->device, d->schedule->sizes[PS_REGION_OUTPUT]);
    } else {
        ps_gpu_stream_wait(gpu, gpu->download, gpu->upload);
        ps_gpu_stream_wait(gpu, gpu->download, gpu->compute);
    }
    PS_GPU_CALL(gpu, cudaEventRecord, gpu->sync_event, gpu->download);
}

static uint8_t *find_pinned(struct ps_cuda_runner *r, const float *floats,
                            enum ps_cuda_region region)
{
    struct ps_cuda_device *first = &r->devices[0];
    size_t size = r->schedule.sizes[region];
    if (size == 0 || ps_cuda_pins_cover(&r->pins, floats, size))
        return (uint8_t *)floats;
    ps_gpu_set_current(&first->gpu);
    return ps_gpu_host_copy(&first->gpu, &first->regions[region]);
}

int ps_cuda_runner_run(void *runner, const struct ps_pass *pass, struct ps_error *err)
{
    struct ps_cuda_runner *r = runner;
    size_t segment_count = r->schedule.segment_count;
    if (pass->batch.count == 0)
        return check(r, err);
    bool has_weights = pass->weights_id != 0 && pass->weights_id == r->weights_id;
    r->weights = has_weights ? NULL : find_pinned(r, pass->weights, PS_REGION_WEIGHTS);
    r->gradient = find_pinned(r, pass->gradient, PS_REGION_GRADIENT);
    for (size_t i = 0; i < r->device_count && is_ok(r); i++)
        ps_cuda_device_begin(&r->devices[i], pass, &r->pins);
    bool is_wanted = true;
    for (size_t s = 0; s < segment_count && is_wanted && is_ok(r); s++)
        is_wanted = start_segment(r, pass, s);
    for (size_t i = 0; i < r->device_count && is_ok(r); i++)
        finish_device(&r->devices[i], is_wanted);
    for (size_t s = 0; s < segment_count && is_wanted; s++)
        deliver_segment(r, pass, s);
    for (struct ps_cuda_device *d = r->devices; d < r->devices + r->device_count; d++)
        if (await(r, &d->gpu, d->gpu.sync_event) && is_wanted)
            ps_cuda_device_deliver(d, pass);
    r->weights_id = is_wanted ? pass->weights_id : 0;
    return check(r, err);
}
