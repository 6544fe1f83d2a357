/* The builtin `fields`: sets of the data's inputs, selected by name pattern and by type. */
#include "model/interpreter_state.h"

#include "schema/field_usage.h"
#include "schema/schema_union.h"

#include <fnmatch.h>

#include <stdio.h>

enum kind { INTEGER, FLOAT, TEXT, LIST, WEIGHTS, JPEG, ARRAY, ID, TIME, SKEWED, KIND_COUNT };

static const char *const kind_names[KIND_COUNT] = {"integer", "real",  "text", "list", "weights",
                                                   "jpeg",    "array", "id",   "time", "skewed"};

int ps_builder_split(struct ps_builder *b, const char *text, struct ps_texts *words)
{
    *words = (struct ps_texts){0};
    b->step_count += strlen(text) / 16;
    char *at = ps_arena_print(&b->scratch, b->err, "%s", text);
    if (!at)
        return -1;
    for (at += strspn(at, " "); *at; at += strspn(at, " ")) {
        if (ps_texts_add(words, &b->scratch, at, b->err) < 0)
            return -1;
        while (*at && *at != ' ')
            at += at[0] == '\\' && at[1] ? 2 : 1;
        if (*at)
            *at++ = '\0';
    }
    return 0;
}

bool ps_pattern_matches(const char *pattern, const char *name)
{
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

static const struct ps_field *input_named(const struct ps_builder *b, const char *start, int size,
                                          const char *end)
{
    char name[2048];
    snprintf(name, sizeof name, "%.*s%s", size, start, end);
    const struct ps_field *field = ps_builder_field_named(b, name);
    return field && field->role == PS_FIELD_FEATURE ? field : NULL;
}

/* Only lists and arrays pair up by name: a plain column `class_weights` is just a number. */
static bool can_be_weights(const struct ps_field *weights, const struct ps_field *items)
{
    if (!weights || !items || weights->time || weights->form > PS_FORM_LIST)
        return false;
    if (weights->form == PS_FORM_LIST)
        return items->form == PS_FORM_LIST || items->form == PS_FORM_TEXTS;
    return weights->shape.rank > 0 && ps_shape_equal(&weights->shape, &items->shape) &&
           ps_dtype_is_integer(items->dtype);
}

const struct ps_field *ps_builder_weights_of(struct ps_builder *b, const struct ps_field *field)
{
    const struct ps_field *weights = input_named(b, field->name, -1, "_weights");
    if (!weights && strcmp(field->name, "ids") == 0)
        weights = input_named(b, "", 0, "weights");
    return can_be_weights(weights, field) ? weights : NULL;
}

const struct ps_field *ps_builder_items_of(struct ps_builder *b, const struct ps_field *weights)
{
    const char *name = weights->name;
    const struct ps_field *items = NULL;
    if (strcmp(name, "weights") == 0)
        items = input_named(b, "", 0, "ids");
    else if (ps_text_ends_with(name, "_weights"))
        items = input_named(b, name, (int)(strlen(name) - strlen("_weights")), "");
    return items && ps_builder_weights_of(b, items) == weights ? items : NULL;
}

static enum kind kind_of(struct ps_builder *b, const struct ps_field *field)
{
    static const enum kind by_form[PS_FORM_COUNT] = {[PS_FORM_LIST] = LIST,
                                                     [PS_FORM_TEXT] = TEXT,
                                                     [PS_FORM_TEXTS] = LIST,
                                                     [PS_FORM_BYTES] = TEXT,
                                                     [PS_FORM_JPEG] = JPEG};
    if (field->time)
        return TIME;
    if (ps_builder_items_of(b, field))
        return WEIGHTS;
    if (field->form == PS_FORM_ARRAY)
        return ps_field_reads_as_integer(field) ? INTEGER : FLOAT;
    return by_form[field->form];
}

static bool is_of_kinds(struct ps_builder *b, const struct ps_field *field, const bool *is_wanted)
{
    enum kind kind = kind_of(b, field);
    size_t rank = field->shape.rank;
    if (is_wanted[SKEWED] && kind <= FLOAT && rank == 0 && ps_builder_usage_of(b, field)->is_skewed)
        return true;
    /* Arrays of short integers, or of several axes, are pixels or samples. */
    bool may_hold_ids = rank == 0 || (rank == 1 && ps_dtype_size(field->dtype) >= sizeof(int32_t));
    return is_wanted[kind] || (is_wanted[ARRAY] && field->form == PS_FORM_ARRAY && rank > 0) ||
           (is_wanted[LIST] && field->form == PS_FORM_LIST && kind == TIME) ||
           (is_wanted[ID] && kind == INTEGER && may_hold_ids);
}

bool *ps_builder_new_field_set(struct ps_builder *b, struct ps_expr *set)
{
    bool *is_chosen = ps_arena_allocate(&b->scratch, b->data->field_count, sizeof(bool), b->err);
    b->step_count += b->data->field_count / 16;
    *set = (struct ps_expr){PS_EXPR_FIELDS, .is_chosen = is_chosen};
    return is_chosen;
}

static void count_chosen(const struct ps_builder *b, struct ps_expr *set)
{
    set->count = 0;
    for (size_t i = 0; i < b->data->field_count; i++)
        set->count += set->is_chosen[i] ? 1 : 0;
}

/* The field of exactly that name, if it is an input or, with `takes_labels`, if it is not. */
static const struct ps_field *candidate_named(struct ps_builder *b, const char *name,
                                              bool takes_labels)
{
    const struct ps_field *field = ps_builder_field_named(b, name);
    return field && (field->role != PS_FIELD_FEATURE) == takes_labels ? field : NULL;
}

static int choose_matching(struct ps_builder *b, const char *pattern, bool takes_labels,
                           bool *is_chosen)
{
    const struct ps_field *named = candidate_named(b, pattern, takes_labels);
    if (named) {
        is_chosen[named - b->data->fields] = true;
        return 0;
    }
    bool has_matched = false;
    b->step_count += b->data->field_count / 16;
    for (size_t i = 0; i < b->data->field_count; i++)
        if ((b->data->fields[i].role != PS_FIELD_FEATURE) == takes_labels &&
            ps_pattern_matches(pattern, b->data->fields[i].name))
            has_matched = is_chosen[i] = true;
    if (has_matched)
        return 0;
    ps_error_set(b->err, PS_ERROR_FAILED, "the data has no %s named `%s`",
                 takes_labels ? "label" : "input", pattern);
    return ps_builder_fail_with_fields(b);
}

static int select_by_name(struct ps_builder *b, const char *text, bool takes_labels,
                          struct ps_expr *fields)
{
    struct ps_texts patterns = {&text, 1};
    bool *is_chosen = ps_builder_need_data(b) < 0 ? NULL : ps_builder_new_field_set(b, fields);
    if (!is_chosen ||
        (!candidate_named(b, text, takes_labels) && ps_builder_split(b, text, &patterns) < 0))
        return -1;
    for (size_t i = 0; i < patterns.count; i++)
        if (choose_matching(b, patterns.items[i], takes_labels, is_chosen) < 0)
            return -1;
    count_chosen(b, fields);
    return 0;
}

int ps_builder_select_labels(struct ps_builder *b, const char *patterns, struct ps_expr *labels)
{
    return select_by_name(b, patterns, true, labels);
}

static int check_are_inputs(struct ps_builder *b, const struct ps_expr *fields)
{
    b->step_count += b->data->field_count / 16;
    for (size_t i = 0; i < b->data->field_count; i++)
        if (fields->is_chosen[i] && b->data->fields[i].role != PS_FIELD_FEATURE)
            return ps_fail(b->err, "`%s` is a label, and cannot be an input (label leakage)",
                           b->data->fields[i].name);
    return 0;
}

int ps_builder_select(struct ps_builder *b, const struct ps_expr *value, struct ps_expr *fields)
{
    const struct ps_expr given = *value;
    *fields = given;
    if (given.kind == PS_EXPR_FIELDS)
        return check_are_inputs(b, fields);
    if (given.kind != PS_EXPR_STRING)
        return ps_fail(b->err, "expected a set of fields or a string of field names, not %s",
                       ps_expr_kind_name(given.kind));
    return select_by_name(b, given.text, false, fields);
}

int ps_builder_merge_fields(struct ps_builder *b, struct ps_expr *fields,
                            const struct ps_expr *other, bool subtracts)
{
    if (fields->age || other->age)
        return ps_fail(b->err,
                       "ages cannot be added or subtracted; join their keys or their tensors");
    const bool *left = fields->is_chosen, *right = other->is_chosen;
    bool *is_chosen = ps_builder_new_field_set(b, fields);
    if (!is_chosen)
        return -1;
    for (size_t i = 0; i < b->data->field_count; i++)
        is_chosen[i] = subtracts ? left[i] && !right[i] : left[i] || right[i];
    count_chosen(b, fields);
    return 0;
}

static int read_kinds(struct ps_builder *b, const char *text, bool *is_wanted)
{
    struct ps_texts words;
    if (ps_builder_split(b, text, &words) < 0)
        return -1;
    for (size_t i = 0; i < words.count; i++) {
        size_t kind = 0;
        while (kind < KIND_COUNT && strcmp(kind_names[kind], words.items[i]) != 0)
            kind++;
        if (kind == KIND_COUNT)
            return ps_fail(b->err,
                           "a kind must be integer, real, text, list, weights, jpeg, array, id, "
                           "time or skewed, not `%s`",
                           words.items[i]);
        is_wanted[kind] = true;
    }
    return 0;
}

static int call_fields(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    if (result->kind == PS_EXPR_NONE &&
        ps_builder_select(b, &(struct ps_expr){PS_EXPR_STRING, .text = "*"}, result) < 0)
        return -1;
    if (args[1].kind == PS_EXPR_NONE)
        return 0;
    const bool *among = result->is_chosen;
    bool is_wanted[KIND_COUNT] = {false}, *is_chosen = ps_builder_new_field_set(b, result);
    if (!is_chosen || read_kinds(b, args[1].text, is_wanted) < 0)
        return -1;
    for (size_t i = 0; i < b->data->field_count; i++)
        is_chosen[i] = among[i] && is_of_kinds(b, &b->data->fields[i], is_wanted);
    count_chosen(b, result);
    return 0;
}

const struct ps_builtin ps_field_set_builtins[] = {
    {"fields",
     call_fields,
     {PS_ARG_OPTIONAL("names", PS_EXPR_FIELDS), PS_ARG_OPTIONAL("kind", PS_EXPR_STRING)}},
    {0},
};
