/* Reads JSON Lines: one object a line. The members of a nested object become columns named
 * outer.inner. */
#include "base/json_parse.h"
#include "import/parallel/text_blocks.h"
#include "import/readers/json_number_rewrite.h"
#include "import/readers/reader.h"

#include <math.h>

struct reader {
    struct ps_sink *sink;
    struct ps_lines *lines;
    struct ps_buffer name, items, line;
};

/* The leaves of a value, or of arrays within arrays. */
struct leaves {
    size_t count, boolean_count, null_count;
    bool has_strings, has_numerals, has_fractions, has_rounded;
    struct ps_shape shape;
    bool is_ragged, has_objects;
};

/* The value of any leaf but a string. null gives NaN. */
static struct ps_number number_of(const json_t *leaf)
{
    if (json_is_integer(leaf) || json_is_boolean(leaf))
        return ps_number_of_integer(json_is_true(leaf) ? 1 : json_integer_value(leaf));
    double f64 = json_is_real(leaf) ? json_real_value(leaf) : NAN;
    return ps_number_of_element(PS_F64, (const uint8_t *)&f64, 0);
}

static struct ps_span span_of(const json_t *string)
{
    return (struct ps_span){(const uint8_t *)json_string_value(string), json_string_length(string)};
}

static void count_leaves(struct leaves *l, const json_t *value, size_t depth)
{
    if (json_is_array(value)) {
        size_t size = json_array_size(value);
        if (depth == l->shape.rank && depth < PS_RANK_MAX && l->count == 0)
            l->shape.sizes[l->shape.rank++] = size;
        l->is_ragged |= depth >= l->shape.rank || l->shape.sizes[depth] != size;
        for (size_t i = 0; !l->is_ragged && i < size; i++)
            count_leaves(l, json_array_get(value, i), depth + 1);
        return;
    }
    l->count++;
    l->is_ragged |= depth != l->shape.rank;
    l->has_objects |= json_is_object(value);
    l->boolean_count += json_is_boolean(value);
    l->null_count += json_is_null(value);
    if (json_is_string(value)) {
        struct ps_span text = span_of(value);
        bool is_numeral = ps_json_numbers_unwrap(&text);
        l->has_numerals |= is_numeral;
        l->has_strings |= !is_numeral;
    } else if (json_is_number(value)) {
        struct ps_number number = number_of(value);
        l->has_fractions |= !number.is_exact;
        l->has_rounded |= number.is_rounded;
    }
}

static void put_as_text(struct ps_buffer *out, const json_t *leaf)
{
    if (json_is_string(leaf)) {
        struct ps_span text = span_of(leaf);
        ps_json_numbers_unwrap(&text);
        ps_put_span(out, text);
    } else if (json_is_boolean(leaf)) {
        ps_put_text(out, json_is_true(leaf) ? "true" : "false");
    } else {
        struct ps_number number = number_of(leaf);
        ps_put_text(out, json_is_null(leaf) ? "" : ps_number_text(&number).text);
    }
}

static void put_leaves(struct ps_buffer *out, const json_t *value, const struct ps_cell *cell)
{
    if (json_is_array(value))
        for (size_t i = 0; i < json_array_size(value); i++)
            put_leaves(out, json_array_get(value, i), cell);
    else if (cell->kind != PS_CELL_NUMBERS)
        put_as_text(out, value);
    else if (cell->dtype == PS_I64)
        ps_put_u64(out, (uint64_t)(json_is_null(value) ? PS_MISSING_I64 : number_of(value).i64));
    else
        ps_put_f64(out, number_of(value).f64);
}

/* JSON has one kind of number, so 7.0 is the integer 7. */
static struct ps_cell cell_for(const struct leaves *l)
{
    if (l->has_strings)
        return (struct ps_cell){.kind = PS_CELL_STRINGS};
    if (l->has_numerals || (l->has_fractions && l->has_rounded))
        return (struct ps_cell){.kind = PS_CELL_NUMERALS};
    bool is_boolean = l->boolean_count > 0 && l->boolean_count + l->null_count == l->count;
    enum ps_dtype dtype = l->has_fractions ? PS_F64 : PS_I64;
    return (struct ps_cell){.kind = PS_CELL_NUMBERS, .dtype = dtype, .is_boolean = is_boolean};
}

