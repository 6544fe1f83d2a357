/* Strings: UTF-8, lists of texts, and the numbers, durations and sizes that users type.
 *
 * ICU decodes UTF-8, and the C library parses numbers, so callers must be in the "C" locale. */
#pragma once

#include "base/bytes.h"

enum { PS_DOS_EOF = 0x1a }; /* Ctrl-Z, with which some Windows programs end a file */

/* A list of borrowed strings, in an arena. Starts zeroed. */
struct ps_texts {
    const char **items;
    size_t count;
};

PS_MUST_CHECK int ps_texts_add(struct ps_texts *texts, struct ps_arena *arena, const char *text,
                               struct ps_error *err);
bool ps_texts_has(const struct ps_texts *texts, const char *text);

/* A u32 count, and that many texts. */
void ps_texts_put(struct ps_buffer *buffer, struct ps_texts texts);
struct ps_texts ps_texts_get(struct ps_cursor *cursor, struct ps_arena *arena);

/* Decodes a whole hand-edited file, as base/charset_decoder.h does. No-break spaces, curly quotes
 * and the minus sign, which word processors insert, become their ASCII forms. */
PS_MUST_CHECK char *ps_text_decode(struct ps_arena *arena, struct ps_span bytes,
                                   struct ps_error *err);

/* Copies text, truncating it to fit and replacing control characters and invalid UTF-8 with '?'.
 * For text from a peer or a file that is on its way to a terminal. */
void ps_text_sanitize(char *out, size_t out_size, struct ps_span text);

/* Decodes the first UTF-8 character of a non-empty span. Returns its size, or 0 if it is
 * invalid. */
size_t ps_text_code_point(struct ps_span bytes, uint32_t *code);

/* The number of line feeds in the text. */
size_t ps_text_line_count(struct ps_span text);

/* Strips spaces and tabs from both ends, in place. */
char *ps_text_trim(char *text);

bool ps_text_ends_with(const char *text, const char *end);

/* Each parser returns false unless all of the text is valid. */
bool ps_text_to_u64(const char *text, uint64_t *count);
bool ps_text_to_double(const char *text, double *number);
/* "250ms", "1.5s", "10m", "2h", or "forever", which is INFINITY. */
bool ps_text_to_duration(const char *text, double *duration_ms);
/* "0", "64KiB", "1.5GB" or "2T". A letter alone counts in 1024s, as it does for systemd and Slurm.
 */
bool ps_text_to_size(const char *text, uint64_t *size);
