/* A run of a shard's records that is compressed as one.
 *
 * It holds one column for each field in turn: [record_count, shape of the field]. */
#pragma once

#include "format/section.h"
#include "tensor/schema.h"

enum { PS_SHARD_FORMAT = 1 };
#define PS_TAG_CHUNK PS_TAG('C', 'H', 'N', 'K')
#define PS_TAG_INDEX PS_TAG('I', 'N', 'D', 'X')

/* What the index says of a chunk. */
struct ps_chunk_entry {
    uint32_t record_count, stored_size;
    uint64_t checksum;
};

enum { PS_CHUNK_ENTRY_SIZE = 16 };

void ps_chunk_entry_put(struct ps_buffer *buffer, struct ps_chunk_entry entry);

/* Fills `columns`, and checks each label. first_record only serves messages. */
PS_MUST_CHECK int ps_chunk_decode(uint8_t *columns, struct ps_unpacker *unpacker,
                                  const struct ps_schema *schema, struct ps_span packed,
                                  size_t record_count, uint64_t first_record, struct ps_error *err);

/* Points values[f] at field f of one record. */
void ps_chunk_record(const uint8_t **values, const uint8_t *columns, const struct ps_schema *schema,
                     size_t record_count, size_t record);

/* Fails if a label's value is not one of its classes. */
PS_MUST_CHECK int ps_label_check(const struct ps_field *field, int64_t label, struct ps_error *err);
