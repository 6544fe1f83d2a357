/* Kubernetes manifests: Indexed Jobs or a Kubeflow TFJob to start the pods, and the Service,
 * NetworkPolicy, ConfigMap and Secret that the pods need. */
#include "launch/kubernetes_pod.h"

#include "launch/quote.h"
#include "os/atomic_file.h"

#include <sys/stat.h>

static void begin_object(struct ps_buffer *text, const struct ps_deployment *d, const char *version,
                         const char *kind, const char *suffix)
{
    ps_put_print(text,
                 "---\napiVersion: %s\nkind: %s\nmetadata:\n  name: \"%s%s\"\n"
                 "  labels: {" PS_JOB_LABELS "}\n",
                 version, kind, d->slug, suffix, d->slug);
    if (strcmp(d->name, d->slug) == 0)
        return;
    ps_put_print(text, "  annotations: {pskit/name: ");
    ps_put_yaml_text(text, d->name, 0);
    ps_put_print(text, "}\n");
}

/* The claim is not one of the manifests, as `kubectl delete -f` would take the checkpoints with it.
 * The format takes the claim's name and size. */
#define CLAIM_COMMAND                                                                              \
    "echo '{\"apiVersion\": \"v1\", \"kind\": \"PersistentVolumeClaim\", "                         \
    "\"metadata\": {\"name\": \"%s\"}, \"spec\": {\"accessModes\": [\"ReadWriteOnce\"], "          \
    "\"resources\": {\"requests\": {\"storage\": \"%s\"}}}}' | kubectl apply -f -"

static void put_heading(struct ps_buffer *text, const struct ps_pods *p, const char *kind,
                        bool lacks_secret)
{
    const char *slug = p->deployment->slug;
    ps_put_print(text, "# From ps-run, of pskit " PS_VERSION ", for kubectl apply.\n");
    if (lacks_secret)
        ps_put_print(text,
                     "# The pods wait for the key:\n"
                     "#   ps-ctl keygen | kubectl create secret generic %s-key "
                     "--from-file=" PS_POD_KEY_NAME "=/dev/stdin\n",
                     slug);
    if (p->config.volume_size)
        ps_put_print(text,
                     "# Server 0 waits for the run's volume, which outlasts this file's objects:\n"
                     "#   " CLAIM_COMMAND "\n",
                     p->config.volume, ps_pod_format_quantity(p->config.volume_size).text);
    ps_put_print(text,
                 "# This stops the job and keeps the run, which the next apply resumes:\n"
                 "#   kubectl delete %s -l app.kubernetes.io/name=pskit,"
                 "app.kubernetes.io/instance=%s\n",
                 kind, slug);
}

static void put_model(struct ps_buffer *text, const struct ps_pods *p)
{
    begin_object(text, p->deployment, "v1", "ConfigMap", "-model");
    ps_put_print(text, "data:\n  %s.model: ", p->deployment->slug);
    ps_put_yaml_text(text, p->model_text, 0);
    ps_put_u8(text, '\n');
}

/* Only the job's own pods reach its servers. Metrics that were asked for are open to all. */
static void put_network_policy(struct ps_buffer *text, const struct ps_pods *p)
{
    begin_object(text, p->deployment, "networking.k8s.io/v1", "NetworkPolicy", "");
    ps_put_print(text,
                 "spec:\n"
                 "  podSelector:\n"
                 "    matchLabels: {" PS_JOB_LABELS "}\n"
                 "  policyTypes: [Ingress]\n"
                 "  ingress:\n"
                 "    - ports: [{protocol: TCP, port: %d}]\n"
                 "      from:\n"
                 "        - podSelector:\n"
                 "            matchLabels: {" PS_JOB_LABELS "}\n",
                 p->deployment->slug, PS_POD_PORT, p->deployment->slug);
    if (p->metrics_port)
        ps_put_print(text, "    - ports: [{protocol: TCP, port: metrics}]\n");
}

static void put_service(struct ps_buffer *text, const struct ps_pods *p)
{
    begin_object(text, p->deployment, "v1", "Service", "");
    ps_put_print(text,
                 "spec:\n"
                 "  clusterIP: None\n"
                 "  publishNotReadyAddresses: true\n"
                 "  ports: [{name: %s, port: %d}]\n"
                 "  selector: {" PS_COMPONENT_LABELS "}\n",
                 p->port_name, PS_POD_PORT, p->deployment->slug, "server");
}

/* A pod on an unreachable node stays Terminating for good, and under a podFailurePolicy would never
 * be replaced. So the Jobs have no such policy, and every pod that ends early counts as a restart.
 * A role exits with 0 only when the job is done, so the first success also ends the pods that never
 * got a node. */
