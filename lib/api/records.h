/* What the rest of the public API needs of ps_records. */
#pragma once

#include "data/dataset.h"

/* A handle on a borrowed data set, which is no live stream, with a cache for shuffled reading.
 * ps_records_close leaves it alone, so it can be lent to callers; ps_records_unwrap frees it. */
PS_MUST_CHECK struct ps_records *ps_records_wrap(struct ps_dataset *dataset, struct ps_error *err);
void ps_records_unwrap(struct ps_records *records);

struct ps_dataset *ps_records_dataset(const struct ps_records *records);
