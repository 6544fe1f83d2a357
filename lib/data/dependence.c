#include "data/dependence.h"

#include "base/memory.h"
#include "base/random.h"
#include "data/field_sample.h"
#include "metrics/radix_sort.h"

#include <stdlib.h>

enum { NUMBER_BITS = 16 };

/* Without the shuffle, a constant field would seem to predict the labels of a sorted file. */
int ps_record_order_init(struct ps_record_order *order, size_t count, struct ps_error *err)
{
    order->count = count;
    order->records = ps_allocate(2 * count, sizeof *order->records, err);
    if (!order->records)
        return -1;
    order->shuffled = order->records + count;
    ps_random_permute_range(ps_random_key(0, "ties"), count, 0, order->shuffled, count);
    return 0;
}

void ps_record_order_free(struct ps_record_order *order)
{
    free(order->records);
}

/* Each record is sorted as one word: a bit for a value that is present, the top 47 bits of the
 * key's place in their range, and the record's place among ties. */
void ps_record_order_sort(struct ps_record_order *order, const uint64_t *keys, size_t sorted_count)
{
    order->sorted_count = sorted_count;
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t i = 0; i < order->sorted_count; i++) {
        uint64_t key = keys[order->shuffled[i]];
        low = key == PS_SAMPLE_MISSING ? low : PS_MIN(low, key);
        high = PS_MAX(high, key);
    }
    int shift = high > low ? __builtin_clzll(high - low) : 0;
    for (size_t i = 0; i < order->sorted_count; i++) {
        uint64_t key = keys[order->shuffled[i]];
        uint64_t place =
            key == PS_SAMPLE_MISSING ? 0 : (uint64_t)1 << 63 | (key - low) << shift >> 1;
        order->records[i] = place >> NUMBER_BITS << NUMBER_BITS | i;
    }
    ps_radix_sort((uint8_t *)order->records, sorted_count, sizeof *order->records);
    for (size_t i = 0; i < order->sorted_count; i++)
        order->records[i] = order->shuffled[(uint16_t)order->records[i]];
}

int ps_ranked_label_init(struct ps_ranked_label *label, const uint64_t *keys, bool is_class,
                         struct ps_record_order *order, struct ps_error *err)
{
    size_t count = order->count;
    const uint64_t *records = order->records;
    *label = (struct ps_ranked_label){.is_class = is_class, .minority_count = count};
    label->ranks = ps_allocate(count, sizeof *label->ranks, err);
    if (!label->ranks)
        return -1;
    ps_record_order_sort(order, keys, count);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && keys[records[end]] == keys[records[start]])
            end++;
        double size = (double)(end - start), rank = ((double)(start + end) - (double)count) / 2;
        for (size_t i = start; i < end; i++)
            label->ranks[records[i]] = rank;
        label->chance_loss += size * (is_class ? 1 - size / (double)count : 2 * rank * rank);
        label->minority_count = PS_MIN(label->minority_count, count - (end - start));
    }
    return 0;
}

double ps_dependence_loss(const struct ps_ranked_label *label, const struct ps_record_order *order)
{
    double loss = 0;
    for (size_t i = 1; i < order->sorted_count; i++) {
        double difference = label->ranks[order->records[i]] - label->ranks[order->records[i - 1]];
        loss += label->is_class ? difference != 0 : difference * difference;
    }
    return loss / label->chance_loss;
}
