#include "import/encode/batch.h"

#include "data/record_columns.h"
#include "import/encode/record.h"

#include <math.h>

/* A dictionary or a missing array can make a small batch into huge records. */
enum { RECORDS_SIZE_MAX = 32 << 20 };

/* One field of the batch. A buffer that fails says so later. */
struct encoding {
    struct ps_sink *sink;
    const struct ps_cell_batch *batch;
    size_t f, size_max;
    const struct ps_field *field;
    struct ps_field_mapping *mapping;
    const struct ps_cell_vector *vector; /* of the field's first column */
    struct ps_column_buffers *out;
};

static const struct ps_cell_vector *vector_of(const struct ps_cell_batch *batch,
                                              const struct ps_column *column)
{
    static const struct ps_cell_vector absent = {.layout = PS_VECTOR_ABSENT};
    return column && column->index < batch->vector_count ? &batch->vectors[column->index] : &absent;
}

/* The copying functions return how many values are missing, or -1 if one does not fit. */
PS_FOR_EACH_ISA static int copy_integers(int64_t *restrict out, const int64_t *in, size_t count)
{
    int missing_count = 0;
    for (size_t i = 0; i < count; i++) {
        out[i] = in[i];
        missing_count += in[i] == PS_MISSING_I64;
    }
    return missing_count;
}

static inline double float_at(const struct ps_cell_vector *vector, bool is_f32, size_t row)
{
    return is_f32 ? ((const float *)vector->items)[row] : ((const double *)vector->items)[row];
}

/* To floats that are at least as wide. Every NaN gets the same bits. */
PS_FOR_EACH_ISA static int copy_floats(void *restrict out, enum ps_dtype dtype,
                                       const struct ps_cell_vector *vector, size_t count)
{
    bool is_f32 = vector->cell.dtype == PS_F32;
    int missing_count = 0;
    for (size_t i = 0; i < count; i++) {
        double value = float_at(vector, is_f32, i);
        missing_count += value != value;
        value = value != value ? NAN : value;
        if (dtype == PS_F32)
            ((float *)out)[i] = (float)value;
        else
            ((double *)out)[i] = value;
    }
    return missing_count;
}

/* pandas turns a column of integers into floats if one is missing. */
static int copy_floats_as_integers(int64_t *restrict out, const struct ps_cell_vector *vector,
                                   size_t count)
{
    bool is_f32 = vector->cell.dtype == PS_F32, are_exact = true;
    int missing_count = 0;
    for (size_t i = 0; i < count; i++) {
        double value = float_at(vector, is_f32, i);
        bool is_missing = value != value;
        int64_t integer = (int64_t)(fabs(value) <= PS_F64_INTEGER_MAX ? value : 0);
        are_exact &= is_missing | ((double)integer == value);
        missing_count += is_missing;
        out[i] = is_missing ? PS_MISSING_I64 : integer;
    }
    return are_exact ? missing_count : -1;
}

static int copy_numbers(const struct encoding *e, void *out)
{
    const struct ps_cell *cell = &e->vector->cell;
    enum ps_dtype dtype = e->field->dtype;
    size_t count = e->batch->row_count;
    if (cell->time ? cell->time > e->field->time : e->field->time != PS_TIME_NONE)
        return -1;
    if (dtype == PS_I64)
        return cell->dtype == PS_I64 ? copy_integers(out, e->vector->items, count)
                                     : copy_floats_as_integers(out, e->vector, count);
    bool fits = cell->dtype == dtype || (cell->dtype == PS_F32 && dtype == PS_F64);
    return fits ? copy_floats(out, dtype, e->vector, count) : -1;
}

bool ps_encode_trusts_strings(const struct ps_sink *sink, const struct ps_column *column)
{
    const struct ps_column_stats *stats = &column->stats;
    return !sink->is_inferring && !sink->import->like && !column->is_assumed_plain &&
           !stats->has_noncanonical && !stats->has_binary && stats->counts.images == 0;
}

static bool are_own_values(const struct encoding *e)
{
    if (e->vector->cell.kind == PS_CELL_TOKEN)
        return !e->sink->has_given_missing;
    return e->vector->are_plain || e->field->form == PS_FORM_BYTES ||
           ps_encode_trusts_strings(e->sink, e->mapping->columns[0]);
}

/* The other columns have pushed the dictionary out of the cache, and it comes back faster in order.
 * Writers add entries as they meet them, so the commonest are at the front. */
static void prefetch_slots(const struct ps_vector_dictionary *dictionary, size_t row_count)
{
    size_t size = PS_MIN(dictionary->count, row_count) * dictionary->slot_size;
    for (size_t at = 0; at < size; at += PS_CACHE_LINE_SIZE)
        __builtin_prefetch(dictionary->slots + at, 0, 2);
}

/* These two return how many texts are empty, or -1 if the texts are too large. Looking them all up
 * first lets the cache misses overlap. */
static int append_slots(const struct encoding *e, size_t first, size_t count)
{
    struct ps_vector_dictionary dictionary = e->vector->dictionary;
    const uint32_t *indices = (const uint32_t *)e->vector->items + first;
    uint8_t slots[PS_TOKEN_ROWS_MAX][PS_SLOT_SIZE_MAX];
    for (size_t i = 0; i < count; i++)
        memcpy(slots[i], dictionary.slots + indices[i] * dictionary.slot_size, PS_SLOT_SIZE_MAX);
    size_t end = e->out->values.size;
    uint32_t *ends = (uint32_t *)ps_buffer_extend(&e->out->ends, count * sizeof *ends);
    if (end > e->size_max || !ends || !ps_buffer_extend(&e->out->values, sizeof slots))
        return -1;
    uint8_t *values = e->out->values.data;
    int empty_count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t size = slots[i][dictionary.slot_size - 1];
        memcpy(values + end, slots[i], PS_SLOT_SIZE_MAX);
        end += size;
        ends[i] = (uint32_t)end;
        empty_count += size == 0;
    }
    e->out->values.size = end;
    return empty_count;
}

