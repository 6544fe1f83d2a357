/* Encodes metrics, summaries, schemas and settings as JSON, so that events.jsonl, status.json and
 * every tool's --json use the same keys. Each json_t that is returned is a new reference. */
#pragma once

#include "coordinator/coordinator.h"

#include <jansson.h>

/* Bytes that are not valid UTF-8, as a file name may have, become U+FFFD. */
json_t *ps_json_text(const char *text);

/* A number that is not finite becomes null. */
json_t *ps_json_float(double number);
json_t *ps_json_count(uint64_t count);

/* Adds "unknown_keys", with each field's share, if the model has an embedding table. */
void ps_json_add_unknown_keys(json_t *object, const struct ps_unknown_keys *keys);

/* "version", "records", "loss", "accuracy" if there is one, each metric, the unknown keys and the
 * slices. */
json_t *ps_json_metrics(uint64_t version, const struct ps_metrics *metrics);
/* The same without confusion matrices, curves and slices, which can be large. */
json_t *ps_json_scalar_metrics(uint64_t version, const struct ps_metrics *metrics);
json_t *ps_json_summary(const struct ps_job_summary *summary);
/* "done", "stopped" or "failed". */
const char *ps_json_outcome(const struct ps_outcome *ending, const struct ps_job_summary *summary);
/* The names of a field's classes, as a list. */
json_t *ps_json_class_names(const struct ps_field *field);
json_t *ps_json_schema(const struct ps_schema *schema);
json_t *ps_json_shape(const struct ps_shape *shape);
json_t *ps_json_tensors(const struct ps_layout *layout);

/* A key that occurs more than once gets a list. */
json_t *ps_json_settings(const struct ps_settings *settings);

/* Appends the value as one line, and releases the caller's reference. */
void ps_json_put_line(struct ps_buffer *buffer, json_t *value);