static int put_jobs(struct ps_buffer *text, const struct ps_pods *p, struct ps_error *err)
{
    static const char *const suffixes[PS_ROLE_COUNT] = {"-worker", "-evaluator", "-server",
                                                        "-head"};
    const struct ps_deployment *d = p->deployment;
    put_service(text, p);
    for (enum ps_role role = PS_ROLE_COUNT; role-- > 0;) {
        size_t count = ps_job_role_count(&d->options, role);
        if (count == 0)
            continue;
        begin_object(text, d, "batch/v1", "Job", suffixes[role]);
        ps_put_print(text,
                     "spec:\n"
                     "  completionMode: Indexed\n"
                     "  completions: %zu\n"
                     "  parallelism: %zu\n"
                     "  backoffLimitPerIndex: %zu\n"
                     "  successPolicy:\n"
                     "    rules: [{succeededCount: 1}]\n"
                     "  podReplacementPolicy: TerminatingOrFailed\n"
                     "  template:\n",
                     count, count, d->restart_count);
        if (ps_pods_put_template(text, p, role, 4, err) < 0)
            return -1;
        ps_put_print(text, "      restartPolicy: Never\n      subdomain: \"%s\"\n", d->slug);
    }
    return 0;
}

/* Server 0 is the chief: it alone mounts the run's volume, and its exit is the TFJob's. The
 * operator makes a Service for each replica. */
static int put_tfjob(struct ps_buffer *text, const struct ps_pods *p, struct ps_error *err)
{
    static const char *const types[PS_ROLE_COUNT] = {"Worker", "Evaluator", "PS", "Chief"};
    const struct ps_deployment *d = p->deployment;
    begin_object(text, d, "kubeflow.org/v1", "TFJob", "");
    ps_put_print(text, "spec:\n"
                       "  enableDynamicWorker: true\n"
                       "  runPolicy: {cleanPodPolicy: Running}\n"
                       "  tfReplicaSpecs:\n");
    for (enum ps_role role = PS_ROLE_COUNT; role-- > 0;) {
        size_t count = ps_job_role_count(&d->options, role);
        if (count == 0)
            continue;
        ps_put_print(
            text, "    %s:\n      replicas: %zu\n      restartPolicy: ExitCode\n      template:\n",
            types[role], count);
        if (ps_pods_put_template(text, p, role, 8, err) < 0)
            return -1;
    }
    return 0;
}

/* The key goes straight to the file, which only its owner may read. The Secret is immutable, as
 * running pods could not follow a change. */
static int write_with_secret(struct ps_buffer *text, const struct ps_pods *p, struct ps_error *err)
{
    struct ps_atomic_file output;
    struct stat status;
    begin_object(text, p->deployment, "v1", "Secret", "-key");
    ps_put_print(text, "immutable: true\nstringData:\n  " PS_POD_KEY_NAME ": |\n    ");
    if (ps_buffer_check(text, err) < 0 ||
        ps_atomic_file_open_with_mode(&output, p->deployment->output, 0600, err) < 0)
        return -1;
    if (fstat(output.file.descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size == 0)
        fchmod(output.file.descriptor, status.st_mode & S_IRWXU);
    int result = ps_file_write(&output.file, text->data, text->size, err);
    if (result == 0)
        result = ps_shared_key_write(p->deployment->key, &output.file, err);
    return ps_atomic_file_close(&output, result, err);
}

int ps_emit_kubernetes(struct ps_deployment *d, const struct ps_emit_config *config, bool is_tfjob,
                       struct ps_error *err)
{
    struct ps_pods p = {d, *config};
    p.container = is_tfjob ? "tensorflow" : "pskit";
    p.port_name = is_tfjob ? "tfjob-port" : "pskit";
    p.first_host = is_tfjob ? ps_arena_print(d->arena, err, "%s-chief-0", d->slug)
                            : ps_arena_print(d->arena, err, "%s-head-0.%s", d->slug, d->slug);
    bool lacks_secret = !p.config.secret && !d->key_file;
    if (!p.first_host || ps_pods_plan(&p, err) < 0)
        return -1;
    struct ps_buffer text = {0};
    put_heading(&text, &p, is_tfjob ? "tfjobs" : "jobs", lacks_secret);
    if (p.model_text)
        put_model(&text, &p);
    put_network_policy(&text, &p);
    int result = is_tfjob ? put_tfjob(&text, &p, err) : put_jobs(&text, &p, err);
    if (result == 0)
        result = d->key_file ? write_with_secret(&text, &p, err) : ps_emit_write(d, &text, err);
    /* Whoever pipes the manifests to kubectl sees no heading. */
    if (result == 0 && lacks_secret)
        ps_log_printf(
            d->log, PS_LOG_NOTE,
            "the pods wait for the Secret %s; the file's first lines say how to create it",
            p.config.secret);
    if (result == 0 && p.config.volume_size)
        ps_log_printf(
            d->log, PS_LOG_NOTE,
            "server 0 waits for the claim %s; unless that exists, create it: " CLAIM_COMMAND,
            p.config.volume, p.config.volume, ps_pod_format_quantity(p.config.volume_size).text);
    ps_buffer_free(&text);
    return result;
}
