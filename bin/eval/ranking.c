#include "ranking.h"

#include "executor/metrics_update.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define TRAIN_LOSS "train_loss"

struct standing {
    json_t *score;
    const char *text;
    double value, cost; /* the lower the cost, the better; NaN if it is undefined */
    size_t position;
};

int standings_open(struct standings *s)
{
    const struct cli_options *o = &s->cli->options;
    if (!o->best)
        return 0;
    s->metric = ps_metric_split(o->best, &s->sense);
    if (o->data.count > 0)
        return 0;
    if (strcmp(s->metric, "loss") != 0 && strcmp(s->metric, TRAIN_LOSS) != 0)
        return ps_fail_usage(&s->cli->err, "--best %s needs --data; without it there is only %s",
                             s->metric, TRAIN_LOSS);
    s->metric = TRAIN_LOSS;
    return 0;
}

void standings_close(struct standings *s)
{
    for (size_t i = 0; i < s->count; i++)
        json_decref(s->items[i].score);
}

int standings_check(struct standings *s, struct ps_candidate candidate)
{
    if (!s->metric)
        return 0;
    if (strcmp(s->metric, TRAIN_LOSS) == 0) {
        s->sense = s->sense ? s->sense : PS_SENSE_LOWER;
        return 0;
    }
    struct ps_error *err = &s->cli->err;
    struct ps_arena arena = {0};
    struct ps_model model;
    int result = ps_candidate_model(&model, &arena, candidate, err);
    if (result == 0 && ps_metrics_update_check_metric(&model, s->metric, &s->sense, err) < 0)
        result = ps_fail_within(err, "--best: %s", candidate.name);
    ps_arena_free(&arena);
    return result;
}

json_t *standings_describe(const struct ps_checkpoint *checkpoint, const struct ps_metrics *metrics)
{
    const struct ps_manifest *manifest = checkpoint ? ps_checkpoint_manifest(checkpoint) : NULL;
    uint64_t version = manifest ? manifest->version : 0;
    bool is_scored = metrics && metrics->record_count > 0;
    json_t *score = is_scored ? ps_json_score(version, metrics)
                              : json_pack("{s:o}", "version", ps_json_count(version));
    if (metrics && !is_scored)
        ps_json_add_unknown_keys(score, &metrics->unknown_keys);
    if (is_scored && !metrics->lacks_accuracy)
        json_object_set_new(score, "correct", ps_json_count(metrics->right_count));
    if (manifest)
        json_object_set_new(score, TRAIN_LOSS, ps_json_real(manifest->loss_average));
    else
        json_object_set_new(score, "version", json_null());
    json_object_set_new(score, "checkpoint",
                        ps_json_text(checkpoint ? ps_checkpoint_path(checkpoint) : "ensemble"));
    return score;
}

static const char *name_of(const json_t *score)
{
    const char *name = json_string_value(json_object_get(score, "checkpoint"));
    return name ? name : "";
}

