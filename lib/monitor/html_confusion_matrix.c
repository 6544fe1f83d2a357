/* Draws a confusion matrix as a table or, with many classes, as a heat map, and lists the most
 * frequent mistakes and the classes with the lowest recall. */
#include "monitor/html_page.h"

#include "metrics/metric_spec.h"

enum { WIDE_CLASSES_MAX = 16, TABLE_CLASSES_MAX = 32, MAP_CELLS_MAX = 200, LISTED_COUNT = 10 };
enum { MAP_SIZE = 600, MAP_MARGIN = 40, MAP_TICK_COUNT = 5 };

struct matrix {
    FILE *out;
    const json_t *rows, *names; /* names may be NULL */
    size_t width;
    double totals[PS_CONFUSION_CLASSES_MAX];
};

bool ps_html_is_matrix(const json_t *value)
{
    size_t width = json_array_size(value);
    for (size_t i = 0; i < width; i++)
        if (json_array_size(json_array_get(value, i)) != width)
            return false;
    return width > 0 && width <= PS_CONFUSION_CLASSES_MAX;
}

static double count_at(const struct matrix *m, size_t label, size_t prediction)
{
    return fmax(
        (double)json_integer_value(json_array_get(json_array_get(m->rows, label), prediction)), 0);
}

static struct ps_html_text class_name(const struct matrix *m, size_t number)
{
    char numeral[24];
    snprintf(numeral, sizeof numeral, "%zu", number);
    const char *name = json_string_value(json_array_get(m->names, number));
    return ps_html_escape(name ? name : numeral);
}

static void put_cell(const struct matrix *m, size_t label, size_t prediction)
{
    double count = count_at(m, label, prediction), fraction = count / fmax(m->totals[label], 1);
    double opacity = sqrt(fraction); /* so that rare mistakes show */
    if (count == 0) {
        fputs("<td></td>", m->out);
        return;
    }
    fprintf(m->out, "<td%s style=\"background:rgba(var(--%s),%.2f)\" title=\"%s\">%.0f</td>",
            opacity > 0.65 ? " class=\"strong\"" : "", label == prediction ? "hit" : "miss",
            opacity, ps_human_percent(fraction, 1).text, count);
}

static void put_table(const struct matrix *m)
{
    fprintf(m->out, "<table class=\"matrix%s\"><thead><tr><th></th>",
            m->width > WIDE_CLASSES_MAX ? " dense" : "");
    for (size_t prediction = 0; prediction < m->width; prediction++)
        fprintf(m->out, "<th><div%s>%s</div></th>", m->names ? " class=\"turned\"" : "",
                class_name(m, prediction).text);
    fputs("<th>recall</th></tr></thead>\n", m->out);
    for (size_t label = 0; label < m->width; label++) {
        fprintf(m->out, "<tr><th><div>%s</div></th>", class_name(m, label).text);
        for (size_t prediction = 0; prediction < m->width; prediction++)
            put_cell(m, label, prediction);
        fprintf(m->out, "<th>%s</th></tr>\n",
                ps_human_percent(count_at(m, label, label) / m->totals[label], 1).text);
    }
    fputs("</table>\n", m->out);
}

/* The fraction of the records of a cell's labels that fall in the cell, which spans `side` classes
 * each way. */
static double cell_fraction(const struct matrix *m, size_t side, size_t row, size_t column)
{
    double count = 0, total = 0;
    for (size_t label = row * side; label < PS_MIN((row + 1) * side, m->width); label++) {
        total += m->totals[label];
        for (size_t prediction = column * side; prediction < (column + 1) * side; prediction++)
            count += count_at(m, label, prediction);
    }
    return count / fmax(total, 1);
}

/* One path for each shade keeps the page small. */
static void put_shades(const struct matrix *m, size_t side, size_t cell_count)
{
    enum { SHADE_COUNT = 8 };
    uint8_t shades[MAP_CELLS_MAX][MAP_CELLS_MAX];
    for (size_t row = 0; row < cell_count; row++) {
        for (size_t column = 0; column < cell_count; column++) {
            double fraction = cell_fraction(m, side, row, column);
            int shade = (int)ceil(SHADE_COUNT * fmin(row == column ? fraction : cbrt(fraction), 1));
            shades[row][column] = (uint8_t)(shade && row == column ? SHADE_COUNT + shade : shade);
        }
    }
    for (int shade = 1; shade <= 2 * SHADE_COUNT; shade++) {
        fprintf(m->out, "<path style=\"fill:rgba(var(--%s),%.2f)\" d=\"",
                shade > SHADE_COUNT ? "hit" : "miss",
                (double)((shade - 1) % SHADE_COUNT + 1) / SHADE_COUNT);
        for (size_t row = 0; row < cell_count; row++)
            for (size_t column = 0; column < cell_count; column++)
                if (shades[row][column] == shade)
                    fprintf(m->out, "M%zu %zuh1v1h-1z", column, row);
        fputs("\"/>\n", m->out);
    }
}

