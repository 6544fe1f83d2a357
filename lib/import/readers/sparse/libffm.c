/* Reads libffm: each line has a label, and field:id:value triples. Field 7 is the column field7. */
#include "import/parallel/text_blocks.h"
#include "import/readers/reader.h"
#include "import/readers/sparse/feature_groups.h"
#include "import/readers/sparse/tokens.h"

#include <math.h>

struct reader {
    struct ps_sink *sink;
    struct ps_lines *lines;
    struct ps_feature_groups fields;
};

struct triple {
    struct ps_span field, id; /* digits */
    double value;
};

/* Removes the digits and the colon at the start of the token. libffm reads 007 as 7. */
static bool take_index(struct ps_span *token, struct ps_span *digits)
{
    size_t start = 0, end = 0;
    while (end < token->size && (unsigned)token->data[end] - '0' < 10)
        end++;
    if (end == 0 || end == token->size || token->data[end] != ':')
        return false;
    while (start + 1 < end && token->data[start] == '0')
        start++;
    *digits = (struct ps_span){token->data + start, end - start};
    *token = ps_string_from(*token, end + 1);
    return true;
}

static bool parse_triple(struct ps_span token, struct triple *triple)
{
    if (!take_index(&token, &triple->field) || !take_index(&token, &triple->id))
        return false;
    triple->value = 1;
    if (token.size == 1 && *token.data == '1')
        return true;
    struct ps_number value;
    if (!ps_number_parse_plain(token, &value))
        return false;
    triple->value = value.f64;
    return true;
}

bool ps_libffm_has_triples(struct ps_span line)
{
    struct triple triple;
    struct ps_span token = ps_sparse_next_token(&line);
    /* One triple without a label may be a time of day. */
    return (ps_number_parse_plain(token, &(struct ps_number){0}) || parse_triple(token, &triple)) &&
           parse_triple(ps_sparse_next_token(&line), &triple);
}

static int add_triple(struct reader *r, struct ps_span token)
{
    struct triple triple;
    if (!parse_triple(token, &triple))
        return ps_fail(r->sink->err,
                       "`%s` is not field:id:value, with two integers from 0 up and a number",
                       ps_string_quote(token).text);
    if (!isfinite((float)triple.value))
        return ps_fail(r->sink->err, "the value of `%s` does not fit the type f32",
                       ps_string_quote(token).text);
    struct ps_feature_group *field = ps_feature_groups_get(&r->fields, triple.field);
    if (!field)
        return -1;
    ps_feature_group_add(field, triple.id, (float)triple.value);
    return 0;
}

static int put_line(struct reader *r, struct ps_span line)
{
    struct ps_span token = ps_sparse_next_token(&line);
    if (!memchr(token.data, ':', token.size)) {
        if (!ps_number_parse_plain(token, &(struct ps_number){0}))
            return ps_fail(r->sink->err, "the label `%s` is not one number",
                           ps_string_quote(token).text);
        struct ps_column *label = ps_columns_get(r->sink, ps_text_span("label"));
        if (!label)
            return -1;
        ps_sink_put(r->sink, label, ps_cell_of_bytes(PS_CELL_TOKEN, token));
        token = ps_sparse_next_token(&line);
    }
    ps_feature_groups_start_line(&r->fields);
    for (; token.size > 0; token = ps_sparse_next_token(&line))
        if (add_triple(r, token) < 0)
            return -1;
    return ps_feature_groups_put(&r->fields);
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
    ps_feature_groups_fork(&fork->fields, &r->fields, sink);
}

static void free_reader(void *parser)
{
    struct reader *r = parser;
    ps_feature_groups_free(&r->fields);
}

static void put_field_name(struct ps_buffer *name, struct ps_span digits)
{
    ps_put_bytes(name, "field", strlen("field"));
    ps_put_bytes(name, digits.data, digits.size);
}

int ps_libffm_read(struct ps_source *source, struct ps_lines *lines)
{
    static const struct ps_parser_methods methods = {
        .size = sizeof(struct reader), .next = read_line, .fork = fork_reader, .free = free_reader};
    static const struct ps_feature_group_style style = {.format = "libffm",
                                                        .put_name = put_field_name,
                                                        .single_kind = PS_CELL_TOKEN,
                                                        .list_kind = PS_CELL_NUMERALS};
    struct reader r = {.sink = &source->sink, .lines = lines};
    int result = ps_feature_groups_open(&r.fields, &style, r.sink);
    if (result == 0)
        result = ps_text_blocks_read(&methods, &r, lines, r.sink, false);
    free_reader(&r);
    return result;
}
