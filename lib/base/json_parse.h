/* jansson's parser, made safe against a failed allocation.
 *
 * When jansson cannot grow the buffer of a token, it drops a byte and goes on, so a text or a
 * number would silently change. Any thread may call this. */
#pragma once

#include "base/bytes.h"

#include <jansson.h>

/* As json_loadb. If memory ran out, it gives NULL, and errno is ENOMEM. `error` may be NULL. */
json_t *ps_json_parse(struct ps_span text, size_t flags, json_error_t *error);
