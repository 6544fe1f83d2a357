#include "import/schema/time_columns.h"

/* A pattern may hold commas, so only one that NAME= follows starts another pair. */
static char *split_pair(char *pairs)
{
    for (char *comma = strchr(pairs, ','); comma; comma = strchr(comma + 1, ',')) {
        if (comma[1 + strcspn(comma + 1, "=%,")] == '=') {
            *comma = '\0';
            return comma + 1;
        }
    }
    return NULL;
}

static int add_pair(struct ps_sink *sink, char *pair)
{
    char *equals = strchr(pair, '=');
    if (!equals || equals == pair)
        return ps_fail_usage(sink->err, "--time: expected COLUMN=FORMAT, not `%s`", pair);
    *equals = '\0';
    struct ps_setting setting = {ps_text_trim(pair), ps_text_trim(equals + 1)};
    const char *earlier = ps_settings_find(&sink->time_formats, setting.key);
    if (earlier && strcmp(earlier, setting.value) != 0)
        return ps_fail_usage(sink->err, "--time: %s is given twice, as `%s` and as `%s`",
                             setting.key, earlier, setting.value);
    if (ps_time_format_open(&(struct ps_time_format){0}, setting.value, sink->err) < 0)
        return ps_fail_prefix(sink->err, "--time %s=%s", setting.key, setting.value);
    return ps_settings_add(&sink->time_formats, &sink->arena, setting, sink->err);
}

int ps_time_columns_parse(struct ps_sink *sink)
{
    for (size_t i = 0; i < sink->import->time.count; i++) {
        char *pair = ps_arena_print(&sink->arena, sink->err, "%s", sink->import->time.items[i]);
        if (!pair)
            return -1;
        for (char *next; pair; pair = next) {
            next = split_pair(pair);
            if (add_pair(sink, pair) < 0)
                return -1;
        }
    }
    return 0;
}

const char *ps_time_columns_format(const struct ps_sink *sink, const struct ps_column *column)
{
    const struct ps_settings *formats = &sink->time_formats;
    const char *format = ps_settings_find(formats, column->name);
    for (size_t i = formats->count; !format && i-- > 0;)
        if (ps_column_matches(column, formats->items[i].key))
            format = formats->items[i].value;
    return format;
}

bool ps_time_columns_scan_text(struct ps_sink *sink, struct ps_column_stats *stats,
                               struct ps_span text)
{
    enum ps_time_kind kind = ps_time_parse(text, &(int64_t){0});
    if (!kind)
        return false;
    stats->counts.times++;
    if (kind > stats->time) {
        stats->time = kind;
        ps_sink_note_example(sink, &stats->time_example, text);
    }
    return true;
}

bool ps_time_columns_scan_texts(struct ps_column_stats *stats, struct ps_span texts)
{
    enum ps_time_kind highest = PS_TIME_NONE;
    for (struct ps_cursor items = {texts}; items.rest.size > 0;) {
        struct ps_span item = ps_get_span(&items);
        enum ps_time_kind kind = ps_time_parse(item, &(int64_t){0});
        if (!kind && item.size > 0)
            return false;
        highest = PS_MAX(highest, kind);
    }
    stats->counts.time_lists += highest != PS_TIME_NONE;
    stats->time = PS_MAX(stats->time, highest);
    return highest != PS_TIME_NONE;
}

bool ps_time_columns_scan_cell(struct ps_sink *sink, struct ps_column_stats *stats,
                               const struct ps_cell *cell)
{
    if (!cell->time)
        return false;
    stats->time = PS_MAX(stats->time, cell->time);
    stats->has_native_times = true;
    if (cell->shape ? cell->shape->rank > 0 : cell->bytes.size != sizeof(int64_t)) {
        stats->has_native_lists = true;
        stats->counts.time_lists++;
        return true;
    }
    stats->counts.times++;
    if (!stats->time_example) {
        int64_t time = (int64_t)ps_load_integer(cell->bytes.data, sizeof time);
        if (time != PS_MISSING_I64)
            ps_sink_note_example(sink, &stats->time_example,
                                 ps_text_span(ps_time_text(time, cell->time).text));
    }
    return true;
}

static bool holds_only_times(const struct ps_column_stats *stats)
{
    const struct ps_column_counts *counts = &stats->counts;
    uint64_t other_count = counts->numbers + counts->numerals + counts->booleans + counts->texts +
                           counts->text_lists + counts->images;
    return stats->time && other_count == 0 && !stats->array_example && !stats->has_binary;
}

