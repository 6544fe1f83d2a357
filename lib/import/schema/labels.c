#include "import/schema/labels.h"

#include "base/canonical_id.h"
#include "base/text.h"
#include "data/chunk.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    NAMED_CLASSES_MAX = 1 << 20,
    NAMES_SIZE_MAX = 64 << 20,
    PLAUSIBLE_NUMBER_MAX = 1 << 16, /* of a class index, where most lower indices are unused */
    CLASSES_SHOWN = 10,
    CACHED_TOKENS_MAX = 4096,
};

/* A label such as <=50K has an equals sign itself, so a rule is entered for each of its signs. */
int ps_labels_parse_map(struct ps_sink *sink)
{
    for (size_t i = 0; i < sink->import->map_label.count; i++) {
        const char *rule = sink->import->map_label.items[i], *equals = strchr(rule, '=');
        if (!equals)
            return ps_fail_usage(sink->err, "--map-label: expected OLD=NEW, not `%s`", rule);
        for (; equals; equals = strchr(equals + 1, '=')) {
            struct ps_span old =
                ps_string_normalise(&sink->name, ps_string_between(rule, equals), false);
            int64_t number = ps_dictionary_add(&sink->mapped_labels, old, sink->err);
            bool is_new = number == (int64_t)sink->label_replacements.count;
            if (number < 0 || (is_new && ps_texts_add(&sink->label_replacements, &sink->arena,
                                                      equals + 1, sink->err) < 0))
                return -1;
        }
    }
    return 0;
}

/* +1, 1.0 and 1 are one class. The result is in sink->name. */
static struct ps_span canonical(struct ps_sink *sink, struct ps_span token)
{
    struct ps_number number;
    bool is_integer = !ps_number_parse_count(token, &(int64_t){0}) &&
                      ps_number_parse_plain(token, &number) && number.is_exact &&
                      number.kind != PS_NUMBER_ID;
    struct ps_short_string text;
    if (is_integer) {
        text = ps_number_text(&number);
        token = ps_text_span(text.text);
    }
    return ps_string_normalise(&sink->name, token, false);
}

/* Gives the name of the cell's class, after --map-label, or an empty name if the label is missing.
 * An untyped NA is missing, unless one of `classes` has that name. */
static int read_label(struct ps_sink *sink, const struct ps_cell *cell,
                      const struct ps_dictionary *classes, struct ps_span *label)
{
    struct ps_short_string text;
    struct ps_span token = ps_text_span("");
    struct ps_cursor numerals = {cell->bytes};
    if (cell->kind == PS_CELL_NUMERALS)
        token = ps_get_span(&numerals);
    if ((cell->kind == PS_CELL_STRINGS && cell->bytes.size > 0) ||
        (cell->kind == PS_CELL_NUMERALS && numerals.rest.size > 0) ||
        (cell->kind == PS_CELL_NUMBERS && cell->bytes.size > ps_dtype_size(cell->dtype)))
        return ps_fail(sink->err,
                       "it has several values, where a label has one; --target takes an array, "
                       "and --label names another column");
    if (cell->kind == PS_CELL_NUMBERS && cell->bytes.size > 0) {
        struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, 0);
        text = ps_number_text(&number);
        if (cell->time && number.is_exact)
            snprintf(text.text, sizeof text.text, "%s", ps_time_text(number.i64, cell->time).text);
        token = ps_text_span(text.text);
    } else if ((cell->kind == PS_CELL_TOKEN || cell->kind == PS_CELL_STRING) &&
               cell->bytes.size > 0) {
        token = ps_string_trim(cell->bytes);
    }
    if (token.size > PS_NAME_SIZE_MAX || !ps_string_is_utf8(token))
        return ps_fail(sink->err, "the label `%s` is not UTF-8 of up to %d bytes",
                       ps_string_quote(token).text, PS_NAME_SIZE_MAX);
    int64_t rule = ps_dictionary_find(&sink->mapped_labels, token);
    *label = canonical(sink, token);
    rule = rule < 0 ? ps_dictionary_find(&sink->mapped_labels, *label) : rule;
    if (rule >= 0)
        *label = canonical(sink, ps_text_span(sink->label_replacements.items[rule]));
    else if (cell->kind != PS_CELL_STRING && ps_sink_is_missing(sink, token, true) &&
             ps_dictionary_find(classes, token) < 0)
        label->size = 0;
    return ps_buffer_check(&sink->name, sink->err);
}

