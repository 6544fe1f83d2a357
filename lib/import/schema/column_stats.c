#include "import/schema/column_stats.h"

#include "base/canonical_id.h"
#include "import/parse/decimal.h"
#include "import/schema/labels.h"
#include "import/schema/time_columns.h"

#include <inttypes.h>
#include <math.h>

enum { EXACT_TOKEN_SIZE = 15 }; /* no integer of up to this many characters is rounded */

static inline void note_example(struct ps_sink *sink, const char **example, struct ps_span token)
{
    if (!*example)
        ps_sink_note_example(sink, example, token);
}

static bool is_fraction(const struct ps_number *number)
{
    return !number->is_exact && number->kind == PS_NUMBER_FLOAT;
}

/* `marks` are the decimal marks under which the token has this value. */
static void note_number(struct ps_sink *sink, struct ps_column_stats *stats,
                        const struct ps_number *number, unsigned marks, struct ps_span token)
{
    stats->has_ids |= number->kind == PS_NUMBER_ID;
    stats->fraction_marks |= is_fraction(number) ? marks : 0;
    if (number->is_rounded)
        note_example(sink, &stats->rounded_example, token);
}

bool ps_column_stats_add_number(struct ps_sink *sink, struct ps_column *column,
                                struct ps_span token)
{
    struct ps_column_stats *stats = &column->stats;
    unsigned fitting_marks = 0, proving_marks = 0;
    bool has_mark = false, has_fraction = false;
    for (unsigned mark = PS_MARK_POINT; mark <= PS_MARK_COMMA; mark++) {
        struct ps_number number;
        if ((column->mark && column->mark != mark) || !ps_number_parse(token, mark, &number))
            continue;
        has_mark = number.has_fraction_mark || number.has_group_mark;
        has_fraction |= is_fraction(&number);
        fitting_marks |= has_mark ? mark : PS_BOTH_MARKS;
        proving_marks |= number.has_fraction_mark ? mark : 0;
        note_number(sink, stats, &number, has_mark ? mark : PS_BOTH_MARKS, token);
        if (!has_mark || (stats->proven_marks == mark && proving_marks))
            break;
    }
    stats->counts.numbers += fitting_marks != 0;
    stats->counts.fractions += has_fraction;
    if (!has_mark)
        return fitting_marks != 0;
    stats->proven_marks |= fitting_marks == proving_marks ? proving_marks : 0;
    unsigned excluded = stats->excluded_marks | (PS_BOTH_MARKS & ~fitting_marks);
    if (excluded == PS_BOTH_MARKS && stats->excluded_marks != PS_BOTH_MARKS)
        stats->mark_example = NULL; /* report this value, which contradicts the earlier ones */
    stats->excluded_marks = excluded;
    if (!stats->has_comma && !stats->proven_marks)
        stats->has_comma = memchr(token.data, ',', token.size);
    note_example(sink, &stats->mark_example, token);
    return true;
}

static void note_array(struct ps_column_stats *stats, enum ps_dtype dtype, struct ps_shape shape)
{
    if (stats->counts.arrays++ == 0) {
        stats->dtype = dtype;
        stats->shape = shape;
    }
    if (dtype != stats->dtype)
        stats->dtype =
            ps_dtype_is_integer(dtype) && ps_dtype_is_integer(stats->dtype) ? PS_I64 : PS_F64;
    stats->has_varied_shapes |= !ps_shape_equal(&shape, &stats->shape);
}

/* An array of floats keeps its writer's dtype. A scalar float may be an id, from a column that
 * pandas has turned into floats because of a missing value. */
static bool holds_fraction(const struct ps_column *column, const struct ps_shape *shape)
{
    const struct ps_cell *cell = &column->cell;
    if (ps_dtype_is_integer(cell->dtype) || cell->bytes.size == 0)
        return false;
    if (shape->rank > 0 || column->is_list)
        return true;
    struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, 0);
    return !isnan(number.f64) &&
           (!number.is_exact || (cell->dtype == PS_F32 && fabs(number.f64) > 0x1p24));
}

