/* The order in which a model's weights expect the data's columns.
 *
 * A weights file has no schema, so an import takes the order from the data given with --like. An
 * export records its own order, so that the import can refuse data that would permute the
 * inputs. */
#pragma once

#include "model/model.h"

/* Lists the names of the model's input fields; for a field that joins columns, the names of the
 * columns. The names point into the model. */
PS_MUST_CHECK int ps_column_order_list(struct ps_texts *names, struct ps_arena *arena,
                                       const struct ps_model *model, struct ps_error *err);

/* Fails if the model has two of the exported names in the opposite order. */
PS_MUST_CHECK int ps_column_order_check(const struct ps_texts *exported, struct ps_arena *arena,
                                        const struct ps_model *model, struct ps_error *err);
