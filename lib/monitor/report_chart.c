/* One measure over the versions of all runs, as SVG. */
#include "monitor/report_page.h"

enum { WIDTH = 560, HEIGHT = 280, LEFT = 66, RIGHT = 540, TOP = 12, BOTTOM = 252 };
enum { TICK_COUNT = 5, TICKS_MAX = 12, DOTS_MAX = 60, LOGARITHMIC_RATIO = 30 };

/* A smoothed point takes in a hundredth of the points on each side, and in a short run, whose
 * points are single steps, up to a fortieth. */
enum { SMOOTHING = 100, SHORT_SMOOTHING = 40, SHORT_REACH_MAX = 10 };

/* A curve, as it is drawn. */
struct trace {
    size_t count;
    struct spot {
        double version, value, low, high;
        double own_version; /* of the low and the high */
    } spots[PS_CURVE_POINTS_MAX];
};

struct frame {
    FILE *out;
    const struct ps_chart *chart;
    double last_version, low, high, step;
    bool is_logarithmic; /* then low and high are exponents */
};

static void trace_curve(struct trace *t, const struct ps_curve *curve, bool smooths)
{
    size_t end = curve ? PS_CURVE_POINTS_MAX : 0;
    while (end > 0 && !curve->points[end - 1].is_used)
        end--;
    size_t reach =
        smooths ? PS_MAX(end / SMOOTHING, PS_MIN(end / SHORT_SMOOTHING, SHORT_REACH_MAX)) : 0;
    t->count = 0;
    for (size_t i = 0; i < end; i++) {
        const struct ps_point *own = &curve->points[i];
        struct ps_point all = {0};
        for (size_t k = i - PS_MIN(i, reach); k < PS_MIN(i + reach + 1, end); k++)
            ps_point_merge(&all, &curve->points[k]);
        if (own->weight > 0 && fabs(all.sum / all.weight) < 1e100)
            t->spots[t->count++] =
                (struct spot){all.version_sum / all.weight, all.sum / all.weight, own->low,
                              own->high, own->version_sum / own->weight};
    }
}

static void trace_run(struct trace *t, const struct ps_chart *chart, const struct ps_history *run,
                      bool of_scores)
{
    if (of_scores)
        trace_curve(t, chart->metric ? ps_history_score_curve(run, chart->metric) : NULL, false);
    else
        trace_curve(t, chart->step_curve < 0 ? NULL : &run->steps[chart->step_curve],
                    chart->is_noisy);
}

/* 1, 2 or 5 times a power of ten. */
static double round_step(double span)
{
    double rough = span / TICK_COUNT, unit = pow(10, floor(log10(rough))), ratio = rough / unit;
    return unit * (ratio > 7 ? 10 : ratio > 3 ? 5 : ratio > 1.4 ? 2 : 1);
}

static void round_range(struct frame *f)
{
    f->is_logarithmic =
        f->chart->may_be_logarithmic && f->low > 0 && f->high > LOGARITHMIC_RATIO * f->low;
    if (f->is_logarithmic) {
        f->low = log10(f->low) - 0.05;
        f->high = log10(f->high) + 0.05;
        return;
    }
    f->low = f->chart->starts_at_zero ? fmin(f->low, 0) : f->low;
    double least = fmax(1e-2 * fmax(fabs(f->low), fabs(f->high)), 1e-30);
    if (f->high == 0 && f->low == 0) {
        f->high = 1;
    } else if (f->high - f->low < least) {
        f->low -= least / 2;
        f->high =
            f->chart->is_share && f->high <= 1 ? fmin(f->high + least / 2, 1) : f->high + least / 2;
    }
    f->step = round_step(f->high - f->low);
    f->low = floor(f->low / f->step + 1e-9) * f->step;
    f->high = ceil(f->high / f->step - 1e-9) * f->step;
}

/* Returns a set of bits: 1 if there are steps, and 2 if there are scores. */
static unsigned fit(struct frame *f, const struct ps_page *page, struct trace *t)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < 2 * page->run_count; i++) {
        const struct ps_history *run = page->runs[i / 2];
        trace_run(t, f->chart, run, i % 2);
        f->last_version = fmax(f->last_version, (double)run->version);
        kinds |= (unsigned)(t->count > 0) << i % 2;
        for (const struct spot *s = t->spots; s < t->spots + t->count; s++) {
            f->last_version = fmax(f->last_version, s->own_version);
            f->low = fmin(f->low, s->value);
            f->high = fmax(f->high, s->value);
        }
    }
    if (kinds)
        round_range(f);
    return kinds;
}

static double x_of(const struct frame *f, double version)
{
    return LEFT + (RIGHT - LEFT) * fmin(version / f->last_version, 1);
}

static double y_of(const struct frame *f, double value)
{
    double share = ((f->is_logarithmic ? log10(value) : value) - f->low) / (f->high - f->low);
    return BOTTOM - (BOTTOM - TOP) * fmin(fmax(share, 0), 1);
}

/* The labels of an axis share the unit of a number of that size. */
static struct ps_figure label_of(double number, double size, bool is_share)
{
    struct ps_figure label;
    double scale = number == 0 ? 1 : size >= 1e9 ? 1e9 : size >= 2e6 ? 1e6 : size >= 1e4 ? 1e3 : 1;
    const char *unit = scale == 1e9 ? "G" : scale == 1e6 ? "M" : scale == 1e3 ? "k" : "";
    snprintf(label.text, sizeof label.text, "%.5g%s", is_share ? 100 * number : number / scale,
             is_share ? "%" : unit);
    return label;
}

