/* ps-eval: evaluates and ranks checkpoints, writes predictions, or runs as a job's side-car
 * evaluator. */
#include "eval/ranking.h"

#include "base/random.h"
#include "eval/checkpoint_watcher.h"
#include "eval/row_writer.h"

struct eval_options {
    struct ps_texts data, ids, outputs;
    struct ps_metric_request metrics;
    const char *best, *remember;
    bool ensemble, predict, follow;
    unsigned scores, format, precision;
    uint64_t eval_batch, eval_steps, workers;
    double lease_ms, task_timeout_ms;
};

#define AT(member) offsetof(struct eval_options, member)

// clang-format off
static const struct ps_option eval_options[] = {
    {"data", PS_OPTION_LIST, AT(data), "SHARD",
     "the data set: a shard, a folder of shards, -, or ps://", .traits = CLI_READS_SHARDS},
    {"metric", PS_OPTION_LIST, AT(metrics.statements), "METRICS",
     "further metrics, such as 'pr_auc, gauc(group=\"user\")'"},
    {"slice", PS_OPTION_LIST, AT(metrics.slices), "FIELD",
     "also give the metrics for each value of this field"},
    {"best", PS_OPTION_TEXT, AT(best), "METRIC",
     "rank the checkpoints by this metric, and name the best"},
    {"ensemble", PS_OPTION_FLAG, AT(ensemble), NULL,
     "also evaluate the mean of the checkpoints' predictions"},
    {"predict", PS_OPTION_FLAG, AT(predict), NULL,
     "batch inference: write each record's class and outputs"},
    {"id", PS_OPTION_LIST, AT(ids), "FIELD", "copy this field into each prediction"},
    {"outputs", PS_OPTION_LIST, AT(outputs), "NAME", "predict only these outputs of the model"},
    {"scores", PS_OPTION_CHOICE, AT(scores), PS_ROW_SCORES,
     "what each prediction lists; outputs are the logits", "auto"},
    {"format", PS_OPTION_CHOICE, AT(format), PS_ROW_FORMATS,
     "the predictions' format (default: by --output or --json, or csv)"},
    {"follow", PS_OPTION_FLAG, AT(follow), NULL, "evaluate a run's checkpoints as they appear"},
    {"remember", PS_OPTION_TEXT, AT(remember), "FILE",
     "where --follow keeps its results (default: RUN/scores.jsonl)", .traits = CLI_WRITES},
    {"eval-batch", PS_OPTION_COUNT, AT(eval_batch), "N", "the evaluation batch size", "256", 1,
     1 << 20},
    {"precision", PS_OPTION_CHOICE, AT(precision), PS_PRECISIONS,
     "the type of products; auto is fp32, but TF32 in a GPU's convolutions", "auto"},
    {"eval-steps", PS_OPTION_COUNT, AT(eval_steps), "N",
     "the number of batches to evaluate; 0 for all", "0", 0, 1e12},
    {"workers", PS_OPTION_COUNT, AT(workers), "N",
     "worker processes to start here; more can join by --listen", NULL, 1, 2048},
    {"lease", PS_OPTION_DURATION, AT(lease_ms), "TIME",
     "the heartbeat timeout, after which a task is reassigned", "10s", 200},
    {"task-timeout", PS_OPTION_DURATION, AT(task_timeout_ms), "TIME|forever",
     "the timeout for one batch on a live worker", "30m", 200},
    {0},
};
// clang-format on

struct evaluation {
    struct cli *cli;
    const struct eval_options *options;
    struct ranking ranking;
    struct ps_checkpoint_watcher *watcher;
    struct ps_eval_member **candidates; /* a candidate's checkpoint is NULL once it is evaluated */
    size_t count, given_count;
    const struct ps_catalog *catalog; /* of --data, or NULL */
    struct ps_dictionary warned_fields;
    struct ps_row_writer predictions;
};

/* Fails with the first of the named options that is given. */
static int refuse(struct cli *cli, const char *names, const char *reason)
{
    for (size_t i = 0; i < cli->given.count; i++)
        if (cli_list_find(names, cli->given.items[i].key))
            return ps_fail_usage(&cli->err, "--%s %s", cli->given.items[i].key, reason);
    return 0;
}

static int run_side_car(struct cli *cli)
{
    if (refuse(cli,
               "data predict follow eval-batch eval-steps best ensemble id scores remember workers "
               "listen address-file lease task-timeout restarts precision metric slice outputs "
               "format output",
               "does not go with --connect: a sidecar evaluator uses the job's --valid data") < 0)
        return -1;
    if (cli->operands.count > 0)
        return ps_fail_usage(&cli->err, "a checkpoint does not go with --connect");
    return cli_work(cli, (struct ps_worker_process_config){.evaluated = ranking_print_live});
}

