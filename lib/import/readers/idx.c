/* Reads IDX, the format of MNIST: one big-endian array a file. An array of rank 1 holds the labels
 * for an array of higher rank, and several of each are paired in order. */
#include "import/readers/reader.h"

enum { HEADER_SIZE_MAX = 4 + 4 * PS_RANK_MAX };

struct array {
    const struct ps_seekable *input;
    enum ps_dtype dtype;
    struct ps_shape shape; /* of a record */
    uint64_t count;
    size_t header_size, record_size; /* record_size is 0 if empty or over the limit */
    uint64_t file_size;              /* as the header declares it */
};

static bool parse_header(struct ps_span head, struct array *array)
{
    static const uint8_t codes[PS_DTYPE_COUNT] = {
        [PS_U8] = 0x08,  [PS_I8] = 0x09,  [PS_I16] = 0x0b,
        [PS_I32] = 0x0c, [PS_F32] = 0x0d, [PS_F64] = 0x0e};
    uint8_t bytes[HEADER_SIZE_MAX] = {0};
    if (head.size > 0)
        memcpy(bytes, head.data, PS_MIN(head.size, sizeof bytes));
    size_t rank = bytes[3];
    const uint8_t *code = bytes[2] ? memchr(codes, bytes[2], sizeof codes) : NULL;
    if (bytes[0] || bytes[1] || !code || rank < 1 || rank > PS_RANK_MAX)
        return false;
    array->dtype = (enum ps_dtype)(code - codes);
    array->header_size = 4 + 4 * rank;
    ps_number_swap_bytes(bytes + 4, 4 * rank, 4);
    array->count = ps_load_integer(bytes + 4, 4);
    array->shape = (struct ps_shape){.rank = rank - 1};
    for (size_t i = 1; i < rank; i++)
        array->shape.sizes[i - 1] = ps_load_integer(bytes + 4 + 4 * i, 4);
    size_t size = ps_shape_count(&array->shape) * ps_dtype_size(array->dtype);
    bool fits = ps_shape_is_valid(&array->shape) && size <= PS_RECORD_SIZE_MAX - 4;
    array->record_size = fits ? size : 0;
    array->file_size = array->header_size + array->count * array->record_size;
    return true;
}

uint64_t ps_idx_declared_size(struct ps_span head)
{
    struct array array;
    return parse_header(head, &array) ? array.file_size : 0;
}

static int open_array(struct array *array, const struct ps_seekable *input, struct ps_error *err)
{
    const char *name = input->file.name;
    uint8_t start[HEADER_SIZE_MAX];
    struct ps_span head = {start, PS_MIN(input->size, sizeof start)};
    array->input = input;
    if (ps_file_read_at(&input->file, start, head.size, 0, err) < 0)
        return -1;
    if (!parse_header(head, array))
        return ps_fail(err, "%s does not start with an IDX header of rank 1 to %d", name,
                       PS_RANK_MAX);
    if (input->size < array->header_size)
        return ps_fail(err, "%s is truncated within its header", name);
    if (array->record_size == 0)
        return ps_fail(err, "%s declares records of %s, which is empty or over the limit of 64 MiB",
                       name, ps_shape_to_text(&array->shape).text);
    if (array->file_size != input->size)
        return ps_fail(err, "%s is %s: its header declares %ju bytes, and it has %ju", name,
                       input->size < array->file_size ? "truncated" : "damaged",
                       (uintmax_t)array->file_size, (uintmax_t)input->size);
    if (array->shape.rank == 0 && !ps_dtype_is_integer(array->dtype))
        return ps_fail(err, "%s holds %s numbers, where labels must be integers", name,
                       ps_dtype_name(array->dtype));
    return 0;
}

/* Finds the next array of labels, or of features, from file *position on. Returns 1, 0 or -1. */
static int next_array(const struct ps_source *source, size_t *position, bool wants_labels,
                      struct array *array)
{
    while (*position < source->files.count) {
        const struct ps_seekable *input = &source->files.items[(*position)++];
        if (input->kind != PS_IMPORT_IDX)
            continue;
        if (open_array(array, input, source->sink.err) < 0)
            return -1;
        if ((array->shape.rank == 0) == wants_labels)
            return 1;
    }
    return 0;
}