static void scan_numbers(struct ps_sink *sink, struct ps_column *column)
{
    struct ps_column_stats *stats = &column->stats;
    const struct ps_cell *cell = &column->cell;
    size_t count = cell->bytes.size / ps_dtype_size(cell->dtype);
    struct ps_shape shape = cell->shape ? *cell->shape : (struct ps_shape){count != 1, {count}};
    note_array(stats, cell->dtype, shape);
    stats->has_native_lists |= shape.rank > 0;
    stats->has_noncanonical |= cell->is_boolean;
    if (holds_fraction(column, &shape)) {
        stats->counts.fractions++;
        stats->fraction_marks = PS_BOTH_MARKS;
    }
    for (size_t i = 0; i < count; i++) {
        if (stats->array_example && (cell->dtype != PS_I64 || stats->rounded_example))
            break;
        struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, i);
        if (isnan(number.f64) || (stats->array_example && !number.is_rounded))
            continue;
        const char **example = number.is_rounded ? &stats->rounded_example : &stats->array_example;
        note_example(sink, example, ps_text_span(ps_number_text(&number).text));
        stats->array_example = stats->array_example ? stats->array_example : *example;
    }
}

static void scan_numerals(struct ps_sink *sink, struct ps_column_stats *stats,
                          const struct ps_cell *cell)
{
    bool has_fraction = false;
    for (struct ps_cursor items = {cell->bytes}; items.rest.size > 0;) {
        struct ps_span item = ps_get_span(&items);
        struct ps_number number;
        if (!ps_number_parse_plain(item, &number))
            continue;
        has_fraction |= is_fraction(&number);
        note_number(sink, stats, &number, PS_BOTH_MARKS, item);
        note_example(sink, &stats->array_example, item);
    }
    stats->counts.fractions += has_fraction;
    note_array(stats, has_fraction ? PS_F64 : PS_I64, *cell->shape);
}

static void scan_strings(struct ps_column_stats *stats, const struct ps_cell *cell)
{
    if (ps_time_columns_scan_texts(stats, cell->bytes))
        return;
    stats->has_empty_lists |= cell->bytes.size == 0;
    stats->counts.text_lists += cell->bytes.size > 0;
    for (struct ps_cursor items = {cell->bytes};
         items.rest.size > 0 && !stats->has_noncanonical_items;)
        stats->has_noncanonical_items = !ps_id_is_canonical(ps_get_span(&items));
}

/* For a token or a string that is not a number. */
static void scan_text(struct ps_sink *sink, struct ps_column *column, struct ps_span text)
{
    struct ps_column_stats *stats = &column->stats;
    const struct ps_cell *list = &sink->list.cell;
    if (ps_time_columns_scan_text(sink, stats, text))
        return;
    if (column->may_be_raw || !ps_list_literal_read(&sink->list, text, false)) {
        stats->counts.texts++;
        note_example(sink, &stats->text_example, text);
        return;
    }
    stats->counts.literals += list->bytes.size > 0;
    if (list->kind == PS_CELL_NUMERALS)
        scan_numerals(sink, stats, list);
    else
        scan_strings(stats, list);
}

/* Only --type makes a list of a token that has no brackets. */
static bool has_noncanonical_item(const struct ps_sink *sink, struct ps_span token)
{
    while (token.size > 0)
        if (!ps_id_is_canonical(ps_sink_next_text(sink, &token)))
            return true;
    return false;
}

/* Any column may yet turn out to be text. */
static inline void note_spelling(const struct ps_sink *sink, struct ps_column_stats *stats,
                                 struct ps_span text, bool is_token)
{
    if (stats->has_noncanonical || text.size == 0)
        return;
    stats->has_noncanonical =
        !ps_id_is_canonical(text) ||
        (is_token && ps_sink_is_missing(sink, text, true) && !sink->has_given_missing);
    if (ps_list_literal_may_be(text))
        stats->has_noncanonical_items = true;
    else if (is_token && sink->import->type.count > 0 && !stats->has_noncanonical_items)
        stats->has_noncanonical_items = has_noncanonical_item(sink, text);
}

/* A fast filter for note_spelling, apart from its test of a token's items. */
static inline bool may_have_other_spelling(const struct ps_sink *sink, struct ps_span token)
{
    return token.size > 0 && (ps_id_may_be_noncanonical(token) ||
                              ps_sink_may_be_missing(sink, token) || ps_list_literal_may_be(token));
}

static void scan_token(struct ps_sink *sink, struct ps_column *column, struct ps_span token)
{
    struct ps_column_stats *stats = &column->stats;
    note_spelling(sink, stats, token, true);
    if (ps_sink_is_missing(sink, token, false)) {
        stats->has_blank_tokens |= !ps_sink_is_missing(sink, token, true);
    } else if (ps_id_to_boolean(token, &(bool){0})) {
        stats->counts.booleans++;
        note_example(sink, &stats->boolean_example, token);
    } else if (!ps_column_stats_add_number(sink, column, token)) {
        scan_text(sink, column, token);
    }
}