/* Takes ownership of the checkpoint. Either pointer is NULL after a failure. */
static int add_candidate(struct evaluation *e, struct ps_eval_member *place,
                         struct ps_checkpoint *checkpoint)
{
    struct cli *cli = e->cli;
    if (!place || !checkpoint ||
        PS_ARENA_APPEND(&cli->arena, e->candidates, e->count, place, &cli->err) < 0) {
        ps_checkpoint_close(checkpoint);
        return -1;
    }
    const char *path = ps_checkpoint_path(checkpoint);
    *place = (struct ps_eval_member){checkpoint, ps_path_display_name(path)};
    if (e->catalog && ps_eval_member_warn_of_changes(*place, e->catalog, e->options->predict,
                                                     &e->warned_fields, &cli->log, &cli->err) < 0)
        return -1;
    return ranking_check(&e->ranking, *place);
}

/* All checkpoints are opened first, so that a wrong path fails early, and a running job cannot
 * prune them. */
static int open_candidates(struct evaluation *e)
{
    struct cli *cli = e->cli;
    size_t count = e->options->follow ? 0 : cli->operands.count;
    struct ps_eval_member *places =
        ps_arena_allocate(&cli->arena, count, sizeof *places, &cli->err);
    for (size_t i = 0; places && i < count; i++)
        if (add_candidate(e, &places[i], ps_checkpoint_open(cli->operands.items[i], &cli->err)) < 0)
            return -1;
    return places ? 0 : -1;
}

static enum ps_eval_candidate_event
next_candidate(void *context, struct ps_eval_candidate *candidate, struct ps_error *err)
{
    struct evaluation *e = context;
    struct cli *cli = e->cli;
    struct ps_checkpoint *checkpoint;
    if (e->watcher) {
        enum ps_eval_candidate_event event =
            ps_checkpoint_watcher_next(e->watcher, &checkpoint, err);
        if (event != PS_EVAL_CANDIDATE_GIVEN)
            return event;
        struct ps_eval_member *place = ps_arena_allocate(&cli->arena, 1, sizeof *place, &cli->err);
        if (add_candidate(e, place, checkpoint) < 0) {
            *err = cli->err;
            return PS_EVAL_CANDIDATE_FAILED;
        }
    }
    if (e->given_count == e->count)
        return PS_EVAL_CANDIDATE_NO_MORE;
    *candidate = (struct ps_eval_candidate){e->candidates[e->given_count],
                                            e->options->ensemble ? e->count : 1};
    e->given_count += candidate->count;
    return PS_EVAL_CANDIDATE_GIVEN;
}

static int write_rows(void *context, struct ps_span rows, struct ps_error *err)
{
    struct evaluation *e = context;
    cli_clear_progress(e->cli);
    return ps_row_writer_write(&e->predictions, rows, err);
}

/* `err` is cli->err, which the ranking fills. */
static int add_results(void *context, struct ps_eval_candidate candidate,
                       const struct ps_metrics *metrics, struct ps_error *err)
{
    struct evaluation *e = context;
    for (size_t i = 0; i < candidate.count; i++) {
        struct ps_eval_member *member = &candidate.members[i];
        json_t *score = ranking_describe(member->checkpoint, &metrics[i]);
        if (e->watcher)
            ps_checkpoint_watcher_remember(e->watcher, member->checkpoint, score);
        ps_checkpoint_close(member->checkpoint);
        member->checkpoint = NULL;
        if (ranking_add(&e->ranking, score, &metrics[i]) < 0)
            return -1;
    }
    if (!e->options->ensemble)
        return 0;
    json_t *score = ranking_describe(NULL, &metrics[candidate.count]);
    json_object_set_new(score, "members", ps_json_count(candidate.count));
    return ranking_add(&e->ranking, score, &metrics[candidate.count]);
}

/* Tells apart the evaluations whose results --follow must not take for each other's. */
static uint64_t identify(const struct ps_evaluation *run)
{
    const struct ps_metric_request *metrics = &run->request.metrics;
    uint64_t id =
        ps_random_draw(ps_catalog_digest(ps_dataset_catalog(run->data)), run->record_count);
    for (size_t i = 0; i < metrics->statements.count; i++)
        id = ps_random_key(id, metrics->statements.items[i]);
    for (size_t i = 0; i < metrics->slices.count; i++)
        id = ps_random_key(~id, metrics->slices.items[i]);
    enum ps_precision precision = run->request.precision;
    return precision == PS_AUTO_PRECISION ? id : ps_random_draw(id, precision);
}

