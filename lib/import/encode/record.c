#include "import/encode/record.h"

#include "base/canonical_id.h"
#include "data/record_columns.h"
#include "import/encode/encoder.h"
#include "import/schema/labels.h"

#include <math.h>

static int put_cell(const struct ps_cell_encoder *e)
{
    static const struct ps_cell absent = {PS_CELL_ABSENT};
    const struct ps_cell *cell = e->column ? &e->column->cell : &absent;
    if (e->field->time)
        return ps_encode_times(e, cell);
    if (e->field->form <= PS_FORM_LIST)
        return ps_encode_numbers(e, cell);
    if (e->field->form == PS_FORM_JPEG)
        return ps_encode_jpeg(e, cell->kind == PS_CELL_STRING ? cell->bytes : ps_text_span(""));
    return ps_encode_texts(e, cell);
}

int ps_encode_field(struct ps_sink *sink, size_t f, struct ps_span *value)
{
    const struct ps_field *field = &sink->schema.fields[f];
    struct ps_field_mapping *mapping = &sink->mappings[f];
    struct ps_cell_encoder encoder = {sink, field, mapping, .err = sink->err}, *e = &encoder;
    mapping->scratch.value.size = 0;
    if (field->role == PS_FIELD_LABEL && ps_labels_encode(e->sink, field, mapping) < 0)
        return -1;
    for (size_t i = 0; field->role != PS_FIELD_LABEL && i < mapping->column_count; i++) {
        e->column = mapping->columns[i];
        if (put_cell(e) == 0)
            continue;
        const char *name = e->column ? e->column->source : field->name;
        return e->sink->place.unit ? ps_fail_prefix(e->err, "`%s`", name) : -1;
    }
    *value = ps_buffer_span(&mapping->scratch.value);
    if (mapping->scratch.value.failed || e->sink->list.items.failed)
        return ps_fail(e->err, "out of memory");
    if (field->form == PS_FORM_ARRAY && value->size != mapping->size)
        return ps_fail(e->err, "`%s` has %zu values, where %s has %zu", field->name,
                       value->size / ps_dtype_size(field->dtype), ps_field_type(field).text,
                       ps_shape_count(&field->shape));
    mapping->missing_count += value->size == 0;
    return 0;
}

int ps_encode_prepare(struct ps_sink *sink)
{
    for (size_t f = 0; f < sink->schema.field_count; f++) {
        struct ps_field *field = &sink->schema.fields[f];
        struct ps_field_mapping *mapping = &sink->mappings[f];
        if (ps_encode_prepare_times(sink, field, mapping) < 0)
            return -1;
        bool is_scalar = field->form == PS_FORM_ARRAY && field->shape.rank == 0;
        mapping->size = ps_field_size(field);
        mapping->canonicalises = field->spelling == PS_SPELLING_RESPELLED ||
                                 (sink->import->like && ps_field_is_canonical(field));
        mapping->has_bare_items = field->form == PS_FORM_TEXTS &&
                                  ps_sink_has_option(sink, PS_ORIGIN_BARE_ITEMS, field->name);
        if (field->form == PS_FORM_TEXT || field->form == PS_FORM_BYTES)
            mapping->fast_path = PS_FAST_PATH_TEXT;
        else if (is_scalar && field->time)
            mapping->fast_path = PS_FAST_PATH_TIME;
        else if (is_scalar && field->dtype == PS_I64)
            mapping->fast_path = PS_FAST_PATH_I64;
        else if (is_scalar && field->dtype == PS_F64)
            mapping->fast_path = PS_FAST_PATH_F64;
    }
    return 0;
}

/* The fast paths, for most tokens. Each returns false if the general path is needed. */
static inline bool encode_text_fast(const struct ps_sink *sink, const struct ps_field *field,
                                    struct ps_field_mapping *mapping, struct ps_span *token)
{
    if (ps_sink_is_missing_text(sink, field, *token)) {
        token->size = 0;
        mapping->missing_count++;
        return true;
    }
    return !mapping->canonicalises || ps_id_is_canonical(*token);
}

static inline bool encode_number_fast(const struct ps_sink *sink, struct ps_field_mapping *mapping,
                                      bool is_i64, struct ps_span token, union ps_scalar *number)
{
    const struct ps_column *column = mapping->columns[0];
    if (ps_sink_is_missing(sink, token, false)) {
        *number = is_i64 ? (union ps_scalar){.i64 = PS_MISSING_I64} : (union ps_scalar){.f64 = NAN};
        mapping->missing_count++;
        return true;
    }
    return is_i64 ? ps_number_parse_integer(token, column->mark, &number->i64)
                  : ps_encode_decimal(column, token, &number->f64);
}

