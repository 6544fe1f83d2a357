#include "executor/model_loader.h"

#include <stdlib.h>

static void mark_values(const struct ps_model *model, bool *needs_values)
{
    for (size_t f = 0; f < model->schema.field_count; f++) {
        const struct ps_field *field = &model->schema.fields[f];
        /* An age may end at any time field. */
        needs_values[f] = field->role != PS_FIELD_FEATURE || field->form == PS_FORM_JPEG ||
                          (field->time && model->is_read[f]);
    }
    for (size_t v = 1; v < model->graph.value_count; v++) {
        const struct ps_value *value = &model->graph.values[v];
        if (value->kind == PS_VALUE_FIELD)
            needs_values[value->place] = true;
    }
    const struct ps_feature_spec *spec = &model->features;
    for (size_t n = 0; n < spec->numbers_count; n++)
        for (size_t i = 0; i < spec->numbers[n].field_count; i++)
            needs_values[spec->numbers[n].fields[i]] = true;
    for (size_t l = 0; l < spec->lookup_count; l++)
        for (size_t s = 0; s < spec->lookups[l].source_count; s++)
            if (spec->lookups[l].sources[s].weight_field != PS_NO_FIELD)
                needs_values[spec->lookups[l].sources[s].weight_field] = true;
}

struct ps_loader *ps_model_loader_new(struct ps_dataset *dataset, const struct ps_model *model,
                                      size_t capacity, struct ps_error *err)
{
    bool *needs_values = ps_allocate(model->schema.field_count, sizeof *needs_values, err);
    if (!needs_values)
        return NULL;
    mark_values(model, needs_values);
    struct ps_field_needs needs = {&model->features, needs_values};
    struct ps_loader *loader = ps_loader_new_for(dataset, &model->schema, needs, capacity, err);
    free(needs_values);
    return loader;
}
