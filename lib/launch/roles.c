#include "launch/roles.h"

#include "checkpoint/run_folder.h"
#include "launch/command_line.h"
#include "os/home.h"
#include "os/pool.h"
#include "runtime/role_process.h"
#include "runtime/server/serve.h"
#include "runtime/setup/first_start.h"
#include "runtime/setup/setup.h"

static bool has_pipe(const struct ps_texts *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!ps_path_is_file(paths->items[i]) && !ps_path_is_folder(paths->items[i]) &&
            !ps_path_is_url(paths->items[i]))
            return true;
    return false;
}

/* Without one, server 0 would wait for workers that are not ours. */
static int check_model(const struct ps_job_options *o, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_versions versions = {0};
    struct ps_first_start first = {0};
    if (o->model || o->init)
        return 0;
    if (o->dir && ps_path_is_folder(o->dir) &&
        (ps_run_list(&versions, arena, o->dir, err) < 0 ||
         (versions.count == 0 &&
          ps_first_start_read(&first, arena, ps_location_of(o->dir), err) < 0)))
        return -1;
    return versions.count > 0 || (ps_first_start_fixes_job(&first) && *first.model_text)
               ? 0
               : ps_fail_usage(err, "a new job needs --model");
}

struct ps_threads ps_threads_divide(const struct ps_local_config *config, size_t core_count,
                                    size_t server_count, size_t worker_count)
{
    size_t share = core_count / PS_MAX(worker_count, 1);
    size_t of_worker = config->thread_count ? config->thread_count : PS_MAX(share, 1);
    size_t taken = PS_MIN(of_worker * worker_count, core_count);
    size_t left = (core_count - taken) / PS_MAX(server_count, 1);
    return (struct ps_threads){of_worker, config->server_thread_count
                                              ? config->server_thread_count
                                              : PS_MIN(PS_MAX(left, 1), PS_SERVER_THREADS_USUAL)};
}

void ps_roles_count(size_t counts[PS_ROLE_COUNT], const struct ps_job_options *o)
{
    counts[PS_ROLE_FIRST_SERVER] = 1;
    counts[PS_ROLE_SERVER] = o->servers - 1;
    counts[PS_ROLE_WORKER] = o->workers;
    counts[PS_ROLE_EVALUATOR] = o->evaluator;
}

int ps_roles_plan(struct ps_roles *roles, struct ps_error *err)
{
    struct ps_settings given;
    struct ps_job_options options;
    if (ps_setup_gather(&given, &options, roles->arena, roles->config->flags, err) < 0 ||
        check_model(&options, roles->arena, err) < 0)
        return -1;
    roles->run = options.dir ? options.dir : ps_setup_name_run(roles->arena, err);
    if (!roles->run)
        return -1;
    if (roles->config->has_others) {
        options.servers = options.workers = 1;
        options.evaluator = false;
    }
    ps_roles_count(roles->counts, &options);
    roles->reads_pipe = options.stream || has_pipe(&options.train) || has_pipe(&options.valid);
    roles->threads =
        ps_threads_divide(roles->config, ps_core_count(), options.servers, options.workers);
    return 0;
}

const char *const *ps_roles_command(const struct ps_roles *roles, enum ps_role role, size_t turn,
                                    const char *address, const char *address_file,
                                    struct ps_error *err)
{
    char room[PS_TURN_SIZE];
    struct ps_local_config own = *roles->config, *config = &own;
    own.device = ps_device_in_turn(own.device, turn, room);
    struct ps_command c = {roles->arena, err};
    ps_command_add(&c, ps_home_tool(roles->arena, ps_role_tool(role), err));
    ps_command_add_option(&c, "key-file", roles->key_file);
    ps_command_add_config(&c, config, role);
    if (config->is_quiet || role != PS_ROLE_FIRST_SERVER)
        ps_command_add(&c, "--quiet");
    if (role == PS_ROLE_FIRST_SERVER) {
        ps_command_add_option(&c, "listen", *address ? address : config->listen);
        ps_command_add_option(&c, "address-file", address_file);
        ps_command_add_option(&c, "dir", roles->run);
        for (size_t i = 0; i < config->flags->count; i++)
            if (strcmp(config->flags->items[i].key, "dir") != 0)
                ps_command_add_option(&c, config->flags->items[i].key,
                                      config->flags->items[i].value);
    } else {
        ps_command_add_option(&c, "connect", ps_role_process_local_address(address).text);
    }
    if (role == PS_ROLE_SERVER)
        ps_command_add_option(&c, "listen", ps_address_complete(":0", address).text);
    ps_command_add_count(&c, "threads",
                         ps_role_computes(role) ? roles->threads.of_worker
                                                : roles->threads.of_server);
    return ps_command_finish(&c);
}
