#include "import/schema/option_checks.h"

/* The size of OLD in OLD=NEW. Either side may hold an equals sign itself, as <=50K does. */
static size_t old_label_size(const char *rule)
{
    for (size_t at = strlen(rule); at-- > 1;)
        if (rule[at] == '=' && !strchr("<>!=", rule[at - 1]))
            return at;
    const char *last = strrchr(rule, '=');
    return last ? (size_t)(last - rule) : strlen(rule);
}

static int check_label_map(const struct ps_texts *rules, struct ps_error *err)
{
    for (size_t i = 0; i < rules->count; i++) {
        const char *rule = rules->items[i];
        size_t size = old_label_size(rule);
        for (size_t k = 0; k < i; k++) {
            const char *other = rules->items[k];
            if (strncmp(other, rule, size + 1) == 0 && old_label_size(other) == size &&
                strcmp(other, rule) != 0)
                return ps_fail_usage(err, "--map-label: %.*s is given twice, as `%s` and as `%s`",
                                     (int)size, rule, other + size + 1, rule + size + 1);
        }
    }
    return 0;
}

/* Under --like a field would take the first column of a name, and ignore the second. */
static int check_new_names(const struct ps_settings *renames, struct ps_error *err)
{
    for (const struct ps_setting *b = renames->items; b < renames->items + renames->count; b++)
        for (const struct ps_setting *a = renames->items; a < b; a++)
            if (strcasecmp(a->value, b->value) == 0 && strcasecmp(a->key, b->key) != 0)
                return ps_fail_usage(err, "--rename gives both `%s` and `%s` the name `%s`", a->key,
                                     b->key, b->value);
    return 0;
}

int ps_import_check_options(const struct ps_import *options, struct ps_error *err)
{
    if (check_label_map(&options->map_label, err) < 0)
        return -1;
    return options->like && options->rename.count ? check_new_names(&options->rename, err) : 0;
}

/* Whether `name` is a name of the column and not merely a matching pattern. */
static bool is_named(const struct ps_column *column, const char *name)
{
    return strcasecmp(column->name, name) == 0 || strcasecmp(column->source, name) == 0;
}

static bool is_named_among(const struct ps_column *column, const struct ps_texts *names)
{
    return ps_string_is_among(column->name, names) || ps_string_is_among(column->source, names);
}

static int fail_with_both(const struct ps_column *column, const char *first, const char *second,
                          struct ps_error *err)
{
    return ps_fail_usage(err, "the column `%s` is given to both --%s and --%s", column->source,
                         first, second);
}

static int check_roles(const struct ps_sink *sink, const struct ps_column *column)
{
    if (ps_column_matches_any(column, &sink->labels) &&
        ps_column_matches_any(column, &sink->targets))
        return fail_with_both(column, "label", "target", sink->err);
    if (column->is_dropped && is_named_among(column, &sink->labels))
        return fail_with_both(column, "label", "drop", sink->err);
    if (column->is_dropped && is_named_among(column, &sink->targets))
        return fail_with_both(column, "target", "drop", sink->err);
    if (column->is_dropped && is_named_among(column, &sink->fields))
        return fail_with_both(column, "fields", "drop", sink->err);
    return 0;
}

static int check_joins(const struct ps_sink *sink, const struct ps_column *column)
{
    const struct ps_settings *joins = &sink->import->join;
    const char *joined_name = NULL;
    for (size_t i = 0; i < joins->count; i++) {
        const struct ps_setting *join = &joins->items[i];
        if (is_named(column, join->value) && column->is_dropped)
            return fail_with_both(column, "join", "drop", sink->err);
        if (is_named(column, join->value) && column->role == PS_FIELD_LABEL)
            return fail_with_both(column, "join", "label", sink->err);
        if (column->is_dropped || column->role != PS_FIELD_FEATURE ||
            !ps_column_matches(column, join->value))
            continue;
        if (joined_name && strcmp(joined_name, join->key) != 0)
            return ps_fail_usage(sink->err, "--join puts the column `%s` into both `%s` and `%s`",
                                 column->source, joined_name, join->key);
        joined_name = join->key;
    }
    return 0;
}

