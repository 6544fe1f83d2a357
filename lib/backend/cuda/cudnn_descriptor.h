/* A thin layer over the descriptors of cuDNN's graph API.
 *
 * A pool owns the descriptors that were made in it. The pool remembers its first failure and makes
 * nothing after that, so callers check once. */
#pragma once

#include "base/memory.h"

#include <cudnn.h>

typedef cudnnBackendDescriptor_t ps_descriptor;

/* Starts zeroed. */
struct ps_cudnn_pool {
    ps_descriptor *items;
    size_t count, capacity;
    cudnnStatus_t status;
};

struct ps_cudnn_attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count; /* 0 leaves the attribute unset */
    const void *values;
};

#define PS_CUDNN_VALUE(name, type, pointer)                                                        \
    {                                                                                              \
        CUDNN_ATTR_##name, CUDNN_TYPE_##type, 1, pointer                                           \
    }
#define PS_CUDNN_LINK(name, descriptor) PS_CUDNN_VALUE(name, BACKEND_DESCRIPTOR, &(descriptor))

/* Creates an empty descriptor, for cuDNN to fill. */
ps_descriptor ps_descriptor_new(struct ps_cudnn_pool *pool, cudnnBackendDescriptorType_t type);

/* Creates a descriptor, sets its attributes and finalizes it. */
ps_descriptor ps_descriptor_make(struct ps_cudnn_pool *pool, cudnnBackendDescriptorType_t type,
                                 const struct ps_cudnn_attribute *fields, size_t field_count);

/* Reads up to count values, and returns how many there were. */
size_t ps_descriptor_read(struct ps_cudnn_pool *pool, ps_descriptor descriptor,
                          cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                          size_t count, void *values);

/* Destroys all but the first `count` descriptors, the newest first, and forgets the failure. */
void ps_cudnn_pool_truncate(struct ps_cudnn_pool *pool, size_t count);
void ps_cudnn_pool_free(struct ps_cudnn_pool *pool);
