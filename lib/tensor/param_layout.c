#include "tensor/param_layout.h"

#include "base/random.h"

#include <math.h>

/* Slices start at multiples of this, and rounded sums never reach across one. */
enum { GRAIN = 64 };

int ps_layout_add(struct ps_layout *layout, struct ps_arena *arena, struct ps_tensor tensor,
                  struct ps_error *err)
{
    if (layout->tensor_count == PS_TENSORS_MAX)
        return ps_fail(err, "there are more than %d tensors, which is the limit", PS_TENSORS_MAX);
    if (!ps_shape_is_valid(&tensor.shape) ||
        ps_shape_count(&tensor.shape) > PS_WEIGHTS_MAX - layout->count)
        return ps_fail(err,
                       "%s, of shape %s, is over the limit of 2^34 weights a tensor or 2^38 in all",
                       tensor.name, ps_shape_to_text(&tensor.shape).text);
    tensor.offset = layout->count;
    if (PS_ARENA_APPEND(arena, layout->tensors, layout->tensor_count, tensor, err) < 0)
        return -1;
    layout->count += ps_shape_count(&tensor.shape);
    return 0;
}

int ps_layout_add_table(struct ps_layout *layout, struct ps_arena *arena,
                        struct ps_table_spec table, struct ps_error *err)
{
    if (layout->table_count == PS_TABLES_MAX)
        return ps_fail(err, "there are more than %d tables, which is the limit", PS_TABLES_MAX);
    if (table.width == 0 || table.width > PS_TABLE_WIDTH_MAX)
        return ps_fail(err, "a table's width must be from 1 to %d, not %zu", PS_TABLE_WIDTH_MAX,
                       table.width);
    if (ps_layout_find_table(layout, table.name))
        return ps_fail(err, "there is a table named %s already", table.name);
    return PS_ARENA_APPEND(arena, layout->tables, layout->table_count, table, err);
}

const struct ps_tensor *ps_layout_find(const struct ps_layout *layout, const char *name)
{
    for (size_t i = 0; i < layout->tensor_count; i++)
        if (strcmp(layout->tensors[i].name, name) == 0)
            return &layout->tensors[i];
    return NULL;
}

const struct ps_table_spec *ps_layout_find_table(const struct ps_layout *layout, const char *name)
{
    for (size_t i = 0; i < layout->table_count; i++)
        if (strcmp(layout->tables[i].name, name) == 0)
            return &layout->tables[i];
    return NULL;
}

bool ps_name_is_in_scope(const char *name, struct ps_span scope)
{
    return scope.size > 0 && strncmp(name, (const char *)scope.data, scope.size) == 0 &&
           (name[scope.size] == '\0' || name[scope.size] == '.' || name[scope.size - 1] == '.');
}

bool ps_name_is_in_any_scope(const char *name, const struct ps_texts *scopes)
{
    for (size_t i = 0; i < scopes->count; i++)
        if (ps_name_is_in_scope(name, ps_text_span(scopes->items[i])))
            return true;
    return false;
}

