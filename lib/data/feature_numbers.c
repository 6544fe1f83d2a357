#include "data/feature_numbers.h"

#include "data/column.h"
#include "schema/time_feature.h"
#include "tensor/param_layout.h"

#include <float.h>
#include <math.h>

enum { BLOCK_COUNT = 256 };

/* Consecutive numbers of a column: one scalar's over several records, or part of one array. */
struct block {
    double numbers[BLOCK_COUNT];
    size_t count;
    size_t position, position_step; /* within the input, which has a mean for each */
    float *out;
    size_t out_step;
};

static void take_log1p(struct block *b, struct ps_log1p_table *table)
{
    size_t table_count = PS_COUNT_OF(table->values);
    for (size_t n = 0; !table->is_filled && n < table_count; n++)
        table->values[n] = log1p((double)n);
    table->is_filled = true;
    for (size_t i = 0; i < b->count; i++) {
        double size = fabs(b->numbers[i]);
        bool is_listed = size < (double)table_count && (double)(int)size == size;
        b->numbers[i] = copysign(is_listed ? table->values[(int)size] : log1p(size), b->numbers[i]);
    }
}

/* Returns whether every result is finite. */
PS_FOR_EACH_ISA static bool normalise(struct block *b, const struct ps_numeric_input *n)
{
    size_t count = b->count, at = b->position;
    if (n->means && b->position_step == 0) {
        double mean = n->means[at], deviation = n->deviations[at];
        for (size_t i = 0; i < count; i++)
            b->numbers[i] = (b->numbers[i] - mean) / deviation;
    } else if (n->means) {
        for (size_t i = 0; i < count; i++)
            b->numbers[i] = (b->numbers[i] - n->means[at + i]) / n->deviations[at + i];
    }
    float results[BLOCK_COUNT], missing = n->missing;
    bool hides_numbers = n->transform == PS_NUMERIC_IS_MISSING;
    for (size_t i = 0; i < count; i++) {
        double shown = hides_numbers ? 0 : b->numbers[i];
        results[i] = (float)(fabs(b->numbers[i]) <= FLT_MAX ? shown : missing);
    }
    for (size_t i = 0; i < count; i++)
        b->out[i * b->out_step] = results[i];
    return !n->refuses_missing || ps_floats_are_finite(results, count);
}

/* The field's first element is at `position` within the input. */
static bool read_field(float *out, const struct ps_numeric_input *n, size_t position,
                       const struct ps_field *field, const uint8_t *column, const uint8_t *ats,
                       size_t record_count, struct ps_log1p_table *table)
{
    size_t element_count = ps_shape_count(&field->shape), total = record_count * element_count;
    bool is_scalar = element_count == 1, are_finite = true;
    struct block b;
    b.position_step = is_scalar ? 0 : 1;
    b.out_step = is_scalar ? n->count : 1;
    for (size_t first = 0; first < total; first += b.count) {
        size_t record = first / element_count, element = first % element_count;
        b.count = PS_MIN(is_scalar ? total - first : element_count - element, BLOCK_COUNT);
        b.position = position + element;
        b.out = out + record * n->count + b.position;
        if (n->age)
            ps_time_feature_read(b.numbers, n->age, column + first * sizeof(int64_t),
                                 ats ? ats + first * sizeof(int64_t) : NULL, b.count);
        else
            ps_numbers_widen(b.numbers, field->dtype, column, first, b.count);
        if (n->transform == PS_NUMERIC_LOG1P)
            take_log1p(&b, table);
        are_finite &= normalise(&b, n);
    }
    return are_finite;
}

int ps_feature_numbers_read(float *out, const struct ps_numeric_input *n,
                            const struct ps_schema *schema, const struct ps_batch *batch,
                            struct ps_log1p_table *table, struct ps_error *err)
{
    const uint8_t *ats =
        ps_time_feature_is_relative(n->age) ? batch->columns[n->age->at_field] : NULL;
    for (size_t i = 0, position = 0; i < n->field_count; i++) {
        const struct ps_field *field = &schema->fields[n->fields[i]];
        if (!read_field(out, n, position, field, batch->columns[n->fields[i]], ats, batch->count,
                        table))
            return ps_fail(err,
                           "a value of `%s` is missing or not finite, and the model has no "
                           "number for that; fill it in, or have it taken as 0 with the "
                           "model's fill_missing=true",
                           field->name);
        position += ps_shape_count(&field->shape);
    }
    return 0;
}
