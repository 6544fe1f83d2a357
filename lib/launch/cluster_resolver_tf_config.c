/* A task's role and its peers, from TF_CONFIG as TensorFlow and Kubeflow write it. */
#include "launch/cluster_resolver.h"

#include "base/json_parse.h"
#include "base/text.h"

#include <stdio.h>

enum type { PS, CHIEF, MASTER, WORKER, EVALUATOR, TYPE_COUNT };
static const char *const type_names[TYPE_COUNT] = {"ps", "chief", "master", "worker", "evaluator"};

struct config {
    const json_t *tasks[TYPE_COUNT]; /* each a list, an object by index, or NULL */
    size_t counts[TYPE_COUNT], total_count;
    bool is_dynamic; /* a task sees only a part of the cluster */
    enum type type;
    uint64_t index;
};

static int find_type(enum type *type, const char *name, struct ps_error *err)
{
    for (*type = 0; *type < TYPE_COUNT; ++*type)
        if (strcmp(name, type_names[*type]) == 0)
            return 0;
    return ps_fail_usage(err, "expected ps, worker, chief, master or evaluator, not `%.40s`", name);
}

static int read_cluster(struct config *c, const json_t *root, struct ps_error *err)
{
    json_t *sparse = json_object_get(root, "sparseCluster"), *tasks;
    json_t *cluster = sparse ? sparse : json_object_get(root, "cluster");
    const char *name;
    if (cluster && !json_is_object(cluster) && !json_is_null(cluster))
        return ps_fail_usage(err, "cluster is not a JSON object");
    c->is_dynamic = sparse != NULL;
    json_object_foreach(cluster, name, tasks)
    {
        enum type type;
        if (find_type(&type, name, err) < 0)
            return ps_fail_prefix(err, "cluster");
        if (!json_is_array(tasks) && !json_is_object(tasks) && !json_is_null(tasks))
            return ps_fail_usage(err, "cluster.%s is not a list of addresses", name);
        c->tasks[type] = tasks;
        c->counts[type] = json_array_size(tasks) + json_object_size(tasks);
        c->total_count += c->counts[type];
        c->is_dynamic |= json_is_object(tasks);
    }
    return 0;
}

static int read_task(struct config *c, const json_t *task, struct ps_error *err)
{
    const char *name = json_string_value(json_object_get(task, "type"));
    const json_t *index = json_object_get(task, "index");
    if (!name)
        return ps_fail_usage(err, "task.type is missing");
    if (find_type(&c->type, name, err) < 0)
        return ps_fail_prefix(err, "task.type");
    if (json_is_integer(index) && json_integer_value(index) >= 0)
        c->index = (uint64_t)json_integer_value(index);
    else if (index &&
             !(json_is_string(index) && ps_text_to_u64(json_string_value(index), &c->index)))
        return ps_fail_usage(err, "task.index is not a non-negative integer");
    if (!c->is_dynamic && c->type != EVALUATOR && c->total_count > 0 &&
        c->index >= c->counts[c->type])
        return ps_fail_usage(err, "this is %s %ju, and cluster.%s has %zu addresses", name,
                             (uintmax_t)c->index, name, c->counts[c->type]);
    return 0;
}

/* Leaves the address empty if the cluster does not list that task. */
static int read_address(struct ps_address *address, const struct config *c, enum type type,
                        uint64_t index, struct ps_error *err)
{
    char key[24];
    snprintf(key, sizeof key, "%ju", (uintmax_t)index);
    const json_t *value = json_is_array(c->tasks[type]) ? json_array_get(c->tasks[type], index)
                                                        : json_object_get(c->tasks[type], key);
    struct ps_address_parts parts;
    if (!value)
        return 0;
    if (!json_is_string(value))
        return ps_fail_usage(err, "cluster.%s[%s] is not a valid address", type_names[type], key);
    if (ps_address_split(&parts, json_string_value(value), err) < 0)
        return ps_fail_prefix(err, "cluster.%s[%s]", type_names[type], key);
    if (!*parts.host || parts.port == 0)
        return ps_fail_usage(err, "cluster.%s[%s] needs a host and a port", type_names[type], key);
    *address = ps_address_join(parts.host, parts.port);
    return 0;
}

static int resolve_server(struct ps_resolved_task *p, const struct config *c, struct ps_error *err)
{
    p->role = c->index == 0 ? PS_ROLE_CHIEF : PS_ROLE_SERVER;
    bool sees_itself_alone = c->is_dynamic && json_array_size(c->tasks[PS]) == 1;
    if (read_address(&p->own, c, PS, sees_itself_alone ? 0 : c->index, err) < 0)
        return -1;
    if (!*p->own.text)
        return ps_fail_usage(err, "cluster.ps lacks this task, ps %ju", (uintmax_t)c->index);
    return sees_itself_alone && c->index > 0 ? 0 : read_address(&p->first, c, PS, 0, err);
}

/* Server 0 runs beside the task whose exit ends the job: the chief, the master or worker 0. */
static int resolve_without_servers(struct ps_resolved_task *p, const struct config *c,
                                   struct ps_error *err)
{
    enum type host = CHIEF;
    while (host < WORKER && c->counts[host] == 0)
        host++;
    if (read_address(&p->first, c, host, 0, err) < 0)
        return -1;
    p->server_count = 1;
    p->also_works = c->type == host && c->index == 0;
    if (p->also_works) {
        p->role = PS_ROLE_CHIEF;
        p->own = p->first;
    }
    return 0;
}

static int resolve(struct ps_resolved_task *p, const json_t *root, struct ps_error *err)
{
    struct config c = {0};
    const json_t *task = json_object_get(root, "task");
    if (!json_is_object(root))
        return ps_fail_usage(err, "expected an object with a cluster and a task");
    if (read_cluster(&c, root, err) < 0 ||
        ((task || c.total_count > 0) && read_task(&c, task, err) < 0))
        return -1;
    size_t worker_count = c.counts[CHIEF] + c.counts[MASTER] + c.counts[WORKER];
    bool is_trainer = c.type != PS && c.type != EVALUATOR;
    if (!task || (!c.is_dynamic && is_trainer && c.total_count == 0 && c.index == 0)) {
        p->is_alone = true;
        return 0;
    }
    p->role = c.type == EVALUATOR ? PS_ROLE_EVALUATOR : PS_ROLE_WORKER;
    p->has_evaluator = c.counts[EVALUATOR] > 0;
    p->server_count = c.is_dynamic ? 0 : c.counts[PS];
    p->worker_count = c.is_dynamic ? 0 : worker_count;
    if (c.type == PS)
        return resolve_server(p, &c, err);
    return c.is_dynamic || c.counts[PS] > 0 ? read_address(&p->first, &c, PS, 0, err)
                                            : resolve_without_servers(p, &c, err);
}

int ps_cluster_resolver_read_tf_config(struct ps_resolved_task *placement, const char *text,
                                       struct ps_error *err)
{
    json_error_t syntax_error;
    json_t *root = ps_json_parse(ps_text_span(text), JSON_REJECT_DUPLICATES, &syntax_error);
    *placement = (struct ps_resolved_task){0};
    int result = root ? resolve(placement, root, err)
                      : ps_fail_usage(err, "invalid JSON at line %d, column %d: %s",
                                      syntax_error.line, syntax_error.column, syntax_error.text);
    json_decref(root);
    return result < 0 ? ps_fail_prefix(err, "TF_CONFIG") : 0;
}
