#include "import/detect/ignored_files.h"

#include "import/detect/data_split.h"
#include "import/detect/file_format.h"

#include <ctype.h>

#define REMEDY "name the files to import, or choose their format with --format"

enum { RECORD_LINES_MIN = 3 };

struct pattern {
    char text[256];
    size_t size;
};

/* In lower case, and with one # for each run of digits: Day-12 gives day-#. */
static struct pattern pattern_of(const char *text, size_t size)
{
    struct pattern pattern = {0};
    for (size_t i = 0; i < size && pattern.size < sizeof pattern.text; i++) {
        unsigned char letter = (unsigned char)text[i];
        if (!isdigit(letter))
            pattern.text[pattern.size++] = (char)tolower(letter);
        else if (i == 0 || !isdigit((unsigned char)text[i - 1]))
            pattern.text[pattern.size++] = '#';
    }
    return pattern;
}

/* The pattern starts with the dot, so that it equals no stem's pattern. */
static struct pattern extension_pattern(const char *base)
{
    const char *dot = strrchr(base, '.');
    return dot ? pattern_of(dot, strlen(dot)) : (struct pattern){0};
}

/* Only a numbered stem makes a series: data.txt may well describe data.csv. Under --format,
 * another extension is another format. */
static struct pattern stem_pattern(const struct ps_ignored *s, const char *base)
{
    size_t size = strcspn(base, ".");
    bool is_numbered = strcspn(base, "0123456789") < size;
    if (!is_numbered || (s->import->format && base[size]))
        return (struct pattern){0};
    return pattern_of(base, size);
}

static int add_pattern(struct ps_ignored *s, struct pattern pattern, const char *name,
                       bool is_imported, struct ps_error *err)
{
    if (pattern.size == 0)
        return 0;
    struct ps_span key = {(const uint8_t *)pattern.text, pattern.size};
    struct ps_texts *names = is_imported ? &s->imported_names : &s->ignored_names;
    struct ps_dictionary *patterns = is_imported ? &s->imported_patterns : &s->ignored_patterns;
    int64_t number = ps_dictionary_add(patterns, key, err);
    if (number < (int64_t)names->count)
        return number < 0 ? -1 : 0;
    const char *copy = ps_arena_print(&s->arena, err, "%s", name);
    if (!copy || ps_texts_add(names, &s->arena, copy, err) < 0)
        return -1;
    int64_t imported = ps_dictionary_find(&s->imported_patterns, key);
    int64_t ignored = ps_dictionary_find(&s->ignored_patterns, key);
    if (imported < 0 || ignored < 0)
        return 0;
    return ps_fail_usage(err,
                         "%s is named like %s, but is damaged or not recognised as the same "
                         "format; name the files to import",
                         s->ignored_names.items[ignored], s->imported_names.items[imported]);
}

/* The files beside an image, or within a sample, are named after it and hold no further record. */
static bool has_series(enum ps_import_format format)
{
    return format != PS_IMPORT_IMAGES && format != PS_IMPORT_WEBDATASET;
}

int ps_ignored_note_imported(struct ps_ignored *s, const struct ps_walk_entry *entry,
                             enum ps_import_format format, struct ps_error *err)
{
    s->imported_count++;
    if (!has_series(format))
        return 0;
    const char *name = entry->stream->name;
    if (add_pattern(s, stem_pattern(s, entry->base), name, true, err) < 0)
        return -1;
    return add_pattern(s, extension_pattern(entry->base), name, true, err);
}

static bool is_named_as(const char *base, enum ps_import_format format)
{
    const char *extensions = ps_formats[format].extensions;
    return extensions && ps_filename_has_extension(base, extensions);
}

