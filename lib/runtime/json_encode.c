#include "runtime/json_encode.h"

#include "base/text.h"
#include "metrics/calibration_curve.h"
#include "metrics/slices.h"

#include <math.h>

json_t *ps_json_text(const char *text)
{
    struct ps_buffer clean = {0};
    for (struct ps_cursor cursor = {.rest = ps_text_span(text)}; cursor.rest.size > 0;) {
        size_t size = ps_text_code_point(cursor.rest, &(uint32_t){0});
        const uint8_t *character = ps_get_bytes(&cursor, PS_MAX(size, 1)).data;
        if (size > 0)
            ps_put_bytes(&clean, character, size);
        else
            ps_put_bytes(&clean, "\xef\xbf\xbd", 3);
    }
    const char *bytes = clean.size ? (const char *)clean.data : "";
    json_t *value = clean.failed ? NULL : json_stringn(bytes, clean.size);
    ps_buffer_free(&clean);
    return value;
}

json_t *ps_json_float(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *ps_json_count(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static json_t *confusion_matrix(const struct ps_accumulator *accumulator)
{
    json_t *rows = json_array();
    for (size_t label = 0; label < accumulator->width; label++) {
        json_t *row = json_array();
        for (size_t i = 0; i < accumulator->width; i++)
            json_array_append_new(
                row, ps_json_count(accumulator->counts[label * accumulator->width + i]));
        json_array_append_new(rows, row);
    }
    return rows;
}

/* A plot needs no more, and the bins' sums have no more. */
static json_t *nine_decimals(double fraction)
{
    return ps_json_float(round(fraction * 1e9) / 1e9);
}

static json_t *calibration_curve(const struct ps_accumulator *accumulator)
{
    struct ps_curve_point points[PS_CURVE_POINTS_MAX];
    size_t count = ps_calibration_curve_points(accumulator->counts, points);
    if (count == 0)
        return json_null();
    json_t *records = json_array(), *predictions = json_array(), *labels = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(records, ps_json_count(points[i].record_count));
        json_array_append_new(predictions, nine_decimals(points[i].prediction));
        json_array_append_new(labels, nine_decimals(points[i].label));
    }
    return json_pack("{s:o, s:o, s:o}", "records", records, "mean_prediction", predictions,
                     "mean_label", labels);
}

static void set_member(json_t *object, const char *key, json_t *value)
{
    json_t *name = ps_json_text(key);
    json_object_set_new(object, json_string_value(name), value);
    json_decref(name);
}

void ps_json_add_unknown_keys(json_t *object, const struct ps_unknown_keys *keys)
{
    if (keys->field_count == 0)
        return;
    json_t *shares = json_object();
    for (size_t i = 0; i < keys->field_count; i++)
        set_member(shares, keys->fields[i].name,
                   json_real(ps_unknown_keys_fraction(&keys->fields[i])));
    json_object_set_new(object, "unknown_keys", shares);
}

static void add_metrics(json_t *object, const struct ps_metrics *metrics, bool has_scalars_only)
{
    json_object_set_new(object, "records", ps_json_count(metrics->record_count));
    json_object_set_new(object, "loss", ps_json_float(ps_metrics_loss(metrics)));
    if (metrics->omitted_count > 0)
        json_object_set_new(object, "records_omitted", ps_json_count(metrics->omitted_count));
    if (!metrics->lacks_accuracy)
        json_object_set_new(object, "accuracy", ps_json_float(ps_metrics_accuracy(metrics)));
    for (size_t i = 0; i < metrics->accumulator_count; i++) {
        const struct ps_accumulator *a = &metrics->accumulators[i];
        if (ps_metric_is_scalar(a->kind))
            json_object_set_new(object, a->name, ps_json_float(ps_accumulator_value(a)));
        else if (!has_scalars_only)
            json_object_set_new(object, a->name,
                                a->kind == PS_METRIC_CONFUSION ? confusion_matrix(a)
                                                               : calibration_curve(a));
    }
    ps_json_add_unknown_keys(object, &metrics->unknown_keys);
}

static json_t *encode_slices(const struct ps_slices *slices)
{
    if (slices->has_too_many)
        return json_null();
    json_t *by_value = json_object();
    for (size_t i = 0; i < slices->count; i++) {
        json_t *object = json_object();
        add_metrics(object, &slices->items[i].metrics, false);
        set_member(by_value, slices->items[i].name, object);
    }
    return by_value;
}

json_t *ps_json_metrics(uint64_t version, const struct ps_metrics *metrics)
{
    json_t *object = json_pack("{s:o}", "version", ps_json_count(version));
    add_metrics(object, metrics, false);
    if (metrics->sliced_count == 0)
        return object;
    json_t *by_field = json_object();
    for (size_t i = 0; i < metrics->sliced_count; i++)
        set_member(by_field, metrics->sliced[i].field, encode_slices(&metrics->sliced[i]));
    json_object_set_new(object, "slices", by_field);
    return object;
}

json_t *ps_json_scalar_metrics(uint64_t version, const struct ps_metrics *metrics)
{
    json_t *object = json_pack("{s:o}", "version", ps_json_count(version));
    add_metrics(object, metrics, true);
    return object;
}

json_t *ps_json_summary(const struct ps_job_summary *summary)
{
    const struct ps_training_state *position = &summary->position;
    json_t *object =
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:b}", "version", ps_json_count(position->version),
                  "records_trained", ps_json_count(position->record_count), "records_per_second",
                  ps_json_float(round(summary->records_per_second * 10) / 10), "seconds",
                  ps_json_float(round(summary->seconds * 1e3) / 1e3), "loss_average",
                  ps_json_float(position->loss_average), "mixed", position->has_mixed_fingerprints);
    const struct ps_staleness *staleness = &summary->staleness;
    json_object_set_new(object, "records_skipped", ps_json_count(position->skipped_record_count));
    if (staleness->count > 0)
        json_object_set_new(object, "staleness",
                            json_pack("{s:f, s:o, s:o}", "mean",
                                      (double)staleness->sum / (double)staleness->count, "max",
                                      ps_json_count(staleness->max), "refused",
                                      ps_json_count(staleness->refused_count)));
    const struct ps_best_score *best = &position->early_stopping.best;
    if (best->version > 0)
        json_object_set_new(object, "best",
                            json_pack("{s:o, s:o}", "version", ps_json_count(best->version),
                                      "value", ps_json_float(best->value)));
    if (summary->has_stopped_early)
        json_object_set_new(object, "stopped_early", json_true());
    if (summary->is_stop_requested)
        json_object_set_new(object, "stopped", json_true());
    if (summary->has_validation)
        json_object_set_new(object, "valid",
                            ps_json_metrics(summary->validation_version, &summary->validation));
    return object;
}

