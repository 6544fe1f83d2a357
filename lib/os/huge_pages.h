/* Large zeroed blocks from mmap, on transparent huge pages where the kernel has them. Unlike those
 * of ps_allocate_aligned, the pages take no memory until they are touched. */
#pragma once

#include "base/error.h"

/* Starts zeroed. */
struct ps_huge_pages {
    uint8_t *data;
    size_t size;
};

PS_MUST_CHECK int ps_huge_pages_map(struct ps_huge_pages *pages, size_t size, struct ps_error *err);

/* Keeps the contents, which may move, and copies nothing. The block may be unmapped so far. */
PS_MUST_CHECK int ps_huge_pages_resize(struct ps_huge_pages *pages, size_t size,
                                       struct ps_error *err);
void ps_huge_pages_unmap(struct ps_huge_pages *pages);
