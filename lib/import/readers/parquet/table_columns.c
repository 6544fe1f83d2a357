#include "import/readers/parquet/table_columns.h"

#include "import/input/hive_partitions.h"

/* While a file is bound, a column that it has given holds a cell, as it would within a record. */
static bool is_bound(const struct ps_column *column)
{
    return column->cell.kind != PS_CELL_ABSENT;
}

static struct ps_column *bind(struct ps_sink *sink, const char *name, bool is_optional)
{
    size_t old_count = sink->column_count;
    struct ps_column *column = name ? ps_columns_get(sink, ps_text_span(name)) : NULL;
    if (!column)
        return NULL;
    if (is_bound(column)) {
        ps_error_set(sink->err, PS_ERROR_FAILED, "two of its columns are named `%s`", name);
        return NULL;
    }
    column->cell.kind = PS_CELL_STRING;
    column->is_optional |= is_optional && column->index == old_count;
    return column;
}

/* pandas and Dask store an index without a name, unless it is a plain range. After a filter or a
 * shuffle it holds the rows' former numbers, which are no feature. */
static bool is_unnamed_index(const struct ps_parquet_leaf *leaf)
{
    return leaf->meaning == PS_MEANING_SIGNED && (strcmp(leaf->name, "__index_level_0__") == 0 ||
                                                  strcmp(leaf->name, "__null_dask_index__") == 0);
}

/* A column that is all null today gets the type that tomorrow's values will need. */
static void declare_type(struct ps_column_stats *stats, const struct ps_parquet_leaf *leaf)
{
    bool is_text = leaf->meaning == PS_MEANING_STRING || leaf->meaning == PS_MEANING_UUID;
    stats->has_strings |= is_text;
    if (leaf->meaning == PS_MEANING_TIME && leaf->unit == PS_TIME_DAYS)
        stats->time = PS_MAX(stats->time, PS_TIME_DATE);
    else if (leaf->meaning == PS_MEANING_TIME || leaf->meaning == PS_MEANING_INT96_TIME)
        stats->time = PS_TIME_TIMESTAMP;
}

static int bind_leaf(struct ps_parquet_leaf_columns *bound, struct ps_sink *sink,
                     const struct ps_parquet_leaf *leaf, struct ps_arena *arena)
{
    size_t old_count = sink->column_count;
    struct ps_column *column = bind(sink, leaf->name, is_unnamed_index(leaf));
    if (!column)
        return -1;
    if (sink->is_inferring)
        declare_type(&column->stats, leaf);
    if (column->name != column->source || column->role != PS_FIELD_FEATURE)
        column->is_optional = false;
    if (sink->is_inferring && column->is_optional && column->index == old_count &&
        !column->is_dropped && sink->fields.count == 0)
        ps_log_printf(sink->log, PS_LOG_NOTE,
                      "`%s` is a data frame's index, so it is left out; --rename %s=NAME keeps it",
                      leaf->name, leaf->name);
    bound->columns[bound->count++] = column;
    for (; bound->count < leaf->list_depth; bound->count++) {
        const char *name = ps_arena_print(arena, sink->err, "%s.lengths%.0zu", leaf->name,
                                          bound->count > 1 ? bound->count : 0);
        bound->columns[bound->count] = bind(sink, name, true);
        if (!bound->columns[bound->count])
            return -1;
        bound->columns[bound->count]->is_dropped |= column->is_dropped;
    }
    return 0;
}

/* As a number, dt=20261231 would be far from the next day. Every folder must have the pattern. */
static void infer_time_format(struct ps_column *column, const char *value, bool is_first)
{
    const char *format = ps_hive_time_format(value);
    if (is_first)
        column->time_format = format;
    else if (*value && column->time_format && (!format || strcmp(format, column->time_format) != 0))
        column->time_format = NULL;
}

/* A file that stores a partition's column, as polars writes it, knows the type too. */
static int bind_partitions(struct ps_parquet_table *table, struct ps_sink *sink,
                           const struct ps_settings *partitions, size_t old_count,
                           struct ps_arena *arena)
{
    size_t count = sink->column_count + partitions->count;
    table->partitions = ps_arena_allocate(arena, count, sizeof *table->partitions, sink->err);
    table->is_needed = ps_arena_allocate(arena, count, sizeof *table->is_needed, sink->err);
    if (!table->partitions || !table->is_needed)
        return -1;
    for (size_t i = 0; i < partitions->count; i++) {
        const struct ps_setting *partition = &partitions->items[i];
        struct ps_column *column = ps_columns_get(sink, ps_text_span(partition->key));
        if (!column)
            return -1;
        if (sink->is_inferring)
            infer_time_format(column, partition->value, column->index >= old_count);
        if (!is_bound(column))
            table->partitions[column->index] = (struct ps_cell_vector){
                .layout = PS_VECTOR_CONSTANT,
                .cell = ps_cell_of_bytes(PS_CELL_TOKEN, ps_text_span(partition->value))};
    }
    return 0;
}

int ps_parquet_table_bind(struct ps_parquet_table *table, struct ps_sink *sink,
                          const struct ps_parquet_schema *schema, const struct ps_walk_entry *entry,
                          struct ps_arena *arena)
{
    struct ps_settings partitions = {0};
    size_t old_count = sink->column_count;
    sink->has_open_columns = true;
    table->leaves = ps_arena_allocate(arena, schema->leaf_count, sizeof *table->leaves, sink->err);
    int result = table->leaves ? ps_hive_partitions_of(entry, &partitions, arena, sink->err) : -1;
    for (size_t i = 0; result == 0 && i < schema->leaf_count; i++)
        result = bind_leaf(&table->leaves[i], sink, &schema->leaves[i], arena);
    if (result == 0)
        result = bind_partitions(table, sink, &partitions, old_count, arena);
    for (size_t i = 0; i < sink->column_count; i++)
        sink->columns[i]->cell.kind = PS_CELL_ABSENT;
    return result;
}

static bool may_become_field(const struct ps_sink *sink, const struct ps_column *column)
{
    return !column->is_dropped && !column->is_known &&
           (sink->fields.count == 0 || column->role != PS_FIELD_FEATURE ||
            ps_column_matches_any(column, &sink->fields));
}

void ps_parquet_table_update_needs(struct ps_parquet_table *table, const struct ps_sink *sink)
{
    if (table->are_needs_final)
        return;
    bool is_mapped =
        sink->mappings && (!sink->import->like || sink->mapped_column_count == sink->column_count);
    for (size_t i = 0; i < sink->column_count; i++)
        table->is_needed[i] =
            sink->is_inferring ? may_become_field(sink, sink->columns[i]) : !is_mapped;
    for (size_t f = 0; is_mapped && f < sink->schema.field_count; f++)
        for (size_t i = 0; i < sink->mappings[f].column_count; i++)
            if (sink->mappings[f].columns[i])
                table->is_needed[sink->mappings[f].columns[i]->index] = true;
    table->are_needs_final = sink->is_inferring || is_mapped;
}
