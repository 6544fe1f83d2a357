/* What a file's name says of its content. Letter case does not count. */
#pragma once

#include <stdbool.h>

#define PS_COMPRESSION_ENDINGS "gz bz2 xz zst zstd lz4 lz lzma z zz zlib gzip"

/* Whether the name ends with a point and one of the endings, which have spaces between them. */
bool ps_name_has_ending(const char *name, const char *endings);

/* A tar archive, compressed or not. */
bool ps_name_says_tar(const char *name);

/* Any archive or compression, whether we read it or not. */
bool ps_name_says_packed(const char *name);

/* A format that holds records, whether we read it or not. */
bool ps_name_says_records(const char *name);

/* A format that holds none: a document, a program, a checksum. */
bool ps_name_says_document(const char *name);

/* A word such as README or schema, for a text about the data. */
bool ps_name_says_note(const char *name);
