/* Compares, trims, splits and normalises the strings of cells, column names and file names.
 *
 * A string is a span without a terminating zero, and a result borrows its argument's bytes. The
 * comparisons ignore the case of ASCII letters, as users do when they name a column. */
#pragma once

#include "base/option.h"

#include <strings.h>

struct ps_short_string {
    char text[64];
};

static inline struct ps_span ps_string_between(const void *start, const void *end)
{
    return (struct ps_span){start, (size_t)((const char *)end - (const char *)start)};
}

/* The text without its first `offset` bytes. */
static inline struct ps_span ps_string_from(struct ps_span text, size_t offset)
{
    return (struct ps_span){text.data + offset, text.size - offset};
}

/* Truncates and sanitises a text for an error message. */
struct ps_short_string ps_string_quote(struct ps_span text);

/* Removes spaces, tabs and no-break spaces from both ends. */
struct ps_span ps_string_trim_blanks(struct ps_span text);

/* The same, with no call for a text that starts and ends with visible ASCII. */
static inline struct ps_span ps_string_trim(struct ps_span text)
{
    bool is_bare =
        text.size == 0 || ((int8_t)text.data[0] > ' ' && (int8_t)text.data[text.size - 1] > ' ');
    return is_bare ? text : ps_string_trim_blanks(text);
}

/* Whether the text is valid UTF-8 without a zero byte. */
bool ps_string_is_utf8(struct ps_span text);

static inline bool ps_string_is(struct ps_span text, const char *other)
{
    return text.size == strlen(other) &&
           (text.size == 0 || strncasecmp((const char *)text.data, other, text.size) == 0);
}

/* `words` has spaces between its words. */
bool ps_string_is_one_of(struct ps_span text, const char *words);
bool ps_string_is_among(const char *name, const struct ps_texts *names);
bool ps_string_is_key(const char *name, const struct ps_settings *settings);

/* Fills `out` with the text in Unicode's composed form (NFC), so that macOS's spelling of a name
 * equals other systems', and case-folded if is_folded. A zero byte follows the result. Invalid
 * UTF-8 is copied unchanged. */
struct ps_span ps_string_normalise(struct ps_buffer *out, struct ps_span text, bool is_folded);

/* Removes the first item from a list, and returns the item trimmed. Any one character of
 * `separators` ends an item. */
struct ps_span ps_string_next_item(struct ps_span *list, const char *separators);

/* Appends the trimmed items of a list, except blank ones. The list may be NULL. */
PS_MUST_CHECK int ps_string_split(struct ps_texts *items, struct ps_arena *arena, const char *list,
                                  const char *separators, struct ps_error *err);
