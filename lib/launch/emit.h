/* ps-run --emit: writes the files with which Kubernetes, Slurm or systemd runs a job. pskit has no
 * cluster scheduler of its own, so these systems start and restart the roles.
 *
 * Each emitter takes a planned deployment, which it may change, and writes the deployment's output.
 */
#pragma once

#include "launch/deployment.h"

/* All is borrowed. An option that was not given is NULL or 0. */
struct ps_emit_config {

    /* For Kubernetes. With the deployment's key_file, the manifests include a Secret with the key.
     */
    const char *image, *worker_image;
    const char *secret, *volume; /* the names of existing objects */
    uint64_t volume_size, server_memory_size, worker_memory_size;
    struct ps_texts mounts; /* each CLAIM=FOLDER */

    /* For systemd: is called for each file but the key, before any is written, and fills the error.
     */
    int (*check_output)(void *context, const char *path);
    void *context;
};

/* Writes Indexed Jobs, or a Kubeflow TFJob. */
PS_MUST_CHECK int ps_emit_kubernetes(struct ps_deployment *deployment,
                                     const struct ps_emit_config *config, bool is_tfjob,
                                     struct ps_error *err);
PS_MUST_CHECK int ps_emit_slurm(struct ps_deployment *deployment, struct ps_error *err);

/* Writes the job file, the key and the drop-ins that pskit-systemd(7) describes. The output is a
 * folder to copy into /etc, or with `hosts` a folder of such folders. The output "-" lists all
 * files but the key. A key that the folder already has wins over a freshly generated one. */
PS_MUST_CHECK int ps_emit_systemd(struct ps_deployment *deployment,
                                  const struct ps_emit_config *config, struct ps_error *err);

/* The rest is for the emitters. */

/* Refuses a job that would otherwise fail only after its wait in the scheduler's queue. */
PS_MUST_CHECK int ps_emit_check(const struct ps_deployment *deployment, struct ps_error *err);

/* Fixes the threads and GPUs of each role, which a scheduler must be told, and checks the job. */
PS_MUST_CHECK int ps_emit_prepare(struct ps_deployment *deployment, struct ps_error *err);

/* Writes the text to the deployment's output. */
PS_MUST_CHECK int ps_emit_write(const struct ps_deployment *deployment,
                                const struct ps_buffer *text, struct ps_error *err);
