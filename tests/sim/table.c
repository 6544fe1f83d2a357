#include "table.h"

enum { PARTITION_STEP = PS_PARTITION_COUNT / 8 };

static uint64_t key_at(size_t number)
{
    static uint64_t keys[SIM_KEYS];
    static size_t count;
    for (uint64_t key = 0; count < SIM_KEYS; key++) {
        if (ps_partition_of(ps_key_hash(key)) % PARTITION_STEP)
            continue;
        size_t at = count++;
        for (; at > 0 && ps_key_hash(keys[at - 1]) > ps_key_hash(key); at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
    return keys[number];
}

void sim_rows_choose(struct sim_rows *r, bool is_training, uint64_t batch)
{
    r->set = (struct ps_batch_rows){0, r->keys, r->frequencies, r->values, r->gradient};
    for (size_t i = 0; i < SIM_KEYS; i++) {
        size_t number = i * 7 % SIM_KEYS; /* not by server */
        uint64_t draw = ps_random_draw(batch, number) % 8;
        r->keys[r->set.count] = key_at(number);
        r->frequencies[r->set.count] = 1 + draw % 2;
        r->set.count += !is_training || draw < batch % 7;
    }
}

bool sim_table_take_page(struct sim_table *table, struct ps_span page, size_t row_size)
{
    for (struct ps_cursor cursor = {.rest = page}; cursor.rest.size > 0;) {
        struct ps_table_entry entry;
        ps_table_entry_get(&cursor, &entry, row_size);
        size_t number = 0;
        while (number < SIM_KEYS && key_at(number) != entry.key)
            number++;
        if (cursor.failed || number == SIM_KEYS || table->entries[number].stamp)
            return false;
        table->entries[number] = (struct sim_entry){entry.last_used, entry.frequency};
        if (entry.row)
            memcpy(table->entries[number].row, entry.row, row_size);
    }
    return true;
}

void sim_table_put_page(const struct sim_table *table, struct ps_buffer *page, size_t row_size,
                        size_t server, size_t server_count)
{
    for (size_t i = 0; i < SIM_KEYS; i++) {
        const struct sim_entry *e = &table->entries[i];
        if (e->stamp && ps_server_of(ps_key_hash(key_at(i)), server_count) == server)
            ps_table_entry_put(
                page, &(struct ps_table_entry){key_at(i), e->stamp, e->frequencies, e->row},
                row_size);
    }
}

bool sim_table_equals(const struct sim_table *a, const struct sim_table *b, bool with_stamps)
{
    for (size_t i = 0; i < SIM_KEYS; i++) {
        const struct sim_entry *x = &a->entries[i], *y = &b->entries[i];
        if ((with_stamps ? x->stamp != y->stamp : !x->stamp != !y->stamp) ||
            x->frequencies != y->frequencies || memcmp(x->row, y->row, sizeof x->row) != 0)
            return false;
    }
    return a->decay.fraction == b->decay.fraction && a->decay.halvings == b->decay.halvings;
}
