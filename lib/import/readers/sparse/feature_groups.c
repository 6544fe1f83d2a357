#include "import/readers/sparse/feature_groups.h"

#include "import/schema/reference_schema.h"

#include <stdlib.h>

#define WEIGHTS_SUFFIX "_weights"

/* A file need not mention a group in which it has no features, so the columns of --like exist from
 * the start. The column of --id is not among them, as a misspelt name must be reported. */
static int add_columns_of_like(struct ps_sink *sink, const struct ps_schema *like)
{
    for (const struct ps_field *f = like->fields; f < like->fields + like->field_count; f++) {
        if (f->role != PS_FIELD_FEATURE || f->spelling == PS_SPELLING_VERBATIM)
            continue;
        for (size_t i = 0; i < PS_MAX(f->sources.count, 1); i++)
            if (!ps_columns_get(sink, ps_text_span(ps_field_source(f, i))))
                return -1;
    }
    return 0;
}

int ps_feature_groups_open(struct ps_feature_groups *groups,
                           const struct ps_feature_group_style *style, struct ps_sink *sink)
{
    groups->style = style;
    groups->sink = sink;
    sink->has_open_columns = sink->sorts_columns = true;
    if (sink->is_inferring && !ps_settings_find(&sink->schema.import_options, PS_ORIGIN_FORMAT))
        ps_sink_store_option(sink, PS_ORIGIN_FORMAT, style->format);
    const char *format = ps_sink_option(sink, NULL, PS_ORIGIN_FORMAT);
    bool is_alike = format && strcmp(format, style->format) == 0;
    return is_alike ? add_columns_of_like(sink, sink->import->like) : 0;
}

void ps_feature_groups_fork(struct ps_feature_groups *copy, const struct ps_feature_groups *groups,
                            struct ps_sink *sink)
{
    copy->style = groups->style;
    copy->sink = sink;
    for (size_t i = 0; i < copy->keys.count; i++)
        copy->items[i].column = NULL;
}

void ps_feature_groups_free(struct ps_feature_groups *groups)
{
    for (size_t i = 0; i < groups->capacity; i++) {
        ps_buffer_free(&groups->items[i].features);
        ps_buffer_free(&groups->items[i].weights);
    }
    free(groups->items);
    ps_dictionary_free(&groups->keys);
    ps_buffer_free(&groups->listed);
    ps_buffer_free(&groups->name);
}

static size_t listed_count(const struct ps_feature_groups *groups)
{
    return groups->listed.size / sizeof(size_t);
}

static struct ps_feature_group *listed_group(const struct ps_feature_groups *groups, size_t i)
{
    return &groups->items[((const size_t *)groups->listed.data)[i]];
}

void ps_feature_groups_start_line(struct ps_feature_groups *groups)
{
    for (size_t i = 0; i < listed_count(groups); i++) {
        struct ps_feature_group *group = listed_group(groups, i);
        group->features.size = group->weights.size = 0;
        group->is_listed = group->has_weights = false;
    }
    groups->listed.size = 0;
}

/* The result is in groups->name, and a zero byte follows it. */
static struct ps_span column_name(struct ps_feature_groups *groups,
                                  const struct ps_feature_group *group, const char *suffix)
{
    struct ps_buffer *name = &groups->name;
    name->size = 0;
    groups->style->put_name(name, group->key);
    ps_put_bytes(name, suffix, strlen(suffix) + 1);
    groups->sink->is_out_of_memory |= name->failed;
    return name->failed ? ps_text_span("") : (struct ps_span){name->data, name->size - 1};
}

static int find_columns(struct ps_feature_groups *groups, struct ps_feature_group *group)
{
    struct ps_sink *sink = groups->sink;
    const struct ps_schema *like = sink->import->like;
    struct ps_column *column = ps_columns_get(sink, column_name(groups, group, ""));
    if (!column)
        return -1;
    struct ps_span name = column_name(groups, group, WEIGHTS_SUFFIX);
    bool has_weights = ps_dictionary_find(&sink->sources, name) >= 0 ||
                       (like && ps_reference_field_of(like, (const char *)name.data));
    group->weight_column = has_weights ? ps_columns_get(sink, name) : NULL;
    if (has_weights && !group->weight_column)
        return -1;
    column->may_be_raw = column->is_tentative = true; /* a feature such as [1] is no list */
    group->column = column;
    return 0;
}

static bool has_key(const struct ps_feature_group *group, struct ps_span key)
{
    return group->key.size == key.size && memcmp(group->key.data, key.data, key.size) == 0;
}

