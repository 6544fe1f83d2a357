/* Takes what a parser has accepted to the code that relies on it. */
#pragma once

#include "data/dataset.h"
#include "job/job.h"
#include "metrics/metrics.h"
#include "model/model.h"

/* Builds the model for each purpose. If there is data and the model is small, the reference back
 * end trains on a batch and scores one, whose metrics the caller must clear. */
int fuzz_drive(const struct ps_model_source *source, struct ps_dataset *data,
               struct ps_metrics *score, struct ps_error *err);

/* Asks what the roles ask of a job. */
void fuzz_use_job(const struct ps_job *job);

/* A few records with fields of every form, and both kinds of label. It stays open. */
struct ps_dataset *fuzz_sample_data(void);

/* Whether a model text may well run into the builder's limit on steps, which takes too long to
 * try again and again. tests/unit/model.c tests that limit. */
bool fuzz_model_is_slow(const char *text);

/* As fuzz_drive, with what --metric and --slice add. */
int fuzz_drive_with(const struct ps_model_source *source, struct ps_metric_request metrics,
                    struct ps_dataset *data, struct ps_metrics *score, struct ps_error *err);
