#include "model/warm_start_schema.h"

#include "schema/schema_union.h"
#include "schema/time_feature.h"

/* Both models are built for predicting, so that a field which only the loss reads does not count
 * as read. */
struct matching {
    const struct ps_warm_start *start;
    struct ps_model saved, job; /* the checkpoint's model, and the new job's */
    struct ps_schema *schema;
    struct ps_input_changes *changes;
    struct ps_arena *arena, scratch;
    struct ps_texts replaced; /* fields that are gone, and the new ones in their places */
    struct ps_error *err;
};

static bool is_excepted(const struct matching *m, const char *field)
{
    return ps_texts_has(m->start->excepted, field);
}

static const struct ps_field *field_named(const struct ps_schema *schema, const char *name)
{
    int position = ps_schema_find(schema, name);
    return position < 0 ? NULL : &schema->fields[position];
}

/* The first new field of the data that can take the place of one that is gone, or -1. */
static int find_replacement(const struct matching *m, const struct ps_schema *data,
                            const bool *is_placed, const struct ps_field *gone)
{
    struct ps_error ignored;
    for (size_t i = 0; i < data->field_count; i++)
        if (!is_placed[i] && !field_named(m->start->schema, data->fields[i].name) &&
            ps_field_check_compatible(&data->fields[i], gone, &ignored) == 0)
            return (int)i;
    return -1;
}

/* The checkpoint's field also says how its keys are made, and how --like reads it. An imported
 * model without tables has only declared its inputs, so the data knows more about them. `found` is
 * NULL if the data lacks the field. */
static bool keeps_input(const struct matching *m, const struct ps_field *found,
                        const struct ps_field *saved)
{
    struct ps_error ignored;
    if (m->start->is_imported && m->saved.layout.table_count == 0)
        return false;
    return saved->role == PS_FIELD_FEATURE && !is_excepted(m, saved->name) &&
           (!found || ps_field_check_readable(found, saved, &ignored) == 0);
}

static int place_saved_field(struct matching *m, const struct ps_schema *data, bool *is_placed,
                             const struct ps_field *saved)
{
    int position = ps_schema_find(data, saved->name);
    if (position < 0 && is_excepted(m, saved->name)) {
        position = find_replacement(m, data, is_placed, saved);
        if (position >= 0 &&
            (ps_texts_add(&m->replaced, &m->scratch, saved->name, m->err) < 0 ||
             ps_texts_add(&m->replaced, &m->scratch, data->fields[position].name, m->err) < 0))
            return -1;
    }
    const struct ps_field *found = position < 0 ? NULL : &data->fields[position];
    if (found)
        is_placed[position] = true;
    if (keeps_input(m, found, saved))
        return ps_schema_add_field(m->schema, m->arena, m->start->schema, saved, m->err);
    return found ? ps_schema_add_field(m->schema, m->arena, data, found, m->err) : 0;
}

static int order_fields(struct matching *m, const struct ps_schema *data)
{
    const struct ps_schema *saved = m->start->schema;
    if (ps_schema_copy(m->schema, m->arena,
                       &(struct ps_schema){.import_options = data->import_options}, m->err) < 0)
        return -1;
    bool is_placed[PS_FIELDS_MAX] = {false};
    for (size_t i = 0; i < saved->field_count; i++)
        if (place_saved_field(m, data, is_placed, &saved->fields[i]) < 0)
            return -1;
    for (size_t i = 0; i < data->field_count; i++)
        if (!is_placed[i] &&
            ps_schema_add_field(m->schema, m->arena, data, &data->fields[i], m->err) < 0)
            return -1;
    return 0;
}

