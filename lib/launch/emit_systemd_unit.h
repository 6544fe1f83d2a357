/* The drop-in that makes an instance of a template one role of a job. */
#pragma once

#include "launch/host_assignment.h"

/* What all of a job's drop-ins share. */
struct ps_systemd_job {
    const struct ps_deployment *deployment;
    struct ps_host_assignment plan;
    const char *listen, *connect; /* of server 0 */
    const char *user;             /* of server 0, or NULL for a dynamic one */
    const char *run;              /* or NULL for the unit's own */
    const char *board;            /* the folder of --tensorboard, or NULL */
    struct ps_texts inputs;       /* the paths that the job reads */
    size_t core_count;            /* of each host, or 0 if that is not known */
};

/* Such as "ps-work@job.2.service". */
PS_MUST_CHECK const char *ps_systemd_unit_name(const struct ps_systemd_job *job, size_t child,
                                               struct ps_error *err);

PS_MUST_CHECK int ps_systemd_put_drop_in(struct ps_buffer *text, const struct ps_systemd_job *job,
                                         size_t child, struct ps_error *err);
