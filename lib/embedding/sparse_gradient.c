#include "embedding/sparse_gradient.h"

enum { KEYS_CHUNK_SIZE = 4096 };

void ps_pile_clear(struct ps_pile *pile)
{
    pile->keys.size = pile->sightings.size = pile->gradient.size = 0;
}

void ps_pile_free(struct ps_pile *pile)
{
    ps_buffer_free(&pile->keys);
    ps_buffer_free(&pile->sightings);
    ps_buffer_free(&pile->gradient);
}

struct ps_row_set ps_pile_set(const struct ps_pile *pile)
{
    return (struct ps_row_set){pile->keys.size / sizeof(uint64_t), (const void *)pile->keys.data,
                               (const void *)pile->sightings.data, NULL,
                               (void *)pile->gradient.data};
}

void ps_pile_sum_clear(struct ps_pile_sum *sum)
{
    ps_pile_clear(&sum->pile);
    ps_shelf_clear(&sum->shelf);
    if (sum->chunks.record_size == 0)
        sum->chunks = ps_chunks_of(0, KEYS_CHUNK_SIZE);
}

void ps_pile_sum_free(struct ps_pile_sum *sum)
{
    ps_pile_free(&sum->pile);
    ps_shelf_free(&sum->shelf);
    ps_chunks_free(&sum->chunks);
}

static int add_key(struct ps_pile_sum *sum, uint64_t key, size_t width, struct ps_error *err)
{
    struct ps_pile *pile = &sum->pile;
    ps_put_short(&pile->keys, &key, sizeof key);
    ps_put_short(&pile->sightings, &(uint32_t){0}, sizeof(uint32_t));
    uint8_t *gradient = ps_buffer_extend(&pile->gradient, width * sizeof(float));
    if (!gradient || pile->keys.failed || pile->sightings.failed)
        return ps_fail(err, "out of memory");
    memset(gradient, 0, width * sizeof(float));
    return ps_shelf_add(&sum->shelf, &sum->chunks, key, err) ? 0 : -1;
}

PS_FOR_EACH_ISA static void add_row(float *restrict sum, const float *restrict term, float share,
                                    size_t width)
{
    for (size_t i = 0; i < width; i++)
        sum[i] += share * term[i];
}

uint32_t ps_pile_sum_find(const struct ps_pile_sum *sum, uint64_t key)
{
    return ps_shelf_find(&sum->shelf, &sum->chunks, key, ps_key_hash(key), true);
}

int ps_pile_sum_add(struct ps_pile_sum *sum, struct ps_row_set set, size_t width, float share,
                    struct ps_error *err)
{
    for (size_t i = 0; i < set.count; i++) {
        uint32_t number = ps_pile_sum_find(sum, set.keys[i]);
        if (number == PS_NOT_ON_SHELF) {
            number = sum->shelf.count;
            if (add_key(sum, set.keys[i], width, err) < 0)
                return -1;
        }
        uint32_t *sightings = (uint32_t *)(void *)sum->pile.sightings.data + number;
        *sightings += PS_MIN(set.sightings ? set.sightings[i] : 1, UINT32_MAX - *sightings);
        add_row((float *)(void *)sum->pile.gradient.data + number * width, set.gradient + i * width,
                share, width);
    }
    return 0;
}

void ps_row_set_add_squares(struct ps_exact *sum, struct ps_row_set set, size_t width)
{
    for (size_t row = 0; row < set.count; row++) {
        double squares = 0;
        for (size_t i = row * width; i < (row + 1) * width; i++)
            squares += (double)set.gradient[i] * set.gradient[i];
        ps_exact_add(sum, squares);
    }
}

void ps_row_set_scale(struct ps_row_set set, size_t width, float scale)
{
    for (size_t i = 0; scale != 1 && i < set.count * width; i++)
        set.gradient[i] *= scale;
}