static int put_value(struct reader *r, struct ps_column *column, const json_t *value)
{
    if (json_is_null(value))
        return 0;
    if (json_is_string(value)) {
        struct ps_span text = span_of(value);
        enum ps_cell_kind kind = ps_json_numbers_unwrap(&text) ? PS_CELL_TOKEN : PS_CELL_STRING;
        ps_sink_put(r->sink, column, ps_cell_of_bytes(kind, text));
        return 0;
    }
    if (json_is_array(value) && json_array_size(value) == 0) {
        ps_sink_put(r->sink, column, ps_cell_of_bytes(PS_CELL_STRINGS, ps_text_span("")));
        return 0;
    }
    struct leaves l = {0};
    count_leaves(&l, value, 0);
    if (l.has_objects || l.is_ragged || (l.has_strings && l.shape.rank > 1))
        return ps_fail(r->sink->err,
                       "an array must hold texts and numbers, or only numbers in rows of one "
                       "length; --drop leaves it out");
    struct ps_cell cell = cell_for(&l);
    r->items.size = 0;
    put_leaves(&r->items, value, &cell);
    cell.bytes = ps_buffer_span(&r->items);
    cell.shape = l.shape.rank > 0 ? &l.shape : NULL;
    return ps_buffer_check(&r->items, r->sink->err) < 0 ? -1
                                                        : ps_sink_put_copy(r->sink, column, cell);
}

static int put_members(struct reader *r, json_t *object)
{
    size_t prefix_size = r->name.size;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        json_t *value = json_object_iter_value(at);
        struct ps_span key = ps_string_trim(ps_text_span(json_object_iter_key(at)));
        r->name.size = prefix_size;
        ps_put_bytes(&r->name, key.data, key.size);
        if (json_is_object(value)) {
            ps_put_u8(&r->name, '.');
            if (put_members(r, value) < 0)
                return -1;
            continue;
        }
        struct ps_column *column = ps_columns_get(r->sink, ps_buffer_span(&r->name));
        if (!column || ps_buffer_check(&r->name, r->sink->err) < 0)
            return -1;
        if (!column->is_dropped && put_value(r, column, value) < 0)
            return ps_fail_prefix(r->sink->err, "`%s`", column->source);
    }
    return 0;
}

static int take_line(struct reader *r, struct ps_span line)
{
    json_error_t failure;
    bool has_wrapped = ps_json_numbers_protect(&line, &r->line);
    if (ps_buffer_check(&r->line, r->sink->err) < 0)
        return -1;
    size_t flags = JSON_REJECT_DUPLICATES | (has_wrapped ? JSON_ALLOW_NUL : 0);
    json_t *value = ps_json_parse(line, flags, &failure);
    int result;
    r->name.size = 0;
    if (json_is_object(value))
        result = put_members(r, value);
    else if (PS_STARTS_WITH(line, "[") || line.size == 1)
        result = ps_fail(r->sink->err, "expected one object on each line; `jq -c '.[]'` makes "
                                       "those of an array, and `jq -c .` of indented objects");
    else
        result = ps_fail(r->sink->err, "it is not a valid JSON object: %s, at column %d",
                         failure.text, failure.column);
    result = ps_sink_end_record(r->sink, result);
    json_decref(value);
    return result;
}

static int read_line(void *parser)
{
    struct reader *r = parser;
    struct ps_span line;
    int found = ps_lines_next(r->lines, &line, r->sink->err);
    if (found <= 0)
        return found;
    r->sink->place = (struct ps_place){r->lines->text.name, "line", r->lines->number};
    return take_line(r, line) < 0 ? -1 : 1;
}

static void fork_reader(void *copy, const void *parser, struct ps_lines *lines,
                        struct ps_sink *sink)
{
    struct reader *fork = copy;
    fork->sink = sink;
    fork->lines = lines;
}

static void free_reader(void *parser)
{
    struct reader *r = parser;
    ps_buffer_free(&r->name);
    ps_buffer_free(&r->items);
    ps_buffer_free(&r->line);
}

int ps_jsonl_read(struct ps_source *source, struct ps_lines *lines)
{
    static const struct ps_parser_methods methods = {
        .size = sizeof(struct reader), .next = read_line, .fork = fork_reader, .free = free_reader};
    struct reader r = {&source->sink, lines};
    r.sink->has_open_columns = true;
    int result = ps_text_blocks_read(&methods, &r, lines, r.sink, false);
    free_reader(&r);
    return result;
}
