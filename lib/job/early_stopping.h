/* Early stopping, reduce-on-plateau and --keep-best: what the validation scores decide.
 *
 * Training waits at a global step until its evaluation has been counted, and that step's checkpoint
 * holds the outcome. So no decision depends on timing, or on a resume. These are pure functions of
 * a struct ps_early_stopping. */
#pragma once

#include "job/job.h"
#include "metrics/metrics.h"
#include "optim/early_stopping_state.h"

enum ps_decision { PS_KEEP_BEST = 1, PS_LOWER_RATE = 2, PS_STOP_EARLY = 4 };

/* Whether the job uses --keep-best, --plateau or --early-stop. */
bool ps_job_options_track_best(const struct ps_job_options *options);

/* The metric for --plateau and --early-stop. */
const char *ps_job_options_monitor(const struct ps_job_options *options);

/* Counts a step's evaluation, and returns a set of ps_decision, or -1. A step that has been counted
 * already decides nothing. */
PS_MUST_CHECK int ps_early_stopping_update(struct ps_early_stopping *state,
                                           const struct ps_job_options *options, uint64_t version,
                                           const struct ps_metrics *score, struct ps_error *err);

/* The factor by which plateaus have reduced the learning rate. */
double ps_early_stopping_rate_scale(const struct ps_early_stopping *state);
bool ps_early_stopping_has_stopped(const struct ps_early_stopping *state,
                                   const struct ps_job_options *options);

/* Save and restore the state for a checkpoint. A best score that was saved for another metric or
 * for other validation data is forgotten, as no new score can be compared with it. */
void ps_early_stopping_put(struct ps_buffer *buffer, const struct ps_early_stopping *state,
                           const struct ps_job *job, uint64_t valid_digest);
PS_MUST_CHECK bool ps_early_stopping_get(struct ps_early_stopping *state, struct ps_span bytes,
                                         const struct ps_job *job, uint64_t valid_digest);
