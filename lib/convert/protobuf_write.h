/* Appends Protocol Buffers fields to a buffer, with nanopb's wire-format encoder.
 *
 * Fields are written one at a time, so that the caller can stream a value that is larger than
 * memory. As with every ps_buffer, a failure is checked once, at the end. */
#pragma once

#include "base/bytes.h"

void ps_protobuf_put_integer(struct ps_buffer *out, unsigned field, uint64_t value);
void ps_protobuf_put_float(struct ps_buffer *out, unsigned field, float value);
void ps_protobuf_put_double(struct ps_buffer *out, unsigned field, double value);
void ps_protobuf_put_string(struct ps_buffer *out, unsigned field, const char *text);

/* Starts a length-delimited field. The caller appends the `size` bytes. */
void ps_protobuf_put_length(struct ps_buffer *out, unsigned field, uint64_t size);

/* Appends `message` as an embedded message, and frees that buffer. The caller appends the last
 * rest_size bytes of the message. */
void ps_protobuf_put_message(struct ps_buffer *out, unsigned field, struct ps_buffer *message,
                             uint64_t rest_size);
