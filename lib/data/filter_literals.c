/* Reads the values of a condition as the importer would have read them in that field, so that a
 * value has the identity here that it has everywhere else. */
#include "data/record_filter.h"

#include "base/canonical_id.h"
#include "schema/time_format.h"

#include <math.h>
#include <stdlib.h>

enum { CLASSES_SHOWN = 20 };

static bool to_number(const char *text, long double *number)
{
    bool boolean;
    if (ps_id_to_boolean(ps_text_span(text), &boolean)) {
        *number = boolean;
        return true;
    }
    char *end;
    *number = strtold(text, &end);
    return end != text && !*end && !isnan(*number) && !strpbrk(text, "xX ");
}

static int read_number(const struct ps_field *field, const char *text, long double *number,
                       struct ps_error *err)
{
    if (!to_number(text, number)) {
        bool is_time = ps_time_parse(ps_text_span(text), &(int64_t){0});
        return ps_fail_usage(err, "`%s` is %s, and `%s` is no number%s", field->name,
                             ps_field_type(field).text, text,
                             is_time ? "; --time imports a column as times" : "");
    }
    /* 0.1 is to equal the float that 0.1 was stored as. */
    if (ps_dtype_is_integer(field->dtype) || ps_id_to_boolean(ps_text_span(text), &(bool){0}))
        return 0;
    double rounded = strtod(text, NULL);
    if (field->dtype == PS_F32)
        rounded = (float)rounded;
    *number = isinf(rounded) ? *number : rounded;
    return 0;
}

static int read_time(const struct ps_field *field, const char *text, long double *number,
                     struct ps_error *err)
{
    int64_t time;
    if (ps_time_format_read_given(field->time_format, text, &time, err) < 0)
        return -1;
    *number = (long double)time;
    return 0;
}

static int read_text(const struct ps_filter_step *step, struct ps_arena *arena,
                     const struct ps_field *field, struct ps_filter_literal literal,
                     struct ps_span *text, struct ps_error *err)
{
    struct ps_id_buffer room;
    if (!literal.is_quoted && ps_filter_step_is_ordering(step) &&
        to_number(literal.text, &(long double){0}))
        return ps_fail_usage(
            err, "`%s` is %s, in which 10 comes before 9; put %s in quotes if that is meant",
            field->name, ps_field_type(field).text, literal.text);
    *text = ps_text_span(literal.text);
    if (ps_field_is_canonical(field) && !ps_filter_step_is_ordering(step))
        *text = ps_id_canonical(*text, &room);
    text->data = ps_arena_copy(arena, text->data, text->size, err);
    return text->data ? 0 : -1;
}

static int read_value(struct ps_filter_step *step, struct ps_arena *arena,
                      const struct ps_field *field, struct ps_filter_literal literal,
                      struct ps_filter_value *value, struct ps_error *err)
{
    if (!*literal.text)
        return ps_fail_usage(err,
                             "the empty text is a missing value; test for it with `is missing`");
    /* Data of earlier releases has its times as text, and 07/12/2026 must not pass for early. */
    step->parses_times = ps_field_has_strings(field) && ps_filter_step_is_ordering(step) &&
                         ps_time_parse(ps_text_span(literal.text), &(int64_t){0});
    if (step->parses_times)
        return read_time(field, literal.text, &value->number, err);
    if (ps_field_has_strings(field))
        return read_text(step, arena, field, literal, &value->text, err);
    return (field->time ? read_time : read_number)(field, literal.text, &value->number, err);
}

static bool has_numeral_classes(const struct ps_field *field)
{
    for (size_t k = 0; k < field->class_count; k++)
        if (!to_number(field->class_names[k], &(long double){0}))
            return false;
    return true;
}

/* Where the classes are named by numbers, a number means the name; otherwise it means the index. */
static int read_class(const struct ps_field *field, bool has_numerals, const char *text,
                      long double *number, struct ps_error *err)
{
    for (size_t k = 0; !has_numerals && k < field->class_count; k++) {
        *number = (long double)k;
        if (strcmp(field->class_names[k], text) == 0)
            return 0;
    }
    if (to_number(text, number))
        return 0;
    ps_error_set(err, PS_ERROR_USAGE, "`%s` has no class `%s`", field->name, text);
    for (size_t k = 0; k < PS_MIN(field->class_count, CLASSES_SHOWN); k++)
        ps_error_append(err, "%s`%s`", k ? ", " : "; its classes are ", field->class_names[k]);
    return -1;
}

static int list_passing_classes(struct ps_filter_step *step, struct ps_arena *arena,
                                const struct ps_field *field, struct ps_error *err)
{
    struct ps_filter_value *classes =
        ps_arena_allocate(arena, field->class_count, sizeof *classes, err);
    if (!classes)
        return -1;
    size_t count = 0;
    for (size_t k = 0; k < field->class_count; k++) {
        struct ps_filter_value name = {0};
        to_number(field->class_names[k], &name.number);
        if (ps_filter_step_passes(step, &name))
            classes[count++].number = (long double)k;
    }
    *step = (struct ps_filter_step){PS_FILTER_IN, .field = step->field, .values = classes,
                                    .value_count = count};
    return 0;
}

int ps_filter_step_set_values(struct ps_filter_step *step, struct ps_arena *arena,
                              const struct ps_field *field,
                              const struct ps_filter_literal *literals, size_t count,
                              struct ps_error *err)
{
    bool has_numerals = field->class_names && has_numeral_classes(field);
    step->values = ps_arena_allocate(arena, count, sizeof *step->values, err);
    step->value_count = count;
    if (!step->values)
        return -1;
    for (size_t i = 0; i < count; i++) {
        struct ps_filter_value *value = &step->values[i];
        if ((field->class_names
                 ? read_class(field, has_numerals, literals[i].text, &value->number, err)
                 : read_value(step, arena, field, literals[i], value, err)) < 0)
            return -1;
    }
    qsort(step->values, count, sizeof *step->values, ps_filter_values_compare);
    return has_numerals ? list_passing_classes(step, arena, field, err) : 0;
}
