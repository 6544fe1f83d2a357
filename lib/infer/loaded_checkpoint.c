#include "infer/loaded_checkpoint.h"

#include <stdlib.h>

struct ps_loaded_checkpoint *ps_loaded_checkpoint_new(struct ps_checkpoint *checkpoint,
                                                      struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    struct ps_loaded_checkpoint *loaded =
        ps_allocate(1, sizeof *loaded + m->layout.table_count * sizeof *loaded->tables, err);
    if (!loaded)
        return NULL;
    struct ps_entry_stream entries;
    loaded->table_count = m->layout.table_count;
    loaded->dense = ps_allocate_aligned(m->layout.count * sizeof(float), err);
    int result = loaded->dense ? ps_checkpoint_read_weights(checkpoint, loaded->dense, err) : -1;
    if (result == 0)
        result = ps_checkpoint_rows(checkpoint, &entries, err);
    for (size_t t = 0; result == 0 && t < loaded->table_count; t++) {
        result = ps_frozen_table_load(&loaded->tables[t], entries, t, m->tables[t].form, err);
        for (size_t earlier = 0; result == 0 && earlier < t; earlier++)
            if (ps_frozen_table_share_keys(&loaded->tables[t], &loaded->tables[earlier]))
                break;
    }
    if (result == 0)
        return loaded;
    ps_loaded_checkpoint_free(loaded);
    return NULL;
}

void ps_loaded_checkpoint_free(struct ps_loaded_checkpoint *loaded)
{
    if (!loaded)
        return;
    for (size_t t = 0; t < loaded->table_count; t++)
        ps_frozen_table_free(&loaded->tables[t]);
    free(loaded->dense);
    free(loaded);
}

const float *ps_loaded_checkpoint_dense(const struct ps_loaded_checkpoint *loaded)
{
    return loaded->dense;
}

static int fetch_rows(void *context, struct ps_batch_rows *sets, struct ps_error *err)
{
    const struct ps_loaded_checkpoint *loaded = context;
    bool is_done[PS_TABLES_MAX] = {false};
    for (size_t first = 0; first < loaded->table_count; first++) {
        if (is_done[first])
            continue;
        struct ps_frozen_lookup lookups[PS_TABLES_MAX];
        size_t count = 0;
        for (size_t t = first; t < loaded->table_count; t++) {
            if (sets[t].keys != sets[first].keys || sets[t].count != sets[first].count ||
                loaded->tables[t].keys != loaded->tables[first].keys)
                continue;
            lookups[count++] =
                (struct ps_frozen_lookup){&loaded->tables[t], sets[t].values, sets[t].has_row};
            is_done[t] = true;
        }
        ps_frozen_tables_look_up(lookups, count, sets[first].keys, sets[first].count);
    }
    return 0;
}

struct ps_row_source ps_loaded_checkpoint_rows(struct ps_loaded_checkpoint *loaded)
{
    return (struct ps_row_source){loaded, fetch_rows};
}
