/* A whole cluster on this machine. No process of it outlives the call, or the caller. */
#pragma once

#include "base/log.h"
#include "base/option.h"
#include "net/key.h"

struct ps_local_config {
    const struct ps_key *key;
    const struct ps_log *log;
    const struct ps_settings *flags; /* the job's */
    const char *listen, *wait, *seal, *device;
    struct ps_texts on;
    const char *on_wait;        /* or NULL */
    const char *address_file;   /* or NULL */
    size_t thread_count;        /* of each worker; 0 divides the cores among them */
    size_t server_thread_count; /* 0 for what the workers leave */
    size_t restart_count;       /* how many killed processes are started again */
    bool has_others;            /* only server 0 and one worker run here */
    bool is_json, is_quiet, profiles;
};

/* Finds what server 0 would refuse in them, for those who do not start it. */
PS_MUST_CHECK int ps_local_config_check(const struct ps_local_config *config, struct ps_error *err);

/* Returns the exit status for the job, or -1. A role that fails reports that itself. */
PS_MUST_CHECK int ps_local_launcher_run(const struct ps_local_config *config, struct ps_error *err);

/* The descriptor of a file without a name that holds the key. So the key is in no argument, and
 * nothing is left of it. */
PS_MUST_CHECK int ps_local_share_key(const struct ps_key *key, struct ps_error *err);
