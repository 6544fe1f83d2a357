/* The sections of the report, in their order. */
#include "monitor/html_page.h"

enum { SUMMARY_COUNT = 6, OTHER_METRICS_MAX = 2 * PS_METRIC_SERIES_MAX - 2 };

static json_t *options_of(const struct ps_history *run)
{
    return json_object_get(run->start, "options");
}

static bool has_metric(const struct ps_html_page *page, const char *name)
{
    for (size_t i = 0; i < page->run_count; i++)
        if (ps_history_find_metric(page->runs[i], name))
            return true;
    return false;
}

struct summary {
    const char *names[SUMMARY_COUNT];
    struct ps_human_text values[SUMMARY_COUNT];
};

static struct summary summary_of(const struct ps_html_page *page, const struct ps_history *run)
{
    bool is_regression = !has_metric(page, "accuracy") && has_metric(page, "rmse");
    const char *metric = is_regression ? "rmse" : "accuracy";
    return (struct summary){{is_regression ? "validation rmse" : "validation accuracy",
                             "validation loss", "global step", "records trained",
                             "records a second", "time in training"},
                            {ps_human_metric(metric, ps_json_get_f64(run->score, metric)),
                             ps_human_number(ps_json_get_f64(run->score, "loss")),
                             ps_human_number((double)run->version),
                             ps_human_number(run->start ? run->record_count : NAN),
                             ps_human_number(run->timed_record_count / run->seconds),
                             ps_human_duration(run->start ? run->seconds : NAN)}};
}

static void put_state(FILE *out, const struct ps_history *run)
{
    double progress = (double)run->version / ps_json_get_f64(run->start, "versions");
    const char *state = run->is_live ? "running" : "unfinished";
    state = run->start ? state : "results of ps-eval";
    fputs(ps_html_escape(run->end ? ps_json_get_text(run->end, "outcome") : state).text, out);
    if (progress >= 0 && progress < 1)
        fprintf(out, " at %d%%", (int)(100 * progress));
}

static void put_one_summary(const struct ps_html_page *page)
{
    const struct ps_history *run = page->runs[0];
    const char *model = ps_json_get_text(options_of(run), "model");
    struct summary summary = summary_of(page, run);
    fprintf(page->out, "<h1>%s</h1><p>%s%s", ps_html_escape(run->name).text,
            ps_html_escape(model).text, *model ? ", " : "");
    put_state(page->out, run);
    if (run->score && ps_json_get_u64(run->score, "version") != run->version)
        fprintf(page->out, "; last evaluated at step %s",
                ps_human_number(ps_json_get_f64(run->score, "version")).text);
    if (run->start)
        fprintf(page->out, "; last event %s", ps_human_date(run->last_time).text);
    fputs("</p>\n<div class=\"tiles\">", page->out);
    for (size_t i = 0; i < SUMMARY_COUNT; i++)
        if (strcmp(summary.values[i].text, "-") != 0)
            fprintf(page->out, "<div class=\"card\"><span>%s</span><b>%s</b></div>\n",
                    summary.names[i], summary.values[i].text);
    fputs("</div>\n", page->out);
}

static void put_summaries(const struct ps_html_page *page)
{
    FILE *out = page->out;
    struct summary summary = summary_of(page, page->runs[0]);
    fprintf(out,
            "<h1>%zu runs</h1><p>Each with its latest evaluation.</p>\n<div class=\"card\">"
            "<table class=\"list\"><tr><th>run</th><th>model</th><th>state</th>",
            page->run_count);
    for (size_t i = 0; i < SUMMARY_COUNT; i++)
        fprintf(out, "<th class=\"n\">%s</th>", summary.names[i]);
    fputs("</tr>\n", out);
    for (size_t run = 0; run < page->run_count; run++) {
        fprintf(out, "<tr><td>%s</td><td>%s</td><td class=\"w\">", ps_html_run(page, run).text,
                ps_html_escape(ps_json_get_text(options_of(page->runs[run]), "model")).text);
        put_state(out, page->runs[run]);
        fputs("</td>", out);
        summary = summary_of(page, page->runs[run]);
        for (size_t i = 0; i < SUMMARY_COUNT; i++)
            fprintf(out, "<td class=\"n\">%s</td>", summary.values[i].text);
        fputs("</tr>\n", out);
    }
    fputs("</table></div>\n", out);
}

