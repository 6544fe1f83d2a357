/* What a file's name says of its content. Letter case does not count. */
#pragma once

#include <stdbool.h>

#define PS_COMPRESSION_EXTENSIONS "gz bz2 xz zst zstd lz4 lz lzma z zz zlib gzip"

/* Whether the name ends with a point and one of the endings, which have spaces between them. */
bool ps_filename_has_extension(const char *name, const char *extensions);

/* A tar archive, compressed or not. */
bool ps_filename_is_tar(const char *name);

/* Any archive or compression, whether we read it or not. */
bool ps_filename_is_archive(const char *name);

/* A format that holds records, whether we read it or not. */
bool ps_filename_is_data(const char *name);

/* A format that holds none: a document, a program, a checksum. */
bool ps_filename_is_document(const char *name);

/* A word such as README or schema, for a text about the data. */
bool ps_filename_is_metadata(const char *name);