static bool is_plainly_text(const struct ps_column_stats *stats)
{
    return ps_column_text_lead(&stats->counts) > PS_PLAIN_TEXT_LEAD;
}

static void note_image(struct ps_column_stats *stats, const struct ps_image *image)
{
    size_t *sizes = stats->image_shape.sizes;
    bool is_same_size = sizes[0] == image->height && sizes[1] == image->width;
    stats->has_varied_images |= stats->counts.images > 0 && !is_same_size;
    stats->counts.images++;
    stats->image_shape =
        (struct ps_shape){3, {image->height, image->width, PS_MAX(sizes[2], image->channels)}};
    stats->has_lossless |= image->is_lossless;
}

static int scan_string(struct ps_sink *sink, struct ps_column *column, struct ps_span string)
{
    struct ps_column_stats *stats = &column->stats;
    note_spelling(sink, stats, string, false);
    stats->has_strings = true;
    if (column->is_image || (ps_image_format(string) && !ps_string_is_utf8(string))) {
        if (ps_image_read(&sink->image, string, false, sink->err) == 0) {
            note_image(stats, &sink->image);
            return 0;
        }
        /* Among real images, the second pass rejects this string. */
        if (column->is_image || !ps_image_magic_may_be_chance(string, sink->err))
            return -1;
    }
    if (ps_sink_is_missing(sink, string, false))
        return 0;
    stats->has_binary = stats->has_binary || !ps_string_is_utf8(string);
    struct ps_number number;
    if (is_plainly_text(stats))
        return 0;
    if (ps_number_parse_plain(string, &number)) {
        stats->counts.numerals++;
        note_number(sink, stats, &number, PS_BOTH_MARKS, string);
    } else {
        scan_text(sink, column, string);
    }
    return 0;
}

static inline bool scan_number_fast(struct ps_column_stats *stats, struct ps_span token)
{
    bool is_resolved =
        stats->proven_marks && stats->excluded_marks == (stats->proven_marks ^ PS_BOTH_MARKS);
    enum ps_import_mark mark = is_resolved ? stats->proven_marks : PS_MARK_AUTO;
    if (!(stats->fraction_marks & mark)) {
        int64_t count;
        if (!ps_number_parse_integer(token, mark, &count))
            return false;
        stats->has_noncanonical |= mark && token.size > 2 && token.data[token.size - 2] == '.';
        return imaxabs(count) <= PS_F64_INTEGER_MAX || stats->rounded_example;
    }
    struct ps_decimal decimal;
    uint8_t mark_byte = mark == PS_MARK_COMMA ? ',' : '.';
    if (ps_decimal_has_long_fraction(token, mark_byte)) {
        stats->counts.fractions++;
        return true;
    }
    if (!ps_decimal_read(&decimal, token, mark_byte))
        return false;
    bool has_fraction = ps_decimal_has_fraction(decimal);
    stats->counts.fractions += has_fraction;
    stats->has_noncanonical |=
        !has_fraction && (decimal.scale > 0 || (decimal.is_negative && !decimal.digits));
    return has_fraction || token.size <= EXACT_TOKEN_SIZE;
}

/* A time is a canonical id, though its parts as the items of a list may not be. */
static inline bool scan_time_fast(struct ps_sink *sink, struct ps_column_stats *stats,
                                  struct ps_span token)
{
    return ps_time_may_be(token) && !sink->item_separator &&
           !ps_sink_is_missing(sink, token, false) && ps_time_columns_scan_text(sink, stats, token);
}

/* Most tokens change nothing but a count. */
static inline void scan_feature_token(struct ps_sink *sink, struct ps_column *column,
                                      struct ps_span token)
{
    struct ps_column_stats *stats = &column->stats;
    if (token.size == 0)
        return;
    if (is_plainly_text(stats))
        note_spelling(sink, stats, token, true);
    else if (!ps_sink_may_be_missing(sink, token) && scan_number_fast(stats, token))
        stats->counts.numbers++;
    else if (!scan_time_fast(sink, stats, token))
        scan_token(sink, column, token);
}

