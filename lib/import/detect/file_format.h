/* Detects the format of one file, from its first bytes and, where those cannot tell, its name. */
#pragma once

#include "import/formats.h"

/* The format whose magic bytes the head starts with, or 0. */
enum ps_import_format ps_detect_magic(struct ps_span head);

/* For a format that we know and do not read: its name, and what to do instead. Otherwise NULL. */
const char *ps_detect_unsupported(struct ps_span head);

/* Whether a file of that kind may be a table about the images beside it. Their captions and boxes
 * may look like CSV too, but are not named so. */
bool ps_detect_is_table(const struct ps_walk_entry *entry, int kind);

/* Gives the family of the file's format, 0, or a PS_FILE_KIND. Only the file's size tells CIFAR
 * from IDX, so both are PS_IMPORT_IDX, or PS_FILE_KIND_BINARY where neither name nor header shows
 * them. */
PS_MUST_CHECK int ps_detect_file_kind(const struct ps_import *import,
                                      const struct ps_walk_entry *entry, int *kind,
                                      struct ps_error *err);