/* Whether the model has one label, and the last layer, which gives its classes, starts anew. */
static bool has_new_head(const struct matching *m)
{
    const struct ps_model *model = &m->saved;
    size_t label_count = 0;
    for (size_t i = 0; i < model->schema.field_count; i++)
        label_count += model->schema.fields[i].role != PS_FIELD_FEATURE ? 1 : 0;
    const char *last = "";
    for (size_t i = 0; i < model->layout.tensor_count; i++)
        if (model->layout.tensors[i].kind == PS_TENSOR_DENSE)
            last = model->layout.tensors[i].name;
    return label_count == 1 && ps_name_is_in_any_scope(last, m->start->excepted);
}

/* Replaces the general remedy that ps_field_check_compatible may have given by the one for a warm
 * start. */
static int fail_with_remedy(struct ps_error *err, const char *alternative)
{
    if (ps_text_ends_with(err->text, PS_LIKE_REMEDY))
        err->text[strlen(err->text) - strlen(PS_LIKE_REMEDY)] = '\0';
    ps_error_append(err, "; import the data --like the checkpoint%s", alternative);
    return -1;
}

/* New data need not show every class, but the model keeps them all. Whether it has room for more
 * is up to the layouts. */
static int match_label(struct ps_field *label, const struct ps_field *saved, struct ps_error *err)
{
    struct ps_field found = *label;
    label->class_count = PS_MIN(found.class_count, saved->class_count);
    if (ps_field_check_compatible(label, saved, err) < 0)
        return fail_with_remedy(err, ", or give the last layer to --init-except");
    *label = *saved;
    if (found.class_count > saved->class_count) {
        label->class_count = found.class_count;
        label->class_names = found.class_names;
    }
    return 0;
}

static int match_labels(struct matching *m)
{
    const struct ps_schema *read = &m->saved.schema;
    for (const struct ps_field *f = read->fields; f < read->fields + read->field_count; f++) {
        if (f->role == PS_FIELD_FEATURE || is_excepted(m, f->name) || has_new_head(m) ||
            (m->start->is_imported && !f->class_names))
            continue;
        int position = ps_schema_find(m->schema, f->name);
        if (position < 0)
            return ps_fail(m->err,
                           "the data has no label `%s`; for another, give the last layer to "
                           "--init-except",
                           f->name);
        const struct ps_field *saved = field_named(m->start->schema, f->name);
        if (match_label(&m->schema->fields[position], saved, m->err) < 0)
            return -1;
    }
    return 0;
}

static bool is_input(const struct ps_model *model, const struct ps_field *field)
{
    return field && field->role == PS_FIELD_FEATURE && model->is_read[field - model->schema.fields];
}

/* Imported weights tell the shape of their input, but not what the data will call it. */
static bool has_anonymous_input(const struct matching *m)
{
    const struct ps_schema *read = &m->saved.schema;
    size_t input_count = 0, source_count = 0;
    for (const struct ps_field *f = read->fields; f < read->fields + read->field_count; f++) {
        input_count += is_input(&m->saved, f) ? 1 : 0;
        source_count += f->sources.count;
    }
    return m->start->is_imported && input_count == 1 && source_count == 0 &&
           m->saved.layout.table_count == 0;
}

/* Whether a field is an input of one model, and neither it nor its replacement one of the other. */
static bool is_unmatched(const struct matching *m, const struct ps_model *model,
                         const struct ps_field *field, const struct ps_model *other)
{
    return is_input(model, field) && !is_input(other, field_named(&other->schema, field->name)) &&
           !ps_texts_has(&m->replaced, field->name);
}

/* To drop an input changes the function, so --init-except must name it, or else its layers. */
static int list_changes(const struct matching *m)
{
    const struct ps_schema *saved = &m->saved.schema, *job = &m->job.schema;
    struct ps_input_changes *changes = m->changes;
    for (const struct ps_field *f = job->fields; f < job->fields + job->field_count; f++)
        if (is_unmatched(m, &m->job, f, &m->saved) &&
            ps_texts_add(&changes->added, m->arena, field_named(m->schema, f->name)->name, m->err) <
                0)
            return -1;
    for (const struct ps_field *f = saved->fields; f < saved->fields + saved->field_count; f++) {
        if (!is_unmatched(m, &m->saved, f, &m->job))
            continue;
        changes->drops_some = true;
        if (!is_excepted(m, f->name) &&
            (m->start->excepted->count == 0 || changes->added.count > 0))
            return ps_fail(
                m->err, "it reads the field `%s`, which %s; --init-except %s goes on without it",
                f->name,
                field_named(m->schema, f->name) ? "the model now leaves out" : "the data lacks",
                f->name);
    }
    return 0;
}

