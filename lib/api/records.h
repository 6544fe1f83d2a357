/* ps_records(3), which reads shards by record number, as sessions and predictors use it.
 * A handle belongs to one thread at a time. */
#pragma once

#include "data/dataset.h"

/* A handle on a borrowed data set, which must not be a live stream, with a cache for shuffled
 * reading. ps_records_close ignores the handle, so it can be lent to callers; ps_records_unwrap
 * frees it. */
PS_MUST_CHECK struct ps_records *ps_records_wrap(struct ps_dataset *dataset, struct ps_error *err);
void ps_records_unwrap(struct ps_records *records);

struct ps_dataset *ps_records_dataset(const struct ps_records *records);
