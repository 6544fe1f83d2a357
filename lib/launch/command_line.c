#include "launch/command_line.h"

#include "runtime/server/server_process.h"

void ps_command_add(struct ps_command *c, const char *word)
{
    if (!c->has_failed)
        c->has_failed = !word || ps_texts_add(&c->words, c->arena, word, c->err) < 0;
}

void ps_command_add_option(struct ps_command *c, const char *name, const char *value)
{
    if (value)
        ps_command_print(c, "--%s=%s", name, value);
}

void ps_command_add_settings(struct ps_command *c, const struct ps_settings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        ps_command_add_option(c, settings->items[i].key, settings->items[i].value);
}

void ps_command_add_role(struct ps_command *c, enum ps_role role,
                         const struct ps_role_options *options, const struct ps_settings *job)
{
    ps_command_add_option(c, "wait", options->wait);
    ps_command_add_option(c, "seal", options->seal);
    if (options->is_json && role != PS_ROLE_SERVER)
        ps_command_add(c, "--json");
    bool computes = ps_role_computes(role);
    if (computes && options->gpu_turn > 0 && options->device &&
        strcmp(options->device, "cuda") == 0)
        ps_command_print(c, "--device=cuda:%%%zu", options->gpu_turn);
    else if (computes)
        ps_command_add_option(c, "device", options->device);
    if (computes && options->profiles)
        ps_command_add(c, "--profile");
    if (role == PS_ROLE_CHIEF) {
        ps_command_add_option(c, "on-wait", options->on_wait);
        for (size_t i = 0; i < options->on.count; i++)
            ps_command_add_option(c, "on", options->on.items[i]);
    }
    if (options->is_quiet)
        ps_command_add(c, "--quiet");
    size_t threads = computes ? options->thread_count : options->server_thread_count;
    if (threads > 0)
        ps_command_print(c, "--threads=%zu", threads);
    if (job && role == PS_ROLE_CHIEF)
        ps_command_add_settings(c, job);
}

const char *const *ps_command_finish(struct ps_command *c)
{
    if (c->has_failed || ps_texts_add(&c->words, c->arena, NULL, c->err) < 0)
        return NULL;
    return c->words.items;
}

void ps_role_options_divide_cores(struct ps_role_options *options, size_t core_count,
                                  size_t server_count, size_t worker_count)
{
    if (options->thread_count == 0)
        options->thread_count = PS_MAX(core_count / PS_MAX(worker_count, 1), 1);
    size_t free_count = core_count - PS_MIN(options->thread_count * worker_count, core_count);
    /* A server's threads sleep unless it has much to do, and the workers then wait for it. */
    size_t share = PS_MAX(PS_MAX(free_count, core_count / 2) / PS_MAX(server_count, 1), 1);
    if (options->server_thread_count == 0)
        options->server_thread_count = PS_MIN(share, PS_SERVER_THREADS_DEFAULT);
}

const char *ps_role_tool(enum ps_role role)
{
    static const char *const tools[PS_ROLE_COUNT] = {"ps-work", "ps-eval", "ps-serve", "ps-serve"};
    return tools[role];
}
