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

const char *ps_intake_setting(const struct ps_intake *in, const char *given, const char *key)
{
    return given || !in->import->like ? given : ps_settings_find(&in->import->like->origin, key);
}

static int add_missing(struct ps_intake *in, const char *list, struct ps_error *err)
{
    struct ps_texts words = {0};
    if (ps_words_split(&words, &in->arena, list, ",", err) < 0)
        return -1;
    for (size_t i = 0; i < words.count; i++) {
        in->ends_missing[(uint8_t)words.items[i][strlen(words.items[i]) - 1]] = true;
        if (ps_dictionary_add(&in->missing, ps_text_span(words.items[i]), err) < 0)
            return -1;
    }
    return 0;
}

static int read_resize(struct ps_intake *in, const char *text, struct ps_error *err)
{
    struct ps_texts parts = {0};
    uint64_t sizes[2] = {0};
    if (ps_words_split(&parts, &in->arena, text, "xX", err) < 0)
        return -1;
    bool is_sound = parts.count == 1 || parts.count == 2;
    for (size_t i = 0; is_sound && i < parts.count; i++)
        is_sound = ps_text_to_count(parts.items[i], &sizes[i]) && sizes[i] - 1 < 4096;
    if (!is_sound)
        return ps_fail_usage(
            err, "--resize: expected WIDTHxHEIGHT or the shorter side, from 1 to 4096, not `%s`",
            text);
    *(parts.count == 1 ? &in->resize_side : &in->resize_width) = sizes[0];
    in->resize_height = sizes[1];
    return 0;
}

int ps_intake_open(struct ps_intake *in, struct ps_error *err)
{
    const struct ps_import *o = in->import;
    const char *missing = ps_intake_setting(in, o->missing, "missing");
    const char *resize = ps_intake_setting(in, o->resize, "resize");
    const char *decimal = ps_intake_setting(in, NULL, "decimal");
    in->decimal = o->decimal || !decimal          ? (enum ps_import_mark)o->decimal
                  : strcmp(decimal, "comma") == 0 ? PS_MARK_COMMA
                                                  : PS_MARK_POINT;
    in->label = o->label;
    in->has_given_missing = missing != NULL;
    in->item_separator = ps_intake_setting(in, o->item_separator, "item-separator");
    in->is_surveying = !o->like;
    if (!(in->filled =
              ps_arena_allocate(&in->arena, PS_COLUMNS_MAX, sizeof(struct ps_column *), err)) ||
        ps_words_split(&in->fields, &in->arena, o->fields, ",", err) < 0 ||
        ps_words_split(&in->drop, &in->arena, o->drop, ",", err) < 0 ||
        ps_words_split(&in->classes, &in->arena, o->classes, ",\r\n", err) < 0 ||
        add_missing(in, missing ? missing : MISSING_ANYWHERE, err) < 0)
        return -1;
    in->missing_text_count = in->missing.count;
    if ((!missing && add_missing(in, MISSING_AMONG_NUMBERS, err) < 0) ||
        (resize && read_resize(in, resize, err) < 0) || ps_classes_read_map(in, err) < 0)
        return -1;
    return o->like ? ps_like_check_options(in, err) : 0;
}

int ps_intake_finish(struct ps_intake *in, int result, struct ps_error *err)
{
    if (result == 0 && in->import->like)
        result = ps_like_check_bound(in, err);
    /* Names came out empty from then on, so any other error is only a consequence. */
    if (in->name.failed || in->folded.failed)
        result = ps_fail(err, "out of memory");
    return in->writer ? ps_shard_writer_close(in->writer, result, err) : result;
}

