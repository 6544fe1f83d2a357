/* The builtins for sparse features: `categories`, `buckets` and `crosses` turn fields into keys,
 * and `embed` looks keys up in an embedding table. */
#include "model/builder.h"

enum { LOOKUPS_MAX = 1024, SOURCES_MAX = 1 << 16, DIGITS_MAX = 53 };

static const struct ps_field *field_of(const struct ps_builder *b, const struct ps_key_source *s)
{
    return &b->model->schema.fields[s->field];
}

size_t ps_builder_count_slots(const struct ps_builder *b, const struct ps_expr *keys)
{
    size_t count = 0;
    for (const struct ps_key_source *s = keys->sources; s < keys->sources + keys->count; s++)
        count += s->is_crossed ? 0 : ps_shape_count(&field_of(b, s)->shape);
    return count;
}

/* Makes an empty set of keys, with capacity for that many sources. */
static struct ps_key_source *new_keys(struct ps_builder *b, size_t capacity, struct ps_expr *keys)
{
    if (capacity > SOURCES_MAX) {
        ps_error_set(b->err, PS_ERROR_FAILED, "a set of keys may have at most %d fields",
                     SOURCES_MAX);
        return NULL;
    }
    struct ps_key_source *sources = ps_arena_allocate(b->arena, capacity, sizeof *sources, b->err);
    b->step_count += capacity;
    *keys = (struct ps_expr){PS_EXPR_KEYS, .sources = sources};
    return sources;
}

int ps_builder_join_keys(struct ps_builder *b, struct ps_expr *keys, const struct ps_expr *other)
{
    const struct ps_expr first = *keys;
    if (other->count == 0)
        return 0;
    struct ps_key_source *sources = new_keys(b, first.count + other->count, keys);
    if (!sources)
        return -1;
    memcpy(sources, first.sources, first.count * sizeof *sources);
    memcpy(sources + first.count, other->sources, other->count * sizeof *sources);
    keys->count = first.count + other->count;
    return 0;
}

static bool is_list(const struct ps_field *field)
{
    return field->form == PS_FORM_LIST || field->form == PS_FORM_TEXTS;
}

static int check_source(struct ps_builder *b, const struct ps_key_source *source,
                        const struct ps_field *field, const struct ps_field *weights)
{
    bool is_bucket = source->digit_count || source->edge_count;
    if (field->form == PS_FORM_JPEG || (is_bucket && field->form > PS_FORM_LIST))
        return ps_fail(b->err, "the data's `%s` is %s, which cannot be turned into %s", field->name,
                       ps_field_type(field).text, is_bucket ? "buckets" : "categories");
    if (weights && (weights->form > PS_FORM_LIST || is_list(weights) != is_list(field) ||
                    !ps_shape_equal(&weights->shape, &field->shape)))
        return ps_fail(b->err, "`%s` is %s, and cannot be the weights of `%s`, which is %s",
                       weights->name, ps_field_type(weights).text, field->name,
                       ps_field_type(field).text);
    return 0;
}

static int read_pooling(struct ps_builder *b, const char *text, bool *takes_mean)
{
    *takes_mean = text && strcmp(text, "mean") == 0;
    if (text && !*takes_mean && strcmp(text, "sum") != 0)
        return ps_fail(b->err, "pooling must be \"sum\" or \"mean\", not \"%s\"", text);
    return 0;
}

/* `common` is what all of the sources share, and `options` are the arguments pooling, weights and
 * as. */
static int make_keys(struct ps_builder *b, const struct ps_expr *fields,
                     struct ps_key_source common, const struct ps_expr *options,
                     struct ps_expr *keys)
{
    const struct ps_field *all = b->data->fields, *named = NULL;
    struct ps_key_source *sources = new_keys(b, fields->count, keys);
    if (!sources || read_pooling(b, options[0].text, &common.takes_mean) < 0)
        return -1;
    if (options[1].text)
        named = ps_builder_find_field(b, options[1].text, PS_FIELD_FEATURE);
    if (options[2].text)
        common.name = ps_arena_print(b->arena, b->err, "%s", options[2].text);
    if ((options[1].text && !named) || (options[2].text && !common.name))
        return -1;
    for (size_t i = 0; i < b->data->field_count; i++) {
        if (!fields->is_chosen[i] || ps_builder_items_of(b, &all[i]))
            continue;
        const struct ps_field *paired = ps_builder_weights_of(b, &all[i]);
        const struct ps_field *weights =
            !named && paired && fields->is_chosen[paired - all] ? paired : named;
        struct ps_key_source *source = &sources[keys->count++];
        *source = common;
        source->name = common.name ? common.name : all[i].name;
        source->weight_field = PS_NO_FIELD;
        if (check_source(b, source, &all[i], weights) < 0 ||
            ps_builder_use_field(b, all[i], &source->field) < 0 ||
            (weights && ps_builder_use_field(b, *weights, &source->weight_field) < 0))
            return -1;
    }
    return 0;
}

static int call_categories(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return make_keys(b, &args[0], (struct ps_key_source){0}, &args[1], result);
}

static int read_edges(struct ps_builder *b, const struct ps_expr *list,
                      struct ps_key_source *source)
{
    double *edges = ps_arena_allocate(b->arena, list->count, sizeof *edges, b->err);
    if (!edges)
        return -1;
    b->step_count += list->count;
    for (size_t i = 0; i < list->count; i++) {
        edges[i] = ps_expr_item(list, i);
        if (i > 0 && edges[i] <= edges[i - 1])
            return ps_fail(b->err, "edges must be increasing, and %g follows %g", edges[i],
                           edges[i - 1]);
    }
    source->edges = edges;
    source->edge_count = list->count;
    return 0;
}

