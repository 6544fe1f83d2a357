/* Draws one metric of all runs against the global step, as an SVG line chart, and their
 * calibration curves on the same kind of axis. */
#include "monitor/html_page.h"

#include "metrics/calibration_curve.h"

enum { WIDTH = 560, HEIGHT = 280, LEFT = 66, RIGHT = 540, TOP = 12, BOTTOM = 252 };
enum { TICK_COUNT = 5, TICKS_MAX = 12, DOTS_MAX = 60, LOGARITHMIC_RATIO = 30 };

/* A smoothed point averages a hundredth of the points on each side, and in a short run, whose
 * points are single steps, up to a fortieth. */
enum { SMOOTHING = 100, SHORT_SMOOTHING = 40, SHORT_RADIUS_MAX = 10 };

/* A time series, smoothed for drawing. */
struct trace {
    size_t count;
    struct vertex {
        double step, value, low, high;
        double own_step; /* of the low and the high */
    } vertices[PS_SERIES_POINTS_MAX];
};

struct plot {
    FILE *out;
    const struct ps_html_chart *chart;
    double last_step, low, high, tick;
    bool is_logarithmic; /* then low and high are exponents */
    bool has_steps, has_evaluations;
};

static void trace_series(struct trace *t, const struct ps_time_series *series, bool smooths)
{
    size_t end = series ? PS_SERIES_POINTS_MAX : 0;
    while (end > 0 && !series->points[end - 1].is_used)
        end--;
    size_t radius =
        smooths ? PS_MAX(end / SMOOTHING, PS_MIN(end / SHORT_SMOOTHING, SHORT_RADIUS_MAX)) : 0;
    t->count = 0;
    for (size_t i = 0; i < end; i++) {
        const struct ps_series_point *own = &series->points[i];
        struct ps_series_point all = {0};
        for (size_t k = i - PS_MIN(i, radius); k < PS_MIN(i + radius + 1, end); k++)
            ps_series_point_merge(&all, &series->points[k]);
        if (own->weight > 0 && fabs(all.sum / all.weight) < 1e100)
            t->vertices[t->count++] =
                (struct vertex){all.step_sum / all.weight, all.sum / all.weight, own->low,
                                own->high, own->step_sum / own->weight};
    }
}

static void trace_run(struct trace *t, const struct ps_html_chart *chart,
                      const struct ps_history *run, bool of_evaluations)
{
    if (of_evaluations)
        trace_series(t, chart->metric ? ps_history_find_metric(run, chart->metric) : NULL, false);
    else
        trace_series(t, chart->step_series < 0 ? NULL : &run->steps[chart->step_series],
                     chart->is_noisy);
}

/* 1, 2 or 5 times a power of ten. */
static double round_tick(double span)
{
    double rough = span / TICK_COUNT, unit = pow(10, floor(log10(rough))), ratio = rough / unit;
    if (ratio > 3)
        return unit * (ratio > 7 ? 10 : 5);
    return unit * (ratio > 1.4 ? 2 : 1);
}

static void round_range(struct plot *p)
{
    p->is_logarithmic =
        p->chart->may_be_logarithmic && p->low > 0 && p->high > LOGARITHMIC_RATIO * p->low;
    if (p->is_logarithmic) {
        p->low = log10(p->low) - 0.05;
        p->high = log10(p->high) + 0.05;
        return;
    }
    if (p->chart->starts_at_zero)
        p->low = fmin(p->low, 0);
    double least = fmax(1e-2 * fmax(fabs(p->low), fabs(p->high)), 1e-30);
    if (p->high == 0 && p->low == 0) {
        p->high = 1;
    } else if (p->high - p->low < least) {
        p->low -= least / 2;
        p->high = p->chart->is_percentage && p->high <= 1 ? fmin(p->high + least / 2, 1)
                                                          : p->high + least / 2;
    }
    p->tick = round_tick(p->high - p->low);
    p->low = floor(p->low / p->tick + 1e-9) * p->tick;
    p->high = ceil(p->high / p->tick - 1e-9) * p->tick;
}

