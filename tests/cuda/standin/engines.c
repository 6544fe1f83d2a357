/* The engines that heuristics offer, and all else that can be asked of a descriptor.
 *
 * What has no engine is what has none in cuDNN 9.19. The worst engines come first. */
#include "dnn.h"

#include <string.h>

/* As in cuDNN, the count that is announced includes engines that are then not given. */
enum { WITHHELD_COUNT = 2 };

static size_t convolution_engines(const struct problem *p, cudnnBackendHeurMode_t mode,
                                  int capability, struct engine *engines)
{
    const struct tensor *x = &p->tensors[X], *w = &p->tensors[W], *y = &p->tensors[Y];
    bool is_fp32 = x->type == CUDNN_DATA_FLOAT;
    if (w->type != x->type || y->type != x->type || (!is_fp32 && capability < 80))
        return 0;
    size_t count = 0, size = 1000 + tensor_size(y) / 3;
    engines[count++] = (struct engine){1, NOTE(NONDETERMINISTIC)};
    if (mode == CUDNN_HEUR_MODE_FALLBACK) {
        engines[count++] = (struct engine){0, NOTE(STRICT_NAN_PROP)};
        return count;
    }
    if (is_fp32)
        engines[count++] = (struct engine){2, NOTE(TENSOR_CORE) | NOTE(DOWN_CONVERT_INPUTS)};
    engines[count++] = (struct engine){3, NOTE(REDUCED_PRECISION_REDUCTION)};
    engines[count++] = (struct engine){8, .needs_compiling = true};
    engines[count++] = (struct engine){4, .is_unfit = true};
    engines[count++] = (struct engine){5, .workspace_size = (size_t)1 << 40};
    if (capability >= 80 && x->alignment >= 16 && w->alignment >= 16 && y->alignment >= 16)
        engines[count++] = (struct engine){6, NOTE(TENSOR_CORE), .workspace_size = size};
    if (x->c % 2 == 0)
        engines[count++] = (struct engine){7, .workspace_size = 2 * size};
    return count;
}

static size_t list_engines(const struct descriptor *heuristics, struct engine *engines)
{
    const struct descriptor *graph = linked(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    cudnnBackendHeurMode_t mode =
        (cudnnBackendHeurMode_t)required(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE)->codes[0];
    int capability = settings.capabilities[graph->object.device];
    INSIST(mode < CUDNN_HEUR_MODES_COUNT, "there is no such mode");
    INSIST(graph->object.is_alive, "the operation graph is already destroyed");
    if (settings.real_cudnn)
        return real_cudnn_engines(graph, mode, capability, engines);
    struct problem p = problem_of(graph);
    return convolution_engines(&p, mode, capability, engines);
}

/* The caller makes the descriptors that a query fills. */
static void fill(void *handle, cudnnBackendDescriptorType_t type, struct descriptor *graph,
                 struct engine engine)
{
    struct descriptor *d = descriptor_find(handle, type, false);
    d->graph = hold(graph);
    d->engine = engine;
    d->is_final = true;
}

struct query {
    cudnnBackendAttributeType_t type;
    size_t room;
    void *elements;
};

static const struct descriptor *asked(const void *handle, cudnnBackendDescriptorType_t owner,
                                      const struct query *q, cudnnBackendAttributeType_t type)
{
    INSIST(q->type == type, "the attribute is of type %d, not %d", type, q->type);
    return descriptor_find(handle, owner, true);
}

static size_t give_results(const void *handle, const struct query *q)
{
    const struct descriptor *d =
        asked(handle, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, q, CUDNN_TYPE_BACKEND_DESCRIPTOR);
    struct engine engines[ENGINES_MAX];
    size_t count = list_engines(d, engines);
    if (q->room == 0)
        return count + WITHHELD_COUNT;
    count = PS_MIN(count, q->room);
    for (size_t i = 0; i < count; i++)
        fill(((void **)q->elements)[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
             linked(d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), engines[i]);
    return count;
}

static size_t give_notes(unsigned notes, const struct query *q)
{
    size_t count = 0;
    for (int note = 0; notes >> note > 0; note++)
        if (notes >> note & 1 && count++ < q->room)
            ((int *)q->elements)[count - 1] = note;
    INSIST(q->room == 0 || count <= q->room, "there is no room for all %zu notes", count);
    return count;
}

static size_t give_integer(int64_t value, const struct query *q)
{
    if (q->room > 0)
        memcpy(q->elements, &value, sizeof value);
    return 1;
}

static size_t give(const void *handle, cudnnBackendAttributeName_t name, const struct query *q)
{
    const struct descriptor *d;
    switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
        return give_results(handle, q);
    case CUDNN_ATTR_ENGINECFG_ENGINE:
        d = asked(handle, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, q, CUDNN_TYPE_BACKEND_DESCRIPTOR);
        if (q->room > 0)
            fill(*(void **)q->elements, CUDNN_BACKEND_ENGINE_DESCRIPTOR, d->graph, d->engine);
        return 1;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
        d = asked(handle, CUDNN_BACKEND_ENGINE_DESCRIPTOR, q, CUDNN_TYPE_INT64);
        return give_integer(d->engine.index, q);
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
        d = asked(handle, CUDNN_BACKEND_ENGINE_DESCRIPTOR, q, CUDNN_TYPE_NUMERICAL_NOTE);
        return give_notes(d->engine.notes, q);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
        d = asked(handle, CUDNN_BACKEND_ENGINE_DESCRIPTOR, q, CUDNN_TYPE_BEHAVIOR_NOTE);
        return give_notes(
            (unsigned)d->engine.needs_compiling << CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION, q);
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
        d = asked(handle, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, q, CUDNN_TYPE_INT64);
        return give_integer((int64_t)d->engine.workspace_size, q);
    default:
        fault("a query of attribute %d is not modelled", name);
    }
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *elements)
{
    ENTER_DNN();
    INSIST(room == 0 || (room > 0 && elements), "there is nowhere to put the elements");
    size_t given_count = give(handle, name, &(struct query){type, (size_t)room, elements});
    if (count)
        *count = (int64_t)given_count;
    return CUDNN_STATUS_SUCCESS;
}
