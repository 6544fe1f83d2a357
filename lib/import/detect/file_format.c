#include "import/detect/file_format.h"

#include "base/out_of_memory.h"
#include "image/image_file.h"
#include "import/input/line_reader.h"
#include "import/parse/strings.h"
#include "import/readers/csv/sample_rows.h"

#include <ctype.h>

#define TEXT_EXTENSIONS "csv tsv jsonl ndjson"
#define IMAGE_EXTENSIONS "jpg jpeg jpe png gif bmp webp tif tiff heic avif ppm pgm"

enum ps_import_format ps_detect_magic(struct ps_span head)
{
    if (ps_tfrecord_has_header(head))
        return PS_IMPORT_TFRECORD;
    if (PS_STARTS_WITH(head, "\x93NUMPY"))
        return PS_IMPORT_NUMPY;
    if (PS_STARTS_WITH(head, "\x04\x03\x02\x01"))
        return PS_IMPORT_RECORDIO;
    return ps_image_kind(head) ? PS_IMPORT_IMAGES : PS_IMPORT_AUTO;
}

const char *ps_detect_unsupported(struct ps_span head)
{
    static const struct {
        const char *magic, *advice;
    } known[] = {
        {"\x5b\x2a\x4d\x18", "a shard or a checkpoint already; `ps-shard cat` copies shards"},
        {"PAR1\x15", "Parquet; export it as CSV or JSON Lines"},
        {"ARROW1", "an Arrow file; export it as CSV or JSON Lines"},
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
    return ps_decoder_finds_mark(head) || control_count <= (size + 16) / 32;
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
    if (has_line && line.data[0] == '{')
        return is_sure || line.data[line.size - 1] == '}' || lines->text.ahead.size == 0
                   ? PS_IMPORT_JSONL
                   : 0;
    if (has_line && line.data[0] == '[' &&
        (line.size == 1 || memchr(line.data, '{', PS_MIN(line.size, 3))))
        return is_sure ? PS_IMPORT_JSONL : 0;
    /* A line of libsvm may have only its label. */
    while (has_line && ps_number_parse_plain(line, &(struct ps_number){0}))
        has_line = ps_lines_next(lines, &line, &ignored) > 0;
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
    int kind = ps_lines_open(&lines, &head, import->encoding, true, &ignored) < 0
                   ? PS_IMPORT_CSV
                   : detect_lines(import, &lines, entry);
    ps_lines_close(&lines);
    return kind;
}

static int detect_kind(const struct ps_import *import, const struct ps_walk_entry *entry)
{
    struct ps_span head = entry->stream->ahead;
    int by_magic = (int)ps_detect_magic(head), cifar = ps_cifar_detect(entry->base, 0);
    if (by_magic)
        return by_magic;
    if (cifar == PS_FILE_KIND_CLASS_NAMES)
        return cifar;
    if (cifar || ps_idx_has_header(head))
        return PS_IMPORT_IDX;
    /* What is named like an image and is none, is a bad record and no stray file. */
    if (ps_filename_has_extension(entry->base, IMAGE_EXTENSIONS))
        return PS_IMPORT_IMAGES;
    if (head.size == 0 || ps_detect_unsupported(head))
        return 0;
    /* UTF-16 without its mark looks binary. The reader then names --encoding. */
    if (import->encoding || is_text(head) ||
        ps_filename_has_extension(entry->base, TEXT_EXTENSIONS))
        return detect_text(import, entry);
    return PS_FILE_KIND_BINARY;
}

int ps_detect_file_kind(const struct ps_import *import, const struct ps_walk_entry *entry,
                        int *kind, struct ps_error *err)
{
    *kind = 0;
    for (int tries = 0; ps_shortage_asks(&tries);)
        *kind = detect_kind(import, entry);
    return ps_shortage_is_cause(err) ? -1 : 0;
}

enum ps_import_split ps_detect_split_word(struct ps_span name, struct ps_span *word)
{
    static const struct {
        const char *word;
        enum ps_import_split split;
    } words[] = {
        {"train", PS_SPLIT_TRAIN},      {"training", PS_SPLIT_TRAIN}, {"trainset", PS_SPLIT_TRAIN},
        {"data_batch", PS_SPLIT_TRAIN}, {"val", PS_SPLIT_VALID},      {"valid", PS_SPLIT_VALID},
        {"validation", PS_SPLIT_VALID}, {"test", PS_SPLIT_TEST},      {"testing", PS_SPLIT_TEST},
        {"testset", PS_SPLIT_TEST},     {"t10k", PS_SPLIT_TEST}};
    for (size_t at = 0; at < name.size; at++) {
        const uint8_t *start = name.data + at;
        if (at > 0 && isalpha(start[-1]) && !(islower(start[-1]) && isupper(*start)))
            continue;
        for (size_t i = 0; i < PS_COUNT_OF(words); i++) {
            *word = (struct ps_span){start, strlen(words[i].word)};
            size_t end = at + word->size;
            if (end <= name.size && ps_string_is(*word, words[i].word) &&
                (end == name.size || !(islower(name.data[end]) ||
                                       (isupper(name.data[end]) && isupper(name.data[end - 1])))))
                return words[i].split;
        }
    }
    return PS_SPLIT_AUTO;
}

enum ps_import_split ps_detect_split(const char *path, enum ps_import_format format)
{
    size_t passed_over = format == PS_IMPORT_IMAGES ? 2 : format == PS_IMPORT_WEBDATASET;
    for (size_t end = strlen(path), part = 0;; part++) {
        const char *slash = memrchr(path, '/', end), *start = slash ? slash + 1 : path;
        struct ps_span name = {(const uint8_t *)start, (size_t)(path + end - start)}, word;
        enum ps_import_split split = ps_detect_split_word(name, &word);
        /* A folder named test with images in it is no class, but one named train may be. */
        if (split && (part >= passed_over ||
                      (part == 1 && split == PS_SPLIT_TEST && word.size == name.size)))
            return split;
        if (!slash)
            return PS_SPLIT_AUTO;
        end = (size_t)(slash - path);
    }
}

size_t ps_webdataset_key_size(const char *path)
{
    const char *base = ps_path_base(path);
    return (size_t)(base - path) + strcspn(base, ".");
}
