#include "import/readers/parquet/column_reader.h"

enum { ENTRIES_MAX = 1 << 26 }; /* in one read; a record holds no more items either */

#define DAMAGED_LEVELS "its levels are damaged"

void ps_parquet_column_start(struct ps_parquet_column_reader *reader, const struct ps_file *file,
                             const struct ps_parquet_leaf *leaf, struct ps_parquet_chunk chunk,
                             uint64_t row_count)
{
    reader->pages.file = file;
    reader->pages.leaf = reader->decoder.leaf = leaf;
    reader->pages.rest = chunk;
    reader->decoder.has_dictionary = false;
    reader->decoder.previous.size = 0;
    reader->row_count = row_count;
}

static struct ps_rle_decoder open_levels(struct ps_span bytes, unsigned level_max)
{
    unsigned width = level_max ? 32 - (unsigned)__builtin_clz(level_max) : 0;
    return (struct ps_rle_decoder){.in = {bytes}, .width = width};
}

static int retire(struct ps_buffer *buffer, struct ps_parquet_rows *rows, struct ps_error *err)
{
    if (!buffer->data)
        return 0;
    ps_put_bytes(&rows->retired, buffer, sizeof *buffer);
    if (ps_buffer_check(&rows->retired, err) < 0)
        return -1;
    *buffer = (struct ps_buffer){0};
    return 0;
}

static bool has_spans(const struct ps_parquet_column_reader *reader)
{
    return ps_parquet_item_size(reader->pages.leaf) == sizeof(struct ps_span);
}

/* A page that no span points into is overwritten by the next. */
static int end_page(struct ps_parquet_column_reader *reader, struct ps_parquet_rows *rows,
                    struct ps_error *err)
{
    bool is_referenced = has_spans(reader) && reader->decoder.encoding != PS_PARQUET_RLE_DICTIONARY;
    return is_referenced ? retire(&reader->pages.raw, rows, err) : 0;
}

/* Leaves entry_count 0 after a dictionary, and after a page that is skipped. */
static int start_page(struct ps_parquet_column_reader *reader, struct ps_parquet_codecs *codecs,
                      struct ps_parquet_rows *rows, struct ps_error *err)
{
    struct ps_parquet_page page;
    if (end_page(reader, rows, err) < 0 ||
        ps_parquet_pages_next(&reader->pages, codecs, &page, err) < 0)
        return -1;
    if (page.is_skipped)
        return 0;
    if (ps_parquet_decoder_start(&reader->decoder, &page, err) < 0)
        return -1;
    if (page.is_dictionary) {
        reader->dictionary_page = reader->pages.raw;
        reader->pages.raw = (struct ps_buffer){0};
        if (!has_spans(reader) || reader->decoder.strings.slots) /* the values have been copied */
            ps_buffer_free(&reader->dictionary_page);
        return 0;
    }
    reader->entry_count = page.value_count;
    reader->repetitions = open_levels(page.repetitions, reader->pages.leaf->list_depth);
    reader->definitions = open_levels(page.definitions, reader->pages.leaf->value_level);
    return 0;
}

static int find_entries(struct ps_parquet_column_reader *reader, struct ps_parquet_codecs *codecs,
                        struct ps_parquet_rows *rows, struct ps_error *err)
{
    while (reader->entry_count == 0)
        if (start_page(reader, codecs, rows, err) < 0)
            return -1;
    return 0;
}

/* Returns how many of the levels are level_max, or -1 if they are damaged. */
PS_FOR_EACH_ISA static int decode_levels(struct ps_rle_decoder *decoder, uint8_t *out, size_t count,
                                         uint8_t level_max)
{
    if (level_max == 0 || ps_rle_skip_run(decoder, level_max, count)) {
        memset(out, level_max, count);
        return (int)count;
    }
    uint32_t levels[PS_PARQUET_STEP_MAX], highest = 0;
    int max_count = 0;
    if (!ps_rle_decode(decoder, levels, count))
        return -1;
    for (size_t i = 0; i < count; i++) {
        out[i] = (uint8_t)levels[i];
        highest = PS_MAX(highest, levels[i]);
        max_count += levels[i] == level_max;
    }
    return highest <= level_max ? max_count : -1;
}

