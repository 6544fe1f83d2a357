#include "import/sink/state.h"

#include "base/text.h"

enum { IMAGE_SIDE_MAX = 4096 };

#define MISSING_ANYWHERE "?,NA,N/A,n/a,NaN,nan,NULL,null,\\N,#N/A,<NA>"
#define MISSING_AMONG_NUMBERS "None,none,na,NaT,NAN,-nan,Null,nil,-,--,."

const char *ps_sink_option(const struct ps_sink *sink, const char *given, const char *key)
{
    return given || !sink->import->like
               ? given
               : ps_settings_find(&sink->import->like->import_options, key);
}

void ps_sink_store_option(struct ps_sink *sink, const char *key, const char *value)
{
    struct ps_setting setting = {key, value};
    if (value &&
        ps_settings_add(&sink->schema.import_options, &sink->arena, setting, sink->err) < 0)
        sink->is_out_of_memory = true;
}

bool ps_sink_has_option(const struct ps_sink *sink, const char *key, const char *value)
{
    const struct ps_settings *stored = &sink->schema.import_options;
    for (size_t i = 0; i < stored->count; i++)
        if (strcmp(stored->items[i].key, key) == 0 && strcmp(stored->items[i].value, value) == 0)
            return true;
    return false;
}

void ps_sink_keep_first(struct ps_sink *sink, const char **kept, const char *text)
{
    if (*kept)
        return;
    const char *copy = ps_arena_copy(&sink->arena, text, strlen(text), sink->err);
    sink->is_out_of_memory |= !copy;
    *kept = copy ? copy : "";
}

void ps_sink_note_example(struct ps_sink *sink, const char **example, struct ps_span token)
{
    struct ps_error text;
    ps_error_set(&text, PS_ERROR_FAILED, "`%s`", ps_string_quote(token).text);
    ps_sink_locate(sink, &text);
    ps_sink_keep_first(sink, example, text.text);
}

static int add_missing(struct ps_sink *sink, const char *list)
{
    struct ps_texts tokens = {0};
    if (ps_string_split(&tokens, &sink->arena, list, ",", sink->err) < 0)
        return -1;
    for (size_t i = 0; i < tokens.count; i++) {
        struct ps_span token = ps_text_span(tokens.items[i]);
        sink->missing_sizes[token.data[token.size - 1]] |= 1U << (token.size % 32);
        sink->has_missing_counts |= ps_number_parse_count(token, &(int64_t){0});
        if (ps_dictionary_add(&sink->missing, token, sink->err) < 0)
            return -1;
    }
    return 0;
}

static int parse_resize(struct ps_sink *sink, const char *text)
{
    struct ps_texts parts = {0};
    uint64_t sizes[2] = {0};
    if (ps_string_split(&parts, &sink->arena, text, "xX", sink->err) < 0)
        return -1;
    bool is_valid = parts.count == 1 || parts.count == 2;
    for (size_t i = 0; is_valid && i < parts.count; i++)
        is_valid = ps_text_to_u64(parts.items[i], &sizes[i]) && sizes[i] - 1 < IMAGE_SIDE_MAX;
    if (!is_valid)
        return ps_fail_usage(
            sink->err,
            "--resize: expected WIDTHxHEIGHT or the shorter side, from 1 to %d, not `%s`",
            IMAGE_SIDE_MAX, text);
    sink->resize_side = parts.count == 1 ? sizes[0] : 0;
    sink->resize_width = parts.count == 2 ? sizes[0] : 0;
    sink->resize_height = sizes[1];
    return 0;
}

/* A header such as "Price, net" is one column, so an item counts both whole and in its parts. */
static int list_columns(struct ps_sink *sink, const struct ps_texts *items, struct ps_texts *names)
{
    for (size_t i = 0; i < items->count; i++) {
        const char *item = items->items[i];
        if (ps_texts_add(names, &sink->arena, item, sink->err) < 0 ||
            (strchr(item, ',') && ps_string_split(names, &sink->arena, item, ",", sink->err) < 0))
            return -1;
    }
    return 0;
}

int ps_sink_parse_options(struct ps_sink *sink)
{
    const struct ps_import *options = sink->import;
    const char *missing = ps_sink_option(sink, options->missing, "missing");
    const char *resize = ps_sink_option(sink, options->resize, "resize");
    const char *decimal = ps_sink_option(sink, NULL, "decimal");
    sink->decimal = (enum ps_import_mark)options->decimal;
    if (!sink->decimal && decimal)
        sink->decimal = strcmp(decimal, "comma") == 0 ? PS_MARK_COMMA : PS_MARK_POINT;
    sink->has_given_missing = missing != NULL;
    sink->item_separator = ps_sink_option(sink, options->item_separator, "item-separator");
    if (ps_string_split(&sink->fields, &sink->arena, options->fields, ",", sink->err) < 0 ||
        ps_string_split(&sink->drop, &sink->arena, options->drop, ",", sink->err) < 0 ||
        ps_string_split(&sink->classes, &sink->arena, options->classes, ",\r\n", sink->err) < 0 ||
        list_columns(sink, &options->label, &sink->labels) < 0 ||
        list_columns(sink, &options->target, &sink->targets) < 0 ||
        add_missing(sink, missing ? missing : MISSING_ANYWHERE) < 0)
        return -1;
    sink->missing_text_count = sink->missing.count;
    if (!missing && add_missing(sink, MISSING_AMONG_NUMBERS) < 0)
        return -1;
    return resize ? parse_resize(sink, resize) : 0;
}

void ps_sink_free_private(struct ps_sink *sink)
{
    for (size_t i = 0; i < sink->column_count; i++) {
        ps_dictionary_free(&sink->columns[i]->stats.labels);
        ps_dictionary_free(&sink->columns[i]->stats.label_tokens);
    }
    for (size_t f = 0; sink->mappings && f < sink->schema.field_count; f++) {
        struct ps_field_scratch *scratch = &sink->mappings[f].scratch;
        ps_buffer_free(&scratch->value);
        ps_dictionary_free(&scratch->label_tokens);
        ps_buffer_free(&scratch->label_classes);
    }
    ps_image_free(&sink->image);
    ps_buffer_free(&sink->list.items);
    ps_buffer_free(&sink->name);
    ps_buffer_free(&sink->folded);
    ps_arena_free(&sink->record_arena);
    ps_arena_free(&sink->arena);
}

void ps_sink_free(struct ps_sink *sink)
{
    ps_task_queue_free(sink->tasks);
    for (size_t f = 0; sink->mappings && f < sink->schema.field_count; f++)
        ps_dictionary_free(&sink->mappings[f].classes);
    ps_dictionary_free(&sink->sources);
    ps_dictionary_free(&sink->folded_names);
    ps_dictionary_free(&sink->known_names);
    ps_dictionary_free(&sink->missing);
    ps_dictionary_free(&sink->mapped_labels);
    ps_sink_free_private(sink);
}

int ps_sink_locate(const struct ps_sink *sink, struct ps_error *err)
{
    const struct ps_place *place = &sink->place;
    if (place->has_offset)
        ps_error_prefix(err, "%s %ju, at byte %ju", place->unit, (uintmax_t)place->number,
                        (uintmax_t)place->offset);
    else if (place->unit)
        ps_error_prefix(err, "%s %ju", place->unit, (uintmax_t)place->number);
    return ps_fail_prefix(err, "%s", place->name);
}
