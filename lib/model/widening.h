/* Adding features in a warm start: where each saved weight goes in a model that reads other fields,
 * and which new weights start at 0 so that the model starts as the same function.
 *
 * The rows of new keys start at 0, so the weights that take them can be random. A new number is not
 * 0, so the weights that take it are. Either way both get a gradient. It points into an arena. */
#pragma once

#include "model/model.h"

#define PS_NO_PLACE SIZE_MAX

/* One of the job's tensors, as a matrix whose columns are its last axis. */
struct ps_widened_tensor {
    size_t *rows,
        *columns; /* by saved row and column: the job's, or PS_NO_PLACE; NULL if it is new */
    size_t saved_column_count, column_count;
    bool *is_row_zero; /* by row of the job's */
};

/* All zero if the inputs are the same. */
struct ps_widening {
    struct ps_widened_tensor *tensors; /* by tensor of the job */
    bool has_zero_rows[PS_TABLES_MAX]; /* by table of the job: its new rows must start at 0 */
};

/* Everything is borrowed. */
struct ps_widening_config {
    struct ps_model_source saved, job;
    const struct ps_schema *saved_schema, *job_schema;
    const struct ps_texts *excepted; /* tensors and tables that start anew */
    bool drops_inputs;               /* so saved tensors and tables may be left over */
};

/* Appends to `kept` the parameters that the job's model needs besides its own, so that a factor or
 * a default that comes from a count of fields keeps its value. Fails, naming the tensor, if saved
 * weights have no clear place. */
PS_MUST_CHECK int ps_widening_plan(struct ps_widening *widening, struct ps_settings *kept,
                                   struct ps_arena *arena, struct ps_widening_config config,
                                   struct ps_error *err);

/* Sets the weights to 0 that must start so. `weights` has the job's layout. */
void ps_widening_clear(const struct ps_widening *widening, const struct ps_layout *layout,
                       float *weights);

/* Copies `count` floats of a saved tensor, from its float `first` on, to their places in the job's
 * tensor, which starts at `out`. */
void ps_widened_tensor_copy(const struct ps_widened_tensor *tensor, float *out, const float *saved,
                            size_t first, size_t count);
