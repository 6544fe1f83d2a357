#include "infer/loaded_checkpoint.h"

#include "embedding/entry_convert.h"
#include "embedding/table.h"

#include <stdlib.h>

struct ps_weights {
    float *block;
    size_t table_count;
    struct {
        struct ps_table table;
        struct ps_rows *rows;
    } tables[];
};

static int fill(struct ps_rows *rows, struct ps_entry_converter *recast, size_t table,
                struct ps_error *err)
{
    int got = ps_entry_converter_begin(recast, table, err);
    for (struct ps_entry entry;
         got >= 0 && (got = ps_entry_converter_next(recast, &entry, err)) > 0;)
        got = ps_rows_load(rows, &entry, err);
    ps_entry_converter_free(recast);
    return got < 0 ? -1 : ps_rows_end_load(rows, err);
}

static int load_tables(struct ps_weights *w, struct ps_checkpoint *checkpoint, struct ps_error *err)
{
    static const struct ps_row_rules bare = {0};
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    struct ps_entry_stream entries;
    if (ps_checkpoint_rows(checkpoint, &entries, err) < 0)
        return -1;
    for (size_t t = 0; t < w->table_count; t++) {
        size_t width = m->layout.tables[t].width;
        struct ps_entry_converter recast = {entries, m->tables[t].form,
                                            ps_row_form_of(&bare, width)};
        w->tables[t].table = (struct ps_table){"", width};
        if (!(w->tables[t].rows = ps_rows_new(&w->tables[t].table, &bare, 0, 0, 1, err)) ||
            fill(w->tables[t].rows, &recast, t, err) < 0)
            return -1;
    }
    return 0;
}

struct ps_weights *ps_weights_load(struct ps_checkpoint *checkpoint, struct ps_error *err)
{
    const struct ps_layout *layout = &ps_checkpoint_manifest(checkpoint)->layout;
    struct ps_weights *w = ps_allocate(1, sizeof *w + layout->table_count * sizeof *w->tables, err);
    if (!w)
        return NULL;
    w->table_count = layout->table_count;
    if ((w->block = ps_allocate_block(layout->count * sizeof(float), err)) &&
        ps_checkpoint_read_weights(checkpoint, w->block, err) == 0 &&
        load_tables(w, checkpoint, err) == 0)
        return w;
    ps_weights_free(w);
    return NULL;
}

void ps_weights_free(struct ps_weights *w)
{
    if (!w)
        return;
    for (size_t t = 0; t < w->table_count; t++)
        ps_rows_free(w->tables[t].rows);
    free(w->block);
    free(w);
}

const float *ps_weights_block(const struct ps_weights *w)
{
    return w->block;
}

static int fetch(void *context, struct ps_row_set *sets, struct ps_error *err)
{
    const struct ps_weights *w = context;
    for (size_t t = 0; t < w->table_count; t++)
        ps_rows_look_up(w->tables[t].rows, PS_PRESENT, sets[t].keys, sets[t].count, sets[t].values,
                        sets[t].has_row);
    return 0;
}

struct ps_row_source ps_weights_rows(struct ps_weights *w)
{
    return (struct ps_row_source){w, fetch};
}
