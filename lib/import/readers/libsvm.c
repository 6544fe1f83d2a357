/* Reads libsvm and libfm: each line has a label, perhaps qid:N, and id:value pairs. */
#include "import/parallel/text_blocks.h"
#include "import/readers/reader.h"

#include <math.h>

enum { LAST_BIT = 63 };

/* XGBoost may start a line with label:weight, which looks like id:value in a file without labels.
 * Only the first pairs of the whole file can tell the two apart. */
struct first_pairs {
    uint64_t first_ids, later_ids; /* a bit for each id below 63, and the last bit for all others */
    bool has_weights;              /* a first value is not 1 */
    bool is_first_out_of_order, are_later_out_of_order;
};

struct reader {
    struct ps_sink *sink;
    struct ps_lines *lines;
    struct ps_column *label, *ids, *weights;
    struct ps_buffer id_values, weight_values;
    struct ps_shape shape;
    struct first_pairs first_pairs;
    bool has_long_ids; /* in this line; then id_values holds numerals */
};

/* For a line without a plain label: its ids as i64, none negative, and as many values as f32. */
static void note_first_pair(struct first_pairs *pairs, struct ps_span ids, const uint8_t *values)
{
    int64_t id, previous = -1;
    for (size_t i = 0; i < ids.size / sizeof id; i++) {
        memcpy(&id, ids.data + i * sizeof id, sizeof id);
        uint64_t bit = (uint64_t)1 << PS_MIN(id, LAST_BIT);
        if (i == 0) {
            pairs->first_ids |= bit;
            pairs->has_weights |= ps_dtype_read(PS_F32, values, 0) != 1;
        } else {
            pairs->later_ids |= bit;
            pairs->is_first_out_of_order |= i == 1 && id <= previous;
            pairs->are_later_out_of_order |= i > 1 && id <= previous;
        }
        previous = id;
    }
}

/* Labels count the classes from 0, and stand outside the order of the ids. */
static bool has_label_weights(const struct first_pairs *pairs)
{
    const uint64_t zero_and_one = 3, first = pairs->first_ids;
    bool count_from_zero =
        first >= zero_and_one && (first & (first + 1)) == 0 && first >> LAST_BIT == 0;
    return first == zero_and_one ||
           (count_from_zero && pairs->has_weights && !(first & pairs->later_ids)) ||
           (pairs->is_first_out_of_order && !pairs->are_later_out_of_order);
}

/* The token is empty at the line's end, and at a comment. */
static struct ps_span next_token(struct ps_span *line)
{
    size_t start = 0;
    while (start < line->size && line->data[start] <= ' ')
        start++;
    size_t end = start;
    while (end < line->size && line->data[end] > ' ' && line->data[end] != '#')
        end++;
    struct ps_span token = {line->data + start, end - start};
    *line = ps_string_from(*line, end);
    return token;
}

static bool split_pair(struct ps_span token, struct ps_span *key, struct ps_span *value)
{
    const uint8_t *colon = memchr(token.data, ':', token.size);
    *key = (struct ps_span){token.data, colon ? (size_t)(colon - token.data) : 0};
    *value = ps_string_from(token, key->size + 1);
    return colon;
}

static bool is_pair(struct ps_span token, struct ps_number *key_number)
{
    struct ps_span key, value;
    *key_number = (struct ps_number){0};
    return split_pair(token, &key, &value) && !memchr(value.data, ',', value.size) &&
           (ps_number_parse_plain(key, key_number) || ps_string_is(key, "qid"));
}

bool ps_libsvm_has_pairs(struct ps_span line)
{
    struct ps_span token = next_token(&line), key, value;
    struct ps_number number;
    if (ps_number_parse_plain(token, &number))
        return is_pair(next_token(&line), &number);
    if (token.size == 0)
        return false;
    /* Without a label the whole line must be pairs, as a CSV with times of day would be in part. */
    for (; token.size > 0; token = next_token(&line))
        if (!is_pair(token, &number) || (number.kind == PS_NUMBER_ID && number.is_exact) ||
            !split_pair(token, &key, &value) || !ps_number_parse_plain(value, &number))
            return false;
    return true;
}

/* Returns 1 at the first id that i64 cannot hold, so that the line is read again as numerals. */
static int put_pair(struct reader *r, struct ps_span token)
{
    struct ps_span key, value;
    struct ps_number id, weight;
    bool has_value = split_pair(token, &key, &value) && ps_number_parse_plain(value, &weight);
    if (has_value && ps_string_is(key, "qid")) {
        struct ps_column *query = ps_columns_get(r->sink, key);
        if (query)
            ps_sink_put(r->sink, query, ps_cell_of_bytes(PS_CELL_TOKEN, value));
        return query ? 0 : -1;
    }
    /* An id that is not exact must be too long for i64, without a sign or a leading zero. */
    if (!has_value || !ps_number_parse_plain(key, &id) ||
        (id.is_exact ? id.i64 < 0 : id.kind != PS_NUMBER_ID || !strchr("123456789", *key.data)))
        return ps_fail(r->sink->err,
                       "`%s` is not id:value, with an integer id from 0 up and a number",
                       ps_string_quote(token).text);
    if (!id.is_exact && !r->has_long_ids)
        return 1;
    float f32 = (float)weight.f64;
    if (!isfinite(f32))
        return ps_fail(r->sink->err, "the value of `%s` does not fit the type f32",
                       ps_string_quote(token).text);
    if (!r->has_long_ids)
        ps_put_bytes_fast(&r->id_values, &id.i64, sizeof id.i64);
    else if (id.is_exact)
        ps_put_text(&r->id_values, ps_number_text(&id).text);
    else
        ps_put_span(&r->id_values, key);
    ps_put_bytes_fast(&r->weight_values, &f32, 4);
    return 0;
}

