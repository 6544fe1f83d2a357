/* Keeps a command from overwriting a file that it reads. Files are compared by device and inode, so
 * no link, folder or redirect hides an input. */
#include "internal.h"

#include "base/text.h"
#include "checkpoint/format.h"
#include "checkpoint/retention.h"
#include "data/shard_reader.h"
#include "monitor/past_events.h"
#include "monitor/status_file.h"
#include "os/file_id.h"
#include "os/install_paths.h"
#include "runtime/setup/model_zoo.h"
#include "runtime/setup/setup.h"
#include "runtime/tensor_declaration.h"
#include "tune/experiment.h"

#include <fnmatch.h>

enum { FOLDER_DEPTH_MAX = 32 }; /* as for an import */

/* Patterns for the files that pskit keeps in a run folder or a checkpoint, and for the folders that
 * lead to them. Users may keep any other file there, such as a log or an exported model. */
#define RUN_FILES                                                                                  \
    "@(" PS_MANIFEST_FILE "|" PS_PART_PREFIX NUMBER "|" PS_ROW_FILE_PREFIX NUMBER                  \
    "|" PS_EVENTS_FILE "|" PS_STATUS_FILE "|" PS_STORED_JOB_FILE "|" PS_BEST_FILE                  \
    "|" PS_INTERIM_FILE "|" PS_DECLARATION_FILE "|" PS_EXPERIMENT_FILE "|" PS_STREAM_SCHEMA_FILE   \
    "|" NUMBER ")"
#define RUN_FOLDERS "@(" PS_CHECKPOINT_PREFIX NUMBER "|" PS_STREAM_FOLDER ")"
#define NUMBER "+([0-9])"

/* Which files are read if an input is a folder. */
enum contents { NO_FILES, ALL_FILES, SHARD_FILES, FILES_OF_RUN };

/* Looks for one output among the inputs. An input that cannot be found or listed is passed over,
 * as the command itself will report it. */
struct search {
    struct cli *cli;
    const char *output; /* "-" for standard output */
    struct ps_file_id output_id;
    bool is_result;    /* and not a log, which may well lie in a folder that is imported */
    const char *found; /* the input's name, or NULL */
    struct ps_error ignored;
};

static bool is_shard(const char *path)
{
    struct ps_shard_reader reader;
    bool is_open = ps_shard_reader_open(&reader, path, &(struct ps_error){0}) == 0;
    ps_shard_reader_close(&reader);
    return is_open;
}

static bool is_empty(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_size == 0;
}

static bool is_entered(enum contents contents, const char *folder)
{
    if (contents == FILES_OF_RUN)
        return fnmatch(RUN_FOLDERS, ps_path_base(folder), FNM_EXTMATCH) == 0;
    return contents == ALL_FILES;
}

static bool is_read(enum contents contents, const char *path)
{
    bool is_named_shard = ps_text_ends_with(path, ".shard");
    if (contents == FILES_OF_RUN)
        return fnmatch(RUN_FILES, ps_path_base(path), FNM_EXTMATCH) == 0;
    if (contents == SHARD_FILES)
        return is_named_shard;
    /* An import skips shards: they are its own earlier results, or what the shell has just made. */
    return !is_named_shard || !(is_empty(path) || is_shard(path));
}

/* Returns whether the search goes on. A loop of links ends the search, as it will end the command.
 */
static bool search_folder(struct search *s, const char *folder, enum contents contents,
                          size_t depth)
{
    if (depth == FOLDER_DEPTH_MAX)
        return false;
    struct ps_arena arena = {0};
    struct ps_texts paths = {0};
    if (ps_folder_list(&paths, &arena, folder, &s->ignored) < 0)
        paths.count = 0;
    bool goes_on = true;
    for (size_t i = 0; goes_on && i < paths.count; i++) {
        const char *path = paths.items[i];
        if (*ps_path_base(path) == '.')
            continue;
        struct ps_file_id id = ps_file_id_of_input(path);
        if (ps_file_id_equal(id, s->output_id) && is_read(contents, path)) {
            const char *copy = ps_arena_print(&s->cli->arena, &s->ignored, "%s", path);
            s->found = copy ? copy : s->output;
            goes_on = false;
        } else if (!id.is_file && is_entered(contents, path) && ps_path_is_folder(path)) {
            goes_on = search_folder(s, path, contents, depth + 1);
        }
    }
    ps_arena_free(&arena);
    return goes_on;
}

/* The path is NULL for an input that is not given. */
static void search_path(struct search *s, const char *path, enum contents contents)
{
    if (!path || s->found)
        return;
    if (ps_file_id_equal(ps_file_id_of_input(path), s->output_id))
        s->found = path;
    else if (contents != NO_FILES && ps_path_is_folder(path))
        search_folder(s, path, contents, 0);
}

static void search_shards(struct search *s, const struct ps_texts *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        search_path(s, paths->items[i], SHARD_FILES);
}

/* RUN@VERSION and a checkpoint's own folder stand for their whole run. */
static void search_checkpoint(struct search *s, const char *name)
{
    if (!name)
        return;
    search_path(s, name, FILES_OF_RUN);
    struct ps_arena *arena = &s->cli->arena;
    const char *at = strrchr(name, '@');
    if (at && !ps_path_exists(name))
        search_path(s, ps_arena_copy(arena, name, (size_t)(at - name), &s->ignored), FILES_OF_RUN);
    else if (is_entered(FILES_OF_RUN, name))
        search_path(s, ps_arena_print(arena, &s->ignored, "%s/..", name), FILES_OF_RUN);
}

