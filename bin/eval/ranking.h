/* The evaluation results that ps-eval prints: one by one as they arrive, or ranked at the end by
 * --best. A result is the JSON object that --json prints. The ranking lives in the cli's arena. */
#pragma once

#include "../cli/cli.h"
#include "eval/model_runner.h"

struct ranking {
    /* The caller sets these, and zeroes the rest. */
    struct cli *cli;
    bool follows, predicts;
    const struct ps_metric_request *added; /* to each model's metrics */
    const struct ps_schema *data;          /* or NULL */

    const char *metric; /* NULL without --best */
    enum ps_metric_direction direction;
    struct ranking_entry *entries;
    size_t count;
};

/* `best` is the value of --best, or NULL. Without data, only the training loss can be ranked. */
int ranking_open(struct ranking *ranking, const char *best, bool has_data);
void ranking_close(struct ranking *ranking);

/* Fails unless the candidate's model takes the added metrics, and then has that of --best. */
int ranking_check(struct ranking *ranking, struct ps_eval_member candidate);

/* Makes a result. The checkpoint is NULL for an ensemble, and the metrics are NULL without data. */
json_t *ranking_describe(const struct ps_checkpoint *checkpoint, const struct ps_metrics *metrics);

/* A side-car evaluator's callback, whose context is the cli: prints one result at once. */
void ranking_print_live(void *context, uint64_t version, const struct ps_metrics *metrics);

/* Both take ownership of the result. ranking_keep only stores it, and ranking_add also prints it
 * unless the ranking will. */
int ranking_keep(struct ranking *ranking, json_t *result, const char *text, struct ps_texts slices);
int ranking_add(struct ranking *ranking, json_t *result, const struct ps_metrics *metrics);

/* With --best, prints the ranking and the winner. */
int ranking_finish(struct ranking *ranking);
