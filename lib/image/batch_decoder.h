/* Decodes, crops and resizes a batch's images. It belongs to one thread. */
#pragma once

#include "image/transform.h"

struct ps_batch_decoder;

/* The plan and the schema, which numbers the columns, are borrowed. */
PS_MUST_CHECK struct ps_batch_decoder *ps_batch_decoder_new(const struct ps_picture_plan *plan,
                                                            const struct ps_schema *schema,
                                                            size_t capacity, size_t thread_count,
                                                            struct ps_error *err);
void ps_batch_decoder_free(struct ps_batch_decoder *pictures);

/* Replaces the columns that the plan names, which are of struct ps_picture, by u8 [count, height,
 * width, channels]. They hold until the next call. */
PS_MUST_CHECK int ps_batch_decoder_prepare(struct ps_batch_decoder *pictures,
                                           struct ps_batch *batch, struct ps_error *err);

/* For a worker's fingerprint: what decodes JPEG files here, as that has a say in the bits. */
const char *ps_batch_decoder_library(void);