static bool encode_time_fast(const struct ps_sink *sink, size_t f, struct ps_span token,
                             int64_t *time)
{
    return !ps_sink_is_missing(sink, token, false) &&
           ps_time_format_read(&sink->mappings[f].time_format, token, time) &&
           (sink->schema.fields[f].time == PS_TIME_TIMESTAMP || *time % PS_DAY_US == 0);
}

static bool encode_cell_fast(struct ps_sink *sink, size_t f, struct ps_span *value)
{
    struct ps_field_mapping *mapping = &sink->mappings[f];
    const struct ps_column *column = mapping->columns[0];
    if (!mapping->fast_path || !column || column->cell.kind != PS_CELL_TOKEN)
        return false;
    if (mapping->fast_path == PS_FAST_PATH_TEXT) {
        *value = column->cell.bytes;
        return encode_text_fast(sink, &sink->schema.fields[f], mapping, value);
    }
    union ps_scalar *number = &mapping->scratch.number;
    *value = (struct ps_span){(const uint8_t *)number, sizeof *number};
    if (mapping->fast_path == PS_FAST_PATH_TIME)
        return encode_time_fast(sink, f, column->cell.bytes, &number->i64);
    return encode_number_fast(sink, mapping, mapping->fast_path == PS_FAST_PATH_I64,
                              column->cell.bytes, number);
}

int ps_encode_record(struct ps_sink *sink)
{
    size_t size = 0;
    for (size_t f = 0, count = sink->schema.field_count; f < count; f++) {
        struct ps_span *value = &sink->values[f];
        if (!encode_cell_fast(sink, f, value) && ps_encode_field(sink, f, value) < 0)
            return -1;
        size += value->size + sizeof(uint32_t);
        if (size > PS_RECORD_SIZE_MAX)
            return ps_fail(sink->err, "the record is over the limit of 64 MiB");
    }
    return 0;
}

/* The general path for one field of one row. The value is left in sink->values[f]. */
static int encode_field_of_row(struct ps_sink *sink, size_t f, const struct ps_token_rows *rows,
                               size_t row)
{
    const struct ps_field_mapping *mapping = &sink->mappings[f];
    for (size_t i = 0; i < mapping->column_count; i++) {
        struct ps_tokens tokens = ps_token_rows_column(rows, mapping->columns[i]);
        if (tokens.first) {
            mapping->columns[i]->cell.kind = PS_CELL_TOKEN;
            mapping->columns[i]->cell.bytes = ps_tokens_at(tokens, row);
        }
    }
    return ps_encode_field(sink, f, &sink->values[f]);
}

static inline int encode_number_of_row(struct ps_sink *sink, size_t f,
                                       const struct ps_token_rows *rows, size_t row,
                                       struct ps_span token, bool is_i64, union ps_scalar *number)
{
    if (encode_number_fast(sink, &sink->mappings[f], is_i64, token, number))
        return 0;
    if (encode_field_of_row(sink, f, rows, row) < 0)
        return -1;
    memcpy(number, sink->values[f].data, sizeof *number);
    return 0;
}

static int encode_numbers(struct ps_sink *sink, size_t f, const struct ps_token_rows *rows,
                          struct ps_tokens tokens, struct ps_column_buffers *out)
{
    struct ps_field_mapping *mapping = &sink->mappings[f];
    bool is_i64 = mapping->fast_path == PS_FAST_PATH_I64;
    bool takes_counts = is_i64 && !sink->has_missing_counts;
    union ps_scalar *numbers =
        (union ps_scalar *)ps_buffer_extend(&out->values, tokens.count * sizeof *numbers);
    if (!numbers)
        return -1;
    if (takes_counts) {
        struct ps_token_tally tally = ps_tokens_parse_counts(tokens, (int64_t *)numbers);
        mapping->missing_count += tally.empty_count;
        if (tally.other_count == 0)
            return 0;
    }
    for (size_t i = 0; i < tokens.count; i++)
        if ((!takes_counts || numbers[i].i64 == PS_TOKEN_OTHER) &&
            encode_number_of_row(sink, f, rows, i, ps_tokens_at(tokens, i), is_i64, &numbers[i]) <
                0)
            return -1;
    return 0;
}

static int encode_times(struct ps_sink *sink, size_t f, const struct ps_token_rows *rows,
                        struct ps_tokens tokens, struct ps_column_buffers *out)
{
    int64_t *times = (int64_t *)ps_buffer_extend(&out->values, tokens.count * sizeof *times);
    if (!times)
        return -1;
    for (size_t i = 0; i < tokens.count; i++) {
        if (encode_time_fast(sink, f, ps_tokens_at(tokens, i), &times[i]))
            continue;
        if (encode_field_of_row(sink, f, rows, i) < 0)
            return -1;
        memcpy(&times[i], sink->values[f].data, sizeof *times);
    }
    return 0;
}