/* A renamed column answers to both its names. */
static int check_types(const struct ps_sink *sink, const struct ps_column *column)
{
    const char *old_type = ps_settings_find(&sink->import->type, column->source);
    const char *new_type = ps_settings_find(&sink->import->type, column->name);
    if (!old_type || !new_type || strcmp(old_type, new_type) == 0)
        return 0;
    for (size_t i = 0; i < sink->column_count; i++)
        if (strcmp(sink->columns[i]->name, column->source) == 0)
            return 0; /* another column has taken over the old name */
    return ps_fail_usage(sink->err,
                         "--type: `%s`, which is renamed `%s`, is given as `%s` and as `%s`",
                         column->source, column->name, old_type, new_type);
}

static bool has_column(const struct ps_sink *sink, const char *name, bool is_exact)
{
    for (size_t i = 0; i < sink->column_count; i++) {
        const struct ps_column *column = sink->columns[i];
        if (is_exact ? strcasecmp(column->source, name) == 0 : ps_column_matches(column, name))
            return true;
    }
    return false;
}

/* --rename takes no patterns, and only the input's own names. */
static int check_exists(const struct ps_sink *sink, const char *option, const char *name)
{
    if (has_column(sink, name, strcmp(option, "rename") == 0))
        return 0;
    ps_error_set(sink->err, PS_ERROR_USAGE, "--%s: there is no column `%s`", option, name);
    return ps_columns_append_names(sink);
}

/* An item of --label or --target is the name of one column, or else a list of names. */
static int check_item(struct ps_sink *sink, const char *option, const char *item)
{
    struct ps_texts parts = {0};
    if (strchr(item, ',') && ps_string_split(&parts, &sink->arena, item, ",", sink->err) < 0)
        return -1;
    bool is_column = has_column(sink, item, false);
    for (size_t i = 0; i < parts.count; i++) {
        if (is_column && has_column(sink, parts.items[i], false))
            return ps_fail_usage(sink->err,
                                 "--%s: both `%s` and `%s` are columns; write ? for a comma within "
                                 "a name, or repeat the option for each name",
                                 option, item, parts.items[i]);
        if (!is_column && check_exists(sink, option, parts.items[i]) < 0)
            return -1;
    }
    return parts.count > 0 ? 0 : check_exists(sink, option, item);
}

int ps_import_check_times(const struct ps_sink *sink)
{
    for (size_t i = 0; i < sink->time_formats.count; i++) {
        const char *name = sink->time_formats.items[i].key;
        bool is_field = sink->import->like && ps_schema_find(sink->import->like, name) >= 0;
        if (!is_field && check_exists(sink, "time", name) < 0)
            return -1;
    }
    return 0;
}

int ps_import_check_columns(struct ps_sink *sink)
{
    const struct ps_import *options = sink->import;
    for (size_t i = 0; i < sink->column_count; i++) {
        const struct ps_column *column = sink->columns[i];
        if (check_roles(sink, column) < 0 || check_joins(sink, column) < 0 ||
            check_types(sink, column) < 0)
            return -1;
    }
    int result = 0;
    for (size_t i = 0; result == 0 && sink->labels.count > 0 && i < options->label.count; i++)
        result = check_item(sink, "label", options->label.items[i]);
    for (size_t i = 0; result == 0 && i < options->target.count; i++)
        result = check_item(sink, "target", options->target.items[i]);
    for (size_t i = 0; result == 0 && i < sink->fields.count; i++)
        result = check_exists(sink, "fields", sink->fields.items[i]);
    for (size_t i = 0; result == 0 && i < sink->drop.count; i++)
        result = check_exists(sink, "drop", sink->drop.items[i]);
    for (size_t i = 0; result == 0 && i < options->rename.count; i++)
        result = check_exists(sink, "rename", options->rename.items[i].key);
    if (result == 0)
        result = ps_import_check_times(sink);
    for (size_t i = 0; result == 0 && i < options->join.count; i++)
        result = check_exists(sink, "join", options->join.items[i].value);
    for (size_t i = 0; result == 0 && i < options->type.count; i++)
        if (!ps_string_is_key(options->type.items[i].key, &options->join))
            result = check_exists(sink, "type", options->type.items[i].key);
    return result;
}
