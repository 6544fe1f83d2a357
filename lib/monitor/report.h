/* Runs' histories as one HTML page, which has no script and loads nothing. */
#pragma once

#include "monitor/history.h"

#include <stdio.h>

enum { PS_REPORT_RUNS_MAX = 256 };

/* There is at least one run. Failures show in the stream. */
void ps_report_write(FILE *out, struct ps_history *const *runs, size_t run_count);
