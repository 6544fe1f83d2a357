#include "import/readers/parquet/assembly.h"

#include "import/readers/parquet/logical_types.h"

#include <math.h>

struct assembly {
    struct ps_parquet_cells *cells;
    const struct ps_parquet_leaf *leaf;
    struct ps_cell cell; /* what the items share */
    size_t item_count;   /* with nulls */
    struct ps_error *err;

    /* For each depth, the lengths of its lists, or PS_MISSING_I64 for a null. All move on by rows.
     */
    const int64_t *lengths[PS_RANK_MAX];
    const uint8_t *items;
    struct ps_cell *outputs[PS_RANK_MAX];
    struct ps_shape *shapes;
    uint8_t *texts;
};

static size_t item_size_of(const struct ps_cell *cell)
{
    return cell->kind == PS_CELL_NUMBERS ? ps_dtype_size(cell->dtype) : sizeof(struct ps_span);
}

/* Works from the end, so that no value is overwritten before it has moved. */
static inline void spread(const struct assembly *a, uint8_t item_level, const void *missing,
                          size_t size)
{
    const struct ps_parquet_rows *rows = &a->cells->rows;
    const uint8_t *level = rows->definitions.data + rows->entry_count;
    uint8_t *items = rows->values.items.data, value_level = a->leaf->value_level;
    for (size_t to = a->item_count, from = rows->values.count; to > from;) {
        if (*--level < item_level)
            continue;
        from -= *level == value_level;
        memcpy(items + --to * size, *level == value_level ? items + from * size : missing, size);
    }
}

/* Puts a missing item among the values for each null. */
static int insert_nulls(struct assembly *a)
{
    struct ps_span empty = ps_vector_empty_span();
    struct ps_parquet_rows *rows = &a->cells->rows;
    uint8_t item_level = a->leaf->list_depth ? a->leaf->item_levels[a->leaf->list_depth - 1] : 0;
    size_t size = rows->values.dictionary.count ? sizeof(uint32_t) : item_size_of(&a->cell);
    size_t count = rows->entry_count;
    for (size_t i = 0; item_level > 0 && i < rows->entry_count; i++)
        count -= rows->definitions.data[i] < item_level;
    a->item_count = count;
    if (!ps_buffer_extend(&rows->values.items, (count - rows->values.count) * size))
        return ps_fail(a->err, "out of memory");
    if (rows->values.dictionary.count)
        spread(a, item_level, &(uint32_t){(uint32_t)rows->values.dictionary.count - 1},
               sizeof(uint32_t));
    else if (a->cell.kind != PS_CELL_NUMBERS)
        spread(a, item_level, &empty, sizeof empty);
    else if (a->cell.dtype == PS_I64)
        spread(a, item_level, &(int64_t){PS_MISSING_I64}, sizeof(int64_t));
    else if (a->cell.dtype == PS_F64)
        spread(a, item_level, &(double){NAN}, sizeof(double));
    else
        spread(a, item_level, &(float){NAN}, sizeof(float));
    a->items = rows->values.items.data;
    return 0;
}

static void *allocate(const struct assembly *a, size_t count, size_t size)
{
    return ps_parquet_values_allocate(&a->cells->rows.values, count * size, a->err);
}

/* An entry starts a list at each depth from its repetition level on, and adds an item to the list
 * around those. Both stop at the first list that is empty or null. */
static int measure_lists(struct assembly *a, size_t depth, size_t row_count)
{
    const struct ps_parquet_rows *rows = &a->cells->rows;
    const uint8_t *repetitions = rows->repetitions.data, *definitions = rows->definitions.data;
    uint8_t item_level = a->leaf->item_levels[depth];
    uint8_t outer_level = depth > 0 ? a->leaf->item_levels[depth - 1] : 0;
    int64_t *lengths = allocate(a, depth > 0 ? rows->entry_count : row_count, sizeof *lengths);
    if (!lengths)
        return -1;
    for (size_t i = 0, count = 0; i < rows->entry_count; i++) {
        if (repetitions[i] == depth + 1)
            lengths[count - 1]++;
        else if (repetitions[i] <= depth && definitions[i] >= outer_level)
            lengths[count++] =
                definitions[i] + 1 < item_level ? PS_MISSING_I64 : definitions[i] >= item_level;
    }
    a->lengths[depth] = lengths;
    return 0;
}

