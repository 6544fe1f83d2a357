/* Our values as jansson's. */
#pragma once

#include "coordinator/coordinator.h"

#include <jansson.h>

/* Bytes that are no UTF-8, as a file's name may have, become U+FFFD. */
json_t *ps_json_text(const char *text);

/* null unless it is finite. */
json_t *ps_json_real(double number);
json_t *ps_json_count(uint64_t count);

/* Gives the object "unknown_keys", with each field's share, unless the model has no table. */
void ps_json_add_unknown_keys(json_t *object, const struct ps_unknown_keys *keys);

/* "version", "records", "loss", "accuracy" if there is one, each meter, and the unknown keys. */
json_t *ps_json_score(uint64_t version, const struct ps_metrics *metrics);
json_t *ps_json_summary(const struct ps_summary *summary);
/* "done", "stopped" or "failed". */
const char *ps_json_outcome(const struct ps_ending *ending, const struct ps_summary *summary);
json_t *ps_json_schema(const struct ps_schema *schema);
json_t *ps_json_shape(const struct ps_shape *shape);
json_t *ps_json_tensors(const struct ps_layout *layout);

/* A key that occurs more than once gets a list. */
json_t *ps_json_settings(const struct ps_settings *settings);

/* Adds the value, which it takes over, as one line. */
void ps_json_put_line(struct ps_buffer *buffer, json_t *value);