static void put_level(const struct frame *f, double value)
{
    double y = y_of(f, value);
    fprintf(f->out,
            "<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
            "<text x=\"%d\" y=\"%.1f\" dy=\".33em\" text-anchor=\"end\">%s</text>\n",
            LEFT, y, RIGHT, LEFT - 8, y,
            label_of(value, f->is_logarithmic ? value : fabs(f->high), f->chart->is_share).text);
}

static void put_logarithmic_levels(const struct frame *f)
{
    int stride = 1 + (int)((f->high - f->low) / (2 * TICK_COUNT));
    for (int exponent = (int)floor(f->low); exponent <= f->high; exponent += stride) {
        for (int digit = 1; digit <= (f->high - f->low < 4 ? 3 : 1); digit += 2) {
            double value = digit * pow(10, exponent);
            if (log10(value) >= f->low && log10(value) <= f->high)
                put_level(f, value);
        }
    }
}

static void put_axes(const struct frame *f)
{
    if (f->is_logarithmic)
        put_logarithmic_levels(f);
    for (int i = 0; !f->is_logarithmic && i < TICKS_MAX; i++) {
        double value = (round(f->low / f->step) + i) * f->step;
        if (value < f->high + f->step / 2)
            put_level(f, value);
    }
    double step = fmax(round_step(f->last_version), 1);
    for (int i = 0; i < TICKS_MAX && i * step <= f->last_version; i++)
        fprintf(f->out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                x_of(f, i * step), BOTTOM + 21, label_of(i * step, f->last_version, false).text);
}

static void put_band(const struct frame *f, const struct trace *t)
{
    fputs("<polygon class=\"band\" points=\"", f->out);
    for (size_t i = 0; i < 2 * t->count; i++) {
        const struct spot *s = &t->spots[i < t->count ? i : 2 * t->count - 1 - i];
        fprintf(f->out, "%.1f,%.1f ", x_of(f, s->own_version),
                y_of(f, i < t->count ? s->high : s->low));
    }
    fputs("\"/>\n", f->out);
}

static void put_line(const struct frame *f, const struct trace *t, const char *run, bool is_thin,
                     bool has_dots)
{
    if (t->count == 0)
        return;
    fprintf(f->out, "<polyline class=\"line%s\" points=\"", is_thin ? " thin" : "");
    for (const struct spot *s = t->spots; s < t->spots + t->count; s++)
        fprintf(f->out, "%.1f,%.1f ", x_of(f, s->version), y_of(f, s->value));
    fputs("\"><title>", f->out);
    ps_page_text(f->out, run);
    fputs("</title></polyline>\n", f->out);
    for (const struct spot *s = t->spots; (has_dots || t->count == 1) && s < t->spots + t->count;
         s++) {
        fprintf(f->out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.6\"><title>", x_of(f, s->version),
                y_of(f, s->value));
        ps_page_text(f->out, run);
        fprintf(
            f->out, ", version %s: %s</title></circle>\n", ps_figure_number(s->version).text,
            (f->chart->is_share ? ps_figure_share(s->value, 2) : ps_figure_number(s->value)).text);
    }
}

static void put_run(const struct frame *f, const struct ps_page *page, size_t number,
                    struct trace *t, bool has_scores)
{
    const struct ps_history *run = page->runs[number];
    fprintf(f->out, "<g class=\"c%zu\">", number % PS_PAGE_COLOUR_COUNT);
    for (size_t i = 0; i < run->resume_count; i++)
        fprintf(f->out, "<path class=\"resume\" d=\"M%.1f %dV%d\"/>",
                x_of(f, (double)run->resumes[i]), TOP, BOTTOM);
    trace_run(t, f->chart, run, false);
    if (page->run_count == 1 && f->chart->is_noisy && f->chart->step_curve != PS_CURVE_THROUGHPUT)
        put_band(f, t);
    put_line(f, t, run->name, has_scores, false);
    trace_run(t, f->chart, run, true);
    put_line(f, t, run->name, false, t->count <= DOTS_MAX);
    fputs("</g>\n", f->out);
}

void ps_page_chart(const struct ps_page *page, const struct ps_chart *chart)
{
    struct trace trace;
    struct frame f = {page->out, chart, 1, INFINITY, -INFINITY};
    unsigned kinds = fit(&f, page, &trace);
    if (!kinds)
        return;
    fputs("<div class=\"card\"><h3>", f.out);
    ps_page_text(f.out, chart->title);
    if (chart->step_curve >= 0 && chart->metric)
        fprintf(f.out, "<small>%s</small>",
                kinds == 3   ? "thin: training; bold: validation"
                : kinds == 1 ? "training"
                             : "validation");
    if (f.is_logarithmic)
        fputs("<small>(logarithmic)</small>", f.out);
    fprintf(f.out, "</h3>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"", WIDTH, HEIGHT);
    ps_page_text(f.out, chart->title);
    fputs(" by version\">\n", f.out);
    put_axes(&f);
    for (size_t i = 0; i < page->run_count; i++)
        put_run(&f, page, i, &trace, kinds == 3);
    fputs("</svg></div>\n", f.out);
}
