/* One layer of compression or one archive, taken off a stream.
 *
 * It gives all that was packed, or fails: bytes that belong to no stream or member are damage. */
#pragma once

#include "import/input/stream.h"

enum ps_packing {
    PS_PACKED_NOT,
    PS_PACKED_DEFLATE, /* gzip or zlib. libarchive would not check the one's CRC, nor know the other
                        */
    PS_PACKED_FILTER,  /* any other compression */
    PS_PACKED_TAPE,    /* an archive that is read from front to back */
    PS_PACKED_INDEXED, /* one that needs a file to seek in */
};

/* How much of a stream's start to judge it by. */
enum { PS_HEAD_SIZE = 64 << 10 };

/* It does not find zlib, whose mark is too short to go by. */
enum ps_packing ps_packing_of(struct ps_span head);

/* Inflates as much of a zlib stream's start as fits, and returns how much that is. */
size_t ps_packing_try_zlib(struct ps_span head, uint8_t *out, size_t size);

struct ps_package;

enum ps_item_kind {
    PS_ITEM_FILE,
    PS_ITEM_FOLDER,
    PS_ITEM_HARD_LINK,
    PS_ITEM_SYMBOLIC_LINK,
    PS_ITEM_OTHER,
};

struct ps_package_item {
    const char *path; /* NULL within compression; it holds until the next item */
    enum ps_item_kind kind;
};

/* The stream is borrowed. */
PS_MUST_CHECK struct ps_package *ps_package_open(struct ps_stream *stream, enum ps_packing packing,
                                                 struct ps_error *err);
void ps_package_close(struct ps_package *package);

/* 1, 0 after the last, or -1. Compression has one item. */
PS_MUST_CHECK int ps_package_next(struct ps_package *package, struct ps_package_item *item,
                                  struct ps_error *err);

/* A ps_stream_pull for the present item. */
ssize_t ps_package_read(struct ps_package *package, uint8_t *out, size_t size,
                        struct ps_error *err);
