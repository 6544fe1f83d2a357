/* Writes a job's events as scalars to a TensorBoard event file. pskit-events(5) lists the tags.
 *
 * A writer belongs to one thread. */
#pragma once

#include "os/dirfd_path.h"

#include <jansson.h>

/* Starts zeroed, except that `file` is PS_FILE_CLOSED. */
struct ps_tensorboard {
    struct ps_file file;
    struct ps_buffer pending;
    double flushed_at, counted_at; /* in seconds since 1970 */
    uint64_t record_count;         /* since counted_at */
};

/* Makes a new file in the folder, whose name sorts after those that are there. */
PS_MUST_CHECK int ps_tensorboard_open(struct ps_tensorboard *writer, struct ps_arena *arena,
                                      struct ps_dirfd_path folder, struct ps_error *err);

/* Adds an event of events.jsonl. Steps are flushed about once a second. After a failure the writer
 * is closed, and a closed writer does nothing. */
PS_MUST_CHECK int ps_tensorboard_add_event(struct ps_tensorboard *writer, json_t *event,
                                           struct ps_error *err);

void ps_tensorboard_close(struct ps_tensorboard *writer);
