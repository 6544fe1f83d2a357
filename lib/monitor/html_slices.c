/* Lists an evaluation's metrics for each value of a field, as a table. */
#include "monitor/html_page.h"

enum { ROWS_MAX = 50, COLUMNS_MAX = 64, OPEN_RUNS_MAX = 3 };

struct table {
    FILE *out;
    const char *keys[COLUMNS_MAX];
    size_t key_count;
    double record_count;
};

/* The metrics that a slice has as a number, or as null where it is undefined. */
static void choose_columns(struct table *t, json_t *slice)
{
    const char *key;
    json_t *value;
    json_object_foreach(slice, key, value)
    {
        if ((json_is_number(value) || json_is_null(value)) && ps_key_is_metric(key) &&
            t->key_count < COLUMNS_MAX)
            t->keys[t->key_count++] = key;
    }
}

static void put_cells(const struct table *t, const json_t *metrics)
{
    double count = (double)ps_json_get_u64(metrics, "records");
    fprintf(t->out,
            "<td class=\"n\">%s</td><td class=\"share\"><i style=\"width:%.1f%%\"></i></td>",
            ps_human_number(count).text, 100 * fmin(count / fmax(t->record_count, 1), 1));
    for (size_t i = 0; i < t->key_count; i++) {
        double value = ps_json_get_f64(metrics, t->keys[i]);
        /* With equally many decimals, a column can be compared at a glance. */
        if (fabs(value) >= 1e-3 && fabs(value) < 10 && !ps_text_ends_with(t->keys[i], "accuracy"))
            fprintf(t->out, "<td class=\"n\">%.4f</td>", value);
        else
            fprintf(t->out, "<td class=\"n\">%s</td>", ps_human_metric(t->keys[i], value).text);
    }
    fputs("</tr>\n", t->out);
}

/* The record counts of the ROWS_MAX largest slices, falling. */
static void find_largest(json_t *slices, uint64_t *counts)
{
    const char *name;
    json_t *slice;
    json_object_foreach(slices, name, slice)
    {
        uint64_t count = ps_json_get_u64(slice, "records");
        size_t at = ROWS_MAX;
        for (; at > 0 && counts[at - 1] < count; at--)
            counts[at] = counts[at - 1];
        counts[at] = count;
    }
}

static void put_rows(const struct table *t, json_t *slices)
{
    uint64_t counts[ROWS_MAX + 1] = {0};
    find_largest(slices, counts);
    uint64_t least = counts[ROWS_MAX - 1];
    size_t tie_count = 0; /* of the slices with `least` records, so many are listed */
    for (size_t i = 0; i < ROWS_MAX; i++)
        tie_count += counts[i] == least;
    const char *name;
    json_t *slice;
    json_object_foreach(slices, name, slice)
    {
        uint64_t count = ps_json_get_u64(slice, "records");
        if (count < least || (count == least && tie_count == 0))
            continue;
        tie_count -= count == least;
        fprintf(t->out, "<tr><td class=\"value\">%s</td>",
                *name ? ps_html_escape(name).text : "<em>missing</em>");
        put_cells(t, slice);
    }
}

void ps_html_put_slices(const struct ps_html_page *page, size_t run, const char *field,
                        json_t *slices)
{
    const json_t *score = page->runs[run]->score;
    struct table t = {page->out, .record_count = (double)ps_json_get_u64(score, "records")};
    size_t count = json_object_size(slices);
    fprintf(t.out, "<details class=\"card wide\"%s><summary>%s",
            run < OPEN_RUNS_MAX ? " open=\"\"" : "", ps_html_run(page, run).text);
    fprintf(t.out, "<small>by %s at step %s", ps_html_escape(field).text,
            ps_human_number(ps_json_get_f64(score, "version")).text);
    if (count > ROWS_MAX)
        fprintf(t.out, ", the largest %d of %s slices", ROWS_MAX,
                ps_human_number((double)count).text);
    fputs("</small></summary>", t.out);
    if (count == 0) {
        fputs("<p>The field has too many values to slice by.</p></details>\n", t.out);
        return;
    }
    choose_columns(&t, json_object_iter_value(json_object_iter(slices)));
    fprintf(
        t.out,
        "<table class=\"list slices c%zu\"><tr><th>%s</th><th class=\"n\">records</th><th></th>",
        run % PS_HTML_COLOUR_COUNT, ps_html_escape(field).text);
    for (size_t i = 0; i < t.key_count; i++)
        fprintf(t.out, "<th class=\"n\">%s</th>", ps_html_escape(t.keys[i]).text);
    fputs("</tr>\n<tr class=\"all\"><td><em>all</em></td>", t.out);
    put_cells(&t, score);
    put_rows(&t, slices);
    fputs("</table></details>\n", t.out);
}
