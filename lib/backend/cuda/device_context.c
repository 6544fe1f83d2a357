#include "backend/cuda/device_context.h"

static void *allocate(struct ps_cuda_hand *h, size_t count, size_t size)
{
    struct ps_error err;
    void *memory = ps_arena_allocate(&h->arena, count, size, &err);
    if (!memory)
        ps_gpu_fail(&h->gpu, "%s", err.text);
    return memory;
}

/* Evaluation always computes a full batch, so that one set of engines gives every record its
 * bits. */
static struct ps_cuda_portion portion_of(const struct ps_cuda_hand *h, size_t batch_count)
{
    size_t first = batch_count * h->config.index / h->config.hand_count;
    size_t count = batch_count * (h->config.index + 1) / h->config.hand_count - first;
    return (struct ps_cuda_portion){
        first, count, h->schedule->is_training ? count : h->schedule->config.capacity};
}

static struct ps_cuda_call call_of(struct ps_cuda_hand *h, const struct ps_cuda_program *program)
{
    return (struct ps_cuda_call){.schedule = h->schedule,
                                 .gpu = &h->gpu,
                                 .engines = &h->engines,
                                 .blas = &h->blas,
                                 .regions = h->regions,
                                 .count = program->count,
                                 .share = (float)program->count / (float)program->batch_count,
                                 .is_short = program->batch_count < h->config.capacity,
                                 .scratch = h->scratch.device};
}

static void call_segment(struct ps_cuda_hand *h, struct ps_cuda_call *call, size_t index)
{
    const struct ps_cuda_segment *segment = &h->schedule->segments[index];
    bool is_timed = h->is_timed && call->scratch;
    ps_cuda_call_transposals(call, &segment->arriving, PS_REGION_WEIGHTS);
    for (size_t u = segment->first; u < segment->end; u++) {
        if (is_timed)
            PS_GPU_CALL(&h->gpu, cudaEventRecord, h->clocks[2 * u], h->gpu.working);
        ps_cuda_call_unit(call, u);
        if (is_timed)
            PS_GPU_CALL(&h->gpu, cudaEventRecord, h->clocks[2 * u + 1], h->gpu.working);
    }
    ps_cuda_call_transposals(call, &segment->leaving, PS_REGION_GRADIENT);
}

static void forget_graphs(struct ps_cuda_hand *h)
{
    for (struct ps_cuda_program *program = h->programs; program; program = program->next) {
        for (size_t s = 0; s < h->schedule->segment_count; s++) {
            if (program->graphs[s])
                cudaGraphExecDestroy(program->graphs[s]);
            program->graphs[s] = NULL;
        }
    }
}

static void rehearse(struct ps_cuda_hand *h, const struct ps_cuda_program *program)
{
    struct ps_cuda_call call = call_of(h, program);
    call.scratch = NULL;
    for (size_t s = 0; s < h->schedule->segment_count && program->count > 0; s++)
        call_segment(h, &call, s);
    if (call.scratch_needed > h->scratch.size)
        forget_graphs(h);
    ps_gpu_reserve(&h->gpu, &h->scratch, call.scratch_needed, PS_ON_DEVICE);
}

static struct ps_cuda_program *find_program(struct ps_cuda_hand *h, size_t batch_count)
{
    size_t count = portion_of(h, batch_count).padded_count;
    struct ps_cuda_program *program = h->programs;
    if (!h->schedule->is_training)
        batch_count = count;
    while (program && program->batch_count != batch_count)
        program = program->next;
    if (program)
        return program;
    cudaGraphExec_t *graphs = allocate(h, h->schedule->segment_count, sizeof(cudaGraphExec_t));
    program = allocate(h, 1, sizeof *program);
    if (!graphs || !program)
        return NULL;
    *program = (struct ps_cuda_program){
        .count = count, .batch_count = batch_count, .graphs = graphs, .next = h->programs};
    h->programs = program;
    rehearse(h, program);
    return program;
}

