/* Records as JSON, on standard output. */
#pragma once

#include "schema/schema.h"

/* One line. What is missing or not finite is null, and bytes are in base64. */
void cli_print_record(const struct ps_schema *schema, const struct ps_span *values);
