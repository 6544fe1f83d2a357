/* Imports the feature lists of a tf.SequenceExample:
 *
 *     FeatureLists {1: repeated {1: name, 2: FeatureList {1: repeated Feature}}}
 *
 * Each list becomes a column with the values of all its steps, in order. If some step has other
 * than one value, the column NAME.lengths has each step's count, so that nothing is lost. */
#pragma once

#include "import/sink/record_sink.h"

/* Adds the lists of a whole SequenceExample to the current record, after its context. */
PS_MUST_CHECK int ps_tf_feature_lists_put(struct ps_sink *sink, struct ps_span record);
