#include "backend/cuda/device_replica.h"

/* Evaluation always computes a full batch, so that one set of engines gives every record its
 * bits. */
static struct ps_cuda_slice slice_of(const struct ps_cuda_device *d, size_t batch_count)
{
    const struct ps_cuda_schedule *s = d->schedule;
    size_t first = batch_count * d->index / s->config.device_count;
    size_t count = batch_count * (d->index + 1) / s->config.device_count - first;
    return (struct ps_cuda_slice){first, count,
                                  s->graph->has_backward_pass ? count : s->config.capacity};
}

static void call_segment(struct ps_cuda_device *d, struct ps_cuda_call *call, size_t index)
{
    const struct ps_cuda_segment *segment = &d->schedule->segments[index];
    bool is_timed = d->is_timed && !call->is_dry_run;
    ps_cuda_repack(call, &segment->upload, PS_REGION_WEIGHTS);
    for (size_t k = segment->first; k < segment->end; k++) {
        if (is_timed)
            PS_GPU_CALL(&d->gpu, cudaEventRecord, d->timers[2 * k], d->gpu.compute);
        ps_cuda_dispatch(call, k);
        if (is_timed)
            PS_GPU_CALL(&d->gpu, cudaEventRecord, d->timers[2 * k + 1], d->gpu.compute);
    }
    ps_cuda_repack(call, &segment->download, PS_REGION_GRADIENT);
}

static void forget_graphs(struct ps_cuda_device *d)
{
    for (struct ps_cuda_program *program = d->programs; program; program = program->next) {
        for (size_t s = 0; s < d->schedule->segment_count; s++) {
            if (program->graphs[s])
                cudaGraphExecDestroy(program->graphs[s]);
            program->graphs[s] = NULL;
        }
    }
}

static void dry_run(struct ps_cuda_device *d, struct ps_cuda_call call)
{
    call.is_dry_run = true;
    for (size_t s = 0; s < d->schedule->segment_count && call.count > 0; s++)
        call_segment(d, &call, s);
    if (call.scratch_needed > d->scratch.size)
        forget_graphs(d);
    ps_gpu_reserve(&d->gpu, &d->scratch, call.scratch_needed, PS_ON_DEVICE);
}

static struct ps_cuda_program *find_program(struct ps_cuda_device *d, size_t batch_count)
{
    size_t count = slice_of(d, batch_count).padded_count;
    struct ps_cuda_program *program = d->programs;
    if (!d->schedule->graph->has_backward_pass)
        batch_count = count;
    while (program && program->batch_count != batch_count)
        program = program->next;
    if (program)
        return program;
    cudaGraphExec_t *graphs =
        ps_gpu_allocate(&d->gpu, d->schedule->segment_count, sizeof(cudaGraphExec_t));
    program = ps_gpu_allocate(&d->gpu, 1, sizeof *program);
    if (!graphs || !program)
        return NULL;
    *program = (struct ps_cuda_program){batch_count, .graphs = graphs, .next = d->programs};
    program->call = (struct ps_cuda_call){
        .schedule = d->schedule,
        .gpu = &d->gpu,
        .engines = &d->engines,
        .blas = &d->blas,
        .regions = d->regions,
        .scratch = &d->scratch,
        .keys = (const void *)(d->regions[PS_REGION_INPUT].device + d->schedule->keys_offset),
        .count = count,
        .fraction = (float)count / (float)batch_count};
    d->programs = program;
    dry_run(d, program->call);
    return program;
}

static void capture(struct ps_cuda_device *d, size_t segment)
{
    struct ps_gpu *gpu = &d->gpu;
    cudaGraph_t graph = NULL;
    if (!PS_GPU_CALL(gpu, cudaStreamBeginCapture, gpu->compute, cudaStreamCaptureModeThreadLocal))
        return;
    call_segment(d, &d->program->call, segment);
    /* Even after a failure, or the stream would go on capturing. */
    ps_gpu_check(gpu, cudaStreamEndCapture(gpu->compute, &graph), "cudaStreamEndCapture");
    PS_GPU_CALL(gpu, cudaGraphInstantiate, &d->program->graphs[segment], graph, 0);
    if (graph)
        cudaGraphDestroy(graph);
}

