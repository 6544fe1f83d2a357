/* cuDNN's handles, and the life of a descriptor. */
#include "dnn.h"

#include <stdio.h>
#include <string.h>

size_t cudnnGetVersion(void)
{
    return CUDNN_VERSION;
}

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    if (status == CUDNN_STATUS_SUCCESS)
        return "CUDNN_STATUS_SUCCESS";
    if (status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE)
        return "CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE";
    return status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED"
                                                : "CUDNN_STATUS_EXECUTION_FAILED";
}

void cudnnGetLastErrorString(char *message, size_t size)
{
    snprintf(message, size, "%s", "the stand-in was set to fail");
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    ENTER_DNN();
    *handle = handle_new(DNN_HANDLE, sizeof(struct dnn_handle));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    ENTER();
    handle_end(DNN_HANDLE, handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    ENTER_DNN();
    struct dnn_handle *h = object_find_here(DNN_HANDLE, handle);
    h->stream = (cudaStream_t)stream_find_here(stream);
    return CUDNN_STATUS_SUCCESS;
}

const struct attribute *attribute_of(const struct descriptor *d, cudnnBackendAttributeName_t name)
{
    for (size_t i = 0; i < d->attribute_count; i++)
        if (d->attributes[i].name == name)
            return &d->attributes[i];
    return NULL;
}

const struct attribute *required(const struct descriptor *d, cudnnBackendAttributeName_t name)
{
    const struct attribute *a = attribute_of(d, name);
    INSIST(a, "%s is not set", rule_of(name)->text);
    return a;
}

struct descriptor *linked(const struct descriptor *d, cudnnBackendAttributeName_t name)
{
    return required(d, name)->pointers[0];
}

struct descriptor *descriptor_find(const void *handle, cudnnBackendDescriptorType_t type,
                                   bool is_final)
{
    struct descriptor *d = object_find(DESCRIPTOR, handle);
    INSIST(d->type == type, "the descriptor is of type %d, not %d", d->type, type);
    INSIST(d->is_final == is_final, "the descriptor is %s finalized", is_final ? "not" : "already");
    return d;
}

static size_t link_count(const struct attribute *a)
{
    return a->type == CUDNN_TYPE_BACKEND_DESCRIPTOR || a->type == CUDNN_TYPE_HANDLE ? a->count : 0;
}

static void clear_descriptor(void *object)
{
    struct descriptor *d = object;
    for (const struct attribute *a = d->attributes; a < d->attributes + d->attribute_count; a++)
        for (size_t i = 0; i < link_count(a); i++)
            let_go(a->pointers[i]);
    let_go(d->graph);
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *handle)
{
    ENTER_DNN();
    struct descriptor *d = object_new(DESCRIPTOR, sizeof *d);
    d->object.clear = clear_descriptor;
    d->type = type;
    *handle = d;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle)
{
    ENTER();
    object_end(object_find(DESCRIPTOR, handle));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *elements)
{
    ENTER_DNN();
    const struct attribute_rule *rule = rule_of(name);
    struct descriptor *d = descriptor_find(handle, rule->owner, false);
    INSIST(type == rule->type, "%s is of type %d, not %d", rule->text, rule->type, type);
    INSIST(elements && count > 0 && (size_t)count <= rule->count_max, "%s cannot have %jd elements",
           rule->text, (intmax_t)count);
    INSIST(!attribute_of(d, name), "%s is set twice", rule->text);
    struct attribute *a = &d->attributes[d->attribute_count++];
    *a = (struct attribute){name, type, (size_t)count};
    memcpy(a->integers, elements, a->count * element_size(type));
    for (size_t i = 0; i < link_count(a); i++) {
        hold(object_find(type == CUDNN_TYPE_HANDLE ? DNN_HANDLE : DESCRIPTOR, a->pointers[i]));
        INSIST(type == CUDNN_TYPE_HANDLE || ((struct descriptor *)a->pointers[i])->is_final,
               "%s is not finalized", rule->text);
    }
    return CUDNN_STATUS_SUCCESS;
}

/* cuDNN does not promise to copy what it is given. The depths are those to which NVIDIA's own
 * front end keeps descriptors alive. */
static void check_links(const struct descriptor *d, size_t depth)
{
    for (const struct attribute *a = d->attributes; a < d->attributes + d->attribute_count; a++)
        for (size_t i = 0; i < link_count(a); i++) {
            const struct object *object = a->pointers[i];
            INSIST(object->is_alive, "%s is already destroyed", rule_of(a->name)->text);
            if (depth > 1 && object->kind == DESCRIPTOR)
                check_links(a->pointers[i], depth - 1);
        }
}

static cudnnStatus_t finalize_plan(struct descriptor *plan)
{
    const struct descriptor *configuration =
        descriptor_find(linked(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG),
                        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true);
    forbid_in_capture(); /* it may load kernels */
    object_find_here(DNN_HANDLE, linked(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
    INSIST(configuration->graph->object.is_alive, "the operation graph is already destroyed");
    if (configuration->engine.needs_compiling) /* as on a machine without NVRTC */
        return CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING;
    if (settings.lacks_cudnn_library)
        return CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
    if (configuration->engine.is_unfit)
        return CUDNN_STATUS_NOT_SUPPORTED;
    plan->object.device = current_device;
    plan->graph = hold(configuration->graph);
    plan->engine = configuration->engine;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize(struct descriptor *d)
{
    switch (d->type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        tensor_of(d);
        break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        object_find_here(DNN_HANDLE, linked(d, CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
        d->object.device = current_device;
        problem_of(d);
        break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        descriptor_find(linked(d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH),
                        CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, true);
        break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return finalize_plan(d);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
        fault("only the engines that heuristics offer are modelled");
    default:
        break;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle)
{
    ENTER_DNN();
    struct descriptor *d = object_find(DESCRIPTOR, handle);
    INSIST(!d->is_final, "the descriptor is already finalized");
    for (const struct attribute_rule *rule = attribute_rules; rule->text; rule++)
        if (rule->owner == d->type && rule->is_required)
            required(d, rule->name);
    check_links(d, 2);
    cudnnStatus_t status = finalize(d);
    d->is_final = status == CUDNN_STATUS_SUCCESS;
    return status;
}
