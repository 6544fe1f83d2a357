/* What a worker of ps-eval has open: the data, and one entrant. Each is read in place if it is seen
 * here, and else fetched. It belongs to one thread at a time. */
#pragma once

#include "eval/evaluator.h"
#include "rpc/remote_shards.h"
#include "runtime/worker/watchdog.h"

/* The body of a PS_WELCOME from ps-eval. */
void ps_welcome_put(struct ps_buffer *buffer, double lease_ms, double task_timeout_ms,
                    const struct ps_brief *brief, const struct ps_catalog *catalog);

/* Its lease, or 0 if the body is no such one. */
double ps_welcome_lease_ms(struct ps_span body);

/* One candidate's part of the body of a PS_ASSIGN, which starts with their u32 count. */
void ps_assignment_put(struct ps_buffer *buffer, struct ps_candidate candidate, uint64_t number);

struct ps_desk;

/* All is borrowed. The terms' flag also cuts a task short. */
PS_MUST_CHECK struct ps_desk *ps_desk_new(struct ps_device device,
                                          struct ps_blocking_client_config config,
                                          struct ps_watchdog *watchdog, struct ps_error *err);
void ps_desk_free(struct ps_desk *desk);

/* Opens what differs from the last task's, scores the records, and writes their yield. It arms the
 * watchdog for each batch, and leaves it armed. */
PS_MUST_CHECK int ps_desk_score(struct ps_desk *desk, struct ps_span welcome,
                                struct ps_span assignment, uint64_t first, uint64_t count,
                                struct ps_buffer *report, struct ps_error *err);
