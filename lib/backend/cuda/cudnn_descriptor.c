#include "backend/cuda/cudnn_descriptor.h"

#include <stdlib.h>

static bool is_ok(const struct ps_cudnn_pool *pool)
{
    return pool->status == CUDNN_STATUS_SUCCESS;
}

ps_descriptor ps_descriptor_new(struct ps_cudnn_pool *pool, cudnnBackendDescriptorType_t type)
{
    ps_descriptor made = NULL;
    struct ps_error ignored;
    if (is_ok(pool) &&
        ps_grow(&pool->items, &pool->capacity, pool->count + 1, sizeof made, &ignored) < 0)
        pool->status = CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    if (is_ok(pool))
        pool->status = cudnnBackendCreateDescriptor(type, &made);
    if (!is_ok(pool))
        return NULL;
    pool->items[pool->count++] = made;
    return made;
}

ps_descriptor ps_descriptor_make(struct ps_cudnn_pool *pool, cudnnBackendDescriptorType_t type,
                                 const struct ps_cudnn_attribute *fields, size_t field_count)
{
    ps_descriptor made = ps_descriptor_new(pool, type);
    for (const struct ps_cudnn_attribute *f = fields; f < fields + field_count; f++)
        if (is_ok(pool) && f->count > 0)
            pool->status = cudnnBackendSetAttribute(made, f->name, f->type, f->count, f->values);
    if (is_ok(pool))
        pool->status = cudnnBackendFinalize(made);
    return made;
}

size_t ps_descriptor_read(struct ps_cudnn_pool *pool, ps_descriptor descriptor,
                          cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                          size_t count, void *values)
{
    int64_t found = 0;
    if (is_ok(pool))
        pool->status =
            cudnnBackendGetAttribute(descriptor, name, type, (int64_t)count, &found, values);
    if (!is_ok(pool) || found < 0)
        return 0;
    return values ? PS_MIN((size_t)found, count) : (size_t)found;
}

void ps_cudnn_pool_truncate(struct ps_cudnn_pool *pool, size_t count)
{
    while (pool->count > count)
        cudnnBackendDestroyDescriptor(pool->items[--pool->count]);
    pool->status = CUDNN_STATUS_SUCCESS;
}

void ps_cudnn_pool_free(struct ps_cudnn_pool *pool)
{
    ps_cudnn_pool_truncate(pool, 0);
    free(pool->items);
    *pool = (struct ps_cudnn_pool){0};
}
