#include "import/detect/file_format.h"

#include "base/oom_detection.h"
#include "import/readers/csv/sample_rows.h"

#include <ctype.h>

#define TEXT_EXTENSIONS "csv tsv jsonl ndjson"

enum ps_import_format ps_detect_magic(struct ps_span head)
{
    for (enum ps_import_format format = 0; format < PS_IMPORT_FORMAT_COUNT; format++)
        if (ps_formats[format].has_magic && ps_formats[format].has_magic(head))
            return format;
    return PS_IMPORT_AUTO;
}

const char *ps_detect_unsupported(struct ps_span head)
{
    static const struct {
        const char *magic, *advice;
    } known[] = {
        {"\x5b\x2a\x4d\x18", "a shard or a checkpoint already; `ps-shard cat` copies shards"},
        {"ARROW1", "an Arrow file; export it as Parquet"},
        {"\x89HDF\r\n", "HDF5; save its arrays with numpy.savez"},
        {"SQLite format 3", "an SQLite database; export a table as CSV"},
        {"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"},
        {"\x0a\x23\xd7\xce", "MXNet's RecordIO, which is another format of that name"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(known); i++)
        if (ps_span_starts_with(head, known[i].magic, strlen(known[i].magic)))
            return known[i].advice;
    bool is_zip = PS_STARTS_WITH(head, "PK\3\4");
    if (is_zip && (memmem(head.data, head.size, "xl/workbook.", 12) ||
                   memmem(head.data, head.size, "xl/worksheets/", 14) ||
                   memmem(head.data, head.size, "mimetypeapplication/vnd.oasis", 29)))
        return "a spreadsheet's workbook; save the sheet as CSV";
    return NULL;
}

static bool is_text(struct ps_span head)
{
    size_t size = PS_MIN(head.size, 4096), control_count = 0;
    for (size_t i = 0; i < size; i++)
        control_count += head.data[i] < ' ' && !isspace(head.data[i]);
    return ps_charset_has_bom(head) || control_count <= (size + 16) / 32;
}

static bool expects_vowpal_wabbit(const struct ps_import *import, const struct ps_walk_entry *entry)
{
    const char *origin =
        import->like ? ps_settings_find(&import->like->import_options, PS_ORIGIN_FORMAT) : NULL;
    return ps_filename_has_extension(entry->base, "vw") || (origin && strcmp(origin, "vw") == 0);
}

static int detect_lines(const struct ps_import *import, struct ps_lines *lines,
                        const struct ps_walk_entry *entry)
{
    struct ps_error ignored;
    (void)!ps_stream_peek(&lines->text, SIZE_MAX, &ignored); /* the head may end anywhere */
    lines->text.has_ended = true;
    struct ps_span text = lines->text.ahead, line = {0};
    bool is_sure = entry->is_named || ps_filename_has_extension(entry->base, TEXT_EXTENSIONS);
    bool has_line = ps_lines_next(lines, &line, &ignored) > 0;
    bool is_last = lines->text.ahead.size == 0;
    if (has_line && line.data[0] == '{')
        return is_sure || is_last || line.data[line.size - 1] == '}' ? PS_IMPORT_JSONL : 0;
    if (has_line && line.data[0] == '[' &&
        (line.size == 1 || memchr(line.data, '{', PS_MIN(line.size, 3))))
        return is_sure ? PS_IMPORT_JSONL : 0;
    if (!import->separator && ps_movielens_has_rows(text, import->columns))
        return PS_IMPORT_MOVIELENS;
    if (!import->separator && !import->columns &&
        ps_vowpal_wabbit_has_examples(text, expects_vowpal_wabbit(import, entry)))
        return PS_IMPORT_VW;
    while (has_line && ps_libsvm_may_lack_pairs(line))
        has_line = ps_lines_next(lines, &line, &ignored) > 0;
    if (has_line && !import->columns && ps_libffm_has_triples(line))
        return PS_IMPORT_LIBFFM;
    if (has_line && !import->columns && ps_libsvm_has_pairs(line))
        return PS_IMPORT_LIBSVM;
    return is_sure || ps_csv_is_regular(text) ? PS_IMPORT_CSV : 0;
}

static int detect_text(const struct ps_import *import, const struct ps_walk_entry *entry)
{
    struct ps_stream head = {"", .ahead = entry->stream->ahead, .has_ended = true};
    struct ps_lines lines;
    struct ps_error ignored;
    if (!entry->is_named &&
        ps_filename_has_extension(entry->base, "md html htm xml names py sh js css yaml yml"))
        return 0;
    int kind = PS_IMPORT_CSV; /* whose reader will report an unknown encoding */
    if (ps_lines_open(&lines, &head, import->encoding, true, &ignored) == 0)
        kind = detect_lines(import, &lines, entry);
    ps_lines_close(&lines);
    return kind;
}

static int detect_kind(const struct ps_import *import, const struct ps_walk_entry *entry)
{
    struct ps_span head = entry->stream->ahead;
    int by_magic = (int)ps_detect_magic(head), cifar = ps_cifar_detect(entry->base, 0);
    if (by_magic)
        return by_magic;
    if (ps_filename_has_extension(entry->base, "parquet")) /* even if a failed job left it empty */
        return PS_IMPORT_PARQUET;
    if (cifar == PS_FILE_KIND_CLASS_NAMES)
        return cifar;
    if (cifar || ps_idx_declared_size(head) > 0)
        return PS_IMPORT_IDX;
    /* A file that is named like an image and is none is a bad record, and must not be ignored. */
    if (ps_filename_has_extension(entry->base, PS_IMAGE_EXTENSIONS))
        return PS_IMPORT_IMAGES;
    if (head.size == 0 || ps_detect_unsupported(head))
        return 0;
    /* UTF-16 without a byte-order mark looks binary. The reader then suggests --encoding. */
    if (import->encoding || is_text(head) ||
        ps_filename_has_extension(entry->base, TEXT_EXTENSIONS))
        return detect_text(import, entry);
    return PS_FILE_KIND_BINARY;
}

int ps_detect_file_kind(const struct ps_import *import, const struct ps_walk_entry *entry,
                        int *kind, struct ps_error *err)
{
    *kind = 0;
    for (int tries = 0; ps_out_of_memory_retry(&tries);)
        *kind = detect_kind(import, entry);
    return ps_out_of_memory_is_cause(err) ? -1 : 0;
}

bool ps_detect_is_table(const struct ps_walk_entry *entry, int kind)
{
    return kind == PS_IMPORT_CSV && (entry->is_named || ps_filename_is_data(entry->base));
}
