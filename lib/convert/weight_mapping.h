/* Which of a file's arrays gives each tensor and table of a model, and which do not fit. */
#pragma once

#include "convert/torch.h"
#include "convert/weights.h"

struct ps_table_arrays {
    const struct ps_array *keys, *rows;
};

/* Beside the layout's. With a partial import, what has no fitting array is NULL. */
struct ps_fitting {
    const struct ps_array **tensors;
    struct ps_table_arrays *tables;
};

PS_MUST_CHECK int ps_fitting_find(struct ps_fitting *fitting, struct ps_arena *arena,
                                  const struct ps_arrays *arrays, const char *file_name,
                                  const struct ps_layout *layout, const struct ps_torch_form *forms,
                                  const struct ps_weights_import *config, struct ps_error *err);
