#include "import/encode/encoder.h"

#include "base/id.h"

#include <math.h>

static int put_cell(const struct ps_conversion *c)
{
    static const struct ps_cell absent = {PS_CELL_ABSENT};
    const struct ps_cell *cell = c->column ? &c->column->cell : &absent;
    if (c->field->form <= PS_FORM_LIST)
        return ps_convert_to_numbers(c, cell);
    if (c->field->form == PS_FORM_JPEG)
        return ps_convert_to_jpeg(c, cell->kind == PS_CELL_STRING ? cell->bytes : ps_text_span(""));
    return ps_convert_to_texts(c, cell);
}

static int convert_field(struct ps_conversion *c, struct ps_span *value)
{
    const struct ps_field *field = c->field;
    struct ps_binding *binding = c->binding;
    binding->room.size = 0;
    if (field->role == PS_FIELD_LABEL && ps_classes_convert(c->in, field, binding, c->err) < 0)
        return -1;
    for (size_t i = 0; field->role != PS_FIELD_LABEL && i < binding->column_count; i++) {
        c->column = binding->columns[i];
        if (put_cell(c) < 0)
            return c->in->place.unit
                       ? ps_fail_within(c->err, "`%s`", c->column ? c->column->source : field->name)
                       : -1;
    }
    *value = ps_buffer_span(&binding->room);
    if (binding->room.failed)
        return ps_fail(c->err, "out of memory");
    if (field->form == PS_FORM_ARRAY && value->size != binding->size)
        return ps_fail(c->err, "`%s` has %zu values, where %s has %zu", field->name,
                       value->size / ps_dtype_size(field->dtype), ps_field_type(field).text,
                       ps_shape_count(&field->shape));
    return 0;
}

static bool has_bare_items(const struct ps_schema *schema, const struct ps_field *field)
{
    for (size_t i = 0; i < schema->origin.count; i++)
        if (strcmp(schema->origin.items[i].key, PS_ORIGIN_BARE_ITEMS) == 0 &&
            strcmp(schema->origin.items[i].value, field->name) == 0)
            return true;
    return false;
}

void ps_convert_prepare(struct ps_intake *in)
{
    for (size_t f = 0; f < in->schema.field_count; f++) {
        const struct ps_field *field = &in->schema.fields[f];
        struct ps_binding *binding = &in->bindings[f];
        bool is_scalar = field->form == PS_FORM_ARRAY && field->shape.rank == 0;
        binding->size = ps_field_size(field);
        binding->respells = field->spelling == PS_SPELLING_RESPELLED ||
                            (in->import->like && ps_field_is_canonical(field));
        binding->has_bare_items =
            field->form == PS_FORM_TEXTS && has_bare_items(&in->schema, field);
        if (field->form == PS_FORM_TEXT || field->form == PS_FORM_BYTES)
            binding->way = PS_WAY_TEXT;
        else if (is_scalar && field->dtype == PS_I64)
            binding->way = PS_WAY_I64;
        else if (is_scalar && field->dtype == PS_F64)
            binding->way = PS_WAY_F64;
    }
}

/* The quick way, for most of a table's cells. */
static bool take_word(const struct ps_intake *in, const struct ps_field *field,
                      struct ps_binding *binding, struct ps_span *value)
{
    const struct ps_column *column = binding->columns[0];
    if (!binding->way || !column || column->cell.kind != PS_CELL_WORD)
        return false;
    struct ps_span word = column->cell.bytes;
    if (binding->way == PS_WAY_TEXT) {
        *value =
            (struct ps_span){word.data, ps_intake_is_missing_text(in, field, word) ? 0 : word.size};
        binding->missing_count += value->size == 0;
        return !binding->respells || ps_id_is_canonical(*value);
    }
    bool is_missing = ps_intake_is_missing(in, word, false);
    binding->missing_count += is_missing;
    *value = (struct ps_span){(const uint8_t *)&binding->scalar, 8};
    if (binding->way == PS_WAY_I64) {
        binding->scalar.whole = PS_MISSING_I64;
        return is_missing || ps_word_to_padded_count(word, column->mark, &binding->scalar.whole);
    }
    binding->scalar.real = NAN;
    return is_missing || ps_convert_decimal(column, word, &binding->scalar.real);
}

int ps_convert_record(struct ps_intake *in, struct ps_error *err)
{
    size_t size = 0;
    for (size_t f = 0, count = in->schema.field_count; f < count; f++) {
        struct ps_binding *binding = &in->bindings[f];
        struct ps_span *value = &in->values[f];
        if (!take_word(in, &in->schema.fields[f], binding, value)) {
            if (convert_field(
                    &(struct ps_conversion){in, &in->schema.fields[f], binding, .err = err},
                    value) < 0)
                return -1;
            binding->missing_count += value->size == 0;
        }
        if ((size += value->size + 4) > PS_RECORD_SIZE_MAX)
            return ps_fail(err, "the record is over the limit of 64 MiB");
    }
    return 0;
}