/* Results of earlier runs of --follow join the ranking. The newest checkpoint's model says whether
 * higher or lower is better. */
static int start_following(struct evaluation *e, const struct ps_evaluation *run)
{
    struct cli *cli = e->cli;
    const char *folder = cli->operands.items[0];
    struct ps_checkpoint_watcher_config config = {.run = folder,
                                                  .history = e->options->remember,
                                                  .data_id = identify(run),
                                                  .wait_ms = cli->connection.wait_ms,
                                                  .log = &cli->log};
    e->watcher = ps_checkpoint_watcher_new(config, &cli->err);
    if (!e->watcher)
        return -1;
    json_t *past = ps_checkpoint_watcher_history(e->watcher);
    if (!e->ranking.metric || json_array_size(past) == 0)
        return 0;
    struct ps_checkpoint *newest = ps_checkpoint_open(folder, &cli->err);
    int result = newest ? ranking_check(&e->ranking, (struct ps_eval_member){newest, folder}) : -1;
    ps_checkpoint_close(newest);
    for (size_t i = 0; result == 0 && i < json_array_size(past); i++)
        result = ranking_keep(&e->ranking, json_incref(json_array_get(past, i)), "",
                              (struct ps_texts){0});
    return result;
}

static int run_distributed(struct cli *cli, const struct ps_evaluation *run)
{
    const struct eval_options *o = cli->options;
    struct ps_local_workers_config workers = {.key = &cli->key,
                                              .log = &cli->log,
                                              .count = o->workers,
                                              .restart_count = cli->supervision.restarts,
                                              .options = cli_role_options(cli)};
    struct ps_distributed_config config = {.workers = workers,
                                           .listen = cli_given(cli, "listen"),
                                           .address_file = cli->connection.address_file,
                                           .wait_ms = cli->connection.wait_ms,
                                           .lease_ms = o->lease_ms,
                                           .task_timeout_ms = o->task_timeout_ms};
    if (ps_backend_check_name(cli->compute.device, &cli->err) < 0)
        return -1;
    return ps_evaluation_run_distributed(run, config, &cli->err);
}

static bool has_workers(const struct cli *cli)
{
    return cli_given(cli, "workers") || cli_given(cli, "listen");
}

/* The workers derive the same columns, from the same model and data. */
static int open_predictions(struct evaluation *e, const struct ps_evaluation *run)
{
    struct cli *cli = e->cli;
    struct ps_model *model = ps_arena_allocate(&cli->arena, 1, sizeof *model, &cli->err);
    struct ps_prediction_format *format =
        ps_arena_allocate(&cli->arena, 1, sizeof *format, &cli->err);
    if (!model || !format ||
        ps_eval_member_model(model, &cli->arena, *e->candidates[0], &cli->err) < 0 ||
        ps_prediction_format_open(format, &cli->arena, &run->request, model,
                                  &ps_dataset_catalog(run->data)->schema, &cli->err) < 0)
        return -1;
    const struct ps_file *file = cli_open_output(cli, run->request.format == PS_ROWS_PARQUET);
    return file ? ps_row_writer_open(&e->predictions, file, &format->rows, &cli->err) : -1;
}

static int run_evaluation(struct evaluation *e, struct ps_dataset *data)
{
    struct cli *cli = e->cli;
    const struct eval_options *o = cli->options;
    const struct ps_catalog *catalog = ps_dataset_catalog(data);
    struct ps_evaluation run = {.data = data,
                                .request = {.batch_size = o->eval_batch,
                                            .is_ensemble = o->ensemble,
                                            .precision = (enum ps_precision)o->precision,
                                            .predicts = o->predict,
                                            .metrics = o->metrics,
                                            .format = cli_row_format(cli, o->format),
                                            .scores = (enum ps_row_scores)o->scores,
                                            .ids = o->ids,
                                            .outputs = o->outputs},
                                .record_count = ps_catalog_record_count(catalog),
                                .candidate_count = o->ensemble ? 1 : e->count,
                                .log = &cli->log,
                                .context = e,
                                .next = next_candidate,
                                .write_rows = write_rows,
                                .evaluated = add_results};
    if (o->eval_steps)
        run.record_count = PS_MIN(run.record_count, o->eval_steps * o->eval_batch);
    if ((o->predict && open_predictions(e, &run) < 0) ||
        (o->follow && start_following(e, &run) < 0))
        return -1;
    if (has_workers(cli))
        return run_distributed(cli, &run);
    struct ps_device_config device;
    int result =
        cli_device(cli, &device) < 0 ? -1 : ps_evaluation_run_local(&run, device, &cli->err);
    cli_print_profile(cli);
    return result;
}

