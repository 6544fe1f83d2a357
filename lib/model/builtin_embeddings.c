/* The builtins for sparse features: `categories`, `buckets` and `crosses` turn fields into keys,
 * and `embed` looks keys up in an embedding table. */
#include "model/interpreter_state.h"

#include "schema/time_feature.h"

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
    if (is_bucket && !source->time && ps_builder_refuse_time(b, field) < 0)
        return -1;
    if (weights && (weights->form > PS_FORM_LIST || is_list(weights) != is_list(field) ||
                    !ps_shape_equal(&weights->shape, &field->shape)))
        return ps_fail(b->err, "`%s` is %s, and cannot be the weights of `%s`, which is %s",
                       weights->name, ps_field_type(weights).text, field->name,
                       ps_field_type(field).text);
    return 0;
}

int ps_builder_make_keys(struct ps_builder *b, const struct ps_expr *fields,
                         struct ps_key_source common, const struct ps_expr *options,
                         struct ps_expr *keys)
{
    const struct ps_field *all = b->data->fields, *named = NULL;
    const char *pooling = options[0].text ? options[0].text : "sum";
    common.takes_mean = strcmp(pooling, "mean") == 0;
    if (!common.takes_mean && strcmp(pooling, "sum") != 0)
        return ps_fail(b->err, "pooling must be \"sum\" or \"mean\", not \"%s\"", pooling);
    struct ps_key_source *sources = new_keys(b, fields->count, keys);
    if (options[1].text)
        named = ps_builder_find_field(b, options[1].text, PS_FIELD_FEATURE);
    if (options[2].text)
        common.name = ps_arena_print(b->arena, b->err, "%s", options[2].text);
    if (!sources || (options[1].text && !named) || (options[2].text && !common.name))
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
            (source->time && ps_builder_fit_time_source(b, &all[i], source) < 0) ||
            ps_builder_use_field(b, all[i], &source->field) < 0 ||
            (weights && ps_builder_use_field(b, *weights, &source->weight_field) < 0))
            return -1;
    }
    return 0;
}

static int call_categories(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return ps_builder_make_keys(b, &args[0], (struct ps_key_source){0}, &args[1], result);
}

static int call_buckets(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const double *edges = args[1].items;
    size_t count = args[1].count;
    bool has_digits = args[2].count > 0;
    if (edges && has_digits)
        return ps_fail(b->err, "it takes edges or digits, not both");
    if (args[2].integer > DIGITS_MAX)
        return ps_fail(b->err, "digits must be at most %d, the bits of a double", DIGITS_MAX);
    b->step_count += count;
    for (size_t i = 1; edges && i < count; i++)
        if (edges[i] <= edges[i - 1])
            return ps_fail(b->err, "edges must be increasing, and %g follows %g", edges[i],
                           edges[i - 1]);

    struct ps_key_source common = {.digit_count = edges || has_digits ? args[2].integer : 3};
    common.time = args[0].age;
    common.edge_count = count;
    common.edges = edges ? ps_arena_copy(b->arena, edges, count * sizeof *edges, b->err) : NULL;
    return edges && !common.edges ? -1
                                  : ps_builder_make_keys(b, &args[0], common, &args[3], result);
}

static int find_crossed(struct ps_builder *b, const struct ps_expr *keys, const char *pattern,
                        struct ps_key_source *found)
{
    b->step_count += keys->count / 16;
    for (const struct ps_key_source *s = keys->sources; s < keys->sources + keys->count; s++) {
        const struct ps_field *field = field_of(b, s);
        if (!ps_pattern_matches(pattern, ps_key_source_label(s, &b->model->schema)))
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

static int call_embed(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_expr *keys = &args[0];
    struct ps_feature_spec *plan = &b->model->features;
    struct ps_table_spec table = {.width = args[1].integer, .init_range = args[2].number};
    if (keys->count == 0)
        return ps_fail(b->err, "the set of keys is empty: no field was selected");
    if (table.init_range < 0)
        return ps_fail(b->err, "spread, the init range, must be at least 0, not %g",
                       table.init_range);
    if (plan->lookup_count == LOOKUPS_MAX)
        return ps_fail(b->err, "there are more than %d lookups, which is the limit", LOOKUPS_MAX);

    struct ps_node node = {PS_OP_EMBED, .attributes.squares = args[3].number != 0};
    node.attributes.shape = (struct ps_shape){2, {ps_builder_count_slots(b, keys), table.width}};
    if (ps_builder_ensure_label(b, node.op) < 0 ||
        ps_builder_add_table(b, table, &node.inputs[1]) < 0)
        return -1;

    struct ps_graph *graph = &b->model->graph;
    struct ps_lookup lookup = {graph->values[node.inputs[1]].place, keys->sources, keys->count};
    struct ps_value entries = {PS_VALUE_INDICES,
                               PS_U8,
                               {1, {sizeof(struct ps_bag_entries)}},
                               .is_batched = true,
                               .place = plan->lookup_count};
    if (PS_ARENA_APPEND(b->arena, plan->lookups, plan->lookup_count, lookup, b->err) < 0 ||
        ps_graph_add_value(graph, entries, &node.inputs[0], b->err) < 0)
        return -1;
    return ps_builder_apply(b, &node, result);
}

const struct ps_builtin ps_embedding_builtins[] = {
    {"categories", call_categories, {{"fields", PS_EXPR_FIELDS}, PS_ARGS_OF_KEYS}},
    {"buckets",
     call_buckets,
     {PS_ARG_FIELDS_OR_AGES, PS_ARG_OPTIONAL("edges", PS_EXPR_LIST),
      PS_ARG_DEFAULT("digits", NAN, PS_FROM_1), PS_ARGS_OF_KEYS}},
    {"crosses", call_crosses, {{"keys", PS_EXPR_KEYS}, {"names", PS_EXPR_STRING}}},
    {"embed",
     call_embed,
     {{"keys", PS_EXPR_KEYS},
      PS_ARG_NUMBER("width", PS_FROM_1),
      PS_ARG_DEFAULT("spread", 0.02, PS_ANY_FLOAT),
      PS_ARG_DEFAULT("squares", 0)}},
    {0},
};
