#include "cli/cli.h"

#include "os/output.h"
#include "os/pool.h"
#include "tune/trial_runner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static int compare(const void *a, const void *b, void *halving)
{
    size_t left = *(const size_t *)a, right = *(const size_t *)b;
    return ps_halving_prefers(halving, right, left) - ps_halving_prefers(halving, left, right);
}

static uint64_t records_of(const struct ps_trial_run *trial)
{
    return (uint64_t)json_integer_value(json_object_get(trial->summary, "records_trained"));
}

static int print_trial(struct cli *cli, const struct ps_trial_runner *s, size_t rank, size_t number)
{
    const struct ps_trial_run *trial = &s->trials[number];
    const struct ps_halving_trial *standing = &s->halving.trials[number];
    const char *cause = standing->state == PS_TRIAL_FAILED ? trial->cause : NULL;
    if (cli->options.json)
        return cli_print_json(cli,
                              json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:O?, s:o, s:o}", "rank",
                                        ps_json_count(rank), "trial", ps_json_count(number + 1),
                                        "rung", ps_json_count(standing->done_count), "value",
                                        ps_json_real(ps_trial_runner_value(s, number)), "values",
                                        ps_json_settings(&trial->values), "records_trained",
                                        ps_json_count(records_of(trial)), "valid",
                                        json_object_get(trial->summary, "valid"), "error",
                                        cause ? ps_json_text(cause) : json_null(), "dir",
                                        ps_json_text(trial->folder)));
    printf("%4zu %5zu %4zu ", rank, number + 1, standing->done_count);
    if (cause || isnan(ps_trial_runner_value(s, number)))
        printf("%12s ", cause ? "failed" : "undefined");
    else
        printf("%12.6g ", ps_trial_runner_value(s, number));
    for (size_t i = 0; i < trial->values.count; i++) {
        printf(" ");
        cli_print_text(trial->values.items[i].key);
        printf("=");
        cli_print_text(trial->values.items[i].value);
    }
    printf("\n");
    return 0;
}

static int print_winner(struct cli *cli, const struct ps_trial_runner *s, size_t number)
{
    const struct ps_trial_run *trial = &s->trials[number];
    if (s->halving.trials[number].state == PS_TRIAL_FAILED)
        return ps_fail(&cli->err, "every trial failed; trial %zu: %s", number + 1, trial->cause);
    if (isnan(ps_trial_runner_value(s, number)))
        return ps_fail(&cli->err, "%s is undefined for the trials that came furthest", s->metric);
    const char *path = ps_arena_print(&cli->arena, &cli->err, "%s/best.job", s->plan->folder);
    const char *run = ps_arena_print(&cli->arena, &cli->err, "%s/run", trial->folder);
    if (!path || !run || ps_output_line(path, trial->job_text, &cli->err) < 0)
        return -1;
    uint64_t total = 0;
    for (size_t i = 0; i < s->halving.trial_count; i++)
        total += records_of(&s->trials[i]);
    if (cli->options.json)
        return cli_print_json(cli, json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "best",
                                             ps_json_count(number + 1), "metric",
                                             ps_json_text(s->metric), "value",
                                             ps_json_real(ps_trial_runner_value(s, number)),
                                             "values", ps_json_settings(&trial->values),
                                             "records_trained", ps_json_count(total), "run",
                                             ps_json_text(run), "job", ps_json_text(path)));
    printf("\n# %ju records trained in all. The best run is ", (uintmax_t)total);
    cli_print_text(run);
    printf(", and its job is ");
    cli_print_text(path);
    printf(":\n%s\n", trial->job_text);
    return 0;
}

static int print_ranking(struct cli *cli, struct ps_trial_runner *s)
{
    size_t count = s->halving.trial_count,
           *order = ps_arena_allocate(&cli->arena, count, sizeof *order, &cli->err);
    if (!order)
        return -1;
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare, &s->halving);
    if (!cli->options.json)
        printf("rank trial rung %12s\n", s->metric);
    for (size_t i = 0; i < count; i++)
        if (print_trial(cli, s, i + 1, order[i]) < 0)
            return -1;
    return print_winner(cli, s, order[0]);
}

/* Trials on this machine divide its cores. */
static int pass_options(struct cli *cli, const struct ps_experiment *plan,
                        struct ps_settings *passed)
{
    static const char *const names[] = {"threads", "device", "key-file", "wait"};
    const struct cli_options *o = &cli->options;
    for (size_t i = 0; i < PS_COUNT_OF(names); i++) {
        struct ps_setting item = {names[i], ps_settings_find(&cli->given, names[i])};
        if (item.value && ps_settings_add(passed, &cli->arena, item, &cli->err) < 0)
            return -1;
    }
    if (o->threads || o->launcher || o->parallel == 1)
        return 0;
    size_t share = PS_MAX(ps_core_count() / o->parallel / plan->worker_count, 1);
    struct ps_setting threads = {"threads", ps_arena_print(&cli->arena, &cli->err, "%zu", share)};
    return threads.value ? ps_settings_add(passed, &cli->arena, threads, &cli->err) : -1;
}

static int tune(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    struct ps_experiment plan;
    struct ps_trial_runner search = {0};
    struct ps_trial_runner_config config = {&cli->log, o->launcher, o->parallel};
    int status =
        ps_experiment_open(&plan,
                           (struct ps_experiment_config){&cli->job_flags, o->vary, o->best,
                                                         o->trials, o->rungs, o->reduction},
                           &cli->err);
    if (status == 0 && (status = pass_options(cli, &plan, &config.passed)) == 0)
        status = ps_trial_runner_run(&search, &plan, config, &cli->err);
    if (status > 0)
        ps_log_say(&cli->log, PS_LOG_NOTE, "stopped; `ps-tune --dir %s` goes on", plan.folder);
    status = status == 0 ? print_ranking(cli, &search) : status > 0 ? 128 + status : -1;
    ps_trial_runner_close(&search);
    ps_experiment_close(&plan);
    return status;
}

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {NULL, "", "Searches for a job's best options, and drops the trials that fall behind.",
         "ps-tune --vary lr=1e-4..1e-1:log --vary batch=32,128 --trials 20 --best accuracy "
         "--model mlp --train train.shard --valid valid.shard --epochs 9 --dir search",
         "vary trials best rungs reduction parallel launcher threads device key-file wait json "
         "quiet",
         0, 0, tune, true},
        {0},
    };
    return cli_main(argc, argv, "ps-tune", commands);
}
