/* The order in which a model's weights take the data's columns.
 *
 * A file of weights has no schema, so an import takes that order from other data. Where the export
 * has noted its own, the two can be compared. */
#pragma once

#include "model/model.h"

/* Gives the names of the model's inputs, and for a joined array those of its columns. They point
 * into the model. */
PS_MUST_CHECK int ps_input_order_list(struct ps_texts *names, struct ps_arena *arena,
                                      const struct ps_model *model, struct ps_error *err);

/* Fails if the model takes two of the exported names the other way round. */
PS_MUST_CHECK int ps_input_order_check(const struct ps_texts *exported, struct ps_arena *arena,
                                       const struct ps_model *model, struct ps_error *err);