const struct ps_tensor *ps_layout_at(const struct ps_layout *layout, size_t offset)
{
    size_t low = 0, high = layout->tensor_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (layout->tensors[middle].offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return &layout->tensors[low];
}

int ps_layout_check_same(const struct ps_layout *found, const struct ps_layout *wanted,
                         struct ps_error *err)
{
    for (size_t i = 0; i < PS_MIN(found->tensor_count, wanted->tensor_count); i++) {
        const struct ps_tensor *a = &found->tensors[i], *b = &wanted->tensors[i];
        if (strcmp(a->name, b->name) != 0 || a->kind != b->kind ||
            !ps_shape_equal(&a->shape, &b->shape))
            return ps_fail(err, "it has %s %s where the model has %s %s", a->name,
                           ps_shape_to_text(&a->shape).text, b->name,
                           ps_shape_to_text(&b->shape).text);
    }
    if (found->tensor_count != wanted->tensor_count)
        return ps_fail(err, "it has %zu tensors where the model has %zu", found->tensor_count,
                       wanted->tensor_count);
    for (size_t i = 0; i < PS_MIN(found->table_count, wanted->table_count); i++) {
        const struct ps_table_spec *a = &found->tables[i], *b = &wanted->tables[i];
        if (strcmp(a->name, b->name) != 0 || a->width != b->width)
            return ps_fail(err, "it has table %s of width %zu where the model has %s of width %zu",
                           a->name, a->width, b->name, b->width);
    }
    if (found->table_count != wanted->table_count)
        return ps_fail(err, "it has %zu tables where the model has %zu", found->table_count,
                       wanted->table_count);
    return 0;
}

struct ps_slice ps_tensor_intersect(const struct ps_tensor *tensor, struct ps_slice slice)
{
    size_t end = tensor->offset + ps_shape_count(&tensor->shape);
    return (struct ps_slice){PS_MAX(tensor->offset, slice.first), PS_MIN(end, slice.end)};
}

struct ps_slice ps_slice_of_server(size_t count, size_t server, size_t server_count)
{
    size_t grains = ps_divide_up(count, GRAIN);
    size_t first = ps_divide_up(grains * server, server_count) * GRAIN;
    size_t end = ps_divide_up(grains * (server + 1), server_count) * GRAIN;
    return (struct ps_slice){PS_MIN(first, count), PS_MIN(end, count)};
}

void ps_layout_initialise(const struct ps_layout *layout, uint64_t seed, struct ps_slice slice,
                          float *out)
{
    for (size_t t = 0; t < layout->tensor_count; t++) {
        const struct ps_tensor *tensor = &layout->tensors[t];
        struct ps_slice part = ps_tensor_intersect(tensor, slice);
        uint64_t key = ps_random_key(seed, tensor->name);
        for (size_t i = part.first; i < part.end; i++) {
            double unit = ps_random_uniform(ps_random_draw(key, i - tensor->offset));
            out[i - slice.first] = (float)(tensor->init_mean + tensor->init_range * (2 * unit - 1));
        }
    }
}

/* The sum has a fixed number of lanes, so it runs in vectors and is the same in any width. */
static inline double sum_squares(const float *values, size_t count)
{
    enum { LANE_COUNT = 8 };
    double lanes[LANE_COUNT] = {0}, sum = 0;
    size_t at = 0;
    for (; at + LANE_COUNT <= count; at += LANE_COUNT)
#pragma omp simd
        for (size_t lane = 0; lane < LANE_COUNT; lane++)
            lanes[lane] += (double)values[at + lane] * values[at + lane];
    for (; at < count; at++)
        sum += (double)values[at] * values[at];
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        sum += lanes[lane];
    return sum;
}

PS_FOR_EACH_ISA void ps_slice_add_squares(struct ps_exact_sum *sum, struct ps_slice slice,
                                          const float *values)
{
    for (size_t at = slice.first, end; at < slice.end; at = end) {
        end = PS_MIN(slice.end, (at / GRAIN + 1) * GRAIN);
        ps_exact_sum_add(sum, sum_squares(values + (at - slice.first), end - at));
    }
}

float ps_clip_scale(const struct ps_exact_sum *squares, double limit)
{
    return (float)fmin(1, limit / (sqrt(ps_exact_sum_value(squares)) + 1e-6));
}

PS_FOR_EACH_ISA bool ps_floats_are_finite(const float *values, size_t count)
{
    /* Only an exponent of all ones carries into the sign. No early exit, so that it vectorises. */
    uint32_t carried = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        carried |= (bits & 0x7f800000) + 0x00800000;
    }
    return !(carried >> 31);
}

void ps_layout_put(struct ps_buffer *buffer, const struct ps_layout *layout)
{
    ps_put_u32(buffer, layout->tensor_count);
    for (size_t i = 0; i < layout->tensor_count; i++) {
        const struct ps_tensor *tensor = &layout->tensors[i];
        ps_put_text(buffer, tensor->name);
        ps_put_u8(buffer, tensor->kind);
        ps_put_u8(buffer, PS_F32);
        ps_shape_put(buffer, &tensor->shape);
        ps_put_f64(buffer, tensor->init_mean);
        ps_put_f64(buffer, tensor->init_range);
        ps_put_f64(buffer, tensor->momentum);
    }
}