static int prepare_lists(struct assembly *a, size_t row_count)
{
    for (size_t depth = 0; depth < a->leaf->list_depth; depth++) {
        a->outputs[depth] = allocate(a, row_count, sizeof(struct ps_cell));
        if (!a->outputs[depth] || measure_lists(a, depth, row_count) < 0)
            return -1;
        a->cells->vectors[depth] =
            (struct ps_cell_vector){.layout = PS_VECTOR_CELLS, .items = a->outputs[depth]};
    }
    size_t text_size = 0;
    for (size_t i = 0; a->cell.kind != PS_CELL_NUMBERS && i < a->item_count; i++)
        text_size += sizeof(uint32_t) + ((const struct ps_span *)a->items)[i].size;
    a->texts = allocate(a, text_size, 1);
    a->shapes = allocate(a, row_count * a->leaf->list_depth, sizeof *a->shapes);
    return a->texts && a->shapes ? 0 : -1;
}

static const struct ps_shape *keep_shape(struct assembly *a, struct ps_shape shape)
{
    *a->shapes = shape;
    return a->shapes++;
}

/* Takes the next `count` items as a cell. */
static struct ps_cell take_items(struct assembly *a, size_t count, struct ps_shape shape)
{
    struct ps_cell cell = a->cell;
    cell.bytes = (struct ps_span){a->items, count * item_size_of(&cell)};
    a->items += cell.bytes.size;
    if (cell.kind != PS_CELL_STRING)
        cell.shape = keep_shape(a, shape);
    if (cell.kind == PS_CELL_NUMBERS)
        return cell;
    const struct ps_span *texts = (const struct ps_span *)cell.bytes.data;
    cell.kind = cell.kind == PS_CELL_STRING ? PS_CELL_STRINGS : PS_CELL_NUMERALS;
    cell.bytes.data = a->texts;
    for (size_t i = 0; i < count; i++) {
        a->texts = mempcpy(a->texts, &(uint32_t){(uint32_t)texts[i].size}, sizeof(uint32_t));
        a->texts = mempcpy(a->texts, texts[i].data, texts[i].size);
    }
    cell.bytes.size = (size_t)(a->texts - cell.bytes.data);
    return cell;
}

static void assemble_row(struct assembly *a, size_t row)
{
    /* A shard stores a null list as an empty one. */
    int64_t outer_length = PS_MAX(*a->lengths[0], 0);
    a->lengths[0]++;
    size_t count = (size_t)outer_length; /* of the lists at this depth, and in the end of items */
    struct ps_shape shape = {a->leaf->list_depth, {count}};
    bool is_array = a->cell.kind != PS_CELL_STRING && !a->cell.time;
    for (size_t depth = 1; depth < shape.rank; depth++) {
        const int64_t *lengths = a->lengths[depth];
        struct ps_span bytes = {(const uint8_t *)lengths, count * sizeof *lengths};
        a->outputs[depth][row] =
            ps_cell_of_numbers(PS_I64, bytes, keep_shape(a, (struct ps_shape){1, {count}}));
        a->lengths[depth] += count;
        size_t inner_count = 0;
        for (size_t i = 0; i < count; i++) {
            is_array &= lengths[i] == lengths[0] && lengths[i] > 0;
            inner_count += (size_t)PS_MAX(lengths[i], 0);
        }
        shape.sizes[depth] = count > 0 ? inner_count / count : 0;
        count = inner_count;
    }
    if (shape.rank > 1 && outer_length == 0) { /* which says nothing of the other rows' shape */
        a->outputs[0][row] = ps_cell_of_bytes(PS_CELL_STRINGS, ps_text_span(""));
        return;
    }
    a->cells->is_flattened |= shape.rank > 1 && !is_array;
    a->outputs[0][row] = take_items(a, count, is_array ? shape : (struct ps_shape){1, {count}});
}

int ps_parquet_assemble(struct ps_parquet_cells *cells, const struct ps_parquet_leaf *leaf,
                        size_t row_count, struct ps_error *err)
{
    struct assembly a = {.cells = cells, .leaf = leaf, .err = err};
    cells->is_flattened = false;
    if (ps_parquet_convert(leaf, &cells->rows.values, &cells->spare, &a.cell, err) < 0 ||
        insert_nulls(&a) < 0)
        return -1;
    if (leaf->list_depth == 0) {
        const struct ps_parquet_values *values = &cells->rows.values;
        cells->vectors[0] = (struct ps_cell_vector){
            .layout = a.cell.kind == PS_CELL_NUMBERS ? PS_VECTOR_NUMBERS : PS_VECTOR_SPANS,
            .cell = a.cell,
            .items = a.items,
            .dictionary = values->dictionary,
            .are_plain = values->are_plain};
        return 0;
    }
    if (prepare_lists(&a, row_count) < 0)
        return -1;
    for (size_t row = 0; row < row_count; row++)
        assemble_row(&a, row);
    return 0;
}

void ps_parquet_cells_free(struct ps_parquet_cells *cells)
{
    ps_parquet_rows_free(&cells->rows);
    ps_buffer_free(&cells->spare);
}
