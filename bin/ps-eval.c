#include "eval/ranking.h"

#include "base/random.h"
#include "eval/follow.h"
#include "eval/predictions.h"
#include "rpc/remote_shards.h"
#include "runtime/worker/work.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct evaluation {
    struct cli *cli;
    struct standings standings;
    struct ps_follower *follower;
    struct ps_candidate **candidates; /* a scored one's checkpoint is NULL */
    size_t count, given_count;
};

/* Fails with the first of those options that is given. */
static int refuse(struct cli *cli, const char *names, const char *reason)
{
    for (size_t i = 0; i < cli->given.count; i++)
        if (cli_takes(&(struct cli_command){.options = names}, cli->given.items[i].key, NULL))
            return ps_fail_usage(&cli->err, "--%s %s", cli->given.items[i].key, reason);
    return 0;
}

static void print_live_score(void *context, uint64_t version, const struct ps_metrics *metrics)
{
    struct cli *cli = context;
    int result = 0;
    if (cli->options.json) {
        json_t *score = ps_json_score(version, metrics);
        if (!metrics->lacks_accuracy)
            json_object_set_new(score, "correct", ps_json_count(metrics->right_count));
        result = cli_print_json(cli, score);
    } else if (!cli->options.quiet) {
        struct ps_error line = {0};
        standings_append_text(&line, metrics);
        printf("version %ju: ", (uintmax_t)version);
        cli_print_text(line.text);
        printf("\n");
    }
    if (result < 0 || cli_flush(cli) < 0) /* the job still gets the score */
        ps_log_say(&cli->log, PS_LOG_WARNING, "%s", cli->err.text);
}

static int be_side_car(struct cli *cli)
{
    if (refuse(cli,
               "data predict follow eval-batch eval-steps best ensemble id scores remember workers "
               "listen address-file lease task-timeout restarts",
               "does not go with --connect: a side-car scores the job's --valid data") < 0)
        return -1;
    if (cli->operands.count > 0)
        return ps_fail_usage(&cli->err, "a checkpoint does not go with --connect");
    struct ps_work_config config = {&cli->key,
                                    &cli->log,
                                    cli->options.connect,
                                    cli->options.wait_ms,
                                    .scored = print_live_score,
                                    .quit = cli_quit,
                                    .context = cli};
    if (cli_prepare_network(cli) < 0 || cli_device(cli, &config.device) < 0)
        return -1;
    struct ps_ending ending = ps_work(config);
    cli_print_profile(cli);
    return cli_status_of(cli, &ending);
}

/* Takes over the checkpoint. */
static int add_candidate(struct evaluation *e, struct ps_candidate *place,
                         struct ps_checkpoint *checkpoint)
{
    struct cli *cli = e->cli;
    if (!place || !checkpoint ||
        !ps_arena_push(&cli->arena, &e->candidates, &e->count, sizeof(struct ps_candidate *),
                       &cli->err)) {
        ps_checkpoint_close(checkpoint);
        return -1;
    }
    const char *path = ps_checkpoint_path(checkpoint);
    *place = (struct ps_candidate){checkpoint, ps_path_name(path)};
    e->candidates[e->count - 1] = place;
    return standings_check(&e->standings, *place);
}

/* All are opened at once, so that a slip shows now, and a running job cannot prune them. */
static int open_candidates(struct evaluation *e)
{
    struct cli *cli = e->cli;
    size_t count = cli->options.follow ? 0 : cli->operands.count;
    struct ps_candidate *places = ps_arena_allocate(&cli->arena, count, sizeof *places, &cli->err);
    for (size_t i = 0; places && i < count; i++)
        if (add_candidate(e, &places[i], ps_checkpoint_open(cli->operands.items[i], &cli->err)) < 0)
            return -1;
    return places ? 0 : -1;
}

static enum ps_entrant_event give_entrant(void *context, struct ps_entrant *entrant,
                                          struct ps_error *err)
{
    struct evaluation *e = context;
    struct cli *cli = e->cli;
    struct ps_checkpoint *checkpoint;
    if (e->follower) {
        enum ps_entrant_event event = ps_follower_next(e->follower, &checkpoint, err);
        if (event != PS_ENTRANT_GIVEN)
            return event;
        if (add_candidate(e,
                          ps_arena_allocate(&cli->arena, 1, sizeof *entrant->candidates, &cli->err),
                          checkpoint) < 0) {
            *err = cli->err;
            return PS_ENTRANT_FAILED;
        }
    }
    if (e->given_count == e->count)
        return PS_ENTRANT_NO_MORE;
    *entrant =
        (struct ps_entrant){e->candidates[e->given_count], cli->options.ensemble ? e->count : 1};
    e->given_count += entrant->count;
    return PS_ENTRANT_GIVEN;
}

