#include "import/encode/record.h"

#include "base/canonical_id.h"
#include "import/encode/encoder.h"
#include "import/schema/labels.h"

#include <math.h>

static int put_cell(const struct ps_cell_encoder *e)
{
    static const struct ps_cell absent = {PS_CELL_ABSENT};
    const struct ps_cell *cell = e->column ? &e->column->cell : &absent;
    if (e->field->form <= PS_FORM_LIST)
        return ps_encode_numbers(e, cell);
    if (e->field->form == PS_FORM_JPEG)
        return ps_encode_jpeg(e, cell->kind == PS_CELL_STRING ? cell->bytes : ps_text_span(""));
    return ps_encode_texts(e, cell);
}

static int encode_field(struct ps_cell_encoder *e, struct ps_span *value)
{
    const struct ps_field *field = e->field;
    struct ps_field_mapping *mapping = e->mapping;
    mapping->buffer.size = 0;
    if (field->role == PS_FIELD_LABEL && ps_labels_encode(e->sink, field, mapping) < 0)
        return -1;
    for (size_t i = 0; field->role != PS_FIELD_LABEL && i < mapping->column_count; i++) {
        e->column = mapping->columns[i];
        if (put_cell(e) == 0)
            continue;
        const char *name = e->column ? e->column->source : field->name;
        return e->sink->place.unit ? ps_fail_prefix(e->err, "`%s`", name) : -1;
    }
    *value = ps_buffer_span(&mapping->buffer);
    if (mapping->buffer.failed || e->sink->list.items.failed)
        return ps_fail(e->err, "out of memory");
    if (field->form == PS_FORM_ARRAY && value->size != mapping->size)
        return ps_fail(e->err, "`%s` has %zu values, where %s has %zu", field->name,
                       value->size / ps_dtype_size(field->dtype), ps_field_type(field).text,
                       ps_shape_count(&field->shape));
    return 0;
}

static bool has_bare_items(const struct ps_schema *schema, const struct ps_field *field)
{
    for (size_t i = 0; i < schema->import_options.count; i++)
        if (strcmp(schema->import_options.items[i].key, PS_ORIGIN_BARE_ITEMS) == 0 &&
            strcmp(schema->import_options.items[i].value, field->name) == 0)
            return true;
    return false;
}

void ps_encode_prepare(struct ps_sink *sink)
{
    for (size_t f = 0; f < sink->schema.field_count; f++) {
        const struct ps_field *field = &sink->schema.fields[f];
        struct ps_field_mapping *mapping = &sink->mappings[f];
        bool is_scalar = field->form == PS_FORM_ARRAY && field->shape.rank == 0;
        mapping->size = ps_field_size(field);
        mapping->canonicalises = field->spelling == PS_SPELLING_RESPELLED ||
                                 (sink->import->like && ps_field_is_canonical(field));
        mapping->has_bare_items =
            field->form == PS_FORM_TEXTS && has_bare_items(&sink->schema, field);
        if (field->form == PS_FORM_TEXT || field->form == PS_FORM_BYTES)
            mapping->fast_path = PS_FAST_PATH_TEXT;
        else if (is_scalar && field->dtype == PS_I64)
            mapping->fast_path = PS_FAST_PATH_I64;
        else if (is_scalar && field->dtype == PS_F64)
            mapping->fast_path = PS_FAST_PATH_F64;
    }
}

/* The fast path, for most cells of a CSV file. Returns false if the general path is needed. */
static bool encode_token_fast(const struct ps_sink *sink, const struct ps_field *field,
                              struct ps_field_mapping *mapping, struct ps_span *value)
{
    const struct ps_column *column = mapping->columns[0];
    if (!mapping->fast_path || !column || column->cell.kind != PS_CELL_TOKEN)
        return false;
    struct ps_span token = column->cell.bytes;
    if (mapping->fast_path == PS_FAST_PATH_TEXT) {
        *value = (struct ps_span){token.data,
                                  ps_sink_is_missing_text(sink, field, token) ? 0 : token.size};
        mapping->missing_count += value->size == 0;
        return !mapping->canonicalises || ps_id_is_canonical(*value);
    }
    bool is_missing = ps_sink_is_missing(sink, token, false);
    mapping->missing_count += is_missing;
    *value = (struct ps_span){(const uint8_t *)&mapping->scalar, 8};
    if (mapping->fast_path == PS_FAST_PATH_I64) {
        mapping->scalar.i64 = PS_MISSING_I64;
        return is_missing ||
               ps_number_parse_padded_count(token, column->mark, &mapping->scalar.i64);
    }
    mapping->scalar.f64 = NAN;
    return is_missing || ps_encode_decimal(column, token, &mapping->scalar.f64);
}

int ps_encode_record(struct ps_sink *sink)
{
    size_t size = 0;
    for (size_t f = 0, count = sink->schema.field_count; f < count; f++) {
        struct ps_field_mapping *mapping = &sink->mappings[f];
        struct ps_span *value = &sink->values[f];
        if (!encode_token_fast(sink, &sink->schema.fields[f], mapping, value)) {
            struct ps_cell_encoder e = {sink, &sink->schema.fields[f], mapping, .err = sink->err};
            if (encode_field(&e, value) < 0)
                return -1;
            mapping->missing_count += value->size == 0;
        }
        size += value->size + sizeof(uint32_t);
        if (size > PS_RECORD_SIZE_MAX)
            return ps_fail(sink->err, "the record is over the limit of 64 MiB");
    }
    return 0;
}