/* Reading a label costs as much as a dozen other cells, and most columns have few labels. These two
 * keep the tokens that have been read, and return a token's number among them, or -1. */
static int64_t find_cached(const struct ps_dictionary *tokens, const struct ps_cell *cell)
{
    return cell->kind == PS_CELL_TOKEN ? ps_dictionary_find(tokens, cell->bytes) : -1;
}

static int64_t cache(struct ps_sink *sink, struct ps_dictionary *tokens, const struct ps_cell *cell)
{
    if (cell->kind != PS_CELL_TOKEN || tokens->count == CACHED_TOKENS_MAX ||
        cell->bytes.size > PS_NAME_SIZE_MAX)
        return -1;
    int64_t number = ps_dictionary_add(tokens, cell->bytes, sink->err);
    sink->is_out_of_memory |= number < 0;
    return number;
}

int ps_labels_collect(struct ps_sink *sink, struct ps_column *column)
{
    struct ps_dictionary *labels = &column->stats.labels;
    struct ps_span label;
    if (sink->import->classes || column->class_count ||
        find_cached(&column->stats.label_tokens, &column->cell) >= 0)
        return 0;
    if (read_label(sink, &column->cell, &(struct ps_dictionary){0}, &label) < 0)
        return -1;
    /* True and true are one class, under the spelling that came first. */
    bool boolean;
    if (ps_id_to_boolean(label, &boolean)) {
        ps_sink_keep_first(sink, &column->stats.boolean_labels[boolean], (const char *)label.data);
        label = ps_text_span(column->stats.boolean_labels[boolean]);
    }
    if (label.size > 0 && ps_dictionary_add(labels, label, sink->err) < 0)
        return -1;
    if (labels->count > NAMED_CLASSES_MAX || labels->bytes.size > NAMES_SIZE_MAX)
        return ps_fail_usage(sink->err,
                             "the label is over the limit of %d classes or 64 MiB of names; "
                             "use --target for regression, or --classes N for numbers",
                             NAMED_CLASSES_MAX);
    cache(sink, &column->stats.label_tokens, &column->cell);
    return 0;
}

