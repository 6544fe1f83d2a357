#include "launch/from_env.h"

#include "launch/command_line.h"
#include "launch/placement.h"
#include "os/home.h"
#include "runtime/server/serve.h"

#include <stdlib.h>
#include <unistd.h>

enum { THREADS_MAX = 1024 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int read_slurm(struct ps_placement *p, struct ps_deployment *d, struct ps_error *err)
{
    const struct ps_slurm_variables v = {
        variable("SLURM_PROCID"),        variable("SLURM_LOCALID"),     variable("SLURM_NTASKS"),
        variable("SLURM_CPUS_PER_TASK"), variable("SLURM_JOB_ID"),      variable("SLURM_STEP_ID"),
        variable("SLURM_STEP_NODELIST"), variable("SLURM_JOB_NODELIST")};
    if (ps_deployment_read(d, err) < 0 ||
        ps_placement_read_slurm(p, &v, d->options.servers, d->options.evaluator, err) < 0)
        return -1;
    if (!p->is_alone && p->role == PS_ROLE_FIRST_SERVER && !v.step_nodelist)
        ps_log_say(d->config->log, PS_LOG_WARNING,
                   "this is task 0 of %s, but of no step; is srun missing before ps-run?",
                   v.ntasks);
    return 0;
}

static int read_placement(struct ps_placement *p, struct ps_deployment *d, struct ps_error *err)
{
    *p = (struct ps_placement){.is_alone = true};
    if (variable("TF_CONFIG"))
        return ps_placement_read_tf_config(p, variable("TF_CONFIG"), err);
    return variable("SLURM_PROCID") ? read_slurm(p, d, err) : 0;
}

static int fill_in(struct ps_deployment *d, const char *key, size_t count, struct ps_error *err)
{
    return count == 0 || ps_settings_find(&d->job, key)
               ? 0
               : ps_deployment_set(d, key, ps_arena_print(d->arena, err, "%zu", count), err);
}

/* What the job says itself holds, so that its bits do not depend on where it runs. */
static int complete_job(struct ps_deployment *d, const struct ps_placement *p, struct ps_error *err)
{
    if (d->config->flags->count == 0)
        return ps_fail_usage(err, "this task is server 0, and needs the job's options");
    if (ps_deployment_read(d, err) < 0 || fill_in(d, "servers", p->server_count, err) < 0 ||
        fill_in(d, "workers", p->worker_count, err) < 0 ||
        (p->has_evaluator && ps_deployment_set(d, "evaluator", "true", err) < 0))
        return -1;
    if (p->server_count > 0 && d->options.servers > p->server_count)
        return ps_fail_usage(err, "--servers is %ju, and TF_CONFIG has a place for %zu",
                             (uintmax_t)d->options.servers, p->server_count);
    return 0;
}

/* A server that is known by a loopback address stays off the network. */
static struct ps_address choose_listen(const struct ps_placement *p)
{
    struct ps_address_parts parts = {0};
    struct ps_error ignored;
    const char *address =
        p->role == PS_ROLE_FIRST_SERVER && !*p->own.text ? p->first.text : p->own.text;
    bool is_local =
        ps_address_split(&parts, address, &ignored) == 0 && ps_host_is_loopback(parts.host);
    return ps_address_join(is_local ? parts.host : "", parts.port);
}

static int settle_addresses(struct ps_placement *p, struct ps_local_config *config,
                            struct ps_arena *arena, const char *first, struct ps_error *err)
{
    struct ps_address_parts parts;
    if (first && ps_address_split(&parts, first, err) < 0)
        return ps_fail_within(err, "--connect");
    if (first)
        p->first = ps_address_complete(first, p->first.text);
    if (!*p->first.text || *p->first.text == ':')
        return ps_fail_usage(err, "the scheduler's variables do not tell this task where server 0 "
                                  "is, as with dynamic workers; give --connect HOST:PORT");
    config->listen = ps_arena_print(arena, err, "%s", choose_listen(p).text);
    return config->listen ? 0 : -1;
}

static int take_resources(struct ps_local_config *config, const struct ps_placement *p,
                          struct ps_arena *arena, struct ps_error *err)
{
    if (!config->thread_count)
        config->thread_count = PS_MIN(p->thread_count, THREADS_MAX);
    if (!config->server_thread_count)
        config->server_thread_count = PS_MIN(p->thread_count, PS_SERVER_THREADS_USUAL);
    char *room = ps_arena_allocate(arena, PS_TURN_SIZE, 1, err);
    if (!room)
        return -1;
    config->device = ps_device_in_turn(config->device, p->local_index, room);
    return 0;
}

static int become(const struct ps_deployment *d, const struct ps_placement *p, struct ps_error *err)
{
    struct ps_command c = {d->arena, err};
    ps_command_add(&c, ps_home_tool(d->arena, ps_role_tool(p->role), err));
    ps_command_add_option(&c, "key-file", d->key_file);
    if (p->role == PS_ROLE_FIRST_SERVER)
        ps_command_add_option(&c, "address-file", d->config->address_file);
    else
        ps_command_add_option(&c, "connect", p->first.text);
    if (!ps_role_computes(p->role))
        ps_command_add_option(&c, "listen", d->config->listen);
    if (p->role == PS_ROLE_SERVER && *p->own.text)
        ps_command_add_option(&c, "advertise", p->own.text);
    ps_deployment_add_options(&c, d, p->role);
    const char *const *words = ps_command_finish(&c);
    if (!words)
        return -1;
    execv(words[0], (char *const *)words);
    return ps_fail_errno(err, "cannot run %s", words[0]);
}

int ps_from_env_become(struct ps_local_config *config, struct ps_deployment *d, const char *first,
                       struct ps_error *err)
{
    struct ps_placement p;
    d->config = config;
    if (ps_job_options_read(&d->options, d->arena, config->flags, err) < 0 ||
        read_placement(&p, d, err) < 0)
        return -1;
    if (p.is_alone) {
        ps_log_say(config->log, PS_LOG_NOTE,
                   "neither TF_CONFIG nor Slurm names another task, so the whole job runs here");
        return PS_WHOLE_JOB;
    }
    if (take_resources(config, &p, d->arena, err) < 0 ||
        settle_addresses(&p, config, d->arena, first, err) < 0 ||
        (p.role == PS_ROLE_FIRST_SERVER && complete_job(d, &p, err) < 0))
        return -1;
    if (!p.also_works)
        return become(d, &p, err);
    config->flags = &d->job;
    config->has_others = true;
    return PS_FIRST_AND_WORKER;
}