/* Reads the page's next entries, but for their repetition levels. */
static int read_entries(struct ps_parquet_column_reader *reader, size_t count,
                        struct ps_parquet_rows *rows, struct ps_error *err)
{
    if (rows->entry_count + count > ENTRIES_MAX)
        return ps_fail(err, "a few of its rows are over the limit of %d items", ENTRIES_MAX);
    uint8_t *levels = ps_buffer_extend(&rows->definitions, count);
    if (!levels)
        return ps_fail(err, "out of memory");
    int value_count =
        decode_levels(&reader->definitions, levels, count, reader->pages.leaf->value_level);
    if (value_count < 0)
        return ps_fail_damaged(err, DAMAGED_LEVELS);
    reader->entry_count -= count;
    rows->entry_count += count;
    return ps_parquet_decoder_read(&reader->decoder, &rows->values, (size_t)value_count, err);
}

static int read_flat_rows(struct ps_parquet_column_reader *reader, struct ps_parquet_codecs *codecs,
                          size_t row_count, struct ps_parquet_rows *rows, struct ps_error *err)
{
    while (rows->entry_count < row_count) {
        if (find_entries(reader, codecs, rows, err) < 0)
            return -1;
        size_t count = PS_MIN(row_count - rows->entry_count, reader->entry_count);
        if (read_entries(reader, PS_MIN(count, PS_PARQUET_STEP_MAX), rows, err) < 0)
            return -1;
    }
    return 0;
}

static bool has_ended(const struct ps_parquet_column_reader *reader)
{
    return reader->entry_count == 0 && reader->pages.rest.value_count == 0;
}

static int read_ahead(struct ps_parquet_column_reader *reader, struct ps_parquet_codecs *codecs,
                      struct ps_parquet_rows *rows, struct ps_error *err)
{
    if (find_entries(reader, codecs, rows, err) < 0)
        return -1;
    reader->ahead_start = 0;
    reader->ahead_end = PS_MIN(reader->entry_count, PS_PARQUET_STEP_MAX);
    if (decode_levels(&reader->repetitions, reader->ahead, reader->ahead_end,
                      reader->pages.leaf->list_depth) < 0)
        return ps_fail_damaged(err, DAMAGED_LEVELS);
    return 0;
}

/* An entry can add an item only to a list that the entry before it has given one. */
static bool are_levels_consistent(const struct ps_parquet_leaf *leaf,
                                  const struct ps_parquet_rows *rows)
{
    const uint8_t *repetitions = rows->repetitions.data, *definitions = rows->definitions.data;
    uint8_t levels_needed[1 + PS_RANK_MAX] = {0};
    memcpy(levels_needed + 1, leaf->item_levels, PS_RANK_MAX);
    bool are_consistent = repetitions[0] == 0;
    for (size_t i = 1; i < rows->entry_count; i++)
        are_consistent &=
            PS_MIN(definitions[i - 1], definitions[i]) >= levels_needed[repetitions[i]];
    return are_consistent;
}

/* A row begins at each repetition level of 0, and may go on in the next page. */
static int read_list_rows(struct ps_parquet_column_reader *reader, struct ps_parquet_codecs *codecs,
                          size_t row_count, struct ps_parquet_rows *rows, struct ps_error *err)
{
    size_t begun_count = 0;
    for (bool is_done = false; !is_done && !has_ended(reader);) {
        if (reader->ahead_start == reader->ahead_end && read_ahead(reader, codecs, rows, err) < 0)
            return -1;
        const uint8_t *levels = reader->ahead + reader->ahead_start;
        size_t count = 0, count_max = reader->ahead_end - reader->ahead_start;
        for (; count < count_max && (begun_count < row_count || levels[count] > 0); count++)
            begun_count += levels[count] == 0;
        is_done = count < count_max;
        reader->ahead_start += count;
        ps_put_bytes(&rows->repetitions, levels, count);
        if (ps_buffer_check(&rows->repetitions, err) < 0 ||
            read_entries(reader, count, rows, err) < 0)
            return -1;
    }
    bool is_valid = begun_count == row_count && are_levels_consistent(reader->pages.leaf, rows);
    return is_valid ? 0 : ps_fail_damaged(err, DAMAGED_LEVELS);
}

