#include "import/sink/record_sink.h"

#include "base/id.h"
#include "base/text.h"
#include "data/chunk.h"

#include <stdlib.h>

enum {
    NAMED_CLASSES_MAX = 1 << 20,
    NAMES_SIZE_MAX = 64 << 20,
    PLAUSIBLE_NUMBER_MAX = 1 << 16, /* of a class, where most numbers below it are unused */
    CLASSES_SHOWN = 10,
};

/* Labels such as <=50K have an equals sign themselves, so a rule is entered at each of its own. */
int ps_classes_read_map(struct ps_intake *in, struct ps_error *err)
{
    for (size_t i = 0; i < in->import->map_label.count; i++) {
        const char *rule = in->import->map_label.items[i], *equals = strchr(rule, '=');
        if (!equals)
            return ps_fail_usage(err, "--map-label: expected OLD=NEW, not `%s`", rule);
        for (; equals; equals = strchr(equals + 1, '=')) {
            struct ps_span old = {(const uint8_t *)rule, (size_t)(equals - rule)};
            int64_t number = ps_dictionary_add(&in->mapped_labels,
                                               ps_word_normalise(&in->name, old, false), err);
            if (number < 0 || ((size_t)number == in->label_images.count &&
                               ps_texts_add(&in->label_images, &in->arena, equals + 1, err) < 0))
                return -1;
        }
    }
    return 0;
}

/* +1, 1.0 and 1 are one class. The result is in in->name. */
static struct ps_span canonical(struct ps_intake *in, struct ps_span word)
{
    struct ps_number number;
    bool is_whole = !ps_word_to_count(word, &(int64_t){0}) &&
                    ps_word_to_plain_number(word, &number) && number.is_exact &&
                    number.kind != PS_NUMBER_ID;
    struct ps_word_text text = is_whole ? ps_number_text(&number) : (struct ps_word_text){0};
    return ps_word_normalise(&in->name, is_whole ? ps_text_span(text.text) : word, false);
}

/* The name of the cell's class, after --map-label. It is empty if the label is missing. A table's
 * NA is missing, unless the classes that were given have that name. */
static int read_label(struct ps_intake *in, const struct ps_cell *cell,
                      const struct ps_dictionary *classes, struct ps_span *label,
                      struct ps_error *err)
{
    struct ps_word_text text;
    struct ps_span word = ps_text_span("");
    struct ps_cursor numerals = {cell->bytes};
    if (cell->kind == PS_CELL_NUMERALS)
        word = ps_get_span(&numerals);
    if ((cell->kind == PS_CELL_STRINGS && cell->bytes.size > 0) ||
        (cell->kind == PS_CELL_NUMERALS && numerals.rest.size > 0) ||
        (cell->kind == PS_CELL_NUMBERS && cell->bytes.size > ps_dtype_size(cell->dtype)))
        return ps_fail(err,
                       "it has several values, where a label has one; --target takes an array, "
                       "and --label names another column");
    if (cell->kind == PS_CELL_NUMBERS && cell->bytes.size > 0) {
        struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, 0);
        text = ps_number_text(&number);
        word = ps_text_span(text.text);
    } else if ((cell->kind == PS_CELL_WORD || cell->kind == PS_CELL_STRING) &&
               cell->bytes.size > 0) {
        word = ps_word_trim(cell->bytes);
    }
    if (word.size > PS_NAME_SIZE_MAX || !ps_word_is_utf8(word))
        return ps_fail(err, "the label `%s` is not UTF-8 of up to %d bytes",
                       ps_word_quote(word).text, PS_NAME_SIZE_MAX);
    int64_t rule = ps_dictionary_find(&in->mapped_labels, word);
    *label = canonical(in, word);
    rule = rule < 0 ? ps_dictionary_find(&in->mapped_labels, *label) : rule;
    if (rule >= 0)
        *label = canonical(in, ps_text_span(in->label_images.items[rule]));
    else if (cell->kind != PS_CELL_STRING && ps_intake_is_missing(in, word, true) &&
             ps_dictionary_find(classes, word) < 0)
        label->size = 0;
    return ps_buffer_check(&in->name, err);
}

