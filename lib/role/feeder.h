/* Feeds a job with --stream: a thread of server 0 moves the pipe's chunks to RUN/stream, a little
 * ahead of training, and the coordinator is told how far it may go.
 *
 * The pipe may hold several shards in a row. */
#pragma once

#include "base/log.h"
#include "data/dataset.h"
#include "job/coordinator.h"

struct ps_feeder;

/* Gets the schema from the run folder if the job has been started before, and else from the pipe.
 * The texts are borrowed. */
PS_MUST_CHECK struct ps_feeder *ps_feeder_open(const char *path, const char *run,
                                               struct ps_error *err);
void ps_feeder_close(struct ps_feeder *feeder);

const struct ps_schema *ps_feeder_schema(const struct ps_feeder *feeder);

/* Gives batches by their numbers, once the feeder has settled. */
struct ps_chunk_fetcher ps_feeder_fetcher(struct ps_feeder *feeder);

/* For when the run folder is claimed. The job goes on from that version. It is borrowed, and its
 * pace changes once the stream's end is known. */
PS_MUST_CHECK int ps_feeder_settle(struct ps_feeder *feeder, struct ps_job *job, uint64_t version,
                                   const struct ps_log *log, struct ps_error *err);

/* `wake` is called on the feeder's thread when there is news. The pipe may be silent for wait_ms.
 */
PS_MUST_CHECK int ps_feeder_start(struct ps_feeder *feeder, double wait_ms,
                                  void (*wake)(void *context), void *context, struct ps_error *err);

/* Passes on the news. The pace is left alone while another thread may read it. */
void ps_feeder_steer(struct ps_feeder *feeder, struct ps_coordinator *coordinator,
                     bool is_pace_in_use);

/* Follows the job's progress, and prunes after each checkpoint. */
void ps_feeder_note(struct ps_feeder *feeder, const struct ps_event *event);
