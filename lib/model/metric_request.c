#include "model/metric_request.h"

#include "model/interpreter_state.h"
#include "schema/field_item.h"

static int run_statement(struct ps_builder *b, const char *text)
{
    b->token = ps_tokenize(&b->scratch, text, &(size_t){0}, b->err);
    if (!b->token || ps_builder_run_metric(b) < 0)
        return -1;
    if (b->token->kind == PS_TOKEN_LINE_END)
        b->token++;
    return b->token->kind == PS_TOKEN_END ? 0 : ps_builder_unexpected(b, "a comma");
}

static int add_statements(struct ps_model *model, struct ps_arena *arena,
                          const struct ps_texts *statements, struct ps_error *err)
{
    model->metrics.replaceable_count = model->metrics.count;
    /* With no source, the builder has no variables, and takes only literals as arguments. */
    struct ps_builder b = {.model = model, .arena = arena, .data = &model->schema, .err = err};
    int result = 0;
    for (size_t i = 0; result == 0 && i < statements->count; i++)
        result = run_statement(&b, statements->items[i]);
    ps_arena_free(&b.scratch);
    if (result == 0)
        return 0;
    err->kind = PS_ERROR_USAGE;
    return ps_fail_prefix(err, "--metric");
}

static int add_slices(struct ps_metric_specs *specs, struct ps_arena *arena,
                      const struct ps_texts *lists, const struct ps_schema *data,
                      struct ps_error *err)
{
    struct ps_texts names;
    if (ps_schema_split_names(data, lists, arena, &names, err) < 0)
        return -1;
    if (names.count > PS_SLICED_FIELDS_MAX)
        return ps_fail_usage(err, "--slice takes up to %d fields", PS_SLICED_FIELDS_MAX);
    for (size_t i = 0; names.count > 0 && i < specs->count; i++)
        if (strcmp(specs->items[i].name, "slices") == 0)
            return ps_fail_usage(err, "--slice does not go with a metric named `slices`");
    for (size_t i = 0; i < names.count; i++) {
        struct ps_metric_field field = {names.items[i], .is_slice = true};
        if (PS_ARENA_APPEND(arena, specs->fields, specs->field_count, field, err) < 0)
            return -1;
    }
    return 0;
}

static int add_column(struct ps_model *model, struct ps_arena *arena, struct ps_metric_field *field,
                      const struct ps_schema *data, struct ps_error *err)
{
    const struct ps_field *found = ps_schema_require(data, field->name, err);
    if (!found)
        return -1;
    if (!(field->is_slice ? ps_field_has_items(found) : ps_field_has_one_item(found)))
        return ps_fail(err, "`%s` is %s, and must be %s", found->name, ps_field_type(found).text,
                       field->is_slice ? "texts or numbers" : "a text or one number");
    field->column = model->schema.field_count;
    return PS_ARENA_APPEND(arena, model->schema.fields, model->schema.field_count, *found, err);
}

static int add_columns(struct ps_model *model, struct ps_arena *arena, const struct ps_schema *data,
                       struct ps_error *err)
{
    struct ps_metric_specs *specs = &model->metrics;
    size_t count = model->schema.field_count;
    bool *is_read = ps_arena_allocate(arena, count + specs->field_count, sizeof *is_read, err);
    if (!is_read)
        return -1;
    model->is_read = memcpy(is_read, model->is_read, count * sizeof *is_read);
    for (size_t i = 0; i < specs->field_count; i++)
        if (add_column(model, arena, &specs->fields[i], data, err) < 0)
            return ps_fail_prefix(err, specs->fields[i].is_slice ? "--slice" : "the group of gauc");
    return 0;
}

int ps_model_add_metrics(struct ps_model *model, struct ps_arena *arena,
                         const struct ps_metric_request *request, const struct ps_schema *data,
                         struct ps_error *err)
{
    if (add_statements(model, arena, &request->statements, err) < 0)
        return -1;
    if (!data)
        return 0;
    if (add_slices(&model->metrics, arena, &request->slices, data, err) < 0)
        return -1;
    return add_columns(model, arena, data, err);
}
