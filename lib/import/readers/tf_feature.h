/* Turns the Feature message of tf.Example and tf.SequenceExample into a cell:
 *
 *     Feature {1: {1: repeated bytes}, 2: {1: repeated float}, 3: {1: repeated int64}}
 */
#pragma once

#include "import/sink/record_sink.h"

/* Of a record, once its varints are unpacked. */
enum { PS_TF_VALUES_SIZE_MAX = 2 * PS_RECORD_SIZE_MAX };

/* Appends the feature's values to `out`, each string behind its size. The cell, which starts
 * zeroed, is the last cell->bytes.size bytes of `out`; its pointer is not set, as `out` may yet
 * move. Returns false if the message is malformed or over the limit. */
bool ps_tf_feature_read(struct ps_buffer *out, struct ps_span message, struct ps_cell *cell);

/* As ps_sink_put, and keeps the int64 that would otherwise read as missing. */
PS_MUST_CHECK int ps_tf_feature_put(struct ps_sink *sink, struct ps_column *column,
                                    struct ps_cell cell);
