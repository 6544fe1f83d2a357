/* What the files of the HTML report share. */
#pragma once

#include "monitor/html_report.h"
#include "monitor/human_numbers.h"
#include "monitor/json_access.h"

enum { PS_HTML_COLOUR_COUNT = 10 };

struct ps_html_page {
    FILE *out;
    struct ps_history *const *runs;
    size_t run_count;
};

/* html_page.c */

enum { PS_HTML_TEXT_MAX = 2048 };

struct ps_html_text {
    char text[PS_HTML_TEXT_MAX * sizeof "&#00;"]; /* with room to spare for a tag around it */
};

/* Escapes a text for an element or a quoted attribute. A very long text is cut. */
struct ps_html_text ps_html_escape(const char *text);
/* Writes the head, with the style sheet. */
void ps_html_begin(const struct ps_html_page *page);
/* A run's name, after a dot of the run's colour. */
struct ps_html_text ps_html_run(const struct ps_html_page *page, size_t run);

/* html_chart.c */

struct ps_html_chart {
    const char *title;
    int step_series;    /* an enum ps_step_series, or -1 */
    const char *metric; /* of the evaluations, or NULL */
    bool is_percentage, starts_at_zero, may_be_logarithmic;
    bool is_noisy; /* the training curve is smoothed */
};

/* Writes nothing if no run has such a series. */
void ps_html_put_chart(const struct ps_html_page *page, const struct ps_html_chart *chart);

bool ps_html_is_calibration_curve(const json_t *value);
/* Plots the curve that each run's last evaluation has under that key. */
void ps_html_put_calibration(const struct ps_html_page *page, const char *key);

/* html_slices.c */

/* `slices` is one field's member of the last evaluation's "slices". */
void ps_html_put_slices(const struct ps_html_page *page, size_t run, const char *field,
                        json_t *slices);

/* html_confusion_matrix.c */

/* Whether the value is a square array of arrays. */
bool ps_html_is_matrix(const json_t *value);
void ps_html_put_confusion(const struct ps_html_page *page, size_t run, const char *name,
                           const json_t *matrix);