const char *ps_json_outcome(const struct ps_outcome *ending, const struct ps_job_summary *summary)
{
    if (ending->kind == PS_JOB_DONE)
        return summary->is_stop_requested ? "stopped" : "done";
    return ending->kind == PS_ROLE_STOPPED ? "stopped" : "failed";
}

json_t *ps_json_shape(const struct ps_shape *shape)
{
    json_t *sizes = json_array();
    for (size_t i = 0; i < shape->rank; i++)
        json_array_append_new(sizes, ps_json_count(shape->sizes[i]));
    return sizes;
}

json_t *ps_json_tensors(const struct ps_layout *layout)
{
    json_t *tensors = json_array();
    for (size_t i = 0; i < layout->tensor_count; i++) {
        const struct ps_tensor *tensor = &layout->tensors[i];
        json_array_append_new(tensors,
                              json_pack("{s:o, s:o, s:s}", "name", ps_json_text(tensor->name),
                                        "shape", ps_json_shape(&tensor->shape), "kind",
                                        tensor->kind == PS_TENSOR_DENSE ? "dense" : "statistic"));
    }
    return tensors;
}

json_t *ps_json_class_names(const struct ps_field *field)
{
    json_t *names = json_array();
    for (size_t k = 0; k < field->class_count; k++)
        json_array_append_new(names, ps_json_text(field->class_names[k]));
    return names;
}

json_t *ps_json_schema(const struct ps_schema *schema)
{
    json_t *fields = json_array();
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct ps_field *field = &schema->fields[i];
        json_t *object =
            json_pack("{s:o, s:s, s:o}", "name", ps_json_text(field->name), "type",
                      ps_field_element_name(field), "shape", ps_json_shape(&field->shape));
        if (field->form == PS_FORM_LIST || field->form == PS_FORM_TEXTS)
            json_object_set_new(object, "list", json_true());
        if (field->form > PS_FORM_LIST)
            json_object_set_new(
                object, "type",
                json_string(field->form == PS_FORM_TEXTS ? "text" : ps_field_type(field).text));
        if (field->role == PS_FIELD_TARGET)
            json_object_set_new(object, "target", json_true());
        if (field->role == PS_FIELD_LABEL)
            json_object_set_new(object, "classes", ps_json_count(field->class_count));
        if (field->class_names)
            json_object_set_new(object, "class_names", ps_json_class_names(field));
        json_array_append_new(fields, object);
    }
    return fields;
}

json_t *ps_json_settings(const struct ps_settings *settings)
{
    json_t *object = json_object();
    for (size_t i = 0; i < settings->count; i++) {
        const char *key = settings->items[i].key;
        json_t *value = ps_json_text(settings->items[i].value),
               *before = json_object_get(object, key);
        if (json_is_array(before))
            json_array_append_new(before, value);
        else
            json_object_set_new(object, key, before ? json_pack("[Oo]", before, value) : value);
    }
    return object;
}

static int put_text(const char *text, size_t size, void *buffer)
{
    ps_put_bytes(buffer, text, size);
    return 0;
}

void ps_json_put_line(struct ps_buffer *buffer, json_t *value)
{
    /* At 15 digits, 9339 / 10000 still reads 0.9339. */
    if (json_dump_callback(value, put_text, buffer, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) < 0)
        buffer->failed = true;
    ps_put_u8(buffer, '\n');
    json_decref(value);
}