static int scan_cell(struct ps_sink *sink, struct ps_column *column)
{
    struct ps_column_stats *stats = &column->stats;
    const struct ps_cell *cell = &column->cell;
    if (column->role == PS_FIELD_LABEL)
        return ps_labels_collect(sink, column);
    if (cell->kind == PS_CELL_TOKEN) {
        scan_feature_token(sink, column, cell->bytes);
    } else if (cell->kind == PS_CELL_STRING) {
        return scan_string(sink, column, cell->bytes);
    } else if (cell->kind == PS_CELL_STRINGS) {
        stats->has_native_lists |= cell->bytes.size > 0;
        scan_strings(stats, cell);
    } else if (cell->kind == PS_CELL_NUMERALS) {
        stats->has_native_lists |= cell->shape->rank > 0;
        scan_numerals(sink, stats, cell);
    } else if (cell->is_boolean && !cell->shape) {
        stats->has_noncanonical = true;
        stats->counts.booleans++;
        const char *boolean = cell->bytes.data[0] ? "true" : "false";
        note_example(sink, &stats->boolean_example, ps_text_span(boolean));
    } else if (!ps_time_columns_scan_cell(sink, stats, cell)) {
        scan_numbers(sink, column);
    }
    return 0;
}

int ps_column_stats_update(struct ps_sink *sink)
{
    for (size_t i = 0; i < sink->filled_count; i++) {
        struct ps_column *column = sink->filled[i];
        if (!column->is_dropped && !column->is_known && scan_cell(sink, column) < 0)
            return sink->place.unit ? ps_fail_prefix(sink->err, "`%s`", column->source) : -1;
    }
    return 0;
}

static int scan_labels(struct ps_sink *sink, struct ps_column *column, struct ps_tokens tokens)
{
    bool has_seen[256] = {0}; /* labels of one byte */
    int result = 0;
    for (size_t i = 0; result == 0 && i < tokens.count; i++) {
        struct ps_span token = ps_tokens_at(tokens, i);
        if (token.size == 1 && has_seen[*token.data])
            continue;
        if (token.size == 1)
            has_seen[*token.data] = true;
        column->cell = ps_cell_of_bytes(PS_CELL_TOKEN, token);
        result = ps_labels_collect(sink, column);
    }
    column->cell.kind = PS_CELL_ABSENT;
    return result;
}

/* For a column that is plainly text, which no token undoes. */
static void scan_spellings(const struct ps_sink *sink, struct ps_column_stats *stats,
                           struct ps_tokens tokens)
{
    bool checks_items = sink->import->type.count > 0 && !stats->has_noncanonical_items;
    if (stats->has_noncanonical || (!checks_items && ps_tokens_are_hashes(tokens)))
        return;
    for (size_t i = 0; i < tokens.count && !stats->has_noncanonical; i++) {
        while (i + 1 < tokens.count && !checks_items &&
               !may_have_other_spelling(sink, ps_tokens_at(tokens, i)))
            i++;
        note_spelling(sink, stats, ps_tokens_at(tokens, i), true);
    }
}

static void scan_features(struct ps_sink *sink, struct ps_column *column, struct ps_tokens tokens)
{
    int64_t values[PS_TOKEN_ROWS_MAX];
    bool takes_counts = !column->stats.fraction_marks && !sink->has_missing_counts;
    if (takes_counts) {
        struct ps_token_tally tally = ps_tokens_parse_counts(tokens, values);
        column->stats.counts.numbers += tokens.count - tally.empty_count - tally.other_count;
        if (tally.other_count == 0)
            return;
    }
    for (size_t i = 0; i < tokens.count; i++)
        if (!takes_counts || values[i] == PS_TOKEN_OTHER)
            scan_feature_token(sink, column, ps_tokens_at(tokens, i));
}

int ps_column_stats_update_rows(struct ps_sink *sink, const struct ps_token_rows *rows)
{
    for (size_t i = 0; i < rows->width; i++) {
        struct ps_column *column = rows->columns[i];
        struct ps_tokens tokens = ps_token_rows_column(rows, column);
        if (column->is_dropped || column->is_known)
            continue;
        if (column->role == PS_FIELD_LABEL) {
            if (scan_labels(sink, column, tokens) < 0)
                return -1;
        } else if (is_plainly_text(&column->stats)) {
            scan_spellings(sink, &column->stats, tokens);
        } else {
            scan_features(sink, column, tokens);
        }
    }
    return 0;
}
