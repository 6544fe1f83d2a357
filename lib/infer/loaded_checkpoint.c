#include "infer/loaded_checkpoint.h"

#include <stdlib.h>

struct ps_loaded_checkpoint {
    float *block;
    size_t table_count;
    struct ps_frozen_table tables[];
};

static int load(struct ps_loaded_checkpoint *loaded, struct ps_checkpoint *checkpoint,
                struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    struct ps_entry_stream entries;
    loaded->table_count = m->layout.table_count;
    loaded->block = ps_allocate_aligned(m->layout.count * sizeof(float), err);
    if (!loaded->block || ps_checkpoint_read_weights(checkpoint, loaded->block, err) < 0 ||
        ps_checkpoint_rows(checkpoint, &entries, err) < 0)
        return -1;
    for (size_t t = 0; t < loaded->table_count; t++)
        if (ps_frozen_table_load(&loaded->tables[t], entries, t, m->tables[t].form, err) < 0)
            return -1;
    return 0;
}

struct ps_loaded_checkpoint *ps_loaded_checkpoint_new(struct ps_checkpoint *checkpoint,
                                                      struct ps_error *err)
{
    size_t table_count = ps_checkpoint_manifest(checkpoint)->layout.table_count;
    struct ps_loaded_checkpoint *loaded =
        ps_allocate(1, sizeof *loaded + table_count * sizeof *loaded->tables, err);
    if (loaded && load(loaded, checkpoint, err) == 0)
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
    free(loaded->block);
    free(loaded);
}

const float *ps_loaded_checkpoint_dense(const struct ps_loaded_checkpoint *loaded)
{
    return loaded->block;
}

const struct ps_frozen_table *ps_loaded_checkpoint_table(const struct ps_loaded_checkpoint *loaded,
                                                         size_t table)
{
    return &loaded->tables[table];
}

static int fetch_rows(void *context, struct ps_batch_rows *sets, struct ps_error *err)
{
    const struct ps_loaded_checkpoint *loaded = context;
    for (size_t t = 0; t < loaded->table_count; t++)
        ps_frozen_table_look_up(&loaded->tables[t], sets[t].keys, sets[t].count, sets[t].values,
                                sets[t].has_row);
    return 0;
}

struct ps_row_source ps_loaded_checkpoint_rows(struct ps_loaded_checkpoint *loaded)
{
    return (struct ps_row_source){loaded, fetch_rows};
}
