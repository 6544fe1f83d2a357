#include "launch/deployment.h"

#include "backend/backend.h"
#include "base/text.h"
#include "launch/absolute_paths.h"
#include "os/thread_pool.h"
#include "runtime/server/hooks.h"
#include "runtime/setup/setup.h"

#include <fnmatch.h>
#include <xxhash.h>

enum { NAME_SIZE_MAX = 200, SLUG_SIZE_MAX = 40, SLUG_STEM_MAX = 30, LOCAL_SERVERS_MAX = 8 };

/* The job file's or the model's name, without folder and extension. */
static const char *default_name(const struct ps_deployment *d, struct ps_error *err)
{
    const char *path = d->options.job ? d->options.job : d->options.model;
    const char *base = ps_path_base(path ? path : ""), *dot = strrchr(base, '.');
    size_t size = dot ? (size_t)(dot - base) : strlen(base);
    return size ? ps_arena_copy(d->arena, base, size, err) : "pskit";
}

/* A name that is a DNS label already is its own slug. Any other gets a hash, to stay distinct. */
static const char *make_slug(const char *name, struct ps_arena *arena, struct ps_error *err)
{
    char stem[NAME_SIZE_MAX + 1];
    size_t size = 0;
    for (const char *at = name; *at; at++) {
        char letter = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
        if ((letter >= 'a' && letter <= 'z') || (size > 0 && letter >= '0' && letter <= '9'))
            stem[size++] = letter;
        else if (size > 0 && stem[size - 1] != '-')
            stem[size++] = '-';
    }
    stem[size] = '\0';
    if (size > 0 && size <= SLUG_SIZE_MAX && stem[size - 1] != '-' && strcmp(stem, name) == 0)
        return name;
    size = PS_MIN(size, SLUG_STEM_MAX);
    stem[size > 0 && stem[size - 1] == '-' ? size - 1 : size] = '\0';
    return ps_arena_print(arena, err, "%s-%08x", size ? stem : "job",
                          (unsigned)XXH32(name, strlen(name), 0));
}

int ps_deployment_read(struct ps_deployment *d, struct ps_error *err)
{
    if (d->is_read)
        return 0;
    if (ps_setup_merge_options(&d->job, &d->options, d->arena, d->flags, err) < 0)
        return -1;
    ps_settings_remove(&d->job, "job");
    d->is_read = true;
    return 0;
}

int ps_deployment_plan(struct ps_deployment *d, struct ps_error *err)
{
    if (ps_deployment_read(d, err) < 0)
        return -1;
    d->name = d->name ? d->name : default_name(d, err);
    if (!d->name)
        return -1;
    char clean[NAME_SIZE_MAX + 1];
    ps_text_sanitize(clean, sizeof clean, ps_text_span(d->name));
    if (!*clean || strcmp(clean, d->name) != 0)
        return ps_fail_usage(err, "--name: expected one line of UTF-8, of 1 to %d bytes",
                             NAME_SIZE_MAX);
    const char *device = d->role_options.device ? d->role_options.device : "cpu";
    struct ps_gpu_list gpus;
    d->gpu_count = ps_gpu_list_parse(&gpus, device, err) == 0 ? gpus.count : 0;
    d->slug = make_slug(d->name, d->arena, err);
    return d->slug ? ps_backend_check_name(device, err) : -1;
}

int ps_deployment_set(struct ps_deployment *d, const char *key, const char *value,
                      struct ps_error *err)
{
    ps_settings_remove(&d->job, key);
    if (!value || ps_settings_add(&d->job, d->arena, (struct ps_setting){key, value}, err) < 0)
        return -1;
    return ps_job_options_read(&d->options, d->arena, &d->job, err);
}

int ps_deployment_set_default(struct ps_deployment *d, const char *key, size_t count,
                              struct ps_error *err)
{
    if (count == 0 || ps_settings_find(&d->job, key))
        return 0;
    return ps_deployment_set(d, key, ps_arena_print(d->arena, err, "%zu", count), err);
}

int ps_deployment_choose_local_servers(struct ps_deployment *d, struct ps_error *err)
{
    if (!ps_device_is_gpu(d->role_options.device) || d->listen || d->has_remote_roles)
        return 0;
    /* Each server keeps one of its own threads and one of the worker's busy. */
    size_t count = PS_MIN(ps_core_count() * 3 / 8, LOCAL_SERVERS_MAX);
    return ps_deployment_set_default(d, "servers", count, err);
}

bool ps_deployment_needs_users_key(const struct ps_deployment *d)
{
    for (size_t i = 0; i < d->job.count; i++)
        if (ps_job_option_is_input(d->job.items[i].key) && ps_path_is_url(d->job.items[i].value))
            return true;
    return d->key_file != NULL;
}

int ps_deployment_check_server_options(const struct ps_deployment *d, struct ps_error *err)
{
    struct ps_address_parts parts;
    if (d->listen && ps_address_split(&parts, d->listen, err) < 0)
        return ps_fail_prefix(err, "--listen");
    struct ps_hooks *hooks = ps_hooks_new(&d->role_options.on, d->log, err);
    if (!hooks)
        return -1;
    ps_hooks_free(hooks, 0);
    return 0;
}

int ps_deployment_refuse_pipe(const char *option, const char *path, struct ps_error *err)
{
    if (!path || fnmatch("@(-|/dev/stdin|/dev/fd/*|/proc/self/*)", path, FNM_EXTMATCH) != 0)
        return 0;
    return ps_fail_usage(err, "--%s %s: the job will not have this command's pipes; give it a file",
                         option, path);
}

int ps_deployment_refuse_piped_inputs(const struct ps_deployment *d, struct ps_error *err)
{
    for (size_t i = 0; i < d->job.count; i++) {
        const char *key = d->job.items[i].key, *path = d->job.items[i].value;
        if (ps_job_option_is_input(key) && ps_deployment_refuse_pipe(key, path, err) < 0)
            return -1;
    }
    return 0;
}

int ps_deployment_make_paths_absolute(struct ps_deployment *d, struct ps_error *err)
{
    if (ps_deployment_refuse_pipe("model", d->options.model, err) < 0 ||
        ps_absolute_job_paths(&d->job, NULL, d->arena, err) < 0)
        return -1;
    return ps_job_options_read(&d->options, d->arena, &d->job, err);
}

size_t ps_job_role_count(const struct ps_job_options *options, enum ps_role role)
{
    const size_t counts[PS_ROLE_COUNT] = {[PS_ROLE_CHIEF] = 1,
                                          [PS_ROLE_SERVER] = options->servers - 1,
                                          [PS_ROLE_WORKER] = options->workers,
                                          [PS_ROLE_EVALUATOR] = options->evaluator ? 1 : 0};
    return counts[role];
}
