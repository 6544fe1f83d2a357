/* What an events.jsonl says of the way to a run's present state. What a recovery has undone is left
 * out, and the memory does not grow with the steps. */
#pragma once

#include "monitor/time_series.h"
#include "os/file.h"

#include <jansson.h>

enum {
    PS_EVENTS_FORMAT = 1,
    PS_SCORE_CURVES_MAX = 24,
    PS_INCIDENTS_MAX = 20,
    PS_RESUMES_MAX = 64,
};

enum ps_step_curve {
    PS_CURVE_LOSS,
    PS_CURVE_ACCURACY,
    PS_CURVE_LR,
    PS_CURVE_STALENESS,
    PS_CURVE_THROUGHPUT,
    PS_STEP_CURVE_COUNT
};

struct ps_history {
    struct ps_arena arena;
    const char *name; /* for its owner to set */
    bool is_live;     /* likewise */

    json_t *start; /* the last */
    json_t *end;   /* of that start, or NULL */
    json_t *score; /* of the latest version that has one, or NULL */
    uint64_t version;
    double record_count, timed_record_count, seconds; /* of the steps */
    double last_time;

    struct ps_curve steps[PS_STEP_CURVE_COUNT];
    struct ps_score_curve {
        const char *name;
        struct ps_curve *curve;
    } scores[PS_SCORE_CURVES_MAX];
    size_t score_count;

    uint64_t resumes[PS_RESUMES_MAX]; /* the first versions that it went on from */
    size_t resume_count;
    json_t *incidents; /* the last events of note */
    uint64_t incident_count;

    uint64_t bad_line_count, first_bad_line; /* but for a last one that is not whole */
};

/* The file must be seekable, and may be growing. */
PS_MUST_CHECK struct ps_history *ps_history_read(const struct ps_file *file, struct ps_error *err);
void ps_history_free(struct ps_history *history);

/* NULL if no score has that metric. */
const struct ps_curve *ps_history_score_curve(const struct ps_history *history, const char *name);