static void capture(struct ps_cuda_hand *h, size_t segment)
{
    struct ps_gpu *gpu = &h->gpu;
    struct ps_cuda_call call = call_of(h, h->program);
    cudaGraph_t graph = NULL;
    if (!PS_GPU_CALL(gpu, cudaStreamBeginCapture, gpu->working, cudaStreamCaptureModeThreadLocal))
        return;
    call_segment(h, &call, segment);
    /* Even after a failure, or the stream would go on capturing. */
    ps_gpu_check(gpu, cudaStreamEndCapture(gpu->working, &graph), "cudaStreamEndCapture");
    PS_GPU_CALL(gpu, cudaGraphInstantiate, &h->program->graphs[segment], graph, 0);
    if (graph)
        cudaGraphDestroy(graph);
}

static void reserve_regions(struct ps_cuda_hand *h)
{
    const size_t *sizes = h->schedule->sizes;
    size_t total_size = 0;
    for (size_t r = 0; r < PS_REGION_COUNT; r++)
        total_size += sizes[r];
    ps_gpu_require_memory(&h->gpu, total_size);
    for (size_t r = 0; r < PS_REGION_COUNT; r++) {
        bool is_shared = r == PS_REGION_WEIGHTS || r == PS_REGION_GRADIENT;
        bool travels = r >= PS_REGION_CONSTANTS || (is_shared && h->config.index == 0);
        ps_gpu_reserve(&h->gpu, &h->regions[r], sizes[r], travels ? PS_ON_BOTH : PS_ON_DEVICE);
    }
}

static void clear(struct ps_cuda_hand *h, const struct ps_gpu_block *block)
{
    if (block->device)
        PS_GPU_CALL(&h->gpu, cudaMemsetAsync, block->device, 0, block->size, h->gpu.working);
}

void ps_cuda_hand_open(struct ps_cuda_hand *h, struct ps_cuda_hand_config config)
{
    const struct ps_cuda_schedule *s = config.schedule;
    h->schedule = s;
    h->config = config;
    h->engines = (struct ps_cudnn_engines){
        .gpu = &h->gpu, .settings = config.settings, .takes_tf32 = s->config.precision != PS_FP32};
    ps_cuda_tables_open(&h->tables, s);
    ps_gpu_open(&h->gpu, config.gpu_number);
    reserve_regions(h);
    if (h->gpu.has_failed)
        return;
    const struct ps_gpu_block *constants = &h->regions[PS_REGION_CONSTANTS];
    if (s->constants.size > 0)
        memcpy(constants->host, s->constants.data, s->constants.size);
    ps_gpu_upload(&h->gpu, constants->device, constants->host, s->constants.size);
    /* The gaps between tensors are summed and copied too. */
    clear(h, &h->regions[PS_REGION_GRADIENT]);
    clear(h, &h->regions[PS_REGION_OUTPUT]);
    find_program(h, config.capacity);
}

void ps_cuda_hand_close(struct ps_cuda_hand *h)
{
    if (ps_gpu_settle(&h->gpu)) {
        forget_graphs(h);
        for (size_t i = 0; h->clocks && i < 2 * h->schedule->units.count && h->clocks[i]; i++)
            cudaEventDestroy(h->clocks[i]);
        ps_cudnn_engines_close(&h->engines);
        ps_cuda_blas_close(&h->blas);
        ps_cuda_tables_close(&h->tables);
        for (size_t r = 0; r < PS_REGION_COUNT; r++)
            ps_gpu_release(&h->regions[r]);
        ps_gpu_release(&h->scratch);
        ps_gpu_close(&h->gpu);
    }
    ps_arena_free(&h->arena);
}

static void wind_clocks(struct ps_cuda_hand *h)
{
    size_t count = 2 * h->schedule->units.count;
    h->clocks = allocate(h, count, sizeof(cudaEvent_t));
    for (size_t i = 0; h->clocks && i < count; i++)
        PS_GPU_CALL(&h->gpu, cudaEventCreateWithFlags, &h->clocks[i], cudaEventDefault);
}

