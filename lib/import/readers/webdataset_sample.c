#include "import/readers/webdataset_sample.h"

#include "import/input/file_name.h"

#include <ctype.h>
#include <stdlib.h>

/* Enough names to expose an unsorted archive. Later samples are still looked up among them. */
enum { SEEN_MAX = 1 << 16 };

size_t ps_webdataset_key_size(const char *path)
{
    const char *base = ps_path_base(path);
    return (size_t)(base - path) + strcspn(base, ".");
}

static const char *name_of(const struct ps_webdataset_sample *sample)
{
    return (const char *)sample->name.data;
}

/* Whether a column has a dot that may belong to the key. An option or --like that takes or drops
 * the column shows that the dot is intended. */
static bool is_ambiguous(const struct ps_sink *sink, const struct ps_column *column)
{
    const struct ps_import *options = sink->import;
    if (!strchr(column->source, '.') || column->is_dropped || options->fields ||
        column->role != PS_FIELD_FEATURE || column->name != column->source)
        return false;
    return !options->like || ps_schema_find(options->like, column->source) < 0;
}

/* Beside a.jpg, a note such as a.source.txt may be missing from other samples. */
static bool must_be_in_all(const struct ps_column *column, bool has_plain_name)
{
    return !has_plain_name || ps_filename_has_extension(column->source, "jpg jpeg png webp cls");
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

/* A plain name is that of a file with one dot, or with an intended second dot. */
static int check_own_files(const struct ps_webdataset_sample *sample, const struct ps_sink *sink,
                           bool has_plain_name, bool has_label)
{
    for (size_t i = 0; i < sample->part_count; i++) {
        const struct ps_column *column = sample->parts[i].column;
        if (!is_ambiguous(sink, column))
            continue;
        if (sample->first_name && must_be_in_all(column, has_plain_name) &&
            !column->is_in_first_sample)
            return fail_with_dot(name_of(sample), column, sample->first_name, sink->err);
        bool is_numbered = !has_plain_name && isdigit((uint8_t)*column->source); /* cat.1.jpg */
        bool is_lost_label = !has_label && ps_filename_has_extension(column->source, "cls");
        if (is_numbered || (is_lost_label && !sink->import->like))
            return fail_with_dot(name_of(sample), column, NULL, sink->err);
    }
    return 0;
}

int ps_webdataset_check_dots(struct ps_webdataset_sample *sample, struct ps_sink *sink)
{
    bool has_plain_name = false, has_label = false;
    for (size_t i = 0; i < sample->part_count; i++) {
        const struct ps_column *column = sample->parts[i].column;
        has_plain_name |= !is_ambiguous(sink, column) && !column->is_dropped;
        has_label |= column->role != PS_FIELD_FEATURE;
    }
    if (check_own_files(sample, sink, has_plain_name, has_label) < 0) {
        /* If --skip-bad leaves the sample out, its columns go with it. */
        for (size_t i = 0; i < sample->part_count; i++) {
            struct ps_column *column = sample->parts[i].column;
            column->is_tentative |= is_ambiguous(sink, column) && !column->is_in_first_sample;
        }
        return -1;
    }
    for (size_t i = 0; i < sample->required_count; i++) {
        if (has_column(sample, sample->required[i]))
            continue;
        sink->place.name = sample->first_name;
        return fail_with_dot(sample->first_name, sample->required[i], name_of(sample), sink->err);
    }
    /* The first valid sample sets the columns that the others must have. */
    for (size_t i = 0; !sample->first_name && i < sample->part_count; i++) {
        struct ps_column *column = sample->parts[i].column;
        column->is_in_first_sample = true;
        if (is_ambiguous(sink, column) && must_be_in_all(column, has_plain_name) &&
            ps_columns_push(sink, &sample->required, &sample->required_count, column) < 0)
            return -1;
    }
    ps_sink_keep_first(sink, &sample->first_name, name_of(sample));
    return 0;
}

/* The result is in `name`. */
static struct ps_span file_name_of(const struct ps_webdataset_sample *sample, size_t part,
                                   struct ps_buffer *name)
{
    name->size = 0;
    const char *column = sample->parts[part].column->source;
    ps_put_bytes(name, name_of(sample), strlen(name_of(sample)));
    ps_put_u8(name, '.');
    ps_put_bytes(name, column, strlen(column));
    return ps_buffer_span(name);
}

/* Consecutive archives may well use a key again, but then for the same columns. */
int ps_webdataset_check_adjacent(struct ps_webdataset_sample *sample, struct ps_sink *sink)
{
    struct ps_dictionary *seen = &sample->seen;
    struct ps_span name = ps_text_span(name_of(sample));
    if (ps_dictionary_find(seen, name) >= 0) {
        for (size_t i = 0; i < sample->part_count; i++)
            if (ps_dictionary_find(seen, file_name_of(sample, i, &sink->name)) >= 0)
                return 0;
        return ps_fail(sink->err,
                       "%s: the sample's files are not next to each other; pack them with tar "
                       "--sort=name",
                       name_of(sample));
    }
    if (seen->count >= SEEN_MAX)
        return 0;
    for (size_t i = 0; i < sample->part_count; i++)
        if (ps_dictionary_add(seen, file_name_of(sample, i, &sink->name), sink->err) < 0)
            return -1;
    return ps_dictionary_add(seen, name, sink->err) < 0 ? -1 : 0;
}

void ps_webdataset_sample_free(struct ps_webdataset_sample *sample)
{
    ps_buffer_free(&sample->key);
    ps_buffer_free(&sample->name);
    ps_buffer_free(&sample->bytes);
    ps_dictionary_free(&sample->seen);
    free(sample->parts);
}
