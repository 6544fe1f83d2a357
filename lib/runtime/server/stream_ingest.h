/* Feeds a job with --stream: a thread of server 0 moves the pipe's chunks to RUN/stream, a little
 * ahead of training, and the coordinator is told how far it may go.
 *
 * The pipe may hold several shards in a row. Its end ends this start, and the next start's pipe
 * carries the stream on. */
#pragma once

#include "base/log.h"
#include "checkpoint/run_folder.h"
#include "coordinator/coordinator.h"
#include "data/dataset.h"

struct ps_ingest;

/* All is borrowed. */
struct ps_ingest_config {
    const char *path;
    bool is_path_given;       /* to this start, rather than saved by an earlier one */
    const struct ps_run *run; /* which may have yet to be claimed */
    const struct ps_log *log;
    double wait_ms; /* for which the pipe may be silent */
};

/* Gets the schema from the run folder if the job has been started before, and else from the pipe.
 */
PS_MUST_CHECK struct ps_ingest *ps_ingest_open(struct ps_ingest_config config,
                                               struct ps_error *err);
void ps_ingest_close(struct ps_ingest *ingest);

const struct ps_schema *ps_ingest_schema(const struct ps_ingest *ingest);

/* Gives batches by their numbers, once the feeder has settled. */
struct ps_chunk_fetcher ps_ingest_fetcher(struct ps_ingest *ingest);

/* For when the run folder is claimed. The job goes on from that position. It is borrowed, and its
 * pace changes once the stream's end is known. */
PS_MUST_CHECK int ps_ingest_settle(struct ps_ingest *ingest, struct ps_job *job,
                                   const struct ps_position *position, struct ps_error *err);

/* A record's number in the stream, from the one that its batch and its place there give it. */
uint64_t ps_ingest_record_number(const struct ps_ingest *ingest, uint64_t job_number);

/* `wake` is called on the feeder's thread when there is news. */
PS_MUST_CHECK int ps_ingest_start(struct ps_ingest *ingest, void (*wake)(void *context),
                                  void *context, struct ps_error *err);

/* Passes on the news. The pace is left alone while another thread may read it. */
void ps_ingest_steer(struct ps_ingest *ingest, struct ps_coordinator *coordinator,
                     bool is_pace_in_use);

/* Follows the job's progress, and prunes after each checkpoint. */
void ps_ingest_note(struct ps_ingest *ingest, const struct ps_event *event,
                    const struct ps_position *position);
