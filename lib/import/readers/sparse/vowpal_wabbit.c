/* Reads Vowpal Wabbit's text format, with its simple labels:
 *
 *     [label [importance [base]]] [tag]|[namespace[:scale]] feature[:value] ... |...
 *
 * Each namespace is a column of texts. Where Vowpal Wabbit would warn of a malformed example and
 * go on with a part of it, the record is bad. */
#include "import/parallel/text_blocks.h"
#include "import/readers/reader.h"
#include "import/readers/sparse/feature_groups.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { LABEL, IMPORTANCE, BASE, NUMBER_COUNT, LINES_SAMPLED = 16 };

#define DEFAULT_NAMESPACE "default"
#define OTHER_COLUMNS "label sample_weight base tag weights " DEFAULT_NAMESPACE

struct reader {
    struct ps_sink *sink;
    struct ps_lines *lines;
    struct ps_feature_groups namespaces;
    float numbers[NUMBER_COUNT]; /* the current line's importance and base */
};

/* What comes before a line's first bar. */
struct header {
    struct ps_span words[NUMBER_COUNT + 1], tag;
    size_t count;
};

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t';
}

/* Removes and returns the text up to a blank, a bar or a colon. */
static inline struct ps_span take_name(struct ps_span *rest)
{
    static const bool ends[256] = {[' '] = true, ['\t'] = true, ['|'] = true, [':'] = true};
    struct ps_span name = {rest->data, 0};
    while (name.size < rest->size && !ends[name.data[name.size]])
        name.size++;
    *rest = ps_string_from(*rest, name.size);
    return name;
}

/* Removes a colon and what follows it up to a blank or, if `stops_at_bar`, a bar. */
static struct ps_span take_value(struct ps_span *rest, bool stops_at_bar)
{
    size_t end = 1;
    while (end < rest->size && !is_blank(rest->data[end]) &&
           !(stops_at_bar && rest->data[end] == '|'))
        end++;
    struct ps_span value = {rest->data + 1, end - 1};
    *rest = ps_string_from(*rest, end);
    return value;
}

static bool starts_with_colon(struct ps_span text)
{
    return text.size > 0 && *text.data == ':';
}

static bool starts_like_number(struct ps_span text)
{
    size_t at = text.size > 0 && (*text.data == '-' || *text.data == '+');
    at += at < text.size && text.data[at] == '.';
    return at < text.size && text.data[at] >= '0' && text.data[at] <= '9';
}

static bool parse_float(struct ps_span text, float *value)
{
    struct ps_number number;
    if (!ps_number_parse_plain(text, &number))
        return false;
    *value = (float)number.f64;
    return isfinite(*value);
}

/* The last word is the tag if it touches the bar, or starts with an apostrophe. */
static int split_header(struct header *header, struct ps_span text, struct ps_error *err)
{
    *header = (struct header){0};
    if (memchr(text.data, '\t', text.size))
        return ps_fail(err, "it has a tab before its first `|`, where Vowpal Wabbit would drop the "
                            "label; use spaces");
    bool touches_bar = text.size > 0 && text.data[text.size - 1] != ' ';
    for (size_t start = 0, end = 0; end <= text.size; end++) {
        if (end < text.size && text.data[end] != ' ')
            continue;
        if (end > start && header->count++ < PS_COUNT_OF(header->words))
            header->words[header->count - 1] = (struct ps_span){text.data + start, end - start};
        start = end + 1;
    }
    if (header->count > 0 && header->count <= PS_COUNT_OF(header->words)) {
        struct ps_span last = header->words[header->count - 1];
        bool is_quoted = *last.data == '\'';
        if (touches_bar || is_quoted) {
            header->tag = ps_string_from(last, is_quoted);
            header->count--;
        }
    }
    if (header->count > NUMBER_COUNT)
        return ps_fail(err, "`%s` is more than a label, an importance, a base and a tag",
                       ps_string_quote(text).text);
    return 0;
}

static int put_label(struct reader *r, struct ps_span word)
{
    if (!ps_number_parse_plain(word, &(struct ps_number){0}))
        return ps_fail(r->sink->err,
                       "the label `%s` is not one number; multi-label, cost-sensitive and "
                       "contextual-bandit labels are not read",
                       ps_string_quote(word).text);
    struct ps_column *column = ps_columns_get(r->sink, ps_text_span("label"));
    if (column)
        ps_sink_put(r->sink, column, ps_cell_of_bytes(PS_CELL_TOKEN, word));
    return column ? 0 : -1;
}

