/* A run's training history, read from its events.jsonl, for the HTML report. The output of
 * `ps-eval --json` reads as a history of nothing but evaluations.
 *
 * Steps that a recovery rolled back are left out. Memory does not grow with the number of steps. A
 * history belongs to one thread. */
#pragma once

#include "base/dictionary.h"
#include "monitor/time_series.h"
#include "os/file.h"

#include <jansson.h>

enum {
    PS_EVENTS_FORMAT = 1,
    PS_METRIC_SERIES_MAX = 48,
    PS_INCIDENTS_MAX = 20,
    PS_RESUMES_MAX = 64,
};

enum ps_step_series {
    PS_SERIES_LOSS,
    PS_SERIES_ACCURACY,
    PS_SERIES_LR,
    PS_SERIES_STALENESS,
    PS_SERIES_THROUGHPUT,
    PS_STEP_SERIES_COUNT
};

struct ps_history {
    struct ps_arena arena;
    const char *name; /* for its owner to set */
    bool is_live;     /* for its owner to set */

    json_t *start; /* the last `start` event; NULL for the output of ps-eval */
    json_t *end;   /* the `end` event after that start, or NULL */
    json_t *score; /* the evaluation of the highest step, or NULL */
    uint64_t version;
    double record_count, timed_record_count, seconds; /* of the steps */
    double last_time;

    struct ps_time_series steps[PS_STEP_SERIES_COUNT];
    struct ps_dictionary metric_names;                    /* of the evaluations */
    struct ps_time_series *metrics[PS_METRIC_SERIES_MAX]; /* by the number of the name */

    uint64_t resumes[PS_RESUMES_MAX]; /* the first few steps that the run resumed from */
    size_t resume_count;
    json_t *incidents; /* the latest faults, warnings, resumes and the like */
    uint64_t incident_count;

    uint64_t bad_line_count, first_bad_line; /* an unfinished last line is not counted */
};

/* The file must be seekable, and may be growing. */
PS_MUST_CHECK struct ps_history *ps_history_read(const struct ps_file *file, struct ps_error *err);
void ps_history_free(struct ps_history *history);

/* NULL if no evaluation has that metric. */
const struct ps_time_series *ps_history_find_metric(const struct ps_history *history,
                                                    const char *name);