/* If all workers are our own children, a generated key will do. */
static int find_key(struct cli *cli)
{
    const struct eval_options *o = cli->options;
    bool needs_users_key =
        cli_given(cli, "listen") || (cli->connection.key_file && has_workers(cli));
    for (size_t i = 0; i < o->data.count; i++)
        needs_users_key |= ps_path_is_url(o->data.items[i]);
    cli->key.seal = (enum ps_seal)cli->connection.seal;
    if (needs_users_key)
        return cli_prepare_network(cli);
    return has_workers(cli) ? cli_make_key(cli) : 0;
}

static int evaluate_data(struct evaluation *e)
{
    struct cli *cli = e->cli;
    if (find_key(cli) < 0)
        return -1;
    struct ps_shard_supplier supplier = cli_remote_supplier(cli, cli->connection.wait_ms);
    struct ps_dataset *data = ps_dataset_open(&e->options->data, &supplier, &cli->err);
    e->catalog = data ? ps_dataset_catalog(data) : NULL;
    e->ranking.data = data ? &e->catalog->schema : NULL;
    int result = data && open_candidates(e) == 0 ? run_evaluation(e, data) : -1;
    ps_dictionary_free(&e->warned_fields);
    result = ps_row_writer_close(&e->predictions, result, &cli->err);
    ps_dataset_close(data);
    return result;
}

static int rank_by_training_loss(struct evaluation *e)
{
    int result = open_candidates(e);
    for (size_t i = 0; result == 0 && i < e->count; i++)
        result =
            ranking_add(&e->ranking, ranking_describe(e->candidates[i]->checkpoint, NULL), NULL);
    return result;
}

static int check_usage(struct cli *cli)
{
    const struct eval_options *o = cli->options;
    size_t count = cli->operands.count;
    if ((o->data.count == 0 && !o->best) || count == 0)
        return ps_fail_usage(&cli->err, "expected --data and a checkpoint, or --connect");
    if ((o->data.count == 0 &&
         refuse(cli, "predict follow ensemble workers listen metric slice precision",
                "needs --data") < 0) ||
        (o->predict && refuse(cli, "follow best", "does not go with --predict") < 0) ||
        (!o->predict && refuse(cli, "id scores outputs format output", "needs --predict") < 0) ||
        (o->follow && refuse(cli, "ensemble", "does not go with --follow") < 0) ||
        (!o->follow && refuse(cli, "remember", "needs --follow") < 0) ||
        (!has_workers(cli) && refuse(cli, "address-file lease task-timeout restarts",
                                     "needs --workers or --listen") < 0))
        return -1;
    if (count > 1 && (o->follow || (o->predict && !o->ensemble)))
        return ps_fail_usage(
            &cli->err,
            "--predict takes one checkpoint or an --ensemble, and --follow one run folder");
    if (o->ensemble && count > PS_ENSEMBLE_MAX)
        return ps_fail_usage(&cli->err, "an ensemble has at most %d checkpoints", PS_ENSEMBLE_MAX);
    if (cli_count_standard_inputs(&o->data) + cli_count_standard_inputs(&cli->operands) > 1)
        return ps_fail_usage(&cli->err, "only one input can be `-`");
    return 0;
}

static int evaluate(struct cli *cli)
{
    if (cli->connection.connect)
        return run_side_car(cli);
    const struct eval_options *o = cli->options;
    struct evaluation e = {
        cli, o, {.cli = cli, .follows = o->follow, .predicts = o->predict, .added = &o->metrics}};
    if (check_usage(cli) < 0 || ranking_open(&e.ranking, o->best, o->data.count > 0) < 0)
        return -1;
    int result = o->data.count > 0 ? evaluate_data(&e) : rank_by_training_loss(&e);
    if (result == 0)
        result = ranking_finish(&e.ranking);
    for (size_t i = 0; i < e.count; i++)
        ps_checkpoint_close(e.candidates[i]->checkpoint);
    ps_checkpoint_watcher_free(e.watcher);
    ranking_close(&e.ranking);
    return result;
}

// clang-format off
static const struct cli_command command = {
    .operands = "[CHECKPOINT...]", .run = evaluate,
    .summary = "Evaluates and ranks checkpoints, predicts, or evaluates a running job.",
    .example = "ps-eval --data test.shard --workers 4 --best accuracy run-a run-b",
    .shared_options = "key-file connect listen=none address-file wait seal device threads profile "
        "restarts json quiet output",
    CLI_OPTIONS(eval_options, struct eval_options)};
// clang-format on

int main(int argc, char **argv)
{
    return cli_main(argv, "ps-eval", (const struct cli_command *[]){&command, NULL});
}
