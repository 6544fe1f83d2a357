/* CIFAR binary has no header. A record is its label, or CIFAR-100's coarse and fine ones, and then
 * the red, green and blue planes. */
#include "exchange/import/source.h"

#include "base/text.h"
#include "format/chunk.h"

#include <string.h>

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

int ps_cifar_recognise(const struct ps_member *member)
{
    for (size_t i = 0; i < PS_COUNT_OF(labels); i++)
        if (strcmp(member->base, labels[i].names_file) == 0)
            return PS_MEMBER_CLASS_NAMES;
    /* The published names count for more than a size, so that a cut file is reported. */
    if (strstr(member->base, "_batch") && strstr(member->base, ".bin"))
        return PS_IMPORT_CIFAR10;
    for (int format = PS_IMPORT_CIFAR10; format <= PS_IMPORT_CIFAR100; format++)
        if (member->size > 0 && member->size % record_size((enum ps_import_format)format) == 0)
            return format;
    bool is_cifar100 =
        strcmp(member->base, "train.bin") == 0 || strcmp(member->base, "test.bin") == 0;
    return is_cifar100 ? PS_IMPORT_CIFAR100 : 0;
}

static int read_names(struct ps_source *source, const struct ps_member *member,
                      struct ps_field *field, struct ps_error *err)
{
    size_t class_count = field->class_count;
    uint8_t bytes[NAMES_SIZE_MAX];
    if (member->size > sizeof bytes)
        return ps_fail(err, "%s is over the limit of 64 KiB for class names", member->file.name);
    if (ps_file_read_at(&member->file, bytes, member->size, 0, err) < 0)
        return -1;
    char *text = ps_text_decode(&source->arena, (struct ps_span){bytes, member->size}, err);
    if (!text || ps_source_name_classes(source, field, text, "\n", err) < 0)
        return ps_fail_within(err, "%s", member->file.name);
    if (field->class_count != class_count)
        return ps_fail(err, "%s names %zu classes, where %zu are expected, one a line",
                       member->file.name, field->class_count, class_count);
    return 0;
}

static int add_label(struct ps_source *source, const struct label *label, struct ps_error *err)
{
    const char *choice = source->import->label ? source->import->label : "fine";
    bool is_chosen = !label->choice || strcmp(label->choice, choice) == 0;
    struct ps_field *field = &source->fields[source->schema.field_count++];
    *field = (struct ps_field){is_chosen ? "label" : label->spare_name, PS_FIELD_LABEL, PS_I32,
                               .class_count = label->class_count};
    for (size_t i = 0; i < source->members.count; i++)
        if (strcmp(source->members.items[i].base, label->names_file) == 0)
            return read_names(source, &source->members.items[i], field, err);
    return 0;
}

int ps_cifar_describe(struct ps_source *source, struct ps_error *err)
{
    size_t size = record_size(source->format);
    for (size_t i = 0; i < source->members.count; i++) {
        const struct ps_member *member = &source->members.items[i];
        if (member->kind != PS_MEMBER_CLASS_NAMES && (member->size == 0 || member->size % size))
            return ps_fail(err, "%s is truncated: record %ju has %ju of its %zu bytes",
                           member->file.name, (uintmax_t)(member->size / size),
                           (uintmax_t)(member->size % size), size);
    }
    source->fields[source->schema.field_count++] =
        (struct ps_field){"image", PS_FIELD_FEATURE, PS_U8, {3, {SIDE, SIDE, 3}}};
    for (size_t i = 0; i < PS_COUNT_OF(labels); i++)
        if (labels[i].format == source->format && add_label(source, &labels[i], err) < 0)
            return -1;
    if (ps_schema_find(&source->schema, "label") < 0)
        return ps_fail_usage(err, "--label: expected fine or coarse, not `%s`",
                             source->import->label);
    return 0;
}

static int copy_member(struct ps_source *source, const struct ps_member *member,
                       struct ps_shard_writer *writer, struct ps_error *err)
{
    size_t size = record_size(source->format), label_count = size - IMAGE_SIZE;
    uint8_t record[IMAGE_SIZE + 2], image[IMAGE_SIZE];
    int32_t numbers[2];
    const uint8_t *values[] = {image, (uint8_t *)&numbers[0], (uint8_t *)&numbers[1]};
    for (uint64_t r = 0; r < member->size / size; r++, source->record_count++) {
        if (ps_file_read_at(&member->file, record, size, r * size, err) < 0)
            return -1;
        for (size_t i = 0; i < label_count; i++) {
            numbers[i] = record[i];
            if (ps_label_check(&source->fields[1 + i], numbers[i], err) < 0)
                return ps_fail_within(err, "%s: record %ju", member->file.name, (uintmax_t)r);
        }
        ps_planes_join(image, record + label_count, PIXELS, 3);
        if (ps_shard_writer_add(writer, values, err) < 0)
            return -1;
    }
    return 0;
}

int ps_cifar_copy(struct ps_source *source, struct ps_shard_writer *writer, struct ps_error *err)
{
    for (size_t i = 0; i < source->members.count; i++)
        if (source->members.items[i].kind != PS_MEMBER_CLASS_NAMES &&
            copy_member(source, &source->members.items[i], writer, err) < 0)
            return -1;
    return 0;
}
