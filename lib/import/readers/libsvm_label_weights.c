#include "import/readers/libsvm_label_weights.h"

#include "tensor/shape.h"

enum { LAST_BIT = 63 };

void ps_label_weights_note(struct ps_label_weights *doubt, struct ps_span ids,
                           const uint8_t *values)
{
    int64_t id, previous = -1;
    for (size_t i = 0; i < ids.size / sizeof id; i++) {
        memcpy(&id, ids.data + i * sizeof id, sizeof id);
        uint64_t bit = (uint64_t)1 << PS_MIN(id, LAST_BIT);
        if (i == 0) {
            doubt->first_ids |= bit;
            doubt->has_weights |= ps_dtype_read(PS_F32, values, 0) != 1;
        } else {
            doubt->later_ids |= bit;
            doubt->is_first_out_of_order |= i == 1 && id <= previous;
            doubt->are_later_out_of_order |= i > 1 && id <= previous;
        }
        previous = id;
    }
}

/* Labels count the classes from 0, and stand outside the order of the ids. */
bool ps_label_weights_are_likely(const struct ps_label_weights *doubt)
{
    const uint64_t zero_and_one = 3, first = doubt->first_ids;
    bool count_from_zero =
        first >= zero_and_one && (first & (first + 1)) == 0 && first >> LAST_BIT == 0;
    return first == zero_and_one ||
           (count_from_zero && doubt->has_weights && !(first & doubt->later_ids)) ||
           (doubt->is_first_out_of_order && !doubt->are_later_out_of_order);
}
