/* Writes the YAML of a role's pod template. */
#include "launch/kubernetes_pod.h"

#include "launch/quote.h"

#include <stdio.h>

#define KEY_FOLDER "/run/secrets/pskit"

/* The user id of the images from share/container. */
enum { USER = 65532 };

/* A server that is told to stop waits for a checkpoint. */
enum { SERVER_GRACE_SECONDS = 300 };

struct pod {
    struct ps_buffer text;
    const struct ps_pods *pods;
    enum ps_role role;
    bool is_first, is_custom; /* server 0; a worker with --worker-command */
};

struct ps_pod_quantity ps_pod_format_quantity(uint64_t size)
{
    struct ps_pod_quantity quantity;
    uintmax_t mib = ps_divide_up(size, 1 << 20);
    if (mib % 1024 == 0)
        snprintf(quantity.text, sizeof quantity.text, "%juGi", mib / 1024);
    else
        snprintf(quantity.text, sizeof quantity.text, "%juMi", mib);
    return quantity;
}

static void put_text_line(struct ps_buffer *text, const char *start, const char *value,
                          const char *end)
{
    ps_put_print(text, "%s", start);
    ps_put_yaml_text(text, value, 0);
    ps_put_print(text, "%s\n", end);
}

/* Spreading the servers is only a preference, so that a cluster with fewer nodes than servers still
 * runs the job. The format takes the grace period and the labels' values. */
static const char server_settings[] = "  terminationGracePeriodSeconds: %d\n"
                                      "  affinity:\n"
                                      "    podAntiAffinity:\n"
                                      "      preferredDuringSchedulingIgnoredDuringExecution:\n"
                                      "        - weight: 100\n"
                                      "          podAffinityTerm:\n"
                                      "            topologyKey: kubernetes.io/hostname\n"
                                      "            labelSelector:\n"
                                      "              matchLabels: {" PS_COMPONENT_LABELS "}\n";

static int put_command(struct pod *p, struct ps_error *err)
{
    const struct ps_deployment *d = p->pods->deployment;
    struct ps_command c = {d->arena, err};
    if (p->is_custom)
        ps_command_add(&c, d->worker_command);
    else
        ps_command_add_role(&c, p->role, &d->role_options, &d->job);
    const char *const *words = ps_command_finish(&c);
    if (!words)
        return -1;
    ps_put_print(&p->text, "      command: [%s]\n      args:\n",
                 p->is_custom ? "/bin/sh, -c" : ps_role_tool(p->role));
    if (!p->is_first && !p->is_custom)
        ps_put_print(&p->text, "        - \"--connect=$(PS_CONNECT)\"\n");
    if (!ps_role_computes(p->role))
        ps_put_print(&p->text, "        - \"--listen=:%d\"\n", PS_POD_PORT);
    if (p->role == PS_ROLE_SERVER)
        ps_put_print(&p->text, "        - \"--advertise=[$(POD_IP)]:%d\"\n", PS_POD_PORT);
    for (; *words; words++) {
        if (!ps_text_is_utf8(*words))
            return ps_fail_usage(
                err, "Kubernetes takes only UTF-8, and this option is not valid UTF-8: %s", *words);
        ps_put_print(&p->text, "        - ");
        ps_put_yaml_text(&p->text, *words, '$');
        ps_put_u8(&p->text, '\n');
    }
    return 0;
}

static void put_environment(struct pod *p)
{
    ps_put_print(&p->text,
                 "      env:\n"
                 "        - {name: PS_KEY_FILE, value: " KEY_FOLDER "/" PS_POD_KEY_NAME "}\n"
                 "        - {name: PS_CONNECT, value: \"%s:%d\"}\n",
                 p->pods->first_host, PS_POD_PORT);
    if (p->role == PS_ROLE_SERVER)
        ps_put_print(
            &p->text,
            "        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}\n");
}

static void put_resources(struct pod *p)
{
    const struct ps_deployment *d = p->pods->deployment;
    const struct ps_emit_config *config = &p->pods->config;
    bool computes = ps_role_computes(p->role);
    uint64_t memory_size = computes ? config->worker_memory_size : config->server_memory_size;
    ps_put_print(&p->text, "      resources:\n        requests: {cpu: %zu, memory: %s}\n",
                 computes ? d->role_options.thread_count : d->role_options.server_thread_count,
                 ps_pod_format_quantity(memory_size).text);
    if (computes && d->gpu_count > 0)
        ps_put_print(&p->text, "        limits: {nvidia.com/gpu: %zu}\n", d->gpu_count);
}

