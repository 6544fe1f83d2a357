/* Blocks that are aligned for the cache and for huge pages. */
#pragma once

#include "base/memory.h"

enum { PS_HUGE_PAGE_SIZE = 2 << 20 };

/* Like ps_allocate_aligned, but not zeroed, so that its pages take no memory until they are used.
 */
PS_MUST_CHECK void *ps_allocate_aligned_untouched(size_t size, struct ps_error *err);
