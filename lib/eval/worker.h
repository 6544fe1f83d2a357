/* How a worker computes ps-eval's tasks, and the two message bodies that describe them.
 *
 * The worker's loop is that of a training job (runtime/worker/worker_process.h), and only the
 * computation differs: the weights come from checkpoints, read in place if this machine sees them
 * and else downloaded. The data and the last candidate stay open between tasks. */
#pragma once

#include "eval/model_runner.h"
#include "runtime/worker/worker_process.h"

/* They run on the worker's compute thread. */
extern const struct ps_eval_callbacks ps_eval_worker_callbacks;

/* Writes the body of PS_MSG_EVAL_WELCOME. */
void ps_eval_welcome_put(struct ps_buffer *buffer, double lease_ms, double task_timeout_ms,
                         const struct ps_eval_request *request, const struct ps_catalog *catalog);

/* Writes one member into the body of PS_MSG_SET_CANDIDATE, which starts with their u32 count. */
void ps_eval_member_put(struct ps_buffer *buffer, struct ps_eval_member member,
                        uint64_t checkpoint_id);
