/* A job and the way to launch it, as ps-run hands them to a launcher or to an emitter.
 *
 * The job file is read once, here, so that a pipe works and a restart sees the same job. All that
 * the caller sets is borrowed, and the rest lives in the caller's arena. */
#pragma once

#include "job/options.h"
#include "launch/command_line.h"
#include "net/shared_key.h"

struct ps_deployment {
    /* The caller sets these. An option that was not given is NULL. */
    struct ps_arena *arena;
    const struct ps_log *log;
    const struct ps_shared_key *key; /* the caller loads the key if the launcher needs one */
    const struct ps_settings *flags; /* the job options on the command line */
    struct ps_role_options role_options;
    size_t restart_count; /* the limit */
    const char *listen, *address_file, *key_file;
    const char *hosts;          /* the value of --hosts, or NULL for this machine alone */
    const char *worker_command; /* a /bin/sh command that replaces ps-work */
    const char *name;   /* any text; planning replaces NULL by the job file's or the model's name */
    const char *output; /* "-" for standard output */

    /* ps_deployment_read sets these. */
    struct ps_settings job; /* the flags merged over the job file, without --job */
    struct ps_job_options options;
    bool is_read;

    /* ps_deployment_plan sets these. */
    const char *slug; /* the name as a DNS label of at most 40 bytes, distinct for each name */
    size_t gpu_count; /* of each worker */

    bool has_remote_roles; /* only server 0 and one worker are to run on this machine */
};

PS_MUST_CHECK int ps_deployment_read(struct ps_deployment *deployment, struct ps_error *err);

/* Reads the job, and names it for another system. Planning opens no data and needs no GPU. */
PS_MUST_CHECK int ps_deployment_plan(struct ps_deployment *deployment, struct ps_error *err);

/* Replaces a job option by one borrowed value. A NULL value stands for an earlier failure. */
PS_MUST_CHECK int ps_deployment_set(struct ps_deployment *deployment, const char *key,
                                    const char *value, struct ps_error *err);

/* Sets a count, such as --workers, unless the job has its own or the count is 0. */
PS_MUST_CHECK int ps_deployment_set_default(struct ps_deployment *deployment, const char *key,
                                            size_t count, struct ps_error *err);

/* Sets the default of --servers for a job that is all on this machine. One server's connection is
 * too slow for a GPU, so GPU workers get several. */
PS_MUST_CHECK int ps_deployment_choose_local_servers(struct ps_deployment *deployment,
                                                     struct ps_error *err);

/* Whether a freshly generated key would not do: the user named a key file, or the job reads a ps://
 * source. */
bool ps_deployment_needs_users_key(const struct ps_deployment *deployment);

/* Finds the mistakes in --listen and --on that server 0 would report, without starting it. */
PS_MUST_CHECK int ps_deployment_check_server_options(const struct ps_deployment *deployment,
                                                     struct ps_error *err);

/* Fails if the option's path, which may be NULL, names a descriptor of this process. Schedulers and
 * SSH do not pass descriptors on. */
PS_MUST_CHECK int ps_deployment_refuse_pipe(const char *option, const char *path,
                                            struct ps_error *err);

/* The same check for the job's data sets and its --init. */
PS_MUST_CHECK int ps_deployment_refuse_piped_inputs(const struct ps_deployment *deployment,
                                                    struct ps_error *err);

/* For a server 0 that sees our files from another working folder. */
PS_MUST_CHECK int ps_deployment_make_paths_absolute(struct ps_deployment *deployment,
                                                    struct ps_error *err);

/* How many processes of the role a job has. */
size_t ps_job_role_count(const struct ps_job_options *options, enum ps_role role);
