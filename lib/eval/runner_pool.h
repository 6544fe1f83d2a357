/* Data-parallel evaluation in one process: a model runner for each thread. The runners share a
 * candidate's weights, and each takes its own ranges of the records.
 *
 * A model with embedding tables spends most of its time on input and lookups, which a back end's
 * threads do not share. Any other model gets one runner with all the threads. The results do not
 * depend on the number of runners. A pool belongs to one thread. */
#pragma once

#include "eval/model_runner.h"

struct ps_runner_pool;

/* To evaluate the data's first record_count records. Every argument is borrowed. */
PS_MUST_CHECK struct ps_runner_pool *
ps_runner_pool_new(struct ps_device_config device, struct ps_dataset *data, uint64_t record_count,
                   const struct ps_eval_request *request, struct ps_eval_candidate candidate,
                   struct ps_error *err);
void ps_runner_pool_free(struct ps_runner_pool *pool);

/* Evaluates some more records, appends their prediction rows, and advances *done_count, which
 * starts at 0. After a failure the rows are those of all batches before the first that failed. */
PS_MUST_CHECK int ps_runner_pool_run(struct ps_runner_pool *pool, uint64_t *done_count,
                                     struct ps_buffer *rows, struct ps_error *err);

/* Once all records are done: hands over the metrics, which the caller must close in any case. */
PS_MUST_CHECK int ps_runner_pool_take_result(struct ps_runner_pool *pool,
                                             struct ps_eval_result *result, struct ps_error *err);