/* Gives the record in the machine's byte order. */
static int read_record(const struct array *array, uint64_t number, uint8_t *out,
                       struct ps_error *err)
{
    uint64_t offset = array->header_size + number * array->record_size;
    if (ps_file_read_at(&array->input->file, out, array->record_size, offset, err) < 0)
        return -1;
    ps_number_swap_bytes(out, array->record_size, ps_dtype_size(array->dtype));
    return 0;
}

static int read_pair(struct ps_source *source, const struct array *features,
                     const struct array *labels)
{
    struct ps_sink *sink = &source->sink;
    struct ps_shape shape = features->shape;
    if (shape.rank == 2)
        shape.sizes[shape.rank++] = 1; /* a grey image */
    const char *file_name = (labels ? labels : features)->input->file.name;
    const char *name = shape.rank > 1 ? "image" : "features";
    struct ps_column *column = ps_columns_get(sink, ps_text_span(name)), *label_column = NULL;
    if (column && labels)
        label_column = ps_columns_get(sink, ps_text_span("label"));
    uint8_t *record = ps_pixels_reserve(&source->scratch, features->record_size, sink->err);
    uint8_t label[4];
    if (!column || (labels && !label_column) || !record)
        return -1;
    if (labels)
        label_column->has_class_indices =
            sink->import->classes || ps_sink_option(sink, NULL, "labels");
    struct ps_cell cell =
        ps_cell_of_numbers(features->dtype, ps_buffer_span(&source->scratch), &shape);
    for (uint64_t r = 0; r < features->count; r++) {
        /* Type inference looks at the shape alone. */
        if (((r == 0 || !sink->is_inferring) && read_record(features, r, record, sink->err) < 0) ||
            (labels && read_record(labels, r, label, sink->err) < 0))
            return -1;
        sink->place = (struct ps_place){file_name, "record", r};
        ps_sink_put(sink, column, cell);
        if (labels) {
            struct ps_span bytes = {label, labels->record_size};
            ps_sink_put(sink, label_column, ps_cell_of_numbers(labels->dtype, bytes, NULL));
        }
        if (ps_sink_end_record(sink, 0) < 0)
            return -1;
    }
    return 0;
}

/* `labels` is NULL if the features have none. */
static int check_pair(const struct array *features, const struct array *labels,
                      const struct array *first, bool has_labels, struct ps_error *err)
{
    const char *name = features->input->file.name;
    if (has_labels && !labels)
        return ps_fail(err, "%s has no file of labels, where the other images do", name);
    if (labels && labels->count != features->count)
        return ps_fail(err, "%s has %ju records, but %s has %ju labels", name,
                       (uintmax_t)features->count, labels->input->file.name,
                       (uintmax_t)labels->count);
    if (features->dtype != first->dtype || !ps_shape_equal(&features->shape, &first->shape))
        return ps_fail(err, "%s holds %s %s, unlike %s", name, ps_dtype_name(features->dtype),
                       ps_shape_to_text(&features->shape).text, first->input->file.name);
    return 0;
}

int ps_idx_read(struct ps_source *source)
{
    struct array first = {0}, features, labels;
    bool has_labels = false;
    for (size_t feature_position = 0, label_position = 0;;) {
        int has_features = next_array(source, &feature_position, false, &features);
        if (has_features < 0)
            return -1;
        int is_labelled = next_array(source, &label_position, true, &labels);
        if (is_labelled < 0 || (!has_features && !is_labelled))
            return is_labelled;
        if (!has_features)
            return ps_fail(source->sink.err, "%s holds labels, but no file holds their images",
                           labels.input->file.name);
        first = first.input ? first : features;
        has_labels |= is_labelled;
        const struct array *paired = is_labelled ? &labels : NULL;
        if (check_pair(&features, paired, &first, has_labels, source->sink.err) < 0 ||
            read_pair(source, &features, paired) < 0)
            return -1;
    }
}
