#include "backend/cuda/runner.h"

#include "backend/cuda/device_context.h"
#include "os/clock.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* A wait spins at first, since most waits are short, and then sleeps. */
enum { SPIN_MS = 2, NAP_US = 50, PATIENCE_S = 600 };

struct ps_cuda_runner {
    struct ps_cuda_settings settings;
    struct ps_arena arena;
    struct ps_cuda_schedule schedule;
    struct ps_cuda_hand *hands;
    size_t hand_count;
    cudaEvent_t *landings; /* by segment: its gradients have reached the host */
    const struct ps_team_module *module;
    struct ps_team *team; /* or NULL, if nothing is to be summed */
};

static int check(const struct ps_cuda_runner *r, struct ps_error *err)
{
    for (const struct ps_cuda_hand *h = r->hands; h < r->hands + r->hand_count; h++) {
        if (h->gpu.has_failed) {
            *err = h->gpu.error;
            return -1;
        }
    }
    return 0;
}

static bool is_well(const struct ps_cuda_runner *r)
{
    struct ps_error ignored;
    return check(r, &ignored) == 0;
}

static int assemble(struct ps_cuda_runner *r, const struct ps_cuda_site *site,
                    const struct ps_graph *graph, struct ps_run_config config, struct ps_error *err)
{
    const struct ps_cuda_schedule *s = &r->schedule;
    size_t count = site->gpus.count;
    size_t capacity = PS_MAX(config.capacity, 1);
    struct ps_cuda_config each = {.capacity = ps_divide_up(capacity, count),
                                  .precision = site->capability >= 80 ? config.precision : PS_FP32,
                                  .segment_count = r->settings.segment_count};
    if (ps_cuda_schedule_make(&r->schedule, &r->arena, graph, each, err) < 0)
        return -1;
    r->hands = ps_arena_allocate(&r->arena, count, sizeof *r->hands, err);
    r->landings = ps_arena_allocate(&r->arena, s->segment_count, sizeof(cudaEvent_t), err);
    if (!r->hands || !r->landings)
        return -1;
    struct ps_cuda_hand_config device = {
        .schedule = s, .settings = &r->settings, .hand_count = count, .capacity = capacity};
    for (; device.index < count && is_well(r); device.index++) {
        device.gpu_number = site->gpus.numbers[device.index];
        ps_cuda_hand_open(&r->hands[r->hand_count++], device);
    }
    struct ps_gpu *first = &r->hands[0].gpu;
    ps_gpu_enter(first);
    for (size_t i = 0; i < s->segment_count; i++)
        PS_GPU_CALL(first, cudaEventCreateWithFlags, &r->landings[i], cudaEventDisableTiming);
    if (check(r, err) < 0)
        return -1;
    if (count == 1 || !s->is_training)
        return 0;
    r->team = r->module->open(&site->gpus, err);
    return r->team ? 0 : -1;
}

struct ps_cuda_runner *ps_cuda_runner_open(const struct ps_cuda_site *site,
                                           const struct ps_graph *graph,
                                           struct ps_run_config config, struct ps_error *err)
{
    struct ps_cuda_runner *r = ps_allocate(1, sizeof *r, err);
    if (!r)
        return NULL;
    r->settings = site->settings;
    r->module = site->team;
    if (assemble(r, site, graph, config, err) == 0)
        return r;
    ps_error_prefix(err, "for batches of %zu records", config.capacity);
    ps_cuda_runner_close(r);
    return NULL;
}

void ps_cuda_runner_close(void *runner)
{
    struct ps_cuda_runner *r = runner;
    if (r->team && !r->hands[0].gpu.is_hung)
        r->module->close(r->team, !is_well(r));
    if (r->hand_count > 0 && ps_gpu_settle(&r->hands[0].gpu))
        for (size_t s = 0; s < r->schedule.segment_count && r->landings[s]; s++)
            cudaEventDestroy(r->landings[s]);
    /* The first device closes last, as the others copy from its pinned memory. */
    for (size_t i = r->hand_count; i-- > 0;)
        ps_cuda_hand_close(&r->hands[i]);
    ps_cuda_schedule_free(&r->schedule);
    ps_arena_free(&r->arena);
    free(r);
}