void ps_intake_free(struct ps_intake *in)
{
    for (size_t i = 0; i < in->column_count; i++)
        ps_dictionary_free(&in->columns[i]->survey.labels);
    for (size_t f = 0; in->bindings && f < in->schema.field_count; f++) {
        ps_buffer_free(&in->bindings[f].room);
        ps_dictionary_free(&in->bindings[f].classes);
    }
    ps_dictionary_free(&in->sources);
    ps_dictionary_free(&in->folded_names);
    ps_dictionary_free(&in->missing);
    ps_dictionary_free(&in->mapped_labels);
    ps_image_free(&in->image);
    ps_list_literal_free(&in->list);
    ps_buffer_free(&in->name);
    ps_buffer_free(&in->folded);
    ps_arena_free(&in->arena);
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

void ps_intake_suggest_label(const struct ps_intake *in, struct ps_column *column)
{
    if (!in->label && !in->import->target && !column->is_unwanted)
        column->role = PS_FIELD_LABEL;
}

static int index_name(struct ps_intake *in, struct ps_column *column, const char *name,
                      struct ps_error *err)
{
    struct ps_span folded = ps_word_normalise(&in->folded, ps_text_span(name), true);
    int64_t number = ps_dictionary_add(&in->folded_names, folded, err);
    if (number < (int64_t)in->folded_count)
        return number < 0 ? -1 : 0;
    struct ps_column **slot = ps_arena_push(&in->arena, &in->by_folded_name, &in->folded_count,
                                            sizeof(struct ps_column *), err);
    if (slot)
        *slot = column;
    return slot ? 0 : -1;
}

static void apply_options(const struct ps_intake *in, struct ps_column *column)
{
    const struct ps_import *o = in->import;
    column->name = column->source;
    for (size_t i = 0; i < o->rename.count; i++)
        if (strcasecmp(o->rename.items[i].key, column->source) == 0)
            column->name = o->rename.items[i].value;
    column->mark = in->decimal;
    column->is_unwanted = ps_column_is_among(column, &in->drop);
    if (o->target && ps_column_matches(column, o->target))
        column->role = PS_FIELD_TARGET;
    else if (in->label && ps_column_matches(column, in->label))
        column->role = PS_FIELD_LABEL;
    else if (ps_column_matches(column, "label") || ps_column_matches(column, "image/class/label"))
        ps_intake_suggest_label(in, column);
}

/* Under --like, a later record may spell a key in another case, unless that tells two fields apart.
 */
static struct ps_column *find_twin(struct ps_intake *in, struct ps_span source)
{
    if (!in->import->like || !in->has_open_columns)
        return NULL;
    int64_t number =
        ps_dictionary_find(&in->folded_names, ps_word_normalise(&in->folded, source, true));
    struct ps_column *twin = number >= 0 ? in->by_folded_name[number] : NULL;
    size_t field_count = 0;
    for (size_t f = 0; twin && f < in->import->like->field_count; f++)
        field_count += strcasecmp(in->import->like->fields[f].name, twin->name) == 0;
    return twin && !twin->cell.kind && field_count < 2 && ps_word_is(source, twin->source) ? twin
                                                                                           : NULL;
}

struct ps_column *ps_intake_column(struct ps_intake *in, struct ps_span source,
                                   struct ps_error *err)
{
    int64_t number = ps_dictionary_find(&in->sources, source);
    if (number >= 0)
        return in->columns[number];
    struct ps_column *twin = find_twin(in, source);
    if (twin)
        return twin;
    if (in->column_count == PS_COLUMNS_MAX || source.size > PS_NAME_SIZE_MAX ||
        !ps_word_is_utf8(source)) {
        ps_error_set(err, PS_ERROR_FAILED,
                     "the column `%s` is over the limit of %d columns, or its name "
                     "is not UTF-8 of up to %d bytes",
                     ps_word_quote(source).text, PS_COLUMNS_MAX, PS_NAME_SIZE_MAX);
        return NULL;
    }
    struct ps_column *column = ps_arena_allocate(&in->arena, 1, sizeof *column, err), **slot;
    struct ps_span name = ps_word_normalise(&in->name, source, false);
    if (!column || !(column->source = ps_arena_copy(&in->arena, name.data, name.size, err)))
        return NULL;
    apply_options(in, column);
    if (index_name(in, column, column->name, err) < 0 ||
        index_name(in, column, column->source, err) < 0 ||
        !(slot = ps_arena_push(&in->arena, &in->columns, &in->column_count,
                               sizeof(struct ps_column *), err)))
        return NULL;
    *slot = column;
    return ps_dictionary_add(&in->sources, source, err) < 0 ? NULL : column;
}

struct ps_column *ps_intake_find(struct ps_intake *in, const char *name)
{
    int64_t number = ps_dictionary_find(&in->sources, ps_text_span(name));
    if (number >= 0)
        return in->columns[number];
    number = ps_dictionary_find(&in->folded_names,
                                ps_word_normalise(&in->folded, ps_text_span(name), true));
    return number >= 0 ? in->by_folded_name[number] : NULL;
}

void ps_intake_locate(const struct ps_intake *in, struct ps_error *err)
{
    const struct ps_place *place = &in->place;
    if (place->has_offset)
        ps_error_prefix(err, "%s %ju, at byte %ju", place->unit, (uintmax_t)place->number,
                        (uintmax_t)place->offset);
    else if (place->unit)
        ps_error_prefix(err, "%s %ju", place->unit, (uintmax_t)place->number);
    ps_error_prefix(err, "%s", place->name);
}

void ps_intake_put_words(struct ps_intake *in, struct ps_column *const *columns,
                         const struct ps_span *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        columns[i]->cell.kind = PS_CELL_WORD;
        columns[i]->cell.bytes = words[i];
    }
    memcpy(in->filled, columns, count * sizeof(struct ps_column *));
    in->filled_count = count;
}

static void clear_cells(struct ps_intake *in)
{
    for (size_t i = 0, count = in->filled_count; i < count; i++)
        in->filled[i]->cell.kind = PS_CELL_ABSENT;
    in->filled_count = 0;
}

int ps_intake_reject(struct ps_intake *in, uint64_t count, struct ps_error *err)
{
    uint64_t budget = in->import->skip_bad;
    clear_cells(in);
    if (ps_shortage_is_cause(err) || err->kind == PS_ERROR_USAGE) /* no fault of this record */
        return -1;
    ps_intake_locate(in, err);
    if (count > budget - in->skipped_count) {
        if (budget > 0)
            ps_error_append(err, "; that is more bad records than the %ju of --skip-bad",
                            (uintmax_t)budget);
        return -1;
    }
    if (!in->is_surveying && in->skipped_count < SKIPS_NAMED_MAX)
        ps_log_say(in->log, PS_LOG_WARNING, "skipping %s", err->text);
    in->skipped_count += count;
    return 0;
}

static int prepare_writer(struct ps_intake *in, struct ps_error *err)
{
    if (in->import->like && (!in->bindings || in->bound_column_count < in->column_count) &&
        ps_like_bind(in, err) < 0)
        return -1;
    if (in->writer)
        return 0;
    ps_convert_prepare(in);
    in->values = ps_arena_allocate(&in->arena, in->schema.field_count, sizeof *in->values, err);
    return in->values && (in->writer = ps_shard_writer_open(in->out, &in->schema, err)) ? 0 : -1;
}

int ps_intake_record(struct ps_intake *in, int result, struct ps_error *err)
{
    if (result == 0 && !in->is_surveying && prepare_writer(in, err) < 0)
        return -1;
    if (result < 0 || (in->is_surveying ? ps_survey_record : ps_convert_record)(in, err) < 0)
        return ps_intake_reject(in, 1, err);
    errno = 0;
    clear_cells(in);
    in->record_count++;
    return in->is_surveying ? 0 : ps_shard_writer_add(in->writer, in->values, err);
}
