/* The command line of each process of a local cluster. */
#pragma once

#include "job/options.h"
#include "launch/local_launcher.h"
#include "proto/message.h"

struct ps_threads {
    size_t of_worker, of_server;
};

/* For the processes that share a machine, as far as the terms leave it open. */
struct ps_threads ps_threads_divide(const struct ps_local_config *config, size_t core_count,
                                    size_t server_count, size_t worker_count);

/* How many processes of each role a job has. */
void ps_roles_count(size_t counts[PS_ROLE_COUNT], const struct ps_job_options *options);

struct ps_roles {
    const struct ps_local_config *config;
    struct ps_arena *arena;
    const char *key_file;
    const char *run; /* the folder, in place of the one that the job names */
    size_t counts[PS_ROLE_COUNT];
    struct ps_threads threads;
    bool reads_pipe;
};

/* Reads the job's options, to count the processes. */
PS_MUST_CHECK int ps_roles_plan(struct ps_roles *roles, struct ps_error *err);

/* The arguments, ending with NULL. address is the one that server 0 has bound, or "" before it has.
 * address_file is for server 0, or NULL. turn is its place among those that compute. */
PS_MUST_CHECK const char *const *ps_roles_command(const struct ps_roles *roles, enum ps_role role,
                                                  size_t turn, const char *address,
                                                  const char *address_file, struct ps_error *err);
