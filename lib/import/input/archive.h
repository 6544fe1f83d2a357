/* Reads one layer of compression, or one archive, from a stream. libarchive and zlib do the work.
 *
 * The reader gives everything that was stored, or fails: bytes that belong to no compressed stream
 * or member count as damage, where libarchive alone would skip them in silence. */
#pragma once

#include "import/input/stream.h"

enum ps_archive_kind {
    PS_ARCHIVE_NONE,
    PS_ARCHIVE_DEFLATE,    /* gzip, whose CRC libarchive does not check, or zlib */
    PS_ARCHIVE_FILTER,     /* any other compression */
    PS_ARCHIVE_SEQUENTIAL, /* an archive that is read from front to back */
    PS_ARCHIVE_INDEXED,    /* an archive that needs a file to seek in */
};

/* How many of a stream's first bytes detection looks at. */
enum { PS_STREAM_HEAD_SIZE = 64 << 10 };

/* Does not detect zlib, whose header is too short to rely on. */
enum ps_archive_kind ps_archive_detect(struct ps_span head);

/* Inflates the start of a zlib stream into `out`, and returns the size that it wrote. */
size_t ps_archive_try_zlib(struct ps_span head, uint8_t *out, size_t size);

enum ps_archive_member_type {
    PS_ARCHIVE_FILE,
    PS_ARCHIVE_FOLDER,
    PS_ARCHIVE_HARD_LINK,
    PS_ARCHIVE_SYMBOLIC_LINK,
    PS_ARCHIVE_SPECIAL_FILE,
};

/* Valid only during its visit. */
struct ps_archive_member {
    struct ps_archive *archive;
    const char *path; /* NULL within compression, which has one member */
    enum ps_archive_member_type kind;
};

typedef int ps_archive_visitor(void *context, const struct ps_archive_member *member);

/* Visits the members in their stored order. Stops at a visit that does not return 0, and returns
 * that result. */
PS_MUST_CHECK int ps_archive_for_each(struct ps_stream *stream, enum ps_archive_kind kind,
                                      ps_archive_visitor *visit, void *context,
                                      struct ps_error *err);

/* Reads from the current member, as a ps_stream_pull does. */
ssize_t ps_archive_read(struct ps_archive *archive, uint8_t *out, size_t size,
                        struct ps_error *err);