static void reserve_regions(struct ps_cuda_device *d)
{
    const size_t *sizes = d->schedule->sizes;
    size_t total_size = 0;
    for (size_t r = 0; r < PS_REGION_COUNT; r++)
        total_size += sizes[r];
    ps_gpu_require_memory(&d->gpu, total_size);
    for (size_t r = 0; r < PS_REGION_COUNT; r++)
        ps_gpu_reserve(&d->gpu, &d->regions[r], sizes[r],
                       r >= PS_REGION_CONSTANTS ? PS_ON_BOTH : PS_ON_DEVICE);
}

static void clear(struct ps_cuda_device *d, const struct ps_gpu_buffer *block)
{
    if (block->device)
        PS_GPU_CALL(&d->gpu, cudaMemsetAsync, block->device, 0, block->size, d->gpu.compute);
}

void ps_cuda_device_open(struct ps_cuda_device *d, const struct ps_cuda_schedule *s, size_t index,
                         int gpu_number)
{
    d->schedule = s;
    d->index = index;
    d->engines = (struct ps_cudnn_engines){.gpu = &d->gpu, .settings = &s->config.settings};
    d->engines.takes_tf32 = s->config.precision != PS_FP32;
    ps_gpu_open(&d->gpu, gpu_number);
    reserve_regions(d);
    if (d->gpu.has_failed)
        return;
    const struct ps_gpu_buffer *constants = &d->regions[PS_REGION_CONSTANTS];
    if (s->constants.size > 0)
        memcpy(constants->host, s->constants.data, s->constants.size);
    ps_gpu_upload(&d->gpu, constants->device, constants->host, s->constants.size);
    /* The gaps between tensors are summed and copied too. */
    clear(d, &d->regions[PS_REGION_GRADIENT]);
    clear(d, &d->regions[PS_REGION_OUTPUT]);
    find_program(d, s->config.batch_capacity);
}

void ps_cuda_device_close(struct ps_cuda_device *d)
{
    if (ps_gpu_synchronize(&d->gpu)) {
        forget_graphs(d);
        for (size_t i = 0; d->timers && i < 2 * d->schedule->ops.count && d->timers[i]; i++)
            cudaEventDestroy(d->timers[i]);
        ps_cudnn_engines_close(&d->engines);
        ps_cuda_blas_close(&d->blas);
        ps_gpu_release(&d->tables.upload);
        ps_gpu_release(&d->tables.gradient);
        for (size_t r = 0; r < PS_REGION_COUNT; r++)
            ps_gpu_release(&d->regions[r]);
        ps_gpu_release(&d->scratch);
        ps_gpu_close(&d->gpu);
    }
    ps_arena_free(&d->gpu.arena);
}

static void create_timers(struct ps_cuda_device *d)
{
    size_t count = 2 * d->schedule->ops.count;
    d->timers = ps_gpu_allocate(&d->gpu, count, sizeof(cudaEvent_t));
    for (size_t i = 0; d->timers && i < count; i++)
        PS_GPU_CALL(&d->gpu, cudaEventCreateWithFlags, &d->timers[i], cudaEventDefault);
}

/* This GPU's records of a value, in the caller's memory. */
static uint8_t *callers_part(const struct ps_cuda_device *d, const struct ps_pass *pass, size_t id,
                             size_t *size)
{
    const struct ps_value *value = &d->schedule->graph->values[id];
    *size = d->slice.count * ps_value_size(value);
    return (uint8_t *)ps_pass_locate(pass, value) + d->slice.first * ps_value_size(value);
}

/* Pinned values go up by themselves, and the others together with their neighbours. Values lie in
 * the order of their ids, before the keys and the views. */
