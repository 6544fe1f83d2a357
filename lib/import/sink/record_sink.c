#include "import/sink/record_sink.h"

#include "base/out_of_memory.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { SKIPS_NAMED_MAX = 10 };

#define MISSING_ANYWHERE "?,NA,N/A,n/a,NaN,nan,NULL,null,\\N,#N/A,<NA>"
#define MISSING_AMONG_NUMBERS "None,none,na,NAN,-nan,Null,nil,-,--,."

const char *ps_intake_option(const struct ps_intake *sink, const char *given, const char *key)
{
    return given || !sink->import->like ? given
                                        : ps_settings_find(&sink->import->like->origin, key);
}

static int add_missing(struct ps_intake *sink, const char *list, struct ps_error *err)
{
    struct ps_texts tokens = {0};
    if (ps_string_split(&tokens, &sink->arena, list, ",", err) < 0)
        return -1;
    for (size_t i = 0; i < tokens.count; i++) {
        sink->ends_missing[(uint8_t)tokens.items[i][strlen(tokens.items[i]) - 1]] = true;
        if (ps_dictionary_add(&sink->missing, ps_text_span(tokens.items[i]), err) < 0)
            return -1;
    }
    return 0;
}

static int read_resize(struct ps_intake *sink, const char *text, struct ps_error *err)
{
    struct ps_texts parts = {0};
    uint64_t sizes[2] = {0};
    if (ps_string_split(&parts, &sink->arena, text, "xX", err) < 0)
        return -1;
    bool is_valid = parts.count == 1 || parts.count == 2;
    for (size_t i = 0; is_valid && i < parts.count; i++)
        is_valid = ps_text_to_count(parts.items[i], &sizes[i]) && sizes[i] - 1 < 4096;
    if (!is_valid)
        return ps_fail_usage(
            err, "--resize: expected WIDTHxHEIGHT or the shorter side, from 1 to 4096, not `%s`",
            text);
    *(parts.count == 1 ? &sink->resize_side : &sink->resize_width) = sizes[0];
    sink->resize_height = sizes[1];
    return 0;
}

int ps_intake_open(struct ps_intake *sink, struct ps_error *err)
{
    const struct ps_import *options = sink->import;
    const char *missing = ps_intake_option(sink, options->missing, "missing");
    const char *resize = ps_intake_option(sink, options->resize, "resize");
    const char *decimal = ps_intake_option(sink, NULL, "decimal");
    sink->decimal = options->decimal || !decimal    ? (enum ps_import_mark)options->decimal
                    : strcmp(decimal, "comma") == 0 ? PS_MARK_COMMA
                                                    : PS_MARK_POINT;
    sink->label = options->label;
    sink->has_given_missing = missing != NULL;
    sink->item_separator = ps_intake_option(sink, options->item_separator, "item-separator");
    sink->is_surveying = !options->like;
    if (!(sink->filled =
              ps_arena_allocate(&sink->arena, PS_COLUMNS_MAX, sizeof(struct ps_column *), err)) ||
        ps_string_split(&sink->fields, &sink->arena, options->fields, ",", err) < 0 ||
        ps_string_split(&sink->drop, &sink->arena, options->drop, ",", err) < 0 ||
        ps_string_split(&sink->classes, &sink->arena, options->classes, ",\r\n", err) < 0 ||
        add_missing(sink, missing ? missing : MISSING_ANYWHERE, err) < 0)
        return -1;
    sink->missing_text_count = sink->missing.count;
    if ((!missing && add_missing(sink, MISSING_AMONG_NUMBERS, err) < 0) ||
        (resize && read_resize(sink, resize, err) < 0) || ps_labels_parse_map(sink, err) < 0)
        return -1;
    return options->like ? ps_reference_check_options(sink, err) : 0;
}

int ps_intake_finish(struct ps_intake *sink, int result, struct ps_error *err)
{
    if (result == 0 && sink->import->like)
        result = ps_reference_check_mapped(sink, err);
    /* Names came out empty from then on, so any other error is only a consequence. */
    if (sink->name.failed || sink->folded.failed)
        result = ps_fail(err, "out of memory");
    return sink->writer ? ps_shard_writer_close(sink->writer, result, err) : result;
}

