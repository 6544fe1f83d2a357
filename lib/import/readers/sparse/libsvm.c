/* Reads libsvm and libfm: each line has a label or a set of classes, perhaps qid:N, and id:value
 * pairs. The files of the Extreme Classification Repository start with a line of three counts. */
#include "import/parallel/text_blocks.h"
#include "import/readers/reader.h"
#include "import/readers/sparse/tokens.h"

#include <math.h>

enum { LAST_BIT = 63, SAMPLE_SIZE = 64 << 10 };

struct header {
    bool is_present;
    int64_t record_count, feature_count, class_count;
};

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
    bool is_past_first_line;
    struct header header;
    struct ps_label_sets sets;
    struct ps_buffer classes, targets;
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

static bool is_pair(struct ps_span token, struct ps_number *key_number)
{
    struct ps_span key, value;
    *key_number = (struct ps_number){0};
    return ps_sparse_split_pair(token, &key, &value) && !memchr(value.data, ',', value.size) &&
           (ps_number_parse_plain(key, key_number) || ps_string_is(key, "qid"));
}

static struct header parse_header(struct ps_span line)
{
    struct header header = {0};
    header.is_present = ps_number_parse_count(ps_sparse_next_token(&line), &header.record_count) &&
                        ps_number_parse_count(ps_sparse_next_token(&line), &header.feature_count) &&
                        ps_number_parse_count(ps_sparse_next_token(&line), &header.class_count) &&
                        ps_sparse_next_token(&line).size == 0;
    return header;
}

bool ps_libsvm_may_lack_pairs(struct ps_span line)
{
    return ps_number_parse_plain(line, &(struct ps_number){0}) || ps_label_sets_is_set(line) ||
           parse_header(line).is_present;
}

bool ps_libsvm_has_pairs(struct ps_span line)
{
    struct ps_span token = ps_sparse_next_token(&line), key, value;
    struct ps_number number;
    if (ps_number_parse_plain(token, &number) || ps_label_sets_is_set(token))
        return is_pair(ps_sparse_next_token(&line), &number);
    if (token.size == 0)
        return false;
    /* Without a label the whole line must be pairs, as a CSV with times of day would be in part. */
    for (; token.size > 0; token = ps_sparse_next_token(&line))
        if (!is_pair(token, &number) || (number.kind == PS_NUMBER_ID && number.is_exact) ||
            !ps_sparse_split_pair(token, &key, &value) || !ps_number_parse_plain(value, &number))
            return false;
    return true;
}

/* Most ids, and many values, are a few digits. */
static inline bool parse_number(struct ps_span text, struct ps_number *number)
{
    int64_t count;
    if (!ps_number_parse_count(text, &count))
        return ps_number_parse_plain(text, number);
    *number = ps_number_of_integer(count);
    return true;
}