static int call_buckets(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    bool has_edges = args[1].count > 0, has_digits = args[2].count > 0;
    struct ps_key_source common = {.digit_count = has_edges || has_digits ? args[2].integer : 3};
    if (has_edges && has_digits)
        return ps_fail(b->err, "it takes edges or digits, not both");
    if (has_edges && read_edges(b, &args[1], &common) < 0)
        return -1;
    if (common.digit_count > DIGITS_MAX)
        return ps_fail(b->err, "digits must be at most %d, the bits of a double", DIGITS_MAX);
    return make_keys(b, &args[0], common, &args[3], result);
}

static int find_crossed(struct ps_builder *b, const struct ps_expr *keys, const char *pattern,
                        struct ps_key_source *found)
{
    b->step_count += keys->count / 16;
    for (const struct ps_key_source *s = keys->sources; s < keys->sources + keys->count; s++) {
        const struct ps_field *field = field_of(b, s);
        if (!ps_pattern_matches(pattern, field->name))
            continue;
        if (is_list(field) || ps_shape_count(&field->shape) > 1)
            return ps_fail(b->err, "`%s` is %s, and only single values can be crossed", field->name,
                           ps_field_type(field).text);
        *found = *s;
        found->weight_field = PS_NO_FIELD;
        return 0;
    }
    return ps_fail(b->err, "the keys have no field named `%s`", pattern);
}

static int call_crosses(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_texts words;
    if (ps_builder_split(b, args[1].text, &words) < 0)
        return -1;
    size_t capacity = words.count;
    for (const char *at = args[1].text; *at; at++)
        capacity += *at == ':' ? 1 : 0;
    struct ps_key_source *sources = new_keys(b, capacity, result);
    for (size_t i = 0; sources && i < words.count; i++) {
        char *rest = (char *)words.items[i];
        if (!strchr(rest, ':'))
            return ps_fail(b->err, "a cross joins fields with colons, and `%s` has none", rest);
        for (bool is_first = true; rest; is_first = false) {
            if (find_crossed(b, &args[0], strsep(&rest, ":"), &sources[result->count]) < 0)
                return -1;
            sources[result->count++].is_crossed = !is_first;
        }
    }
    return sources ? 0 : -1;
}

static int add_lookup(struct ps_builder *b, const struct ps_expr *keys, size_t table,
                      ps_value_id *id)
{
    struct ps_feature_spec *plan = &b->model->features;
    struct ps_value entries = {PS_VALUE_INDICES, PS_U8, .is_batched = true};
    entries.shape = (struct ps_shape){1, {sizeof(struct ps_bag_entries)}};
    entries.place = plan->lookup_count;
    if (plan->lookup_count == LOOKUPS_MAX)
        return ps_fail(b->err, "there are more than %d lookups, which is the limit", LOOKUPS_MAX);
    struct ps_lookup lookup = {table, keys->sources, keys->count};
    if (PS_ARENA_APPEND(b->arena, plan->lookups, plan->lookup_count, lookup, b->err) < 0)
        return -1;
    return ps_graph_add_value(&b->model->graph, entries, id, b->err);
}

static int call_embed(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_expr *keys = &args[0];
    struct ps_table_spec table = {.width = args[1].integer, .init_range = args[2].numbers[0]};
    if (keys->count == 0)
        return ps_fail(b->err, "the set of keys is empty: no field was selected");
    if (table.init_range < 0)
        return ps_fail(b->err, "spread, the init range, must be at least 0, not %g",
                       table.init_range);
    struct ps_node node = {
        PS_OP_EMBED, .attributes = {.shape = {2, {ps_builder_count_slots(b, keys), table.width}},
                                    .squares = args[3].numbers[0] != 0}};
    if (ps_builder_ensure_label(b, node.op) < 0 ||
        ps_builder_add_table(b, table, &node.inputs[1]) < 0 ||
        add_lookup(b, keys, b->model->graph.values[node.inputs[1]].place, &node.inputs[0]) < 0)
        return -1;
    return ps_builder_apply(b, &node, result);
}

#define KEY_OPTIONS                                                                                \
    PS_ARG_OPTIONAL("pooling", PS_EXPR_STRING), PS_ARG_OPTIONAL("weights", PS_EXPR_STRING),        \
        PS_ARG_OPTIONAL("as", PS_EXPR_STRING)

const struct ps_builtin ps_embedding_builtins[] = {
    {"categories", call_categories, {{"fields", PS_EXPR_FIELDS}, KEY_OPTIONS}},
    {"buckets",
     call_buckets,
     {{"fields", PS_EXPR_FIELDS},
      PS_ARG_OPTIONAL("edges", PS_EXPR_LONG_LIST),
      PS_ARG_DEFAULT("digits", NAN, PS_FROM_1),
      KEY_OPTIONS}},
    {"crosses", call_crosses, {{"keys", PS_EXPR_KEYS}, {"names", PS_EXPR_STRING}}},
    {"embed",
     call_embed,
     {{"keys", PS_EXPR_KEYS},
      PS_ARG_NUMBER("width", PS_FROM_1),
      PS_ARG_DEFAULT("spread", 0.02, PS_ANY_FLOAT),
      PS_ARG_DEFAULT("squares", 0)}},
    {0},
};
