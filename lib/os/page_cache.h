/* Keeps a large file that is written or read only once from pushing everything else out of the page
 * cache. What has been passed is dropped, and the same few pages serve again. */
#pragma once

#include "os/file.h"

/* Call this for each range in turn. The file's start stays cached, and so does all of a small file.
 * It is only advice, and a page that is not yet on disk stays too. */
void ps_page_cache_drop(const struct ps_file *file, uint64_t first, uint64_t end);