/* Widens the axes to hold the trace. Returns whether the trace has any point. */
static bool include_trace(struct plot *p, const struct trace *t)
{
    for (const struct vertex *s = t->vertices; s < t->vertices + t->count; s++) {
        p->last_step = fmax(p->last_step, s->own_step);
        p->low = fmin(p->low, s->value);
        p->high = fmax(p->high, s->value);
    }
    return t->count > 0;
}

static double x_of(const struct plot *p, double step)
{
    return LEFT + (RIGHT - LEFT) * fmin(step / p->last_step, 1);
}

static double y_of(const struct plot *p, double value)
{
    double fraction = ((p->is_logarithmic ? log10(value) : value) - p->low) / (p->high - p->low);
    return BOTTOM - (BOTTOM - TOP) * fmin(fmax(fraction, 0), 1);
}

/* The labels of an axis share the unit of a number of that size. */
static struct ps_human_text label_of(double number, double size, bool is_percentage)
{
    struct ps_human_text label;
    static const struct {
        double from, scale;
        const char *suffix;
    } units[] = {{1e9, 1e9, "G"}, {2e6, 1e6, "M"}, {1e4, 1e3, "k"}, {0, 1, ""}};
    size_t i = 0;
    while (units[i].from > 0 && !(number != 0 && size >= units[i].from))
        i++;
    snprintf(label.text, sizeof label.text, "%.5g%s",
             is_percentage ? 100 * number : number / units[i].scale,
             is_percentage ? "%" : units[i].suffix);
    return label;
}

static void put_gridline(const struct plot *p, double value)
{
    double y = y_of(p, value);
    fprintf(
        p->out,
        "<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
        "<text x=\"%d\" y=\"%.1f\" dy=\".33em\" text-anchor=\"end\">%s</text>\n",
        LEFT, y, RIGHT, LEFT - 8, y,
        label_of(value, p->is_logarithmic ? value : fabs(p->high), p->chart->is_percentage).text);
}

typedef void tick_writer(const struct plot *p, double value);

static void put_logarithmic_ticks(const struct plot *p, tick_writer *put_tick)
{
    int stride = 1 + (int)((p->high - p->low) / (2 * TICK_COUNT));
    for (int exponent = (int)floor(p->low); exponent <= p->high; exponent += stride) {
        for (int digit = 1; digit <= (p->high - p->low < 4 ? 3 : 1); digit += 2) {
            double value = digit * pow(10, exponent);
            if (log10(value) >= p->low && log10(value) <= p->high)
                put_tick(p, value);
        }
    }
}

static void put_value_ticks(const struct plot *p, tick_writer *put_tick)
{
    if (p->is_logarithmic)
        put_logarithmic_ticks(p, put_tick);
    for (int i = 0; !p->is_logarithmic && i < TICKS_MAX; i++) {
        double value = (round(p->low / p->tick) + i) * p->tick;
        if (value < p->high + p->tick / 2)
            put_tick(p, value);
    }
}

static void put_axes(const struct plot *p)
{
    put_value_ticks(p, put_gridline);
    double tick = fmax(round_tick(p->last_step), 1);
    for (int i = 0; i < TICKS_MAX && i * tick <= p->last_step; i++)
        fprintf(p->out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                x_of(p, i * tick), BOTTOM + 21, label_of(i * tick, p->last_step, false).text);
}

static void put_band(const struct plot *p, const struct trace *t)
{
    fputs("<polygon class=\"band\" points=\"", p->out);
    for (size_t i = 0; i < 2 * t->count; i++) {
        const struct vertex *s = &t->vertices[i < t->count ? i : 2 * t->count - 1 - i];
        fprintf(p->out, "%.1f,%.1f ", x_of(p, s->own_step),
                y_of(p, i < t->count ? s->high : s->low));
    }
    fputs("\"/>\n", p->out);
}

