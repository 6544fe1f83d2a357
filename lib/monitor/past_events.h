/* What a run's events.jsonl says of earlier starts. Any thread may ask. A file that cannot be read
 * counts as empty. */
#pragma once

#include "os/location.h"

#include <jansson.h>

#define PS_EVENTS_FILE "events.jsonl"

/* The options of the start that made the first checkpoint, or NULL. The caller owns them. */
json_t *ps_past_first_options(struct ps_location run);

/* Whether the last start was cut off before it could say how it ended. */
bool ps_past_ends_in_crash(struct ps_location run);

/* Whether there is the side-car's score of that version, and no recovery has undone it. */
bool ps_past_has_side_score(struct ps_location run, uint64_t version);
