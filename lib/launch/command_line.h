/* Command lines, word by word. */
#pragma once

#include "base/option.h"
#include "launch/local_launcher.h"
#include "proto/message.h"

/* It starts with an arena and an error, and remembers its first failure. */
struct ps_command {
    struct ps_arena *arena;
    struct ps_error *err;
    struct ps_texts words;
    bool has_failed;
};

/* The word is borrowed. NULL stands for a failure that is in the error already. */
void ps_command_add(struct ps_command *command, const char *word);

/* --name=value, or nothing if value is NULL. */
void ps_command_add_option(struct ps_command *command, const char *name, const char *value);
void ps_command_add_count(struct ps_command *command, const char *name, uint64_t count);
void ps_command_add_settings(struct ps_command *command, const struct ps_settings *settings);

/* Those of the terms that a role takes wherever it runs: all but the key, the addresses, the
 * threads, the job and --quiet. */
void ps_command_add_config(struct ps_command *command, const struct ps_local_config *config,
                           enum ps_role role);

/* The words, ending with NULL; or NULL after a failure. */
PS_MUST_CHECK const char *const *ps_command_finish(struct ps_command *command);

/* The workers of one machine take its GPUs in turn, if --device names none. This is that option for
 * one of them; it may be written to `room`, and is NULL if device is. */
enum { PS_TURN_SIZE = 32 };
const char *ps_device_in_turn(const char *device, size_t turn, char room[PS_TURN_SIZE]);

/* Such as "ps-work". */
const char *ps_role_tool(enum ps_role role);

static inline bool ps_role_computes(enum ps_role role)
{
    return role == PS_ROLE_WORKER || role == PS_ROLE_EVALUATOR;
}
