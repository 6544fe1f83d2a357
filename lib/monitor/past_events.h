/* Questions that a resuming job asks of the earlier starts in its events.jsonl.
 *
 * The file may be long, so each question reads only the part that it needs. Any thread may ask. A
 * file that cannot be read counts as empty. */
#pragma once

#include "os/dirfd_path.h"

#include <jansson.h>

#define PS_EVENTS_FILE "events.jsonl"

/* The options of the start that made the first checkpoint, or NULL. The caller owns them. */
json_t *ps_past_first_options(struct ps_dirfd_path run);

/* Whether the last start was killed before it could write its `end` event. */
bool ps_past_ends_in_crash(struct ps_dirfd_path run);

/* Whether the side-car evaluator has evaluated that global step, and no recovery has rolled the
 * result back. It reads the whole file. */
bool ps_past_has_sidecar_result(struct ps_dirfd_path run, uint64_t version);
