#include "launch/command_line.h"

#include <stdio.h>

void ps_command_add(struct ps_command *c, const char *word)
{
    c->has_failed = c->has_failed || !word || ps_texts_add(&c->words, c->arena, word, c->err) < 0;
}

void ps_command_add_option(struct ps_command *c, const char *name, const char *value)
{
    if (value)
        ps_command_add(c, ps_arena_print(c->arena, c->err, "--%s=%s", name, value));
}

void ps_command_add_count(struct ps_command *c, const char *name, uint64_t count)
{
    ps_command_add(c, ps_arena_print(c->arena, c->err, "--%s=%ju", name, (uintmax_t)count));
}

void ps_command_add_settings(struct ps_command *c, const struct ps_settings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        ps_command_add_option(c, settings->items[i].key, settings->items[i].value);
}

void ps_command_add_config(struct ps_command *c, const struct ps_local_config *config,
                           enum ps_role role)
{
    ps_command_add_option(c, "wait", config->wait);
    ps_command_add_option(c, "seal", config->seal);
    if (config->is_json && role != PS_ROLE_SERVER)
        ps_command_add(c, "--json");
    if (ps_role_computes(role))
        ps_command_add_option(c, "device", config->device);
    if (ps_role_computes(role) && config->profiles)
        ps_command_add(c, "--profile");
    if (role != PS_ROLE_FIRST_SERVER)
        return;
    ps_command_add_option(c, "on-wait", config->on_wait);
    for (size_t i = 0; i < config->on.count; i++)
        ps_command_add_option(c, "on", config->on.items[i]);
}

const char *const *ps_command_finish(struct ps_command *c)
{
    return c->has_failed || ps_texts_add(&c->words, c->arena, NULL, c->err) < 0 ? NULL
                                                                                : c->words.items;
}

const char *ps_device_in_turn(const char *device, size_t turn, char room[PS_TURN_SIZE])
{
    if (turn == 0 || !device || strcmp(device, "cuda") != 0)
        return device;
    snprintf(room, PS_TURN_SIZE, "cuda:%%%zu", turn);
    return room;
}

const char *ps_role_tool(enum ps_role role)
{
    static const char *const tools[PS_ROLE_COUNT] = {"ps-work", "ps-eval", "ps-serve", "ps-serve"};
    return tools[role];
}
