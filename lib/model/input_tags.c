#include "model/input_tags.h"

#include "base/random.h"

static uint64_t tag_of_number(const struct ps_field *field, size_t element,
                              enum ps_numeric_transform transform)
{
    return ps_random_draw(ps_random_key(transform, field->name), element);
}

static size_t count_slots(const struct ps_model *model, const struct ps_key_source *source)
{
    return source->is_crossed ? 0 : ps_shape_count(&model->schema.fields[source->field].shape);
}

size_t ps_input_tag_count(const struct ps_model *model, const struct ps_value *value)
{
    if (value->kind == PS_VALUE_FIELD || value->kind == PS_VALUE_NUMBERS)
        return ps_shape_count(&value->shape);
    if (value->kind != PS_VALUE_INDICES)
        return 0;
    const struct ps_lookup *lookup = &model->features.lookups[value->place];
    size_t count = 0;
    for (size_t s = 0; s < lookup->source_count; s++)
        count += count_slots(model, &lookup->sources[s]);
    return count;
}

static void tag_numbers(const struct ps_model *model, const struct ps_numeric_input *numbers,
                        uint64_t *tags)
{
    for (size_t i = 0; i < numbers->field_count; i++) {
        const struct ps_field *field = &model->schema.fields[numbers->fields[i]];
        for (size_t k = 0; k < ps_shape_count(&field->shape); k++)
            *tags++ = tag_of_number(field, k, numbers->transform);
    }
}

static void tag_slots(const struct ps_model *model, const struct ps_lookup *lookup, uint64_t *tags)
{
    uint64_t table = ps_random_key(0, model->layout.tables[lookup->table].name);
    for (const struct ps_key_source *s = lookup->sources;
         s < lookup->sources + lookup->source_count; s++) {
        uint64_t tag =
            ps_random_key(ps_random_key(table, s->name), model->schema.fields[s->field].name);
        tag = ps_random_draw(tag, s->digit_count || s->edge_count);
        if (s->is_crossed)
            tags[-1] = ps_random_draw(tags[-1], tag);
        for (size_t k = 0; k < count_slots(model, s); k++)
            *tags++ = ps_random_draw(tag, k);
    }
}

void ps_input_tags(const struct ps_model *model, const struct ps_value *value, uint64_t *tags)
{
    if (value->kind == PS_VALUE_NUMBERS)
        tag_numbers(model, &model->features.numbers[value->place], tags);
    if (value->kind == PS_VALUE_INDICES)
        tag_slots(model, &model->features.lookups[value->place], tags);
    for (size_t k = 0; value->kind == PS_VALUE_FIELD && k < ps_shape_count(&value->shape); k++)
        tags[k] = tag_of_number(&model->schema.fields[value->place], k, PS_NUMERIC_IDENTITY);
}
