#include "import/readers/csv/stray_quotes.h"

enum {
    MANY_LINES = 8,         /* so many lines seldom have the right width by chance */
    MANY_SINGLE_LINES = 32, /* with one column any line fits, so only a blank line is evidence */
};

/* For a line that has the table's width. */
static bool looks_like_record(const struct ps_csv_file *file, const struct ps_csv_row *row,
                              struct ps_span line)
{
    bool has_misplaced_text = false;
    for (size_t i = 0; i < row->width; i++) {
        if (!file->is_numeric[i] || ps_sink_is_missing(file->sink, row->cells[i], false))
            continue;
        if (ps_number_is_valid(row->cells[i]))
            return true;
        has_misplaced_text = true;
    }
    /* In prose a space or the line's end follows a comma. */
    return !has_misplaced_text && row->cells[row->width - 1].size > 0 &&
           !memmem(line.data, line.size, (char[]){row->dialect.separator, ' '}, 2);
}

int ps_csv_has_stray_quotes(const struct ps_csv_file *file, struct ps_csv_row *scratch,
                            struct ps_span text, struct ps_error *err)
{
    size_t filled_count = 0, blank_count = 0, fitting_count = 0, record_count = 0;
    for (struct ps_span rest = text; rest.size > 0;) {
        if (ps_csv_row_split(scratch, rest, true, err) < 0)
            return -1;
        struct ps_span line = {rest.data, scratch->size};
        rest = ps_string_from(rest, line.size);
        blank_count += line.size == 1;
        filled_count += line.size > 1;
        if (line.size == 1 || !ps_csv_row_fits(scratch))
            continue;
        fitting_count++;
        record_count += looks_like_record(file, scratch, line);
    }
    if (scratch->width == 1)
        return filled_count >= MANY_SINGLE_LINES && blank_count == 0 &&
               !ps_list_literal_may_be(ps_string_from(text, 1));
    return (record_count > 1 && 2 * record_count > filled_count) ||
           (fitting_count >= MANY_LINES && 10 * fitting_count >= 9 * filled_count);
}