void ps_intake_free(struct ps_intake *sink)
{
    for (size_t i = 0; i < sink->column_count; i++)
        ps_dictionary_free(&sink->columns[i]->survey.labels);
    for (size_t f = 0; sink->mappings && f < sink->schema.field_count; f++) {
        ps_buffer_free(&sink->mappings[f].buffer);
        ps_dictionary_free(&sink->mappings[f].classes);
    }
    ps_dictionary_free(&sink->sources);
    ps_dictionary_free(&sink->folded_names);
    ps_dictionary_free(&sink->missing);
    ps_dictionary_free(&sink->mapped_labels);
    ps_image_free(&sink->image);
    ps_list_literal_free(&sink->list);
    ps_buffer_free(&sink->name);
    ps_buffer_free(&sink->folded);
    ps_arena_free(&sink->arena);
}

static bool name_matches(const char *name, const char *pattern)
{
    return strcasecmp(name, pattern) == 0 || fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

bool ps_column_matches(const struct ps_column *column, const char *pattern)
{
    return name_matches(column->name, pattern) || name_matches(column->source, pattern);
}

bool ps_column_is_among(const struct ps_column *column, const struct ps_texts *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (ps_column_matches(column, patterns->items[i]))
            return true;
    return false;
}

void ps_intake_suggest_label(const struct ps_intake *sink, struct ps_column *column)
{
    if (!sink->label && !sink->import->target && !column->is_dropped)
        column->role = PS_FIELD_LABEL;
}

static int index_name(struct ps_intake *sink, struct ps_column *column, const char *name,
                      struct ps_error *err)
{
    struct ps_span folded = ps_string_normalise(&sink->folded, ps_text_span(name), true);
    int64_t number = ps_dictionary_add(&sink->folded_names, folded, err);
    if (number < (int64_t)sink->folded_count)
        return number < 0 ? -1 : 0;
    struct ps_column **slot = ps_arena_push(&sink->arena, &sink->by_folded_name,
                                            &sink->folded_count, sizeof(struct ps_column *), err);
    if (slot)
        *slot = column;
    return slot ? 0 : -1;
}

static void apply_options(const struct ps_intake *sink, struct ps_column *column)
{
    const struct ps_import *options = sink->import;
    column->name = column->source;
    for (size_t i = 0; i < options->rename.count; i++)
        if (strcasecmp(options->rename.items[i].key, column->source) == 0)
            column->name = options->rename.items[i].value;
    column->mark = sink->decimal;
    column->is_dropped = ps_column_is_among(column, &sink->drop);
    if (options->target && ps_column_matches(column, options->target))
        column->role = PS_FIELD_TARGET;
    else if (sink->label && ps_column_matches(column, sink->label))
        column->role = PS_FIELD_LABEL;
    else if (ps_column_matches(column, "label") || ps_column_matches(column, "image/class/label"))
        ps_intake_suggest_label(sink, column);
}

/* Under --like, a later record may spell a key in another case, unless that tells two fields apart.
 */
static struct ps_column *find_case_variant(struct ps_intake *sink, struct ps_span source)
{
    if (!sink->import->like || !sink->has_open_columns)
        return NULL;
    int64_t number =
        ps_dictionary_find(&sink->folded_names, ps_string_normalise(&sink->folded, source, true));
    struct ps_column *variant = number >= 0 ? sink->by_folded_name[number] : NULL;
    size_t field_count = 0;
    for (size_t f = 0; variant && f < sink->import->like->field_count; f++)
        field_count += strcasecmp(sink->import->like->fields[f].name, variant->name) == 0;
    return variant && !variant->cell.kind && field_count < 2 &&
                   ps_string_is(source, variant->source)
               ? variant
               : NULL;
}

struct ps_column *ps_intake_column(struct ps_intake *sink, struct ps_span source,
                                   struct ps_error *err)
{
    int64_t number = ps_dictionary_find(&sink->sources, source);
    if (number >= 0)
        return sink->columns[number];
    struct ps_column *variant = find_case_variant(sink, source);
    if (variant)
        return variant;
    if (sink->column_count == PS_COLUMNS_MAX || source.size > PS_NAME_SIZE_MAX ||
        !ps_word_is_utf8(source)) {
        ps_error_set(err, PS_ERROR_FAILED,
                     "the column `%s` is over the limit of %d columns, or its name "
                     "is not UTF-8 of up to %d bytes",
                     ps_string_quote(source).text, PS_COLUMNS_MAX, PS_NAME_SIZE_MAX);
        return NULL;
    }
    struct ps_column *column = ps_arena_allocate(&sink->arena, 1, sizeof *column, err), **slot;
    struct ps_span name = ps_string_normalise(&sink->name, source, false);
    if (!column || !(column->source = ps_arena_copy(&sink->arena, name.data, name.size, err)))
        return NULL;
    apply_options(sink, column);
    if (index_name(sink, column, column->name, err) < 0 ||
        index_name(sink, column, column->source, err) < 0 ||
        !(slot = ps_arena_push(&sink->arena, &sink->columns, &sink->column_count,
                               sizeof(struct ps_column *), err)))
        return NULL;
    *slot = column;
    return ps_dictionary_add(&sink->sources, source, err) < 0 ? NULL : column;
}

struct ps_column *ps_intake_find(struct ps_intake *sink, const char *name)
{
    int64_t number = ps_dictionary_find(&sink->sources, ps_text_span(name));
    if (number >= 0)
        return sink->columns[number];
    number = ps_dictionary_find(&sink->folded_names,
                                ps_string_normalise(&sink->folded, ps_text_span(name), true));
    return number >= 0 ? sink->by_folded_name[number] : NULL;
}

void ps_intake_locate(const struct ps_intake *sink, struct ps_error *err)
{
    const struct ps_place *place = &sink->place;
    if (place->has_offset)
        ps_error_prefix(err, "%s %ju, at byte %ju", place->unit, (uintmax_t)place->number,
                        (uintmax_t)place->offset);
    else if (place->unit)
        ps_error_prefix(err, "%s %ju", place->unit, (uintmax_t)place->number);
    ps_error_prefix(err, "%s", place->name);
}

void ps_intake_put_tokens(struct ps_intake *sink, struct ps_column *const *columns,
                          const struct ps_span *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        columns[i]->cell.kind = PS_CELL_TOKEN;
        columns[i]->cell.bytes = tokens[i];
    }
    memcpy(sink->filled, columns, count * sizeof(struct ps_column *));
    sink->filled_count = count;
}