static void count_times_as_texts(struct ps_sink *sink, struct ps_column *column,
                                 const struct ps_field *field, bool is_typed)
{
    struct ps_column_stats *stats = &column->stats;
    struct ps_column_counts *counts = &stats->counts;
    if (stats->has_native_times)
        ps_sink_store_option(sink, PS_ORIGIN_ISO_TIMES, field->name);
    if (!is_typed && stats->text_example && counts->times > counts->texts + counts->numbers)
        ps_log_printf(sink->log, PS_LOG_WARNING,
                      "%s is not a date or a time, so `%s` is text, though %ju of its values are; "
                      "for times use --type '%s=timestamp' with --missing or --skip-bad",
                      stats->text_example, column->source, (uintmax_t)counts->times,
                      column->source);
    counts->texts += counts->times;
    counts->text_lists += counts->time_lists;
    if (!stats->text_example)
        stats->text_example = stats->time_example;
}

/* Parses date or timestamp, perhaps with [] for a list. */
static enum ps_time_kind parse_type(const char *type, bool *is_list)
{
    const char *brackets = type + strcspn(type, "[");
    struct ps_span name = ps_string_trim(ps_string_between(type, brackets));
    if (*brackets && strcmp(brackets, "[]") != 0)
        return PS_TIME_NONE;
    *is_list |= *brackets != '\0';
    if (ps_string_is(name, "date"))
        return PS_TIME_DATE;
    return ps_string_is(name, "timestamp") ? PS_TIME_TIMESTAMP : PS_TIME_NONE;
}

int ps_time_columns_type(struct ps_sink *sink, struct ps_column *column, struct ps_field *field,
                         const char *type)
{
    const struct ps_column_stats *stats = &column->stats;
    const char *given = ps_time_columns_format(sink, column);
    bool is_list = column->is_list || stats->has_native_lists || stats->counts.literals > 0;
    enum ps_time_kind kind = type ? parse_type(type, &is_list) : PS_TIME_NONE;
    if (!given && (kind || !type))
        given = column->time_format;
    if (given && type && !kind)
        return ps_fail_usage(sink->err, "`%s` has --time, so its --type cannot be %s", field->name,
                             type);
    if (!kind && !given && (type || !holds_only_times(stats))) {
        count_times_as_texts(sink, column, field, type != NULL);
        return 0;
    }
    struct ps_time_format format;
    if (ps_time_format_open(&format, given, sink->err) < 0)
        return -1;
    field->time = kind ? kind : PS_MAX(format.kind, stats->time);
    if (!field->time)
        field->time = PS_TIME_TIMESTAMP;
    field->time_format = format.text;
    field->dtype = PS_I64;
    field->form = is_list ? PS_FORM_LIST : PS_FORM_ARRAY;
    return 1;
}

/* Whether the example, which ends in a quoted value, starts that value like 7/12/2026. */
static bool has_separated_date(const char *example)
{
    size_t size = strlen(example);
    const char *at = size > 1 ? memrchr(example, '`', size - 1) : NULL;
    size_t sizes[3] = {0};
    for (size_t i = 0; at && i < PS_COUNT_OF(sizes); i++) {
        if (i > 0 && (!*at || !strchr("/.-", *at)))
            return false;
        sizes[i] = strspn(at + 1, "0123456789");
        at += sizes[i] + 1;
    }
    return at && (*at == '`' || *at == ' ') && sizes[1] - 1 < 2 &&
           ((sizes[0] == 4 && sizes[2] - 1 < 2) || (sizes[0] - 1 < 2 && sizes[2] == 4));
}

void ps_time_columns_suggest(const struct ps_sink *sink, const struct ps_column *column,
                             const struct ps_field *field)
{
    static const char *names[] = {"*timestamp", "ts", "*_ts", "*_at", "*unix*time"};
    const char *example = column->stats.text_example;
    if (field->form == PS_FORM_TEXT && !column->stats.time && example &&
        has_separated_date(example))
        ps_log_printf(sink->log, PS_LOG_NOTE,
                      "%s is not ISO 8601, so `%s` is text; for dates give the order, as in --time "
                      "'%s=%%d/%%m/%%Y'",
                      example, column->source, column->source);
    else if (field->form == PS_FORM_ARRAY && field->dtype == PS_I64 && field->shape.rank == 0 &&
             ps_column_matches_any(column, &(struct ps_texts){names, PS_COUNT_OF(names)}))
        ps_log_printf(sink->log, PS_LOG_NOTE,
                      "`%s` is integers, which models take as ids; if it counts from 1970, give "
                      "the unit, as in --time '%s=s' or ms",
                      column->source, column->source);
}
