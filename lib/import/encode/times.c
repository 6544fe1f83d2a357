/* Encodes a cell as a date, a timestamp or a list of them, and a format's own times as texts. */
#include "import/encode/encoder.h"

#include "import/schema/time_columns.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

static bool has_iso_times(const struct ps_sink *sink, const struct ps_field *field)
{
    return field->spelling == PS_SPELLING_VERBATIM ||
           ps_sink_has_option(sink, PS_ORIGIN_ISO_TIMES, field->name);
}

int ps_encode_prepare_times(struct ps_sink *sink, struct ps_field *field,
                            struct ps_field_mapping *mapping)
{
    const struct ps_column named = {ps_field_source(field, 0), field->name};
    const char *given = sink->import->like ? ps_time_columns_format(sink, &named) : NULL;
    bool is_text = field->form == PS_FORM_TEXT || field->form == PS_FORM_TEXTS;
    if (ps_time_format_open(&mapping->time_format, given ? given : field->time_format, sink->err) <
        0)
        return ps_fail_prefix(sink->err, "the format of `%s`", field->name);
    if (given && !field->time && (!is_text || mapping->time_format.is_count))
        return ps_fail_usage(sink->err,
                             "--time: the data of --like has `%s` as %s; import that data again "
                             "with --time",
                             field->name, ps_field_type(field).text);
    if (field->time)
        field->time_format = mapping->time_format.text;
    mapping->spells_times = is_text && (given || has_iso_times(sink, field));
    return 0;
}

static int put_time(const struct ps_cell_encoder *e, int64_t time)
{
    if (time != PS_MISSING_I64 && e->field->time == PS_TIME_DATE && time % PS_DAY_US != 0)
        return ps_fail(
            e->err, "%s has a time of day, and the field is a date; %suse --type '%s=timestamp'",
            ps_time_text(time, PS_TIME_TIMESTAMP).text,
            e->sink->import->like ? "import the data of --like again, and " : "", e->field->name);
    e->mapping->missing_count += time == PS_MISSING_I64;
    ps_put_bytes_fast(&e->mapping->scratch.value, &time, sizeof time);
    return 0;
}

static int fail_to_read(const struct ps_cell_encoder *e, struct ps_span value)
{
    ps_time_format_fail(&e->mapping->time_format, value, e->err);
    if (!e->mapping->time_format.text)
        ps_error_append(e->err, "; --time gives another format");
    return -1;
}

static int put_text(const struct ps_cell_encoder *e, struct ps_span text)
{
    int64_t time = PS_MISSING_I64;
    text = ps_string_trim(text);
    if (!ps_sink_is_missing(e->sink, text, false) &&
        !ps_time_format_read(&e->mapping->time_format, text, &time))
        return fail_to_read(e, text);
    return put_time(e, time);
}

static int put_element(const struct ps_cell_encoder *e, const struct ps_cell *cell, size_t index)
{
    const struct ps_time_format *format = &e->mapping->time_format;
    struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, index);
    int64_t time = number.i64;
    if (isnan(number.f64))
        return put_time(e, PS_MISSING_I64);
    if (cell->time)
        return put_time(e, time);
    bool is_read = number.is_exact ? ps_time_format_read_integer(format, number.i64, &time)
                                   : ps_time_format_read_float(format, number.f64, &time);
    if (!is_read || cell->is_boolean)
        return fail_to_read(e, ps_text_span(ps_number_text(&number).text));
    return put_time(e, time);
}

static int put_items(const struct ps_cell_encoder *e, const struct ps_cell *cell)
{
    int result = 0;
    if (cell->kind == PS_CELL_NUMBERS) {
        for (size_t i = 0; result == 0 && i < cell->bytes.size / ps_dtype_size(cell->dtype); i++)
            result = put_element(e, cell, i);
        return result;
    }
    for (struct ps_cursor items = {cell->bytes}; result == 0 && items.rest.size > 0;)
        result = put_text(e, ps_get_span(&items));
    return result;
}

int ps_encode_times(const struct ps_cell_encoder *e, const struct ps_cell *cell)
{
    struct ps_sink *sink = e->sink;
    bool is_list = e->field->form == PS_FORM_LIST;
    if (cell->kind == PS_CELL_ABSENT || cell->bytes.size == 0)
        return is_list ? 0 : put_time(e, PS_MISSING_I64);
    if (cell->kind != PS_CELL_TOKEN && cell->kind != PS_CELL_STRING)
        return put_items(e, cell);
    if (!is_list)
        return put_text(e, cell->bytes);
    if (ps_sink_is_missing(sink, cell->bytes, false))
        return 0;
    if (ps_list_literal_read(&sink->list, cell->bytes, true))
        return put_items(e, &sink->list.cell);
    for (struct ps_span rest = cell->bytes; rest.size > 0;)
        if (put_text(e, ps_sink_next_text(sink, &rest)) < 0)
            return -1;
    return 0;
}

/* strftime has no %f, so each becomes six digits before it sees the pattern. */
static void print_pattern(struct ps_time_spelling *out, const char *pattern, int64_t time)
{
    char expanded[sizeof out->text] = "";
    size_t size = 0;
    for (const char *at = pattern; *at && size + 8 < sizeof expanded;) {
        int step = *at == '%' ? 2 : 1;
        if (step == 2 && at[1] == 'f')
            size +=
                (size_t)snprintf(expanded + size, 8, "%06d", ps_time_to_civil(time).microsecond);
        else
            size += (size_t)snprintf(expanded + size, 8, "%.*s", step, at);
        at += step;
    }
    struct tm parts;
    gmtime_r(&(time_t){ps_time_divide(time, PS_SECOND_US)}, &parts);
    parts.tm_zone = "UTC";
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* ps_time_format_open has checked it */
    out->text[strftime(out->text, sizeof out->text, expanded, &parts)] = '\0';
#pragma GCC diagnostic pop
}

/* A date has one usual spelling. A timestamp has many, and each gives a text field other keys. */
int ps_encode_spell_time(const struct ps_cell_encoder *e, int64_t time, enum ps_time_kind kind,
                         struct ps_time_spelling *out)
{
    if (kind == PS_TIME_TIMESTAMP && !e->mapping->spells_times && e->sink->import->like)
        return ps_fail_usage(e->err,
                             "it is a timestamp, and the data of --like has it as text; say how "
                             "that was spelled, as in --time '%s=%%Y-%%m-%%d %%H:%%M:%%S'",
                             e->field->name);
    if (e->mapping->time_format.text)
        print_pattern(out, e->mapping->time_format.text, time);
    else
        snprintf(out->text, sizeof out->text, "%s", ps_time_text(time, kind).text);
    return 0;
}
