/* One layer of compression or one archive, taken off a stream.
 *
 * It gives all that was packed, or fails: bytes that belong to no stream or member are damage. */
#pragma once

#include "import/input/stream.h"

enum ps_archive_kind {
    PS_ARCHIVE_NONE,
    PS_ARCHIVE_DEFLATE,    /* gzip or zlib. libarchive would not check the one's CRC, nor know the
                            * other
                            */
    PS_ARCHIVE_FILTER,     /* any other compression */
    PS_ARCHIVE_SEQUENTIAL, /* an archive that is read from front to back */
    PS_ARCHIVE_INDEXED,    /* one that needs a file to seek in */
};

/* How much of a stream's start to judge it by. */
enum { PS_STREAM_HEAD_SIZE = 64 << 10 };

/* It does not find zlib, whose mark is too short to go by. */
enum ps_archive_kind ps_archive_detect(struct ps_span head);

/* Inflates as much of a zlib stream's start as fits, and returns how much that is. */
size_t ps_archive_try_zlib(struct ps_span head, uint8_t *out, size_t size);

struct ps_archive;

enum ps_archive_member_type {
    PS_ARCHIVE_FILE,
    PS_ARCHIVE_FOLDER,
    PS_ARCHIVE_HARD_LINK,
    PS_ARCHIVE_SYMBOLIC_LINK,
    PS_ARCHIVE_SPECIAL_FILE,
};

struct ps_archive_member {
    const char *path; /* NULL within compression; it holds until the next item */
    enum ps_archive_member_type kind;
};

/* The stream is borrowed. */
PS_MUST_CHECK struct ps_archive *ps_archive_open(struct ps_stream *stream,
                                                 enum ps_archive_kind kind, struct ps_error *err);
void ps_archive_close(struct ps_archive *archive);

/* 1, 0 after the last, or -1. Compression has one item. */
PS_MUST_CHECK int ps_archive_next(struct ps_archive *archive, struct ps_archive_member *member,
                                  struct ps_error *err);

/* A ps_stream_pull for the present item. */
ssize_t ps_archive_read(struct ps_archive *archive, uint8_t *out, size_t size,
                        struct ps_error *err);
