/* Predictions on standard output, a row for each record: CSV, or JSON Lines with --json. */
#pragma once

#include "role/score.h"

/* The context is a struct cli. */
int cli_print_predictions(void *context, const struct ps_predictions *predictions,
                          struct ps_error *err);
