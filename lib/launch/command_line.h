/* Builds command lines, above all those of a job's roles: ps-serve, ps-work and ps-eval.
 *
 * Every launcher and emitter gets a role's options from ps_command_add_role, so a role behaves the
 * same wherever it runs. Words live in the builder's arena or are borrowed. */
#pragma once

#include "base/option.h"
#include "proto/message.h"

/* Set `arena` and `err`, and zero the rest. The builder remembers its first failure, so callers
 * check once, at the end. */
struct ps_command {
    struct ps_arena *arena;
    struct ps_error *err;
    struct ps_texts words;
    bool has_failed;
};

/* The options that a launcher passes on to its roles. Texts are as the user typed them, or NULL. */
struct ps_role_options {
    const char *wait, *seal, *device, *on_wait;
    struct ps_texts on;
    size_t thread_count, server_thread_count; /* of a worker and of a server; 0 if not chosen */
    size_t gpu_turn; /* with a bare `--device cuda`, a machine's workers take its GPUs in turn */
    bool is_json, is_quiet, profiles;
};

/* A NULL word stands for a failure that is already in the error. */
void ps_command_add(struct ps_command *command, const char *word);
#define ps_command_print(c, ...)                                                                   \
    ps_command_add(c, ps_arena_print((c)->arena, (c)->err, __VA_ARGS__))

/* Adds --name=value, or nothing if the value is NULL. */
void ps_command_add_option(struct ps_command *command, const char *name, const char *value);
void ps_command_add_settings(struct ps_command *command, const struct ps_settings *settings);

/* Adds all of a role's options but the key and the addresses. Only server 0 gets the job, which may
 * be NULL. */
void ps_command_add_role(struct ps_command *command, enum ps_role role,
                         const struct ps_role_options *options, const struct ps_settings *job);

/* Returns the words, ending with NULL; or NULL after a failure. */
PS_MUST_CHECK const char *const *ps_command_finish(struct ps_command *command);

/* Chooses the thread counts that are still 0, for roles that share one machine. The workers divide
 * the cores, and the servers get the remainder. */
void ps_role_options_divide_cores(struct ps_role_options *options, size_t core_count,
                                  size_t server_count, size_t worker_count);

/* The role's program, such as "ps-work". */
const char *ps_role_tool(enum ps_role role);

static inline bool ps_role_computes(enum ps_role role)
{
    return role == PS_ROLE_WORKER || role == PS_ROLE_EVALUATOR;
}