void ps_layout_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_layout *layout)
{
    *layout = (struct ps_layout){0};
    struct ps_error ignored;
    for (uint32_t left = ps_get_u32(cursor); left > 0 && !cursor->failed; left--) {
        struct ps_tensor tensor = {.name = ps_get_text(cursor, arena)};
        tensor.kind = ps_get_u8(cursor);
        ps_cursor_require(cursor,
                          ps_get_u8(cursor) == PS_F32 && tensor.kind <= PS_TENSOR_STATISTIC);
        ps_shape_get(cursor, &tensor.shape);
        tensor.init_mean = ps_get_f64(cursor);
        tensor.init_range = ps_get_f64(cursor);
        tensor.momentum = ps_get_f64(cursor);
        ps_cursor_require(cursor, ps_layout_add(layout, arena, tensor, &ignored) == 0);
    }
    ps_cursor_require(cursor, layout->count > 0);
}

void ps_layout_put_tables(struct ps_buffer *buffer, const struct ps_layout *layout)
{
    ps_put_u32(buffer, layout->table_count);
    for (size_t i = 0; i < layout->table_count; i++) {
        ps_put_text(buffer, layout->tables[i].name);
        ps_put_u32(buffer, layout->tables[i].width);
        ps_put_f64(buffer, layout->tables[i].init_range);
        ps_put_u8(buffer, layout->tables[i].is_frozen);
    }
}

void ps_layout_get_tables(struct ps_cursor *cursor, struct ps_arena *arena,
                          struct ps_layout *layout)
{
    struct ps_error ignored;
    for (uint32_t left = ps_get_u32(cursor); left > 0 && !cursor->failed; left--) {
        struct ps_table_spec table = {.name = ps_get_text(cursor, arena)};
        table.width = ps_get_u32(cursor);
        table.init_range = ps_get_f64(cursor);
        table.is_frozen = ps_get_u8(cursor);
        ps_cursor_require(cursor, ps_layout_add_table(layout, arena, table, &ignored) == 0);
    }
}

void ps_layout_put_history(struct ps_buffer *buffer, const struct ps_layout *layout)
{
    for (size_t i = 0; i < layout->tensor_count; i++)
        ps_put_u64(buffer, layout->tensors[i].prior_steps);
    for (size_t i = 0; i < layout->table_count; i++) {
        ps_put_u64(buffer, layout->tables[i].prior_steps);
        ps_put_u64(buffer, layout->tables[i].prior_global_steps);
    }
}

/* The bound ensures that adding a global step cannot overflow. */
static uint64_t get_prior_count(struct ps_cursor *cursor)
{
    uint64_t count = ps_get_u64(cursor);
    ps_cursor_require(cursor, count <= INT64_MAX);
    return count;
}

void ps_layout_get_history(struct ps_cursor *cursor, struct ps_layout *layout)
{
    for (size_t i = 0; i < layout->tensor_count; i++)
        layout->tensors[i].prior_steps = get_prior_count(cursor);
    for (size_t i = 0; i < layout->table_count; i++) {
        layout->tables[i].prior_steps = get_prior_count(cursor);
        layout->tables[i].prior_global_steps = get_prior_count(cursor);
    }
}

void ps_layout_copy_history(struct ps_layout *to, const struct ps_layout *from)
{
    for (size_t i = 0; i < to->tensor_count; i++)
        to->tensors[i].prior_steps = from->tensors[i].prior_steps;
    for (size_t i = 0; i < to->table_count; i++) {
        to->tables[i].init_range = from->tables[i].init_range;
        to->tables[i].prior_steps = from->tables[i].prior_steps;
        to->tables[i].prior_global_steps = from->tables[i].prior_global_steps;
    }
}
