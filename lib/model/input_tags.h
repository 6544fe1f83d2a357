/* Names what a model reads, element by element: each number, and each slot of a lookup. Two builds
 * of a model give the same tag to the same input, whatever other fields they have. */
#pragma once

#include "model/model.h"

/* The number of tags of a value: one for each number or slot of an input, and else 0. */
size_t ps_input_tag_count(const struct ps_model *model, const struct ps_value *value);

/* A slot's tag depends on its table too. */
void ps_input_tags(const struct ps_model *model, const struct ps_value *value, uint64_t *tags);
