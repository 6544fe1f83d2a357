/* What the workers' scores decide: which version is the best, when the rate falls, and when the job
 * stops early.
 *
 * Training waits at a version until its score is judged, and a checkpoint of that version holds the
 * verdict. So no decision depends on timing, or on a resume. */
#pragma once

#include "job/job.h"
#include "metrics/metrics.h"
#include "optim/early_stopping_state.h"

enum ps_decision { PS_KEEP_IT = 1, PS_LOWER_RATE = 2, PS_STOP_EARLY = 4 };

bool ps_options_steer(const struct ps_job_options *options);

/* The metric for --plateau and --early-stop. */
const char *ps_options_monitor(const struct ps_job_options *options);

/* Returns a set of ps_decision, or -1. A version that has been judged decides nothing. */
PS_MUST_CHECK int ps_early_stopping_judge(struct ps_early_stopping *steering,
                                          const struct ps_job_options *options, uint64_t version,
                                          const struct ps_metrics *score, struct ps_error *err);

double ps_early_stopping_rate_scale(const struct ps_early_stopping *steering);
bool ps_early_stopping_has_stopped(const struct ps_early_stopping *steering,
                                   const struct ps_job_options *options);

/* It writes nothing if nothing was judged. A mark that is read for another metric or for other
 * data is forgotten, as no new score can be compared with it. */
void ps_early_stopping_put(struct ps_buffer *buffer, const struct ps_early_stopping *steering,
                           const struct ps_job *job, uint64_t valid_digest);
PS_MUST_CHECK bool ps_early_stopping_get(struct ps_early_stopping *steering, struct ps_span bytes,
                                         const struct ps_job *job, uint64_t valid_digest);
