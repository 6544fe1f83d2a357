/* Checks that a model with new features starts as the function that it was without them.
 *
 * Tracing places the weights, but cannot know all that a model's text does with a new field, such
 * as taking another branch. So both models are run on the reference back end, with made-up records,
 * rows and weights. */
#pragma once

#include "model/widening.h"

/* The job's parameters include those that the widening keeps. No tensor may be excepted. */
PS_MUST_CHECK int ps_same_function_check(const struct ps_widening *widening,
                                         struct ps_widening_config models, struct ps_error *err);
