/* systemd drop-ins, each of which turns an instance of an installed template unit into one role of
 * a job. The templates hold the sandbox, so a drop-in adds only addresses, paths and options. */
#pragma once

#include "launch/host_assignment.h"

/* What all of a job's drop-ins share. */
struct ps_systemd_job {
    const struct ps_deployment *deployment;
    struct ps_host_assignment assignment;
    const char *listen, *connect; /* of server 0 */
    const char *user;             /* of server 0, or NULL for DynamicUser */
    const char *run_folder;       /* or NULL for the unit's StateDirectory */
    const char *tensorboard;      /* the folder of --tensorboard, or NULL */
    struct ps_texts inputs;       /* the paths that the job reads */
    size_t core_count;            /* of each host, or 0 if that is not known */
};

PS_MUST_CHECK int ps_systemd_put_drop_in(struct ps_buffer *text, const struct ps_systemd_job *job,
                                         const struct ps_child *child, struct ps_error *err);
