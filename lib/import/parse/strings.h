/* The texts of cells and names, and the numbers that they spell. */
#pragma once

#include "import/import.h"

struct ps_number {
    enum {
        PS_NUMBER_INTEGER,
        PS_NUMBER_ID, /* digits that a number would not keep: leading zeros, or too many for i64 */
        PS_NUMBER_FLOAT,
    } kind;
    bool is_exact;                          /* `whole` holds it, as it does 7.0 */
    bool is_rounded;                        /* it is an integer, and `real` is another */
    bool has_fraction_mark, has_group_mark; /* a point or a comma, in that role */
    int64_t i64;
    double f64;
};

/* A double holds every integer up to this one. */
#define PS_F64_INTEGER_MAX ((int64_t)1 << 53)

static inline struct ps_number ps_number_of_integer(int64_t i64)
{
    double f64 = (double)i64;
    return (struct ps_number){.kind = PS_NUMBER_INTEGER,
                              .is_exact = true,
                              .is_rounded = f64 == 0x1p63 || (int64_t)f64 != i64,
                              .i64 = i64,
                              .f64 = f64};
}

/* Takes the whole word, with that decimal mark and perhaps the other between groups of three
 * digits. The result is the nearest double. */
bool ps_number_parse(struct ps_span text, enum ps_import_mark mark, struct ps_number *number);

/* With a decimal point, and no groups. */
bool ps_number_parse_plain(struct ps_span text, struct ps_number *number);

/* With either mark. */
bool ps_number_is_valid(struct ps_span text);

/* The quick way for most cells: up to 18 digits, without a sign or a leading zero. */
static inline bool ps_number_parse_count(struct ps_span text, int64_t *count)
{
    if (text.size - 1 >= 18 || (text.data[0] == '0' && text.size > 1))
        return false;
    int64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = text.data[i] - (unsigned)'0';
        if (digit > 9)
            return false;
        value = value * 10 + digit;
    }
    *count = value;
    return true;
}

/* Likewise, with the .0 that pandas adds if the mark is a point. */
static inline bool ps_number_parse_padded_count(struct ps_span text, enum ps_import_mark mark,
                                                int64_t *count)
{
    if (mark == PS_MARK_POINT && text.size > 2 && memcmp(text.data + text.size - 2, ".0", 2) == 0)
        text.size -= 2;
    return ps_number_parse_count(text, count);
}

struct ps_number ps_number_of_element(enum ps_dtype dtype, const uint8_t *array, size_t index);

struct ps_short_string {
    char text[64];
};

struct ps_short_string ps_number_text(const struct ps_number *number);

/* Cut short and scrubbed, for a message. */
struct ps_short_string ps_string_quote(struct ps_span text);

/* Without spaces, tabs and no-break spaces at its ends. */
struct ps_span ps_string_trim(struct ps_span text);

bool ps_word_is_utf8(struct ps_span text);

/* Whether it is that text, in any case of ASCII letters. */
bool ps_string_is(struct ps_span text, const char *other);

/* Likewise for one of several words, which have spaces between them. */
bool ps_string_is_one_of(struct ps_span text, const char *words);

/* Fills `out` with a name in Unicode's composed form, so that macOS's spelling equals others', and
 * if is_folded in lower case. A zero byte follows it. Bytes that are no UTF-8 stay as they are. */
struct ps_span ps_string_normalise(struct ps_buffer *out, struct ps_span text, bool is_folded);

/* Cuts the first item, trimmed, off a list that has one of the separators between its items. */
struct ps_span ps_string_next_item(struct ps_span *list, const char *separators);

/* Adds the trimmed items of a list that has one of the separators between them, but no blank one.
 */
PS_MUST_CHECK int ps_string_split(struct ps_texts *items, struct ps_arena *arena, const char *list,
                                  const char *separators, struct ps_error *err);