/* Server 0 alone has the run and the data, so a claim need not be shared between nodes. */
static void put_mounts(struct pod *p)
{
    const struct ps_pods *pods = p->pods;
    ps_put_print(&p->text, "      volumeMounts:\n"
                           "        - {name: key, mountPath: " KEY_FOLDER ", readOnly: true}\n"
                           "        - {name: tmp, mountPath: /tmp}\n");
    if (ps_role_computes(p->role))
        ps_put_print(&p->text, "        - {name: shm, mountPath: /dev/shm}\n");
    if (p->is_first)
        ps_put_print(&p->text, "        - {name: run, mountPath: " PS_POD_WORK_FOLDER "}\n");
    if (p->is_first && pods->mounts_run) {
        ps_put_print(&p->text, "        - {name: run, subPath: \"%s\", ", pods->deployment->slug);
        put_text_line(&p->text, "mountPath: ", pods->deployment->options.dir, "}");
    }
    if (p->is_first && pods->model_text)
        ps_put_print(&p->text, "        - {name: model, mountPath: " PS_POD_MODEL_FOLDER
                               ", readOnly: true}\n");
    for (size_t i = 0; (p->is_first || p->is_custom) && i < pods->mount_count; i++) {
        ps_put_print(&p->text, "        - {name: data-%zu, ", i);
        put_text_line(&p->text, "mountPath: ", pods->mounts[i].folder, ", readOnly: true}");
    }
}

/* The names of Secrets and claims have been validated, and need no escaping. */
static void put_volumes(struct pod *p)
{
    const struct ps_pods *pods = p->pods;
    ps_put_print(&p->text,
                 "  volumes:\n"
                 "    - {name: key, secret: {secretName: \"%s\", defaultMode: 288}}  # 0440\n"
                 "    - {name: tmp, emptyDir: {}}\n",
                 pods->config.secret);
    /* A pod's own /dev/shm has 64 MiB, which is too little for NCCL and for PyTorch's loaders. */
    if (ps_role_computes(p->role))
        ps_put_print(&p->text, "    - {name: shm, emptyDir: {medium: Memory}}\n");
    if (p->is_first)
        ps_put_print(&p->text, "    - {name: run, persistentVolumeClaim: {claimName: \"%s\"}}\n",
                     pods->config.volume);
    if (p->is_first && pods->model_text)
        ps_put_print(&p->text, "    - {name: model, configMap: {name: %s-model}}\n",
                     pods->deployment->slug);
    for (size_t i = 0; (p->is_first || p->is_custom) && i < pods->mount_count; i++)
        ps_put_print(
            &p->text,
            "    - {name: data-%zu, persistentVolumeClaim: {claimName: \"%s\", readOnly: true}}\n",
            i, pods->mounts[i].claim);
}

static int put_container(struct pod *p, struct ps_error *err)
{
    ps_put_print(&p->text, "  containers:\n    - name: %s\n", p->pods->container);
    put_text_line(&p->text, "      image: ", p->pods->images[p->role], "");
    if (put_command(p, err) < 0)
        return -1;
    put_environment(p);
    if (p->is_first)
        ps_put_print(&p->text, "      workingDir: " PS_POD_WORK_FOLDER "\n");
    if (!ps_role_computes(p->role))
        ps_put_print(&p->text, "      ports:\n        - {name: %s, containerPort: %d}\n",
                     p->pods->port_name, PS_POD_PORT);
    if (p->is_first && p->pods->metrics_port)
        ps_put_print(&p->text, "        - {name: metrics, containerPort: %u}\n",
                     p->pods->metrics_port);
    put_resources(p);
    ps_put_print(&p->text,
                 "      terminationMessagePolicy: FallbackToLogsOnError\n"
                 "      securityContext:\n"
                 "        allowPrivilegeEscalation: false\n"
                 "        readOnlyRootFilesystem: %s\n"
                 "        capabilities: {drop: [ALL]}\n",
                 p->is_custom ? "false" : "true");
    put_mounts(p);
    return 0;
}

static int put_pod(struct pod *p, struct ps_error *err)
{
    static const char *const components[PS_ROLE_COUNT] = {"worker", "evaluator", "server",
                                                          "server"};
    const char *slug = p->pods->deployment->slug;
    ps_put_print(&p->text,
                 "metadata:\n"
                 "  labels: {" PS_COMPONENT_LABELS "}\n"
                 "spec:\n"
                 "  automountServiceAccountToken: false\n"
                 "  enableServiceLinks: false\n"
                 "  securityContext:\n"
                 "    runAsNonRoot: true\n"
                 "    runAsUser: %d\n"
                 "    runAsGroup: %d\n"
                 "    fsGroup: %d\n"
                 "    fsGroupChangePolicy: OnRootMismatch\n"
                 "    seccompProfile: {type: RuntimeDefault}\n",
                 slug, components[p->role], USER, USER, USER);
    if (!ps_role_computes(p->role))
        ps_put_print(&p->text, server_settings, SERVER_GRACE_SECONDS, slug, "server");
    if (put_container(p, err) < 0)
        return -1;
    put_volumes(p);
    return ps_buffer_check(&p->text, err);
}

int ps_pods_put_template(struct ps_buffer *text, const struct ps_pods *pods, enum ps_role role,
                         size_t indent, struct ps_error *err)
{
    struct pod p = {.pods = pods,
                    .role = role,
                    .is_first = role == PS_ROLE_CHIEF,
                    .is_custom = role == PS_ROLE_WORKER && pods->deployment->worker_command};
    int result = put_pod(&p, err);
    for (size_t i = 0; result == 0 && i < p.text.size; i++) {
        if (i == 0 || p.text.data[i - 1] == '\n')
            ps_put_print(text, "%*s", (int)indent, "");
        ps_put_u8(text, p.text.data[i]);
    }
    ps_buffer_free(&p.text);
    return result;
}
