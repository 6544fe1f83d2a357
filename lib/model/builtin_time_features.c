/* The builtins for dates and timestamps. `hour` and `weekday` give keys. `age` gives a set of
 * fields that carries the feature, which `numbers`, `missing` and `buckets` then read. */
#include "model/interpreter_state.h"

#include "schema/time_feature.h"

int ps_builder_refuse_time(struct ps_builder *b, const struct ps_field *field)
{
    if (!field->time)
        return 0;
    return ps_fail(b->err,
                   "the data's `%s` is a %s, which is no number; take its hour, weekday or age, or "
                   "leave it out",
                   field->name, ps_field_element_name(field));
}

static int check_times(struct ps_builder *b, const struct ps_expr *fields)
{
    for (size_t i = 0; i < b->data->field_count; i++) {
        const struct ps_field *field = &b->data->fields[i];
        if (fields->is_chosen[i] && !field->time)
            return ps_fail(b->err,
                           "the data's `%s` is %s, where a date or a timestamp is expected; import "
                           "it with --time",
                           field->name, ps_field_type(field).text);
    }
    return 0;
}

int ps_builder_fit_time_source(struct ps_builder *b, const struct ps_field *field,
                               struct ps_key_source *source)
{
    struct ps_time_feature *time = ps_arena_copy(b->arena, source->time, sizeof *time, b->err);
    if (!time)
        return -1;
    if (field->time == PS_TIME_DATE) /* which is the same day in every zone */
        time->offset_us = 0;
    source->time = time;
    bool is_relative = ps_time_feature_is_relative(time);
    source->name = ps_arena_print(b->arena, b->err, "%s.%s%s%s", source->name,
                                  ps_time_feature_name(time), is_relative ? "." : "",
                                  is_relative ? b->model->schema.fields[time->at_field].name : "");
    return source->name ? 0 : -1;
}

static int make_keys(struct ps_builder *b, const struct ps_expr *fields, enum ps_time_part part,
                     const struct ps_expr *args, struct ps_expr *result)
{
    double offset = args[1].number;
    if (!(fabs(offset) < 24))
        return ps_fail(b->err, "utc_offset must be hours between -24 and 24, not %g", offset);
    struct ps_time_feature time = {part, llround(offset * 3600) * PS_SECOND_US, PS_NO_FIELD};
    struct ps_key_source common = {.time = &time};
    return ps_builder_make_keys(b, fields, common, &args[2], result);
}

/* A date has no hour. */
static int call_hour(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    size_t field_count = b->data->field_count;
    bool *is_chosen = ps_arena_allocate(&b->scratch, field_count, sizeof *is_chosen, b->err);
    if (!is_chosen || check_times(b, &args[0]) < 0)
        return -1;
    b->step_count += field_count / 16;
    struct ps_expr timestamps = {PS_EXPR_FIELDS, .is_chosen = is_chosen};
    for (size_t i = 0; i < field_count; i++) {
        is_chosen[i] = args[0].is_chosen[i] && b->data->fields[i].time == PS_TIME_TIMESTAMP;
        timestamps.count += is_chosen[i];
    }
    return make_keys(b, &timestamps, PS_TIME_HOUR, args, result);
}

static int call_weekday(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return check_times(b, &args[0]) < 0 ? -1
                                        : make_keys(b, &args[0], PS_TIME_WEEKDAY, args, result);
}

static int read_unit(struct ps_builder *b, const char *name, int64_t *unit_us)
{
    static const struct {
        const char *name;
        int64_t size_s;
    } units[] = {
        {"seconds", 1}, {"minutes", 60}, {"hours", 3600}, {"days", 86400}, {"years", 31556952}};
    for (size_t i = 0; i < PS_COUNT_OF(units); i++) {
        if (strcmp(units[i].name, name) == 0) {
            *unit_us = units[i].size_s * PS_SECOND_US;
            return 0;
        }
    }
    return ps_fail(b->err, "unit must be seconds, minutes, hours, days or years, not `%s`", name);
}

static int read_at(struct ps_builder *b, const char *text, struct ps_time_feature *age)
{
    if (!ps_builder_field_named(b, text) && ps_time_parse(ps_text_span(text), &age->at))
        return 0;
    const struct ps_field *field = ps_builder_find_field(b, text, PS_FIELD_FEATURE);
    if (!field)
        return ps_fail_prefix(b->err, "at must be a field, or a date such as 2026-12-07");
    if (!field->time || field->form != PS_FORM_ARRAY)
        return ps_fail(b->err, "at must be one date or timestamp, and the data's `%s` is %s",
                       field->name, ps_field_type(field).text);
    return ps_builder_use_field(b, *field, &age->at_field);
}

static int call_age(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_time_feature age = {PS_TIME_AGE, .at_field = PS_NO_FIELD};
    if (check_times(b, &args[0]) < 0 || read_at(b, args[1].text, &age) < 0 ||
        read_unit(b, args[2].text ? args[2].text : "days", &age.unit_us) < 0)
        return -1;
    result->age = ps_arena_copy(b->arena, &age, sizeof age, b->err);
    return result->age ? 0 : -1;
}

const struct ps_builtin ps_time_builtins[] = {
    {"hour",
     call_hour,
     {{"fields", PS_EXPR_FIELDS}, PS_ARG_DEFAULT("utc_offset", 0), PS_ARGS_OF_KEYS}},
    {"weekday",
     call_weekday,
     {{"fields", PS_EXPR_FIELDS}, PS_ARG_DEFAULT("utc_offset", 0), PS_ARGS_OF_KEYS}},
    {"age",
     call_age,
     {{"fields", PS_EXPR_FIELDS}, {"at", PS_EXPR_STRING}, PS_ARG_OPTIONAL("unit", PS_EXPR_STRING)}},
    {0},
};
