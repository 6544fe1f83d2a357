/* What the files of a report share. */
#pragma once

#include "monitor/json_access.h"
#include "monitor/number_format.h"
#include "monitor/report.h"

enum { PS_PAGE_COLOUR_COUNT = 10 };

struct ps_page {
    FILE *out;
    struct ps_history *const *runs;
    size_t run_count;
};

/* page.c */

/* The head, with the style sheet. */
void ps_page_begin(const struct ps_page *page);
/* For an element or a quoted attribute. A very long text is cut. */
void ps_page_text(FILE *out, const char *text);
/* A run's name behind its colour. */
void ps_page_run(const struct ps_page *page, size_t run);

/* chart.c */

struct ps_chart {
    const char *title;
    int step_curve;     /* an enum ps_step_curve, or -1 */
    const char *metric; /* of the scores, or NULL */
    bool is_share, starts_at_zero, may_be_logarithmic;
    bool is_noisy; /* the steps' curve is smoothed */
};

/* It writes nothing if no run has such a curve. */
void ps_page_chart(const struct ps_page *page, const struct ps_chart *chart);

/* confusion.c */

/* Whether the value is a square array of arrays. */
bool ps_is_matrix(const json_t *value);
void ps_page_confusion(const struct ps_page *page, size_t run, const char *name,
                       const json_t *matrix);
