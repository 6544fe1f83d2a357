/* Stores an array as byte planes, each compressed on its own: the first byte of every element, then
 * the second, and so on.
 *
 * A plane whose bytes are all equal takes two bytes, so narrow numbers in a wide type cost no more
 * than their width. Each plane has a descriptor, and perhaps a zstd frame; pskit-shard(5) gives the
 * bytes. A writer or a reader belongs to one thread. */
#pragma once

#include "container/compression.h"

/* Starts zeroed. Planes are appended to the first two buffers, which the caller empties. */
struct ps_plane_writer {
    struct ps_buffer descriptors, frames;
    struct ps_buffer planes;
    struct ps_compressor compressor;
};

/* Elements have `width` bytes, and need not be aligned. An empty array has no planes. The effort is
 * the usual one; a plane of long runs is always searched for matches. */
PS_MUST_CHECK int ps_planes_write(struct ps_plane_writer *writer, const void *elements,
                                  size_t count, size_t width, enum ps_compression_effort effort,
                                  struct ps_error *err);
void ps_plane_writer_free(struct ps_plane_writer *writer);

/* Starts zeroed. The caller sets the cursors, from which planes are taken. */
struct ps_plane_reader {
    struct ps_cursor descriptors, frames;
    struct ps_buffer planes;
    struct ps_decompressor decompressor;
};

PS_MUST_CHECK int ps_planes_read(struct ps_plane_reader *reader, void *elements, size_t count,
                                 size_t width, struct ps_error *err);
void ps_plane_reader_free(struct ps_plane_reader *reader);
