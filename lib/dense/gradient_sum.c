#include "dense/gradient_sum.h"

PS_FOR_EACH_ISA static void set_weighted(float *restrict sum, const float *restrict values,
                                         float share, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] = share * values[i];
}

PS_FOR_EACH_ISA static void add_weighted(float *restrict sum, const float *restrict values,
                                         float share, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] += share * values[i];
}

PS_FOR_EACH_ISA static void multiply(float *sum, float factor, size_t count)
{
    for (size_t i = 0; factor != 1 && i < count; i++)
        sum[i] *= factor;
}

/* The two halves of a tree part at the highest bit in which its positions differ. */
static size_t left_count_of(const struct ps_weighted_gradient *addends, size_t addend_count)
{
    size_t bit = 1, count = 1;
    while (2 * bit <= (addends[0].position ^ addends[addend_count - 1].position))
        bit *= 2;
    while ((addends[count].position & bit) == 0)
        count++;
    return count;
}

static void sum_tree(const struct ps_weighted_gradient *addends, size_t addend_count, size_t first,
                     size_t count, float *out)
{
    if (addend_count == 1) {
        if (out != addends->gradient + first)
            set_weighted(out, addends->gradient + first, addends->share, count);
        return;
    }
    size_t left_count = left_count_of(addends, addend_count);
    const struct ps_weighted_gradient *right = addends + left_count;
    sum_tree(addends, left_count, first, count, out);
    if (addend_count - left_count == 1) {
        add_weighted(out, right->gradient + first, right->share, count);
        return;
    }
    float right_sum[PS_SUM_FLOATS_MAX];
    sum_tree(right, addend_count - left_count, first, count, right_sum);
    add_weighted(out, right_sum, 1, count);
}

void ps_gradient_sum_write(struct ps_gradient_sum sum, size_t first, size_t count, float *out)
{
    sum_tree(sum.addends, sum.addend_count, first, count, out);
    multiply(out, sum.factor, count);
}

const float *ps_gradient_sum_read(struct ps_gradient_sum sum, float scale, size_t first,
                                  size_t count, float *room)
{
    if (sum.addend_count == 1 && sum.addends->share == 1 && sum.factor == 1 && scale == 1)
        return sum.addends->gradient + first;
    ps_gradient_sum_write(sum, first, count, room);
    multiply(room, scale, count);
    return room;
}
