/* A column as a chunk of shard format 4 stores it: a skippable zstd frame that describes it, and
 * the zstd frames of its byte planes. pskit-shard(5) gives the bytes. */
#pragma once

#include "data/byte_planes.h"
#include "data/column.h"

/* A column that has been found in a chunk, and not yet decoded. */
struct ps_stored_column {
    size_t plain_size; /* as declared; at most PS_SECTION_SIZE_MAX */
    bool has_dictionary;
    struct ps_span descriptors, frames;
};

/* Appends the column. A dictionary's entries must be in the order of their first use. `scratch`
 * starts zeroed, and the caller frees it. */
PS_MUST_CHECK int ps_item_column_encode(struct ps_buffer *out, const struct ps_item_column *column,
                                        const struct ps_field *field,
                                        struct ps_plane_writer *writer, struct ps_buffer *scratch,
                                        struct ps_error *err);

/* Whether the bytes start as a stored column does, and not as an ordinary zstd frame. */
bool ps_stored_column_starts(struct ps_span bytes);

/* Takes the next column. The cursor fails if it is malformed, or too small for what it declares. */
struct ps_stored_column ps_stored_column_get(struct ps_cursor *cursor);

/* Checks every count, code and size. The column does not borrow from the stored bytes. */
PS_MUST_CHECK int ps_item_column_decode(struct ps_item_column *column,
                                        const struct ps_stored_column *stored,
                                        const struct ps_field *field, size_t record_count,
                                        struct ps_plane_reader *reader, struct ps_error *err);
