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
    for (size_t i = 0; i < model->metrics.field_count; i++)
        if (model->metrics.fields[i].column > 0)
            needs_values[model->metrics.fields[i].column] = true;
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

/* `input` passes a missing value on as NaN, and `columns` may refuse one. */
static bool needs_each_value(const struct ps_model *model, size_t field)
{
    for (size_t v = 1; v < model->graph.value_count; v++)
        if (model->graph.values[v].kind == PS_VALUE_FIELD && model->graph.values[v].place == field)
            return true;
    const struct ps_feature_spec *spec = &model->features;
    for (size_t n = 0; n < spec->numbers_count; n++)
        for (size_t i = 0; spec->numbers[n].refuses_missing && i < spec->numbers[n].field_count;
             i++)
            if (spec->numbers[n].fields[i] == field)
                return true;
    return false;
}

static int check_values_are_there(const struct ps_model *model, const struct ps_catalog *catalog,
                                  struct ps_error *err)
{
    for (size_t f = 0; f < model->schema.field_count; f++) {
        const struct ps_field *field = &model->schema.fields[f];
        const struct ps_catalog_shard *shard = ps_catalog_find_lacking(catalog, field->name);
        if (shard && model->is_read[f] && field->role == PS_FIELD_FEATURE &&
            needs_each_value(model, f))
            return ps_fail(err,
                           "%s does not fit the model: it has no field `%s`, and the model has no "
                           "number for a missing value of that",
                           ps_path_display_name(shard->path), field->name);
    }
    return 0;
}

int ps_model_check_data(const struct ps_model *model, const struct ps_catalog *catalog,
                        bool needs_labels, struct ps_error *err)
{
    const struct ps_schema *all = &model->schema;
    struct ps_schema wanted = {ps_allocate(all->field_count, sizeof *all->fields, err)};
    if (!wanted.fields)
        return -1;
    /* Every image is decoded, even one that only the loss takes. */
    for (size_t f = 0; f < all->field_count; f++)
        if (model->is_read[f] || all->fields[f].form == PS_FORM_JPEG ||
            all->fields[f].role != PS_FIELD_FEATURE)
            wanted.fields[wanted.field_count++] = all->fields[f];
    int result = ps_catalog_check_fit(catalog, &wanted, needs_labels, err);
    for (size_t i = 0; result == 0 && i < catalog->shard_count; i++) {
        const struct ps_catalog_shard *shard = &catalog->shards[i];
        if (ps_schema_check_some_input(&catalog->stored_schemas[shard->stored_schema], &wanted,
                                       err) < 0)
            result =
                ps_fail_prefix(err, "%s does not fit the model", ps_path_display_name(shard->path));
    }
    free(wanted.fields);
    return result < 0 ? -1 : check_values_are_there(model, catalog, err);
}

/* The first shard that has numbers in a field of texts, or NULL. */
static const struct ps_catalog_shard *find_numbers(const struct ps_catalog *catalog,
                                                   const struct ps_field *field)
{
    for (size_t i = 0, next = 0; ps_field_has_strings(field) && i < catalog->shard_count; i++) {
        if (catalog->shards[i].stored_schema != next)
            continue;
        const struct ps_schema *stored = &catalog->stored_schemas[next++];
        int position = ps_schema_find(stored, field->name);
        if (position >= 0 && !ps_field_has_strings(&stored->fields[position]))
            return &catalog->shards[i];
    }
    return NULL;
}

int ps_model_warn_of_changes(const struct ps_model *model, const struct ps_catalog *catalog,
                             struct ps_dictionary *said, const struct ps_log *log,
                             struct ps_error *err)
{
    for (size_t f = 0; f < model->schema.field_count; f++) {
        const struct ps_field *field = &model->schema.fields[f];
        if (!model->is_read[f] || !ps_field_can_be_missing(field) ||
            ps_dictionary_find(said, ps_text_span(field->name)) >= 0)
            continue;
        const struct ps_catalog_shard *lacking = ps_catalog_find_lacking(catalog, field->name);
        const struct ps_catalog_shard *numeric = find_numbers(catalog, field);
        if (lacking)
            ps_log_printf(log, PS_LOG_WARNING,
                          "%s has no field `%s`, which the model uses; it reads as missing%s",
                          ps_path_display_name(lacking->path), field->name,
                          catalog->shard_count > 1 ? " in each shard that lacks it" : "");
        else if (numeric)
            ps_log_printf(log, PS_LOG_WARNING,
                          "%s has integers in `%s`, which is text elsewhere; they read as ids",
                          ps_path_display_name(numeric->path), field->name);
        if ((lacking || numeric) && ps_dictionary_add(said, ps_text_span(field->name), err) < 0)
            return -1;
    }
    return 0;
}
