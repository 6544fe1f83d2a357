/* Bytes into UTF-8 with plain line feeds, a piece at a time. ICU does the decoding.
 *
 * The bytes are in the encoding that their byte-order mark gives, or else in the one that the user
 * names, or else in UTF-8. Nothing is guessed. A decoder belongs to one thread. */
#pragma once

#include "base/bytes.h"

enum { PS_DECODER_ROOM_MIN = 256 };

struct ps_decoder;

bool ps_decoder_finds_mark(struct ps_span head);

/* head is the start of the bytes, and encoding may be NULL. A lenient decoder replaces what is not
 * of the encoding, for a look at a file that may be anything. */
PS_MUST_CHECK struct ps_decoder *ps_decoder_new(struct ps_span head, const char *encoding,
                                                bool is_lenient, struct ps_error *err);
void ps_decoder_free(struct ps_decoder *decoder);

/* Decodes from the front of *in, which it shortens, into a room of PS_DECODER_ROOM_MIN bytes or
 * more. is_last says that nothing follows *in. Returns the size that it wrote, which may be 0. */
size_t ps_decoder_run(struct ps_decoder *decoder, uint8_t *out, size_t room, struct ps_span *in,
                      bool is_last);

/* NULL, or why the text ends where it does, such as "is not UTF-8". */
const char *ps_decoder_fault(const struct ps_decoder *decoder);
