/* Streaming conversion of text in any character encoding to UTF-8 with LF line ends, on ICU.
 *
 * The encoding is the one that the byte-order mark (BOM) gives, or else the one that the user
 * names, or else UTF-8. Nothing is guessed, so that no id changes in silence. A decoder belongs to
 * one thread. */
#pragma once

#include "base/bytes.h"

enum { PS_DECODER_ROOM_MIN = 256 };

struct ps_decoder;

bool ps_decoder_finds_mark(struct ps_span head);

/* `head` is the start of the input, and `encoding` may be NULL. A lenient decoder replaces invalid
 * bytes, for sniffing a file of unknown format. */
PS_MUST_CHECK struct ps_decoder *ps_decoder_new(struct ps_span head, const char *encoding,
                                                bool is_lenient, struct ps_error *err);
void ps_decoder_free(struct ps_decoder *decoder);

/* Consumes bytes from the front of *in, and writes to `out`, whose capacity is at least
 * PS_DECODER_ROOM_MIN. is_last says that no input follows *in. Returns the size written, which may
 * be 0. */
size_t ps_decoder_run(struct ps_decoder *decoder, uint8_t *out, size_t capacity, struct ps_span *in,
                      bool is_last);

/* NULL, or the reason that decoding stopped, such as "is not UTF-8". */
const char *ps_decoder_fault(const struct ps_decoder *decoder);
