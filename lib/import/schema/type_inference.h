/* Infers a field's form, dtype and shape from the statistics of its column.
 *
 * The same values get the same type in every format and under every writer's spelling. Where a
 * guess could merge ids or lose values, inference fails and names the option that decides. */
#pragma once

#include "import/sink/state.h"

/* Chooses the column's decimal mark, if its tokens have needed one. */
PS_MUST_CHECK int ps_column_type_resolve_mark(const struct ps_sink *sink, struct ps_column *column);

/* Gives the field the form, dtype and shape that hold all values of the column. */
PS_MUST_CHECK int ps_column_type_infer(const struct ps_sink *sink, struct ps_column *column,
                                       struct ps_field *field);

/* As ps_column_type_infer, for a column whose type the user gives, so that tokens do not count. */
void ps_column_type_shape(const struct ps_sink *sink, const struct ps_column *column,
                          struct ps_field *field);

/* For a field whose type is known. Only a dtype that the user has named may round integers. */
enum ps_field_spelling ps_column_type_spelling(const struct ps_column *column,
                                               const struct ps_field *field, bool is_named);