static int encode_labels(struct ps_sink *sink, size_t f, const struct ps_token_rows *rows,
                         struct ps_tokens tokens, struct ps_column_buffers *out)
{
    int32_t known[256] = {0}; /* 1 + the class of each label of one byte */
    int32_t *classes = (int32_t *)ps_buffer_extend(&out->values, tokens.count * sizeof *classes);
    if (!classes)
        return -1;
    for (size_t i = 0; i < tokens.count; i++) {
        struct ps_span token = ps_tokens_at(tokens, i);
        classes[i] = token.size == 1 ? known[*token.data] - 1 : -1;
        if (classes[i] >= 0)
            continue;
        if (encode_field_of_row(sink, f, rows, i) < 0)
            return -1;
        memcpy(&classes[i], sink->values[f].data, sizeof *classes);
        if (token.size == 1)
            known[*token.data] = classes[i] + 1;
    }
    return 0;
}

/* Whether each token is its own value, by tests that are quicker than encode_text_fast. */
static bool are_plain_texts(const struct ps_sink *sink, size_t f, struct ps_tokens tokens)
{
    bool has_markers = ps_sink_has_missing_texts(sink, &sink->schema.fields[f]);
    for (size_t i = 0; has_markers && i < tokens.count; i++)
        if (ps_tokens_at(tokens, i).size > 0 &&
            ps_sink_is_missing(sink, ps_tokens_at(tokens, i), true))
            return false;
    if (!sink->mappings[f].canonicalises || ps_tokens_are_hashes(tokens))
        return true;
    for (size_t i = 0; i < tokens.count; i++)
        if (!ps_id_is_canonical(ps_tokens_at(tokens, i)))
            return false;
    return true;
}

/* A buffer that fails says so later. */
static int encode_column(struct ps_sink *sink, size_t f, const struct ps_token_rows *rows,
                         struct ps_column_buffers *out)
{
    const struct ps_field *field = &sink->schema.fields[f];
    struct ps_field_mapping *mapping = &sink->mappings[f];
    struct ps_tokens tokens = ps_token_rows_column(rows, mapping->columns[0]);
    bool is_text = tokens.first && mapping->fast_path == PS_FAST_PATH_TEXT;
    if (tokens.first && field->role == PS_FIELD_LABEL)
        return encode_labels(sink, f, rows, tokens, out);
    if (tokens.first && mapping->fast_path == PS_FAST_PATH_TIME)
        return encode_times(sink, f, rows, tokens, out);
    if (tokens.first && mapping->fast_path && !is_text)
        return encode_numbers(sink, f, rows, tokens, out);
    if (is_text && are_plain_texts(sink, f, tokens)) {
        mapping->missing_count += ps_tokens_append(tokens, &out->values, &out->ends);
        return 0;
    }
    for (size_t i = 0; i < rows->count; i++) {
        struct ps_span value = is_text ? ps_tokens_at(tokens, i) : (struct ps_span){0};
        if (!is_text || !encode_text_fast(sink, field, mapping, &value)) {
            if (encode_field_of_row(sink, f, rows, i) < 0)
                return -1;
            value = sink->values[f];
        }
        ps_put_bytes_fast(&out->values, value.data, value.size);
        if (field->form != PS_FORM_ARRAY)
            ps_put_bytes_fast(&out->ends, &(uint32_t){(uint32_t)out->values.size}, 4);
    }
    return 0;
}

/* Another core has read these lines last, and there are too many columns for the processor to find
 * the pattern. */
static void prefetch_room(const struct ps_buffer *buffer, size_t size)
{
    size_t end = PS_MIN(buffer->size + size, buffer->capacity);
    for (size_t at = buffer->size; at < end; at += PS_CACHE_LINE_SIZE)
        __builtin_prefetch(buffer->data + at, 1);
}

int ps_encode_rows(struct ps_sink *sink, const struct ps_token_rows *rows,
                   struct ps_chunk_builder *records)
{
    bool are_good = true;
    size_t begun_count = 0;
    for (; are_good && begun_count < sink->schema.field_count; begun_count++) {
        struct ps_field_mapping *mapping = &sink->mappings[begun_count];
        mapping->scratch.missing_count = mapping->missing_count;
        struct ps_column_buffers *out = &records->columns[begun_count];
        are_good = encode_column(sink, begun_count, rows, out) == 0;
        prefetch_room(&out->values, rows->count * sizeof(int64_t));
        prefetch_room(&out->ends, rows->count * sizeof(uint32_t));
    }
    for (size_t f = 0; !are_good && f < begun_count; f++)
        sink->mappings[f].missing_count = sink->mappings[f].scratch.missing_count;
    for (size_t i = 0; i < rows->width; i++)
        rows->columns[i]->cell.kind = PS_CELL_ABSENT;
    size_t count = records->record_count + (are_good ? rows->count : 0);
    return ps_record_columns_set_count(records, count, sink->err) < 0 ? -1 : !are_good;
}