/* Finds the GPU that has failed. Such a GPU leaves the others waiting in their sum, and NCCL does
 * not notice; and where NCCL reports an error, it names no GPU. So `complaint`, which may be NULL,
 * counts only if no GPU has failed. It is then charged to `current`, which is the current device
 * afterwards. */
static void check_team(struct ps_cuda_runner *r, struct ps_gpu *current,
                       const struct ps_error *complaint)
{
    for (struct ps_cuda_hand *h = r->hands; h < r->hands + r->hand_count; h++) {
        ps_gpu_enter(&h->gpu);
        cudaError_t status = cudaEventQuery(h->gpu.baton);
        if (status != cudaErrorNotReady)
            ps_gpu_check(&h->gpu, status, "a step failed");
    }
    if (complaint && is_well(r))
        ps_gpu_fail(current, "%s", complaint->text);
    ps_gpu_enter(current);
}

/* The runtime's own waits have no deadline, and do not notice a sum that has failed. */
static bool await(struct ps_cuda_runner *r, struct ps_gpu *gpu, cudaEvent_t event)
{
    struct ps_error err;
    double start_ms = ps_clock_ms();
    ps_gpu_enter(gpu);
    while (is_well(r)) {
        cudaError_t status = cudaEventQuery(event);
        double waited_ms = ps_clock_ms() - start_ms;
        if (status != cudaErrorNotReady)
            return ps_gpu_check(gpu, status, "a step failed");
        if (waited_ms < SPIN_MS) {
            sched_yield();
        } else if (waited_ms < PATIENCE_S * 1e3) {
            if (r->team)
                check_team(r, gpu, r->module->check(r->team, &err) < 0 ? &err : NULL);
            usleep(NAP_US);
        } else {
            ps_gpu_fail(gpu, "timeout: a step has not ended after %d s", PATIENCE_S);
            for (size_t i = 0; i < r->hand_count; i++)
                r->hands[i].gpu.is_hung = true;
        }
    }
    return false;
}

static const struct ps_gpu_block *gradient_of(const struct ps_cuda_hand *h, bool is_rows)
{
    return is_rows ? &h->tables.gradient : &h->regions[PS_REGION_GRADIENT];
}

/* Sums that range of the GPUs' gradients, and starts to download the sum. */
static void collect(struct ps_cuda_runner *r, bool is_rows, size_t offset, size_t size)
{
    void *blocks[PS_GPUS_MAX] = {0};
    cudaStream_t streams[PS_GPUS_MAX] = {0};
    struct ps_gpu *first = &r->hands[0].gpu;
    struct ps_error err;
    if (size == 0 || !is_well(r))
        return;
    for (size_t i = 0; i < r->hand_count; i++) {
        blocks[i] = gradient_of(&r->hands[i], is_rows)->device + offset;
        streams[i] = r->hands[i].gpu.outward;
    }
    if (r->team && r->module->add(r->team, blocks, size / sizeof(float), streams, &err) < 0)
        check_team(r, first, &err);
    ps_gpu_enter(first);
    ps_gpu_download(first, gradient_of(r->hands, is_rows)->host + offset, blocks[0], size);
}

static bool releases(const struct ps_cuda_segment *segment)
{
    return segment->ends_rows || segment->leaving.size > 0;
}

