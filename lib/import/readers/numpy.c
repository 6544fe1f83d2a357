/* Reads NumPy arrays. Each array, from a .npy file or within a .npz, is a column, and its first
 * axis counts the records. Arrays of the same name are concatenated. */
#include "import/detect/data_split.h"
#include "import/readers/npy_format.h"
#include "import/readers/reader.h"

enum { BLOCK_SIZE = 16 << 20 }; /* of all the arrays together */

struct array {
    const struct ps_seekable *input;
    struct ps_column *column;
    size_t occurrence; /* how many arrays of the same column come earlier */
    struct ps_npy npy;
    struct ps_shape shape; /* of a record */
    size_t element_count;
    struct ps_buffer block, row, values;
};

/* x_train and x_test are both x. */
static struct ps_span column_name(const struct ps_seekable *input, struct ps_buffer *name)
{
    struct ps_span base = ps_text_span(input->base), word;
    base.size -= ps_filename_has_extension(input->base, "npy") ? 4 : 0;
    name->size = 0;
    if (ps_data_split_of_name(base, &word)) {
        size_t start = (size_t)(word.data - base.data), end = start + word.size;
        if (start > 0 && strchr("_-. ", base.data[start - 1]))
            start--;
        else if (end < base.size && strchr("_-. ", base.data[end]))
            end++;
        ps_put_bytes(name, base.data, start);
        ps_put_bytes(name, base.data + end, base.size - end);
    } else if (!ps_string_is(base, "-") && !ps_number_parse_count(base, &(int64_t){0})) {
        return base;
    }
    return name->size > 0 ? ps_buffer_span(name) : ps_text_span("features");
}

static int open_array(struct ps_source *source, struct array *a)
{
    struct ps_error *err = source->sink.err;
    const struct ps_seekable *input = a->input;
    uint8_t head[PS_NPY_HEAD_SIZE];
    size_t size = PS_MIN(input->size, sizeof head);
    if (ps_file_read_at(&input->file, head, size, 0, err) < 0 ||
        ps_npy_parse(&a->npy, (struct ps_span){head, size}, input->size, err) < 0)
        return -1;
    a->column = ps_columns_get(&source->sink, column_name(input, &source->scratch));
    if (!a->column || ps_buffer_check(&source->scratch, err) < 0)
        return -1;
    const struct ps_shape *shape = &a->npy.shape;
    if (a->column->is_dropped)
        return 0;
    if (shape->rank == 0)
        return ps_fail(err, "it is a scalar, and has no axis of records; --drop leaves it out");
    a->shape.rank = shape->rank - 1;
    memcpy(a->shape.sizes, shape->sizes + 1, a->shape.rank * sizeof *shape->sizes);
    a->element_count = ps_shape_count(&a->shape);
    if (!ps_shape_is_valid(&a->shape) ||
        a->element_count * PS_MAX(a->npy.width, ps_dtype_size(a->npy.dtype)) > PS_RECORD_SIZE_MAX)
        return ps_fail(err, "its records of %s are empty, or over the limit of 64 MiB",
                       ps_shape_to_text(&a->shape).text);
    if (a->element_count == 1 &&
        (ps_column_matches(a->column, "y") || ps_column_matches(a->column, "labels")))
        ps_column_suggest_label(&source->sink, a->column);
    return 0;
}

/* In column-major order, the block has `count` values for each element in turn. */
static int read_block(struct array *a, uint64_t first, size_t count, struct ps_error *err)
{
    const struct ps_npy *npy = &a->npy;
    size_t run_count = npy->is_column_major ? a->element_count : 1;
    size_t step = a->element_count / run_count * npy->width, run_size = count * step;
    uint8_t *block = ps_pixels_reserve(&a->block, run_count * run_size, err);
    for (size_t i = 0; block && i < run_count; i++)
        if (ps_file_read_at(&a->input->file, block + i * run_size, run_size,
                            npy->header_size + (i * npy->shape.sizes[0] + first) * step, err) < 0)
            return -1;
    return block ? 0 : -1;
}

static const uint8_t *stored_row(struct array *a, size_t row, size_t count, struct ps_error *err)
{
    size_t width = a->npy.width;
    if (!a->npy.is_column_major)
        return a->block.data + row * a->element_count * width;
    uint8_t *out = ps_pixels_reserve(&a->row, a->element_count * width, err);
    for (size_t i = 0; out && i < a->element_count; i++) {
        size_t from = 0; /* the same indices, with the first varying fastest */
        for (size_t axis = a->shape.rank, rest = i; axis-- > 0; rest /= a->shape.sizes[axis])
            from = from * a->shape.sizes[axis] + rest % a->shape.sizes[axis];
        memcpy(out + i * width, a->block.data + (from * count + row) * width, width);
    }
    return out;
}

