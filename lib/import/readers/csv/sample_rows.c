#include "import/readers/csv/sample_rows.h"

#include "import/input/line_reader.h"
#include "import/parse/strings.h"

static int keep_row(struct ps_csv_sample *sample, const struct ps_csv_row *row, uint64_t line,
                    struct ps_error *err)
{
    struct ps_csv_sample_row *kept = sample->end++;
    *kept = (struct ps_csv_sample_row){.line = line, .error = row->error};
    size_t count = row->error ? 0 : row->count, size = 0;
    for (size_t i = 0; i < count; i++)
        size += row->cells[i].size + 1;
    struct ps_span *cells = ps_arena_allocate(&sample->arena, count, sizeof *cells, err);
    uint8_t *bytes = cells ? ps_arena_allocate(&sample->arena, size, 1, err) : NULL;
    kept->cells = cells;
    if (!bytes || count == 0)
        return bytes ? 0 : -1;
    for (size_t i = 0; i < count; i++) {
        cells[i] = (struct ps_span){bytes, row->cells[i].size};
        bytes = (uint8_t *)mempcpy(bytes, row->cells[i].data, row->cells[i].size) + 1;
    }
    kept->count = count;
    kept->filled_count = ps_csv_row_filled_count(row);
    kept->used_count = ps_csv_row_used_count(row);
    kept->is_comment = ps_lines_is_comment(cells[0]) && !(count > 1 && ps_string_is(cells[0], "#"));
    return 0;
}

static void find_width(struct ps_csv_sample *sample)
{
    for (const struct ps_csv_sample_row *row = sample->rows; row < sample->end; row++) {
        size_t count = 0;
        for (const struct ps_csv_sample_row *other = sample->rows; other < sample->end; other++)
            count += other->count == row->count && (!other->is_comment || other->count > 1);
        sample->plain_count += !row->is_comment || row->count > 1;
        bool wins_tie = count == sample->width_count && row->count > sample->width;
        if (row->count > 0 && (count > sample->width_count || wins_tie)) {
            sample->width = row->count;
            sample->width_count = count;
        }
    }
    for (const struct ps_csv_sample_row *row = sample->rows; row < sample->end; row++)
        if (row->count == sample->width)
            sample->filled_max = PS_MAX(sample->filled_max, row->filled_count);
}

/* The quotes of what may be a comment need not pair up. */
static int split_row(struct ps_csv_row *row, struct ps_span text, bool is_complete)
{
    int found = ps_csv_row_split_comment(row, text, is_complete);
    if (found <= 0 || !row->error || !ps_csv_starts_comment(text))
        return found;
    row->dialect.has_no_quotes = true;
    return ps_csv_row_split(row, text, true);
}

static int take_rows(struct ps_csv_sample *sample, struct ps_csv_dialect dialect,
                     const struct ps_csv_head *head, struct ps_error *err)
{
    ps_arena_free(&sample->arena);
    *sample = (struct ps_csv_sample){.end = sample->rows};
    struct ps_csv_row row = {.dialect = dialect, .err = err};
    struct ps_span text = head->text;
    int found = 1;
    const struct ps_csv_sample_row *limit = sample->rows + PS_CSV_SAMPLE_ROWS_MAX;
    for (uint64_t line = 1; found > 0 && sample->end < limit; line += row.line_count) {
        row.dialect.has_no_quotes = dialect.has_no_quotes || line < head->first_line;
        found = split_row(&row, text, head->is_complete);
        if (found <= 0)
            break;
        if (line >= head->first_line && (row.error || ps_csv_row_used_count(&row) > 0) &&
            keep_row(sample, &row, line, err) < 0)
            found = -1;
        text = ps_string_from(text, row.size);
    }
    ps_csv_row_free(&row);
    find_width(sample);
    return found < 0 ? -1 : 0;
}

/* The best separator gives the most rows the same width. A comma loses a tie, as it is
 * likelier than a tab or a semicolon to occur within cells. */
int ps_csv_sample_take(struct ps_csv_sample *sample, struct ps_csv_dialect *dialect,
                       const struct ps_csv_head *head, struct ps_error *err)
{
    if (dialect->separator)
        return take_rows(sample, *dialect, head, err);
    size_t best_count = 0;
    char best = ',';
    for (const char *separator = "\t;,|"; *separator; separator++) {
        dialect->separator = *separator;
        if (head->text.size == 0 || !memchr(head->text.data, *separator, head->text.size))
            continue;
        if (take_rows(sample, *dialect, head, err) < 0)
            return -1;
        if (sample->rows[0].error == PS_CSV_TOO_WIDE)
            return 0;
        if (sample->width > 1 && sample->width_count > best_count) {
            best_count = sample->width_count;
            best = *separator;
        }
    }
    dialect->separator = best;
    return take_rows(sample, *dialect, head, err);
}

bool ps_csv_is_regular(struct ps_span text)
{
    struct ps_csv_sample sample = {0};
    struct ps_csv_head head = {.text = text, .first_line = 1};
    struct ps_error ignored;
    int result = ps_csv_sample_take(&sample, &(struct ps_csv_dialect){0}, &head, &ignored);
    ps_arena_free(&sample.arena);
    return result == 0 && sample.width > 1 && sample.width_count > 1 &&
           10 * sample.width_count >= 9 * sample.plain_count;
}
