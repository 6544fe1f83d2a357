/* Streaming conversion of text in any character encoding to UTF-8 with LF line ends, on ICU.
 *
 * The encoding is the one that the byte-order mark (BOM) gives, or else the one that the user
 * names, or else UTF-8. Nothing is guessed, so that no id changes in silence. A decoder belongs to
 * one thread. */
#pragma once

#include "base/bytes.h"

enum { PS_CHARSET_OUTPUT_MIN = 256 };

struct ps_charset_decoder;

bool ps_charset_has_bom(struct ps_span head);

/* `head` is the start of the input, and `encoding` may be NULL. A lenient decoder replaces invalid
 * bytes, for sniffing a file of unknown format. */
PS_MUST_CHECK struct ps_charset_decoder *ps_charset_decoder_new(struct ps_span head,
                                                                const char *encoding,
                                                                bool is_lenient,
                                                                struct ps_error *err);
void ps_charset_decoder_free(struct ps_charset_decoder *decoder);

/* Consumes bytes from the front of *in, and writes to `out`, whose capacity is at least
 * PS_CHARSET_OUTPUT_MIN. is_last says that no input follows *in. Returns the size written, which
 * may be 0. */
size_t ps_charset_decoder_run(struct ps_charset_decoder *decoder, uint8_t *out, size_t capacity,
                              struct ps_span *in, bool is_last);

/* Converts in place as much of the start of the input as needs no more than that, which for UTF-8
 * is most ASCII. Returns how many bytes it has consumed, and leaves in *size what they have become.
 */
size_t ps_charset_decoder_run_in_place(struct ps_charset_decoder *decoder, uint8_t *text,
                                       size_t *size);

/* NULL, or the reason that decoding stopped, such as "is not UTF-8". */
const char *ps_charset_decoder_error(const struct ps_charset_decoder *decoder);