bool ps_labels_may_merge(const struct ps_dictionary *labels, const struct ps_dictionary *more)
{
    return labels->count + more->count <= NAMED_CLASSES_MAX &&
           labels->bytes.size + more->bytes.size <= NAMES_SIZE_MAX;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_numerals(const void *a, const void *b)
{
    double x = strtod(*(const char *const *)a, NULL), y = strtod(*(const char *const *)b, NULL);
    if (x == y)
        return compare_names(a, b);
    return x < y ? -1 : 1;
}

/* Folds the case of a name and removes a final full stop. The result is in sink->folded. */
static struct ps_span fold_name(struct ps_sink *sink, struct ps_span name)
{
    if (name.size > 1 && name.data[name.size - 1] == '.')
        name.size--;
    return ps_string_normalise(&sink->folded, name, true);
}

static int warn_of_near_duplicates(struct ps_sink *sink, const struct ps_field *field)
{
    struct ps_dictionary folded_names = {0};
    int64_t first = 0;
    for (size_t i = 0; i < field->class_count; i++) {
        first = ps_dictionary_add(&folded_names,
                                  fold_name(sink, ps_text_span(field->class_names[i])), sink->err);
        if (first >= 0 && first < (int64_t)i)
            ps_log_printf(sink->log, PS_LOG_WARNING,
                          "`%s` and `%s` are two classes of `%s`; --map-label makes them one",
                          field->class_names[first], field->class_names[i], field->name);
        if (first != (int64_t)i)
            break;
    }
    ps_dictionary_free(&folded_names);
    return first < 0 ? -1 : 0;
}

static int name_classes(struct ps_sink *sink, const struct ps_dictionary *labels, bool are_numerals,
                        struct ps_field *field)
{
    const char **names = ps_arena_allocate(&sink->arena, labels->count, sizeof *names, sink->err);
    if (!names)
        return -1;
    for (size_t i = 0; i < labels->count; i++)
        names[i] = (const char *)ps_dictionary_key(labels, i).data;
    qsort(names, labels->count, sizeof *names, are_numerals ? compare_numerals : compare_names);
    field->class_names = names;
    field->class_count = labels->count;
    return warn_of_near_duplicates(sink, field);
}

/* False is class 0 in any letter case. Beside the labels 0 and 1, false and true mean 0 and 1. */
static bool define_boolean_classes(const struct ps_column_stats *stats, struct ps_field *field)
{
    int name_count = (stats->boolean_labels[0] != NULL) + (stats->boolean_labels[1] != NULL);
    int number_count = (ps_dictionary_find(&stats->labels, ps_text_span("0")) >= 0) +
                       (ps_dictionary_find(&stats->labels, ps_text_span("1")) >= 0);
    if (name_count == 0 || stats->labels.count < 2 ||
        (size_t)name_count + (size_t)number_count < stats->labels.count)
        return false;
    field->class_count = 2;
    field->class_names = number_count > 0 ? NULL : (const char **)stats->boolean_labels;
    return true;
}

/* The only label that is a word, beside several numbers; or NULL. It is more likely a row of units
 * or a note than a class, and would make a binary label one of three classes. */
static const char *find_stray_word(const struct ps_dictionary *labels)
{
    const char *word = NULL;
    for (size_t i = 0; labels->count > 2 && i < labels->count; i++) {
        struct ps_span label = ps_dictionary_key(labels, i);
        if (ps_number_parse_plain(label, &(struct ps_number){0}))
            continue;
        if (word || (label.data[0] >= '0' && label.data[0] <= '9')) /* such as 3+ */
            return NULL;
        word = (const char *)label.data;
    }
    return word;
}

static int define_observed_classes(struct ps_sink *sink, const struct ps_column *column,
                                   struct ps_field *field)
{
    if (define_boolean_classes(&column->stats, field))
        return 0;
    const struct ps_dictionary *labels = &column->stats.labels;
    const char *continuous_example = NULL, *highest = NULL;
    bool are_numerals = true, are_counts = true;
    for (size_t i = 0; i < labels->count; i++) {
        struct ps_span label = ps_dictionary_key(labels, i);
        struct ps_number number;
        int64_t count = 0;
        are_numerals &=
            ps_number_parse_plain(label, &number) || ps_number_parse(label, PS_MARK_COMMA, &number);
        are_counts &= ps_number_parse_count(label, &count);
        if (!continuous_example && number.kind == PS_NUMBER_FLOAT)
            continuous_example = (const char *)label.data;
        if ((size_t)count >= field->class_count) {
            field->class_count = (size_t)count + 1;
            highest = (const char *)label.data;
        }
    }
    if (labels->count == 0)
        return ps_fail_usage(sink->err,
                             "the label `%s` has no values; leave it out with --drop '%s'",
                             column->source, column->source);
    if (are_counts && field->class_count > PS_MAX(PLAUSIBLE_NUMBER_MAX, 4 * labels->count))
        continuous_example = highest;
    if (are_numerals && continuous_example)
        return ps_fail_usage(
            sink->err,
            "the label `%s` has values such as %s, which is not a class index; "
            "for regression use --target '%s', or else list the classes with --classes",
            column->source, continuous_example, column->source);
    const char *word = are_numerals ? NULL : find_stray_word(labels);
    if (word)
        return ps_fail_usage(
            sink->err,
            "the label `%s` has numbers and the one word `%s`; list the classes with "
            "--classes, and add --skip-bad if that word is none of them",
            column->source, word);
    return are_counts ? 0 : name_classes(sink, labels, are_numerals, field);
}

int ps_labels_define_classes(struct ps_sink *sink, const struct ps_column *column,
                             struct ps_field *field)
{
    uint64_t count;
    field->dtype = PS_I32;
    field->class_count = column->class_count;
    field->class_names = column->class_names;
    if (!sink->import->classes || column->is_second_label)
        return column->class_count ? 0 : define_observed_classes(sink, column, field);
    if (ps_text_to_u64(sink->import->classes, &count)) {
        field->class_names = count == field->class_count ? field->class_names : NULL;
        field->class_count = count;
    } else {
        field->class_names = sink->classes.items;
        field->class_count = sink->classes.count;
    }
    if (field->class_count == 0 || field->class_count > PS_CLASSES_MAX)
        return ps_fail_usage(sink->err, "--classes: expected 1 to %d classes", PS_CLASSES_MAX);
    /* Where class names are numerals, a later --like cannot tell whether a label is a name or an
     * index, so the schema records which it was. */
    bool has_numerals = false;
    for (size_t i = 0; field->class_names && i < sink->classes.count; i++)
        has_numerals |=
            ps_number_parse_plain(ps_text_span(sink->classes.items[i]), &(struct ps_number){0});
    if (has_numerals && column->has_class_indices && !column->class_count)
        ps_sink_store_option(sink, "labels", "positions");
    return 0;
}

static int index_classes(struct ps_sink *sink, const struct ps_field *field,
                         struct ps_field_mapping *mapping)
{
    for (size_t i = 0; i < field->class_count; i++) {
        struct ps_span name = canonical(sink, ps_text_span(field->class_names[i]));
        bool boolean;
        if (ps_id_to_boolean(name, &boolean))
            mapping->boolean_classes[boolean] = i + 1;
        mapping->has_numeral_classes |= ps_number_parse_plain(name, &(struct ps_number){0});
        int64_t number = ps_dictionary_add(&mapping->classes, name, sink->err);
        if (number < 0)
            return -1;
        if (number != (int64_t)i)
            return ps_fail_usage(sink->err, "two classes are named `%s`", field->class_names[i]);
    }
    return 0;
}

static int fail_unknown(struct ps_sink *sink, const struct ps_field *field, struct ps_span label)
{
    ps_error_set(sink->err, PS_ERROR_FAILED, "the class `%s` is unknown; the classes are ",
                 ps_string_quote(label).text);
    if (!field->class_names)
        ps_error_append(sink->err, "the numbers 0 to %zu", field->class_count - 1);
    struct ps_short_string wanted = ps_string_quote(fold_name(sink, label));
    const char *near = "CLASS";
    for (size_t i = 0; field->class_names && i < PS_MIN(field->class_count, 1000); i++) {
        const char *name = field->class_names[i];
        if (i < CLASSES_SHOWN)
            ps_error_append(sink->err, "%s`%.60s`", i ? ", " : "", name);
        else if (i == CLASSES_SHOWN)
            ps_error_append(sink->err, ", ...");
        near = ps_string_is(fold_name(sink, ps_text_span(name)), wanted.text) ? name : near;
    }
    ps_error_append(sink->err, "; use --map-label '%s=%s', or --drop '%s' for data without labels",
                    ps_string_quote(label).text, near, field->name);
    return -1;
}

static bool is_mapped(const struct ps_sink *sink, const char *label)
{
    return ps_dictionary_find(&sink->mapped_labels, ps_text_span(label)) >= 0;
}

/* CIFAR has both indices and class names, and --map-label takes either. Under --like the names
 * decide, as the reference schema may order them differently. */
static struct ps_cell cell_to_read(const struct ps_sink *sink, const struct ps_field *field,
                                   const struct ps_column *column)
{
    const struct ps_cell *cell = &column->cell;
    if (!column->class_names || cell->bytes.data[0] >= column->class_count)
        return *cell;
    const char *name = column->class_names[cell->bytes.data[0]];
    struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, 0);
    bool takes_name = !is_mapped(sink, ps_number_text(&number).text) &&
                      (is_mapped(sink, name) || (sink->import->like && field->class_names));
    return takes_name ? ps_cell_of_bytes(PS_CELL_STRING, ps_text_span(name)) : *cell;
}