static int put_pairs(struct reader *r, struct ps_span pairs, bool has_long_ids)
{
    int result = 0;
    r->id_values.size = r->weight_values.size = 0;
    r->has_long_ids = has_long_ids;
    for (struct ps_span token = next_token(&pairs); result == 0 && token.size > 0;
         token = next_token(&pairs))
        result = put_pair(r, token);
    return result;
}

static int put_line(struct reader *r, struct ps_span line)
{
    struct ps_span rest = line, token = next_token(&rest);
    bool has_label = token.size > 0 && !memchr(token.data, ':', token.size);
    if (!has_label && token.size > 0 &&
        (token.data[0] == '-' || (r->label && !r->label->is_dropped)))
        return ps_fail(r->sink->err,
                       "the line starts with `%s`, and not with a label; label:weight is not read",
                       ps_string_quote(token).text);
    if (has_label) {
        if (!ps_number_parse_plain(token, &(struct ps_number){0}))
            return ps_fail(r->sink->err, "the label `%s` is not one number",
                           ps_string_quote(token).text);
        if (!r->label)
            r->label = ps_columns_get(r->sink, ps_text_span("label"));
        if (!r->label)
            return -1;
        ps_sink_put(r->sink, r->label, ps_cell_of_bytes(PS_CELL_TOKEN, token));
        line = rest;
    }
    int result = put_pairs(r, line, false);
    if (result > 0)
        result = put_pairs(r, line, true);
    if (result < 0)
        return -1;
    if (!has_label && !r->has_long_ids && !r->id_values.failed && !r->weight_values.failed)
        note_first_pair(&r->first_pairs, ps_buffer_span(&r->id_values), r->weight_values.data);
    r->shape = (struct ps_shape){1, {r->weight_values.size / sizeof(float)}};
    struct ps_cell ids = ps_cell_of_numbers(PS_I64, ps_buffer_span(&r->id_values), &r->shape);
    ids.kind = r->has_long_ids ? PS_CELL_NUMERALS : PS_CELL_NUMBERS;
    ps_sink_put(r->sink, r->ids, ids);
    ps_sink_put(r->sink, r->weights,
                ps_cell_of_numbers(PS_F32, ps_buffer_span(&r->weight_values), NULL));
    return ps_buffer_check(&r->id_values, r->sink->err) < 0
               ? -1
               : ps_buffer_check(&r->weight_values, r->sink->err);
}

/* Without labels, a record that has no features is a blank line. */
static int take_line(struct reader *r, struct ps_span line)
{
    const struct ps_lines *lines = r->lines;
    struct ps_sink *sink = r->sink;
    struct ps_span rest = line, token = next_token(&rest);
    bool has_labels = r->label || !memchr(token.data, ':', token.size);
    for (uint64_t i = has_labels ? 0 : lines->blank_count; i > 0; i--) {
        sink->place = (struct ps_place){lines->text.name, "line", lines->number - i};
        if (ps_sink_end_record(sink, put_line(r, ps_text_span(""))) < 0)
            return -1;
    }
    sink->place = (struct ps_place){lines->text.name, "line", lines->number};
    return ps_sink_end_record(sink, put_line(r, line));
}

static int read_line(void *parser)
{
    struct reader *r = parser;
    struct ps_span line;
    int found = ps_lines_next(r->lines, &line, r->sink->err);
    return found > 0 && take_line(r, line) < 0 ? -1 : found;
}

static void fork_reader(void *copy, const void *parser, struct ps_lines *lines,
                        struct ps_sink *sink)
{
    const struct reader *r = parser;
    struct reader *fork = copy;
    fork->sink = sink;
    fork->lines = lines;
    fork->label = ps_sink_column(sink, r->label);
    fork->ids = ps_sink_column(sink, r->ids);
    fork->weights = ps_sink_column(sink, r->weights);
    fork->first_pairs = (struct first_pairs){0};
}

static bool join_reader(void *parser, const void *copy)
{
    struct reader *r = parser;
    const struct reader *fork = copy;
    if (fork->label && !r->label)
        return false;
    struct first_pairs *pairs = &r->first_pairs;
    pairs->first_ids |= fork->first_pairs.first_ids;
    pairs->later_ids |= fork->first_pairs.later_ids;
    pairs->has_weights |= fork->first_pairs.has_weights;
    pairs->is_first_out_of_order |= fork->first_pairs.is_first_out_of_order;
    pairs->are_later_out_of_order |= fork->first_pairs.are_later_out_of_order;
    return true;
}

static void free_reader(void *parser)
{
    struct reader *r = parser;
    ps_buffer_free(&r->id_values);
    ps_buffer_free(&r->weight_values);
}

static const struct ps_parser_methods methods = {.size = sizeof(struct reader),
                                                 .next = read_line,
                                                 .fork = fork_reader,
                                                 .join = join_reader,
                                                 .free = free_reader};

int ps_libsvm_read(struct ps_source *source, struct ps_lines *lines)
{
    struct ps_sink *sink = &source->sink;
    struct reader r = {sink, lines};
    r.ids = ps_columns_get(sink, ps_text_span("ids"));
    r.weights = r.ids ? ps_columns_get(sink, ps_text_span("weights")) : NULL;
    if (!r.weights)
        return -1;
    r.ids->is_list = r.weights->is_list = sink->has_open_columns = true;
    int found = ps_text_blocks_read(&methods, &r, lines, sink, false);
    if (found == 0 && !sink->import->format && has_label_weights(&r.first_pairs))
        found = ps_fail_usage(sink->err,
                              "%s: each line starts with what may be label:weight or id:value; "
                              "remove the weights, which are not read, or take them as ids and "
                              "values with --format libsvm",
                              lines->text.name);
    free_reader(&r);
    return found;
}
