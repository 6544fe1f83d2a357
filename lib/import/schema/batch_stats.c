#include "import/schema/batch_stats.h"

#include "import/sink/record_sink.h"

#include <math.h>

struct scan {
    struct ps_sink *sink;
    struct ps_column *column;
    const struct ps_cell_vector *vector;
    size_t row_count;
};

/* Scans the row's cell as if it came `count` times. With 0, only its findings are kept. */
static int scan_times(const struct scan *scan, size_t row, uint64_t count)
{
    struct ps_sink *sink = scan->sink;
    struct ps_column_counts *counts = &scan->column->stats.counts;
    uint64_t before[sizeof *counts / sizeof(uint64_t)], after[PS_COUNT_OF(before)];
    memcpy(before, counts, sizeof before);
    ps_sink_put(sink, scan->column, ps_cell_vector_at(scan->vector, row));
    int result = ps_column_stats_update(sink);
    scan->column->cell.kind = PS_CELL_ABSENT;
    sink->filled_count = 0;
    if (count == 1)
        return result;
    memcpy(after, counts, sizeof after);
    for (size_t i = 0; i < PS_COUNT_OF(after); i++)
        after[i] = before[i] + (after[i] - before[i]) * count;
    memcpy(counts, after, sizeof after);
    return result;
}

static int scan_distinct_cells(const struct scan *scan)
{
    struct ps_vector_repeats repeats = {0};
    uint32_t counts[PS_BATCH_ROWS_MAX];
    memset(counts, 0, scan->row_count * sizeof *counts);
    for (size_t row = 0; row < scan->row_count; row++)
        counts[ps_vector_repeats_find(&repeats, scan->vector, row)]++;
    for (size_t row = 0; row < scan->row_count; row++)
        if (counts[row] > 0 && scan_times(scan, row, counts[row]) < 0)
            return -1;
    return 0;
}

/* Integers differ only in whether a double would round them. */
PS_FOR_EACH_ISA static int scan_integers(const struct scan *scan)
{
    const int64_t *values = scan->vector->items;
    size_t present_count = 0, large_count = 0, first = 0;
    for (size_t row = 0; row < scan->row_count; row++) {
        present_count += values[row] != PS_MISSING_I64;
        large_count += (values[row] > PS_F64_INTEGER_MAX) | (values[row] < -PS_F64_INTEGER_MAX);
    }
    while (first + 1 < scan->row_count && values[first] == PS_MISSING_I64)
        first++;
    if (scan_times(scan, first, present_count) < 0)
        return -1;
    if (large_count == scan->row_count - present_count || scan->column->stats.rounded_example)
        return 0;
    for (size_t row = first; row < scan->row_count; row++)
        if (values[row] != PS_MISSING_I64 && ps_number_of_integer(values[row]).is_rounded)
            return scan_times(scan, row, 0);
    return 0;
}

enum float_class { FLOAT_MISSING, FLOAT_INTEGER, FLOAT_FRACTION };

/* Beyond the integers that its dtype holds exactly, a float is no id. */
static inline enum float_class class_of_float(const void *items, bool is_f32, size_t row)
{
    double value = is_f32 ? ((const float *)items)[row] : ((const double *)items)[row];
    bool is_integer = (fabs(value) <= (is_f32 ? 0x1p24 : 0x1p53)) & (value == trunc(value));
    return (enum float_class)((value == value) * FLOAT_FRACTION - is_integer);
}

PS_FOR_EACH_ISA static int scan_floats(const struct scan *scan)
{
    const void *items = scan->vector->items;
    bool is_f32 = scan->vector->cell.dtype == PS_F32;
    for (enum float_class class = FLOAT_INTEGER; class <= FLOAT_FRACTION; class ++) {
        size_t count = 0, first = 0;
        for (size_t row = 0; row < scan->row_count; row++)
            count += class_of_float(items, is_f32, row) == class;
        while (count > 0 && class_of_float(items, is_f32, first) != class)
            first++;
        if (count > 0 && scan_times(scan, first, count) < 0)
            return -1;
    }
    return 0;
}

/* Once a column has had an id that is too large for any number, its integers are all alike. */
static int scan_wide_integers(const struct scan *scan)
{
    size_t present_count = 0, last = 0;
    for (size_t row = 0; row < scan->row_count; row++) {
        bool is_present = ps_cell_vector_span(scan->vector, row).size > 0;
        present_count += is_present;
        last = is_present ? row : last;
    }
    return scan_times(scan, last, present_count);
}

bool ps_column_stats_ignore_plain_strings(const struct ps_column *column)
{
    return column->role != PS_FIELD_LABEL && !column->is_image && column->stats.has_strings &&
           ps_column_text_lead(&column->stats.counts) > PS_PLAIN_TEXT_LEAD;
}

bool ps_column_stats_assume_plain(const struct ps_sink *sink, struct ps_column *column)
{
    const struct ps_column_stats *stats = &column->stats;
    bool has_others = stats->has_noncanonical || stats->has_noncanonical_items ||
                      stats->has_binary || stats->counts.images > 0;
    bool assumes = sink->may_assume && !has_others;
    column->is_assumed_plain |= assumes;
    return assumes;
}

static int scan_vector(const struct scan *scan)
{
    const struct ps_cell_vector *vector = scan->vector;
    const struct ps_column_stats *stats = &scan->column->stats;
    if (vector->layout == PS_VECTOR_ABSENT)
        return 0;
    if (vector->layout == PS_VECTOR_CONSTANT)
        return scan_times(scan, 0, scan->row_count);
    if (scan->column->role == PS_FIELD_LABEL || vector->layout == PS_VECTOR_CELLS)
        return scan_distinct_cells(scan);
    if (vector->layout == PS_VECTOR_NUMBERS)
        return vector->cell.dtype == PS_I64 ? scan_integers(scan) : scan_floats(scan);
    if (vector->cell.kind == PS_CELL_TOKEN && stats->has_ids && stats->rounded_example &&
        !scan->sink->has_given_missing)
        return scan_wide_integers(scan);
    if (vector->are_plain && ps_column_stats_ignore_plain_strings(scan->column))
        return 0;
    return scan_distinct_cells(scan);
}

int ps_column_stats_update_batch(struct ps_sink *sink, const struct ps_cell_batch *batch)
{
    for (size_t i = 0; i < batch->vector_count; i++)
        if (scan_vector(
                &(struct scan){sink, sink->columns[i], &batch->vectors[i], batch->row_count}) < 0)
            return -1;
    return 0;
}