static void put_line(const struct plot *p, const struct trace *t, const char *run, bool is_thin,
                     bool has_dots)
{
    if (t->count == 0)
        return;
    fprintf(p->out, "<polyline class=\"line%s\" points=\"", is_thin ? " thin" : "");
    for (const struct vertex *s = t->vertices; s < t->vertices + t->count; s++)
        fprintf(p->out, "%.1f,%.1f ", x_of(p, s->step), y_of(p, s->value));
    fprintf(p->out, "\"><title>%s</title></polyline>\n", ps_html_escape(run).text);
    for (const struct vertex *s = t->vertices;
         (has_dots || t->count == 1) && s < t->vertices + t->count; s++) {
        struct ps_human_text value =
            p->chart->is_percentage ? ps_human_percent(s->value, 2) : ps_human_number(s->value);
        fprintf(
            p->out,
            "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.6\"><title>%s, step %s: %s</title></circle>\n",
            x_of(p, s->step), y_of(p, s->value), ps_html_escape(run).text,
            ps_human_number(s->step).text, value.text);
    }
}

static void put_run(const struct plot *p, const struct ps_html_page *page, size_t number,
                    struct trace *t)
{
    const struct ps_history *run = page->runs[number];
    fprintf(p->out, "<g class=\"c%zu\">", number % PS_HTML_COLOUR_COUNT);
    for (size_t i = 0; i < run->resume_count; i++)
        fprintf(p->out, "<path class=\"resume\" d=\"M%.1f %dV%d\"/>",
                x_of(p, (double)run->resumes[i]), TOP, BOTTOM);
    trace_run(t, p->chart, run, false);
    if (page->run_count == 1 && p->chart->is_noisy && p->chart->step_series != PS_SERIES_THROUGHPUT)
        put_band(p, t);
    put_line(p, t, run->name, p->has_evaluations, false);
    trace_run(t, p->chart, run, true);
    put_line(p, t, run->name, false, t->count <= DOTS_MAX);
    fputs("</g>\n", p->out);
}

void ps_html_put_chart(const struct ps_html_page *page, const struct ps_html_chart *chart)
{
    struct trace trace;
    struct plot p = {page->out, chart, .last_step = 1, .low = INFINITY, .high = -INFINITY};
    for (size_t i = 0; i < page->run_count; i++) {
        p.last_step = fmax(p.last_step, (double)page->runs[i]->version);
        trace_run(&trace, chart, page->runs[i], false);
        p.has_steps |= include_trace(&p, &trace);
        trace_run(&trace, chart, page->runs[i], true);
        p.has_evaluations |= include_trace(&p, &trace);
    }
    if (!p.has_steps && !p.has_evaluations)
        return;
    round_range(&p);
    fprintf(p.out, "<div class=\"card\"><h3>%s", ps_html_escape(chart->title).text);
    const char *legend = p.has_steps ? "thin: training; bold: validation" : "validation";
    if (chart->step_series >= 0 && chart->metric)
        fprintf(p.out, "<small>%s</small>", p.has_evaluations ? legend : "training");
    if (p.is_logarithmic)
        fputs("<small>(logarithmic)</small>", p.out);
    fprintf(p.out, "</h3>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s by step\">\n",
            WIDTH, HEIGHT, ps_html_escape(chart->title).text);
    put_axes(&p);
    for (size_t i = 0; i < page->run_count; i++)
        put_run(&p, page, i, &trace);
    fputs("</svg></div>\n", p.out);
}

/* A point of a calibration curve. */
struct bin {
    double prediction, label, record_count;
};

static size_t read_curve(const json_t *curve, struct bin *bins)
{
    const json_t *predictions = json_object_get(curve, "mean_prediction");
    const json_t *labels = json_object_get(curve, "mean_label");
    const json_t *records = json_object_get(curve, "records");
    size_t count = 0;
    for (size_t i = 0; i < PS_MIN(json_array_size(predictions), PS_CURVE_POINTS_MAX); i++) {
        struct bin bin = {json_number_value(json_array_get(predictions, i)),
                          json_number_value(json_array_get(labels, i)),
                          json_number_value(json_array_get(records, i))};
        if (fmin(bin.prediction, bin.label) >= 0 && fmax(bin.prediction, bin.label) <= 1 &&
            bin.record_count >= 1)
            bins[count++] = bin;
    }
    return count;
}

bool ps_html_is_calibration_curve(const json_t *value)
{
    struct bin bins[PS_CURVE_POINTS_MAX];
    return read_curve(value, bins) > 0;
}