static void put_charts(const struct ps_html_page *page)
{
    static const struct ps_html_chart charts[] = {
        {"Loss", PS_SERIES_LOSS, "loss", .may_be_logarithmic = true, .is_noisy = true},
        {"Accuracy", PS_SERIES_ACCURACY, "accuracy", .is_percentage = true, .is_noisy = true},
        {"Records a second", PS_SERIES_THROUGHPUT, .starts_at_zero = true,
         .may_be_logarithmic = true, .is_noisy = true},
        {"Learning rate", PS_SERIES_LR, .starts_at_zero = true},
        {"Staleness", PS_SERIES_STALENESS, .starts_at_zero = true, .is_noisy = true},
    };
    bool has_steps = false, has_resumes = false;
    for (size_t i = 0; i < page->run_count; i++) {
        has_steps |= page->runs[i]->version > 0;
        has_resumes |= page->runs[i]->resume_count > 0;
    }
    fprintf(page->out, "<h2>Training<small>%s%s</small></h2>\n",
            has_steps ? "by global step" : "no step has been taken",
            has_resumes ? "; a dashed line is a resume or a recovery" : "");
    if (page->run_count > 1) {
        fputs("<p class=\"key\">", page->out);
        for (size_t i = 0; i < page->run_count; i++)
            fputs(ps_html_run(page, i).text, page->out);
        fputs("</p>\n", page->out);
    }
    fputs("<div class=\"charts\">\n", page->out);
    for (size_t i = 0; i < PS_COUNT_OF(charts); i++)
        ps_html_put_chart(page, &charts[i]);
    fputs("</div>\n", page->out);
}

/* Starts a section, unless that has been done. */
static void open_section(const struct ps_html_page *page, bool *is_open, const char *start)
{
    if (!*is_open)
        fputs(start, page->out);
    *is_open = true;
}

static void put_calibration_curves(const struct ps_html_page *page)
{
    bool is_open = false;
    json_t *plotted = json_object();
    for (size_t run = 0; run < page->run_count; run++) {
        const char *key;
        json_t *value;
        json_object_foreach(page->runs[run]->score, key, value)
        {
            if (!ps_html_is_calibration_curve(value) || json_object_get(plotted, key))
                continue;
            open_section(page, &is_open,
                         "<h2>Calibration<small>of the last evaluation; the dashed line is ideal, "
                         "and a bar is a 95% interval</small></h2>\n<div class=\"charts\">\n");
            json_object_set_new(plotted, key, json_true());
            ps_html_put_calibration(page, key);
        }
    }
    json_decref(plotted);
    fputs(is_open ? "</div>\n" : "", page->out);
}

static void put_slices(const struct ps_html_page *page)
{
    bool is_open = false;
    for (size_t run = 0; run < page->run_count; run++) {
        const char *field;
        json_t *slices;
        json_object_foreach(json_object_get(page->runs[run]->score, "slices"), field, slices)
        {
            open_section(page, &is_open,
                         "<h2>Slices<small>a dash is an undefined value, such as the AUC of one "
                         "class</small></h2>\n");
            ps_html_put_slices(page, run, field, slices);
        }
    }
}

static void put_matrices(const struct ps_html_page *page)
{
    bool is_open = false;
    for (size_t run = 0; run < page->run_count; run++) {
        const char *key;
        json_t *value;
        json_object_foreach(page->runs[run]->score, key, value)
        {
            if (!ps_html_is_matrix(value))
                continue;
            open_section(page, &is_open,
                         "<h2>Confusion<small>a row for each label, a column for each "
                         "prediction</small></h2>\n");
            ps_html_put_confusion(page, run, key, value);
        }
    }
    if (!is_open && has_metric(page, "accuracy"))
        fputs("<h2>Confusion</h2><p>No evaluation has a confusion matrix. The line "
              "<code>metric confusion</code> in a model asks for one.</p>\n",
              page->out);
}

static void put_other_metrics(const struct ps_html_page *page)
{
    size_t count = 0;
    for (size_t run = 0; run < page->run_count; run++) {
        const struct ps_html_page earlier = {.runs = page->runs, .run_count = run};
        const struct ps_dictionary *names = &page->runs[run]->metric_names;
        for (size_t k = 0; k < names->count && count < OTHER_METRICS_MAX; k++) {
            const char *name = (const char *)ps_dictionary_key(names, k).data;
            if (strcmp(name, "loss") == 0 || strcmp(name, "accuracy") == 0 ||
                has_metric(&earlier, name))
                continue;
            if (count++ == 0)
                fputs("<h2>Other validation metrics</h2><div class=\"minor\">\n", page->out);
            ps_html_put_chart(page, &(struct ps_html_chart){name, -1, name});
        }
    }
    fputs(count > 0 ? "</div>\n" : "", page->out);
}

