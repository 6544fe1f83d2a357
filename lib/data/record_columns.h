/* Operations on many records of a chunk builder at once, a column at a time. */
#pragma once

#include "data/chunk_builder.h"

/* The size of the first `count` records, as the builder's own `size` counts. */
size_t ps_record_columns_size(const struct ps_chunk_builder *records, size_t count);

/* Makes the builder hold exactly the first `count` values of each column. The builder is open,
 * and the caller may have appended values to its columns. */
PS_MUST_CHECK int ps_record_columns_set_count(struct ps_chunk_builder *records, size_t count,
                                              struct ps_error *err);

/* Appends the records from `first` to before `end`, of a builder with the same schema. */
PS_MUST_CHECK int ps_record_columns_append(struct ps_chunk_builder *to,
                                           const struct ps_chunk_builder *from, size_t first,
                                           size_t end, struct ps_error *err);
