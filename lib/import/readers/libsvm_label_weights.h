/* XGBoost starts a line of libsvm with label:weight, which is spelled as id:value is. Only the
 * first pairs of a whole file can show that they are labels, and that the file does not lack those.
 */
#pragma once

#include "base/bytes.h"

/* Starts zeroed. */
struct ps_label_weights {
    uint64_t first_ids; /* a bit for each below 63, and the last for all others */
    uint64_t later_ids;
    bool has_weights; /* a first value is not 1 */
    bool is_first_out_of_order, are_later_out_of_order;
};

/* For a line without a plain label: its ids as i64, none negative, and as many values as f32. */
void ps_label_weights_note(struct ps_label_weights *doubt, struct ps_span ids,
                           const uint8_t *values);

bool ps_label_weights_are_likely(const struct ps_label_weights *doubt);
