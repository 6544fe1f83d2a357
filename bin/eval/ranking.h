/* The scores that ps-eval prints: as they come, or ranked at the end by --best. */
#pragma once

#include "../cli/cli.h"
#include "eval/evaluator.h"

/* Starts zeroed but for the first. */
struct standings {
    struct cli *cli;
    const char *metric; /* or NULL, without --best */
    enum ps_sense sense;
    struct standing *items;
    size_t count;
};

/* Reads --best. */
int standings_open(struct standings *standings);
void standings_close(struct standings *standings);

/* Fails unless the candidate's model has the metric. */
int standings_check(struct standings *standings, struct ps_candidate candidate);

/* The metrics may be NULL, and so may the checkpoint, for an ensemble. */
json_t *standings_describe(const struct ps_checkpoint *checkpoint,
                           const struct ps_metrics *metrics);

/* Adds the metrics, if the records had labels, and the unknown keys, for people. */
void standings_append_text(struct ps_error *line, const struct ps_metrics *metrics);

/* Both take over the score. The first only keeps it for the ranking. */
int standings_keep(struct standings *standings, json_t *score, const char *text);
int standings_add(struct standings *standings, json_t *score, const struct ps_metrics *metrics);

int standings_finish(struct standings *standings);
