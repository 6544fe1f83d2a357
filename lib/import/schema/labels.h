/* Label encoding: finds the classes of a label column, and turns each label into a class index.
 *
 * Class names are sorted, so an index does not depend on the order of the records. Spellings of one
 * value, such as +1, 1.0 and 1, are one class. */
#pragma once

#include "import/sink/state.h"

/* Parses --map-label. */
PS_MUST_CHECK int ps_labels_parse_map(struct ps_sink *sink);

/* In the first pass, adds the column's current label to its distinct values. */
PS_MUST_CHECK int ps_labels_collect(struct ps_sink *sink, struct ps_column *column);

/* Whether the labels that a fork has collected are sure to keep a column's within their limits. */
bool ps_labels_may_merge(const struct ps_dictionary *labels, const struct ps_dictionary *more);

/* Gives the field its classes: those of --classes, of the format, or of the first pass. */
PS_MUST_CHECK int ps_labels_define_classes(struct ps_sink *sink, const struct ps_column *column,
                                           struct ps_field *field);

/* Appends the class index of the current label to the mapping's value. */
PS_MUST_CHECK int ps_labels_encode(struct ps_sink *sink, const struct ps_field *field,
                                   struct ps_field_mapping *mapping);