/* True and true are one class, under the spelling that came first. */
static int unify_boolean(struct ps_intake *in, struct ps_survey *s, struct ps_span *label,
                         struct ps_error *err)
{
    bool boolean;
    if (!ps_id_to_boolean(*label, &boolean))
        return 0;
    if (!s->boolean_labels[boolean])
        s->boolean_labels[boolean] = ps_arena_copy(&in->arena, label->data, label->size, err);
    if (!s->boolean_labels[boolean])
        return -1;
    *label = ps_text_span(s->boolean_labels[boolean]);
    return 0;
}

int ps_classes_survey(struct ps_intake *in, struct ps_column *column, struct ps_error *err)
{
    struct ps_dictionary *labels = &column->survey.labels;
    struct ps_span label;
    if (in->import->classes || column->class_count)
        return 0;
    if (read_label(in, &column->cell, &(struct ps_dictionary){0}, &label, err) < 0 ||
        unify_boolean(in, &column->survey, &label, err) < 0 ||
        (label.size > 0 && ps_dictionary_add(labels, label, err) < 0))
        return -1;
    if (labels->count > NAMED_CLASSES_MAX || labels->bytes.size > NAMES_SIZE_MAX)
        return ps_fail_usage(err,
                             "the label is over the limit of %d classes or 64 MiB of names; "
                             "use --target for a quantity, or --classes N for numbers",
                             NAMED_CLASSES_MAX);
    return 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_numerals(const void *a, const void *b)
{
    double x = strtod(*(const char *const *)a, NULL), y = strtod(*(const char *const *)b, NULL);
    return x < y ? -1 : x > y ? 1 : compare_names(a, b);
}

/* What is left of a name without its case and a full stop at its end. It is in in->folded. */
static struct ps_span gist(struct ps_intake *in, struct ps_span name)
{
    name.size -= name.size > 1 && name.data[name.size - 1] == '.';
    return ps_word_normalise(&in->folded, name, true);
}

static int warn_of_twins(struct ps_intake *in, const struct ps_field *field, struct ps_error *err)
{
    struct ps_dictionary gists = {0};
    int64_t twin = 0;
    for (size_t i = 0; i < field->class_count; i++) {
        twin = ps_dictionary_add(&gists, gist(in, ps_text_span(field->class_names[i])), err);
        if (twin >= 0 && twin < (int64_t)i)
            ps_log_say(in->log, PS_LOG_WARNING,
                       "`%s` and `%s` are two classes of `%s`; --map-label makes them one",
                       field->class_names[twin], field->class_names[i], field->name);
        if (twin != (int64_t)i)
            break;
    }
    ps_dictionary_free(&gists);
    return twin < 0 ? -1 : 0;
}

static int name_classes(struct ps_intake *in, const struct ps_dictionary *labels, bool are_numerals,
                        struct ps_field *field, struct ps_error *err)
{
    const char **names = ps_arena_allocate(&in->arena, labels->count, sizeof *names, err);
    if (!names)
        return -1;
    for (size_t i = 0; i < labels->count; i++)
        names[i] = (const char *)ps_dictionary_key(labels, i).data;
    qsort(names, labels->count, sizeof *names, are_numerals ? compare_numerals : compare_names);
    field->class_names = names;
    field->class_count = labels->count;
    return warn_of_twins(in, field, err);
}

/* False is class 0 in any letter case. Among 0 and 1, false and true are those. */
static bool plan_booleans(const struct ps_survey *s, struct ps_field *field)
{
    int name_count = (s->boolean_labels[0] != NULL) + (s->boolean_labels[1] != NULL);
    int number_count = (ps_dictionary_find(&s->labels, ps_text_span("0")) >= 0) +
                       (ps_dictionary_find(&s->labels, ps_text_span("1")) >= 0);
    if (name_count == 0 || s->labels.count < 2 ||
        (size_t)name_count + (size_t)number_count < s->labels.count)
        return false;
    field->class_count = 2;
    field->class_names = number_count > 0 ? NULL : (const char **)s->boolean_labels;
    return true;
}

static int classes_of_survey(struct ps_intake *in, const struct ps_column *column,
                             struct ps_field *field, struct ps_error *err)
{
    if (plan_booleans(&column->survey, field))
        return 0;
    const struct ps_dictionary *labels = &column->survey.labels;
    const char *quantity = NULL, *highest = NULL;
    bool are_numerals = true, are_counts = true;
    for (size_t i = 0; i < labels->count; i++) {
        struct ps_span label = ps_dictionary_key(labels, i);
        struct ps_number number;
        int64_t count = 0;
        are_numerals &= ps_word_to_plain_number(label, &number) ||
                        ps_word_to_number(label, PS_MARK_COMMA, &number);
        are_counts &= ps_word_to_count(label, &count);
        quantity = !quantity && number.kind == PS_NUMBER_REAL ? (const char *)label.data : quantity;
        if ((size_t)count >= field->class_count) {
            field->class_count = (size_t)count + 1;
            highest = (const char *)label.data;
        }
    }
    if (labels->count == 0)
        return ps_fail_usage(err, "the label `%s` has no values; leave it out with --drop '%s'",
                             column->source, column->source);
    if (are_counts && field->class_count > PS_MAX(PLAUSIBLE_NUMBER_MAX, 4 * labels->count))
        quantity = highest;
    if (are_numerals && quantity)
        return ps_fail_usage(
            err,
            "the label `%s` has values such as %s, which is no class's number; for "
            "regression use --target '%s', or else list the classes with --classes",
            column->source, quantity, column->source);
    return are_counts ? 0 : name_classes(in, labels, are_numerals, field, err);
}

/* Where the names are numerals, --like could not tell whether a label is a name or a position,
 * unless the format counts its classes itself. */
static int note_positions(struct ps_intake *in, struct ps_error *err)
{
    for (size_t i = 0; i < in->classes.count; i++)
        if (ps_word_to_plain_number(ps_text_span(in->classes.items[i]), &(struct ps_number){0}))
            return ps_settings_add(&in->schema.origin, &in->arena,
                                   (struct ps_setting){"labels", "positions"}, err);
    return 0;
}

int ps_classes_plan(struct ps_intake *in, const struct ps_column *column, struct ps_field *field,
                    struct ps_error *err)
{
    uint64_t count;
    field->dtype = PS_I32;
    field->class_count = column->class_count;
    field->class_names = column->class_names;
    if (!in->import->classes || column->is_second_label)
        return column->class_count ? 0 : classes_of_survey(in, column, field, err);
    if (ps_text_to_count(in->import->classes, &count)) {
        field->class_names = count == field->class_count ? field->class_names : NULL;
        field->class_count = count;
    } else {
        field->class_names = in->classes.items;
        field->class_count = in->classes.count;
    }
    if (field->class_count == 0 || field->class_count > PS_CLASSES_MAX)
        return ps_fail_usage(err, "--classes: expected 1 to %d classes", PS_CLASSES_MAX);
    bool needs_note = column->has_positions && !column->class_count && field->class_names;
    return needs_note ? note_positions(in, err) : 0;
}

static int index_classes(struct ps_intake *in, const struct ps_field *field,
                         struct ps_binding *binding, struct ps_error *err)
{
    for (size_t i = 0; i < field->class_count; i++) {
        struct ps_span name = canonical(in, ps_text_span(field->class_names[i]));
        bool boolean;
        if (ps_id_to_boolean(name, &boolean))
            binding->boolean_classes[boolean] = i + 1;
        binding->has_numeral_classes |= ps_word_to_plain_number(name, &(struct ps_number){0});
        int64_t number = ps_dictionary_add(&binding->classes, name, err);
        if (number != (int64_t)i)
            return number < 0
                       ? -1
                       : ps_fail_usage(err, "two classes are named `%s`", field->class_names[i]);
    }
    return 0;
}

static int fail_unknown(struct ps_intake *in, const struct ps_field *field, struct ps_span label,
                        struct ps_error *err)
{
    ps_error_set(err, PS_ERROR_FAILED, "the class `%s` is unknown; the classes are ",
                 ps_word_quote(label).text);
    if (!field->class_names)
        ps_error_append(err, "the numbers 0 to %zu", field->class_count - 1);
    struct ps_word_text wanted = ps_word_quote(gist(in, label));
    const char *near = "CLASS";
    for (size_t i = 0; field->class_names && i < PS_MIN(field->class_count, 1000); i++) {
        const char *name = field->class_names[i];
        if (i <= CLASSES_SHOWN)
            ps_error_append(err, i == CLASSES_SHOWN ? ", ..." : i ? ", `%.60s`" : "`%.60s`", name);
        near = ps_word_is(gist(in, ps_text_span(name)), wanted.text) ? name : near;
    }
    ps_error_append(err, "; use --map-label '%s=%s', or --drop '%s' for data without labels",
                    ps_word_quote(label).text, near, field->name);
    return -1;
}

static bool is_mapped(const struct ps_intake *in, const char *label)
{
    return ps_dictionary_find(&in->mapped_labels, ps_text_span(label)) >= 0;
}

/* CIFAR has numbers and their names, and --map-label takes either. If the names are not --like's,
 * they count. */
static struct ps_cell cell_to_read(const struct ps_intake *in, const struct ps_field *field,
                                   const struct ps_column *column)
{
    const struct ps_cell *cell = &column->cell;
    if (!column->class_names || cell->bytes.data[0] >= column->class_count)
        return *cell;
    const char *name = column->class_names[cell->bytes.data[0]];
    struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, 0);
    bool takes_name = !is_mapped(in, ps_number_text(&number).text) &&
                      (is_mapped(in, name) || (in->import->like && field->class_names));
    return takes_name ? (struct ps_cell){PS_CELL_STRING, .bytes = ps_text_span(name)} : *cell;
}