/* Returns false if a callback cancels the run. */
static bool start_segment(struct ps_cuda_runner *r, const struct ps_pass *pass, size_t index)
{
    const struct ps_cuda_schedule *s = &r->schedule;
    const struct ps_cuda_segment *segment = &s->segments[index];
    struct ps_cuda_hand *first = &r->hands[0];
    uint8_t *weights = first->regions[PS_REGION_WEIGHTS].host;
    for (size_t i = segment->arriving.first; i < segment->arriving.end; i++) {
        const struct ps_cuda_tensor *tensor = &s->weights[i];
        if (!ps_pass_await_weights(pass, tensor->place + tensor->count))
            return false;
        memcpy(weights + s->homes[tensor->id].offset, pass->weights + tensor->place,
               tensor->count * sizeof(float));
    }
    for (size_t i = 0; i < r->hand_count; i++)
        ps_cuda_hand_advance(&r->hands[i], index, weights);
    if (segment->ends_rows)
        collect(r, true, 0, first->tables.gradient_count * sizeof(float));
    collect(r, false, segment->leaving.offset, segment->leaving.size);
    if (releases(segment)) {
        ps_gpu_enter(&first->gpu);
        PS_GPU_CALL(&first->gpu, cudaEventRecord, r->landings[index], first->gpu.outward);
    }
    return true;
}

static void deliver_segment(struct ps_cuda_runner *r, const struct ps_pass *pass, size_t index)
{
    const struct ps_cuda_schedule *s = &r->schedule;
    const struct ps_cuda_segment *segment = &s->segments[index];
    struct ps_cuda_hand *first = &r->hands[0];
    if (!releases(segment) || !await(r, &first->gpu, r->landings[index]))
        return;
    if (segment->ends_rows) {
        ps_cuda_tables_deliver(&first->tables, pass);
        ps_pass_offer_rows(pass);
    }
    for (size_t i = segment->leaving.first; i < segment->leaving.end; i++) {
        const struct ps_cuda_tensor *tensor = &s->gradients[i];
        memcpy(pass->gradient + tensor->place,
               first->regions[PS_REGION_GRADIENT].host + s->homes[tensor->id].offset,
               tensor->count * sizeof(float));
    }
    if (segment->leaving.size > 0)
        ps_pass_offer_gradient(pass, s->gradients[segment->leaving.first].place);
}

/* Queues the GPU's last work. Once its event has fired, the GPU is idle. */
static void start_ending(struct ps_cuda_hand *h, bool is_wanted)
{
    struct ps_gpu *gpu = &h->gpu;
    const struct ps_gpu_block *output = &h->regions[PS_REGION_OUTPUT];
    ps_gpu_enter(gpu);
    if (is_wanted) {
        ps_gpu_download(gpu, output->host, output->device, h->schedule->sizes[PS_REGION_OUTPUT]);
    } else {
        ps_gpu_follow(gpu, gpu->outward, gpu->inward);
        ps_gpu_follow(gpu, gpu->outward, gpu->working);
    }
    PS_GPU_CALL(gpu, cudaEventRecord, gpu->baton, gpu->outward);
}

int ps_cuda_runner_run(void *runner, const struct ps_pass *pass, struct ps_error *err)
{
    struct ps_cuda_runner *r = runner;
    size_t segment_count = r->schedule.segment_count;
    if (pass->batch.count == 0)
        return check(r, err);
    for (size_t i = 0; i < r->hand_count && is_well(r); i++)
        ps_cuda_hand_begin(&r->hands[i], pass);
    bool is_wanted = true;
    for (size_t s = 0; s < segment_count && is_wanted && is_well(r); s++)
        is_wanted = start_segment(r, pass, s);
    for (size_t i = 0; i < r->hand_count && is_well(r); i++)
        start_ending(&r->hands[i], is_wanted);
    for (size_t s = 0; s < segment_count && is_wanted; s++)
        deliver_segment(r, pass, s);
    for (struct ps_cuda_hand *h = r->hands; h < r->hands + r->hand_count; h++)
        if (await(r, &h->gpu, h->gpu.baton) && is_wanted)
            ps_cuda_hand_deliver(h, pass);
    return check(r, err);
}