static int check_known_format(struct ps_ignored *s, const struct ps_walk_entry *entry, int kind,
                              enum ps_import_format format, struct ps_error *err)
{
    const char *name = entry->stream->name;
    if (s->import->format && !is_named_as(entry->base, format))
        return 0;
    if (kind == PS_IMPORT_IMAGES && !s->import->format) {
        s->image_count++;
        return ps_string_keep_first(&s->image_example, &s->arena, name, err);
    }
    /* A caption or a bounding box may look like CSV. */
    if (format == PS_IMPORT_IMAGES && ps_formats[kind].read_text &&
        !ps_filename_is_data(entry->base))
        return 0;
    return ps_fail_usage(err, "%s is %s, and the other files are %s; " REMEDY, name,
                         ps_formats[kind].name, ps_formats[format].name);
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

static int check_unknown_format(struct ps_ignored *s, const struct ps_walk_entry *entry, int kind,
                                enum ps_import_format format, struct ps_error *err)
{
    const char *name = entry->stream->name, *base = entry->base;
    const char *advice = ps_detect_unsupported(entry->stream->ahead);
    if (is_named_as(base, format) && !advice)
        return ps_fail(err, "%s is damaged, or is no %s", name, ps_formats[format].name);
    if (advice && (!s->import->format || is_named_as(base, format)))
        return ps_fail_usage(err, "%s is %s; to leave it out, " REMEDY, name, advice);
    bool is_metadata = kind != PS_FILE_KIND_BINARY && ps_filename_is_metadata(base);
    bool may_hold_records =
        kind == PS_FILE_KIND_BINARY || ps_filename_is_data(base) ||
        (has_series(format) && !is_metadata &&
         (ps_filename_has_extension(base, "json xml") || looks_like_records(entry->stream->ahead)));
    if (may_hold_records && !s->import->format)
        return ps_fail_usage(err,
                             "%s may hold records, but is in no known format or damaged; to leave "
                             "it out, " REMEDY,
                             name);
    if (add_pattern(s, stem_pattern(s, base), name, false, err) < 0)
        return -1;
    return is_metadata ? 0 : add_pattern(s, extension_pattern(base), name, false, err);
}

static int check(struct ps_ignored *s, const struct ps_walk_entry *entry, int kind,
                 enum ps_import_format format, struct ps_error *err)
{
    const char *name = entry->stream->name, *base = entry->base;
    enum ps_import_split wanted = s->import->split, split = ps_data_split_of_path(entry->path, 0);
    bool is_of_other_split = split && wanted && wanted != PS_SPLIT_ALL && split != wanted;
    if (is_of_other_split || kind == PS_FILE_KIND_CLASS_NAMES || ps_filename_is_document(base))
        return 0;
    if (kind > 0)
        return check_known_format(s, entry, kind, format, err);
    if (ps_filename_is_archive(base) && !ps_detect_unsupported(entry->stream->ahead))
        return ps_fail(err, "%s is truncated or damaged, or packed in a way that is not read",
                       name);
    if (entry->stream->ahead.size == 0)
        return 0;
    /* People keep their shards beside the data that those were made of. */
    if (ps_filename_has_extension(base, "shard ckpt"))
        return add_pattern(s, stem_pattern(s, base), name, false, err);
    return check_unknown_format(s, entry, kind, format, err);
}

int ps_ignored_add(struct ps_ignored *s, const struct ps_walk_entry *entry, int kind,
                   enum ps_import_format format, struct ps_error *err)
{
    if (check(s, entry, kind, format, err) < 0)
        return -1;
    s->count++;
    return ps_string_keep_first(&s->example, &s->arena, entry->stream->name, err);
}

void ps_ignored_start_pass(struct ps_ignored *s)
{
    s->count = s->imported_count = s->image_count = 0;
}

/* A few images beside the data are plots of it. */
int ps_ignored_end_pass(const struct ps_ignored *s, struct ps_error *err)
{
    if (s->image_count == 0 || s->image_count < s->imported_count)
        return 0;
    return ps_fail_usage(err,
                         "there are %zu images, such as %s, beside %zu files in another "
                         "format; " REMEDY,
                         s->image_count, s->image_example, s->imported_count);
}

void ps_ignored_free(struct ps_ignored *s)
{
    ps_dictionary_free(&s->imported_patterns);
    ps_dictionary_free(&s->ignored_patterns);
    ps_arena_free(&s->arena);
}
