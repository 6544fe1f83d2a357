/* IDX is one big-endian array a file. An array of rank 1 holds the labels for one of higher rank;
 * several of each are paired in order. */
#include "exchange/import/source.h"

#include "format/chunk.h"

#include <stdlib.h>

struct array {
    const struct ps_member *member;
    enum ps_dtype dtype;
    struct ps_shape shape; /* of a record */
    uint64_t count;
    size_t header_size;
};

static bool parse_dtype(uint8_t code, enum ps_dtype *dtype)
{
    static const uint8_t codes[PS_DTYPE_COUNT] = {
        [PS_U8] = 0x08,  [PS_I8] = 0x09,  [PS_I16] = 0x0b,
        [PS_I32] = 0x0c, [PS_F32] = 0x0d, [PS_F64] = 0x0e,
    };
    for (*dtype = 0; *dtype < PS_DTYPE_COUNT; ++*dtype)
        if (codes[*dtype] == code)
            return true;
    return false;
}

static bool parse_header(const struct ps_start *start, struct array *array)
{
    const uint8_t *bytes = start->bytes;
    size_t rank = bytes[3];
    if (bytes[0] || bytes[1] || !parse_dtype(bytes[2], &array->dtype) || rank < 1 ||
        rank > PS_RANK_MAX)
        return false;
    array->header_size = 4 + 4 * rank;
    array->count = __builtin_bswap32((uint32_t)ps_load_integer(bytes + 4, 4));
    array->shape = (struct ps_shape){.rank = rank - 1};
    for (size_t i = 1; i < rank; i++)
        array->shape.sizes[i - 1] =
            __builtin_bswap32((uint32_t)ps_load_integer(bytes + 4 + 4 * i, 4));
    return true;
}

/* 0 if it is over the limit. */
static size_t record_size(const struct array *array)
{
    size_t size = ps_shape_count(&array->shape) * ps_dtype_size(array->dtype);
    return ps_shape_is_sound(&array->shape) && size <= PS_RECORD_SIZE_MAX - 4 ? size : 0;
}

static uint64_t file_size(const struct array *array)
{
    return array->header_size + array->count * record_size(array);
}

bool ps_idx_has_header(const struct ps_start *start)
{
    struct array array;
    return parse_header(start, &array);
}

bool ps_idx_is_whole(const struct ps_start *start, uint64_t size)
{
    struct array array;
    return parse_header(start, &array) && file_size(&array) == size;
}

static int open_array(struct array *array, const struct ps_member *member, struct ps_error *err)
{
    const char *name = member->file.name;
    struct ps_start start = {{0}};
    array->member = member;
    if (ps_file_read_at(&member->file, start.bytes, PS_MIN(member->size, sizeof start), 0, err) < 0)
        return -1;
    if (!parse_header(&start, array))
        return ps_fail(err, "%s does not start with an IDX header of rank 1 to %d", name,
                       PS_RANK_MAX);
    if (member->size < array->header_size)
        return ps_fail(err, "%s is truncated within its header", name);
    if (record_size(array) == 0)
        return ps_fail(err, "%s declares records of %s, which is empty or over the limit of 64 MiB",
                       name, ps_shape_text(&array->shape).text);
    if (file_size(array) != member->size)
        return ps_fail(err, "%s is %s: its header promises %ju bytes, and it has %ju", name,
                       member->size < file_size(array) ? "truncated" : "damaged",
                       (uintmax_t)file_size(array), (uintmax_t)member->size);
    if (array->shape.rank == 0 && array->dtype >= PS_F32)
        return ps_fail(err, "%s holds %s numbers, where labels must be whole", name,
                       ps_dtype_name(array->dtype));
    return 0;
}

/* Finds the next array of labels, or of inputs, from member *position on. Returns 1, 0 or -1. */
static int next_array(const struct ps_source *source, size_t *position, bool wants_labels,
                      struct array *array, struct ps_error *err)
{
    while (*position < source->members.count) {
        const struct ps_member *member = &source->members.items[(*position)++];
        if (member->kind != PS_IMPORT_IDX)
            continue;
        if (open_array(array, member, err) < 0)
            return -1;
        if ((array->shape.rank == 0) == wants_labels)
            return 1;
    }
    return 0;
}

/* Reads records in the machine's byte order. */
static int read_records(const struct array *array, uint64_t first, size_t count, uint8_t *out,
                        struct ps_error *err)
{
    size_t size = count * record_size(array), width = ps_dtype_size(array->dtype);
    if (ps_file_read_at(&array->member->file, out, size,
                        array->header_size + first * record_size(array), err) < 0)
        return -1;
    for (size_t at = 0; width > 1 && at < size; at += width)
        ps_store_integer(out + at,
                         __builtin_bswap64(ps_load_integer(out + at, width)) >> (64 - 8 * width),
                         width);
    return 0;
}

