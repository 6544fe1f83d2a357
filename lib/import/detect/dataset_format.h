/* The format of an import, judged by the first files that it holds. */
#pragma once

#include "import/input/directory_walk.h"

/* Gives a kind as ps_detect_file_kind does, or PS_IMPORT_WEBDATASET. It makes a walk of its own. */
PS_MUST_CHECK int ps_detect_dataset_format(struct ps_walk *walk, enum ps_import_format *format,
                                           struct ps_error *err);

/* Such as "CSV". */
const char *ps_format_name(enum ps_import_format format);
