/* The expression of a metric that a model defines itself. Private to this folder. */
#pragma once

#include "model/builder.h"

/* Reads up to a comma or the end of the line. The steps are in the model's arena. */
PS_MUST_CHECK int ps_builder_read_formula(struct ps_builder *b, const struct ps_output_spec *outlet,
                                          struct ps_formula *formula);
