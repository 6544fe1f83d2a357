/* The pod templates of a job, which Indexed Jobs and TFJobs share. kubernetes_pod_config.c
 * validates the options and fills in defaults, and kubernetes_pod_spec.c writes the YAML. Texts
 * live in the deployment's arena. */
#pragma once

#include "launch/emit.h"

#define PS_POD_WORK_FOLDER "/work"
#define PS_POD_MODEL_FOLDER "/etc/pskit/model"
#define PS_POD_KEY_NAME "ps.key"

/* Formats for the labels that select a job's objects, by its slug, and those of one component. */
#define PS_JOB_LABELS "app.kubernetes.io/name: pskit, app.kubernetes.io/instance: \"%s\""
#define PS_COMPONENT_LABELS PS_JOB_LABELS ", app.kubernetes.io/component: %s"

enum { PS_POD_PORT = 2222 };

struct ps_volume_mount {
    const char *claim, *folder;
};

struct ps_pods {
    /* The caller sets these. */
    struct ps_deployment *deployment;
    struct ps_emit_config config;
    const char *container, *port_name;
    const char *first_host; /* the DNS name of server 0 */

    /* ps_pods_plan sets these, and fills in the config's defaults. */
    const char *images[PS_ROLE_COUNT];
    const char *model_text; /* for a ConfigMap; NULL if the image has the model */
    struct ps_volume_mount *mounts;
    size_t mount_count;
    unsigned metrics_port; /* if --prometheus serves beyond the pod, and else 0 */
    bool mounts_run;       /* the run folder is not within the working folder */
};

/* Also changes the job's paths to those in server 0's pod. */
PS_MUST_CHECK int ps_pods_plan(struct ps_pods *pods, struct ps_error *err);

/* Adds a role's pod template, with each line indented by `indent` spaces. */
PS_MUST_CHECK int ps_pods_put_template(struct ps_buffer *text, const struct ps_pods *pods,
                                       enum ps_role role, size_t indent, struct ps_error *err);

/* A Kubernetes quantity: rounded up to MiB, and in GiB where that is exact. */
struct ps_pod_quantity {
    char text[32];
};
struct ps_pod_quantity ps_pod_format_quantity(uint64_t size);
