/* Matches the arrays of an imported file to a model's tensors and embedding tables by name, and
 * reports every array that is missing, unexpected or of the wrong shape at once. */
#pragma once

#include "convert/torch_layout.h"
#include "convert/weights.h"

struct ps_table_arrays {
    const struct ps_array *keys, *rows;
};

/* Indexed like the layout's tensors and tables. In a partial import, an unmatched entry is NULL. */
struct ps_weight_mapping {
    const struct ps_array **tensors;
    struct ps_table_arrays *tables;
};

/* The arrays have been through ps_arrays_rename. The mapping points into `arrays` and the arena. */
PS_MUST_CHECK int ps_weight_mapping_find(struct ps_weight_mapping *mapping, struct ps_arena *arena,
                                         const struct ps_arrays *arrays, const char *file_name,
                                         const struct ps_layout *layout,
                                         const struct ps_torch_shape *shapes,
                                         const struct ps_weights_import_config *config,
                                         struct ps_error *err);
