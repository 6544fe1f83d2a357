#include "launch/host_assignment.h"

#include "launch/host_list.h"

enum { HOSTS_MAX = 256 };

/* ssh puts a name into the shell commands of its configuration, so only plain names are safe. */
static int check_name(const char *name, struct ps_error *err)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "._-:@";
    const char *at = strrchr(name, '@'), *host = at ? at + 1 : name;
    if (name[strspn(name, plain)] || !*host || strchr("-.@", *name) || strchr("-.", *host))
        return ps_fail_usage(err, "`%s` is not a valid HOST or USER@HOST", name);
    const char *colon = strchr(host, ':');
    if (colon && !strchr(colon + 1, ':'))
        return ps_fail_usage(err, "`%s` has a port, which goes in --ssh 'ssh -p PORT'", name);
    return 0;
}

/* USER@ goes before each name that a pattern gives. An IPv6 address is not a pattern. */
static int expand(struct ps_texts *names, struct ps_arena *arena, const char *item,
                  struct ps_error *err)
{
    const char *at = strrchr(item, '@'), *host = at ? at + 1 : item;
    size_t first = names->count;
    if (strchr(host, ':'))
        return ps_texts_add(names, arena, item, err);
    if (ps_host_list_expand(names, arena, host, err) < 0)
        return -1;
    for (size_t i = first; at && i < names->count; i++) {
        names->items[i] =
            ps_arena_print(arena, err, "%.*s%s", (int)(host - item), item, names->items[i]);
        if (!names->items[i])
            return -1;
    }
    return 0;
}

static int list_hosts(struct ps_host_assignment *a, struct ps_arena *arena, const char *list,
                      struct ps_error *err)
{
    struct ps_texts names = {0};
    char *rest = ps_arena_print(arena, err, "%s", list);
    do {
        if (!rest || expand(&names, arena, ps_settings_split_item(&rest), err) < 0)
            return -1;
    } while (rest && names.count <= HOSTS_MAX);
    if (names.count > HOSTS_MAX)
        return ps_fail_usage(err, "more than %d hosts need a scheduler; see --emit", HOSTS_MAX);
    a->host_count = names.count;
    a->hosts = ps_arena_allocate(arena, names.count, sizeof *a->hosts, err);
    for (size_t i = 0; a->hosts && i < names.count; i++) {
        const char *name = names.items[i];
        if (check_name(name, err) < 0)
            return -1;
        if (ps_texts_has(&(struct ps_texts){names.items, i}, name))
            return ps_fail_usage(err, "%s is listed twice; use --workers to start more", name);
        a->hosts[i].name = name;
    }
    return a->hosts ? 0 : -1;
}

/* The workers continue the round where the servers end. The evaluator joins server 0, which has the
 * data. */
static int add_child(struct ps_host_assignment *a, const struct ps_deployment *d, enum ps_role role,
                     size_t index, struct ps_error *err)
{
    struct ps_child child = {.role = role, .index = role == PS_ROLE_SERVER ? index + 1 : index};
    size_t turn = role == PS_ROLE_WORKER ? d->options.servers + index : child.index;
    child.host = turn % a->host_count;
    if (role == PS_ROLE_WORKER)
        child.local_rank = a->hosts[child.host].worker_count++;
    else if (role != PS_ROLE_EVALUATOR)
        a->hosts[child.host].server_count++;
    return PS_ARENA_APPEND(d->arena, a->children, a->child_count, child, err);
}

int ps_host_assignment_make(struct ps_host_assignment *a, struct ps_deployment *d,
                            struct ps_error *err)
{
    if (list_hosts(a, d->arena, d->hosts ? d->hosts : "localhost", err) < 0)
        return ps_fail_prefix(err, "--hosts");
    if (d->hosts && ps_deployment_set_default(d, "workers", a->host_count, err) < 0)
        return -1;
    size_t role_count = d->options.servers + d->options.workers;
    if (a->host_count > role_count) {
        ps_log_printf(d->log, PS_LOG_WARNING,
                      "--servers and --workers leave nothing to do for the hosts from %s on",
                      a->hosts[role_count].name);
        a->host_count = role_count;
    }
    for (enum ps_role role = PS_ROLE_COUNT; role-- > 0;)
        for (size_t i = 0; i < ps_job_role_count(&d->options, role); i++)
            if (add_child(a, d, role, i, err) < 0)
                return -1;
    return 0;
}

struct ps_role_options ps_host_assignment_options(const struct ps_host_assignment *a,
                                                  const struct ps_child *child,
                                                  struct ps_role_options options, size_t core_count)
{
    const struct ps_assigned_host *host = &a->hosts[child->host];
    options.gpu_turn += child->role == PS_ROLE_WORKER ? child->local_rank : host->worker_count;
    if (core_count > 0)
        ps_role_options_divide_cores(&options, core_count, host->server_count, host->worker_count);
    return options;
}

int ps_host_assignment_listen(struct ps_address *address, const char *first_listen, size_t server,
                              struct ps_error *err)
{
    struct ps_address_parts first;
    if (ps_address_split(&first, first_listen, err) < 0)
        return ps_fail_prefix(err, "--listen");
    if (first.port + server > UINT16_MAX)
        return ps_fail_usage(err, "--listen: the servers need the ports after %u too", first.port);
    const char *host = ps_host_is_loopback(first.host) ? first.host : "";
    *address = ps_address_join(host, first.port ? first.port + (unsigned)server : 0);
    return 0;
}
