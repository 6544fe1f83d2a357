#include "os/page_cache.h"

#include <fcntl.h>

/* The kernel skips a large page that a range covers only in part, so ranges are of whole steps. */
enum { STEP_SIZE = 4 << 20, CACHED_SIZE = 16 << 20 };

void ps_page_cache_drop(const struct ps_file *file, uint64_t first, uint64_t end)
{
    first = PS_MAX(first - first % STEP_SIZE, CACHED_SIZE);
    end -= end % STEP_SIZE;
    if (first < end)
        posix_fadvise(file->descriptor, (off_t)first, (off_t)(end - first), POSIX_FADV_DONTNEED);
}