/* Returns 1 at the first id that i64 cannot hold, so that the line is read again as numerals. */
static int put_pair(struct reader *r, struct ps_span token)
{
    struct ps_span key, value;
    struct ps_number id, weight;
    bool has_value = ps_sparse_split_pair(token, &key, &value) && parse_number(value, &weight);
    if (has_value && *key.data > '9' && ps_string_is(key, "qid")) {
        struct ps_column *query = ps_columns_get(r->sink, key);
        if (query)
            ps_sink_put(r->sink, query, ps_cell_of_bytes(PS_CELL_TOKEN, value));
        return query ? 0 : -1;
    }
    /* An id that is not exact must be too long for i64, without a sign or a leading zero. */
    if (!has_value || !parse_number(key, &id) ||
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
    for (struct ps_span token = ps_sparse_next_token(&pairs); result == 0 && token.size > 0;
         token = ps_sparse_next_token(&pairs))
        result = put_pair(r, token);
    return result;
}

static int add_label_column(struct reader *r)
{
    if (!r->label)
        r->label = ps_columns_get(r->sink, ps_text_span("label"));
    return r->label ? 0 : -1;
}

/* The token may be empty. */
static int put_label_set(struct reader *r, struct ps_span token)
{
    if (!r->label || r->label->is_dropped)
        return 0;
    if (ps_label_sets_parse(&r->classes, token, r->sink->err) < 0)
        return -1;
    struct ps_span classes = ps_buffer_span(&r->classes);
    for (struct ps_cursor rest = {classes}; r->header.is_present && rest.rest.size > 0;)
        if ((int64_t)ps_get_u64(&rest) >= r->header.class_count)
            return ps_fail(r->sink->err, "`%s` has a class beyond the %jd of the file's first line",
                           ps_string_quote(token).text, (intmax_t)r->header.class_count);
    r->sets.is_multi_label = true;
    return ps_label_sets_put(&r->sets, r->sink, r->label, classes, &r->targets);
}

static int put_label(struct reader *r, struct ps_span token)
{
    struct ps_number number;
    if (r->sets.is_multi_label)
        return add_label_column(r) < 0 ? -1 : put_label_set(r, token);
    if (ps_number_parse_plain(token, &number)) {
        if (add_label_column(r) < 0)
            return -1;
        if (number.is_exact && number.i64 >= 0) /* a later line may have several */
            r->sets.class_count = PS_MAX(r->sets.class_count, (uint64_t)number.i64 + 1);
        ps_sink_put(r->sink, r->label, ps_cell_of_bytes(PS_CELL_TOKEN, token));
        return 0;
    }
    if (!ps_label_sets_is_set(token))
        return ps_fail(r->sink->err, "the label `%s` is not one number",
                       ps_string_quote(token).text);
    if (add_label_column(r) < 0)
        return -1;
    if (r->sink->import->like && !r->label->is_dropped)
        return ps_fail(r->sink->err,
                       "it has the labels `%s`, and the data of --like is not multi-label",
                       ps_string_quote(token).text);
    return put_label_set(r, token);
}

/* `first` starts a line that has no label. In multi-label data the record has no class, but only
 * the second pass knows for sure whether the data is multi-label. */
static int put_no_label(struct reader *r, struct ps_span first)
{
    bool needs_label =
        r->label && !r->label->is_dropped && !r->sets.is_multi_label && !r->sink->is_inferring;
    if (first.size > 0 && (first.data[0] == '-' || needs_label))
        return ps_fail(r->sink->err,
                       "the line starts with `%s`, and not with a label; label:weight is not read",
                       ps_string_quote(first).text);
    return r->sets.is_multi_label ? put_label_set(r, ps_text_span("")) : 0;
}

static int put_line(struct reader *r, struct ps_span line)
{
    struct ps_span rest = line, token = ps_sparse_next_token(&rest);
    bool has_label = token.size > 0 && !memchr(token.data, ':', token.size);
    if ((has_label ? put_label(r, token) : put_no_label(r, token)) < 0)
        return -1;
    line = has_label ? rest : line;
    int result = put_pairs(r, line, false);
    if (result > 0)
        result = put_pairs(r, line, true);
    if (result < 0)
        return -1;
    if (!r->label && !r->has_long_ids && !r->id_values.failed && !r->weight_values.failed)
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

/* Without labels, or with a header's count, a record that has no features may be a blank line. */
static int take_line(struct reader *r, struct ps_span line)
{
    const struct ps_lines *lines = r->lines;
    struct ps_sink *sink = r->sink;
    struct ps_span rest = line, token = ps_sparse_next_token(&rest);
    bool has_labels = r->label || !memchr(token.data, ':', token.size);
    for (uint64_t i = has_labels && !r->header.is_present ? 0 : lines->blank_count; i > 0; i--) {
        sink->place = (struct ps_place){lines->text.name, "line", lines->number - i};
        if (ps_sink_end_record(sink, put_line(r, ps_text_span(""))) < 0)
            return -1;
    }
    sink->place = (struct ps_place){lines->text.name, "line", lines->number};
    return ps_sink_end_record(sink, put_line(r, line));
}

static int take_first_line(struct reader *r, struct ps_span line)
{
    r->is_past_first_line = true;
    r->header = parse_header(line);
    if (!r->header.is_present)
        return take_line(r, line);
    if (add_label_column(r) < 0)
        return -1;
    if (r->sink->is_inferring) {
        r->sets.is_multi_label = true;
        r->sets.class_count = PS_MAX(r->sets.class_count, (uint64_t)r->header.class_count);
    }
    return 0;
}

static int read_line(void *parser)
{
    struct reader *r = parser;
    struct ps_span line;
    int found = ps_lines_next(r->lines, &line, r->sink->err);
    if (found <= 0)
        return found;
    return (r->is_past_first_line ? take_line(r, line) : take_first_line(r, line)) < 0 ? -1 : 1;
}

static bool may_fork(const void *parser)
{
    const struct reader *r = parser;
    return r->is_past_first_line;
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
    fork->is_past_first_line = true;
    fork->header = r->header;
    fork->sets = r->sets;
}

static bool join_reader(void *parser, const void *copy)
{
    struct reader *r = parser;
    const struct reader *fork = copy;
    if ((fork->label && !r->label) || fork->sets.is_multi_label != r->sets.is_multi_label)
        return false;
    r->sets.class_count = PS_MAX(r->sets.class_count, fork->sets.class_count);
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
    ps_buffer_free(&r->classes);
    ps_buffer_free(&r->targets);
}

static const struct ps_parser_methods methods = {.size = sizeof(struct reader),
                                                 .next = read_line,
                                                 .fork = fork_reader,
                                                 .may_fork = may_fork,
                                                 .join = join_reader,
                                                 .free = free_reader};

/* The first records of multi-label data may have no class, whereas under --like a file in which
 * none has is for prediction. */
static int expect_label_sets(struct reader *r)
{
    struct ps_stream *stream = &r->lines->text;
    if (!r->sink->import->like)
        return add_label_column(r);
    if (ps_stream_peek(stream, SAMPLE_SIZE, r->sink->err) < 0)
        return -1;
    struct ps_span text = {stream->ahead.data, PS_MIN(stream->ahead.size, SAMPLE_SIZE)};
    while (text.size > 0) {
        struct ps_span line = ps_string_next_item(&text, "\n"), token = ps_sparse_next_token(&line);
        if (ps_libsvm_may_lack_pairs(token) && token.data + token.size < text.data)
            return add_label_column(r);
    }
    return 0;
}

/* Blank lines at the end may be records with neither classes nor features. */
static int check_record_count(struct reader *r, uint64_t count)
{
    uint64_t wanted = (uint64_t)r->header.record_count;
    if (count > wanted || wanted - count > r->lines->blank_count)
        return ps_fail(r->sink->err,
                       "%s has %ju records, and its first line says %ju; it is truncated or was "
                       "edited, and without that line any number is accepted",
                       r->lines->text.name, (uintmax_t)count, (uintmax_t)wanted);
    for (; count < wanted; count++)
        if (ps_sink_end_record(r->sink, put_line(r, ps_text_span(""))) < 0)
            return -1;
    return 0;
}

int ps_libsvm_read(struct ps_source *source, struct ps_lines *lines)
{
    struct ps_sink *sink = &source->sink;
    struct reader r = {sink, lines};
    r.ids = ps_columns_get(sink, ps_text_span("ids"));
    r.weights = r.ids ? ps_columns_get(sink, ps_text_span("weights")) : NULL;
    if (!r.weights)
        return -1;
    r.ids->is_list = r.weights->is_list = sink->has_open_columns = true;
    r.sets = source->label_sets;
    if (!sink->is_inferring)
        ps_label_sets_recall(&r.sets, sink);
    if (r.sets.is_multi_label && expect_label_sets(&r) < 0)
        return -1;
    uint64_t count_before = sink->record_count + sink->skipped_count;
    int found = ps_text_blocks_read(&methods, &r, lines, sink, false);
    if (found == 0 && r.header.is_present)
        found = check_record_count(&r, sink->record_count + sink->skipped_count - count_before);
    source->label_sets = r.sets;
    if (found == 0 && !sink->import->format && !r.sets.is_multi_label &&
        has_label_weights(&r.first_pairs))
        found = ps_fail_usage(sink->err,
                              "%s: each line starts with what may be label:weight or id:value; "
                              "remove the weights, which are not read, or take them as ids and "
                              "values with --format libsvm",
                              lines->text.name);
    free_reader(&r);
    return found;
}

int ps_libsvm_finish(struct ps_source *source)
{
    return source->sink.is_inferring ? ps_label_sets_define(&source->label_sets, &source->sink) : 0;
}