static int put_texts(struct ps_sink *sink, struct array *a, const uint8_t *stored)
{
    bool is_list = a->shape.rank > 0;
    a->values.size = 0;
    for (size_t i = 0; i < a->element_count; i++) {
        sink->name.size = 0;
        ps_npy_put_text(&a->npy, is_list ? &sink->name : &a->values, stored + i * a->npy.width);
        if (is_list)
            ps_put_span(&a->values, ps_buffer_span(&sink->name));
    }
    struct ps_span bytes = a->values.size ? ps_buffer_span(&a->values) : ps_text_span("");
    ps_sink_put(sink, a->column,
                ps_cell_of_bytes(is_list ? PS_CELL_STRINGS : PS_CELL_STRING, bytes));
    return ps_buffer_check(&a->values, sink->err);
}

static int put_row(struct ps_sink *sink, struct array *a, size_t row, size_t count)
{
    const uint8_t *stored = stored_row(a, row, count, sink->err);
    struct ps_cell cell;
    if (stored && a->npy.is_text)
        return put_texts(sink, a, stored);
    if (!stored || ps_npy_convert(&a->npy, stored, &a->shape, &a->values, &cell, sink->err) < 0)
        return -1;
    ps_sink_put(sink, a->column, cell);
    return 0;
}

static int read_together(struct ps_sink *sink, struct array **arrays, size_t array_count)
{
    uint64_t total = arrays[0]->npy.shape.sizes[0];
    size_t record_size = 0;
    for (size_t i = 0; i < array_count; i++) {
        record_size += arrays[i]->element_count * arrays[i]->npy.width;
        if (arrays[i]->npy.shape.sizes[0] != total)
            return ps_fail(sink->err,
                           "%s has %ju records, but %s has %zu; --drop leaves an array out",
                           arrays[0]->input->file.name, (uintmax_t)total,
                           arrays[i]->input->file.name, arrays[i]->npy.shape.sizes[0]);
    }
    if (record_size > PS_RECORD_SIZE_MAX)
        return ps_fail(sink->err, "a record of these arrays is over the limit of 64 MiB");
    size_t block_count = ps_divide_up(BLOCK_SIZE, PS_MAX(record_size, 16));
    for (uint64_t r = 0; r < total; r++) {
        size_t row = r % block_count, count = PS_MIN(block_count, total - (r - row));
        int result = 0;
        for (size_t i = 0; row == 0 && i < array_count; i++)
            if (read_block(arrays[i], r, count, sink->err) < 0)
                return -1;
        sink->place = (struct ps_place){arrays[0]->input->file.name, "record", r};
        for (size_t i = 0; result == 0 && i < array_count; i++)
            result = put_row(sink, arrays[i], row, count);
        if (ps_sink_end_record(sink, result) < 0)
            return -1;
    }
    return 0;
}

/* Reads the first array of each column side by side, then the second, and so on. */
static int read_groups(struct ps_source *source, struct array *arrays)
{
    struct array *chosen[PS_SEEKABLES_MAX];
    size_t first_count = 0;
    for (size_t occurrence = 0;; occurrence++) {
        size_t count = 0;
        for (size_t i = 0; i < source->files.count; i++)
            if (arrays[i].occurrence == occurrence && !arrays[i].column->is_dropped)
                chosen[count++] = &arrays[i];
        if (count == 0)
            return 0;
        first_count = occurrence ? first_count : count;
        if (count != first_count)
            return ps_fail(source->sink.err, "%s comes without some of the other arrays",
                           chosen[0]->input->file.name);
        int result = read_together(&source->sink, chosen, count);
        for (size_t i = 0; i < count; i++) {
            ps_buffer_free(&chosen[i]->block);
            ps_buffer_free(&chosen[i]->row);
            ps_buffer_free(&chosen[i]->values);
        }
        if (result < 0)
            return -1;
    }
}

int ps_numpy_read(struct ps_source *source)
{
    struct ps_arena *arena = &source->sink.arena;
    size_t count = source->files.count;
    struct array *arrays = ps_arena_allocate(arena, count, sizeof *arrays, source->sink.err);
    if (!arrays)
        return -1;
    for (size_t i = 0; i < count; i++) {
        arrays[i].input = &source->files.items[i];
        if (open_array(source, &arrays[i]) < 0)
            return ps_fail_prefix(source->sink.err, "%s", arrays[i].input->file.name);
        for (size_t k = 0; k < i; k++)
            arrays[i].occurrence += arrays[k].column == arrays[i].column;
    }
    return read_groups(source, arrays);
}
