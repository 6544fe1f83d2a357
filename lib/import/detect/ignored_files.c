#include "import/detect/ignored_files.h"

#include "import/detect/data_split.h"
#include "import/detect/file_format.h"

#include <ctype.h>

#define REMEDY "name the files to import, or choose their format with --format"

enum { RECORD_LINES_MIN = 3 };

/* A pattern is a part of a name in lower case, with one # for each run of digits: Day-12 gives
 * day-#. */
static int add_pattern(struct ps_ignored *s, struct ps_ignored_patterns *side, struct ps_span part,
                       const char *name)
{
    uint8_t pattern[256];
    struct ps_span key = {pattern, 0};
    for (size_t i = 0; i < part.size && key.size < sizeof pattern; i++) {
        if (!isdigit(part.data[i]))
            pattern[key.size++] = (uint8_t)tolower(part.data[i]);
        else if (i == 0 || !isdigit(part.data[i - 1]))
            pattern[key.size++] = '#';
    }
    int64_t number = ps_dictionary_add(&side->patterns, key, s->sink->err);
    if (number < (int64_t)side->names.count)
        return number < 0 ? -1 : 0;
    const char *copy = ps_arena_print(&s->sink->arena, s->sink->err, "%s", name);
    if (!copy || ps_texts_add(&side->names, &s->sink->arena, copy, s->sink->err) < 0)
        return -1;
    int64_t imported = ps_dictionary_find(&s->imported.patterns, key);
    int64_t ignored = ps_dictionary_find(&s->ignored.patterns, key);
    if (imported < 0 || ignored < 0)
        return 0;
    return ps_fail_usage(s->sink->err,
                         "%s is named like %s, but is damaged or not recognised as the same "
                         "format; name the files to import",
                         s->ignored.names.items[ignored], s->imported.names.items[imported]);
}

/* Only a numbered stem makes a series: data.txt may well describe data.csv. Under --format, another
 * extension is another format. An extension keeps its dot, so that it equals no stem. */
static int add_patterns(struct ps_ignored *s, struct ps_ignored_patterns *side,
                        const struct ps_walk_entry *entry, bool adds_extension)
{
    const char *name = entry->stream->name, *base = entry->base, *dot = strrchr(base, '.');
    struct ps_span stem = ps_string_between(base, strchrnul(base, '.'));
    bool is_series = strcspn(base, "0123456789") < stem.size && !(s->sink->import->format && dot);
    if (is_series && add_pattern(s, side, stem, name) < 0)
        return -1;
    return adds_extension && dot ? add_pattern(s, side, ps_text_span(dot), name) : 0;
}

/* The files beside an image, or within a sample, are named after it and hold no further record. */
static bool has_series(enum ps_import_format format)
{
    return ps_formats[format].family != PS_IMPORT_IMAGES && format != PS_IMPORT_WEBDATASET;
}

int ps_ignored_note_imported(struct ps_ignored *s, const struct ps_walk_entry *entry)
{
    s->imported_count++;
    return has_series(s->format) ? add_patterns(s, &s->imported, entry, true) : 0;
}

static bool is_named_as_format(const struct ps_ignored *s, const char *base)
{
    const char *extensions = ps_formats[s->format].extensions;
    return extensions && ps_filename_has_extension(base, extensions);
}

static int check_known_format(struct ps_ignored *s, const struct ps_walk_entry *entry, int kind)
{
    const char *name = entry->stream->name;
    if (s->sink->import->format && !is_named_as_format(s, entry->base))
        return 0;
    if (kind == PS_IMPORT_IMAGES && !s->sink->import->format) {
        s->image_count++;
        ps_sink_keep_first(s->sink, &s->image_example, name);
        return 0;
    }
    /* A caption or a bounding box may look like CSV. */
    if (ps_formats[s->format].family == PS_IMPORT_IMAGES && ps_formats[kind].read_text &&
        !ps_filename_is_data(entry->base))
        return 0;
    bool is_table = s->format == PS_IMPORT_IMAGES && kind == PS_IMPORT_CSV;
    return ps_fail_usage(s->sink->err, "%s is %s, and the other files are %s%s; " REMEDY, name,
                         ps_formats[kind].name, ps_formats[s->format].name,
                         is_table ? ", which it does not label" : "");
}

