/* Data-parallel evaluation in one process: replicas of a candidate share its weights, and take
 * ranges of the records on a thread each.
 *
 * A model with embedding tables spends most of its time on input and lookups, which a back end's
 * threads do not share. Any other model gets one replica with all the threads. The results do not
 * depend on the number of replicas. They belong to one thread. */
#pragma once

#include "eval/model_runner.h"

struct ps_replicas;

/* To evaluate the data's first record_count records. Every argument is borrowed. */
PS_MUST_CHECK struct ps_replicas *ps_replicas_new(struct ps_device_config device,
                                                  struct ps_dataset *data, uint64_t record_count,
                                                  const struct ps_eval_request *request,
                                                  struct ps_eval_candidate candidate,
                                                  struct ps_error *err);
void ps_replicas_free(struct ps_replicas *replicas);

/* Evaluates some more records, appends their prediction rows, and advances *done_count, which
 * starts at 0. After a failure the rows are those of all batches before the first that failed. */
PS_MUST_CHECK int ps_replicas_run(struct ps_replicas *replicas, uint64_t *done_count,
                                  struct ps_buffer *rows, struct ps_error *err);

/* Once all records are done: hands over the metrics, which the caller must close in any case. */
PS_MUST_CHECK int ps_replicas_take_result(struct ps_replicas *replicas,
                                          struct ps_eval_result *result, struct ps_error *err);
