/* The data loader: takes record numbers, and gives a batch with the model's fields as columns.
 *
 * Shuffled records come from many chunks, so it keeps an LRU cache of decoded chunks. It belongs to
 * one thread. */
#pragma once

#include "data/dataset.h"
#include "data/record_layout.h"

struct ps_loader;

/* So many batches can be alive at once. */
enum { PS_LOADER_BUFFER_COUNT = 4 };

/* Fails unless each shard has each wanted field, in a form that fits, or the field can be missing.
 * A shard may lack labels unless needs_labels. Pixels of any size may
 * stand in for JPEG files. */
PS_MUST_CHECK int ps_catalog_check_fit(const struct ps_catalog *catalog,
                                       const struct ps_schema *wanted, bool needs_labels,
                                       struct ps_error *err);

/* Batches have the wanted fields as columns, for up to capacity records. The data set and the
 * schema are borrowed, and must fit. A column that is wanted as JPEG is of struct ps_stored_image.
 */
PS_MUST_CHECK struct ps_loader *ps_loader_new(struct ps_dataset *dataset,
                                              const struct ps_schema *wanted, size_t capacity,
                                              struct ps_error *err);

/* Likewise, but a column whose values are not needed is NULL, and is decoded only for its keys. So
 * is a label that some shard lacks. Batches come with key columns. The spec of the keys is
 * borrowed. */
PS_MUST_CHECK struct ps_loader *ps_loader_new_for(struct ps_dataset *dataset,
                                                  const struct ps_schema *wanted,
                                                  struct ps_field_needs needs, size_t capacity,
                                                  struct ps_error *err);
void ps_loader_free(struct ps_loader *loader);

/* The bytes that one record takes in a batch's column. */
size_t ps_loader_value_size(const struct ps_field *wanted);

/* Lets the cache grow to chunks of that plain size. It starts with room for one chunk. */
void ps_loader_set_cache_size(struct ps_loader *loader, size_t cache_size);

/* Gathers into one of the loader's buffers, each of which is allocated on first use. The batch is
 * valid until the next call with that buffer, and another thread may read it meanwhile. It has no
 * random keys. A stream takes only the records of a whole batch, and at its end gives fewer. */
PS_MUST_CHECK int ps_loader_gather(struct ps_loader *loader, size_t buffer, const uint64_t *records,
                                   size_t count, struct ps_batch *batch, struct ps_error *err);
