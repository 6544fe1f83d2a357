/* Online learning with --stream: a thread of server 0 copies chunks from the pipe to a spool in
 * RUN/stream, a little ahead of training, and the coordinator is told how many steps have data.
 * The spool lets a recovery replay the records since the last checkpoint.
 *
 * The pipe may hold several shards in a row, which are given the first one's fields. Its end ends
 * this start, and the next start's pipe continues the stream. The functions here are for the
 * coordinator's thread. */
#pragma once

#include "base/log.h"
#include "checkpoint/run_folder.h"
#include "coordinator/coordinator.h"
#include "data/dataset.h"
#include "net/event_loop.h"

struct ps_stream_ingest;

/* Everything is borrowed. */
struct ps_stream_ingest_config {
    const char *path;
    bool is_path_given;              /* to this start, rather than saved by an earlier one */
    const struct ps_run_folder *run; /* which may not be locked yet */
    const struct ps_log *log;
    double wait_ms; /* for which the pipe may be silent */
};

/* Reads the schema: from the run folder if the job has run before, or else from the pipe. */
PS_MUST_CHECK struct ps_stream_ingest *ps_stream_ingest_open(struct ps_stream_ingest_config config,
                                                             struct ps_error *err);
void ps_stream_ingest_close(struct ps_stream_ingest *ingest);

/* Writes the stream's catalog into the empty buffer, and opens a data set whose chunks are the
 * batches. They can be read after ps_stream_ingest_attach, by any one thread. */
PS_MUST_CHECK struct ps_dataset *ps_stream_ingest_dataset(struct ps_stream_ingest *ingest,
                                                          struct ps_buffer *catalog,
                                                          struct ps_error *err);

/* Opens the spool, once the run folder is locked, for a job that goes on from `position`. The job
 * is borrowed, and its step plan changes when the stream's end is known. */
PS_MUST_CHECK int ps_stream_ingest_attach(struct ps_stream_ingest *ingest, struct ps_job *job,
                                          const struct ps_training_state *position,
                                          struct ps_error *err);

/* Converts a record's number in the job, where every step counts as full, to that in the stream. */
uint64_t ps_stream_ingest_record_number(const struct ps_stream_ingest *ingest, uint64_t job_number);

/* Starts the thread, which wakes the loop whenever ps_stream_ingest_update_coordinator has work. */
PS_MUST_CHECK int ps_stream_ingest_start(struct ps_stream_ingest *ingest, struct ps_loop *loop,
                                         struct ps_error *err);

/* Tells the coordinator of new records, the stream's end or a failure. The step plan is left
 * unchanged if is_plan_in_use, as another thread may be reading it. */
void ps_stream_ingest_update_coordinator(struct ps_stream_ingest *ingest,
                                         struct ps_coordinator *coordinator, bool is_plan_in_use);

/* Follows the job's progress, and prunes after each checkpoint. */
void ps_stream_ingest_note(struct ps_stream_ingest *ingest, const struct ps_job_event *event,
                           const struct ps_training_state *position);