static void send_input(struct ps_cuda_device *d, const struct ps_pass *pass,
                       const struct ps_cuda_pins *pins)
{
    const struct ps_cuda_schedule *s = d->schedule;
    const struct ps_gpu_buffer *input = &d->regions[PS_REGION_INPUT];
    size_t sent = 0, size;
    for (size_t id = 1; id < s->graph->value_count; id++) {
        if (s->locations[id].region != PS_REGION_INPUT)
            continue;
        size_t offset = s->locations[id].offset;
        const uint8_t *records = callers_part(d, pass, id, &size);
        if (!ps_cuda_pins_cover(pins, records, size)) {
            memcpy(input->host + offset, records, size);
            continue;
        }
        ps_gpu_upload(&d->gpu, input->device + sent, input->host + sent, offset - sent);
        ps_gpu_upload(&d->gpu, input->device + offset, records, size);
        sent = offset + size;
    }
    if (s->graph->has_backward_pass && pass->batch.random_keys)
        memcpy(input->host + s->keys_offset, pass->batch.random_keys + d->slice.first,
               d->slice.count * sizeof(uint64_t));
    ps_cuda_tables_send(&d->tables, &d->gpu, s, pass, d->slice,
                        (void *)(input->host + s->views_offset));
    ps_gpu_upload(&d->gpu, input->device + sent, input->host + sent,
                  s->sizes[PS_REGION_INPUT] - sent);
}

void ps_cuda_device_begin(struct ps_cuda_device *d, const struct ps_pass *pass,
                          const struct ps_cuda_pins *pins)
{
    ps_gpu_set_current(&d->gpu);
    d->slice = slice_of(d, pass->batch.count);
    d->is_timed = pass->profile && d->index + 1 == d->schedule->config.device_count;
    if (d->is_timed && !d->timers)
        create_timers(d);
    d->program = find_program(d, pass->batch.count);
    if (d->gpu.has_failed)
        return;
    send_input(d, pass, pins);
    if (d->program->call.count == 0) { /* the GPU still takes part in the sums */
        clear(d, &d->regions[PS_REGION_GRADIENT]);
        clear(d, &d->tables.gradient);
    } else if (d->program->has_run && !d->program->graphs[0] && !d->is_timed &&
               !d->engines.settings->is_eager) {
        for (size_t s = 0; s < d->schedule->segment_count; s++)
            capture(d, s);
        if (d->gpu.has_failed)
            ps_error_append(&d->gpu.error, "; PS_CUDA_GRAPHS=off turns graph capture off");
    }
}

void ps_cuda_device_advance(struct ps_cuda_device *d, size_t segment, const uint8_t *weights)
{
    struct ps_gpu *gpu = &d->gpu;
    const struct ps_cuda_transfer *transfer = &d->schedule->segments[segment].upload;
    ps_gpu_set_current(gpu);
    bool uploads = weights && transfer->size > 0;
    if (uploads)
        ps_gpu_upload(gpu, d->regions[PS_REGION_WEIGHTS].device + transfer->offset,
                      weights + transfer->offset, transfer->size);
    if (segment == 0 || uploads)
        ps_gpu_stream_wait(gpu, gpu->compute, gpu->upload);
    if (d->program->graphs[segment] && !d->is_timed)
        PS_GPU_CALL(gpu, cudaGraphLaunch, d->program->graphs[segment], gpu->compute);
    else if (d->program->call.count > 0)
        call_segment(d, &d->program->call, segment);
    ps_gpu_stream_wait(gpu, gpu->download, gpu->compute);
    d->program->has_run |= segment + 1 == d->schedule->segment_count;
}

void ps_cuda_device_deliver(struct ps_cuda_device *d, const struct ps_pass *pass)
{
    const struct ps_fused_ops *ops = &d->schedule->ops;
    for (size_t id = 1, size; id < d->schedule->graph->value_count; id++) {
        const struct ps_cuda_location *location = &d->schedule->locations[id];
        if (location->region != PS_REGION_OUTPUT)
            continue;
        uint8_t *records = callers_part(d, pass, id, &size);
        memcpy(records, d->regions[PS_REGION_OUTPUT].host + location->offset, size);
    }
    if (!d->is_timed)
        return;
    ps_gpu_set_current(&d->gpu);
    for (size_t k = 0; k < ops->count; k++) {
        float ms = 0;
        if (PS_GPU_CALL(&d->gpu, cudaEventElapsedTime, &ms, d->timers[2 * k], d->timers[2 * k + 1]))
            ps_profile_add_op(pass->profile, &ops->items[k], "GPU", pass->batch.count, ms);
    }
}
