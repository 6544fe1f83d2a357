#include "launch/roles.h"

#include "format/run.h"
#include "os/home.h"
#include "os/pool.h"
#include "role/serve.h"
#include "role/setup.h"
#include "role/station.h"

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
    if (!o->model && o->dir && ps_path_is_folder(o->dir) &&
        ps_run_list(&versions, arena, o->dir, err) < 0)
        return -1;
    return o->model || o->init || versions.count > 0
               ? 0
               : ps_fail_usage(err, "a new job needs --model");
}

int ps_roles_plan(struct ps_roles *roles, struct ps_error *err)
{
    struct ps_settings given;
    struct ps_job_options options;
    if (ps_setup_gather(&given, &options, roles->arena, roles->terms->flags, err) < 0 ||
        check_model(&options, roles->arena, err) < 0 ||
        (!options.dir && !(roles->run = ps_setup_name_run(roles->arena, err))))
        return -1;
    roles->counts[PS_ROLE_FIRST_SERVER] = 1;
    roles->counts[PS_ROLE_SERVER] = options.servers - 1;
    roles->counts[PS_ROLE_WORKER] = options.workers;
    roles->counts[PS_ROLE_EVALUATOR] = options.evaluator;
    roles->reads_pipe = options.stream || has_pipe(&options.train) || has_pipe(&options.valid);
    size_t share = ps_core_count() / options.workers;
    roles->thread_count =
        roles->terms->thread_count ? roles->terms->thread_count : PS_MAX(share, 1);
    size_t taken = PS_MIN(roles->thread_count * options.workers, ps_core_count());
    size_t left = (ps_core_count() - taken) / options.servers;
    roles->server_thread_count = roles->terms->server_thread_count
                                     ? roles->terms->server_thread_count
                                     : PS_MIN(PS_MAX(left, 1), PS_SERVER_THREADS_USUAL);
    return 0;
}

/* It remembers its first failure. */
struct command {
    struct ps_arena *arena;
    struct ps_error *err;
    struct ps_texts words;
    bool has_failed;
};

static void add_word(struct command *c, const char *word)
{
    c->has_failed = c->has_failed || !word || ps_texts_add(&c->words, c->arena, word, c->err) < 0;
}

static void add_option(struct command *c, const char *name, const char *value)
{
    if (value)
        add_word(c, ps_arena_print(c->arena, c->err, "--%s=%s", name, value));
}

static void add_first_server(struct command *c, const struct ps_roles *roles, const char *address,
                             const char *address_file)
{
    const struct ps_local_terms *terms = roles->terms;
    add_option(c, "listen", *address ? address : terms->listen);
    add_option(c, "address-file", address_file);
    add_option(c, "dir", roles->run);
    add_option(c, "on-wait", terms->on_wait);
    for (size_t i = 0; i < terms->on.count; i++)
        add_option(c, "on", terms->on.items[i]);
    for (size_t i = 0; i < terms->flags->count; i++)
        add_option(c, terms->flags->items[i].key, terms->flags->items[i].value);
}

const char *const *ps_roles_command(const struct ps_roles *roles, enum ps_role role,
                                    const char *address, const char *address_file,
                                    struct ps_error *err)
{
    static const char *const tools[PS_ROLE_COUNT] = {"ps-work", "ps-eval", "ps-serve", "ps-serve"};
    const struct ps_local_terms *terms = roles->terms;
    struct command c = {roles->arena, err};
    add_word(&c, ps_home_tool(roles->arena, tools[role], err));
    add_option(&c, "key-file", roles->key_file);
    add_option(&c, "wait", terms->wait);
    add_option(&c, "seal", terms->seal);
    if (terms->is_quiet || role != PS_ROLE_FIRST_SERVER)
        add_word(&c, "--quiet");
    if (terms->is_json && role != PS_ROLE_SERVER)
        add_word(&c, "--json");
    if (role == PS_ROLE_FIRST_SERVER)
        add_first_server(&c, roles, address, address_file);
    else
        add_option(&c, "connect", ps_station_local_address(address).text);
    if (role == PS_ROLE_SERVER)
        add_option(&c, "listen", ps_address_complete(":0", address).text);
    bool computes = role == PS_ROLE_WORKER || role == PS_ROLE_EVALUATOR;
    if (computes)
        add_option(&c, "device", terms->device);
    if (computes && terms->profiles)
        add_word(&c, "--profile");
    add_word(&c, ps_arena_print(c.arena, err, "--threads=%zu",
                                computes ? roles->thread_count : roles->server_thread_count));
    return c.has_failed || ps_texts_add(&c.words, c.arena, NULL, err) < 0 ? NULL : c.words.items;
}
