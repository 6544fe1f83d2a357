/* What every tool's main has in common: options, --help, messages, progress and exit status. */
#pragma once

#include "base/log.h"
#include "base/option.h"
#include "executor/executor.h"
#include "import/import.h"
#include "launch/emit.h"
#include "launch/ssh_launcher.h"
#include "net/key.h"
#include "proto/port.h"
#include "runtime/json_encode.h"

/* The options of all tools. Each command takes some of them. */
struct cli_options {
    bool json, quiet;
    bool watch;
    double interval_ms;
    const char *output;
    const char *key_file, *connect, *listen, *advertise, *address_file;
    double wait_ms;
    unsigned seal;
    bool profile;
    const char *device;
    uint64_t threads, restarts;
    uint64_t server_threads;
    struct ps_texts on;
    double on_wait_ms;
    struct ps_import import;
    uint64_t skip, take;
    const char *rest, *stratify, *group;
    double fraction;
    uint64_t count, seed, memory_mib;
    struct ps_texts data;
    uint64_t eval_batch, eval_steps;
    uint64_t workers;
    double lease_ms, task_timeout_ms;
    const char *best, *id, *remember;
    unsigned scores;
    bool ensemble;
    bool predict, follow, tensors, model_text;
    const char *model, *like;
    struct ps_settings set;
    struct ps_texts model_path;
    bool history, dry_run, partial;
    double tolerance;
    uint64_t last, keep, keep_every;
    unsigned weight_format, weight_type;
    struct ps_settings renames;
    struct ps_texts vary;
    uint64_t trials, rungs, reduction, parallel;
    const char *launcher;
    struct ps_ssh_launcher_config hosts;
    bool deputy;
    const char *name;
    unsigned emit;
    struct ps_emit_config emission;
    bool from_env;
};

extern const struct ps_option cli_option_table[];

struct cli_progress {
    double start_ms, shown_at_ms;
    uint64_t first_done, last_done;
    _Atomic bool is_on_screen; /* as ThreadSanitizer cannot see the lock of stderr */
};

struct cli {
    const char *tool;
    const struct cli_command *command;
    struct ps_arena arena;
    struct cli_options options;
    struct ps_settings given, job_flags; /* as typed: the tool's own options, and the job's */
    struct ps_settings own_flags;        /* likewise, the command's own */
    struct ps_texts operands;
    struct ps_log log;
    struct cli_progress progress;
    struct ps_key key;
    struct ps_profile *profile; /* with --profile, once there is a device */
    struct ps_error err;
};

struct cli_command {
    const char *verb; /* NULL for a tool without verbs */
    const char *operands, *summary, *example;
    const char *options; /* their names, with spaces; name=value changes a default */
    size_t operand_min, operand_max;
    /* Returns the exit status, or -1 with cli->err filled. */
    int (*run)(struct cli *cli);
    bool takes_job;
    /* Those that no other tool has, or that mean something else there; or NULL. */
    const struct ps_option *own_options;
};

/* The commands end with one without `run`. */
int cli_main(int argc, char **argv, const char *tool, const struct cli_command *commands);

/* cli_help.c */
bool cli_takes(const struct cli_command *command, const char *name, struct ps_span *fallback);
void cli_print_help(const char *tool, const struct cli_command *command);
void cli_print_verbs(const char *tool, const struct cli_command *commands);

/* cli_typo.c; fails, and names the option that was probably meant */
int cli_refuse_option(struct cli *cli, const char *word);

/* cli_log.c */
struct ps_log cli_log(struct cli *cli);
void cli_say(struct cli *cli, const char *prefix, const char *text);
void cli_clear_progress(struct cli *cli);

/* cli_profile.c; it does nothing without --profile */
void cli_print_profile(struct cli *cli);

/* cli_use.c */

/* The one operand, or "-" if there is none and standard input is no terminal. */
const char *cli_input(struct cli *cli);
/* Goes on past an operand that fails, and reports each. Returns the exit status. */
int cli_check_each(struct cli *cli, int (*check)(struct cli *cli, const char *operand));
/* Checks --connect, if it is given, and loads the key. */
int cli_prepare_network(struct cli *cli);

/* Fill cli->key, with a new one or with that of --key-file. */
PS_MUST_CHECK int cli_make_key(struct cli *cli);
PS_MUST_CHECK int cli_load_key(struct cli *cli);
int cli_device(struct cli *cli, struct ps_device *device);
/* Takes over the value, and writes it to standard output as a line. */
int cli_print_json(struct cli *cli, json_t *value);
int cli_flush(struct cli *cli);
/* Text from a file, with nothing in it that a terminal would obey. */
void cli_print_text(const char *text);
void cli_print_schema(const struct ps_schema *schema);
int cli_status_of(struct cli *cli, const struct ps_ending *ending);
/* A ps_quitter, whose context is the cli. */
void cli_quit(void *context, const struct ps_ending *ending);
