/* A job's options (its hyperparameters and settings), and how their sources combine. pskit-job(5)
 * describes each option.
 *
 * From the weakest: the built-in defaults, the model's, those of --init's checkpoint, those saved
 * in the run folder, a job file's, and the command line's. They combine as text (ps_settings),
 * which is also what checkpoints store; struct ps_job_options is the parsed result. */
#pragma once

#include "base/address.h"
#include "base/option.h"
#include "optim/optimizer.h"

enum { PS_SERVERS_MAX = 512, PS_LANES_MAX = 2048, PS_INCREMENTS_MAX = 64 };

enum ps_mode { PS_SYNC, PS_ASYNC };
enum ps_schedule { PS_CONSTANT, PS_STEP, PS_LINEAR, PS_COSINE };

struct ps_job_options {
    const char *job, *model, *dir, *init;
    struct ps_settings set, table;
    struct ps_texts model_path, train, valid, init_except;
    uint64_t epochs, steps;          /* 0 for no limit */
    uint64_t records, valid_records; /* that the workers have themselves, or 0 */
    uint64_t seed, batch;
    bool stream, drop_remainder, evaluator, init_weights_only;
    unsigned mode;
    unsigned precision, wire; /* each an enum ps_precision */
    uint64_t servers, workers, grads_to_wait, lanes;
    uint64_t max_staleness, pull_every, records_per_task, skip_limit;
    bool scale_by_staleness, look_ahead;
    struct ps_optimizer optimizer;
    double lr, clip, gamma;
    unsigned schedule;
    struct ps_milestones warmup, milestones, pause_at;
    struct ps_interval checkpoint_every, eval_every;
    uint64_t keep, increments, eval_batch, eval_steps;
    struct ps_texts metric, slice;
    const char *table_tuning;        /* K=V pairs that come before `table`, or NULL */
    const char *keep_best, *monitor; /* or NULL */
    uint64_t early_stop, plateau;
    double plateau_factor, min_delta;
    double lease_ms, task_timeout_ms;
    const char *tensorboard, *prometheus; /* or NULL */
};

enum ps_job_option_trait {
    PS_OF_THIS_START = 1, /* it is not saved */
    PS_FIXED = 2,         /* a resume cannot change it */
    PS_OF_RECIPE = 4,     /* a model may give its default */
    PS_INHERITED = 8,     /* a warm start takes it from its checkpoint */
    PS_OF_OPTIMIZER = 16, /* a value that suits one optimizer would wreck another */
};

extern const struct ps_option ps_job_option_table[];

PS_MUST_CHECK int ps_job_options_read(struct ps_job_options *options, struct ps_arena *arena,
                                      const struct ps_settings *settings, struct ps_error *err);

/* Overrides the settings in `base` with those of `top`. */
PS_MUST_CHECK int ps_job_settings_overlay(struct ps_settings *base, struct ps_arena *arena,
                                          const struct ps_settings *top, struct ps_error *err);

/* Adds the options that a warm start takes from the `saved` ones of its checkpoint, where the
 * settings lack them. Those of tables are left to ps_table_options_inherit. */
PS_MUST_CHECK int ps_job_settings_inherit(struct ps_settings *settings, struct ps_arena *arena,
                                          const struct ps_settings *saved, struct ps_error *err);

/* Adds every default that a job's first start fixes, the model's among them, so that a resume
 * depends on none. */
PS_MUST_CHECK int ps_job_settings_complete(struct ps_settings *settings, struct ps_arena *arena,
                                           const struct ps_settings *model_defaults,
                                           struct ps_error *err);

/* Replaces a model's `default batch = auto` by a size that suits so many training records. */
PS_MUST_CHECK int ps_job_defaults_choose_batch(struct ps_settings *model_defaults,
                                               struct ps_arena *arena, uint64_t record_count,
                                               struct ps_error *err);

/* The check that needs neither the model nor the saved options, and so can come first. */
PS_MUST_CHECK int ps_job_options_check_mode(const struct ps_job_options *options,
                                            struct ps_error *err);

/* Where --prometheus says to listen; empty if it is off. */
struct ps_address ps_job_options_prometheus(const struct ps_job_options *options);

/* Fails if the complete options contradict each other. */
PS_MUST_CHECK int ps_job_options_check(const struct ps_job_options *options, struct ps_error *err);

/* Fails, naming it, if a fixed option has another value in `settings` than in `saved`. */
PS_MUST_CHECK int ps_job_settings_check_resume(const struct ps_settings *settings,
                                               struct ps_arena *arena,
                                               const struct ps_settings *saved,
                                               struct ps_error *err);

/* Removes the settings that a checkpoint does not store. */
void ps_job_settings_strip(struct ps_settings *settings);
