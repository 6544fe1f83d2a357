/* ps-tune: hyperparameter search, with early stopping of trials by successive halving. */
#include "cli/cli.h"

#include "monitor/json_access.h"
#include "os/thread_pool.h"
#include "tune/trial_runner.h"

#include <math.h>
#include <stdlib.h>

#define BEST_JOB_FILE "%s/best.job"

static int print_trial(struct cli *cli, const struct ps_trial_runner *r, size_t rank, size_t number)
{
    const struct ps_trial_run *trial = &r->trials[number];
    const struct ps_halving_trial *progress = &r->halving.trials[number];
    const char *cause = progress->state == PS_TRIAL_FAILED ? trial->cause : NULL;
    if (cli->common.json)
        return cli_print_json(
            cli,
            json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:O?, s:o, s:o}", "rank", ps_json_count(rank),
                      "trial", ps_json_count(number + 1), "rung",
                      ps_json_count(progress->done_count), "value", ps_json_float(trial->value),
                      "values", ps_json_settings(&trial->values), "records_trained",
                      ps_json_count(ps_json_get_u64(trial->summary, "records_trained")), "valid",
                      json_object_get(trial->summary, "valid"), "error",
                      cause ? ps_json_text(cause) : json_null(), "dir",
                      ps_json_text(trial->folder)));
    printf("%4zu %5zu %4zu ", rank, number + 1, progress->done_count);
    if (cause || isnan(trial->value))
        printf("%12s ", cause ? "failed" : "undefined");
    else
        printf("%12.6g ", trial->value);
    for (size_t i = 0; i < trial->values.count; i++)
        cli_print(" %s=%s", trial->values.items[i].key, trial->values.items[i].value);
    printf("\n");
    return 0;
}

static int print_winner(struct cli *cli, const struct ps_trial_runner *r, size_t number)
{
    const struct ps_trial_run *trial = &r->trials[number];
    if (r->halving.trials[number].state == PS_TRIAL_FAILED)
        return ps_fail(&cli->err, "every trial failed; trial %zu: %s", number + 1, trial->cause);
    if (isnan(trial->value))
        return ps_fail(&cli->err, "%s is undefined for the trials that came furthest", r->metric);
    const char *path = ps_arena_print(&cli->arena, &cli->err, BEST_JOB_FILE, r->experiment->folder);
    const char *run = ps_arena_print(&cli->arena, &cli->err, "%s/run", trial->folder);
    if (!path || !run || ps_atomic_file_write_line(path, trial->job_text, &cli->err) < 0)
        return -1;
    uint64_t total = 0;
    for (size_t i = 0; i < r->halving.trial_count; i++)
        total += ps_json_get_u64(r->trials[i].summary, "records_trained");
    if (cli->common.json)
        return cli_print_json(
            cli,
            json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "best", ps_json_count(number + 1),
                      "metric", ps_json_text(r->metric), "value", ps_json_float(trial->value),
                      "values", ps_json_settings(&trial->values), "records_trained",
                      ps_json_count(total), "run", ps_json_text(run), "job", ps_json_text(path)));
    printf("\n");
    cli_print("# %ju records trained in all. The best run is %s, and its job is %s:\n",
              (uintmax_t)total, run, path);
    puts(trial->job_text);
    return 0;
}

static int print_ranking(struct cli *cli, struct ps_trial_runner *r)
{
    size_t count = r->halving.trial_count;
    size_t *order = ps_arena_allocate(&cli->arena, count, sizeof *order, &cli->err);
    if (!order)
        return -1;
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, ps_halving_compare, &r->halving);
    if (!cli->common.json)
        printf("rank trial rung %12s\n", r->metric);
    for (size_t i = 0; i < count; i++)
        if (print_trial(cli, r, i + 1, order[i]) < 0)
            return -1;
    return print_winner(cli, r, order[0]);
}

/* Collects the options for each trial's ps-run. Concurrent trials here divide the cores. */
static int pass_options(struct cli *cli, size_t worker_count, struct ps_settings *passed)
{
    static const char *const names[] = {"threads", "device", "key-file", "wait"};
    const struct ps_experiment_config *o = cli->options;
    for (size_t i = 0; i < PS_COUNT_OF(names); i++) {
        struct ps_setting item = {names[i], cli_given(cli, names[i])};
        if (item.value && ps_settings_add(passed, &cli->arena, item, &cli->err) < 0)
            return -1;
    }
    if (cli->compute.threads || o->launcher || o->parallel_count == 1)
        return 0;
    size_t share = PS_MAX(ps_core_count() / o->parallel_count / worker_count, 1);
    struct ps_setting threads = {"threads", ps_arena_print(&cli->arena, &cli->err, "%zu", share)};
    return threads.value ? ps_settings_add(passed, &cli->arena, threads, &cli->err) : -1;
}

static int tune(struct cli *cli)
{
    /* The best job of one search may well be the --job of the next. */
    const char *folder = ps_settings_find(&cli->job_flags, "dir");
    const char *best =
        folder ? ps_arena_print(&cli->arena, &cli->err, BEST_JOB_FILE, folder) : NULL;
    if (folder && (!best || cli_check_output(cli, best) < 0))
        return -1;
    struct ps_experiment experiment;
    struct ps_trial_runner runner = {.experiment = &experiment, .log = &cli->log};
    int status = -1;
    if (ps_experiment_open(&experiment, cli->options, &cli->job_flags, &cli->err) == 0 &&
        pass_options(cli, experiment.worker_count, &runner.passed) == 0)
        status = ps_trial_runner_run(&runner, &cli->err);
    if (status > 0) {
        ps_log_printf(&cli->log, PS_LOG_NOTE, "stopped; `ps-tune --dir %s` resumes the search",
                      experiment.folder);
        status += 128;
    } else if (status == 0) {
        status = print_ranking(cli, &runner);
    }
    ps_trial_runner_close(&runner);
    ps_experiment_close(&experiment);
    return status;
}

// clang-format off
static const struct cli_command command = {
    .takes_job = true, .run = tune,
    .summary = "Tunes hyperparameters by grid or random search, with early stopping (ASHA).",
    .example = "ps-tune --vary lr=1e-4..1e-1:log --vary batch=32,128 --trials 20 --best accuracy "
        "--model mlp --train train.shard --valid valid.shard --epochs 9 --dir search",
    .shared_options = "threads device key-file wait json quiet",
    CLI_OPTIONS(ps_experiment_option_table, struct ps_experiment_config)};
// clang-format on

int main(int argc, char **argv)
{
    return cli_main(argv, "ps-tune", (const struct cli_command *[]){&command, NULL});
}