static int read_label(const struct array *labels, const struct ps_field *field, uint64_t record,
                      int32_t *label, struct ps_error *err)
{
    uint8_t bytes[4];
    if (read_records(labels, record, 1, bytes, err) < 0)
        return -1;
    *label = (int32_t)ps_dtype_read(labels->dtype, bytes, 0);
    if (ps_label_check(field, *label, err) < 0)
        return ps_fail_within(err, "%s: record %ju", labels->member->file.name, (uintmax_t)record);
    return 0;
}

static struct ps_field field_of(const struct array *inputs)
{
    struct ps_field field = {inputs->shape.rank > 1 ? "image" : "features", PS_FIELD_FEATURE,
                             inputs->dtype, inputs->shape};
    if (field.shape.rank == 2)
        field.shape.sizes[field.shape.rank++] = 1; /* a grey image */
    return field;
}

static int count_classes(const struct ps_source *source, struct ps_field *field,
                         struct ps_error *err)
{
    const struct ps_field widest = {"label", .class_count = PS_CLASSES_MAX};
    struct array labels;
    int found;
    for (size_t position = 0; (found = next_array(source, &position, true, &labels, err)) > 0;) {
        field->class_count = PS_MAX(field->class_count, 1);
        for (uint64_t r = 0; r < labels.count; r++) {
            int32_t label;
            if (read_label(&labels, &widest, r, &label, err) < 0)
                return -1;
            field->class_count = PS_MAX(field->class_count, (size_t)label + 1);
        }
    }
    return found;
}

/* Calls `take`, unless it is NULL, with each array of inputs and its labels, if there are any. */
static int visit_pairs(struct ps_source *source, struct ps_shard_writer *writer,
                       int (*take)(struct ps_source *, struct ps_shard_writer *,
                                   const struct array *, const struct array *, struct ps_error *),
                       struct ps_error *err)
{
    bool has_labels = source->schema.field_count > 1;
    for (size_t input_position = 0, label_position = 0;;) {
        struct array inputs, labels;
        int has_inputs = next_array(source, &input_position, false, &inputs, err);
        int is_labelled =
            has_inputs < 0 ? -1 : next_array(source, &label_position, true, &labels, err);
        if (is_labelled < 0 || (!has_inputs && !is_labelled))
            return is_labelled;
        if (!has_inputs)
            return ps_fail(err, "%s holds labels, but no file holds their images",
                           labels.member->file.name);
        const char *name = inputs.member->file.name;
        if (has_labels && !is_labelled)
            return ps_fail(err, "%s has no file of labels, where the other images do", name);
        if (is_labelled && labels.count != inputs.count)
            return ps_fail(err, "%s has %ju records, but %s has %ju labels", name,
                           (uintmax_t)inputs.count, labels.member->file.name,
                           (uintmax_t)labels.count);
        struct ps_field field = field_of(&inputs);
        if (!source->fields[0].name)
            source->fields[0] = field;
        if (ps_field_check_fit(&field, &source->fields[0], err) < 0)
            return ps_fail_within(err, "%s", name);
        if (take && take(source, writer, &inputs, is_labelled ? &labels : NULL, err) < 0)
            return -1;
    }
}

int ps_idx_describe(struct ps_source *source, struct ps_error *err)
{
    source->fields[1] = (struct ps_field){"label", PS_FIELD_LABEL, PS_I32};
    if (count_classes(source, &source->fields[1], err) < 0)
        return -1;
    source->schema.field_count = source->fields[1].class_count ? 2 : 1;
    return visit_pairs(source, NULL, NULL, err);
}

static int copy_pair(struct ps_source *source, struct ps_shard_writer *writer,
                     const struct array *inputs, const struct array *labels, struct ps_error *err)
{
    int32_t label = 0;
    uint8_t *record = ps_allocate(record_size(inputs), 1, err);
    const uint8_t *values[] = {record, (uint8_t *)&label};
    int result = record ? 0 : -1;
    for (uint64_t r = 0; result == 0 && r < inputs->count; r++, source->record_count++)
        if (read_records(inputs, r, 1, record, err) < 0 ||
            (labels && read_label(labels, &source->fields[1], r, &label, err) < 0) ||
            ps_shard_writer_add(writer, values, err) < 0)
            result = -1;
    free(record);
    return result;
}

int ps_idx_copy(struct ps_source *source, struct ps_shard_writer *writer, struct ps_error *err)
{
    return visit_pairs(source, writer, copy_pair, err);
}
