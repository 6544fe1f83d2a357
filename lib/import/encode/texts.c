/* Encodes a cell as a text, a list of texts, or bytes. Ids get their canonical spelling. */
#include "import/encode/encoder.h"

#include "base/canonical_id.h"

#include <math.h>

static int put_text(const struct ps_cell_encoder *e, struct ps_span text)
{
    struct ps_buffer *buffer = &e->mapping->scratch.value;
    struct ps_id_buffer canonical;
    if (e->field->form != PS_FORM_BYTES && !ps_string_is_utf8(text))
        return ps_fail(e->err, "`%s` is not UTF-8 text; the type bytes takes it",
                       ps_string_quote(text).text);
    if (ps_field_is_canonical(e->field))
        text = ps_id_canonical(text, &canonical);
    if (e->field->form == PS_FORM_TEXTS)
        ps_put_span(buffer, text);
    else
        ps_put_bytes(buffer, text.data, text.size);
    return 0;
}

static int put_time(const struct ps_cell_encoder *e, int64_t time, enum ps_time_kind kind)
{
    struct ps_time_spelling spelling;
    if (ps_encode_spell_time(e, time, kind, &spelling) < 0)
        return -1;
    return put_text(e, ps_text_span(spelling.text));
}

static int put_number(const struct ps_cell_encoder *e, const struct ps_cell *cell,
                      struct ps_span element)
{
    struct ps_number number = ps_number_of_element(cell->dtype, element.data, 0);
    if (isnan(number.f64))
        return put_text(e, ps_text_span(""));
    if (cell->time)
        return put_time(e, number.i64, cell->time);
    if (cell->is_boolean && e->field->spelling != PS_SPELLING_UNSTATED)
        return put_text(e, ps_text_span(number.i64 ? "true" : "false"));
    return put_text(e, ps_text_span(ps_number_text(&number).text));
}

static int put_items(const struct ps_cell_encoder *e, const struct ps_cell *cell)
{
    for (struct ps_cursor items = {cell->bytes}; items.rest.size > 0;) {
        int result = cell->kind == PS_CELL_NUMBERS
                         ? put_number(e, cell, ps_get_bytes(&items, ps_dtype_size(cell->dtype)))
                         : put_text(e, ps_get_span(&items));
        if (result < 0)
            return -1;
        if (items.rest.size > 0 && e->field->form != PS_FORM_TEXTS)
            return ps_fail(e->err, "it is a list, where %s is expected",
                           ps_field_type(e->field).text);
    }
    return 0;
}

/* Encodes a token or a string as a list of texts. */
static int put_list(const struct ps_cell_encoder *e, const struct ps_cell *cell)
{
    struct ps_sink *sink = e->sink;
    struct ps_span text = cell->bytes;
    bool is_token = cell->kind == PS_CELL_TOKEN;
    if (ps_field_is_canonical(e->field) && !e->column->may_be_raw) {
        if (ps_list_literal_read(&sink->list, text, is_token && !sink->item_separator))
            return put_items(e, &sink->list.cell);
        if (PS_STARTS_WITH(text, "['") || PS_STARTS_WITH(text, "[\""))
            return ps_fail(e->err, "`%s` starts like a list of texts, but is malformed",
                           ps_string_quote(text).text);
    }
    if (!is_token)
        return put_text(e, text);
    while (text.size > 0)
        if (put_text(e, ps_sink_next_text(sink, &text)) < 0)
            return -1;
    return 0;
}

int ps_encode_texts(const struct ps_cell_encoder *e, const struct ps_cell *cell)
{
    if (cell->kind == PS_CELL_ABSENT || cell->bytes.size == 0)
        return 0;
    if (cell->kind != PS_CELL_TOKEN && cell->kind != PS_CELL_STRING)
        return put_items(e, cell);
    if (cell->kind == PS_CELL_TOKEN && ps_sink_is_missing_text(e->sink, e->field, cell->bytes))
        return 0;
    if (e->field->form != PS_FORM_TEXTS)
        return put_text(e, cell->bytes);
    bool is_missing_list =
        cell->kind == PS_CELL_TOKEN && !e->mapping->has_bare_items &&
        ps_sink_is_missing(e->sink, cell->bytes, !ps_field_is_canonical(e->field));
    return is_missing_list ? 0 : put_list(e, cell);
}
