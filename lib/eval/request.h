/* What ps-eval asks for and what an evaluation gives back, each with its encoding for the wire.
 * Plain values with no I/O, used by ps-eval and its workers alike. */
#pragma once

#include "eval/row_encoder.h"
#include "metrics/metrics.h"
#include "tensor/bf16.h"

/* --scores: the numbers in a prediction row. */
#define PS_ROW_SCORES "auto|outputs|probabilities|positive|none"
enum ps_row_scores {
    PS_ROW_AUTO,
    PS_ROW_OUTPUTS,
    PS_ROW_PROBABILITIES,
    PS_ROW_POSITIVE,
    PS_ROW_NO_SCORES
};

enum { PS_ENSEMBLE_MAX = 1024 };

struct ps_eval_request {
    uint64_t batch_size;
    bool is_ensemble;
    enum ps_precision precision;
    struct ps_metric_request metrics;

    /* Asks for prediction rows. The data may then lack labels, which leaves the metrics empty. */
    bool predicts;
    enum ps_row_format format;
    enum ps_row_scores scores;
    struct ps_texts ids;     /* the fields to copy into each row */
    struct ps_texts outputs; /* those of the model that a row has; none for all */
};

void ps_eval_request_put(struct ps_buffer *buffer, const struct ps_eval_request *request);
void ps_eval_request_get(struct ps_cursor *cursor, struct ps_arena *arena,
                         struct ps_eval_request *request);

/* The metrics and prediction rows of a range of records. Starts zeroed. */
struct ps_eval_result {
    struct ps_metrics *metrics; /* [count]: of each checkpoint, and then of their ensemble */
    size_t count;
    struct ps_buffer rows;
};

PS_MUST_CHECK int ps_eval_result_open(struct ps_eval_result *result,
                                      const struct ps_eval_request *request,
                                      size_t checkpoint_count, struct ps_error *err);
/* Leaves the result zeroed. */
void ps_eval_result_close(struct ps_eval_result *result);

void ps_eval_result_put(struct ps_buffer *buffer, const struct ps_eval_result *result);

/* The result must be newly opened. */
void ps_eval_result_get(struct ps_cursor *cursor, struct ps_eval_result *result);
