#include "import/parse/strings.h"

#include "base/text.h"

#include <stdlib.h>

#include <utf8proc.h>

struct ps_short_string ps_string_quote(struct ps_span text)
{
    struct ps_short_string out;
    ps_text_sanitize(out.text, sizeof out.text - 3, text);
    if (text.size > sizeof out.text - 4)
        memcpy(out.text + strlen(out.text), "...", 4);
    return out;
}

struct ps_span ps_string_trim_blanks(struct ps_span text)
{
    const uint8_t *start = text.data, *end = text.data + text.size;
    while (start < end && (*start == ' ' || *start == '\t' ||
                           (end - start > 1 && start[0] == 0xc2 && start[1] == 0xa0)))
        start += *start == 0xc2 ? 2 : 1;
    while (start < end && (end[-1] == ' ' || end[-1] == '\t' ||
                           (end - start > 1 && end[-2] == 0xc2 && end[-1] == 0xa0)))
        end -= end[-1] == 0xa0 ? 2 : 1;
    return ps_string_between(start, end);
}

bool ps_string_is_utf8(struct ps_span text)
{
    uint32_t code;
    for (size_t at = 0, size; at < text.size; at += size) {
        size = text.data[at] < 0x80 ? 1 : ps_text_code_point(ps_string_from(text, at), &code);
        if (size == 0 || text.data[at] == 0)
            return false;
    }
    return true;
}

bool ps_string_is_one_of(struct ps_span text, const char *words)
{
    for (const char *at = words; *at; at += strspn(at, " ")) {
        size_t size = strcspn(at, " ");
        if (text.size == size && strncasecmp((const char *)text.data, at, size) == 0)
            return true;
        at += size;
    }
    return false;
}

bool ps_string_is_among(const char *name, const struct ps_texts *names)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcasecmp(names->items[i], name) == 0)
            return true;
    return false;
}

bool ps_string_is_key(const char *name, const struct ps_settings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        if (strcasecmp(settings->items[i].key, name) == 0)
            return true;
    return false;
}

struct ps_span ps_string_normalise(struct ps_buffer *out, struct ps_span text, bool is_folded)
{
    bool is_unchanged = !is_folded;
    for (size_t i = 0; i < text.size; i++)
        is_unchanged &= text.data[i] < 0x80;
    uint8_t *mapped = NULL;
    if (!is_unchanged) {
        unsigned flags = UTF8PROC_STABLE | UTF8PROC_COMPOSE | (is_folded ? UTF8PROC_CASEFOLD : 0);
        utf8proc_ssize_t size = utf8proc_map(text.data, (ssize_t)text.size, &mapped, flags);
        out->failed |= size == UTF8PROC_ERROR_NOMEM;
        text = size < 0 ? text : (struct ps_span){mapped, (size_t)size};
    }
    out->size = 0;
    ps_put_bytes(out, text.data, text.size);
    ps_put_u8(out, 0);
    free(mapped);
    return out->failed ? ps_text_span("") : (struct ps_span){out->data, out->size - 1};
}

/* The size of the separator that the text starts with, or 0. */
static size_t separator_size(struct ps_span text, const char *separators)
{
    if (text.data[0] < 0x80)
        return strchr(separators, text.data[0]) != NULL;
    size_t size = ps_text_code_point(text, &(uint32_t){0});
    return memmem(separators, strlen(separators), text.data, size) ? size : 0;
}

struct ps_span ps_string_next_item(struct ps_span *list, const char *separators)
{
    size_t size = 0, gap = 0;
    for (; size < list->size; size++) {
        gap = separator_size(ps_string_from(*list, size), separators);
        if (gap > 0)
            break;
    }
    struct ps_span item = ps_string_trim((struct ps_span){list->data, size});
    *list = ps_string_from(*list, size + gap);
    return item;
}

int ps_string_split(struct ps_texts *items, struct ps_arena *arena, const char *list,
                    const char *separators, struct ps_error *err)
{
    char *rest = ps_arena_print(arena, err, "%s", list ? list : "");
    if (!rest)
        return -1;
    while (rest) {
        const char *item = ps_text_trim(strsep(&rest, separators));
        if (*item && ps_texts_add(items, arena, item, err) < 0)
            return -1;
    }
    return 0;
}
