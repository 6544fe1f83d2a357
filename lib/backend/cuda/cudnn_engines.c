#include "backend/cuda/cudnn_engines.h"

#include <stdio.h>

/* Late releases of cuDNN 9 can take the device's properties for the handle; all take the handle. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static const cudnnBackendAttributeName_t graph_handle = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
static const cudnnBackendAttributeName_t plan_handle = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
#pragma GCC diagnostic pop

static bool check(struct ps_cudnn_engines *e, cudnnStatus_t status, const char *what)
{
    char detail[256] = "";
    if (status != CUDNN_STATUS_SUCCESS) {
        cudnnGetLastErrorString(detail, sizeof detail);
        detail[strcspn(detail, "\n")] = '\0';
        ps_gpu_fail(e->gpu, "%s: %s%s%s", what, cudnnGetErrorString(status), *detail ? ": " : "",
                    detail);
    }
    return !e->gpu->has_failed;
}

/* Whether a status means that the engine does not support the problem. If a lack of memory or of a
 * library could rule an engine out, the bits would depend on the machine. */
static bool is_unsupported(cudnnStatus_t status)
{
    switch (status) {
    case CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED:
    case CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED:
    case CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED:
    case CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING:
    case CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE:
    case CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED:
    case CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH:
        return false;
    default:
        return CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_EXECUTION_FAILED;
    }
}

/* The fast engines for some large convolutions take about as much as their tensors. */
static size_t workspace_limit_of(const struct ps_cudnn_problem *p)
{
    size_t count = p->record_count * (ps_extent_count(p->in) + ps_extent_count(p->out)) +
                   p->size * p->size * p->in.channels * p->out.channels;
    return PS_MAX((size_t)1 << 30, 2 * count * sizeof(float));
}

static void discard(struct ps_cudnn_engines *e, struct ps_cudnn_engine *engine, size_t count)
{
    if (!is_unsupported(engine->pool.status))
        check(e, engine->pool.status, ps_cudnn_problem_to_text(&engine->problem).text);
    ps_cudnn_pool_truncate(&engine->pool, count);
}

static bool accepts(const struct ps_cudnn_engines *e, const struct ps_cudnn_problem *problem,
                    cudnnBackendNumericalNote_t note)
{
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
        return e->settings->takes_any_engine;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: /* on floats, that is TF32 */
        return problem->is_bf16 || e->takes_tf32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
        return false;
    default:
        return true;
    }
}

