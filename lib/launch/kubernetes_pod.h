/* The pods of a job under Kubernetes, whichever controller starts them. */
#pragma once

#include "launch/emit.h"

#define PS_POD_WORK_FOLDER "/work"
#define PS_POD_MODEL_FOLDER "/etc/pskit/model"
#define PS_POD_KEY_NAME "ps.key"

enum { PS_POD_PORT = 2222 };

struct ps_volume_mount {
    const char *claim, *folder;
};

struct ps_pods {
    /* The caller sets these. */
    struct ps_deployment *deployment;
    struct ps_emit_config config;
    const char *container, *port_name;
    const char *first_host;

    /* The plan sets these, and fills in the terms. */
    struct ps_local_config settled;
    const char *evaluator_image;
    const char *model_text; /* unless the image has it */
    struct ps_volume_mount *mounts;
    size_t mount_count;
    unsigned metrics_port; /* if --prometheus serves beyond the pod, and else 0 */
    bool mounts_run;       /* the run folder is not within the working folder */
};

/* Changes the job's paths to those in server 0's pod. It must not move afterwards. */
PS_MUST_CHECK int ps_pods_plan(struct ps_pods *pods, struct ps_error *err);

/* Adds the lines of a pod's template, each after that many spaces. */
PS_MUST_CHECK int ps_pods_put_template(struct ps_buffer *text, const struct ps_pods *pods,
                                       enum ps_role role, size_t indent, struct ps_error *err);

/* A mapping on one line that selects the job's objects; those of one component, unless it is NULL.
 */
void ps_pods_put_labels(struct ps_buffer *text, const struct ps_pods *pods, const char *component);

const char *ps_pod_component(enum ps_role role);

/* In whole MiB, or GiB where that is exact. */
void ps_pod_put_size(struct ps_buffer *text, uint64_t size);
