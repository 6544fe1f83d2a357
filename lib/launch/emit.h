/* Files that have a scheduler run a job. Each function takes a planned deployment, which it may
 * change, and writes its output. */
#pragma once

#include "launch/deployment.h"

/* What is not given is NULL or 0. */
struct ps_emit_config {
    const char *worker_command; /* for /bin/sh, in the place of ps-work */

    /* For Kubernetes. */
    const char *image, *worker_image;
    const char *secret, *volume; /* the names of ones that exist */
    uint64_t volume_size, server_memory_size, worker_memory_size;
    struct ps_texts mounts;   /* each CLAIM=FOLDER */
    const struct ps_key *key; /* to put into a new Secret */
};

PS_MUST_CHECK int ps_emit_k8s(struct ps_deployment *deployment, const struct ps_emit_config *config,
                              struct ps_error *err);
PS_MUST_CHECK int ps_emit_tfjob(struct ps_deployment *deployment,
                                const struct ps_emit_config *config, struct ps_error *err);
PS_MUST_CHECK int ps_emit_slurm(struct ps_deployment *deployment,
                                const struct ps_emit_config *config, struct ps_error *err);

/* Refuses what would fail only once it has waited in the queue. */
PS_MUST_CHECK int ps_emit_check(const struct ps_deployment *deployment,
                                const struct ps_emit_config *config, struct ps_error *err);

/* For those three: checks that, and gives the deployment these terms, which say what each role
 * takes of the machine that it is given. */
PS_MUST_CHECK int ps_emit_prepare(struct ps_local_config *settled, struct ps_deployment *deployment,
                                  const struct ps_emit_config *config, struct ps_error *err);