/* For a label that names no class. Returns the class of a boolean label, or -1. */
static int64_t class_of_boolean(const struct ps_field *field,
                                const struct ps_field_mapping *mapping, const struct ps_cell *cell,
                                struct ps_span label)
{
    bool boolean = ps_string_is(label, "1");
    bool is_number = cell->is_boolean && (boolean || ps_string_is(label, "0"));
    if (!is_number && !ps_id_to_boolean(label, &boolean))
        return -1;
    return field->class_names ? (int64_t)mapping->boolean_classes[boolean] - 1 : boolean;
}

static int find_class(struct ps_sink *sink, const struct ps_field *field,
                      struct ps_field_mapping *mapping, int32_t *found)
{
    struct ps_cell cell = cell_to_read(sink, field, mapping->columns[0]);
    struct ps_span label;
    if ((field->class_names && mapping->classes.count == 0 &&
         index_classes(sink, field, mapping) < 0) ||
        read_label(sink, &cell, &mapping->classes, &label) < 0)
        return -1;
    /* --map-label may have turned an index into a name. */
    bool is_index = cell.kind == PS_CELL_NUMBERS && mapping->columns[0]->has_class_indices &&
                    ps_number_parse_plain(label, &(struct ps_number){0});
    int64_t class = is_index ? -1 : ps_dictionary_find(&mapping->classes, label);
    if (class < 0 && label.size == 0 && cell.kind == PS_CELL_TOKEN && cell.bytes.size > 0)
        return ps_fail(sink->err,
                       "the label `%s` is missing, or spelled so; with `--missing ,` a label "
                       "such as NA is a class",
                       field->name);
    if (class < 0 && label.size == 0)
        return ps_fail(sink->err, "the label `%s` is missing", field->name);
    if (class < 0)
        class = class_of_boolean(field, mapping, &cell, label);
    /* One CSV file's 0 and 1 need not mean what another file called no and yes. */
    bool takes_numbers =
        is_index || !field->class_names ||
        (!mapping->has_numeral_classes && (cell.kind == PS_CELL_NUMBERS || !sink->import->like));
    if (class < 0) {
        struct ps_number number;
        if (!takes_numbers || !ps_number_parse_plain(label, &number) || !number.is_exact)
            return fail_unknown(sink, field, label);
        class = number.i64;
    }
    *found = (int32_t) class;
    return ps_label_check(field, class, sink->err);
}

int ps_labels_encode(struct ps_sink *sink, const struct ps_field *field,
                     struct ps_field_mapping *mapping)
{
    struct ps_field_scratch *scratch = &mapping->scratch;
    const struct ps_cell *cell = &mapping->columns[0]->cell;
    int64_t number = find_cached(&scratch->label_tokens, cell);
    int32_t class = 0;
    if (number >= 0)
        class = ((const int32_t *)scratch->label_classes.data)[number];
    else if (find_class(sink, field, mapping, &class) < 0)
        return -1;
    else if (cache(sink, &scratch->label_tokens, cell) >= 0)
        ps_put_bytes(&scratch->label_classes, &class, sizeof class);
    ps_put_bytes_fast(&scratch->value, &class, sizeof class);
    sink->is_out_of_memory |= scratch->label_classes.failed;
    return sink->is_out_of_memory ? ps_fail(sink->err, "out of memory") : 0;
}
