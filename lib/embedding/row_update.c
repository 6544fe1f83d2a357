/* Applies an optimizer to rows that lie anywhere in memory. table_config.h declares it. */
#include "embedding/row_copy.h"
#include "embedding/table_config.h"

/* A kernel's loop takes this many floats at a time, or a multiple, and the rest one by one. From
 * the second width on, that rest costs less than copying the row. */
enum { VECTOR_WIDTH = 8, PACKED_WIDTH_MAX = 48 };

/* Floats of each vector that are packed at once, which keeps all in the first-level cache. */
enum { PACKED_COUNT = 512 };

/* How many rows ahead their gradients are fetched. */
enum { AHEAD = 16 };

static void apply_in_place(const struct ps_row_update *u, float *const *rows,
                           const float *const *gradients, size_t count)
{
    size_t width = u->form.width;
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count) {
            __builtin_prefetch(gradients[i + AHEAD]);
            __builtin_prefetch(gradients[i + AHEAD] + width - 1);
        }
        float *second = u->form.state_count > 0 ? rows[i] + 2 * width : NULL;
        u->update.apply(&u->update, rows[i], rows[i] + width, second, gradients[i], width);
    }
}

/* Packs the rows side by side, so that the kernel takes them all as one. It is always inlined so
 * that `width` can be a constant. */
static inline __attribute__((always_inline)) void apply_packed(const struct ps_row_update *u,
                                                               size_t width, float *const *rows,
                                                               const float *const *gradients,
                                                               size_t count)
{
    _Alignas(PS_CACHE_LINE_SIZE) float gradient[PACKED_COUNT];
    _Alignas(PS_CACHE_LINE_SIZE) float vectors[1 + PS_STATE_VECTORS_MAX][PACKED_COUNT];
    size_t vector_count = 1 + u->form.state_count;
    for (size_t i = 0; i < count; i++)
        ps_row_copy(gradient + i * width, gradients[i], width);
    for (size_t v = 0; v < vector_count; v++)
        for (size_t i = 0; i < count; i++)
            ps_row_copy(vectors[v] + i * width, rows[i] + v * width, width);
    u->update.apply(&u->update, vectors[0], vectors[1], vectors[2], gradient, count * width);
    for (size_t v = 0; v < vector_count; v++)
        for (size_t i = 0; i < count; i++)
            ps_row_copy(rows[i] + v * width, vectors[v] + i * width, width);
}

void ps_row_update_apply(const struct ps_row_update *u, float *const *rows,
                         const float *const *gradients, size_t count)
{
    size_t width = u->form.width;
    if (!u->update.type->is_elementwise || width % VECTOR_WIDTH == 0 || width > PACKED_WIDTH_MAX) {
        apply_in_place(u, rows, gradients, count);
        return;
    }
    size_t run = PACKED_COUNT / width;
    for (size_t first = 0; first < count; first += run) {
        if (width == 1)
            apply_packed(u, 1, rows + first, gradients + first, PS_MIN(run, count - first));
        else
            apply_packed(u, width, rows + first, gradients + first, PS_MIN(run, count - first));
    }
}
