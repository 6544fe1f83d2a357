/* ps-shard: creates, checks and serves shards, pskit's data files. More subcommands are in
 * shard/. */
#include "shard/commands.h"

#include "os/thread_pool.h"
#include "runtime/shard_service.h"

size_t shard_thread_count(const struct cli *cli)
{
    return cli->compute.threads ? cli->compute.threads : ps_core_count();
}

int shard_read_to_end(struct ps_shard_reader *reader, const char *path, struct ps_error *err)
{
    int found = ps_shard_reader_open(reader, path, err) < 0 ? -1 : 1;
    while (found > 0)
        found = ps_shard_reader_next(reader, err);
    return found;
}

static int verify(struct cli *cli, const char *path)
{
    struct ps_shard_reader reader;
    int result = shard_read_to_end(&reader, path, &cli->err);
    if (result == 0 && cli->common.json)
        result = cli_print_json(cli, json_pack("{s:o, s:o}", "shard", ps_json_text(path), "records",
                                               ps_json_count(reader.record_count)));
    else if (result == 0)
        cli_print("%s: OK, %ju records\n", reader.sections.file.name,
                  (uintmax_t)reader.record_count);
    ps_shard_reader_close(&reader);
    return result;
}

static int serve(struct cli *cli)
{
    if (cli_prepare_network(cli) < 0)
        return -1;
    struct ps_server_process_config config = {.key = &cli->key,
                                              .log = &cli->log,
                                              .listen = cli->connection.listen,
                                              .address_file = cli->connection.address_file};
    struct ps_outcome outcome = ps_shard_service_run(config, &cli->operands);
    return cli_exit_status(cli, &outcome);
}

// clang-format off
static const struct cli_command shard_verify = {
    .verb = "verify", .operands = "SHARD...", .run_each = verify,
    .summary = "Checks shards for corruption and for labels out of range.",
    .example = "ps-shard verify train.shard",
    .shared_options = "json"};

static const struct cli_command shard_serve = {
    .verb = "serve", .operands = "SHARD|FOLDER...", .run = serve,
    .summary = "Serves shards to a job's machines, as ps://host:port/name.",
    .example = "ps-shard serve --key-file job.key --listen :2223 train.shard test.shard",
    .shared_options = "key-file listen address-file seal quiet"};
// clang-format on

int main(int argc, char **argv)
{
    static const struct cli_command *const commands[] = {&shard_import, &shard_info,    &shard_cat,
                                                         &shard_split,  &shard_shuffle, &shard_dump,
                                                         &shard_verify, &shard_serve,   NULL};
    return cli_main(argv, "ps-shard", commands);
}
