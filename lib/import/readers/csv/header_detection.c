#include "import/readers/csv/header_detection.h"

#include "base/canonical_id.h"

#include <ctype.h>

enum {
    NAME_SIZE_MAX = 80, /* a longer cell does not look like a name */
    WEAK_ROWS_MIN = 5,  /* a weak trait counts once so many rows share it */
    NOVELTY_MAX = 16,   /* a categorical column has a new value in at most one of so many rows */
};

static const char *text_of(struct ps_span cell)
{
    return (const char *)cell.data;
}

static bool rows_agree(const struct ps_csv_sample_row *a, const struct ps_csv_sample_row *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (strcmp(text_of(a->cells[i]), text_of(b->cells[i])) != 0)
            return false;
    return a->count == b->count;
}

const struct ps_span *ps_csv_data_evidence(const struct ps_csv_file *file,
                                           const struct ps_csv_sample_row *row)
{
    for (size_t i = 0; i < row->count; i++) {
        if (ps_number_is_valid(row->cells[i]) && !ps_string_is(row->cells[i], "inf"))
            return &row->cells[i];
        for (const struct ps_csv_sample_row *later = row + 1;
             row->cells[i].size && later < file->sample.end; later++)
            if (i < later->count && strcmp(text_of(row->cells[i]), text_of(later->cells[i])) == 0 &&
                !rows_agree(row, later))
                return &row->cells[i];
    }
    return NULL;
}

/* The cells of one column that have a value. */
struct column {
    struct ps_span cells[PS_CSV_SAMPLE_ROWS_MAX];
    size_t count, number_count;
};

static void gather(struct column *c, const struct ps_csv_file *file,
                   const struct ps_csv_sample_row *first, size_t column)
{
    c->count = c->number_count = 0;
    for (const struct ps_csv_sample_row *row = first; row < file->sample.end; row++) {
        bool may_be_comment = row->is_comment && (column == 0 || row->count != file->sample.width);
        bool repeats_header = first > file->sample.rows && rows_agree(first - 1, row);
        if (column >= row->count || may_be_comment || repeats_header ||
            ps_sink_is_missing(file->sink, row->cells[column], false))
            continue;
        c->cells[c->count++] = row->cells[column];
        c->number_count += ps_number_is_valid(row->cells[column]);
    }
}

bool ps_csv_column_is_numeric(const struct ps_csv_file *file, const struct ps_csv_sample_row *first,
                              size_t column)
{
    struct column c;
    gather(&c, file, first, column);
    return c.count > 0 && c.number_count == c.count;
}

/* A second header has a text above only numbers, and no number of its own. */
int ps_csv_check_data_start(const struct ps_csv_file *file, const struct ps_csv_sample_row *row)
{
    const struct ps_import *options = file->sink->import;
    if (row == file->sample.end || row->is_comment || options->data_line || options->like ||
        ps_csv_data_evidence(file, row))
        return 0;
    const struct ps_span *evidence = NULL;
    for (size_t i = 0; i < row->count; i++) {
        if (ps_number_is_valid(row->cells[i]))
            return 0;
        if (!evidence && !ps_sink_is_missing(file->sink, row->cells[i], false) &&
            ps_csv_column_is_numeric(file, row + 1, i))
            evidence = &row->cells[i];
    }
    if (!evidence)
        return 0;
    return ps_fail_usage(
        file->sink->err,
        "line %ju has `%s` above numbers, so it looks like a header or units; say where "
        "the data starts with --data-line, or where the header is with --header-line",
        (uintmax_t)row->line, ps_string_quote(*evidence).text);
}

/* Whether the options, or their defaults, expect a column of this name. */
static bool is_named_by_options(const struct ps_sink *sink, const char *name)
{
    const struct ps_import *options = sink->import;
    return strcasecmp("label", name) == 0 || ps_string_is_among(name, &sink->labels) ||
           ps_string_is_among(name, &sink->targets) || ps_string_is_among(name, &sink->fields) ||
           ps_string_is_among(name, &sink->drop) || ps_string_is_key(name, &options->rename) ||
           ps_string_is_key(name, &options->type);
}

/* Whether a name ends with a common word for a column: user, item_id, itemId, Country Code. */
static bool is_usual_name(struct ps_span name)
{
    static const char words[] =
        "address answer brand category city class code color colour comment completion country "
        "date description device email gender genre group hypothesis id ids input item items key "
        "kind label language message name note output product prompt query question region "
        "response review sentence sex source state status tag tags target text title type url "
        "user value word";
    size_t start = name.size;
    while (start > 0 && isalpha(name.data[start - 1])) {
        start--;
        if (start > 0 && isupper(name.data[start]) && islower(name.data[start - 1]))
            break;
    }
    if (start > 0 && name.data[start - 1] == ' ' && memchr(name.data, ' ', start - 1))
        return false; /* a sentence */
    return ps_string_is_one_of(ps_string_from(name, start), words);
}