static int64_t add_group(struct ps_feature_groups *groups, struct ps_span key)
{
    struct ps_error *err = groups->sink->err;
    size_t count = groups->keys.count;
    if (count == PS_COLUMNS_MAX || key.size > PS_NAME_SIZE_MAX)
        return ps_fail(err, "`%s` is over the limit of %d columns, or of %d bytes for a name",
                       ps_string_quote(key).text, PS_COLUMNS_MAX, PS_NAME_SIZE_MAX);
    const uint8_t *old_bytes = groups->keys.bytes.data;
    if (ps_grow(&groups->items, &groups->capacity, count + 1, sizeof *groups->items, err) < 0)
        return -1;
    int64_t number = ps_dictionary_add(&groups->keys, key, err);
    for (size_t i = groups->keys.bytes.data == old_bytes ? count : 0; i < groups->keys.count; i++)
        groups->items[i].key = ps_dictionary_key(&groups->keys, i);
    return number;
}

/* Most lines have their groups in the order of the line before, which saves the look-up. */
static int64_t find_group(struct ps_feature_groups *groups, struct ps_span key)
{
    if (groups->keys.count > 0) {
        size_t follower = groups->items[groups->last].follower;
        if (has_key(&groups->items[follower], key))
            return (int64_t)follower;
    }
    int64_t number = ps_dictionary_find(&groups->keys, key);
    return number >= 0 ? number : add_group(groups, key);
}

struct ps_feature_group *ps_feature_groups_get(struct ps_feature_groups *groups, struct ps_span key)
{
    int64_t number = find_group(groups, key);
    if (number < 0)
        return NULL;
    struct ps_feature_group *group = &groups->items[number];
    groups->items[groups->last].follower = (size_t)number;
    groups->last = (size_t)number;
    if (!group->column && find_columns(groups, group) < 0)
        return NULL;
    if (!group->is_listed)
        ps_put_bytes_fast(&groups->listed, &groups->last, sizeof groups->last);
    group->is_listed = true;
    return group;
}

/* Under --like, weights that the schema has no field for must not be lost in silence. */
static int add_weight_column(struct ps_feature_groups *groups, struct ps_feature_group *group)
{
    struct ps_sink *sink = groups->sink;
    const struct ps_schema *like = ps_sink_like_for(sink, group->column);
    struct ps_span name = column_name(groups, group, WEIGHTS_SUFFIX);
    struct ps_column planned = {.source = (const char *)name.data, .name = (const char *)name.data};
    if (like && !ps_reference_field_of(like, group->column->source))
        return 0;
    if (like && !ps_column_matches_any(&planned, &sink->drop))
        return ps_fail(sink->err,
                       "`%s` has a value other than 1, and the data of --like had none; "
                       "--drop '%s' takes each value as 1",
                       group->column->source, planned.name);
    group->weight_column = ps_columns_get(sink, name);
    return group->weight_column ? 0 : -1;
}

static int mark_as_list(struct ps_sink *sink, struct ps_column *column)
{
    return sink->is_inferring && column ? ps_sink_set_hint(sink, &column->is_list) : 0;
}

static int put_group(struct ps_feature_groups *groups, struct ps_feature_group *group)
{
    struct ps_sink *sink = groups->sink;
    size_t count = group->weights.size / sizeof(float);
    if (group->features.failed || group->weights.failed)
        return ps_fail(sink->err, "out of memory");
    if (count == 0 || group->column->is_dropped)
        return 0;
    if (group->column->cell.kind)
        return ps_fail(sink->err, "it has `%s` in two spellings", group->column->source);
    if (group->has_weights && !group->weight_column && add_weight_column(groups, group) < 0)
        return -1;
    if ((count > 1 || group->has_weights) &&
        (mark_as_list(sink, group->column) < 0 || mark_as_list(sink, group->weight_column) < 0))
        return -1;
    group->shape.rank = 1;
    group->shape.sizes[0] = count;
    /* A single feature is the bytes behind its size. */
    size_t start = count == 1 ? sizeof(uint32_t) : 0;
    ps_sink_put(
        sink, group->column,
        (struct ps_cell){.kind = count == 1 ? groups->style->single_kind : groups->style->list_kind,
                         .bytes = {group->features.data + start, group->features.size - start},
                         .shape = &group->shape});
    if (group->weight_column)
        ps_sink_put(sink, group->weight_column,
                    ps_cell_of_numbers(PS_F32, ps_buffer_span(&group->weights), &group->shape));
    return 0;
}

int ps_feature_groups_put(struct ps_feature_groups *groups)
{
    for (size_t i = 0; i < listed_count(groups); i++)
        if (put_group(groups, listed_group(groups, i)) < 0)
            return -1;
    return ps_buffer_check(&groups->listed, groups->sink->err);
}
