/* The command-line framework of the tools: option parsing, --help, messages, progress and the exit
 * status. The library neither prints nor exits, so all of that happens here.
 *
 * A tool describes each of its commands with a struct cli_command, beside the command's code, and
 * calls cli_main. A new tool touches no other tool's file. The log may be used from any thread, and
 * everything else belongs to the main thread. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "data/shard_concat.h"
#include "eval/row_encoder.h"
#include "launch/command_line.h"
#include "os/atomic_file.h"
#include "rpc/remote_shards.h"
#include "runtime/json_encode.h"
#include "runtime/worker/worker_process.h"

#include <stdio.h>

/* Traits of a row in a command's option table. The overwrite check goes by them. */
enum cli_option_trait {
    CLI_READS_SHARDS = 1,
    CLI_READS_CHECKPOINT = 2,
    CLI_READS_MODEL = 4, /* by name or path, with the folders of --model-path */
    CLI_WRITES = 8,
    CLI_SHARED = 16, /* the framework's mark for a row that stores into struct cli */
    CLI_READS_FILE = 32,
};

struct cli {
    const char *tool;
    const struct cli_command *command;
    void *options; /* the command's own options struct */

    /* The options that several tools share. Those that the command lacks have their defaults. */
    struct {
        const char *output;
        bool json, quiet;
    } common;
    struct {
        const char *key_file, *connect, *listen, *address_file;
        double wait_ms;
        unsigned seal;
    } connection;
    struct {
        const char *device;
        uint64_t threads;
        bool profile;
    } compute;
    struct {
        uint64_t restarts;
        struct ps_texts on;
        double on_wait_ms;
    } supervision;

    struct ps_option *table;             /* all options that the command takes, but the job's */
    struct ps_settings given, job_flags; /* as typed: options from that table, and job options */
    struct ps_texts operands;

    struct ps_arena arena; /* lives as long as the command runs */
    struct ps_log log;
    struct cli_progress {
        double start_ms, shown_at_ms;
        uint64_t first_done, last_done;
        _Atomic bool is_on_screen; /* atomic, as ThreadSanitizer cannot see the lock of stderr */
    } progress;
    struct ps_profile profile;
    struct ps_error err;

    /* cli_main releases these when the command returns. */
    struct ps_shared_key key;
    struct ps_remote_shards remote;
    struct ps_atomic_file output;
};

struct cli_command {
    const char *verb; /* NULL for a tool without subcommands */
    /* As --help shows the operands, and as they are checked: one word for each, in brackets if it
     * is optional, with ... if it repeats; NULL for none. A sole FILE, SHARD or CHECKPOINT defaults
     * to standard input. */
    const char *operands;
    const char *summary, *example;
    const char *shared_options; /* names, separated by spaces; name=value changes a default */
    const struct ps_option *options;
    size_t options_size; /* of the struct that `options` stores into */
    bool takes_job;
    /* Returns the exit status, or -1 with cli->err filled. */
    int (*run)(struct cli *cli);
    /* In place of `run`: is called for each operand, and goes on past those that fail. */
    int (*run_each)(struct cli *cli, const char *operand);
    /* In place of `run`: is called with the operands' records, as one sequence. */
    int (*run_on_records)(struct cli *cli, struct ps_shard_concat *input);
    /* In place of `run`: is called with the checkpoint that the first operand names. */
    int (*run_on_checkpoint)(struct cli *cli, struct ps_checkpoint *checkpoint);
};

#define CLI_OPTIONS(table, type) .options = (table), .options_size = sizeof(type)

/* `commands` ends with NULL. Returns the exit status. */
int cli_main(char **argv, const char *tool, const struct cli_command *const *commands);

/* Calls `run` for each operand, and reports each failure. Returns the exit status. */
int cli_for_each_operand(struct cli *cli, int (*run)(struct cli *cli, const char *operand));

/* Opens the named checkpoint, calls `run`, and closes the checkpoint. */
int cli_with_checkpoint(struct cli *cli, const char *name,
                        int (*run)(struct cli *cli, struct ps_checkpoint *checkpoint));

/* Opens the operands as one sequence of records, calls `run`, and closes them. */
int cli_with_records(struct cli *cli, bool can_rewind,
                     int (*run)(struct cli *cli, struct ps_shard_concat *input));

/* The value of an option as the user typed it, or NULL. */
const char *cli_given(const struct cli *cli, const char *name);

/* How many of the paths are `-`. Only one input can come from standard input. */
size_t cli_count_standard_inputs(const struct ps_texts *paths);

/* Finds a name in a list such as shared_options. Returns what follows the name there, or NULL. */
const char *cli_list_find(const char *list, const char *name);

/* overwrite_check.c */

/* Fails if the path is one of the command's inputs. cli_main checks standard output and the
 * options with CLI_WRITES, and a command calls this for any further file that it writes. */
PS_MUST_CHECK int cli_check_output(struct cli *cli, const char *path);

/* setup.c */

/* Opens --output, or returns NULL. The file gets its name only if the command returns 0. */
const struct ps_file *cli_open_output(struct cli *cli, bool is_binary);
/* The format of a table of rows: `chosen` if --format is given, else by --output's extension, else
 * by --json. */
enum ps_row_format cli_row_format(const struct cli *cli, unsigned chosen);
/* Fill cli->key, with a new key or with that of --key-file. */
PS_MUST_CHECK int cli_make_key(struct cli *cli);
PS_MUST_CHECK int cli_load_key(struct cli *cli);
/* Checks --connect, if it is given, and loads the key. */
PS_MUST_CHECK int cli_prepare_network(struct cli *cli);
/* Loads the back end that --device names. */
PS_MUST_CHECK int cli_device(struct cli *cli, struct ps_device_config *device);
/* The client for ps:// sources, which retries a missing server for retry_ms. */
struct ps_shard_supplier cli_remote_supplier(struct cli *cli, double retry_ms);
/* The shared options that a launcher passes on to its roles. */
struct ps_role_options cli_role_options(const struct cli *cli);
/* Runs a worker or an evaluator. `config` holds only the callbacks. Returns as `run` does. */
int cli_work(struct cli *cli, struct ps_worker_process_config config);
/* Turns the outcome of a role into what `run` returns. */
int cli_exit_status(struct cli *cli, const struct ps_outcome *outcome);

/* print.c */

/* printf for texts from files or peers: replaces whatever a terminal would interpret. Only a line
 * feed at the very end of the format is kept. */
PS_PRINTF(1, 2) void cli_print(const char *format, ...);
void cli_print_schema(const struct ps_schema *schema);
/* Both take ownership of the value and write it as one line, the second to standard output. */
int cli_write_json(struct cli *cli, FILE *out, json_t *value);
int cli_print_json(struct cli *cli, json_t *value);
/* Flushes standard output, and fails if any write to it has failed. */
int cli_flush(struct cli *cli);

/* log.c: erases the progress bar, to make room for other output. */
void cli_clear_progress(struct cli *cli);

/* profile.c: does nothing without --profile. */
void cli_print_profile(struct cli *cli);
