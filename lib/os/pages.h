/* Large zeroed blocks from mmap, on transparent huge pages where the kernel has them. Unlike those
 * of ps_allocate_block, the pages take no memory until they are touched. */
#pragma once

#include "base/error.h"

/* Starts zeroed. */
struct ps_pages {
    uint8_t *data;
    size_t size;
};

PS_MUST_CHECK int ps_pages_map(struct ps_pages *pages, size_t size, struct ps_error *err);
void ps_pages_unmap(struct ps_pages *pages);
