/* A job that is to run somewhere else, or later: what an emitter or a remote launcher is given. */
#pragma once

#include "job/options.h"
#include "launch/command_line.h"

struct ps_deployment {
    /* The caller sets these. Of the terms, the key is NULL, and so is what was not given. */
    const struct ps_local_config *config;
    struct ps_arena *arena;
    const char *name;     /* any text; the plan replaces NULL by the job file's or the model's */
    const char *key_file; /* or NULL */
    const char *output;   /* "-" unless it is given */

    /* The plan sets these. */
    const char *slug; /* the name as a DNS label of at most 40 bytes; names differ, so do slugs */
    struct ps_settings job; /* the flags over the job file, which they no longer name */
    struct ps_job_options options;
    size_t counts[PS_ROLE_COUNT];
    size_t gpu_count; /* of each worker */
    bool is_read;
};

/* Sets only the job and its options. The job file is read once, as it may be a pipe. */
PS_MUST_CHECK int ps_deployment_read(struct ps_deployment *deployment, struct ps_error *err);

/* Reads the job's options. It opens no data, and needs no GPU. */
PS_MUST_CHECK int ps_deployment_plan(struct ps_deployment *deployment, struct ps_error *err);

/* Gives a job option this one value, which is borrowed. NULL stands for an earlier failure. */
PS_MUST_CHECK int ps_deployment_set(struct ps_deployment *deployment, const char *key,
                                    const char *value, struct ps_error *err);

/* Then a fresh key will not do, as it would not open that source. */
bool ps_deployment_reads_url(const struct ps_deployment *deployment);

/* Fails if the option's path, which may be NULL, names a descriptor of this process. */
PS_MUST_CHECK int ps_refuse_own_pipe(const char *option, const char *path, struct ps_error *err);

/* Fails if the job's data or first weights are such, as a scheduler does not pass them on. */
PS_MUST_CHECK int ps_deployment_refuse_input(const struct ps_deployment *deployment,
                                             struct ps_error *err);

/* Makes the job's paths absolute, for a server 0 that sees our files from another folder. */
PS_MUST_CHECK int ps_deployment_make_paths_absolute(struct ps_deployment *deployment,
                                                    struct ps_error *err);

/* Adds all of a role's options but the key and the addresses. Server 0 gets the job. */
void ps_deployment_add_options(struct ps_command *command, const struct ps_deployment *deployment,
                               enum ps_role role);

/* Publishes the text as the output file, or on standard output, and frees it. */
PS_MUST_CHECK int ps_deployment_write(const struct ps_deployment *deployment,
                                      struct ps_buffer *text, struct ps_error *err);
