#include "embedding/table_internal.h"

#include <stdlib.h>

/* Each partition wastes half a block. */
enum { BLOCK_SIZE = 2048 };

/* Waking a thread pays from about this much work, in floats. Finding a key costs as much as
 * KEY_COST of them. */
enum { TASK_COST_MIN = 1 << 15, KEY_COST = 16 };

struct ps_embedding_table *ps_embedding_table_new(const struct ps_table_spec *spec,
                                                  const struct ps_table_config *config,
                                                  uint64_t seed, size_t server, size_t server_count,
                                                  struct ps_error *err)
{
    struct ps_embedding_table *t = ps_allocate(1, sizeof *t, err);
    if (!t)
        return NULL;
    *t = (struct ps_embedding_table){.spec = spec,
                                     .config = *config,
                                     .form = ps_row_layout_of(config, spec->width),
                                     .random_key = ps_random_key(seed, spec->name),
                                     .first_partition = ps_first_partition(server, server_count),
                                     .end_partition = ps_first_partition(server + 1, server_count)};
    t->current = ps_overlay_new(t->form, BLOCK_SIZE, err);
    if (!t->current) {
        free(t);
        return NULL;
    }
    t->current->total_step = PS_CURRENT_VERSION;
    t->current->state.decay = PS_NO_DECAY;
    return t;
}

void ps_embedding_table_free(struct ps_embedding_table *t)
{
    if (!t)
        return;
    for (struct ps_overlay *overlay = t->current, *older; overlay; overlay = older) {
        older = overlay->older;
        ps_overlay_free(overlay);
    }
    free(t->lru_items);
    free(t);
}

bool ps_embedding_table_owns(const struct ps_embedding_table *t, const uint64_t *keys, size_t count)
{
    size_t held_count = t->end_partition - t->first_partition;
    for (size_t i = 0; held_count < PS_PARTITION_COUNT && i < count; i++)
        if (ps_partition_of(ps_key_hash(keys[i])) - t->first_partition >= held_count)
            return false;
    return true;
}

size_t ps_table_group_task_count(struct ps_table_group group, size_t key_count)
{
    size_t key_cost = 0;
    for (size_t m = 0; m < group.count; m++)
        key_cost += KEY_COST + group.tables[m]->form.width;
    return PS_MAX(PS_MIN(key_count * key_cost / TASK_COST_MIN, group.threads.thread_count), 1);
}

/* ps_random_uniform, by way of 32 bits, which every instruction set converts in vectors. */
static inline float initial_value(uint64_t stream, size_t column, float spread)
{
    float uniform = (float)(int32_t)(ps_random_draw(stream, column) >> 40) * 0x1p-24F;
    return spread * (2 * uniform - 1) + 0;
}

PS_FOR_EACH_ISA void ps_write_initial_values(const struct ps_embedding_table *t,
                                             const uint64_t *keys, size_t count, float *const *rows)
{
    enum { RUN = 64, VECTOR_WIDTH = 8 };
    float spread = (float)t->spec->init_range;
    size_t width = t->form.width, whole_width = width - width % VECTOR_WIDTH;
    for (size_t first = 0; first < count; first += RUN) {
        size_t run = PS_MIN(count - first, RUN);
        uint64_t streams[RUN];
        for (size_t i = 0; i < run; i++)
            streams[i] = ps_random_draw(t->random_key, keys[first + i]);
        /* Whole vectors go along each row, and the remaining columns across the rows. */
        for (size_t i = 0; i < run; i++) {
            float *restrict row = rows[first + i];
            for (size_t column = 0; column < whole_width; column++)
                row[column] = initial_value(streams[i], column, spread);
        }
        for (size_t column = whole_width; column < width; column++) {
            float values[RUN];
            for (size_t i = 0; i < run; i++)
                values[i] = initial_value(streams[i], column, spread);
            for (size_t i = 0; i < run; i++)
                rows[first + i][column] = values[i];
        }
    }
}

void ps_embedding_table_set_epoch(struct ps_embedding_table *t, uint64_t epoch,
                                  uint64_t epoch_versions)
{
    t->epoch = epoch;
    t->epoch_versions = epoch_versions;
}

int ps_embedding_table_begin_step(struct ps_embedding_table *t, double rate, double rate_factor,
                                  uint64_t version, struct ps_error *err)
{
    uint64_t total_step = ps_total_step(t, version);
    if (total_step > PS_LAST_USED_MAX)
        return ps_fail(err,
                       "embedding tables are limited to %u steps, with those before a warm start; "
                       "--init-weights-only starts the count anew",
                       PS_LAST_USED_MAX);
    if (t->spec->is_frozen)
        return 0;
    t->step = (struct ps_table_step){.total_step = (uint32_t)total_step,
                                     .admits_all = t->config.admit_after <= 1 &&
                                                   t->current->pools[PS_CANDIDATE].taken_count == 0,
                                     .decay_before = t->current->state.decay,
                                     .update = ps_row_update_of(&t->config, t->form.width,
                                                                rate * rate_factor,
                                                                t->spec->prior_steps + version)};
    ps_decay_advance(&t->current->state.decay, 1 - rate * t->config.weight_decay);
    return 0;
}

int ps_embedding_table_end_step(struct ps_embedding_table *t, struct ps_error *err)
{
    return t->spec->is_frozen ? 0 : ps_embedding_table_evict(t, t->step.total_step, err);
}
