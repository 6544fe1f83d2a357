/* The texts of cells and names, and the numbers that they spell. */
#pragma once

#include "import/import.h"

struct ps_number {
    enum {
        PS_NUMBER_WHOLE,
        PS_NUMBER_ID, /* digits that a number would not keep: leading zeros, or too many for i64 */
        PS_NUMBER_REAL,
    } kind;
    bool is_exact;                          /* `whole` holds it, as it does 7.0 */
    bool is_rounded;                        /* it is an integer, and `real` is another */
    bool has_fraction_mark, has_group_mark; /* a point or a comma, in that role */
    int64_t whole;
    double real;
};

/* A double holds every integer up to this one. */
#define PS_EXACT_SUM_INTEGER_MAX ((int64_t)1 << 53)

static inline struct ps_number ps_number_of_integer(int64_t whole)
{
    double real = (double)whole;
    return (struct ps_number){.kind = PS_NUMBER_WHOLE,
                              .is_exact = true,
                              .is_rounded = real == 0x1p63 || (int64_t)real != whole,
                              .whole = whole,
                              .real = real};
}

/* Takes the whole word, with that decimal mark and perhaps the other between groups of three
 * digits. The result is the nearest double. */
bool ps_word_to_number(struct ps_span word, enum ps_import_mark mark, struct ps_number *number);

/* With a decimal point, and no groups. */
bool ps_word_to_plain_number(struct ps_span word, struct ps_number *number);

/* With either mark. */
bool ps_word_is_number(struct ps_span word);

/* The quick way for most cells: up to 18 digits, without a sign or a leading zero. */
static inline bool ps_word_to_count(struct ps_span word, int64_t *count)
{
    if (word.size - 1 >= 18 || (word.data[0] == '0' && word.size > 1))
        return false;
    int64_t value = 0;
    for (size_t i = 0; i < word.size; i++) {
        unsigned digit = word.data[i] - (unsigned)'0';
        if (digit > 9)
            return false;
        value = value * 10 + digit;
    }
    *count = value;
    return true;
}

/* Likewise, with the .0 that pandas adds if the mark is a point. */
static inline bool ps_word_to_padded_count(struct ps_span word, enum ps_import_mark mark,
                                           int64_t *count)
{
    if (mark == PS_MARK_POINT && word.size > 2 && memcmp(word.data + word.size - 2, ".0", 2) == 0)
        word.size -= 2;
    return ps_word_to_count(word, count);
}

struct ps_number ps_number_of_element(enum ps_dtype dtype, const uint8_t *array, size_t index);

struct ps_word_text {
    char text[64];
};

struct ps_word_text ps_number_text(const struct ps_number *number);

/* Cut short and scrubbed, for a message. */
struct ps_word_text ps_word_quote(struct ps_span word);

/* Without spaces, tabs and no-break spaces at its ends. */
struct ps_span ps_word_trim(struct ps_span word);

bool ps_word_is_utf8(struct ps_span word);

/* Whether it is that text, in any case of ASCII letters. */
bool ps_word_is(struct ps_span word, const char *text);

/* Likewise for one of several words, which have spaces between them. */
bool ps_word_is_one_of(struct ps_span word, const char *words);

/* Fills `out` with a name in Unicode's composed form, so that macOS's spelling equals others', and
 * if is_folded in lower case. A zero byte follows it. Bytes that are no UTF-8 stay as they are. */
struct ps_span ps_word_normalise(struct ps_buffer *out, struct ps_span word, bool is_folded);

/* Cuts the first item, trimmed, off a list that has one of the separators between its items. */
struct ps_span ps_word_next_item(struct ps_span *list, const char *separators);

/* Adds the trimmed items of a list that has one of the separators between them, but no blank one.
 */
PS_MUST_CHECK int ps_words_split(struct ps_texts *items, struct ps_arena *arena, const char *list,
                                 const char *separators, struct ps_error *err);
