/* The test harness of the CUDA module. It runs trials on whichever libraries the module finds:
 * NVIDIA's or the stand-in. */
#pragma once

#include "../ops/compare.h"

struct harness_config {
    size_t gpu_count;
    enum ps_precision precision;
};

const struct ps_backend *harness_backend(void);
bool harness_is_stand_in(void);
/* Whether this is a build with sanitizers, which leaves out what only repeats other tests' code. */
bool harness_is_slow(void);
/* Returns why this machine cannot run that configuration, or NULL. */
const char *harness_lack(struct harness_config config);

void *harness_try_open(struct op_trial *trial, struct harness_config config, struct ps_error *err);
void *harness_open(struct op_trial *trial, struct harness_config config);

/* A whole batch, and a short one of other records under other weights. So nothing that one leaves
 * on a device is right for the other. */
enum { HARNESS_WHOLE, HARNESS_SHORT, HARNESS_STEP_COUNT };
void harness_make_steps(struct op_trial *trial, struct ps_pass steps[HARNESS_STEP_COUNT]);

/* Both return the step's results. The first takes them from the reference, one GPU's slice at a
 * time. */
struct ps_pass harness_expect(struct op_trial *trial, const struct ps_pass *step, size_t gpu_count);
struct ps_pass harness_run(struct op_trial *trial, void *runner, const struct ps_pass *step);

/* Runs the steps in turn until they have been captured and replayed, under each of the stand-in's
 * schedules, and insists on the same bits every time. */
void harness_run_steps(struct op_trial *trial, struct harness_config config,
                       const struct ps_pass steps[HARNESS_STEP_COUNT],
                       struct ps_pass found[HARNESS_STEP_COUNT]);

/* For where rounding has moved some numbers across kinks: each block may be off by the share of
 * its length, and each gradient by as much of a typical one's. Returns the largest share found. */
double harness_compare_lengths(struct op_comparison *comparison, const struct op_trial *trial,
                               const struct ps_pass *found, const struct ps_pass *wanted);
