#include "backend/cuda/cudnn_descriptor.h"

#include <stdlib.h>

static bool is_well(const struct ps_descriptor_pile *pile)
{
    return pile->status == CUDNN_STATUS_SUCCESS;
}

ps_descriptor ps_descriptor_new(struct ps_descriptor_pile *pile, cudnnBackendDescriptorType_t type)
{
    ps_descriptor made = NULL;
    struct ps_error ignored;
    if (is_well(pile) &&
        ps_grow(&pile->items, &pile->capacity, pile->count + 1, sizeof made, &ignored) < 0)
        pile->status = CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    if (is_well(pile))
        pile->status = cudnnBackendCreateDescriptor(type, &made);
    if (!is_well(pile))
        return NULL;
    pile->items[pile->count++] = made;
    return made;
}

ps_descriptor ps_descriptor_make(struct ps_descriptor_pile *pile, cudnnBackendDescriptorType_t type,
                                 const struct ps_descriptor_field *fields, size_t field_count)
{
    ps_descriptor made = ps_descriptor_new(pile, type);
    for (const struct ps_descriptor_field *f = fields; f < fields + field_count; f++)
        if (is_well(pile) && f->count > 0)
            pile->status = cudnnBackendSetAttribute(made, f->name, f->type, f->count, f->values);
    if (is_well(pile))
        pile->status = cudnnBackendFinalize(made);
    return made;
}

size_t ps_descriptor_read(struct ps_descriptor_pile *pile, ps_descriptor descriptor,
                          cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                          size_t count, void *values)
{
    int64_t found = 0;
    if (is_well(pile))
        pile->status =
            cudnnBackendGetAttribute(descriptor, name, type, (int64_t)count, &found, values);
    if (!is_well(pile) || found < 0)
        return 0;
    return values ? PS_MIN((size_t)found, count) : (size_t)found;
}

void ps_descriptor_pile_cut(struct ps_descriptor_pile *pile, size_t count)
{
    while (pile->count > count)
        cudnnBackendDestroyDescriptor(pile->items[--pile->count]);
    pile->status = CUDNN_STATUS_SUCCESS;
}

void ps_descriptor_pile_free(struct ps_descriptor_pile *pile)
{
    ps_descriptor_pile_cut(pile, 0);
    free(pile->items);
    *pile = (struct ps_descriptor_pile){0};
}
