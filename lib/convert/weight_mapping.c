#include "convert/weight_mapping.h"

#include "base/dictionary.h"
#include "base/text.h"

enum { NAMED_MAX = 6 };

struct fitter {
    struct ps_arena *arena;
    const struct ps_arrays *arrays;
    struct ps_dictionary names; /* numbered as the arrays */
    bool *is_claimed;
    const char *prefix;
    size_t fitting_count;
    struct ps_texts problems;
    bool has_failed; /* for lack of memory */
    struct ps_error *err;
};

static void complain(struct fitter *f, const char *text)
{
    f->has_failed |= !text || ps_texts_add(&f->problems, f->arena, text, f->err) < 0;
}

#define COMPLAIN(f, ...) complain(f, ps_arena_print((f)->arena, (f)->err, __VA_ARGS__))

static int64_t find(struct fitter *f, const char *prefix, const char *name)
{
    const char *whole = ps_arena_print(f->arena, f->err, "%s%s", prefix, name);
    f->has_failed |= !whole;
    return whole ? ps_dictionary_find(&f->names, ps_text_span(whole)) : -1;
}

static void choose_prefix(struct fitter *f, const struct ps_layout *layout)
{
    size_t most = 0;
    for (size_t p = 0; p < PS_TORCH_PREFIX_COUNT; p++) {
        size_t count = 0;
        for (size_t i = 0; i < layout->tensor_count; i++)
            count += find(f, ps_torch_prefixes[p], layout->tensors[i].name) >= 0;
        f->prefix = count > most ? ps_torch_prefixes[p] : f->prefix;
        most = PS_MAX(most, count);
    }
}

static const struct ps_array *claim(struct fitter *f, const char *name, bool is_keys)
{
    f->has_failed |= !name;
    if (!name)
        return NULL;
    int64_t number = find(f, f->prefix, name);
    if (number < 0) {
        COMPLAIN(f, "%s%s is missing", f->prefix, name);
        return NULL;
    }
    f->is_claimed[number] = true;
    const struct ps_array *array = &f->arrays->items[number];
    if (is_keys ? array->element == PS_ELEMENT_I64 : array->element <= PS_ELEMENT_F64)
        return array;
    COMPLAIN(f, "%s is not %s", array->name, is_keys ? "I64 or U64" : "F32, F16, BF16 or F64");
    return NULL;
}

static const struct ps_array *if_shaped(struct fitter *f, const struct ps_array *array,
                                        const struct ps_shape *shape)
{
    if (!array || ps_shape_equal(&array->shape, shape))
        return array;
    COMPLAIN(f, "%s is %s where the model has %s", array->name, ps_shape_text(&array->shape).text,
             ps_shape_text(shape).text);
    return NULL;
}

static struct ps_table_arrays fit_table(struct fitter *f, const struct ps_table *table)
{
    const struct ps_array *keys = claim(
                              f, ps_torch_table_name(f->arena, table, PS_TABLE_KEYS, f->err), true),
                          *rows =
                              claim(f, ps_torch_table_name(f->arena, table, PS_TABLE_ROWS, f->err),
                                    false);
    size_t count = rows ? rows->shape.sizes[0] : keys ? keys->shape.sizes[0] : 0;
    rows = if_shaped(f, rows, &(struct ps_shape){2, {count, table->width}});
    keys = if_shaped(f, keys, &(struct ps_shape){1, {count}});
    f->fitting_count += keys && rows;
    return keys && rows ? (struct ps_table_arrays){keys, rows} : (struct ps_table_arrays){0};
}

static int fit(struct fitter *f, struct ps_fitting *fitting, const struct ps_layout *layout,
               const struct ps_torch_form *forms)
{
    const struct ps_arrays *arrays = f->arrays;
    for (size_t i = 0; i < arrays->count; i++)
        if (ps_dictionary_add(&f->names, ps_text_span(arrays->items[i].name), f->err) < 0)
            return -1;
    choose_prefix(f, layout);
    for (size_t i = 0; i < layout->tensor_count; i++) {
        fitting->tensors[i] =
            if_shaped(f, claim(f, layout->tensors[i].name, false), &forms[i].shape);
        f->fitting_count += fitting->tensors[i] != NULL;
    }
    for (size_t t = 0; t < layout->table_count; t++)
        fitting->tables[t] = fit_table(f, &layout->tables[t]);
    for (size_t i = 0; i < arrays->count; i++)
        if (!f->is_claimed[i] && !ps_text_ends_with(arrays->items[i].name, ".num_batches_tracked"))
            COMPLAIN(f, "%.200s is not in the model", arrays->items[i].name);
    return f->has_failed ? -1 : 0;
}

/* The error has room for only the first few. */
static int report(const struct fitter *f, const char *file_name,
                  const struct ps_weights_import *config, struct ps_error *err)
{
    size_t count = f->problems.count;
    bool is_borne = count == 0 || (config->is_partial && f->fitting_count > 0);
    for (size_t i = 0; (is_borne || count > NAMED_MAX) && i < count; i++)
        ps_log_say(config->log, PS_LOG_WARNING, "%s", f->problems.items[i]);
    if (is_borne)
        return 0;
    ps_error_set(err, PS_ERROR_FAILED, "%s does not fit the model: ", file_name);
    for (size_t i = 0; i < PS_MIN(count, NAMED_MAX); i++)
        ps_error_append(err, "%s; ", f->problems.items[i]);
    if (count > NAMED_MAX)
        ps_error_append(err, "and %zu more, as listed above; ", count - NAMED_MAX);
    ps_error_append(err, "--rename changes names%s",
                    f->fitting_count > 0 ? ", and --partial takes what fits" : "");
    return -1;
}

int ps_fitting_find(struct ps_fitting *fitting, struct ps_arena *arena,
                    const struct ps_arrays *arrays, const char *file_name,
                    const struct ps_layout *layout, const struct ps_torch_form *forms,
                    const struct ps_weights_import *config, struct ps_error *err)
{
    struct fitter f = {arena, arrays, .prefix = "", .err = err};
    f.is_claimed = ps_arena_allocate(arena, arrays->count, sizeof *f.is_claimed, err);
    fitting->tensors =
        ps_arena_allocate(arena, layout->tensor_count, sizeof(const struct ps_array *), err);
    fitting->tables = ps_arena_allocate(arena, layout->table_count, sizeof *fitting->tables, err);
    int result =
        f.is_claimed && fitting->tensors && fitting->tables ? fit(&f, fitting, layout, forms) : -1;
    ps_dictionary_free(&f.names);
    return result < 0 ? -1 : report(&f, file_name, config, err);
}