static int write_rows(void *context, struct ps_span rows, struct ps_error *err)
{
    const struct evaluation *e = context;
    cli_clear_progress(e->cli);
    return fwrite(rows.data, 1, rows.size, stdout) < rows.size || fflush(stdout) != 0
               ? ps_fail_errno(err, "cannot write standard output")
               : 0;
}

/* Its error is cli->err. */
static int take_scores(void *context, struct ps_entrant entrant, const struct ps_metrics *metrics,
                       struct ps_error *err)
{
    struct evaluation *e = context;
    for (size_t i = 0; i < entrant.count; i++) {
        struct ps_candidate *candidate = &entrant.candidates[i];
        json_t *score = standings_describe(candidate->checkpoint, &metrics[i]);
        if (e->follower)
            ps_follower_remember(e->follower, candidate->checkpoint, score);
        ps_checkpoint_close(candidate->checkpoint);
        candidate->checkpoint = NULL;
        if (standings_add(&e->standings, score, &metrics[i]) < 0)
            return -1;
    }
    if (!e->cli->options.ensemble)
        return 0;
    json_t *score = standings_describe(NULL, &metrics[entrant.count]);
    json_object_set_new(score, "members", ps_json_count(entrant.count));
    return standings_add(&e->standings, score, &metrics[entrant.count]);
}

/* Old scores count in the ranking, if a checkpoint is left to say which way is better. */
static int start_following(struct evaluation *e, const struct ps_evaluation *contest)
{
    struct cli *cli = e->cli;
    const char *run = cli->operands.items[0];
    uint64_t digest = ps_catalog_digest(ps_dataset_catalog(contest->data));
    struct ps_follower_config config = {run, cli->options.remember,
                                        ps_random_draw(digest, contest->record_count),
                                        cli->options.wait_ms, &cli->log};
    if (!(e->follower = ps_follower_new(config, &cli->err)))
        return -1;
    json_t *past = ps_follower_past(e->follower);
    if (!e->standings.metric || json_array_size(past) == 0)
        return 0;
    struct ps_checkpoint *newest = ps_checkpoint_open(run, &cli->err);
    int result = newest ? standings_check(&e->standings, (struct ps_candidate){newest, run}) : -1;
    ps_checkpoint_close(newest);
    for (size_t i = 0; result == 0 && i < json_array_size(past); i++)
        result = standings_keep(&e->standings, json_incref(json_array_get(past, i)), "");
    return result;
}

static int spread(struct cli *cli, const struct ps_evaluation *contest)
{
    static const char *const passed_on[] = {"device", "seal", "profile", "json"};
    const struct cli_options *o = &cli->options;
    struct ps_host_config config = {{&cli->key, &cli->log, o->workers, o->threads, o->restarts},
                                    ps_settings_find(&cli->given, "listen"),
                                    o->address_file,
                                    o->wait_ms,
                                    o->lease_ms,
                                    o->task_timeout_ms};
    for (size_t i = 0; i < PS_COUNT_OF(passed_on); i++) {
        struct ps_setting option = {passed_on[i], ps_settings_find(&cli->given, passed_on[i]),
                                    NULL};
        if (option.value &&
            ps_settings_add(&config.staff.options, &cli->arena, option, &cli->err) < 0)
            return -1;
    }
    return ps_backend_check_name(o->device, &cli->err) < 0
               ? -1
               : ps_evaluation_host(contest, config, &cli->err);
}

static bool has_workers(const struct cli *cli)
{
    return cli->options.workers > 0 || ps_settings_find(&cli->given, "listen");
}

static int hold_contest(struct evaluation *e, struct ps_dataset *data)
{
    struct cli *cli = e->cli;
    const struct cli_options *o = &cli->options;
    const struct ps_catalog *catalog = ps_dataset_catalog(data);
    struct ps_evaluation contest = {
        data,
        {o->eval_batch, o->ensemble, o->predict, o->json, (enum ps_row_scores)o->scores, o->id},
        ps_catalog_record_count(catalog),
        o->ensemble ? 1 : e->count,
        &cli->log,
        e,
        give_entrant,
        write_rows,
        take_scores};
    if (o->eval_steps)
        contest.record_count = PS_MIN(contest.record_count, o->eval_steps * o->eval_batch);
    if ((o->id && !ps_predictions_find_id(&catalog->schema, o->id, &cli->err)) ||
        (o->follow && start_following(e, &contest) < 0))
        return -1;
    if (has_workers(cli))
        return spread(cli, &contest);
    struct ps_device device;
    int result =
        cli_device(cli, &device) < 0 ? -1 : ps_evaluation_run_here(&contest, device, &cli->err);
    cli_print_profile(cli);
    return result;
}

