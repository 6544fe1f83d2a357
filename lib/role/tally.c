#include "role/tally.h"

int ps_tally_add(struct ps_metrics *metrics, const struct ps_model *model, enum ps_purpose purpose,
                 const struct ps_batch *batch, float *const *outputs, const float *losses,
                 struct ps_error *err)
{
    const struct ps_outlet *outlet = &model->outlets[0];
    ps_metrics_add(metrics, outputs[0], outlet->count, losses,
                   (const void *)batch->columns[outlet->label_field], batch->count);
    return 0;
}