static int append_spans(const struct encoding *e, size_t first, size_t count)
{
    struct ps_span texts[PS_TOKEN_ROWS_MAX];
    size_t size = e->out->values.size;
    for (size_t i = 0; i < count; i++) {
        texts[i] = ps_cell_vector_span(e->vector, first + i);
        __builtin_prefetch(texts[i].data);
        size += texts[i].size;
    }
    struct ps_tokens tokens = {.first = texts, .stride = 1, .count = count};
    return size > e->size_max ? -1 : (int)ps_tokens_append(tokens, &e->out->values, &e->out->ends);
}

/* Both return false, with nothing appended, if the general path is needed. */
static bool append_numbers(const struct encoding *e)
{
    if (e->vector->layout != PS_VECTOR_NUMBERS || e->field->role != PS_FIELD_FEATURE ||
        e->field->form != PS_FORM_ARRAY || e->field->shape.rank > 0)
        return false;
    size_t size = e->batch->row_count * e->mapping->size;
    uint8_t *out = ps_buffer_extend(&e->out->values, size);
    int missing_count = out ? copy_numbers(e, out) : 0;
    if (missing_count < 0)
        e->out->values.size -= size;
    else
        e->mapping->missing_count += (uint64_t)missing_count;
    return missing_count >= 0;
}

static bool append_texts(const struct encoding *e)
{
    if (e->vector->layout != PS_VECTOR_SPANS || e->mapping->fast_path != PS_FAST_PATH_TEXT ||
        !are_own_values(e))
        return false;
    prefetch_slots(&e->vector->dictionary, e->batch->row_count);
    size_t empty_count = 0;
    for (size_t first = 0; first < e->batch->row_count; first += PS_TOKEN_ROWS_MAX) {
        size_t count = PS_MIN(e->batch->row_count - first, PS_TOKEN_ROWS_MAX);
        int result = e->vector->dictionary.slots ? append_slots(e, first, count)
                                                 : append_spans(e, first, count);
        if (result < 0) {
            e->out->values.size = e->out->ends.size = 0;
            return false;
        }
        empty_count += (size_t)result;
    }
    e->mapping->missing_count += empty_count;
    return true;
}

static int encode_row(const struct encoding *e, size_t row, struct ps_span *value)
{
    struct ps_column **columns = e->mapping->columns;
    for (size_t i = 0; i < e->mapping->column_count; i++)
        if (columns[i])
            columns[i]->cell = ps_cell_vector_at(vector_of(e->batch, columns[i]), row);
    int result = ps_encode_field(e->sink, e->f, value);
    for (size_t i = 0; i < e->mapping->column_count; i++)
        if (columns[i])
            columns[i]->cell.kind = PS_CELL_ABSENT;
    return result;
}

/* A repeated cell, as most labels are, gets a copy of the earlier row's value. */
static int append_rows(const struct encoding *e)
{
    struct ps_buffer *values = &e->out->values;
    struct ps_vector_repeats repeats = {0};
    uint32_t starts[PS_BATCH_ROWS_MAX + 1], missing_counts[PS_BATCH_ROWS_MAX];
    starts[0] = 0;
    for (size_t row = 0; row < e->batch->row_count; row++) {
        size_t earlier =
            e->mapping->column_count == 1 ? ps_vector_repeats_find(&repeats, e->vector, row) : row;
        uint64_t missing_count = e->mapping->missing_count;
        struct ps_span value = {.size = earlier < row ? starts[earlier + 1] - starts[earlier] : 0};
        if (earlier == row && encode_row(e, row, &value) < 0)
            return -1;
        uint8_t *room = ps_buffer_extend(values, value.size);
        if (!room || values->size > e->size_max)
            return -1;
        if (earlier < row) {
            value.data = values->data + starts[earlier];
            e->mapping->missing_count += missing_counts[earlier];
        }
        if (value.size > 0)
            memcpy(room, value.data, value.size);
        starts[row + 1] = (uint32_t)values->size;
        missing_counts[row] = (uint32_t)(e->mapping->missing_count - missing_count);
    }
    if (e->field->form != PS_FORM_ARRAY)
        ps_put_bytes(&e->out->ends, starts + 1, e->batch->row_count * sizeof *starts);
    return 0;
}

int ps_encode_batch(struct ps_sink *sink, const struct ps_cell_batch *batch,
                    struct ps_chunk_builder *records)
{
    bool are_good = true;
    size_t f = 0;
    for (size_t size = 0; are_good && f < sink->schema.field_count; f++) {
        struct ps_field_mapping *mapping = &sink->mappings[f];
        struct encoding e = {.sink = sink,
                             .batch = batch,
                             .f = f,
                             .size_max = RECORDS_SIZE_MAX - PS_MIN(size, RECORDS_SIZE_MAX),
                             .field = &sink->schema.fields[f],
                             .mapping = mapping,
                             .vector = vector_of(batch, mapping->columns[0]),
                             .out = &records->columns[f]};
        mapping->scratch.missing_count = mapping->missing_count;
        are_good = append_numbers(&e) || append_texts(&e) || append_rows(&e) == 0;
        size += e.out->values.size;
    }
    while (!are_good && f-- > 0)
        sink->mappings[f].missing_count = sink->mappings[f].scratch.missing_count;
    size_t count = are_good ? batch->row_count : 0;
    return ps_record_columns_set_count(records, count, sink->err) < 0 ? -1 : !are_good;
}
