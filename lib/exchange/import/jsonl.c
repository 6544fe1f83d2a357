/* JSON Lines: an object a line. The members of a nested object become columns named outer.inner. */
#include "exchange/import/source.h"

#include <jansson.h>
#include <math.h>

struct reader {
    struct ps_intake *intake;
    struct ps_arena arena; /* what one record's cells point to */
    struct ps_buffer name, items, line;
    struct ps_error *err;
};

/* The leaves of a value, or of arrays within arrays. */
struct leaves {
    size_t whole_count, real_count, string_count, null_count;
    struct ps_shape shape;
    bool is_ragged, has_objects;
};

static void count_leaves(struct leaves *l, const json_t *value, size_t depth)
{
    if (!json_is_array(value)) {
        l->is_ragged |= depth != l->shape.rank;
        l->has_objects |= json_is_object(value);
        ++*(json_is_string(value) ? &l->string_count
            : json_is_null(value) ? &l->null_count
            : json_is_real(value) ? &l->real_count
                                  : &l->whole_count);
        return;
    }
    bool is_first = l->whole_count + l->real_count + l->string_count + l->null_count == 0;
    if (depth == l->shape.rank && depth < PS_RANK_MAX && is_first)
        l->shape.sizes[l->shape.rank++] = json_array_size(value);
    l->is_ragged |= depth >= l->shape.rank || l->shape.sizes[depth] != json_array_size(value);
    for (size_t i = 0; !l->is_ragged && i < json_array_size(value); i++)
        count_leaves(l, json_array_get(value, i), depth + 1);
}

static struct ps_span span_of(const json_t *string)
{
    return json_is_string(string) ? (struct ps_span){(const uint8_t *)json_string_value(string),
                                                     json_string_length(string)}
                                  : ps_text_span("");
}

static void put_leaves(struct ps_buffer *out, const json_t *value, const struct ps_cell *cell)
{
    int64_t whole = json_is_integer(value) ? json_integer_value(value) : json_is_true(value);
    if (json_is_array(value))
        for (size_t i = 0; i < json_array_size(value); i++)
            put_leaves(out, json_array_get(value, i), cell);
    else if (cell->kind == PS_CELL_STRINGS)
        ps_put_span(out, span_of(value));
    else if (cell->dtype == PS_I64)
        ps_put_u64(out, (uint64_t)(json_is_null(value) ? PS_MISSING_I64 : whole));
    else
        ps_put_f64(out, json_is_null(value)   ? NAN
                        : json_is_real(value) ? json_real_value(value)
                                              : (double)whole);
}

static int cell_of(struct reader *r, const json_t *value, struct ps_cell *cell)
{
    struct leaves l = {0};
    *cell = (struct ps_cell){json_is_string(value) ? PS_CELL_STRING : PS_CELL_ABSENT,
                             .bytes = span_of(value)};
    if (json_is_string(value) || json_is_null(value) ||
        (json_is_array(value) && json_array_size(value) == 0))
        return 0;
    count_leaves(&l, value, 0);
    if (l.has_objects || l.is_ragged ||
        (l.string_count && (l.whole_count || l.real_count || l.shape.rank > 1)))
        return ps_fail(r->err, "an array must hold only texts, or only numbers in rows of one "
                               "length; --drop leaves it out");
    *cell = (struct ps_cell){l.string_count ? PS_CELL_STRINGS : PS_CELL_NUMBERS,
                             l.real_count ? PS_F64 : PS_I64};
    r->items.size = 0;
    put_leaves(&r->items, value, cell);
    if (ps_buffer_check(&r->items, r->err) < 0 ||
        (l.shape.rank > 0 &&
         !(cell->shape = ps_arena_copy(&r->arena, &l.shape, sizeof l.shape, r->err))))
        return -1;
    cell->bytes = (struct ps_span){ps_arena_copy(&r->arena, r->items.data, r->items.size, r->err),
                                   r->items.size};
    return cell->bytes.data ? 0 : -1;
}

static int put_members(struct reader *r, json_t *object)
{
    size_t prefix_size = r->name.size;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        json_t *value = json_object_iter_value(at);
        struct ps_span key = ps_word_trim(ps_text_span(json_object_iter_key(at)));
        r->name.size = prefix_size;
        ps_put_bytes(&r->name, key.data, key.size);
        if (json_is_object(value)) {
            ps_put_u8(&r->name, '.');
            if (put_members(r, value) < 0)
                return -1;
            continue;
        }
        struct ps_cell cell = {0};
        struct ps_column *column = ps_intake_column(r->intake, ps_buffer_span(&r->name), r->err);
        if (!column || ps_buffer_check(&r->name, r->err) < 0)
            return -1;
        if (!column->is_unwanted && cell_of(r, value, &cell) < 0)
            return ps_fail_within(r->err, "`%s`", column->source);
        ps_intake_put(r->intake, column, cell);
    }
    return 0;
}

/* Python writes NaN for a missing number, which JSON has no word for. */
static struct ps_span without_nan(struct ps_buffer *out, struct ps_span line)
{
    if (!memmem(line.data, line.size, "NaN", 3))
        return line;
    out->size = 0;
    bool is_quoted = false;
    for (size_t i = 0, size; i < line.size; i += size) {
        bool is_nan = !is_quoted && line.size - i >= 3 && memcmp(line.data + i, "NaN", 3) == 0;
        size = is_nan ? 3 : line.data[i] == '\\' && i + 1 < line.size ? 2 : 1;
        is_quoted ^= line.data[i] == '"';
        ps_put_bytes(out, is_nan ? (const uint8_t *)"null" : line.data + i, is_nan ? 4 : size);
    }
    return out->failed ? line : ps_buffer_span(out);
}

static int take_line(struct reader *r, struct ps_span line)
{
    json_error_t failure;
    line = without_nan(&r->line, line);
    json_t *value =
        json_loadb((const char *)line.data, line.size, JSON_REJECT_DUPLICATES, &failure);
    int result;
    r->name.size = 0;
    if (json_is_object(value))
        result = put_members(r, value);
    else if (PS_STARTS_WITH(line, "[") || line.size == 1)
        result = ps_fail(r->err, "expected a whole object on each line; `jq -c '.[]'` makes those "
                                 "of an array, and `jq -c .` of indented objects");
    else
        result =
            ps_fail(r->err, "it is no JSON object: %s, at column %d", failure.text, failure.column);
    result = ps_intake_record(r->intake, result, r->err);
    json_decref(value);
    ps_arena_free(&r->arena);
    return result;
}

int ps_jsonl_read(struct ps_source *source, struct ps_lines *lines, struct ps_error *err)
{
    struct reader r = {&source->intake, .err = err};
    r.intake->has_open_columns = true;
    int found;
    for (struct ps_span line; (found = ps_lines_next(lines, &line, err)) > 0;) {
        r.intake->place = (struct ps_place){lines->text.name, "line", lines->number};
        if ((found = take_line(&r, line)) < 0)
            break;
    }
    ps_buffer_free(&r.name);
    ps_buffer_free(&r.items);
    ps_buffer_free(&r.line);
    return found;
}
