/* ps_records(3), which reads shards by record number, as sessions and predictors use it.
 * A handle belongs to one thread at a time. */
#pragma once

#include "data/dataset.h"

struct ps_records {
    struct ps_dataset *dataset; /* not a live stream */
    const struct ps_catalog *catalog;
    bool is_lent; /* by a session, which owns the handle and the data set; ps_records_close ignores
                     it */
    size_t cache_size;

    size_t capacity; /* of the loader, and of each field's offsets */
    struct ps_loader *loader;
    size_t *offsets; /* [fields that vary in size, capacity + 1] */
};

/* Frees what reading has allocated, and zeroes the handle. The data set stays open. */
void ps_records_clear(struct ps_records *records);

/* The result points into the field. */
struct ps_field_info ps_field_info_of(const struct ps_field *field);
