/* Writes the histories of one or more runs as a self-contained HTML page, which has no script and
 * loads nothing. */
#pragma once

#include "monitor/training_history.h"

#include <stdio.h>

enum { PS_REPORT_RUNS_MAX = 256 };

/* run_count is at least 1. The caller checks the stream for errors. */
void ps_html_write_report(FILE *out, struct ps_history *const *runs, size_t run_count);