/* Prose has few lines with a digit, and records in any layout have few without one. */
static bool looks_like_records(struct ps_span head)
{
    size_t line_count = 0, digit_line_count = 0;
    bool is_filled = false, has_digit = false;
    for (size_t i = 0; i < head.size; i++) {
        is_filled |= head.data[i] > ' ';
        has_digit |= isdigit(head.data[i]) != 0;
        if (head.data[i] != '\n')
            continue;
        line_count += is_filled;
        digit_line_count += has_digit;
        is_filled = has_digit = false;
    }
    return digit_line_count >= RECORD_LINES_MIN && 4 * digit_line_count >= 3 * line_count;
}

static int check_unknown_format(struct ps_ignored *s, const struct ps_walk_entry *entry, int kind)
{
    const char *name = entry->stream->name, *base = entry->base;
    const char *advice = ps_detect_unsupported(entry->stream->ahead);
    if (is_named_as_format(s, base) && !advice)
        return ps_fail(s->sink->err, "%s is damaged, or is not valid %s", name,
                       ps_formats[s->format].name);
    if (advice && (!s->sink->import->format || is_named_as_format(s, base)))
        return ps_fail_usage(s->sink->err, "%s is %s; to leave it out, " REMEDY, name, advice);
    bool is_metadata = kind != PS_FILE_KIND_BINARY && ps_filename_is_metadata(base);
    bool may_hold_records =
        kind == PS_FILE_KIND_BINARY || ps_filename_is_data(base) ||
        (has_series(s->format) && !is_metadata &&
         (ps_filename_has_extension(base, "json xml") || looks_like_records(entry->stream->ahead)));
    if (may_hold_records && !s->sink->import->format)
        return ps_fail_usage(s->sink->err,
                             "%s may hold records, but is in no known format or damaged; to leave "
                             "it out, " REMEDY,
                             name);
    return add_patterns(s, &s->ignored, entry, !is_metadata);
}

int ps_ignored_add(struct ps_ignored *s, const struct ps_walk_entry *entry, int kind)
{
    const char *name = entry->stream->name, *base = entry->base;
    s->count++;
    ps_sink_keep_first(s->sink, &s->example, name);
    bool is_of_other_split = ps_data_split_excludes(s->sink->import, entry->path);
    if (is_of_other_split || kind == PS_FILE_KIND_CLASS_NAMES || ps_filename_is_document(base))
        return 0;
    if (kind > 0)
        return check_known_format(s, entry, kind);
    if (ps_filename_is_archive(base) && !ps_detect_unsupported(entry->stream->ahead))
        return ps_fail(s->sink->err,
                       "%s is truncated or damaged, or its compression is not supported", name);
    if (entry->stream->ahead.size == 0)
        return 0;
    /* People keep their shards beside the data that those were made of. */
    if (ps_filename_has_extension(base, "shard ckpt"))
        return add_patterns(s, &s->ignored, entry, false);
    return check_unknown_format(s, entry, kind);
}

void ps_ignored_start_pass(struct ps_ignored *s, enum ps_import_format format)
{
    s->format = format;
    s->count = s->imported_count = s->image_count = 0;
}

/* A few images beside the data are plots of it. */
int ps_ignored_end_pass(const struct ps_ignored *s)
{
    if (s->image_count == 0 || s->image_count < s->imported_count)
        return 0;
    return ps_fail_usage(s->sink->err,
                         "there are %zu images, such as %s, beside %zu files in another "
                         "format; " REMEDY,
                         s->image_count, s->image_example, s->imported_count);
}

void ps_ignored_free(struct ps_ignored *s)
{
    ps_dictionary_free(&s->imported.patterns);
    ps_dictionary_free(&s->ignored.patterns);
}