static void clear_rows(struct ps_parquet_rows *rows)
{
    rows->entry_count = rows->repetitions.size = rows->definitions.size = 0;
    ps_parquet_values_clear(&rows->values);
    for (size_t at = 0; at < rows->retired.size; at += sizeof(struct ps_buffer))
        ps_buffer_free((struct ps_buffer *)(rows->retired.data + at));
    rows->retired.size = 0;
}

static int end_chunk(struct ps_parquet_column_reader *reader, struct ps_parquet_rows *rows,
                     struct ps_error *err)
{
    reader->entry_count = reader->ahead_start = reader->ahead_end = 0;
    if (end_page(reader, rows, err) < 0 || retire(&reader->dictionary_page, rows, err) < 0)
        return -1;
    return retire(&reader->decoder.dictionary.items, rows, err);
}

int ps_parquet_column_read(struct ps_parquet_column_reader *reader,
                           struct ps_parquet_codecs *codecs, size_t row_count,
                           struct ps_parquet_rows *rows, struct ps_error *err)
{
    clear_rows(rows);
    int result = reader->pages.leaf->list_depth > 0
                     ? read_list_rows(reader, codecs, row_count, rows, err)
                     : read_flat_rows(reader, codecs, row_count, rows, err);
    reader->row_count -= row_count;
    if (result == 0 && reader->row_count == 0 && !has_ended(reader))
        result = ps_fail_damaged(err, "the column has more rows than its row group");
    if (result < 0)
        return ps_fail_prefix(err, "the page at byte %ju", (uintmax_t)reader->pages.offset);
    return reader->row_count == 0 ? end_chunk(reader, rows, err) : 0;
}

int ps_parquet_column_skip(struct ps_parquet_column_reader *reader, struct ps_parquet_rows *rows,
                           struct ps_error *err)
{
    clear_rows(rows);
    return end_chunk(reader, rows, err);
}

static bool is_page_plain(struct ps_parquet_column_reader *reader, struct ps_parquet_rows *rows)
{
    struct ps_error ignored;
    bool is_plain = true;
    while (is_plain && reader->entry_count > 0) {
        clear_rows(rows);
        is_plain = read_entries(reader, PS_MIN(reader->entry_count, PS_PARQUET_STEP_MAX), rows,
                                &ignored) == 0 &&
                   rows->values.are_plain;
    }
    return is_plain;
}

bool ps_parquet_chunk_is_plain(const struct ps_file *file, const struct ps_parquet_leaf *leaf,
                               struct ps_parquet_chunk chunk, struct ps_parquet_codecs *codecs)
{
    struct ps_parquet_column_reader reader = {.pages.skips_indices = true,
                                              .decoder.checks_strings = true};
    struct ps_parquet_rows rows = {0};
    struct ps_error ignored;
    ps_parquet_column_start(&reader, file, leaf, chunk, 0);
    bool is_plain = true;
    while (is_plain && !has_ended(&reader))
        is_plain = start_page(&reader, codecs, &rows, &ignored) == 0 &&
                   (!reader.decoder.has_dictionary || reader.decoder.dictionary.are_plain) &&
                   is_page_plain(&reader, &rows);
    ps_parquet_rows_free(&rows);
    ps_parquet_column_free(&reader);
    return is_plain;
}

void ps_parquet_column_free(struct ps_parquet_column_reader *reader)
{
    ps_buffer_free(&reader->pages.raw);
    ps_buffer_free(&reader->dictionary_page);
    ps_parquet_decoder_free(&reader->decoder);
}

void ps_parquet_rows_free(struct ps_parquet_rows *rows)
{
    clear_rows(rows);
    ps_buffer_free(&rows->repetitions);
    ps_buffer_free(&rows->definitions);
    ps_parquet_values_free(&rows->values);
    ps_buffer_free(&rows->retired);
}