/* The column comes into being at the first value that is not the default. */
static int put_number(struct reader *r, const struct header *header, size_t position)
{
    static const struct {
        const char *noun, *column;
        float initial, low;
    } numbers[] = {[IMPORTANCE] = {"importance", "sample_weight", 1, 0},
                   [BASE] = {"base", "base", 0, -INFINITY}};
    float *value = &r->numbers[position];
    struct ps_span word = header->words[position], name = ps_text_span(numbers[position].column);
    *value = numbers[position].initial;
    if (position < header->count && (!parse_float(word, value) || *value < numbers[position].low))
        return ps_fail(r->sink->err,
                       "the %s `%s` is not a%s number; a tag touches the `|`, or starts with '",
                       numbers[position].noun, ps_string_quote(word).text,
                       position == IMPORTANCE ? " non-negative" : "");
    if (*value == numbers[position].initial && ps_dictionary_find(&r->sink->sources, name) < 0)
        return 0;
    struct ps_column *column = ps_columns_get(r->sink, name);
    if (!column)
        return -1;
    struct ps_span bytes = {(const uint8_t *)value, sizeof *value};
    ps_sink_put(r->sink, column, ps_cell_of_numbers(PS_F32, bytes, NULL));
    return 0;
}

/* A tag identifies its record, so a model would learn it by heart. */
static int put_tag(struct reader *r, struct ps_span tag)
{
    struct ps_column *column = ps_columns_get(r->sink, ps_text_span("tag"));
    if (!column)
        return -1;
    column->is_optional = column->may_be_raw = true;
    ps_sink_put(r->sink, column, ps_cell_of_bytes(PS_CELL_STRING, tag));
    return 0;
}

static int put_header(struct reader *r, struct ps_span text)
{
    struct header header;
    if (split_header(&header, text, r->sink->err) < 0 ||
        (header.count > 0 && put_label(r, header.words[LABEL]) < 0) ||
        put_number(r, &header, IMPORTANCE) < 0 || put_number(r, &header, BASE) < 0)
        return -1;
    return header.tag.size > 0 ? put_tag(r, header.tag) : 0;
}

struct namespace
{
    struct ps_feature_group *group;
    float scale;
    uint64_t unnamed_count;
};

/* Takes the feature `name`, whose colon starts *rest. */
static int add_valued_feature(struct reader *r, struct namespace *space, struct ps_span name,
                              struct ps_span *rest)
{
    struct ps_span whole = ps_string_between(name.data, rest->data + rest->size);
    struct ps_span after = *rest, value = take_value(&after, true);
    if (value.size > 0 && !starts_like_number(value) &&
        !ps_string_is_one_of(value, "nan -nan inf +inf -inf infinity +infinity -infinity")) {
        take_value(rest, false); /* name:text is one feature, which no scale applies to */
        ps_feature_group_add(space->group, ps_string_between(name.data, rest->data), 1);
        return 0;
    }
    *rest = after;
    whole.size -= rest->size;
    float weight;
    if (!parse_float(value, &weight) || !isfinite(weight * space->scale))
        return ps_fail(r->sink->err, "the value of `%s` is not a number that fits the type f32",
                       ps_string_quote(whole).text);
    char position[24];
    if (name.size == 0) { /* Vowpal Wabbit hashes the n-th such feature as it does the name n */
        snprintf(position, sizeof position, "%" PRIu64, space->unnamed_count++);
        name = ps_text_span(position);
    }
    weight *= space->scale;
    if (weight != 0)
        ps_feature_group_add(space->group, name, weight);
    return 0;
}

/* Takes what follows a bar, up to the next. */
static int add_namespace(struct reader *r, struct ps_span *rest)
{
    struct ps_span start = *rest, name = take_name(rest);
    struct namespace space = {.scale = 1};
    if (starts_with_colon(*rest) &&
        (!parse_float(take_value(rest, true), &space.scale) || name.size == 0))
        return ps_fail(r->sink->err,
                       "`|%s` is not a namespace with a number as its scale; a space after `|` "
                       "starts the features of the default namespace",
                       ps_string_quote(ps_string_between(start.data, rest->data)).text);
    space.group = ps_feature_groups_get(&r->namespaces, name);
    if (!space.group)
        return -1;
    while (rest->size > 0 && *rest->data != '|') {
        *rest = ps_string_from(*rest, 1);
        name = take_name(rest);
        if (starts_with_colon(*rest)) {
            if (add_valued_feature(r, &space, name, rest) < 0)
                return -1;
        } else if (name.size > 0 && space.scale != 0) {
            ps_feature_group_add(space.group, name, space.scale);
        }
    }
    return 0;
}

static int put_line(struct reader *r, struct ps_span line)
{
    const uint8_t *bar = memchr(line.data, '|', line.size);
    if (!bar)
        return ps_fail(r->sink->err, "it has no `|`, which starts the features");
    ps_feature_groups_start_line(&r->namespaces);
    for (struct ps_span rest = ps_string_between(bar, line.data + line.size); rest.size > 0;) {
        rest = ps_string_from(rest, 1);
        if (add_namespace(r, &rest) < 0)
            return -1;
    }
    return put_header(r, ps_string_between(line.data, bar)) < 0
               ? -1
               : ps_feature_groups_put(&r->namespaces);
}