/* Both axes have the same range, so the height of a value also gives its place across. */
static double across(const struct plot *p, double value)
{
    return LEFT + (RIGHT - LEFT) * (BOTTOM - y_of(p, value)) / (BOTTOM - TOP);
}

static void put_probability_tick(const struct plot *p, double value)
{
    put_gridline(p, value);
    fprintf(p->out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
            across(p, value), BOTTOM + 21, label_of(value, 1, true).text);
}

/* The bar is the 95% Wilson interval of the observed rate. */
static void put_bin(const struct plot *p, struct bin bin, const char *run)
{
    double z2 = 1.96 * 1.96 / bin.record_count, x = across(p, bin.prediction);
    double middle = (bin.label + z2 / 2) / (1 + z2);
    double radius = sqrt(z2 * bin.label * (1 - bin.label) + z2 * z2 / 4) / (1 + z2);
    fprintf(p->out, "<path class=\"line thin\" d=\"M%.1f %.1fV%.1f\"/>", x,
            y_of(p, fmax(middle - radius, 0)), y_of(p, middle + radius));
    fprintf(p->out,
            "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.6\"><title>%s: predicted %s, observed %s, in %s "
            "records</title></circle>\n",
            x, y_of(p, bin.label), ps_html_escape(run).text,
            ps_human_percent(bin.prediction, 2).text, ps_human_percent(bin.label, 2).text,
            ps_human_number(bin.record_count).text);
}

static void put_curve(const struct plot *p, const struct ps_html_page *page, size_t run)
{
    struct bin bins[PS_CURVE_POINTS_MAX];
    size_t count = read_curve(json_object_get(page->runs[run]->score, p->chart->metric), bins);
    fprintf(p->out, "<g class=\"c%zu\"><polyline class=\"line\" points=\"",
            run % PS_HTML_COLOUR_COUNT);
    for (size_t i = 0; i < count; i++)
        fprintf(p->out, "%.1f,%.1f ", across(p, bins[i].prediction), y_of(p, bins[i].label));
    fputs("\"/>\n", p->out);
    for (size_t i = 0; i < count; i++)
        put_bin(p, bins[i], page->runs[run]->name);
    fputs("</g>\n", p->out);
}

void ps_html_put_calibration(const struct ps_html_page *page, const char *key)
{
    /* Rare events crowd into a corner of linear axes. */
    const double rare = 0.5, least = 1e-6;
    struct ps_html_chart chart = {key, -1, key, .is_percentage = true, .starts_at_zero = true};
    struct plot p = {page->out, &chart, .low = 1};
    for (size_t run = 0; run < page->run_count; run++) {
        struct bin bins[PS_CURVE_POINTS_MAX];
        size_t count = read_curve(json_object_get(page->runs[run]->score, key), bins);
        for (const struct bin *b = bins; b < bins + count; b++) {
            p.low = fmin(p.low, fmin(fmax(b->prediction, least), b->label > 0 ? b->label : 1));
            p.high = fmax(p.high, fmax(b->prediction, b->label));
        }
    }
    chart.may_be_logarithmic = p.high < rare;
    round_range(&p);
    fprintf(p.out, "<div class=\"card\"><h3>%s%s</h3>\n", ps_html_escape(key).text,
            p.is_logarithmic ? "<small>(logarithmic)</small>" : "");
    fprintf(p.out, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"calibration plot\">\n",
            WIDTH, HEIGHT + 16);
    put_value_ticks(&p, put_probability_tick);
    fprintf(p.out,
            "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">predicted probability</text>"
            "<text transform=\"translate(12 %d)rotate(-90)\" text-anchor=\"middle\">observed "
            "rate</text><path class=\"ideal\" d=\"M%d %dL%d %d\"/>\n",
            (LEFT + RIGHT) / 2, HEIGHT + 12, (TOP + BOTTOM) / 2, LEFT, BOTTOM, RIGHT, TOP);
    for (size_t run = 0; run < page->run_count; run++)
        put_curve(&p, page, run);
    fputs("</svg></div>\n", p.out);
}