/* Copies this GPU's records of each value in a region, from the caller or to it. */
static void exchange(const struct ps_cuda_hand *h, const struct ps_pass *pass,
                     enum ps_cuda_region region)
{
    const struct ps_cuda_schedule *s = h->schedule;
    for (size_t id = 1; id < s->graph->value_count; id++) {
        if (s->homes[id].region != region)
            continue;
        size_t size = ps_value_size(&s->graph->values[id]);
        uint8_t *ours = h->regions[region].host + s->homes[id].offset;
        uint8_t *theirs =
            (uint8_t *)ps_pass_locate(pass, &s->graph->values[id]) + h->portion.first * size;
        bool is_input = region == PS_REGION_INPUT;
        memcpy(is_input ? ours : theirs, is_input ? theirs : ours, h->portion.count * size);
    }
}

static void send_input(struct ps_cuda_hand *h, const struct ps_pass *pass)
{
    const struct ps_cuda_schedule *s = h->schedule;
    const struct ps_gpu_block *input = &h->regions[PS_REGION_INPUT];
    exchange(h, pass, PS_REGION_INPUT);
    if (s->is_training && pass->batch.keys)
        memcpy(input->host + s->keys_offset, pass->batch.keys + h->portion.first,
               h->portion.count * sizeof(uint64_t));
    ps_cuda_tables_send(&h->tables, &h->gpu, s, pass, h->portion,
                        (void *)(input->host + s->views_offset));
    ps_gpu_upload(&h->gpu, input->device, input->host, s->sizes[PS_REGION_INPUT]);
}

void ps_cuda_hand_begin(struct ps_cuda_hand *h, const struct ps_pass *pass)
{
    ps_gpu_enter(&h->gpu);
    h->portion = portion_of(h, pass->batch.count);
    h->is_timed = pass->profile && h->config.index + 1 == h->config.hand_count;
    if (h->is_timed && !h->clocks)
        wind_clocks(h);
    h->program = find_program(h, pass->batch.count);
    if (h->gpu.has_failed)
        return;
    send_input(h, pass);
    if (h->program->count == 0) { /* the GPU still takes part in the sums */
        clear(h, &h->regions[PS_REGION_GRADIENT]);
        clear(h, &h->tables.gradient);
    } else if (h->program->has_run && !h->program->graphs[0] && !h->is_timed &&
               !h->engines.settings->is_eager) {
        for (size_t s = 0; s < h->schedule->segment_count; s++)
            capture(h, s);
        if (h->gpu.has_failed)
            ps_error_append(&h->gpu.error, "; PS_CUDA_GRAPHS=off turns graph capture off");
    }
}

void ps_cuda_hand_advance(struct ps_cuda_hand *h, size_t segment, const uint8_t *weights)
{
    struct ps_gpu *gpu = &h->gpu;
    const struct ps_cuda_parcel *parcel = &h->schedule->segments[segment].arriving;
    struct ps_cuda_call call = call_of(h, h->program);
    ps_gpu_enter(gpu);
    ps_gpu_upload(gpu, h->regions[PS_REGION_WEIGHTS].device + parcel->offset,
                  weights + parcel->offset, parcel->size);
    if (segment == 0 || parcel->size > 0)
        ps_gpu_follow(gpu, gpu->working, gpu->inward);
    if (h->program->graphs[segment] && !h->is_timed)
        PS_GPU_CALL(gpu, cudaGraphLaunch, h->program->graphs[segment], gpu->working);
    else if (h->program->count > 0)
        call_segment(h, &call, segment);
    ps_gpu_follow(gpu, gpu->outward, gpu->working);
    h->program->has_run |= segment + 1 == h->schedule->segment_count;
}

void ps_cuda_hand_deliver(struct ps_cuda_hand *h, const struct ps_pass *pass)
{
    const struct ps_units *units = &h->schedule->units;
    exchange(h, pass, PS_REGION_OUTPUT);
    if (!h->is_timed)
        return;
    ps_gpu_enter(&h->gpu);
    for (size_t u = 0; u < units->count; u++) {
        float ms = 0;
        if (PS_GPU_CALL(&h->gpu, cudaEventElapsedTime, &ms, h->clocks[2 * u], h->clocks[2 * u + 1]))
            ps_profile_add_unit(pass->profile, &units->items[u], "cuDNN", pass->batch.count, ms);
    }
}
