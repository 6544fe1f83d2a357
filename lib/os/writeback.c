#include "os/writeback.h"

#include <fcntl.h>

enum { STEP_SIZE = 4 << 20 };

/* A small file stays in the page cache. Beyond its start, a large one is dropped once it is on
 * disk, so that it pushes nothing else out, and the next writes take the same few pages again. */
enum { CACHED_SIZE = 16 << 20, DROP_WINDOW_SIZE = 128 << 20 };

void ps_writeback_advance(struct ps_writeback *w, const struct ps_file *file, size_t size)
{
    w->written_size += size;
    /* Whole steps only: a page that is being written back would hold up the next write. */
    off_t start = (off_t)w->started_size, end = (off_t)(w->written_size / STEP_SIZE * STEP_SIZE);
    if (end == start)
        return;
    sync_file_range(file->descriptor, start, end - start, SYNC_FILE_RANGE_WRITE);
    w->started_size = (uint64_t)end;
    off_t first = PS_MAX(start - DROP_WINDOW_SIZE, CACHED_SIZE);
    if (first < start)
        posix_fadvise(file->descriptor, first, start - first, POSIX_FADV_DONTNEED);
}
