/* Refuses import options that contradict each other or name no column, so that a misspelled or
 * overruled option never passes for one that has had its effect. */
#pragma once

#include "import/sink/state.h"

/* The checks that need no data. */
PS_MUST_CHECK int ps_import_check_options(const struct ps_import *options, struct ps_error *err);

/* The checks that need the columns of the first pass. A pattern may cover a column that another
 * option names, as in `--fields 'x*' --drop x3`, but a column never has two roles or two joins. */
PS_MUST_CHECK int ps_import_check_columns(struct ps_sink *sink);

/* That part of them for --time, which --like needs too, once it has seen every column. */
PS_MUST_CHECK int ps_import_check_times(const struct ps_sink *sink);
