#include "cli.h"
#include "predictions.h"

#include "client/remote.h"
#include "role/follow.h"
#include "role/score.h"
#include "role/work.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* name is NULL for a version of a live job. */
static int print_score(struct cli *cli, const char *name, uint64_t version,
                       const struct ps_metrics *metrics)
{
    char text[1024];
    snprintf(text, sizeof text, "version %ju: %s", (uintmax_t)version,
             ps_metrics_text(metrics, true).text);
    cli_clear_progress(cli);
    if (cli->options.predict) {
        if (metrics->record_count > 0)
            ps_log_say(&cli->log, PS_LOG_NOTE, "%s", text);
    } else if (cli->options.json) {
        json_t *object = ps_json_score(version, metrics);
        if (!metrics->lacks_accuracy)
            json_object_set_new(object, "correct", ps_json_count(metrics->right_count));
        if (name)
            json_object_set_new(object, "checkpoint", ps_json_text(name));
        if (cli_print_json(cli, object) < 0)
            return -1;
    } else if (name || !cli->options.quiet) {
        cli_print_text(name ? name : "");
        printf("%s%s\n", name ? ": " : "", text);
    }
    return cli_flush(cli);
}

static void print_live_score(void *context, uint64_t version, const struct ps_metrics *metrics)
{
    struct cli *cli = context;
    if (print_score(cli, NULL, version, metrics) < 0) /* the job still gets the score */
        ps_log_say(&cli->log, PS_LOG_WARNING, "%s", cli->err.text);
}

static int be_side_car(struct cli *cli)
{
    static const char *const offline[] = {"data", "predict", "follow", "eval-batch", "eval-steps"};
    for (size_t i = 0; i < PS_COUNT_OF(offline); i++)
        if (ps_settings_find(&cli->given, offline[i]))
            return ps_fail_usage(
                &cli->err,
                "--%s does not go with --connect: a side-car scores the job's --valid data",
                offline[i]);
    if (cli->operands.count > 0)
        return ps_fail_usage(&cli->err, "a checkpoint does not go with --connect");
    struct ps_work_terms terms = {&cli->key,
                                  &cli->log,
                                  cli->options.connect,
                                  cli->options.wait_ms,
                                  .scored = print_live_score,
                                  .context = cli};
    if (cli_prepare_network(cli) < 0 || cli_device(cli, &terms.device) < 0)
        return -1;
    struct ps_ending ending = ps_work(terms);
    cli_print_profile(cli);
    return cli_status_of(cli, &ending);
}

/* Takes over the checkpoint. */
static int score(struct cli *cli, const struct ps_score_terms *terms,
                 struct ps_checkpoint *checkpoint)
{
    struct ps_metrics metrics;
    int result = ps_score(terms, checkpoint, &metrics, &cli->err) < 0
                     ? -1
                     : print_score(cli, ps_checkpoint_path(checkpoint),
                                   ps_checkpoint_manifest(checkpoint)->version, &metrics);
    ps_metrics_clear(&metrics);
    ps_checkpoint_close(checkpoint);
    return result;
}

static int score_all(struct cli *cli, const struct ps_score_terms *terms)
{
    struct ps_follower follower = {cli->operands.items[0], cli->options.wait_ms, &cli->log};
    for (size_t i = 0; cli->options.follow || i < cli->operands.count; i++) {
        struct ps_checkpoint *checkpoint = NULL;
        if (cli->options.follow
                ? ps_follower_next(&follower, &checkpoint, &cli->err) < 0
                : !(checkpoint = ps_checkpoint_open(cli->operands.items[i], &cli->err)))
            return -1;
        if (!checkpoint)
            break;
        if (score(cli, terms, checkpoint) < 0)
            return -1;
    }
    return 0;
}

static size_t count_standard_inputs(const struct ps_texts *paths)
{
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++)
        count += strcmp(paths->items[i], "-") == 0;
    return count;
}

static int score_data(struct cli *cli, struct ps_score_terms *terms)
{
    static const atomic_bool never = false;
    const struct cli_options *o = &cli->options;
    for (size_t i = 0; i < o->data.count; i++)
        if (ps_path_is_url(o->data.items[i]) && cli_prepare_network(cli) < 0)
            return -1;
    struct ps_remote remote = {
        {&cli->key, NULL, fmin(o->wait_ms, PS_REMOTE_PATIENCE_MS), &never}, &cli->log, o->wait_ms};
    struct ps_shard_supplier supplier = ps_remote_supplier(&remote);
    int result = (terms->data = ps_dataset_open(&o->data, &supplier, &cli->err))
                     ? score_all(cli, terms)
                     : -1;
    if (terms->data)
        cli_print_profile(cli);
    ps_dataset_close(terms->data);
    ps_remote_close(&remote);
    return result;
}

static int evaluate(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    if (o->connect)
        return be_side_car(cli);
    if (o->data.count == 0 || cli->operands.count == 0)
        return ps_fail_usage(&cli->err, "expected --data and a checkpoint, or --connect");
    if ((o->predict || o->follow) && (cli->operands.count > 1 || o->predict == o->follow))
        return ps_fail_usage(&cli->err,
                             "--predict takes one checkpoint, and --follow one run folder");
    if (count_standard_inputs(&o->data) + count_standard_inputs(&cli->operands) > 1)
        return ps_fail_usage(&cli->err, "only one input can be `-`");
    struct ps_score_terms terms = {.batch_size = o->eval_batch,
                                   .batch_count_max = o->eval_steps,
                                   .log = &cli->log,
                                   .predicted = o->predict ? cli_print_predictions : NULL,
                                   .context = cli};
    return cli_device(cli, &terms.device) < 0 ? -1 : score_data(cli, &terms);
}

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {NULL, "[CHECKPOINT...]",
         "Scores checkpoints on data, or with --connect those of a running job.",
         "ps-eval --data test.shard run",
         "data predict follow eval-batch eval-steps key-file connect wait seal device threads "
         "profile json quiet",
         0, SIZE_MAX, evaluate},
        {0},
    };
    return cli_main(argc, argv, "ps-eval", commands);
}