/* The name tells the part, and the field that an age ends at. A date that it ends at may move on.
 */
static bool have_same_scale(const struct ps_time_feature *a, const struct ps_time_feature *b)
{
    return a && b ? a->offset_us == b->offset_us && a->unit_us == b->unit_us : a == b;
}

static bool make_same_keys(const struct ps_key_source *a, const struct ps_key_source *b)
{
    bool is_same = strcmp(a->name, b->name) == 0 && a->digit_count == b->digit_count &&
                   a->edge_count == b->edge_count && have_same_scale(a->time, b->time);
    for (size_t i = 0; is_same && i < a->edge_count; i++)
        is_same = a->edges[i] == b->edges[i];
    return is_same;
}

/* Whether the job's model looks the field up in the table as the checkpoint's `source` does. */
static bool looks_up_alike(const struct matching *m, const struct ps_table_spec *table,
                           const struct ps_field *field, const struct ps_key_source *source)
{
    const struct ps_model *model = &m->job;
    const struct ps_feature_spec *plan = &model->features;
    bool is_list = field->form == PS_FORM_LIST || field->form == PS_FORM_TEXTS;
    for (const struct ps_lookup *l = plan->lookups; l < plan->lookups + plan->lookup_count; l++) {
        if (&model->layout.tables[l->table] != table)
            continue;
        for (const struct ps_key_source *s = l->sources; s < l->sources + l->source_count; s++)
            if (&model->schema.fields[s->field] == field && make_same_keys(s, source) &&
                (!is_list || s->takes_mean == source->takes_mean))
                return true;
    }
    return false;
}

/* Other parameters can make other keys of a field, and leave every shape as it was. */
static int check_lookup(const struct matching *m, const struct ps_lookup *lookup)
{
    const char *name = m->saved.layout.tables[lookup->table].name;
    const struct ps_table_spec *table = ps_layout_find_table(&m->job.layout, name);
    if (!table || ps_name_is_in_any_scope(name, m->start->excepted))
        return 0;
    for (const struct ps_key_source *s = lookup->sources;
         s < lookup->sources + lookup->source_count; s++) {
        const struct ps_field *field =
            field_named(&m->job.schema, m->saved.schema.fields[s->field].name);
        if (is_input(&m->job, field) && !is_excepted(m, field->name) &&
            !looks_up_alike(m, table, field, s))
            return ps_fail(
                m->err,
                "the model would look the field `%s` up in %s in another way than it learned to; "
                "give it the checkpoint's --set, or --init-except %s",
                field->name, name, field->name);
    }
    return 0;
}

/* The inputs that lie side by side in one lookup, or in one vector of numbers. */
struct group {
    const struct ps_schema *schema;
    size_t count;
    bool is_lookup;
    const struct ps_key_source *sources; /* of a lookup; a vector of numbers has `fields` */
    const size_t *fields;
};

static struct group group_of_keys(const struct ps_model *model, size_t i)
{
    const struct ps_lookup *lookup = &model->features.lookups[i];
    return (struct group){&model->schema, lookup->source_count, .is_lookup = true,
                          .sources = lookup->sources};
}

static struct group group_of_numbers(const struct ps_model *model, size_t i)
{
    const struct ps_numeric_input *numbers = &model->features.numbers[i];
    return (struct group){&model->schema, numbers->field_count, .fields = numbers->fields};
}

static const struct ps_field *member_of(struct group group, size_t i)
{
    return &group.schema->fields[group.is_lookup ? group.sources[i].field : group.fields[i]];
}

