/* Classifies files by name, for the cases that their contents cannot decide. Case is ignored. */
#pragma once

#include <stdbool.h>

#define PS_COMPRESSION_EXTENSIONS "gz bz2 xz zst zstd lz4 lz lzma z zz zlib gzip"

/* Whether the name ends with a dot and one of the extensions, which have spaces between them. */
bool ps_filename_has_extension(const char *name, const char *extensions);

/* A tar archive, compressed or not. */
bool ps_filename_is_tar(const char *name);

/* Any archive or compression, whether we read it or not. */
bool ps_filename_is_archive(const char *name);

/* A format that holds records, whether we read it or not. */
bool ps_filename_is_data(const char *name);

/* A format that holds no records: a document, a program, a checksum. */
bool ps_filename_is_document(const char *name);

/* A name with a word such as README or schema, which marks a text about the data. */
bool ps_filename_is_metadata(const char *name);
