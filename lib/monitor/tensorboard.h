/* A job's events as scalars in a TensorBoard file. pskit-events(5) lists the tags. */
#pragma once

#include "os/location.h"

#include <jansson.h>

/* Starts zeroed but for its file, which is closed. */
struct ps_tensorboard {
    struct ps_file file;
    struct ps_buffer pending;
    double flushed_at, counted_at; /* in seconds since 1970 */
    uint64_t record_count;         /* since the latter */
};

/* Makes a new file in the folder, whose name sorts after those that are there. */
PS_MUST_CHECK int ps_tensorboard_open(struct ps_tensorboard *board, struct ps_arena *arena,
                                      struct ps_location folder, struct ps_error *err);

/* Takes a line of events.jsonl. Steps are written about once a second. After a failure the board is
 * closed, and a closed one does nothing. */
PS_MUST_CHECK int ps_tensorboard_note(struct ps_tensorboard *board, json_t *event,
                                      struct ps_error *err);

void ps_tensorboard_close(struct ps_tensorboard *board);