static void put_incident(FILE *out, const json_t *event)
{
    bool is_resume = ps_json_has(event, "event", "running");
    fprintf(out, "<tr><td class=\"w\">%s</td><td class=\"n\">%s</td><td class=\"w\">",
            ps_human_date(ps_json_get_f64(event, "time")).text,
            ps_human_number(ps_json_get_f64(event, "version")).text);
    const char *kind =
        ps_json_get_text(event, ps_json_has(event, "event", "end") ? "outcome" : "event");
    const char *who = ps_json_get_text(event, "who");
    fprintf(out, "%s</td><td style=\"width:70%%\">",
            is_resume ? "resumed" : ps_html_escape(kind).text);
    if (*who)
        fprintf(out, "%s: ", ps_html_escape(who).text);
    fputs(is_resume ? "from this step" : ps_html_escape(ps_json_get_text(event, "text")).text, out);
    if (ps_json_has(event, "event", "plateau"))
        fprintf(out, "the learning rate falls to %s",
                ps_human_number(ps_json_get_f64(event, "lr")).text);
    fputs("</td></tr>\n", out);
}

static void put_incidents(const struct ps_html_page *page)
{
    bool is_open = false;
    for (size_t number = 0; number < page->run_count; number++) {
        const struct ps_history *run = page->runs[number];
        size_t count = json_array_size(run->incidents);
        if (count == 0)
            continue;
        open_section(page, &is_open, "<h2>Incidents</h2>\n");
        fprintf(page->out, "<div class=\"card wide\"><h3>%s", ps_html_run(page, number).text);
        if (run->incident_count > count)
            fprintf(page->out, "<small>the last %zu of %ju</small>", count,
                    (uintmax_t)run->incident_count);
        fputs("</h3><table class=\"list\"><tr><th>time</th><th class=\"n\">step</th>"
              "<th>event</th><th></th></tr>\n",
              page->out);
        for (size_t i = 0; i < count; i++)
            put_incident(page->out, json_array_get(run->incidents, i));
        fputs("</table></div>\n", page->out);
    }
}

static void put_option(const struct ps_html_page *page, const char *key, size_t column_count)
{
    fprintf(page->out, "<tr><th class=\"w\">%s</th>", ps_html_escape(key).text);
    for (size_t run = 0; run < column_count; run++) {
        const json_t *options = options_of(page->runs[run]), *list = json_object_get(options, key);
        fprintf(page->out, "<td>%s", ps_html_escape(ps_json_get_text(options, key)).text);
        for (size_t i = 0; i < json_array_size(list); i++) {
            const char *item = json_string_value(json_array_get(list, i));
            fputs(i ? "<br/>" : "", page->out);
            fputs(item ? ps_html_escape(item).text : "", page->out);
        }
        fputs("</td>", page->out);
    }
    fputs("</tr>\n", page->out);
}

static bool is_common(const struct ps_html_page *page, const char *key)
{
    for (size_t run = 1; run < page->run_count; run++)
        if (!json_equal(json_object_get(options_of(page->runs[0]), key),
                        json_object_get(options_of(page->runs[run]), key)))
            return false;
    return true;
}

static void put_options(const struct ps_html_page *page)
{
    const char *key;
    json_t *value, *all = json_object();
    for (size_t run = 0; run < page->run_count; run++)
        json_object_update(all, options_of(page->runs[run]));
    if (json_object_size(all) == 0) {
        json_decref(all);
        return;
    }
    fputs("<h2>Options</h2>\n", page->out);
    if (page->run_count > 1) {
        fputs("<div class=\"card\"><table class=\"list\"><tr><th></th>", page->out);
        for (size_t run = 0; run < page->run_count; run++)
            fprintf(page->out, "<td class=\"w\">%s</td>", ps_html_run(page, run).text);
        fputs("</tr>\n", page->out);
        json_object_foreach(all, key, value)
        {
            if (!is_common(page, key))
                put_option(page, key, page->run_count);
        }
        fputs("</table></div>\n", page->out);
    }
    fprintf(page->out, "<details class=\"card wide\"><summary>%s</summary><table class=\"list\">\n",
            page->run_count > 1 ? "Common to all" : "Of the last start");
    json_object_foreach(all, key, value)
    {
        if (is_common(page, key))
            put_option(page, key, 1);
    }
    fputs("</table></details>\n", page->out);
    json_decref(all);
}

void ps_html_write_report(FILE *out, struct ps_history *const *runs, size_t run_count)
{
    const struct ps_html_page page = {out, runs, run_count};
    ps_html_begin(&page);
    if (run_count == 1)
        put_one_summary(&page);
    else
        put_summaries(&page);
    put_charts(&page);
    put_calibration_curves(&page);
    put_slices(&page);
    put_matrices(&page);
    put_other_metrics(&page);
    put_incidents(&page);
    put_options(&page);
    fputs("<footer>Made by pskit " PS_VERSION ".</footer>\n</body></html>\n", out);
}