static double value_of(const json_t *score, const char *key)
{
    const json_t *value = json_object_get(score, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

int standings_keep(struct standings *s, json_t *score, const char *text)
{
    struct cli *cli = s->cli;
    struct standing *item =
        ps_arena_push(&cli->arena, &s->items, &s->count, sizeof *item, &cli->err);
    if (!item) {
        json_decref(score);
        return -1;
    }
    *item = (struct standing){score, text, value_of(score, s->metric), .position = s->count};
    return 0;
}

static int print(struct cli *cli, json_t *score, const char *text)
{
    cli_clear_progress(cli);
    if (cli->options.json)
        return cli_print_json(cli, json_incref(score)) < 0 ? -1 : cli_flush(cli);
    cli_print_text(text);
    printf("\n");
    return cli_flush(cli);
}

void standings_append_text(struct ps_error *line, const struct ps_metrics *metrics)
{
    struct ps_unknown_keys_text unknown = ps_unknown_keys_text(&metrics->unknown_keys);
    if (metrics->record_count > 0)
        ps_error_append(line, "%s%s", ps_metrics_text(metrics, true).text,
                        *unknown.text ? "; " : "");
    ps_error_append(line, "%s", unknown.text);
}

/* Standard output has the predictions, so their summary goes to standard error. */
static int note_beside_predictions(struct cli *cli, json_t *score, const char *text)
{
    if (!cli->options.json || cli->options.quiet) {
        ps_log_say(&cli->log, PS_LOG_NOTE, "%s", text);
        return 0;
    }
    struct ps_buffer line = {0};
    ps_json_put_line(&line, json_incref(score));
    int result = ps_buffer_check(&line, &cli->err);
    cli_clear_progress(cli);
    if (result == 0)
        fwrite(line.data, 1, line.size, stderr);
    ps_buffer_free(&line);
    return result;
}

int standings_add(struct standings *s, json_t *score, const struct ps_metrics *metrics)
{
    struct cli *cli = s->cli;
    struct ps_error line = {0};
    ps_error_append(&line, "%s: ", name_of(score));
    if (!isnan(value_of(score, "version")))
        ps_error_append(&line, "version %.0f: ", value_of(score, "version"));
    if (metrics)
        standings_append_text(&line, metrics);
    else
        ps_error_append(&line, "training loss %.4f", value_of(score, TRAIN_LOSS));
    bool waits = s->metric && (!cli->options.follow || (cli->options.quiet && !cli->options.json));
    int result = 0;
    if (cli->options.predict && metrics &&
        (metrics->record_count > 0 || metrics->unknown_keys.field_count > 0))
        result = note_beside_predictions(cli, score, line.text);
    else if (!cli->options.predict && !waits)
        result = print(cli, score, line.text);
    const char *text = s->metric ? ps_arena_print(&cli->arena, &cli->err, "%s", line.text) : NULL;
    if (result == 0 && text)
        return standings_keep(s, score, text);
    json_decref(score);
    return s->metric ? -1 : result;
}

/* Of equals the earlier comes first. */
static int compare(const void *a, const void *b)
{
    const struct standing *left = a, *right = b;
    if (isnan(left->cost) != isnan(right->cost))
        return isnan(left->cost) ? 1 : -1;
    if (left->cost < right->cost || left->cost > right->cost)
        return left->cost < right->cost ? -1 : 1;
    return (left->position > right->position) - (left->position < right->position);
}

static int print_ranking(struct standings *s)
{
    struct cli *cli = s->cli;
    bool has_winner = !isnan(s->items[0].cost);
    size_t count = cli->options.follow ? has_winner && cli->options.json : s->count;
    for (size_t i = 0; i < count && (cli->options.json || !cli->options.quiet); i++) {
        json_t *score = s->items[i].score;
        struct ps_error line = {0};
        json_object_set_new(score, "rank", ps_json_count(i + 1));
        json_object_set_new(score, "best", json_boolean(i == 0 && has_winner));
        ps_error_append(&line, "%zu. %s", i + 1, s->items[i].text);
        if (print(cli, score, line.text) < 0)
            return -1;
    }
    return 0;
}

int standings_finish(struct standings *s)
{
    struct cli *cli = s->cli;
    if (!s->metric)
        return 0;
    if (s->count == 0)
        return ps_fail(&cli->err, "--best: nothing was scored");
    for (size_t i = 0; i < s->count; i++)
        s->items[i].cost = s->sense == PS_SENSE_HIGHER ? -s->items[i].value : s->items[i].value;
    qsort(s->items, s->count, sizeof *s->items, compare);
    if (print_ranking(s) < 0)
        return -1;
    if (isnan(s->items[0].cost))
        return ps_fail(&cli->err, "--best: %s is undefined for every candidate", s->metric);
    if (cli->options.json)
        return 0;
    if (!cli->options.quiet)
        printf("best, with %s %.6g: ", s->metric, s->items[0].value);
    return print(cli, NULL, name_of(s->items[0].score));
}