static void search_model(struct search *s, const char *name, const struct ps_texts *folders)
{
    if (name)
        search_path(s, ps_zoo_find(&s->cli->arena, name, folders, &s->ignored), NO_FILES);
}

/* An operand's kind is what its word in the command's usage says. The last word holds for the rest.
 */
static void search_operands(struct search *s)
{
    const struct ps_texts *operands = &s->cli->operands;
    const char *word = s->cli->command->operands;
    for (size_t i = 0; i < operands->count; i++) {
        const char *operand = operands->items[i], *space = strchr(word, ' ');
        if (fnmatch("FILE*", word, 0) == 0)
            search_path(s, operand, s->is_result ? ALL_FILES : NO_FILES);
        else if (fnmatch("SHARD*", word, 0) == 0)
            search_path(s, operand, SHARD_FILES);
        else if (strcmp(word, "NAME") != 0)
            search_checkpoint(s, operand);
        word = space ? space + 1 : word;
    }
}

static void search_job(struct search *s)
{
    struct ps_arena *arena = &s->cli->arena;
    struct ps_job_options flags, job;
    if (ps_job_options_read(&flags, arena, &s->cli->job_flags, &s->ignored) < 0)
        return;
    const char *file = NULL;
    if (flags.job)
        file = ps_install_find_file(arena, "job", flags.job, &(struct ps_texts){0}, &s->ignored);
    search_path(s, file, NO_FILES);
    /* A job file in a pipe can be read only once, and that is left to the command. */
    struct ps_settings settings;
    if (!file || !ps_path_is_file(file) ||
        ps_setup_merge_options(&settings, &job, arena, &s->cli->job_flags, &s->ignored) < 0)
        job = flags;
    search_model(s, job.model, &job.model_path);
    search_shards(s, &job.train);
    search_shards(s, &job.valid);
    search_checkpoint(s, job.init);
    search_path(s, job.dir, FILES_OF_RUN);
}

static void search_option(struct search *s, const struct ps_setting *item)
{
    struct cli *cli = s->cli;
    unsigned traits = ps_option_find(cli->table, item->key)->traits;
    if (traits & CLI_READS_FILE)
        search_path(s, item->value, NO_FILES);
    if (traits & CLI_READS_SHARDS)
        search_path(s, item->value, SHARD_FILES);
    if (traits & CLI_READS_CHECKPOINT)
        search_checkpoint(s, item->value);
    if (traits & CLI_READS_MODEL) {
        size_t offset = ps_option_find(cli->table, "model-path")->offset;
        search_model(s, item->value, (const void *)((const char *)cli->options + offset));
    }
}

static void search_inputs(struct search *s)
{
    struct cli *cli = s->cli;
    search_operands(s);
    for (size_t i = 0; i < cli->given.count; i++)
        search_option(s, &cli->given.items[i]);
    if (ps_option_find(cli->table, "key-file"))
        search_path(s, ps_shared_key_path(cli->connection.key_file, &cli->arena, &s->ignored),
                    NO_FILES);
    if (cli->command->takes_job)
        search_job(s);
}

static int check(struct cli *cli, const char *path, bool is_result)
{
    struct search s = {.cli = cli,
                       .output = path,
                       .output_id = ps_file_id_of_output(path),
                       .is_result = is_result};
    if (!s.output_id.is_file)
        return 0;
    bool is_standard = strcmp(path, "-") == 0;
    const char *name = is_standard ? "standard output" : path;
    const char *readable_path = is_standard ? "/dev/stdout" : path;
    search_inputs(&s);
    if (s.found) {
        ps_error_set(&cli->err, PS_ERROR_USAGE, "%s is also an input", name);
        if (is_standard || strcmp(s.found, path) != 0)
            ps_error_append(&cli->err, " (%s)", ps_path_display_name(s.found));
        if (is_standard && is_empty(readable_path))
            ps_error_append(&cli->err, ", and the shell's > has left it empty");
        ps_error_append(&cli->err, "; write to another file");
        return -1;
    }
    /* A job that resumes finds its data in its checkpoint, and no job writes a shard. */
    if (cli->command->takes_job && is_shard(readable_path))
        return ps_fail_usage(
            &cli->err, "%s is a shard, and may be the job's data; write to another file", name);
    return 0;
}

int cli_check_output(struct cli *cli, const char *path)
{
    return check(cli, path, true);
}

int cli_check_outputs(struct cli *cli)
{
    if (cli_check_output(cli, cli->common.output) < 0)
        return -1;
    for (size_t i = 0; i < cli->given.count; i++) {
        const struct ps_setting *item = &cli->given.items[i];
        if ((ps_option_find(cli->table, item->key)->traits & CLI_WRITES) &&
            cli_check_output(cli, item->value) < 0)
            return -1;
    }
    /* With -o, standard output is only a log. */
    return strcmp(cli->common.output, "-") == 0 ? 0 : check(cli, "-", false);
}
