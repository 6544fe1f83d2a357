/* Options of an import that say two things about one label or one column. */
#pragma once

#include "import/sink/record_sink.h"

/* What the options alone show. */
PS_MUST_CHECK int ps_conflicts_check_options(const struct ps_import *import, struct ps_error *err);

/* What shows once a survey has found the columns. A pattern may cover a column that another option
 * names, as in `--fields 'x*' --drop x3`, but two roles or two joins never go together. */
PS_MUST_CHECK int ps_conflicts_check_columns(const struct ps_intake *intake, struct ps_error *err);
