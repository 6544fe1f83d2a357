/* Imports with the schema of an existing shard (--like), so that test data and later days get the
 * same fields, types and class indices as the training data. Columns are matched by name. */
#pragma once

#include "import/sink/state.h"

PS_MUST_CHECK int ps_reference_check_options(const struct ps_import *options, struct ps_error *err);

/* The field whose first input column has exactly this name, or NULL. */
const struct ps_field *ps_reference_field_of(const struct ps_schema *like, const char *column);

/* Makes the schema at the first record, and maps the columns that are new since the last call. */
PS_MUST_CHECK int ps_reference_map_columns(struct ps_sink *sink);

/* Under --like, fails if the cell has the field's rank but another shape, as a channels-first image
 * would. */
PS_MUST_CHECK int ps_reference_check_axes(const struct ps_sink *sink, const struct ps_field *field,
                                          const struct ps_column *column,
                                          const struct ps_cell *cell);

/* Whether there is --like, and a first record has shown that no field needs the column. */
bool ps_reference_omits(const struct ps_sink *sink, const struct ps_column *column);

/* Whether the input has a column for a label or a target of the reference schema. */
bool ps_reference_finds_label(struct ps_sink *sink);

/* Fails if a field has found no column. */
PS_MUST_CHECK int ps_reference_check_mapped(const struct ps_sink *sink);
