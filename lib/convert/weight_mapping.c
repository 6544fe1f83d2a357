#include "convert/weight_mapping.h"

#include "base/text.h"

enum { NAMED_MAX = 6 };

struct mapper {
    struct ps_arena *arena;
    const struct ps_arrays *arrays;

    bool *is_taken;
    const char *prefix;
    bool has_match;
    struct ps_texts problems;
    bool has_failed; /* for lack of memory */
    struct ps_error *err;
};

static void add_problem(struct mapper *m, const char *text)
{
    m->has_failed |= !text || ps_texts_add(&m->problems, m->arena, text, m->err) < 0;
}

#define ADD_PROBLEM(m, ...) add_problem(m, ps_arena_print((m)->arena, (m)->err, __VA_ARGS__))

static int64_t find(struct mapper *m, const char *prefix, const char *name)
{
    const char *full_name = ps_arena_print(m->arena, m->err, "%s%s", prefix, name);
    m->has_failed |= !full_name;
    return full_name ? ps_dictionary_find(&m->arrays->names, ps_text_span(full_name)) : -1;
}

/* Chooses the wrapper's prefix under which the most tensors are found. */
static void choose_prefix(struct mapper *m, const struct ps_layout *layout)
{
    size_t most = 0;
    for (size_t p = 0; p < PS_TORCH_PREFIX_COUNT; p++) {
        size_t count = 0;
        for (size_t i = 0; i < layout->tensor_count; i++)
            count += find(m, ps_torch_prefixes[p], layout->tensors[i].name) >= 0;
        if (count > most)
            m->prefix = ps_torch_prefixes[p];
        most = PS_MAX(most, count);
    }
}

static const struct ps_array *take_array(struct mapper *m, const char *name, bool is_keys)
{
    m->has_failed |= !name;
    if (!name)
        return NULL;
    int64_t number = find(m, m->prefix, name);
    if (number < 0) {
        ADD_PROBLEM(m, "%s%s is missing", m->prefix, name);
        return NULL;
    }
    m->is_taken[number] = true;
    const struct ps_array *array = &m->arrays->items[number];
    if (is_keys ? array->element == PS_ELEMENT_I64 : array->element <= PS_ELEMENT_F64)
        return array;
    ADD_PROBLEM(m, "%s is not %s", array->name, is_keys ? "I64 or U64" : "F32, F16, BF16 or F64");
    return NULL;
}

static const struct ps_array *check_shape(struct mapper *m, const struct ps_array *array,
                                          const struct ps_shape *shape)
{
    if (!array || ps_shape_equal(&array->shape, shape))
        return array;
    ADD_PROBLEM(m, "%s is %s where the model has %s", array->name,
                ps_shape_to_text(&array->shape).text, ps_shape_to_text(shape).text);
    return NULL;
}

static struct ps_table_arrays map_table(struct mapper *m, const struct ps_table_spec *table)
{
    const char *keys_name = ps_torch_table_name(m->arena, table, PS_TORCH_KEYS, m->err);
    const char *rows_name = ps_torch_table_name(m->arena, table, PS_TORCH_ROWS, m->err);
    const struct ps_array *keys = take_array(m, keys_name, true);
    const struct ps_array *rows = take_array(m, rows_name, false);
    const struct ps_array *either = rows ? rows : keys;
    size_t count = either ? either->shape.sizes[0] : 0;
    rows = check_shape(m, rows, &(struct ps_shape){2, {count, table->width}});
    keys = check_shape(m, keys, &(struct ps_shape){1, {count}});
    m->has_match |= keys && rows;
    return keys && rows ? (struct ps_table_arrays){keys, rows} : (struct ps_table_arrays){0};
}

/* The error has room for only the first few problems, so a longer list goes to the log. */
static int report(const struct mapper *m, const char *file_name,
                  const struct ps_weights_import_config *config, struct ps_error *err)
{
    size_t count = m->problems.count;
    bool is_tolerated = count == 0 || (config->is_partial && m->has_match);
    for (size_t i = 0; (is_tolerated || count > NAMED_MAX) && i < count; i++)
        ps_log_printf(config->log, PS_LOG_WARNING, "%s", m->problems.items[i]);
    if (is_tolerated)
        return 0;
    ps_error_set(err, PS_ERROR_FAILED, "%s does not fit the model: ", file_name);
    for (size_t i = 0; i < PS_MIN(count, NAMED_MAX); i++)
        ps_error_append(err, "%s; ", m->problems.items[i]);
    if (count > NAMED_MAX)
        ps_error_append(err, "and %zu more, as listed above; ", count - NAMED_MAX);
    ps_error_append(err, "--rename changes names%s",
                    m->has_match ? ", and --partial takes what fits" : "");
    return -1;
}

int ps_weight_mapping_find(struct ps_weight_mapping *mapping, struct ps_arena *arena,
                           const struct ps_arrays *arrays, const char *file_name,
                           const struct ps_layout *layout, const struct ps_torch_shape *shapes,
                           const struct ps_weights_import_config *config, struct ps_error *err)
{
    struct mapper m = {arena, arrays, .prefix = "", .err = err};
    m.is_taken = ps_arena_allocate(arena, arrays->count, sizeof *m.is_taken, err);
    mapping->tensors =
        ps_arena_allocate(arena, layout->tensor_count, sizeof(const struct ps_array *), err);
    mapping->tables = ps_arena_allocate(arena, layout->table_count, sizeof *mapping->tables, err);
    if (!m.is_taken || !mapping->tensors || !mapping->tables)
        return -1;
    choose_prefix(&m, layout);
    for (size_t i = 0; i < layout->tensor_count; i++) {
        mapping->tensors[i] =
            check_shape(&m, take_array(&m, layout->tensors[i].name, false), &shapes[i].shape);
        m.has_match |= mapping->tensors[i] != NULL;
    }
    for (size_t t = 0; t < layout->table_count; t++)
        mapping->tables[t] = map_table(&m, &layout->tables[t]);
    for (size_t i = 0; i < arrays->count; i++)
        if (!m.is_taken[i] && !ps_text_ends_with(arrays->items[i].name, ".num_batches_tracked"))
            ADD_PROBLEM(&m, "%.200s is not in the model", arrays->items[i].name);
    return m.has_failed ? -1 : report(&m, file_name, config, err);
}
