#include "base/settings.h"

#include "base/text.h"

int ps_settings_add(struct ps_settings *settings, struct ps_arena *arena, struct ps_setting setting,
                    struct ps_error *err)
{
    return PS_ARENA_APPEND(arena, settings->items, settings->count, setting, err);
}

const char *ps_settings_find(const struct ps_settings *settings, const char *key)
{
    for (size_t i = settings->count; i-- > 0;)
        if (strcmp(settings->items[i].key, key) == 0)
            return settings->items[i].value;
    return NULL;
}

void ps_settings_remove(struct ps_settings *settings, const char *key)
{
    size_t kept = 0;
    for (size_t i = 0; i < settings->count; i++)
        if (strcmp(settings->items[i].key, key) != 0)
            settings->items[kept++] = settings->items[i];
    settings->count = kept;
}

/* Takes the quotes or a trailing comment off a value. Returns NULL if a quote is not closed. */
static char *unquote(char *value)
{
    value = ps_text_trim(value);
    if (*value == '"' || *value == '\'') {
        char *close = strchr(value + 1, *value);
        if (!close)
            return NULL;
        *close = '\0';
        const char *rest = ps_text_trim(close + 1);
        return *rest && *rest != '#' ? NULL : value + 1;
    }
    for (char *at = strchr(value, '#'); at; at = strchr(at + 1, '#'))
        if (at == value || at[-1] == ' ' || at[-1] == '\t')
            *at = '\0';
    return ps_text_trim(value);
}

int ps_settings_parse(struct ps_settings *settings, struct ps_arena *arena, const char *file_name,
                      char *text, struct ps_error *err)
{
    for (size_t number = 1; text; number++) {
        char *line = ps_text_trim(strsep(&text, "\n"));
        if (!*line || *line == '#')
            continue;
        char *equals = strchr(line, '=');
        if (!equals)
            return ps_fail_usage(err, "%s:%zu: expected `key = value`, found `%.60s`", file_name,
                                 number, line);
        *equals = '\0';
        struct ps_setting setting = {.key = ps_text_trim(line), .value = unquote(equals + 1)};
        if (!setting.value)
            return ps_fail_usage(err, "%s:%zu: the quotes must enclose the whole value", file_name,
                                 number);
        setting.origin = ps_arena_print(arena, err, "%s:%zu", file_name, number);
        if (!setting.origin || ps_settings_add(settings, arena, setting, err) < 0)
            return -1;
    }
    return 0;
}

static int put_line(struct ps_buffer *text, const struct ps_setting *item, struct ps_arena *arena,
                    struct ps_error *err)
{
    /* Try each kind of quoting, and keep the first that the parser reads back unchanged. */
    static const char *const quotes[] = {"", "\"", "'"};
    for (size_t i = 0; i < PS_COUNT_OF(quotes); i++) {
        struct ps_settings read = {0};
        const char *line =
            ps_arena_print(arena, err, "%s = %s%s%s", item->key, quotes[i], item->value, quotes[i]);
        char *decoded = line ? ps_text_decode(arena, ps_text_span(line), err) : NULL;
        if (decoded && ps_settings_parse(&read, arena, "", decoded, err) == 0 && read.count == 1 &&
            strcmp(read.items->value, item->value) == 0) {
            if (text->size > 0)
                ps_put_u8(text, '\n');
            ps_put_bytes(text, line, strlen(line));
            return ps_buffer_check(text, err);
        }
    }
    return ps_fail_usage(err,
                         "the value of --%s cannot stand in a job file, which takes one line of "
                         "UTF-8 with one kind of quotes",
                         item->key);
}

const char *ps_settings_text(const struct ps_settings *settings, struct ps_arena *arena,
                             struct ps_error *err)
{
    struct ps_buffer text = {0};
    struct ps_arena scratch = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < settings->count; i++)
        result = put_line(&text, &settings->items[i], &scratch, err);
    const char *copy = result == 0 ? ps_arena_copy(arena, text.data, text.size, err) : NULL;
    ps_arena_free(&scratch);
    ps_buffer_free(&text);
    return copy;
}

char *ps_settings_split_item(char **rest)
{
    char *pair = *rest, *at = pair;
    for (int depth = 0; *at && (*at != ',' || depth > 0); at++) {
        if (*at == '[')
            depth++;
        else if (*at == ']')
            depth--;
    }
    *rest = *at ? at + 1 : NULL;
    *at = '\0';
    return pair;
}

int ps_settings_parse_pairs(struct ps_settings *settings, struct ps_arena *arena, const char *pairs,
                            struct ps_error *err)
{
    char *rest = ps_arena_print(arena, err, "%s", pairs);
    if (!rest)
        return -1;
    while (rest) {
        char *value = ps_settings_split_item(&rest);
        char *key = ps_text_trim(strsep(&value, "="));
        if (!value || !*key)
            return ps_fail_usage(err, "expected NAME=VALUE,NAME=VALUE, found `%s`", pairs);
        struct ps_setting setting = {.key = key, .value = ps_text_trim(value)};
        if (ps_settings_add(settings, arena, setting, err) < 0)
            return -1;
    }
    return 0;
}

void ps_settings_put(struct ps_buffer *buffer, const struct ps_settings *settings)
{
    ps_put_u32(buffer, settings->count);
    for (size_t i = 0; i < settings->count; i++) {
        ps_put_text(buffer, settings->items[i].key);
        ps_put_text(buffer, settings->items[i].value);
    }
}

void ps_settings_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_settings *settings)
{
    *settings = (struct ps_settings){0};
    struct ps_error ignored;
    for (uint32_t left = ps_get_u32(cursor); left > 0 && !cursor->failed; left--) {
        struct ps_setting setting = {.key = ps_get_text(cursor, arena)};
        setting.value = ps_get_text(cursor, arena);
        ps_cursor_require(cursor, ps_settings_add(settings, arena, setting, &ignored) == 0);
    }
}