static bool looks_like_name(struct ps_span cell)
{
    return cell.size == 0 ||
           (cell.size <= NAME_SIZE_MAX &&
            (isalpha(cell.data[0]) || cell.data[0] >= 0x80 || strchr("_#", cell.data[0])));
}

enum trait {
    HAS_DIGIT = 1 << 0,
    HAS_PUNCTUATION = 1 << 1,
    HAS_NON_ASCII = 1 << 2,
    HAS_CAPITAL = 1 << 3,
    HAS_SEVERAL_BYTES = 1 << 4,
    IS_BOOLEAN = 1 << 5,
    /* Weak traits, which a few records share by chance. */
    HAS_SPACE = 1 << 6,
    HAS_NO_LOWER_CASE = 1 << 7,
    HAS_USUAL_SIZE = 1 << 8,
    STRONG_TRAITS = HAS_SPACE - 1,
};

static unsigned traits_of(struct ps_span cell, size_t usual_size)
{
    unsigned traits = HAS_NO_LOWER_CASE;
    for (size_t i = 0; i < cell.size; i++) {
        uint8_t byte = cell.data[i];
        traits |= isdigit(byte) ? HAS_DIGIT : 0;
        traits |= ispunct(byte) && byte != '_' ? HAS_PUNCTUATION : 0;
        traits |= byte >= 0x80 ? HAS_NON_ASCII : 0;
        traits |= isupper(byte) ? HAS_CAPITAL : 0;
        traits |= byte == ' ' ? HAS_SPACE : 0;
        if (islower(byte))
            traits &= ~(unsigned)HAS_NO_LOWER_CASE;
    }
    traits |= cell.size > 1 ? HAS_SEVERAL_BYTES : 0;
    traits |= cell.size == usual_size ? HAS_USUAL_SIZE : 0;
    return traits | (ps_id_to_boolean(cell, &(bool){0}) ? IS_BOOLEAN : 0);
}

/* Whether all of the column has a trait that the name lacks. */
static bool differs_in_form(struct ps_span name, const struct column *c)
{
    unsigned shared = c->count < WEAK_ROWS_MIN ? STRONG_TRAITS : ~0U;
    for (size_t i = 0; i < c->count; i++)
        shared &= traits_of(c->cells[i], c->cells[0].size);
    return shared & ~traits_of(name, c->cells[0].size);
}

/* Whether a new value, which the name would be, is unlikely in the column. The share of values that
 * occur once is the Good-Turing estimate of that chance. */
static bool holds_categories(const struct column *c)
{
    size_t single_count = 0;
    for (size_t i = 0; i < c->count; i++) {
        size_t count = 0;
        for (size_t k = 0; k < c->count && count < 2; k++)
            count += strcmp(text_of(c->cells[i]), text_of(c->cells[k])) == 0;
        single_count += count == 1;
    }
    return c->count >= WEAK_ROWS_MIN && single_count * NOVELTY_MAX <= c->count;
}

static bool has_header_evidence(const struct ps_csv_file *file, const struct ps_csv_sample_row *row)
{
    bool are_names = true;
    for (size_t i = 0; i < row->count; i++) {
        if (is_named_by_options(file->sink, text_of(row->cells[i])))
            return true;
        are_names &= looks_like_name(row->cells[i]);
    }
    for (size_t i = 0; i < row->count; i++) {
        struct ps_span name = row->cells[i];
        struct column c;
        gather(&c, file, row + 1, i);
        if (ps_sink_is_missing(file->sink, name, false))
            continue;
        if (c.number_count > 0 && 2 * c.number_count >= c.count)
            return true;
        if (are_names && (is_usual_name(name) ||
                          (c.count > 0 && (differs_in_form(name, &c) || holds_categories(&c)))))
            return true;
    }
    return false;
}

/* A run of the byte counts once. */
static size_t count_byte(struct ps_span cell, uint8_t byte)
{
    size_t count = 0;
    for (size_t i = 0; i < cell.size; i++)
        count += cell.data[i] == byte && (i == 0 || cell.data[i - 1] != byte);
    return count;
}

static bool has_number_between_spaces(struct ps_span cell)
{
    while (cell.size > 0)
        if (ps_number_is_valid(ps_string_next_item(&cell, " ")))
            return true;
    return false;
}

/* In what seems to be one column, finds a byte that divides most rows alike. Returns 0 if none
 * does. */
