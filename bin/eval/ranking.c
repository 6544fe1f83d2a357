#include "ranking.h"

#include "executor/metrics_update.h"
#include "metrics/slices.h"
#include "model/metric_request.h"
#include "monitor/json_access.h"

#include <stdlib.h>

#define TRAIN_LOSS "train_loss"

struct ranking_entry {
    json_t *result;
    const char *text;
    struct ps_texts slices; /* their lines */
    double value;           /* NaN if it is undefined */
    size_t position;
};

int ranking_open(struct ranking *r, const char *best, bool has_data)
{
    if (!best)
        return 0;
    r->metric = ps_metric_parse_direction(best, &r->direction);
    if (has_data)
        return 0;
    if (strcmp(r->metric, "loss") != 0 && strcmp(r->metric, TRAIN_LOSS) != 0)
        return ps_fail_usage(&r->cli->err, "--best %s needs --data; without it there is only %s",
                             r->metric, TRAIN_LOSS);
    r->metric = TRAIN_LOSS;
    return 0;
}

void ranking_close(struct ranking *r)
{
    for (size_t i = 0; i < r->count; i++)
        json_decref(r->entries[i].result);
}

int ranking_check(struct ranking *r, struct ps_eval_member candidate)
{
    bool ranks = r->metric && strcmp(r->metric, TRAIN_LOSS) != 0;
    if (!ranks && r->added->statements.count == 0 && r->added->slices.count == 0)
        return 0;
    struct ps_error *err = &r->cli->err;
    struct ps_arena arena = {0};
    struct ps_model model;
    int status = ps_eval_member_model(&model, &arena, candidate, err);
    if (status == 0)
        status = ps_model_add_metrics(&model, &arena, r->added, r->data, err);
    if (status == 0 && ranks &&
        ps_metrics_update_check_metric(&model, r->metric, &r->direction, err) < 0)
        status = ps_fail_prefix(err, "--best: %s", candidate.name);
    ps_arena_free(&arena);
    return status;
}

static json_t *describe_metrics(uint64_t version, const struct ps_metrics *metrics)
{
    json_t *result = ps_json_metrics(version, metrics);
    if (!metrics->lacks_accuracy)
        json_object_set_new(result, "correct", ps_json_count(metrics->correct_count));
    return result;
}

json_t *ranking_describe(const struct ps_checkpoint *checkpoint, const struct ps_metrics *metrics)
{
    const struct ps_manifest *manifest = checkpoint ? ps_checkpoint_manifest(checkpoint) : NULL;
    uint64_t version = manifest ? manifest->version : 0;
    bool is_scored = metrics && metrics->record_count > 0;
    json_t *result = is_scored ? describe_metrics(version, metrics)
                               : json_pack("{s:o}", "version", ps_json_count(version));
    if (metrics && !is_scored)
        ps_json_add_unknown_keys(result, &metrics->unknown_keys);
    if (manifest)
        json_object_set_new(result, TRAIN_LOSS, ps_json_float(manifest->loss_average));
    else
        json_object_set_new(result, "version", json_null());
    json_object_set_new(result, "checkpoint",
                        ps_json_text(checkpoint ? ps_checkpoint_path(checkpoint) : "ensemble"));
    return result;
}

int ranking_keep(struct ranking *r, json_t *result, const char *text, struct ps_texts slices)
{
    struct ranking_entry entry = {.result = result,
                                  .text = text,
                                  .slices = slices,
                                  .value = ps_json_get_f64(result, r->metric),
                                  .position = r->count};
    if (PS_ARENA_APPEND(&r->cli->arena, r->entries, r->count, entry, &r->cli->err) == 0)
        return 0;
    json_decref(result);
    return -1;
}

static int print(struct cli *cli, json_t *result, const char *text, struct ps_texts slices)
{
    cli_clear_progress(cli);
    if (cli->common.json)
        return cli_print_json(cli, json_incref(result)) < 0 ? -1 : cli_flush(cli);
    cli_print("%s\n", text);
    for (size_t i = 0; i < slices.count; i++)
        cli_print("%s\n", slices.items[i]);
    return cli_flush(cli);
}

/* The metrics, if the records had labels, and the counts of unknown keys. */
static void append_text(struct ps_error *line, const struct ps_metrics *metrics)
{
    struct ps_unknown_keys_text unknown = ps_unknown_keys_to_text(&metrics->unknown_keys);
    if (metrics->record_count > 0)
        ps_error_append(line, "%s%s", ps_metrics_to_text(metrics, true).text,
                        *unknown.text ? "; " : "");
    ps_error_append(line, "%s", unknown.text);
}

/* A line for each slice, unless the output is JSON. */
static int list_slices(struct cli *cli, struct ps_arena *arena, const struct ps_metrics *metrics,
                       struct ps_texts *lines)
{
    *lines = (struct ps_texts){0};
    for (size_t i = 0; metrics && !cli->common.json && i < metrics->sliced_count; i++) {
        const struct ps_slices *slices = &metrics->sliced[i];
        for (size_t k = 0; k < slices->count; k++) {
            const struct ps_metrics_slice *slice = &slices->items[k];
            uint64_t count = slice->metrics.record_count;
            const char *line = ps_arena_print(arena, &cli->err, "  %s%s%s: %ju record%s, %s",
                                              slices->field, *slice->name ? "=" : " missing",
                                              slice->name, (uintmax_t)count, count == 1 ? "" : "s",
                                              ps_metrics_to_text(&slice->metrics, false).text);
            if (!line || ps_texts_add(lines, arena, line, &cli->err) < 0)
                return -1;
        }
    }
    return 0;
}

