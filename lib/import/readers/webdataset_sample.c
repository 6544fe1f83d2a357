#include "import/readers/webdataset_sample.h"

#include "import/source.h"

#include <ctype.h>

/* Enough to show an archive that is not sorted, whose later parts are still looked up. */
enum { SEEN_MAX = 1 << 16 };

static const char *name_of(const struct ps_webdataset_sample *sample)
{
    return (const char *)sample->name.data;
}

/* An option or --like that takes or drops a dotted column shows that it is meant as one. */
static bool is_ambiguous(const struct ps_intake *sink, const struct ps_column *column)
{
    const struct ps_import *options = sink->import;
    if (!strchr(column->source, '.') || column->is_dropped || options->fields ||
        column->role != PS_FIELD_FEATURE || column->name != column->source)
        return false;
    return !options->like || ps_schema_find(options->like, column->source) < 0;
}

struct composition {
    bool has_plain_name; /* a file with one dot, or with a second that is meant */
    bool has_label;
};

static struct composition composition_of(const struct ps_webdataset_sample *sample,
                                         const struct ps_intake *sink)
{
    struct composition composition = {0};
    for (size_t i = 0; i < sample->part_count; i++) {
        const struct ps_column *column = sample->parts[i].column;
        composition.has_plain_name |= !is_ambiguous(sink, column) && !column->is_dropped;
        composition.has_label |= column->role != PS_FIELD_FEATURE;
    }
    return composition;
}

/* A note such as a.source.txt may be missing, beside a.jpg. */
static bool must_be_in_all(const struct ps_intake *sink, const struct ps_column *column,
                           struct composition composition)
{
    return is_ambiguous(sink, column) &&
           (!composition.has_plain_name ||
            ps_filename_has_extension(column->source, "jpg jpeg png cls"));
}

/* As in cat.1.jpg, cat.2.jpg; or in a label that nothing makes the label. */
static bool is_wrong_by_itself(const struct ps_intake *sink, const struct ps_column *column,
                               struct composition composition)
{
    if (!is_ambiguous(sink, column))
        return false;
    if (!composition.has_plain_name && isdigit((unsigned char)column->source[0]))
        return true;
    return !composition.has_label && !sink->import->like &&
           ps_filename_has_extension(column->source, "cls");
}

/* `other` is a sample that lacks the column, or NULL. */
static int fail_with_dot(const char *sample_name, const struct ps_column *column, const char *other,
                         struct ps_error *err)
{
    const char *base = ps_path_base(sample_name), *colon = strrchr(base, ':');
    const char *key = colon && colon[1] == ' ' ? colon + 2 : base; /* after "archive.tar: " */
    ps_error_set(err, PS_ERROR_FAILED,
                 "the name %s.%s has a second dot, and a sample's key ends at the first, so it "
                 "gives the column `%s`",
                 key, column->source, column->source);
    if (other)
        ps_error_append(err, ", which %s lacks", other);
    ps_error_append(err, "; rename the file, or say with --fields, --label or --drop that this "
                         "column is meant");
    return -1;
}

static bool has_column(const struct ps_webdataset_sample *sample, const struct ps_column *column)
{
    for (size_t i = 0; i < sample->part_count; i++)
        if (sample->parts[i].column == column)
            return true;
    return false;
}

static int adopt_as_first(struct ps_webdataset_sample *sample, struct ps_intake *sink,
                          struct composition composition, struct ps_error *err)
{
    struct ps_webdataset_names *names = &sample->names;
    for (size_t i = 0; i < sample->part_count; i++) {
        struct ps_column *column = sample->parts[i].column;
        if (ps_dictionary_add(&names->first_columns, ps_text_span(column->source), err) < 0)
            return -1;
        if (!must_be_in_all(sink, column, composition))
            continue;
        struct ps_column **slot =
            ps_arena_push(&sink->arena, &names->required, &names->required_count,
                          sizeof(struct ps_column *), err);
        if (!slot)
            return -1;
        *slot = column;
    }
    names->first_name = ps_arena_print(&sink->arena, err, "%s", name_of(sample));
    return names->first_name ? 0 : -1;
}

static bool is_in_first(const struct ps_webdataset_names *names, const struct ps_column *column)
{
    return ps_dictionary_find(&names->first_columns, ps_text_span(column->source)) >= 0;
}

static int check_own_files(struct ps_webdataset_sample *sample, struct ps_intake *sink,
                           struct composition composition, struct ps_error *err)
{
    const struct ps_webdataset_names *names = &sample->names;
    for (size_t i = 0; i < sample->part_count; i++) {
        const struct ps_column *column = sample->parts[i].column;
        if (names->first_name && must_be_in_all(sink, column, composition) &&
            !is_in_first(names, column))
            return fail_with_dot(name_of(sample), column, names->first_name, err);
        if (is_wrong_by_itself(sink, column, composition))
            return fail_with_dot(name_of(sample), column, NULL, err);
    }
    return 0;
}

int ps_webdataset_check_dots(struct ps_webdataset_sample *sample, struct ps_intake *sink,
                             struct ps_error *err)
{
    struct ps_webdataset_names *names = &sample->names;
    struct composition composition = composition_of(sample, sink);
    if (check_own_files(sample, sink, composition, err) < 0) {
        /* If --skip-bad leaves the sample out, its columns go with it. */
        for (size_t i = 0; i < sample->part_count; i++) {
            struct ps_column *column = sample->parts[i].column;
            column->is_tentative |= is_ambiguous(sink, column) && !is_in_first(names, column);
        }
        return -1;
    }
    if (!names->first_name)
        return adopt_as_first(sample, sink, composition, err);
    for (size_t i = 0; i < names->required_count; i++) {
        if (has_column(sample, names->required[i]))
            continue;
        sink->place.name = names->first_name;
        return fail_with_dot(names->first_name, names->required[i], name_of(sample), err);
    }
    return 0;
}

static struct ps_span file_name_of(struct ps_webdataset_sample *sample, size_t part)
{
    struct ps_buffer *name = &sample->names.file_name;
    name->size = 0;
    const char *column = sample->parts[part].column->source;
    ps_put_bytes(name, name_of(sample), strlen(name_of(sample)));
    ps_put_u8(name, '.');
    ps_put_bytes(name, column, strlen(column));
    return ps_buffer_span(name);
}

/* Archives in a row may well use a key again, but then for the same columns. */
int ps_webdataset_check_adjacent(struct ps_webdataset_sample *sample, struct ps_error *err)
{
    struct ps_dictionary *seen = &sample->names.seen;
    struct ps_span name = ps_text_span(name_of(sample));
    if (ps_dictionary_find(seen, name) >= 0) {
        for (size_t i = 0; i < sample->part_count; i++)
            if (ps_dictionary_find(seen, file_name_of(sample, i)) >= 0)
                return 0;
        if (ps_buffer_check(&sample->names.file_name, err) < 0)
            return -1;
        return ps_fail(err,
                       "%s: the sample's files are not next to each other; pack them with tar "
                       "--sort=name",
                       name_of(sample));
    }
    if (seen->count >= SEEN_MAX)
        return 0;
    for (size_t i = 0; i < sample->part_count; i++)
        if (ps_dictionary_add(seen, file_name_of(sample, i), err) < 0)
            return -1;
    if (ps_dictionary_add(seen, name, err) < 0)
        return -1;
    return ps_buffer_check(&sample->names.file_name, err);
}

void ps_sample_names_free(struct ps_webdataset_names *names)
{
    ps_dictionary_free(&names->first_columns);
    ps_dictionary_free(&names->seen);
    ps_buffer_free(&names->file_name);
}