static size_t count_elements(struct group group)
{
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++)
        count += ps_shape_count(&member_of(group, i)->shape);
    return count;
}

/* Where a group keeps its size, no shape shows that an input has slid onto another's weights. */
static int check_positions(const struct matching *m, struct group saved, struct group job)
{
    if (count_elements(saved) != count_elements(job))
        return 0;
    size_t offset = 0, new_offset = 0;
    for (size_t i = 0, k = 0; i < saved.count; i++) {
        const struct ps_field *field = member_of(saved, i);
        while (k < job.count && new_offset < offset)
            new_offset += ps_shape_count(&member_of(job, k++)->shape);
        bool has_stayed = k < job.count && new_offset == offset &&
                          strcmp(member_of(job, k)->name, field->name) == 0;
        if (!has_stayed && !is_excepted(m, field->name) &&
            is_input(&m->job, field_named(job.schema, field->name)))
            return ps_fail(m->err,
                           "the field `%s` would move among the model's inputs, onto another's "
                           "weights; give a new field the type of the one that it replaces, or "
                           "--init-except %s",
                           field->name, field->name);
        offset += ps_shape_count(&field->shape);
    }
    return 0;
}

static int check_groups(const struct matching *m)
{
    const struct ps_feature_spec *saved = &m->saved.features, *job = &m->job.features;
    for (size_t i = 0; i < PS_MIN(saved->lookup_count, job->lookup_count); i++) {
        const char *table = m->saved.layout.tables[saved->lookups[i].table].name;
        if (strcmp(table, m->job.layout.tables[job->lookups[i].table].name) == 0 &&
            check_positions(m, group_of_keys(&m->saved, i), group_of_keys(&m->job, i)) < 0)
            return -1;
    }
    for (size_t i = 0; i < PS_MIN(saved->numbers_count, job->numbers_count); i++)
        if (check_positions(m, group_of_numbers(&m->saved, i), group_of_numbers(&m->job, i)) < 0)
            return -1;
    return 0;
}

static int check_inputs(const struct matching *m)
{
    if (has_anonymous_input(m))
        return 0;
    const struct ps_schema *read = &m->saved.schema;
    for (const struct ps_field *f = read->fields; f < read->fields + read->field_count; f++) {
        const struct ps_field *found = field_named(&m->job.schema, f->name);
        if (found && f->role == PS_FIELD_FEATURE && !is_excepted(m, f->name) &&
            ps_field_check_compatible(found, f, m->err) < 0)
            return fail_with_remedy(m->err, "");
    }
    if (list_changes(m) < 0)
        return -1;
    for (size_t i = 0; i < m->saved.features.lookup_count; i++)
        if (check_lookup(m, &m->saved.features.lookups[i]) < 0)
            return -1;
    /* With other inputs, each weight goes to the place of its own. */
    return m->changes->added.count > 0 || m->changes->drops_some ? 0 : check_groups(m);
}

int ps_warm_start_match(struct ps_schema *schema, struct ps_input_changes *changes,
                        struct ps_arena *arena, const struct ps_warm_start *start,
                        const struct ps_model_source *source, const struct ps_schema *data,
                        struct ps_error *err)
{
    struct matching m = {start, .schema = schema, .changes = changes, .arena = arena, .err = err};
    const struct ps_schema found = *data; /* which may be `schema` itself */
    *changes = (struct ps_input_changes){0};
    bool matches = ps_model_build(&m.saved, &m.scratch, &start->source, start->schema,
                                  PS_MODEL_PREDICT, err) == 0 &&
                   order_fields(&m, &found) == 0 && match_labels(&m) == 0 &&
                   ps_model_build(&m.job, &m.scratch, source, schema, PS_MODEL_PREDICT, err) == 0 &&
                   check_inputs(&m) == 0;
    ps_arena_free(&m.scratch);
    return matches ? 0 : -1;
}