void ranking_print_live(void *context, uint64_t version, const struct ps_metrics *metrics)
{
    struct cli *cli = context;
    if (cli->common.quiet && !cli->common.json)
        return;
    json_t *result = describe_metrics(version, metrics);
    struct ps_error line = {0};
    ps_error_append(&line, "step %ju: ", (uintmax_t)version);
    append_text(&line, metrics);
    struct ps_arena arena = {0};
    struct ps_texts slices;
    /* After a failure the job still gets the metrics. */
    if (list_slices(cli, &arena, metrics, &slices) < 0 || print(cli, result, line.text, slices) < 0)
        ps_log_printf(&cli->log, PS_LOG_WARNING, "%s", cli->err.text);
    ps_arena_free(&arena);
    json_decref(result);
}

/* Standard output has the predictions, so their summary goes to standard error. */
static int log_summary(struct cli *cli, json_t *result, const char *text, struct ps_texts slices)
{
    if (!cli->common.json || cli->common.quiet) {
        ps_log_printf(&cli->log, PS_LOG_NOTE, "%s", text);
        for (size_t i = 0; i < slices.count; i++)
            ps_log_printf(&cli->log, PS_LOG_NOTE, "%s", slices.items[i]);
        return 0;
    }
    cli_clear_progress(cli);
    return cli_write_json(cli, stderr, json_incref(result));
}

int ranking_add(struct ranking *r, json_t *result, const struct ps_metrics *metrics)
{
    struct cli *cli = r->cli;
    struct ps_error line = {0};
    ps_error_append(&line, "%s: ", ps_json_get_text(result, "checkpoint"));
    if (!isnan(ps_json_get_f64(result, "version")))
        ps_error_append(&line, "step %.0f: ", ps_json_get_f64(result, "version"));
    if (metrics)
        append_text(&line, metrics);
    else
        ps_error_append(&line, "training loss %.4f", ps_json_get_f64(result, TRAIN_LOSS));
    bool is_deferred = r->metric && (!r->follows || (cli->common.quiet && !cli->common.json));
    struct ps_texts slices;
    int status = list_slices(cli, &cli->arena, metrics, &slices);
    if (status == 0 && r->predicts && metrics &&
        (metrics->record_count > 0 || metrics->unknown_keys.field_count > 0))
        status = log_summary(cli, result, line.text, slices);
    else if (status == 0 && !r->predicts && !is_deferred)
        status = print(cli, result, line.text, slices);
    const char *text = r->metric ? ps_arena_print(&cli->arena, &cli->err, "%s", line.text) : NULL;
    if (status == 0 && text)
        return ranking_keep(r, result, text, slices);
    json_decref(result);
    return r->metric ? -1 : status;
}

/* Undefined values come last, and a tie goes to the earlier result. */
static int compare(const void *a, const void *b, void *ranking)
{
    const struct ranking_entry *left = a, *right = b;
    enum ps_metric_direction direction = ((const struct ranking *)ranking)->direction;
    double left_cost = ps_metric_cost(direction, left->value);
    double right_cost = ps_metric_cost(direction, right->value);
    if (isnan(left->value) != isnan(right->value))
        return isnan(left->value) ? 1 : -1;
    if (islessgreater(left_cost, right_cost))
        return left_cost < right_cost ? -1 : 1;
    return left->position < right->position ? -1 : 1;
}

static int print_ranking(struct ranking *r)
{
    struct cli *cli = r->cli;
    bool has_winner = !isnan(r->entries[0].value);
    size_t count = r->count;
    if (r->follows) /* the results were printed as they came, and only JSON repeats the winner */
        count = has_winner && cli->common.json ? 1 : 0;
    for (size_t i = 0; i < count && (cli->common.json || !cli->common.quiet); i++) {
        json_t *result = r->entries[i].result;
        struct ps_error line = {0};
        json_object_set_new(result, "rank", ps_json_count(i + 1));
        json_object_set_new(result, "best", json_boolean(i == 0 && has_winner));
        ps_error_append(&line, "%zu. %s", i + 1, r->entries[i].text);
        if (print(cli, result, line.text, r->entries[i].slices) < 0)
            return -1;
    }
    return 0;
}

int ranking_finish(struct ranking *r)
{
    struct cli *cli = r->cli;
    if (!r->metric)
        return 0;
    if (r->count == 0)
        return ps_fail(&cli->err, "--best: no checkpoint was evaluated");
    qsort_r(r->entries, r->count, sizeof *r->entries, compare, r);
    if (print_ranking(r) < 0)
        return -1;
    if (isnan(r->entries[0].value))
        return ps_fail(&cli->err, "--best: %s is undefined for every checkpoint", r->metric);
    if (cli->common.json)
        return 0;
    if (!cli->common.quiet)
        printf("best, with %s %.6g: ", r->metric, r->entries[0].value);
    return print(cli, NULL, ps_json_get_text(r->entries[0].result, "checkpoint"),
                 (struct ps_texts){0});
}
