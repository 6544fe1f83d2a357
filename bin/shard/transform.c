#include "commands.h"

#include "data/shuffle.h"
#include "data/split.h"
#include "os/file_id.h"
#include "os/output.h"
#include "record_json.h"

#include <stdio.h>
#include <stdlib.h>

/* A shard on its way to a file. */
struct sink {
    struct ps_output output;
    struct ps_shard_writer *writer;
};

static int open_sink(struct sink *sink, const char *path, const struct ps_schema *schema,
                     struct ps_error *err)
{
    if (ps_output_open(&sink->output, path, true, err) < 0)
        return -1;
    sink->writer = ps_shard_writer_open(&sink->output.file, schema, err);
    return sink->writer ? 0 : ps_output_close(&sink->output, -1, err);
}

static int close_sink(struct sink *sink, int result, struct ps_error *err)
{
    return ps_output_close(&sink->output, ps_shard_writer_close(sink->writer, result, err), err);
}

static int with_sequence(struct cli *cli, bool can_rewind,
                         int (*run)(struct cli *, struct ps_shard_concat *))
{
    struct ps_shard_concat sequence = {0};
    int result = cli_input(cli) &&
                         ps_shard_concat_open(&sequence, &cli->operands, can_rewind, &cli->err) == 0
                     ? run(cli, &sequence)
                     : -1;
    ps_shard_concat_close(&sequence);
    return result;
}

/* Gives the records within --skip and --take to the writer, or without one prints them. */
static int pass_on(struct cli *cli, struct ps_shard_concat *sequence,
                   struct ps_shard_writer *writer)
{
    uint64_t skip = cli->options.skip,
             take = ps_settings_find(&cli->given, "take") ? cli->options.take : UINT64_MAX;
    int found = 0;
    while (take > 0 && !ferror(stdout) && (found = ps_shard_concat_next(sequence, &cli->err)) > 0) {
        if (skip > 0) {
            skip--;
            continue;
        }
        take--;
        if (!writer)
            cli_print_record(&sequence->schema, sequence->values);
        else if (ps_shard_writer_add(writer, sequence->values, &cli->err) < 0)
            return -1;
    }
    return found < 0 ? -1 : 0;
}

static int cat(struct cli *cli, struct ps_shard_concat *sequence)
{
    struct sink sink;
    return open_sink(&sink, cli->options.output, &sequence->schema, &cli->err) < 0
               ? -1
               : close_sink(&sink, pass_on(cli, sequence, sink.writer), &cli->err);
}

int cli_cat(struct cli *cli)
{
    return with_sequence(cli, false, cat);
}

static int dump(struct cli *cli, struct ps_shard_concat *sequence)
{
    return pass_on(cli, sequence, NULL);
}

int cli_dump(struct cli *cli)
{
    return with_sequence(cli, false, dump);
}

static int shuffle(struct cli *cli, struct ps_shard_concat *sequence)
{
    const struct cli_options *o = &cli->options;
    struct ps_error *err = &cli->err;
    struct sink sink;
    return open_sink(&sink, o->output, &sequence->schema, err) < 0
               ? -1
               : close_sink(&sink,
                            ps_shuffle(sequence, sink.writer, o->seed, o->memory_mib << 20, err),
                            err);
}

int cli_shuffle(struct cli *cli)
{
    return with_sequence(cli, false, shuffle);
}

/* `rest` is NULL if the other records are dropped. */
static int deal_records(struct ps_split *split, struct ps_shard_concat *sequence,
                        struct ps_shard_writer *part, struct ps_shard_writer *rest,
                        struct ps_error *err)
{
    int found;
    while ((found = ps_shard_concat_next(sequence, err)) > 0) {
        int is_chosen = ps_split_next(split, sequence->values, err);
        struct ps_shard_writer *writer = is_chosen ? part : rest;
        if (is_chosen < 0 || (writer && ps_shard_writer_add(writer, sequence->values, err) < 0))
            return -1;
    }
    return found;
}

/* Neither file gets its name before both are written. */
static int write_parts(struct cli *cli, struct ps_split *split, struct ps_shard_concat *sequence)
{
    const struct cli_options *o = &cli->options;
    struct ps_error *err = &cli->err;
    struct sink part, rest = {0};
    if (open_sink(&part, o->output, &sequence->schema, err) < 0)
        return -1;
    if (o->rest && open_sink(&rest, o->rest, &sequence->schema, err) < 0)
        return close_sink(&part, -1, err);
    int result = ps_shard_writer_close(
        part.writer, deal_records(split, sequence, part.writer, rest.writer, err), err);
    if (o->rest)
        result = ps_shard_writer_close(rest.writer, result, err);
    result = ps_output_close(&part.output, result, err);
    return o->rest ? ps_output_close(&rest.output, result, err) : result;
}

static int split(struct cli *cli, struct ps_shard_concat *sequence)
{
    const struct cli_options *o = &cli->options;
    struct ps_split_rules rules = {o->seed, o->count, o->fraction,
                                   o->group ? o->group : o->stratify, o->group != NULL};
    struct ps_split s;
    int result =
        ps_split_open(&s, rules, sequence, &cli->err) < 0 ? -1 : write_parts(cli, &s, sequence);
    if (result == 0)
        ps_log_say(&cli->log, s.chosen_count == 0 ? PS_LOG_WARNING : PS_LOG_NOTE,
                   "%ju records chosen, and %ju left", (uintmax_t)s.chosen_count,
                   (uintmax_t)(s.record_count - s.chosen_count));
    ps_split_close(&s);
    return result;
}

/* Neither need exist yet. */
static bool is_same_file(const char *a, const char *b)
{
    if (ps_file_id_equal(ps_file_id_of_output(a), ps_file_id_of_output(b)))
        return true;
    char paths[2][PATH_MAX], folders[2][PATH_MAX];
    const char *bases[2];
    for (size_t i = 0; i < 2; i++) {
        if (!realpath(i ? b : a, paths[i]))
            snprintf(paths[i], PATH_MAX, "%s", i ? b : a);
        bases[i] = ps_path_base(i ? b : a);
        char folder[PATH_MAX + 1];
        snprintf(folder, sizeof folder, "%.*s.", (int)(ps_path_base(paths[i]) - paths[i]),
                 paths[i]);
        if (!realpath(folder, folders[i]))
            return false;
    }
    return strcmp(paths[0], paths[1]) == 0 ||
           (strcmp(bases[0], bases[1]) == 0 && strcmp(folders[0], folders[1]) == 0);
}

int cli_split(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    if ((o->count > 0) == (o->fraction > 0))
        return ps_fail_usage(&cli->err, "expected either --fraction or --count, above 0");
    if (o->group && o->stratify)
        return ps_fail_usage(&cli->err, "--group does not go with --stratify");
    if (o->rest && is_same_file(o->output, o->rest))
        return ps_fail_usage(&cli->err, "--output and --rest are the same file");
    return with_sequence(cli, true, split);
}
