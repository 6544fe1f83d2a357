/* What is asked of whoever scores, in this process or another. */
#pragma once

#include "metrics/metrics.h"

#define PS_ROW_SCORES "outputs|probabilities|none"
enum ps_row_scores { PS_ROW_OUTPUTS, PS_ROW_PROBABILITIES, PS_ROW_NO_SCORES };

enum { PS_ENSEMBLE_MAX = 1024 };

struct ps_brief {
    uint64_t batch_size;
    bool is_ensemble;

    /* With this the data may lack labels, and the metrics then stay empty. */
    bool predicts;
    bool is_json;
    enum ps_row_scores scores;
    const char *id; /* a field to copy into each row, or NULL */
};

void ps_brief_put(struct ps_buffer *buffer, const struct ps_brief *brief);
void ps_brief_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_brief *brief);

/* What some records have given. Starts zeroed. */
struct ps_yield {
    struct ps_metrics *metrics; /* of each checkpoint, and then of their ensemble */
    size_t count;
    struct ps_buffer rows;
};

PS_MUST_CHECK int ps_yield_open(struct ps_yield *yield, const struct ps_brief *brief,
                                size_t checkpoint_count, struct ps_error *err);
void ps_yield_close(struct ps_yield *yield);

void ps_yield_put(struct ps_buffer *buffer, const struct ps_yield *yield);

/* Into one that has just been opened. */
void ps_yield_get(struct ps_cursor *cursor, struct ps_yield *yield);
