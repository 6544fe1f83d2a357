#include "os/writeback.h"

#include "os/page_cache.h"

#include <fcntl.h>

enum { STEP_SIZE = 4 << 20 };

/* A page can be dropped only once it is on disk, so each is tried until it is this far behind. */
enum { DROP_WINDOW_SIZE = 128 << 20 };

void ps_writeback_advance(struct ps_writeback *w, const struct ps_file *file, size_t size)
{
    w->written_size += size;
    /* Whole steps only: a page that is being written back would hold up the next write. */
    off_t start = (off_t)w->started_size, end = (off_t)(w->written_size / STEP_SIZE * STEP_SIZE);
    if (end == start)
        return;
    sync_file_range(file->descriptor, start, end - start, SYNC_FILE_RANGE_WRITE);
    w->started_size = (uint64_t)end;
    if (w->drops_behind)
        ps_page_cache_drop(file, (uint64_t)PS_MAX(start - DROP_WINDOW_SIZE, 0), (uint64_t)start);
}
