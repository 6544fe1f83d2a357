#include "import/encode/encoder.h"

#include "base/id.h"
#include "import/input/stream.h"

#include <math.h>

static int put_text(const struct ps_conversion *c, struct ps_span text)
{
    struct ps_buffer *room = &c->binding->room;
    struct ps_id_room canonical;
    if (c->field->form != PS_FORM_BYTES && !ps_word_is_utf8(text))
        return ps_fail(c->err, "`%s` is not UTF-8 text; the type bytes takes it",
                       ps_word_quote(text).text);
    if (ps_field_is_canonical(c->field))
        text = ps_id_canonical(text, &canonical);
    if (c->field->form == PS_FORM_TEXTS)
        ps_put_span(room, text);
    else
        ps_put_bytes(room, text.data, text.size);
    return 0;
}

static int put_number(const struct ps_conversion *c, const struct ps_cell *cell,
                      struct ps_span element)
{
    struct ps_number number = ps_number_of_element(cell->dtype, element.data, 0);
    if (isnan(number.real))
        return put_text(c, ps_text_span(""));
    if (cell->is_boolean && c->field->spelling != PS_SPELLING_UNSTATED)
        return put_text(c, ps_text_span(number.whole ? "true" : "false"));
    return put_text(c, ps_text_span(ps_number_text(&number).text));
}

static int put_items(const struct ps_conversion *c, const struct ps_cell *cell)
{
    for (struct ps_cursor items = {cell->bytes}; items.rest.size > 0;) {
        int result = cell->kind == PS_CELL_NUMBERS
                         ? put_number(c, cell, ps_get_bytes(&items, ps_dtype_size(cell->dtype)))
                         : put_text(c, ps_get_span(&items));
        if (result < 0)
            return -1;
        if (items.rest.size > 0 && c->field->form != PS_FORM_TEXTS)
            return ps_fail(c->err, "it is a list, where %s is expected",
                           ps_field_type(c->field).text);
    }
    return 0;
}

/* A word or a string, into a list. */
static int put_list(const struct ps_conversion *c, const struct ps_cell *cell)
{
    struct ps_intake *in = c->in;
    struct ps_span text = cell->bytes;
    bool is_word = cell->kind == PS_CELL_WORD;
    if (ps_field_is_canonical(c->field) && !c->column->may_be_raw) {
        int is_literal =
            ps_list_literal_read(&in->list, text, is_word && !in->item_separator, c->err);
        if (is_literal)
            return is_literal < 0 ? -1 : put_items(c, &in->list.cell);
        if (PS_STARTS_WITH(text, "['") || PS_STARTS_WITH(text, "[\""))
            return ps_fail(c->err, "`%s` starts like a list of texts, and is none",
                           ps_word_quote(text).text);
    }
    if (!is_word)
        return put_text(c, text);
    while (text.size > 0)
        if (put_text(c, ps_intake_next_text(in, &text)) < 0)
            return -1;
    return 0;
}

int ps_convert_to_texts(const struct ps_conversion *c, const struct ps_cell *cell)
{
    if (cell->kind == PS_CELL_ABSENT || cell->bytes.size == 0)
        return 0;
    if (cell->kind != PS_CELL_WORD && cell->kind != PS_CELL_STRING)
        return put_items(c, cell);
    if (cell->kind == PS_CELL_WORD && ps_intake_is_missing_text(c->in, c->field, cell->bytes))
        return 0;
    if (c->field->form != PS_FORM_TEXTS)
        return put_text(c, cell->bytes);
    bool is_missing_list =
        cell->kind == PS_CELL_WORD && !c->binding->has_bare_items &&
        ps_intake_is_missing(c->in, cell->bytes, !ps_field_is_canonical(c->field));
    return is_missing_list ? 0 : put_list(c, cell);
}
