/* The table of input formats. A new format is a reader in readers/, its value in enum
 * ps_import_format, and a row in this table. */
#pragma once

#include "import/readers/reader.h"

struct ps_format {
    const char *name;             /* for messages */
    enum ps_import_format family; /* the kind that detection gives the format's files */

    /* With neither read function, the files are collected in source->files for `finish`. */
    ps_text_reader *read_text;
    ps_file_reader *read_file;
    ps_source_finisher *finish;

    ps_format_test *has_magic; /* NULL if the first bytes cannot prove the format */
    const char *extensions;    /* those that prove the format, with spaces between them, or NULL */
};

extern const struct ps_format ps_formats[PS_IMPORT_FORMAT_COUNT];
