#include "embedding/sparse_gradient.h"

enum { KEYS_CHUNK_SIZE = 4096 };

void ps_sparse_gradient_clear(struct ps_sparse_gradient *pile)
{
    pile->keys.size = pile->frequencies.size = pile->gradient.size = 0;
}

void ps_sparse_gradient_free(struct ps_sparse_gradient *pile)
{
    ps_buffer_free(&pile->keys);
    ps_buffer_free(&pile->frequencies);
    ps_buffer_free(&pile->gradient);
}

struct ps_row_set ps_sparse_gradient_set(const struct ps_sparse_gradient *pile)
{
    return (struct ps_row_set){.count = pile->keys.size / sizeof(uint64_t),
                               .keys = (const void *)pile->keys.data,
                               .frequencies = (const void *)pile->frequencies.data,
                               .gradient = (void *)pile->gradient.data};
}

void ps_sparse_gradient_sum_clear(struct ps_sparse_gradient_sum *sum)
{
    ps_sparse_gradient_clear(&sum->pile);
    ps_hash_partition_clear(&sum->hash_partition);
    if (sum->chunks.record_size == 0)
        sum->chunks = ps_chunks_of(0, KEYS_CHUNK_SIZE);
}

void ps_sparse_gradient_sum_free(struct ps_sparse_gradient_sum *sum)
{
    ps_sparse_gradient_free(&sum->pile);
    ps_hash_partition_free(&sum->hash_partition);
    ps_chunks_free(&sum->chunks);
}

static int add_key(struct ps_sparse_gradient_sum *sum, uint64_t key, size_t width,
                   struct ps_error *err)
{
    struct ps_sparse_gradient *pile = &sum->pile;
    ps_put_short(&pile->keys, &key, sizeof key);
    ps_put_short(&pile->frequencies, &(uint32_t){0}, sizeof(uint32_t));
    uint8_t *gradient = ps_buffer_extend(&pile->gradient, width * sizeof(float));
    if (!gradient || pile->keys.failed || pile->frequencies.failed)
        return ps_fail(err, "out of memory");
    memset(gradient, 0, width * sizeof(float));
    return ps_hash_partition_add(&sum->hash_partition, &sum->chunks, key, err) ? 0 : -1;
}

PS_FOR_EACH_ISA static void add_row(float *restrict sum, const float *restrict term, float share,
                                    size_t width)
{
    for (size_t i = 0; i < width; i++)
        sum[i] += share * term[i];
}

uint32_t ps_sparse_gradient_sum_find(const struct ps_sparse_gradient_sum *sum, uint64_t key)
{
    return ps_hash_partition_find(&sum->hash_partition, &sum->chunks, key, ps_key_hash(key), true);
}

int ps_sparse_gradient_sum_add(struct ps_sparse_gradient_sum *sum, struct ps_row_set set,
                               size_t width, float share, struct ps_error *err)
{
    for (size_t i = 0; i < set.count; i++) {
        uint32_t number = ps_sparse_gradient_sum_find(sum, set.keys[i]);
        if (number == PS_NOT_ON_HASH_PARTITION) {
            number = sum->hash_partition.count;
            if (add_key(sum, set.keys[i], width, err) < 0)
                return -1;
        }
        uint32_t *frequencies = (uint32_t *)(void *)sum->pile.frequencies.data + number;
        *frequencies += PS_MIN(set.frequencies ? set.frequencies[i] : 1, UINT32_MAX - *frequencies);
        add_row((float *)(void *)sum->pile.gradient.data + number * width, set.gradient + i * width,
                share, width);
    }
    return 0;
}

void ps_row_set_add_squares(struct ps_exact_sum *sum, struct ps_row_set set, size_t width)
{
    for (size_t row = 0; row < set.count; row++) {
        double squares = 0;
        for (size_t i = row * width; i < (row + 1) * width; i++)
            squares += (double)set.gradient[i] * set.gradient[i];
        ps_exact_sum_add(sum, squares);
    }
}

void ps_row_set_scale(struct ps_row_set set, size_t width, float scale)
{
    for (size_t i = 0; scale != 1 && i < set.count * width; i++)
        set.gradient[i] *= scale;
}