static void put_heat_map(const struct matrix *m)
{
    size_t side = ps_divide_up(m->width, MAP_CELLS_MAX), cell_count = ps_divide_up(m->width, side);
    fprintf(m->out,
            "<svg viewBox=\"%d %d %d %d\" role=\"img\" aria-label=\"confusion matrix\">"
            "<g transform=\"scale(%.5f)\" shape-rendering=\"crispEdges\">\n",
            -MAP_MARGIN, -MAP_MARGIN / 2, MAP_SIZE + MAP_MARGIN + 1, MAP_SIZE + MAP_MARGIN / 2 + 1,
            MAP_SIZE / (double)cell_count);
    put_shades(m, side, cell_count);
    fprintf(m->out, "</g><rect class=\"grid\" fill=\"none\" width=\"%d\" height=\"%d\"/>\n",
            MAP_SIZE, MAP_SIZE);
    for (size_t at = 0; at < m->width; at += ps_round_up(m->width / MAP_TICK_COUNT, 10)) {
        double place = MAP_SIZE * (double)at / (double)(cell_count * side);
        fprintf(m->out,
                "<text x=\"%.1f\" y=\"-6\">%zu</text>"
                "<text x=\"-6\" y=\"%.1f\" dy=\".8em\" text-anchor=\"end\">%zu</text>\n",
                place, at, place, at);
    }
    fputs("</svg>\n", m->out);
}

struct ranking {
    size_t count;
    struct entry {
        double badness;
        size_t label, prediction;
    } entries[LISTED_COUNT + 1];
};

static void rank(struct ranking *r, struct entry entry)
{
    size_t at = r->count;
    if (!(entry.badness > 0))
        return;
    for (; at > 0 && r->entries[at - 1].badness < entry.badness; at--)
        r->entries[at] = r->entries[at - 1];
    r->entries[at] = entry;
    r->count = PS_MIN(r->count + 1, LISTED_COUNT);
}

static void put_mistakes(const struct matrix *m)
{
    struct ranking pairs = {0};
    for (size_t label = 0; label < m->width; label++)
        for (size_t prediction = 0; prediction < m->width; prediction++)
            if (prediction != label)
                rank(&pairs, (struct entry){count_at(m, label, prediction), label, prediction});
    if (pairs.count == 0)
        return;
    fputs("<h3>Most frequent mistakes</h3><table class=\"list\"><tr><th>label</th>"
          "<th>predicted</th><th class=\"n\">records</th></tr>\n",
          m->out);
    for (const struct entry *p = pairs.entries; p < pairs.entries + pairs.count; p++)
        fprintf(m->out, "<tr><td>%s</td><td>%s</td><td class=\"n\">%s</td></tr>\n",
                class_name(m, p->label).text, class_name(m, p->prediction).text,
                ps_human_number(p->badness).text);
    fputs("</table>\n", m->out);
}

static void put_weakest(const struct matrix *m)
{
    struct ranking classes = {0};
    for (size_t label = 0; label < m->width; label++)
        rank(&classes, (struct entry){1 - count_at(m, label, label) / m->totals[label], label});
    if (classes.count == 0)
        return;
    fputs("<h3>Weakest classes</h3><table class=\"list\"><tr><th>label</th>"
          "<th class=\"n\">recall</th></tr>\n",
          m->out);
    for (const struct entry *p = classes.entries; p < classes.entries + classes.count; p++)
        fprintf(m->out, "<tr><td>%s</td><td class=\"n\">%s</td></tr>\n",
                class_name(m, p->label).text, ps_human_percent(1 - p->badness, 1).text);
    fputs("</table>\n", m->out);
}

/* The class names of the only label field with that many classes, or NULL. */
static const json_t *find_names(const struct ps_history *run, size_t width)
{
    const char *field;
    json_t *names, *found = NULL;
    size_t count = 0;
    json_object_foreach(json_object_get(run->start, "class_names"), field, names)
    {
        if (json_array_size(names) == width && count++ == 0)
            found = names;
    }
    return count == 1 ? found : NULL;
}

void ps_html_put_confusion(const struct ps_html_page *page, size_t run, const char *name,
                           const json_t *matrix)
{
    enum { OPEN_RUNS_MAX = 3 };
    struct matrix m = {page->out, matrix, .width = json_array_size(matrix)};
    m.names = find_names(page->runs[run], m.width);
    for (size_t label = 0; label < m.width; label++)
        for (size_t prediction = 0; prediction < m.width; prediction++)
            m.totals[label] += count_at(&m, label, prediction);
    fprintf(m.out, "<details class=\"card wide\"%s><summary>%s",
            run < OPEN_RUNS_MAX ? " open=\"\"" : "", ps_html_run(page, run).text);
    fprintf(m.out, "<small>%s at step %s, %s classes", ps_html_escape(name).text,
            ps_human_number(ps_json_get_f64(page->runs[run]->score, "version")).text,
            ps_human_number((double)m.width).text);
    if (m.width > MAP_CELLS_MAX)
        fprintf(m.out, ", %ju to a cell", (uintmax_t)ps_divide_up(m.width, MAP_CELLS_MAX));
    fputs("</small></summary><div class=\"confusion\">\n", m.out);
    if (m.width <= TABLE_CLASSES_MAX)
        put_table(&m);
    else
        put_heat_map(&m);
    fputs("<div>", m.out);
    if (m.width > 2)
        put_mistakes(&m);
    if (m.width > TABLE_CLASSES_MAX)
        put_weakest(&m);
    fputs("</div></div></details>\n", m.out);
}