static uint8_t find_other_separator(const struct ps_csv_file *file,
                                    const struct ps_csv_sample_row *row)
{
    struct ps_span name = row->cells[0];
    bool is_tried[UINT8_MAX + 1] = {0};
    for (size_t i = 1; i < name.size; i++) {
        uint8_t byte = name.data[i];
        if (is_tried[byte] || byte >= 0x80 || isalnum(byte) || strchr("_-./()", byte))
            continue;
        is_tried[byte] = true;
        size_t count = count_byte(name, byte);
        int votes = 0;
        for (const struct ps_csv_sample_row *later = row + 1; later < file->sample.end; later++) {
            if (later->error || later->is_comment)
                continue;
            struct ps_span cell = later->cells[0];
            /* Words with spaces between them are mostly one text. */
            size_t found = count_byte(cell, byte);
            bool is_alike =
                byte == ' ' ? found == count && has_number_between_spaces(cell) : found >= count;
            votes += is_alike ? 1 : -1;
        }
        if (votes > 0)
            return byte;
    }
    return 0;
}

static struct ps_span first_word(struct ps_span cell)
{
    return ps_string_next_item(&cell, " :");
}

/* Perhaps a label, a weight and a tag; then a bar before each namespace and its features. */
static bool is_vowpal_wabbit(const struct ps_csv_file *file, const struct ps_csv_sample_row *row)
{
    const struct ps_csv_sample_row *next = row + 1 < file->sample.end ? row + 1 : row;
    if (file->dialect.separator != '|' || row->count < 2 || next->count < 2 ||
        !strpbrk(text_of(row->cells[1]), " :") || !strpbrk(text_of(next->cells[1]), " :"))
        return false;
    struct ps_span space = first_word(row->cells[1]), next_space = first_word(next->cells[1]);
    bool shares_namespace = next != row && space.size == next_space.size &&
                            memcmp(space.data, next_space.data, space.size) == 0;
    return shares_namespace || row->cells[0].size + next->cells[0].size == 0 ||
           ps_number_is_valid(first_word(row->cells[0])) || ps_string_is(row->cells[0], "shared");
}

static int fail_separator(uint64_t line, const char *separator, struct ps_error *err)
{
    if (strcmp(separator, "::") == 0)
        return ps_fail_usage(err,
                             "line %ju seems to have the separator `::`; use --separator ::, or "
                             "--separator comma for a table of one column",
                             (uintmax_t)line);
    if (*separator == ' ')
        return ps_fail_usage(err,
                             "line %ju seems to have spaces between its cells; use --separator "
                             "space, or --separator comma for a table of one column",
                             (uintmax_t)line);
    return ps_fail_usage(err,
                         "line %ju seems to have the separator `%s`; make tabs of it, as with sed, "
                         "or use --separator comma for a table of one column",
                         (uintmax_t)line, separator);
}

static int check_separator(const struct ps_csv_file *file, const struct ps_csv_sample_row *row)
{
    uint8_t byte = file->sample.width == 1 ? find_other_separator(file, row) : 0;
    if (!byte)
        return 0;
    char separator[3] = {(char)byte};
    if (byte < ' ')
        memcpy(separator, (char[]){'^', (char)(byte + '@')}, 2);
    else if (strchr(text_of(row->cells[0]), byte)[1] == (char)byte)
        separator[1] = (char)byte;
    return fail_separator(row->line, separator, file->sink->err);
}

int ps_csv_check_header(const struct ps_csv_file *file, const struct ps_csv_sample_row *row)
{
    struct ps_error *err = file->sink->err;
    const struct ps_import *options = file->sink->import;
    bool is_guessed = !options->separator && options->format != PS_IMPORT_TSV;
    if (is_guessed && PS_STARTS_WITH(row->cells[0], "__label__"))
        return ps_fail_usage(
            err,
            "line %ju looks like fastText's text, which is not read; convert it to libsvm "
            "or JSON Lines, or name a table's --separator or its --columns",
            (uintmax_t)row->line);
    if (is_guessed && is_vowpal_wabbit(file, row))
        return ps_fail_usage(err,
                             "line %ju may be Vowpal Wabbit's text or a table; choose with "
                             "--format vw, or with --separator bar",
                             (uintmax_t)row->line);
    if (is_guessed && check_separator(file, row) < 0)
        return -1;
    const struct ps_span *evidence = ps_csv_data_evidence(file, row);
    /* Under --like and after a first file, unknown names are refused later. */
    bool is_known = options->like || file->sink->header.count > 0 || row + 1 == file->sample.end;
    if (!evidence && (is_known || has_header_evidence(file, row)))
        return 0;
    if (is_guessed && strstr(text_of(row->cells[0]), "::"))
        return fail_separator(row->line, "::", err);
    ps_error_set(err, PS_ERROR_USAGE, "line %ju ", (uintmax_t)row->line);
    if (evidence)
        ps_error_append(err, "has `%s`, so it looks like data and not a header",
                        ps_string_quote(*evidence).text);
    else
        ps_error_append(err, "looks like the rows below it, so it may be data and not a header");
    ps_error_append(err,
                    "; name the %zu columns with --columns, or give the header's line with "
                    "--header-line%s",
                    file->sample.width, file->sample.width == 1 ? ", or the --separator" : "");
    return -1;
}