/* A table with bars between its cells has no space after a number in its first column, and only
 * its header, or Markdown, starts with a bar. */
static bool looks_like_example(struct ps_span line)
{
    const uint8_t *bar = memchr(line.data, '|', line.size), *end = line.data + line.size;
    if (!bar || end[-1] == '|' || !memchr(bar, ' ', (size_t)(end - bar)))
        return false;
    const uint8_t *other = memmem(bar, (size_t)(end - bar), "| ", 2);
    if (other && memmem(other + 1, (size_t)(end - other - 1), "| ", 2))
        return false;
    if (bar == line.data || *line.data == '\'')
        return true;
    size_t size = strspn((const char *)line.data, "0123456789+-.,:eE"); /* the bar ends it */
    return starts_like_number(line) && is_blank(line.data[size]);
}

bool ps_vowpal_wabbit_has_examples(struct ps_span text, bool is_expected)
{
    size_t count = 0, example_count = 0;
    while (text.size > 0 && count < LINES_SAMPLED) {
        struct ps_span line = ps_string_next_item(&text, "\n");
        if (line.size == 0 || ps_lines_is_comment(line))
            continue;
        const uint8_t *bar = memchr(line.data, '|', line.size);
        if (is_expected && bar && memchr(bar, ' ', (size_t)(line.data + line.size - bar)))
            return true;
        example_count += looks_like_example(line);
        if (count++ == 0 && example_count == 0 && !is_expected)
            return false;
    }
    return 2 * example_count > count;
}

static int read_line(void *parser)
{
    struct reader *r = parser;
    struct ps_span line;
    int found = ps_parser_next_line(r->lines, r->sink, &line);
    if (found <= 0)
        return found;
    return ps_sink_end_record(r->sink, put_line(r, line)) < 0 ? -1 : 1;
}

static void fork_reader(void *copy, const void *parser, struct ps_lines *lines,
                        struct ps_sink *sink)
{
    const struct reader *r = parser;
    struct reader *fork = copy;
    fork->sink = sink;
    fork->lines = lines;
    ps_feature_groups_fork(&fork->namespaces, &r->namespaces, sink);
}

static void free_reader(void *parser)
{
    struct reader *r = parser;
    ps_feature_groups_free(&r->namespaces);
}

/* A namespace keeps its bar if its name would be that of another column. */
static void put_namespace_name(struct ps_buffer *name, struct ps_span key)
{
    size_t suffix_size = strlen("_weights");
    if (ps_string_is_one_of(key, OTHER_COLUMNS) ||
        (key.size > suffix_size &&
         ps_string_is(ps_string_from(key, key.size - suffix_size), "_weights")))
        ps_put_u8(name, '|');
    key = key.size > 0 ? key : ps_text_span(DEFAULT_NAMESPACE);
    ps_put_bytes(name, key.data, key.size);
}

int ps_vowpal_wabbit_read(struct ps_source *source, struct ps_lines *lines)
{
    static const struct ps_parser_methods methods = {
        .size = sizeof(struct reader), .next = read_line, .fork = fork_reader, .free = free_reader};
    static const struct ps_feature_group_style style = {.format = "vw",
                                                        .put_name = put_namespace_name,
                                                        .single_kind = PS_CELL_STRING,
                                                        .list_kind = PS_CELL_STRINGS};
    struct reader r = {.sink = &source->sink, .lines = lines};
    int result = ps_feature_groups_open(&r.namespaces, &style, r.sink);
    if (result == 0)
        result = ps_text_blocks_read(&methods, &r, lines, r.sink, false);
    free_reader(&r);
    return result;
}

/* The first pass has not seen the defaults of the lines before a column's first value, and would
 * take a column of whole numbers with gaps for ids. */
int ps_vowpal_wabbit_finish(struct ps_source *source)
{
    struct ps_sink *sink = &source->sink;
    for (size_t i = 0; sink->is_inferring && i < sink->column_count; i++) {
        struct ps_column *column = sink->columns[i];
        if (ps_string_is_one_of(ps_text_span(column->source), "sample_weight base"))
            column->stats.fraction_marks = PS_BOTH_MARKS;
    }
    const struct ps_column *tag = ps_columns_find(sink, "tag");
    if (sink->is_inferring && tag && !tag->is_dropped && !ps_column_matches_any(tag, &sink->fields))
        ps_log_printf(sink->log, PS_LOG_NOTE,
                      "the tags are left out; --fields '*' keeps them, and so does --like with "
                      "--id tag");
    return 0;
}
