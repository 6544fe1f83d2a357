#include "embedding/sparse_gradient.h"

enum { KEYS_BLOCK_SIZE = 4096 };

void ps_sparse_gradient_clear(struct ps_sparse_gradient *sparse)
{
    sparse->keys.size = sparse->frequencies.size = sparse->gradient.size = 0;
}

void ps_sparse_gradient_free(struct ps_sparse_gradient *sparse)
{
    ps_buffer_free(&sparse->keys);
    ps_buffer_free(&sparse->frequencies);
    ps_buffer_free(&sparse->gradient);
}

struct ps_batch_rows ps_sparse_gradient_set(const struct ps_sparse_gradient *sparse)
{
    return (struct ps_batch_rows){.count = sparse->keys.size / sizeof(uint64_t),
                                  .keys = (const void *)sparse->keys.data,
                                  .frequencies = (const void *)sparse->frequencies.data,
                                  .gradient = (void *)sparse->gradient.data};
}

void ps_sparse_gradient_sum_clear(struct ps_sparse_gradient_sum *sum)
{
    ps_sparse_gradient_clear(&sum->total);
    ps_hash_map_clear(&sum->part);
    if (sum->pool.item_size == 0)
        sum->pool = ps_item_pool_of(0, KEYS_BLOCK_SIZE);
}

void ps_sparse_gradient_sum_free(struct ps_sparse_gradient_sum *sum)
{
    ps_sparse_gradient_free(&sum->total);
    ps_hash_map_free(&sum->part);
    ps_item_pool_free(&sum->pool);
}

static int add_key(struct ps_sparse_gradient_sum *sum, uint64_t key, size_t width,
                   struct ps_error *err)
{
    struct ps_sparse_gradient *sparse = &sum->total;
    ps_put_bytes_fast(&sparse->keys, &key, sizeof key);
    ps_put_bytes_fast(&sparse->frequencies, &(uint32_t){0}, sizeof(uint32_t));
    uint8_t *gradient = ps_buffer_extend(&sparse->gradient, width * sizeof(float));
    if (!gradient || sparse->keys.failed || sparse->frequencies.failed)
        return ps_fail(err, "out of memory");
    memset(gradient, 0, width * sizeof(float));
    return ps_hash_map_add(&sum->part, &sum->pool, key, err) ? 0 : -1;
}

PS_FOR_EACH_ISA static void add_row(float *restrict sum, const float *restrict term, float share,
                                    size_t width)
{
    for (size_t i = 0; i < width; i++)
        sum[i] += share * term[i];
}

uint32_t ps_sparse_gradient_sum_find(const struct ps_sparse_gradient_sum *sum, uint64_t key)
{
    return ps_hash_map_find(&sum->part, &sum->pool, key, ps_key_hash(key), true);
}

int ps_sparse_gradient_sum_add(struct ps_sparse_gradient_sum *sum, struct ps_batch_rows set,
                               size_t width, float share, struct ps_error *err)
{
    for (size_t i = 0; i < set.count; i++) {
        uint32_t number = ps_sparse_gradient_sum_find(sum, set.keys[i]);
        if (number == PS_KEY_NOT_FOUND) {
            number = sum->part.count;
            if (add_key(sum, set.keys[i], width, err) < 0)
                return -1;
        }
        uint32_t *frequencies = (uint32_t *)(void *)sum->total.frequencies.data + number;
        *frequencies += PS_MIN(set.frequencies ? set.frequencies[i] : 1, UINT32_MAX - *frequencies);
        add_row((float *)(void *)sum->total.gradient.data + number * width,
                set.gradient + i * width, share, width);
    }
    return 0;
}

void ps_row_set_add_squares(struct ps_exact_sum *sum, struct ps_batch_rows set, size_t width)
{
    for (size_t row = 0; row < set.count; row++) {
        double squares = 0;
        for (size_t i = row * width; i < (row + 1) * width; i++)
            squares += (double)set.gradient[i] * set.gradient[i];
        ps_exact_sum_add(sum, squares);
    }
}

void ps_row_set_scale(struct ps_batch_rows set, size_t width, float scale)
{
    for (size_t i = 0; scale != 1 && i < set.count * width; i++)
        set.gradient[i] *= scale;
}
