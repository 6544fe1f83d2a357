#include "launch/host_assignment.h"

#include "launch/host_list.h"
#include "launch/roles.h"

enum { HOSTS_MAX = 256 };

/* ssh puts a name into the shell commands of its configuration, so only plain ones will do. */
static int check_name(const char *name, struct ps_error *err)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "._-:@";
    const char *at = strrchr(name, '@'), *host = at ? at + 1 : name;
    if (name[strspn(name, plain)] || !*host || strchr("-.@", *name) || strchr("-.", *host))
        return ps_fail_usage(err, "`%s` is no HOST or USER@HOST", name);
    const char *colon = strchr(host, ':');
    return colon && !strchr(colon + 1, ':')
               ? ps_fail_usage(err, "`%s` has a port, which goes in --ssh 'ssh -p PORT'", name)
               : 0;
}

/* USER@ goes before each name that a pattern gives. An IPv6 address is no pattern. */
static int expand(struct ps_texts *names, struct ps_arena *arena, const char *item,
                  struct ps_error *err)
{
    const char *at = strrchr(item, '@'), *host = at ? at + 1 : item;
    size_t first = names->count;
    if (strchr(host, ':'))
        return ps_texts_add(names, arena, item, err);
    if (ps_host_list_expand(names, arena, host, err) < 0)
        return -1;
    for (const char **name = names->items + first; at && name < names->items + names->count; name++)
        if (!(*name = ps_arena_print(arena, err, "%.*s%s", (int)(host - item), item, *name)))
            return -1;
    return 0;
}

static int list_hosts(struct ps_host_assignment *plan, struct ps_arena *arena, const char *list,
                      struct ps_error *err)
{
    struct ps_texts names = {0};
    char *rest = ps_arena_print(arena, err, "%s", list);
    do {
        if (!rest || expand(&names, arena, ps_settings_cut_item(&rest), err) < 0)
            return -1;
    } while (rest && names.count <= HOSTS_MAX);
    if (names.count > HOSTS_MAX)
        return ps_fail_usage(err, "more than %d hosts need a scheduler; see --emit", HOSTS_MAX);
    if (!(plan->hosts = ps_arena_allocate(arena, names.count, sizeof *plan->hosts, err)))
        return -1;
    for (; plan->host_count < names.count; plan->host_count++) {
        const char *name = plan->hosts[plan->host_count].name = names.items[plan->host_count];
        if (check_name(name, err) < 0)
            return -1;
        for (size_t i = 0; i < plan->host_count; i++)
            if (strcmp(names.items[i], name) == 0)
                return ps_fail_usage(err, "%s is there twice; --workers says how many to start",
                                     name);
    }
    return 0;
}

/* The workers go on round from where the servers end, and the side-car is where the data is. */
static void seat(struct ps_host_assignment *plan, size_t server_count)
{
    for (size_t i = 0; i < plan->child_count; i++) {
        const struct ps_child *child = &plan->children[i];
        size_t place = child->index + (child->role == PS_ROLE_WORKER ? server_count : 0);
        struct ps_host *host = &plan->hosts[place % plan->host_count];
        plan->seats[i] = (struct ps_seat){place % plan->host_count, host->worker_count};
        host->server_count += child->role >= PS_ROLE_SERVER;
        host->worker_count += child->role == PS_ROLE_WORKER;
    }
}

int ps_host_assignment_make(struct ps_host_assignment *plan, struct ps_deployment *d,
                            const char *list, struct ps_error *err)
{
    if (list_hosts(plan, d->arena, list ? list : "localhost", err) < 0)
        return ps_fail_within(err, "--hosts");
    if (list && !ps_settings_find(&d->job, "workers") &&
        ps_deployment_set(d, "workers", ps_arena_print(d->arena, err, "%zu", plan->host_count),
                          err) < 0)
        return -1;
    d->counts[PS_ROLE_WORKER] = d->options.workers;
    size_t role_count = d->options.servers + d->options.workers;
    if (plan->host_count > role_count) {
        ps_log_say(d->config->log, PS_LOG_WARNING,
                   "--servers and --workers leave nothing to do for the hosts from %s on",
                   plan->hosts[role_count].name);
        plan->host_count = role_count;
    }
    if (ps_children_list(&plan->children, &plan->child_count, d->arena, d->counts, err) < 0 ||
        !(plan->seats = ps_arena_allocate(d->arena, plan->child_count, sizeof *plan->seats, err)))
        return -1;
    seat(plan, d->options.servers);
    return 0;
}

void ps_host_assignment_add_options(struct ps_command *c, const struct ps_host_assignment *plan,
                                    size_t child, const struct ps_local_config *config,
                                    size_t core_count)
{
    enum ps_role role = plan->children[child].role;
    const struct ps_host *host = &plan->hosts[plan->seats[child].host];
    struct ps_threads threads =
        ps_threads_divide(config, core_count, host->server_count, host->worker_count);
    bool computes = ps_role_computes(role);
    struct ps_local_config own = *config;
    char room[PS_TURN_SIZE];
    own.device = ps_device_in_turn(
        config->device, role == PS_ROLE_WORKER ? plan->seats[child].rank : host->worker_count,
        room);
    ps_command_add_config(c, &own, role);
    if (core_count > 0 || (computes ? config->thread_count : config->server_thread_count))
        ps_command_add_count(c, "threads", computes ? threads.of_worker : threads.of_server);
}

int ps_host_assignment_listen(struct ps_address *address, const char *first_listen, size_t server,
                              struct ps_error *err)
{
    struct ps_address_parts first;
    if (ps_address_split(&first, first_listen, err) < 0)
        return ps_fail_within(err, "--listen");
    if (first.port + server > UINT16_MAX)
        return ps_fail_usage(err, "--listen: the servers need the ports after %u too", first.port);
    bool is_local = ps_host_is_loopback(first.host);
    *address =
        ps_address_join(is_local ? first.host : "", first.port ? first.port + (unsigned)server : 0);
    return 0;
}