/* Workers that only we start need no key of the user's. */
static int find_key(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    bool needs_own = ps_settings_find(&cli->given, "listen") || (o->key_file && has_workers(cli));
    for (size_t i = 0; i < o->data.count; i++)
        needs_own |= ps_path_is_url(o->data.items[i]);
    cli->key.seal = (enum ps_seal)o->seal;
    return needs_own ? cli_prepare_network(cli) : has_workers(cli) ? cli_make_key(cli) : 0;
}

static int score_data(struct evaluation *e)
{
    static const atomic_bool never = false;
    struct cli *cli = e->cli;
    const struct cli_options *o = &cli->options;
    if (find_key(cli) < 0)
        return -1;
    struct ps_remote remote = {
        {&cli->key, NULL, fmin(o->wait_ms, PS_REMOTE_PATIENCE_MS), &never}, &cli->log, o->wait_ms};
    struct ps_shard_supplier supplier = ps_remote_supplier(&remote);
    struct ps_dataset *data = ps_dataset_open(&o->data, &supplier, &cli->err);
    int result = data && open_candidates(e) == 0 ? hold_contest(e, data) : -1;
    ps_dataset_close(data);
    ps_remote_close(&remote);
    return result;
}

static int rank_by_training(struct evaluation *e)
{
    int result = open_candidates(e);
    for (size_t i = 0; result == 0 && i < e->count; i++)
        result = standings_add(&e->standings,
                               standings_describe(e->candidates[i]->checkpoint, NULL), NULL);
    return result;
}

static size_t count_standard_inputs(const struct ps_texts *paths)
{
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++)
        count += strcmp(paths->items[i], "-") == 0;
    return count;
}

static int check_usage(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    size_t count = cli->operands.count;
    if ((o->data.count == 0 && !o->best) || count == 0)
        return ps_fail_usage(&cli->err, "expected --data and a checkpoint, or --connect");
    if ((o->data.count == 0 &&
         refuse(cli, "predict follow ensemble workers listen", "needs --data") < 0) ||
        (o->predict ? refuse(cli, "follow best", "does not go with --predict")
                    : refuse(cli, "id scores", "needs --predict")) < 0 ||
        (o->follow ? refuse(cli, "ensemble", "does not go with --follow")
                   : refuse(cli, "remember", "needs --follow")) < 0 ||
        (!has_workers(cli) && refuse(cli, "address-file lease task-timeout restarts",
                                     "needs --workers or --listen") < 0))
        return -1;
    if (count > 1 && (o->follow || (o->predict && !o->ensemble)))
        return ps_fail_usage(
            &cli->err,
            "--predict takes one checkpoint or an --ensemble, and --follow one run folder");
    if (o->ensemble && count > PS_ENSEMBLE_MAX)
        return ps_fail_usage(&cli->err, "an ensemble has up to %d checkpoints", PS_ENSEMBLE_MAX);
    if (count_standard_inputs(&o->data) + count_standard_inputs(&cli->operands) > 1)
        return ps_fail_usage(&cli->err, "only one input can be `-`");
    return 0;
}

static int evaluate(struct cli *cli)
{
    if (cli->options.connect)
        return be_side_car(cli);
    struct evaluation e = {cli, {cli}};
    int result = check_usage(cli) < 0 || standings_open(&e.standings) < 0 ||
                         (cli->options.data.count ? score_data(&e) : rank_by_training(&e)) < 0
                     ? -1
                     : standings_finish(&e.standings);
    for (size_t i = 0; i < e.count; i++)
        ps_checkpoint_close(e.candidates[i]->checkpoint);
    ps_follower_free(e.follower);
    standings_close(&e.standings);
    return result;
}

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {NULL, "[CHECKPOINT...]",
         "Scores checkpoints on data, ranks them or predicts; or with --connect scores a running "
         "job.",
         "ps-eval --data test.shard --workers 4 --best accuracy run-a run-b",
         "data best ensemble predict id scores follow remember eval-batch eval-steps workers lease "
         "task-timeout key-file connect listen=none address-file wait seal device threads profile "
         "restarts json quiet",
         0, SIZE_MAX, evaluate},
        {0},
    };
    return cli_main(argc, argv, "ps-eval", commands);
}