static void clear_cells(struct ps_intake *sink)
{
    for (size_t i = 0, count = sink->filled_count; i < count; i++)
        sink->filled[i]->cell.kind = PS_CELL_ABSENT;
    sink->filled_count = 0;
}

int ps_intake_reject(struct ps_intake *sink, uint64_t count, struct ps_error *err)
{
    uint64_t budget = sink->import->skip_bad;
    clear_cells(sink);
    if (ps_shortage_is_cause(err) || err->kind == PS_ERROR_USAGE) /* no fault of this record */
        return -1;
    ps_intake_locate(sink, err);
    if (count > budget - sink->skipped_count) {
        if (budget > 0)
            ps_error_append(err, "; that is more bad records than the %ju of --skip-bad",
                            (uintmax_t)budget);
        return -1;
    }
    if (!sink->is_surveying && sink->skipped_count < SKIPS_NAMED_MAX)
        ps_log_say(sink->log, PS_LOG_WARNING, "skipping %s", err->text);
    sink->skipped_count += count;
    return 0;
}

static int prepare_writer(struct ps_intake *sink, struct ps_error *err)
{
    if (sink->import->like && (!sink->mappings || sink->mapped_column_count < sink->column_count) &&
        ps_reference_map_columns(sink, err) < 0)
        return -1;
    if (sink->writer)
        return 0;
    ps_encode_prepare(sink);
    sink->values =
        ps_arena_allocate(&sink->arena, sink->schema.field_count, sizeof *sink->values, err);
    return sink->values && (sink->writer = ps_shard_writer_open(sink->out, &sink->schema, err))
               ? 0
               : -1;
}

int ps_intake_record(struct ps_intake *sink, int result, struct ps_error *err)
{
    if (result == 0 && !sink->is_surveying && prepare_writer(sink, err) < 0)
        return -1;
    if (result < 0 ||
        (sink->is_surveying ? ps_column_stats_update : ps_encode_record)(sink, err) < 0)
        return ps_intake_reject(sink, 1, err);
    errno = 0;
    clear_cells(sink);
    sink->record_count++;
    return sink->is_surveying ? 0 : ps_shard_writer_add(sink->writer, sink->values, err);
}
