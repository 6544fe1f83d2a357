/* Imports with the schema of an existing shard (--like), so that test data and later days get the
 * same fields, types and class indices as the training data. Columns are matched by name. */
#pragma once

#include "import/sink/state.h"

/* Applies each --type FIELD=f64 to a copy of --like's schema, which then takes its place, and
 * removes that item from the options. */
PS_MUST_CHECK int ps_reference_allow_fractions(struct ps_import *options, struct ps_schema *copy,
                                               struct ps_arena *arena, struct ps_error *err);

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

/* Whether the input has a column for a label or a target of the reference schema. */
bool ps_reference_finds_label(struct ps_sink *sink);

/* After the last record: fails if a field that cannot be missing has found no column. Otherwise it
 * logs the columns that were not found, and those that were left out. */
PS_MUST_CHECK int ps_reference_finish(const struct ps_sink *sink);

/* For --keep-new, after the pass that collects statistics: gives the fields of --like and then the
 * new ones, in the sink's arena, as the schema that the last pass is like. */
PS_MUST_CHECK int ps_reference_add_new_columns(struct ps_sink *sink, struct ps_schema *extended);

/* Whether a CSV file may lack a column that an earlier one has. It warns if that leaves values
 * missing. */
bool ps_reference_allows_lacking(const struct ps_sink *sink, const struct ps_column *column,
                                 const char *file);