/* Such an engine takes a second to compile, and exists only where NVRTC does. */
static bool needs_compiling(struct ps_cudnn_pool *pool, ps_descriptor engine)
{
    cudnnBackendBehaviorNote_t notes[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    size_t count = ps_descriptor_read(pool, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                      CUDNN_TYPE_BEHAVIOR_NOTE, PS_COUNT_OF(notes), notes);
    for (size_t i = 0; i < count; i++)
        if (notes[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)
            return true;
    return false;
}

/* Sets the engine's plan, unless the configuration is not acceptable. */
static void try_config(struct ps_cudnn_engines *e, struct ps_cudnn_engine *engine,
                       ps_descriptor config)
{
    struct ps_cudnn_pool *pool = &engine->pool;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    ps_descriptor found = ps_descriptor_new(pool, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    int64_t size = -1;
    ps_descriptor_read(pool, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                       &found);
    ps_descriptor_read(pool, found, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1,
                       &engine->number);
    if (needs_compiling(pool, found))
        return;
    size_t note_count = ps_descriptor_read(pool, found, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                           CUDNN_TYPE_NUMERICAL_NOTE, PS_COUNT_OF(notes), notes);
    for (size_t i = 0; i < note_count; i++)
        if (!accepts(e, &engine->problem, notes[i]))
            return;
    const struct ps_cudnn_attribute fields[] = {
        PS_CUDNN_LINK(EXECUTION_PLAN_ENGINE_CONFIG, config),
        {plan_handle, CUDNN_TYPE_HANDLE, 1, &e->handle},
    };
    ps_descriptor plan = ps_descriptor_make(pool, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, fields,
                                            PS_COUNT_OF(fields));
    ps_descriptor_read(pool, plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                       &size);
    if (pool->status != CUDNN_STATUS_SUCCESS || size < 0 ||
        (size_t)size > workspace_limit_of(&engine->problem))
        return;
    engine->plan = plan;
    engine->workspace_size = (size_t)size;
}

static void try_heuristic(struct ps_cudnn_engines *e, struct ps_cudnn_engine *engine,
                          ps_descriptor graph, cudnnBackendHeurMode_t mode)
{
    struct ps_cudnn_pool *pool = &engine->pool;
    const struct ps_cudnn_attribute fields[] = {
        PS_CUDNN_LINK(ENGINEHEUR_OPERATION_GRAPH, graph),
        PS_CUDNN_VALUE(ENGINEHEUR_MODE, HEUR_MODE, &mode),
    };
    ps_descriptor heuristic =
        ps_descriptor_make(pool, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, fields, PS_COUNT_OF(fields));
    size_t count = ps_descriptor_read(pool, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                      CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    size_t first = pool->count;
    for (size_t i = 0; i < count; i++)
        ps_descriptor_new(pool, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    size_t end = pool->count;
    if (count > 0)
        count = ps_descriptor_read(pool, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, count, pool->items + first);
    for (size_t i = 0; i < count && !e->gpu->has_failed; i++) {
        try_config(e, engine, pool->items[first + i]);
        if (engine->plan)
            return;
        discard(e, engine, end);
    }
}

static void choose(struct ps_cudnn_engines *e, struct ps_cudnn_engine *engine)
{
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    struct ps_cudnn_pool *pool = &engine->pool;
    ps_descriptor operation = ps_cudnn_problem_describe(&engine->problem, pool);
    const struct ps_cudnn_attribute fields[] = {
        PS_CUDNN_LINK(OPERATIONGRAPH_OPS, operation),
        {graph_handle, CUDNN_TYPE_HANDLE, 1, &e->handle},
    };
    ps_descriptor graph = ps_descriptor_make(pool, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, fields,
                                             PS_COUNT_OF(fields));
    size_t kept_count = pool->count;
    for (size_t m = 0; m < PS_COUNT_OF(modes); m++) {
        if (pool->status != CUDNN_STATUS_SUCCESS || e->gpu->has_failed)
            break;
        try_heuristic(e, engine, graph, modes[m]);
        if (engine->plan)
            return;
        discard(e, engine, kept_count);
    }
    struct ps_cudnn_problem_name name = ps_cudnn_problem_to_text(&engine->problem);
    check(e, pool->status, name.text);
    ps_gpu_fail(e->gpu, "cuDNN has no %sengine for the %s",
                e->settings->takes_any_engine ? "" : "deterministic ", name.text);
}

const struct ps_cudnn_engine *ps_cudnn_engines_find(struct ps_cudnn_engines *e,
                                                    const struct ps_cudnn_problem *problem)
{
    struct ps_cudnn_engine *engine = e->first;
    if (e->gpu->has_failed)
        return NULL;
    while (engine && memcmp(&engine->problem, problem, sizeof *problem) != 0)
        engine = engine->next;
    if (engine)
        return engine;
    if (!e->handle && check(e, cudnnCreate(&e->handle), "cudnnCreate"))
        check(e, cudnnSetStream(e->handle, e->gpu->compute), "cudnnSetStream");
    engine = ps_gpu_allocate(e->gpu, 1, sizeof *engine);
    if (e->gpu->has_failed)
        return NULL;
    *engine = (struct ps_cudnn_engine){*problem, .next = e->first};
    e->first = engine;
    choose(e, engine);
    if (e->gpu->has_failed)
        return NULL;
    if (e->settings->is_verbose)
        fprintf(stderr, "GPU %d: %s: engine %jd, workspace %zu\n", e->gpu->number,
                ps_cudnn_problem_to_text(problem).text, (intmax_t)engine->number,
                engine->workspace_size);
    return engine;
}

void ps_cudnn_engines_run(struct ps_cudnn_engines *e, const struct ps_cudnn_engine *engine,
                          void *const tensors[PS_CUDNN_ROLE_COUNT], void *workspace)
{
    static const int64_t ids[] = {PS_CUDNN_X + 1, PS_CUDNN_Y + 1, PS_CUDNN_FILTER + 1};
    if (e->gpu->has_failed)
        return;
    const struct ps_cudnn_attribute fields[] = {
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, PS_CUDNN_ROLE_COUNT, tensors},
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, PS_CUDNN_ROLE_COUNT, ids},
        PS_CUDNN_VALUE(VARIANT_PACK_WORKSPACE, VOID_PTR, &workspace),
    };
    struct ps_cudnn_pool pool = {0};
    ps_descriptor pack = ps_descriptor_make(&pool, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, fields,
                                            PS_COUNT_OF(fields));
    if (pool.status == CUDNN_STATUS_SUCCESS)
        pool.status = cudnnBackendExecute(e->handle, engine->plan, pack);
    check(e, pool.status, ps_cudnn_problem_to_text(&engine->problem).text);
    ps_cudnn_pool_free(&pool);
}

void ps_cudnn_engines_close(struct ps_cudnn_engines *e)
{
    for (struct ps_cudnn_engine *engine = e->first; engine; engine = engine->next)
        ps_cudnn_pool_free(&engine->pool);
    if (e->handle)
        cudnnDestroy(e->handle);
}
