#include "import/readers/movielens/table.h"

#include "import/readers/reader.h"

enum { SAMPLE_SIZE = 64 << 10, SAMPLE_ROWS = 32 };

static const uint8_t *find_separator(struct ps_span text)
{
    for (size_t i = 0; i + 1 < text.size; i++)
        if (text.data[i] == ':' && text.data[i + 1] == ':')
            return text.data + i;
    return NULL;
}

/* Returns the number of cells, and stores the first `capacity`. */
static size_t split(struct ps_span line, struct ps_span *cells, size_t capacity)
{
    for (size_t count = 0;; count++) {
        const uint8_t *end = line.data + line.size, *separator = find_separator(line);
        if (count < capacity)
            cells[count] = ps_string_between(line.data, separator ? separator : end);
        if (!separator)
            return count + 1;
        line = ps_string_between(separator + 2, end);
    }
}

static bool is_number(struct ps_span cell)
{
    return ps_number_parse_plain(ps_string_trim(cell), &(struct ps_number){0});
}

static bool is_id(struct ps_span cell)
{
    for (size_t i = 0; i < cell.size; i++)
        if (cell.data[i] < '0' || cell.data[i] > '9')
            return false;
    return cell.size > 0;
}

/* Removes and returns the first line that is neither blank nor a comment. */
static struct ps_span next_line(struct ps_span *text)
{
    while (text->size > 0) {
        struct ps_span line = ps_string_next_item(text, "\n");
        if (line.size > 0 && !ps_lines_is_comment(line))
            return line;
    }
    return *text;
}

bool ps_movielens_has_rows(struct ps_span text, const char *columns)
{
    struct ps_span line = next_line(&text), cells[2];
    size_t width = split(line, cells, PS_COUNT_OF(cells)), named_count = 1;
    for (const char *at = columns; at && *at; at++)
        named_count += *at == ',';
    if (width < 2 || (columns && named_count != width))
        return false;
    if (is_id(ps_string_trim(cells[0])) && (width > 2 || is_id(ps_string_trim(cells[1]))))
        return true;
    /* A CSV file may hold IPv6 addresses, or names of C++. */
    for (const char *other = ",;\t|"; *other; other++)
        if (memchr(line.data, *other, line.size))
            return false;
    return split(next_line(&text), NULL, 0) == width;
}

static ssize_t pull(void *context, uint8_t *out, size_t size, struct ps_error *err)
{
    struct ps_movielens_table *table = context;
    size = PS_MIN(size, table->input->size - table->offset);
    if (ps_file_read_at(&table->input->file, out, size, table->offset, err) < 0)
        return -1;
    table->offset += size;
    return (ssize_t)size;
}

/* MovieLens 1M is in Latin-1, and 10M in UTF-8. The first character beyond ASCII decides, so that a
 * UTF-8 file with a damaged byte is refused. */
static bool is_latin1(struct ps_span head)
{
    for (size_t i = 0; i < PS_MIN(head.size, SAMPLE_SIZE); i++) {
        if (head.data[i] < 0x80)
            continue;
        size_t end = i;
        while (end < head.size && head.data[end] >= 0x80)
            end++;
        return end < head.size && !ps_charset_has_bom(head) &&
               !ps_string_is_utf8((struct ps_span){head.data + i, end - i});
    }
    return false;
}

/* What the first rows hold. */
struct sample {
    size_t width, row_count;
    size_t number_counts[5]; /* of each of the first columns */
};

static struct sample take_sample(struct ps_span text)
{
    size_t widths[SAMPLE_ROWS], line_count = 0, best_count = 0;
    struct sample sample = {0};
    struct ps_span lines[SAMPLE_ROWS], cells[PS_COUNT_OF(sample.number_counts)];
    for (; line_count < SAMPLE_ROWS; line_count++) {
        lines[line_count] = next_line(&text);
        if (lines[line_count].size == 0)
            break;
        widths[line_count] = split(lines[line_count], NULL, 0);
    }
    for (size_t i = 0; i < line_count; i++) {
        size_t count = 0;
        for (size_t k = 0; k < line_count; k++)
            count += widths[k] == widths[i];
        sample.width = count > best_count ? widths[i] : sample.width;
        best_count = PS_MAX(best_count, count);
    }
    for (size_t i = 0; i < line_count; i++) {
        if (split(lines[i], cells, PS_COUNT_OF(cells)) != sample.width)
            continue;
        sample.row_count++;
        for (size_t k = 0; k < PS_MIN(sample.width, PS_COUNT_OF(cells)); k++)
            sample.number_counts[k] += is_number(cells[k]);
    }
    return sample;
}

/* A column's letter is n for numbers, t for texts, and ? for either. */
static const struct layout {
    enum ps_movielens_kind kind;
    const char *columns, *names;
} layouts[] = {
    {PS_MOVIELENS_RATINGS, "nnnn", "user_id movie_id rating timestamp"},
    {PS_MOVIELENS_RATINGS, "nnn", "user_id movie_id rating"},
    {PS_MOVIELENS_TAGS, "nntn", "user_id movie_id tag timestamp"},
    {PS_MOVIELENS_MOVIES, "ntt", "movie_id title genres"},
    {PS_MOVIELENS_USERS, "ntnn?", "user_id gender age occupation zip_code"},
};

