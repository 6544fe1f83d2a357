#include "convert/column_order_check.h"

#include "base/dictionary.h"

int ps_column_order_list(struct ps_texts *names, struct ps_arena *arena,
                         const struct ps_model *model, struct ps_error *err)
{
    const struct ps_schema *read = &model->schema;
    *names = (struct ps_texts){0};
    for (const struct ps_field *f = read->fields; f < read->fields + read->field_count; f++) {
        const char *name = f->name;
        struct ps_texts columns = f->sources.count > 1 ? f->sources : (struct ps_texts){&name, 1};
        for (size_t i = 0; f->role == PS_FIELD_FEATURE && i < columns.count; i++)
            if (ps_texts_add(names, arena, columns.items[i], err) < 0)
                return -1;
    }
    return 0;
}

int ps_column_order_check(const struct ps_texts *exported, struct ps_arena *arena,
                          const struct ps_model *model, struct ps_error *err)
{
    struct ps_texts found;
    bool *is_seen = ps_arena_allocate(arena, exported->count, sizeof *is_seen, err);
    if (!is_seen || ps_column_order_list(&found, arena, model, err) < 0)
        return -1;
    struct ps_dictionary numbers = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < exported->count; i++)
        result = ps_dictionary_add(&numbers, ps_text_span(exported->items[i]), err) < 0 ? -1 : 0;
    int64_t last = -1;
    for (size_t i = 0; result == 0 && i < found.count; i++) {
        int64_t number = ps_dictionary_find(&numbers, ps_text_span(found.items[i]));
        /* A name that is new or repeated says nothing about the order. */
        if (number < 0 || is_seen[number])
            continue;
        if (number < last)
            result = ps_fail(err,
                             "its weights take the column `%s` before `%s`, and this model would "
                             "not; give --like data with the columns in the order of its training",
                             found.items[i], ps_dictionary_key(&numbers, (size_t)last).data);
        is_seen[number] = true;
        last = number;
    }
    ps_dictionary_free(&numbers);
    return result;
}
