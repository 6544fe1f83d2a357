/* Reads JSON Lines: one object a line. The members of a nested object become columns named
 * outer.inner, and those of an array of objects become parallel lists of such names. */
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
                       "an array must hold texts and numbers, only objects, or only numbers in "
                       "rows of one length; --drop leaves it out");
    struct ps_cell cell = cell_for(&l);
    r->items.size = 0;
    put_leaves(&r->items, value, &cell);
    cell.bytes = ps_buffer_span(&r->items);
    cell.shape = l.shape.rank > 0 ? &l.shape : NULL;
    return ps_buffer_check(&r->items, r->sink->err) < 0 ? -1
                                                        : ps_sink_put_copy(r->sink, column, cell);
}

static bool holds_objects(const json_t *value)
{
    size_t object_count = 0;
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *item = json_array_get(value, i);
        if (!json_is_object(item) && !json_is_null(item))
            return false;
        object_count += json_is_object(item);
    }
    return object_count > 0;
}

/* Adds the members of the array's i-th object to `lists`, in which every list has the array's size.
 */
static int add_to_lists(json_t *lists, const json_t *array, size_t i, struct ps_error *err)
{
    json_t *object = json_array_get(array, i);
    size_t count = json_array_size(array);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        json_t *list = json_object_get(lists, key);
        if (!list && (json_object_size(lists) + 1) * count > PS_RECORD_SIZE_MAX / sizeof(int64_t))
            return ps_fail(err, "its lists are over the limit of 64 MiB");
        if (!list && json_object_set_new(lists, key, json_array()) == 0)
            list = json_object_get(lists, key);
        while (json_array_size(list) < count && json_array_append_new(list, json_null()) == 0)
            continue;
        if (json_array_set(list, i, json_object_iter_value(at)) < 0)
            return ps_fail(err, "out of memory");
    }
    return 0;
}

static int put_members(struct reader *r, json_t *object, bool are_lists);

/* A null, or an object without the member, gives a missing item, so the lists stay aligned. */
static int put_objects(struct reader *r, struct ps_column *column, const json_t *array)
{
    /* An empty array gives this column a cell, but no value. */
    if (ps_sink_set_hint(r->sink, &column->is_tentative) < 0)
        return -1;
    json_t *lists = json_object();
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(array); i++)
        result = add_to_lists(lists, array, i, r->sink->err);
    ps_put_u8(&r->name, '.');
    if (result == 0)
        result = put_members(r, lists, true);
    json_decref(lists);
    return result;
}

/* The member's name is in r->name. */
static int put_member(struct reader *r, json_t *value, bool is_list)
{
    if (json_is_object(value)) {
        ps_put_u8(&r->name, '.');
        return put_members(r, value, false);
    }
    struct ps_column *column = ps_columns_get(r->sink, ps_buffer_span(&r->name));
    if (!column || ps_buffer_check(&r->name, r->sink->err) < 0)
        return -1;
    if (column->is_dropped)
        return 0;
    if (json_is_array(value) && holds_objects(value))
        return put_objects(r, column, value);
    if (is_list && ps_sink_set_hint(r->sink, &column->is_list) < 0)
        return -1;
    return put_value(r, column, value) < 0 ? ps_fail_prefix(r->sink->err, "`%s`", column->source)
                                           : 0;
}

static int put_members(struct reader *r, json_t *object, bool are_lists)
{
    size_t prefix_size = r->name.size;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        struct ps_span key = ps_string_trim(ps_text_span(json_object_iter_key(at)));
        r->name.size = prefix_size;
        ps_put_bytes(&r->name, key.data, key.size);
        if (put_member(r, json_object_iter_value(at), are_lists) < 0)
            return -1;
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
        result = put_members(r, value, false);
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
    int found = ps_parser_next_line(r->lines, r->sink, &line);
    if (found <= 0)
        return found;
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