static bool fits(const struct layout *layout, const struct sample *sample)
{
    if (strlen(layout->columns) != sample->width)
        return false;
    for (size_t i = 0; i < sample->width; i++) {
        bool has_numbers = 2 * sample->number_counts[i] >= sample->row_count;
        if (layout->columns[i] == (has_numbers ? 't' : 'n'))
            return false;
    }
    return true;
}

/* A header has no number, and stands above some. */
static bool starts_with_header(struct ps_span text, const struct sample *sample)
{
    struct ps_span cells[PS_MOVIELENS_WIDTH_MAX];
    if (split(next_line(&text), cells, PS_COUNT_OF(cells)) != sample->width)
        return false;
    for (size_t i = 0; i < sample->width; i++)
        if (is_number(cells[i]) || ps_string_trim(cells[i]).size == 0)
            return false;
    for (size_t i = 0; i < PS_COUNT_OF(sample->number_counts); i++)
        if (sample->number_counts[i] > 0 && 2 * sample->number_counts[i] >= sample->row_count)
            return true;
    return false;
}

static int take_header(struct ps_movielens_table *table, struct ps_error *err)
{
    struct ps_span line, cells[PS_MOVIELENS_WIDTH_MAX];
    if (ps_lines_next(&table->lines, &line, err) < 0)
        return -1;
    size_t count = split(line, cells, table->width);
    for (size_t i = 0; i < PS_MIN(count, table->width); i++) {
        struct ps_span cell = ps_string_trim(cells[i]);
        const char *name = ps_arena_copy(&table->arena, cell.data, cell.size, err);
        if (!name || ps_texts_add(&table->names, &table->arena, name, err) < 0)
            return -1;
    }
    return 0;
}

static int detect_layout(struct ps_movielens_table *table, struct ps_error *err)
{
    struct ps_stream *stream = &table->lines.text;
    if (ps_stream_peek(stream, SAMPLE_SIZE, err) < 0)
        return -1;
    struct ps_span text = {stream->ahead.data, PS_MIN(stream->ahead.size, SAMPLE_SIZE)};
    struct sample sample = take_sample(text);
    if (sample.width < 2 || sample.width > PS_MOVIELENS_WIDTH_MAX)
        return ps_fail(err, "%s does not start with rows of 2 to %d cells with `::` between them",
                       stream->name, PS_MOVIELENS_WIDTH_MAX);
    table->width = table->text_position = sample.width;
    table->has_header = starts_with_header(text, &sample);
    table->kind = PS_MOVIELENS_OTHER;
    for (const struct layout *layout = layouts; layout < layouts + PS_COUNT_OF(layouts); layout++) {
        if (!fits(layout, &sample))
            continue;
        table->kind = layout->kind;
        table->text_position = strcspn(layout->columns, "t");
        if (!table->has_header)
            return ps_string_split(&table->names, &table->arena, layout->names, " ", err);
        break;
    }
    return table->has_header ? take_header(table, err) : 0;
}

int ps_movielens_table_open(struct ps_movielens_table *table, const struct ps_seekable *input,
                            const struct ps_sink *sink)
{
    *table = (struct ps_movielens_table){
        .raw = {.name = input->file.name, .pull = pull, .context = table}, .input = input};
    if (ps_stream_peek(&table->raw, SAMPLE_SIZE + 1, sink->err) < 0)
        return -1;
    table->is_latin1 = !sink->import->encoding && is_latin1(table->raw.ahead);
    const char *encoding = table->is_latin1 ? "windows-1252" : sink->import->encoding;
    if (ps_lines_open(&table->lines, &table->raw, encoding, false, sink->err) < 0)
        return -1;
    return detect_layout(table, sink->err);
}

void ps_movielens_table_close(struct ps_movielens_table *table)
{
    ps_lines_close(&table->lines);
    ps_buffer_free(&table->raw.buffer);
    ps_arena_free(&table->arena);
}

int ps_movielens_table_split(const struct ps_movielens_table *table, struct ps_span line,
                             struct ps_span *cells, struct ps_error *err)
{
    size_t count = split(line, cells, table->width), text = table->text_position;
    if (count != table->width)
        return ps_fail(err, "it has %zu cells between `::`, where the first rows have %zu", count,
                       table->width);
    if (text + 1 < count && PS_STARTS_WITH(cells[text + 1], ":")) {
        cells[text].size++;
        cells[text + 1] = ps_string_from(cells[text + 1], 1);
    }
    for (size_t i = 0; i < count; i++)
        cells[i] = ps_string_trim(cells[i]);
    size_t id_count = table->kind <= PS_MOVIELENS_TAGS ? 2 : table->kind != PS_MOVIELENS_OTHER;
    for (size_t i = 0; i < id_count; i++)
        if (!is_id(cells[i]))
            return ps_fail(err, "the id `%s` is not an integer", ps_string_quote(cells[i]).text);
    return 0;
}
