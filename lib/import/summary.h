/* Logs what an import has written and what it has left out, so that the user can check the inferred
 * types before training on them. */
#pragma once

#include "import/detect/data_split.h"
#include "import/detect/ignored_files.h"
#include "import/formats.h"

/* hidden_count is the number of hidden files and links that the walk has skipped. */
void ps_import_print_summary(const struct ps_source *source, const struct ps_ignored *ignored,
                             size_t hidden_count, const struct ps_data_split *split);
