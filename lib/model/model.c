#include "model/interpreter_state.h"

#include <stdlib.h>

static int check_parameters_are_known(struct ps_builder *b)
{
    const struct ps_settings *given = &b->source->parameters;
    for (size_t i = 0; i < given->count; i++) {
        if (ps_settings_find(&b->declared, given->items[i].key) ||
            strncmp(given->items[i].key, PS_KEPT_PREFIX, strlen(PS_KEPT_PREFIX)) == 0)
            continue;
        ps_error_set(b->err, PS_ERROR_USAGE, "--set: %s has no parameter `%s`", b->source->name,
                     given->items[i].key);
        for (size_t k = 0; k < b->declared.count; k++)
            ps_error_append(b->err, "%s%s", k ? ", " : "; it has ", b->declared.items[k].key);
        return -1;
    }
    return 0;
}

static int build(struct ps_builder *b)
{
    for (size_t i = 0; b->data && i < b->data->field_count; i++) {
        const char *name = b->data->fields[i].name;
        int64_t number = ps_dictionary_add(&b->data_names, ps_text_span(name), b->err);
        if (number != (int64_t)i)
            return number < 0 ? -1 : ps_fail(b->err, "the data has two fields named `%s`", name);
    }

    size_t line;
    b->token = ps_tokenize(&b->scratch, b->source->text, &line, b->err);
    if (b->token && ps_builder_run(b) == 0 && ps_builder_finish(b) == 0)
        return check_parameters_are_known(b);
    if (b->token)
        line = b->error_line ? b->error_line : b->token->line;
    if (*b->scope)
        ps_error_append(b->err, " (in %.*s)", (int)strlen(b->scope) - 1, b->scope);
    return ps_fail_prefix(b->err, "%s:%zu", b->source->name, line);
}

int ps_model_build(struct ps_model *model, struct ps_arena *arena,
                   const struct ps_model_source *source, const struct ps_schema *data,
                   enum ps_model_mode mode, struct ps_error *err)
{
    if (!*source->text && strcmp(source->name, PS_NO_MODEL) == 0)
        return ps_fail(
            err, "the tensors were declared by a program on libps, and only that has their model");
    *model = (struct ps_model){.graph.arena = arena};
    struct ps_builder b = {
        .model = model, .arena = arena, .source = source, .data = data, .mode = mode, .err = err};
    int result = build(&b);
    ps_dictionary_free(&b.data_names);
    ps_dictionary_free(&b.column_names);
    ps_dictionary_free(&b.counted_places);
    free(b.variables);
    ps_arena_free(&b.scratch);
    return result;
}
