/* Early writeback of a file that is written from its start and then synced, so that the disk works
 * meanwhile and fsync has little left to wait for. It is only advice: fsync reports any failure. */
#pragma once

#include "os/file.h"

/* Starts zeroed for each file, but for its first member. */
struct ps_writeback {
    bool drops_behind; /* as os/page_cache.h does, for a file that is not soon read again */
    uint64_t written_size, started_size;
};

/* Call this after each write, with its size. */
void ps_writeback_advance(struct ps_writeback *writeback, const struct ps_file *file, size_t size);