/* For a label that names no class. Returns -1 unless it is a boolean that stands for one. */
static int64_t class_of_boolean(const struct ps_field *field, const struct ps_binding *binding,
                                const struct ps_cell *cell, struct ps_span label)
{
    bool boolean = ps_word_is(label, "1");
    bool is_number = cell->is_boolean && (boolean || ps_word_is(label, "0"));
    if (!is_number && !ps_id_to_boolean(label, &boolean))
        return -1;
    return field->class_names ? (int64_t)binding->boolean_classes[boolean] - 1 : boolean;
}

int ps_classes_convert(struct ps_intake *in, const struct ps_field *field,
                       struct ps_binding *binding, struct ps_error *err)
{
    struct ps_cell cell = cell_to_read(in, field, binding->columns[0]);
    struct ps_span label;
    if ((field->class_names && binding->classes.count == 0 &&
         index_classes(in, field, binding, err) < 0) ||
        read_label(in, &cell, &binding->classes, &label, err) < 0)
        return -1;
    /* --map-label may have made a name of it. */
    bool is_position = cell.kind == PS_CELL_NUMBERS && binding->columns[0]->has_positions &&
                       ps_word_to_plain_number(label, &(struct ps_number){0});
    int64_t class = is_position ? -1 : ps_dictionary_find(&binding->classes, label);
    if (class < 0 && label.size == 0)
        return ps_fail(err, "the label `%s` is missing%s", field->name,
                       cell.kind == PS_CELL_WORD && cell.bytes.size > 0
                           ? ", or spelled so; with `--missing ,` a label such as NA is a class"
                           : "");
    if (class < 0)
        class = class_of_boolean(field, binding, &cell, label);
    /* A table's 0 and 1 need not mean what another table called no and yes. */
    bool takes_numbers =
        is_position || !field->class_names ||
        (!binding->has_numeral_classes && (cell.kind == PS_CELL_NUMBERS || !in->import->like));
    if (class < 0) {
        struct ps_number number;
        if (!takes_numbers || !ps_word_to_plain_number(label, &number) || !number.is_exact)
            return fail_unknown(in, field, label, err);
        class = number.whole;
    }
    ps_put_u32(&binding->room, (uint64_t) class);
    return ps_label_check(field, class, err);
}
