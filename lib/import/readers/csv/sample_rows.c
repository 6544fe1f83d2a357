#include "import/readers/csv/sample_rows.h"

#include "import/input/line_reader.h"
#include "import/parse/strings.h"

static int keep_row(struct ps_table_sample *s, const struct ps_row *row, uint64_t line,
                    struct ps_error *err)
{
    size_t size = 0;
    for (size_t i = 0; i < row->count && !row->fault; i++)
        size += row->cells[i].size + 1;
    size_t count = row->fault ? 0 : row->count;
    struct ps_span *cells = ps_arena_allocate(&s->arena, count, sizeof *cells, err);
    uint8_t *bytes = cells ? ps_arena_allocate(&s->arena, size, 1, err) : NULL;
    if (!bytes)
        return -1;
    for (size_t i = 0; i < count; bytes += cells[i++].size + 1)
        cells[i] = (struct ps_span){memcpy(bytes, row->cells[i].data, row->cells[i].size),
                                    row->cells[i].size};
    s->rows[s->count++] = (struct ps_sample_row){cells,
                                                 count,
                                                 count ? ps_row_filled_count(row) : 0,
                                                 count ? ps_row_used_count(row) : 0,
                                                 line,
                                                 count && ps_line_is_comment(cells[0]) &&
                                                     !(count > 1 && ps_word_is(cells[0], "#")),
                                                 row->fault};
    return 0;
}

static void find_width(struct ps_table_sample *s)
{
    for (const struct ps_sample_row *row = s->rows; row < ps_table_sample_end(s); row++) {
        size_t count = 0;
        for (const struct ps_sample_row *other = s->rows; other < ps_table_sample_end(s); other++)
            count += other->count == row->count && (!other->is_comment || other->count > 1);
        s->plain_count += !row->is_comment || row->count > 1;
        if (row->count > 0 &&
            (count > s->width_count || (count == s->width_count && row->count > s->width))) {
            s->width = row->count;
            s->width_count = count;
        }
    }
    for (const struct ps_sample_row *row = s->rows; row < ps_table_sample_end(s); row++)
        if (row->count == s->width)
            s->filled_max = PS_MAX(s->filled_max, row->filled_count);
}

/* What may be a comment ends with its line, and its quotes need not pair up. */
static int cut_row(struct ps_row *row, struct ps_span text, bool is_whole, struct ps_error *err)
{
    const uint8_t *end = PS_STARTS_WITH(text, "# ") ? memchr(text.data, '\n', text.size) : NULL;
    if (!end)
        return ps_row_cut(row, text, is_whole, err);
    text.size = (size_t)(end + 1 - text.data);
    int found = ps_row_cut(row, text, true, err);
    if (found <= 0 || !row->fault)
        return found;
    row->dialect.has_no_quotes = true;
    return ps_row_cut(row, text, true, err);
}

static int take_rows(struct ps_table_sample *s, struct ps_dialect dialect,
                     const struct ps_table_head *head, struct ps_error *err)
{
    ps_arena_free(&s->arena);
    *s = (struct ps_table_sample){0};
    struct ps_row row = {.dialect = dialect};
    struct ps_span text = head->text;
    int found = 1;
    for (uint64_t line = 1; found > 0 && s->count < PS_SAMPLE_ROWS_MAX; line += row.line_count) {
        row.dialect.has_no_quotes = dialect.has_no_quotes || line < head->first_line;
        found = cut_row(&row, text, head->is_whole, err);
        if (found <= 0)
            break;
        if (line >= head->first_line && (row.fault || ps_row_filled_count(&row) > 0) &&
            keep_row(s, &row, line, err) < 0)
            found = -1;
        text = (struct ps_span){text.data + row.size, text.size - row.size};
    }
    ps_row_free(&row);
    find_width(s);
    return found < 0 ? -1 : 0;
}

/* The separator that gives the most rows the same width. In a tie a comma is likelier to be within
 * the cells than the others are. */
static int guess_separator(struct ps_table_sample *s, struct ps_dialect *dialect,
                           const struct ps_table_head *head, struct ps_error *err)
{
    size_t best_count = 0;
    char best = ',';
    for (const char *separator = "\t;,|"; *separator; separator++) {
        dialect->separator = *separator;
        if (head->text.size == 0 || !memchr(head->text.data, *separator, head->text.size))
            continue;
        if (take_rows(s, *dialect, head, err) < 0)
            return -1;
        if (s->count > 0 && s->rows[0].fault == PS_ROW_TOO_WIDE)
            return 0;
        if (s->width > 1 && s->width_count > best_count) {
            best_count = s->width_count;
            best = *separator;
        }
    }
    dialect->separator = best;
    return 0;
}

int ps_table_sample_take(struct ps_table_sample *s, struct ps_dialect *dialect,
                         const struct ps_table_head *head, struct ps_error *err)
{
    if (!dialect->separator && guess_separator(s, dialect, head, err) < 0)
        return -1;
    return take_rows(s, *dialect, head, err);
}

bool ps_table_is_regular(struct ps_span text)
{
    struct ps_table_sample s = {0};
    struct ps_error ignored;
    bool is_regular = ps_table_sample_take(&s, &(struct ps_dialect){0},
                                           &(struct ps_table_head){.text = text, .first_line = 1},
                                           &ignored) == 0 &&
                      s.width > 1 && s.width_count > 1 && 10 * s.width_count >= 9 * s.plain_count;
    ps_arena_free(&s.arena);
    return is_regular;
}
