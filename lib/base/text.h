/* Text as people save it, and the numbers in it. */
#pragma once

#include "base/bytes.h"

enum { PS_DOS_END = 0x1a };

/* Decodes a whole file that a person has typed, as base/decoder.h does. No-break spaces, curly
 * quotes and the minus sign, which word processors put in, become their ASCII forms. */
PS_MUST_CHECK char *ps_text_decode(struct ps_arena *arena, struct ps_span bytes,
                                   struct ps_error *err);

/* Copies text, replacing control characters and bytes that are no UTF-8 with '?', and cutting it
 * to fit. For words that come from a peer or a file, on their way to a terminal. */
void ps_text_scrub(char *out, size_t out_size, struct ps_span text);

/* The size of the UTF-8 character that bytes start with, or 0 if it is malformed. */
size_t ps_text_character(struct ps_span bytes, uint32_t *code);

/* How many line feeds it has. */
size_t ps_text_line_count(struct ps_span text);

/* Cuts the blanks off both ends, in place. */
char *ps_text_trim(char *text);

bool ps_text_ends_with(const char *text, const char *end);

/* Each takes the whole of text, or returns false. */
bool ps_text_to_count(const char *text, uint64_t *count);
bool ps_text_to_real(const char *text, double *real);
/* "250ms", "1.5s", "10m", "2h", or "forever", which is INFINITY. */
bool ps_text_to_duration(const char *text, double *duration_ms);
/* "0", "64KiB", "1.5GB" or "2T". A letter alone counts in 1024s, as it does for systemd and Slurm.
 */
bool ps_text_to_size(const char *text, uint64_t *size);
