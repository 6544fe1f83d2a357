/* The files that make the installed units run a job: its job file, its key, and drop-ins.
 * pskit-systemd(7) describes them. */
#pragma once

#include "launch/deployment.h"

struct ps_systemd_config {
    const struct ps_key *key;
    bool is_key_fresh; /* then one that the output folder has already is kept */
    const char *hosts; /* or NULL for this machine */
    /* Is asked about each file but the key, before any is written. Its failure ends the emission,
     * and it fills the error itself. */
    int (*check_output)(void *context, const char *path);
    void *context;
};

/* The deployment has been planned. Its output is a folder to copy into /etc, or one of such for
 * each host; or "-", to list all files but the key. */
PS_MUST_CHECK int ps_emit_systemd(struct ps_deployment *deployment, struct ps_systemd_config config,
                                  struct ps_error *err);
