/* The image stage of the input pipeline: decodes, crops and resizes a batch's images on its own
 * thread pool. A decoder belongs to one thread. */
#pragma once

#include "image/transform.h"

struct ps_batch_decoder;

/* The transforms and the schema, which numbers the columns, are borrowed. */
PS_MUST_CHECK struct ps_batch_decoder *
ps_batch_decoder_new(const struct ps_image_transforms *transforms, const struct ps_schema *schema,
                     size_t capacity, size_t thread_count, struct ps_error *err);
void ps_batch_decoder_free(struct ps_batch_decoder *decoder);

/* Replaces each transform's column of struct ps_stored_image by u8 [count, height, width,
 * channels]. The new columns are valid until the next call. */
PS_MUST_CHECK int ps_batch_decoder_prepare(struct ps_batch_decoder *decoder, struct ps_batch *batch,
                                           struct ps_error *err);

/* The JPEG library and its version, for a worker's fingerprint, as they affect the results. */
const char *ps_batch_decoder_library(void);
