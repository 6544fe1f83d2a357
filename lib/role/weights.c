#include "role/weights.h"

#include <stdlib.h>

struct ps_weights {
    float *block;
};

struct ps_weights *ps_weights_load(struct ps_checkpoint *checkpoint, struct ps_error *err)
{
    const struct ps_layout *layout = &ps_checkpoint_manifest(checkpoint)->layout;
    struct ps_weights *w = ps_allocate(1, sizeof *w, err);
    if (w && (w->block = ps_allocate_block(layout->count * sizeof(float), err)) &&
        ps_checkpoint_read_weights(checkpoint, w->block, err) == 0)
        return w;
    ps_weights_free(w);
    return NULL;
}

void ps_weights_free(struct ps_weights *w)
{
    if (w)
        free(w->block);
    free(w);
}

const float *ps_weights_block(const struct ps_weights *w)
{
    return w->block;
}

struct ps_row_source ps_weights_rows(struct ps_weights *w)
{
    return (struct ps_row_source){w};
}
