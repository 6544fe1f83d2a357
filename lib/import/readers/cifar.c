/* Reads the binary version of CIFAR-10 and CIFAR-100, which has no header. A record is its label,
 * or CIFAR-100's coarse and fine labels, and then the red, green and blue planes. */
#include "base/text.h"
#include "data/chunk.h"
#include "import/readers/reader.h"

enum { SIDE = 32, PIXELS = SIDE * SIDE, IMAGE_SIZE = 3 * PIXELS, NAMES_SIZE_MAX = 1 << 16 };

/* In the order of a record's bytes. */
static const struct label {
    enum ps_import_format format;
    const char *choice, *spare_name, *names_file;
    size_t class_count;
} labels[] = {
    {PS_IMPORT_CIFAR10, NULL, NULL, "batches.meta.txt", 10},
    {PS_IMPORT_CIFAR100, "coarse", "coarse_label", "coarse_label_names.txt", 20},
    {PS_IMPORT_CIFAR100, "fine", "fine_label", "fine_label_names.txt", 100},
};

static size_t record_size(enum ps_import_format format)
{
    return IMAGE_SIZE + (format == PS_IMPORT_CIFAR100 ? 2 : 1);
}

int ps_cifar_detect(const char *base, uint64_t size)
{
    for (size_t i = 0; i < PS_COUNT_OF(labels); i++)
        if (strcmp(base, labels[i].names_file) == 0)
            return PS_FILE_KIND_CLASS_NAMES;
    /* The published names count for more than a size, so that a truncated file is reported. */
    if (strstr(base, "_batch") && strstr(base, ".bin"))
        return PS_IMPORT_CIFAR10;
    for (int format = PS_IMPORT_CIFAR10; format <= PS_IMPORT_CIFAR100; format++)
        if (size > 0 && size % record_size((enum ps_import_format)format) == 0)
            return format;
    bool is_cifar100 = strcmp(base, "train.bin") == 0 || strcmp(base, "test.bin") == 0;
    return is_cifar100 ? PS_IMPORT_CIFAR100 : 0;
}

static int read_names(struct ps_arena *arena, const struct ps_seekable *input,
                      struct ps_column *column, struct ps_error *err)
{
    uint8_t bytes[NAMES_SIZE_MAX];
    struct ps_texts names = {0};
    if (input->size > sizeof bytes)
        return ps_fail(err, "%s is over the limit of 64 KiB for class names", input->file.name);
    if (ps_file_read_at(&input->file, bytes, input->size, 0, err) < 0)
        return -1;
    char *text = ps_text_decode(arena, (struct ps_span){bytes, input->size}, err);
    if (!text || ps_string_split(&names, arena, text, "\n", err) < 0)
        return ps_fail_prefix(err, "%s", input->file.name);
    if (names.count != column->class_count)
        return ps_fail(err, "%s names %zu classes, where %zu are expected, one a line",
                       input->file.name, names.count, column->class_count);
    column->class_names = names.items;
    return 0;
}

static struct ps_column *add_label(struct ps_source *source, const struct label *label,
                                   const char *choice)
{
    struct ps_sink *sink = &source->sink;
    bool is_chosen = !label->choice || strcmp(label->choice, choice) == 0;
    struct ps_column *column =
        ps_columns_get(sink, ps_text_span(is_chosen ? "label" : label->spare_name));
    if (!column)
        return NULL;
    ps_column_suggest_label(sink, column);
    column->class_count = label->class_count;
    column->has_class_indices = true;
    column->is_second_label = !is_chosen;
    for (size_t i = 0; i < source->files.count; i++) {
        const struct ps_seekable *input = &source->files.items[i];
        if (strcmp(input->base, label->names_file) == 0)
            return read_names(&sink->arena, input, column, sink->err) < 0 ? NULL : column;
    }
    return column;
}

static int read_file(struct ps_source *source, const struct ps_seekable *input,
                     struct ps_column *const *columns)
{
    static const struct ps_shape shape = {3, {SIDE, SIDE, 3}};
    struct ps_sink *sink = &source->sink;
    size_t size = record_size(source->format), label_count = size - IMAGE_SIZE;
    uint8_t record[IMAGE_SIZE + 2], image[IMAGE_SIZE];
    struct ps_cell image_cell = {PS_CELL_NUMBERS, PS_U8, {image, IMAGE_SIZE}, .shape = &shape};
    if (input->size == 0 || input->size % size)
        return ps_fail(sink->err, "%s is truncated: record %ju has %ju of its %zu bytes",
                       input->file.name, (uintmax_t)(input->size / size),
                       (uintmax_t)(input->size % size), size);
    /* One record gives type inference all that it needs. */
    for (uint64_t r = 0; r < (sink->is_inferring ? 1 : input->size / size); r++) {
        if (ps_file_read_at(&input->file, record, size, r * size, sink->err) < 0)
            return -1;
        ps_bytes_unshuffle(image, record + label_count, PIXELS, 3);
        sink->place = (struct ps_place){input->file.name, "record", r};
        ps_sink_put(sink, columns[0], image_cell);
        for (size_t i = 0; i < label_count && columns[1 + i]; i++)
            ps_sink_put(sink, columns[1 + i],
                        (struct ps_cell){PS_CELL_NUMBERS, PS_U8, {record + i, 1}});
        if (ps_sink_end_record(sink, 0) < 0)
            return -1;
    }
    return 0;
}

int ps_cifar_read(struct ps_source *source)
{
    struct ps_sink *sink = &source->sink;
    const struct ps_texts *given = &source->import->label;
    const char *choice = given->count > 0 ? given->items[0] : "fine";
    if (source->format == PS_IMPORT_CIFAR100) {
        for (size_t i = 0; i < given->count; i++)
            if (strcmp(given->items[i], "fine") != 0 && strcmp(given->items[i], "coarse") != 0)
                return ps_fail_usage(sink->err, "--label: expected fine or coarse, not `%s`",
                                     given->items[i]);
        sink->labels.count = 0;
    }
    /* The image's column, and then each label's. */
    struct ps_column *columns[1 + PS_COUNT_OF(labels)] = {
        ps_columns_get(sink, ps_text_span("image"))};
    size_t count = 1;
    for (size_t i = 0; columns[count - 1] && i < PS_COUNT_OF(labels); i++)
        if (labels[i].format == source->format)
            columns[count++] = add_label(source, &labels[i], choice);
    if (!columns[count - 1])
        return -1;
    for (size_t i = 0; i < source->files.count; i++)
        if (source->files.items[i].kind != PS_FILE_KIND_CLASS_NAMES &&
            read_file(source, &source->files.items[i], columns) < 0)
            return -1;
    return 0;
}
