#include "executor/metrics_update.h"

#include "base/random.h"
#include "metrics/radix_sort.h"
#include "metrics/slices.h"
#include "schema/field_item.h"

#include <assert.h>
#include <stdlib.h>
#include <xxhash.h>

/* Predictions are made for this many records at a time, and shared by all metrics. */
enum { BLOCK_COUNT = 64 };

/* A batch with what the model has made of it. */
struct evaluated {
    const struct ps_model *model;
    const struct ps_batch *batch;
    float *const *outputs;
    const float *losses;
    struct ps_metric_spec *specs; /* the default and the declared metrics, in order */
    size_t spec_count;
};

/* Some records of a batch: a slice's, at the positions, or without positions the first `count`. */
struct selection {
    const uint32_t *positions;
    size_t count;
};

static size_t record_at(struct selection records, size_t i)
{
    return records.positions ? records.positions[i] : i;
}

static bool next_metric(const struct ps_model *model, size_t *position,
                        struct ps_metric_spec *metric)
{
    return ps_metric_specs_next(&model->metrics, model->outputs, model->output_count, position,
                                metric);
}

/* The specs are the caller's to free. */
static int list_metrics(struct evaluated *e, struct ps_error *err)
{
    size_t capacity = 0;
    struct ps_metric_spec metric;
    for (size_t position = 0; next_metric(e->model, &position, &metric);) {
        if (ps_grow(&e->specs, &capacity, e->spec_count + 1, sizeof metric, err) < 0)
            return -1;
        e->specs[e->spec_count++] = metric;
    }
    return 0;
}

/* A slice has no calibration curve, which would be most of its memory. */
static bool is_wanted(const struct ps_metric_spec *metric, struct selection records)
{
    return !records.positions || metric->kind != PS_METRIC_CALIBRATION_CURVE;
}

/* The first output that classifies, or NULL. */
static const struct ps_output_spec *find_classifier(const struct ps_model *model)
{
    for (size_t i = 0; i < model->output_count; i++)
        if (ps_output_is_classifier(&model->outputs[i]))
            return &model->outputs[i];
    return NULL;
}

/* Gives the metrics an empty accumulator for each of the model's, unless they have them. */
static int open_accumulators(struct ps_metrics *metrics, const struct evaluated *e,
                             struct selection records, struct ps_error *err)
{
    const struct ps_model *model = e->model;
    if (metrics->accumulators)
        return 0;
    size_t labelled_count = 0;
    for (size_t i = 0; i < model->output_count; i++)
        labelled_count += model->outputs[i].kind != PS_OUTPUT_PLAIN;
    metrics->lacks_accuracy = !find_classifier(model);
    metrics->accumulators = ps_allocate(e->spec_count, sizeof *metrics->accumulators, err);
    if (!metrics->accumulators)
        return -1;
    for (size_t i = 0; i < e->spec_count; i++) {
        const struct ps_output_spec *output = &model->outputs[e->specs[i].output];
        if (is_wanted(&e->specs[i], records) &&
            ps_accumulator_open(&metrics->accumulators[metrics->accumulator_count++], &e->specs[i],
                                output, labelled_count > 1 ? output->name : NULL, err) < 0)
            return -1;
    }
    return 0;
}

int ps_metrics_update_check_metric(const struct ps_model *model, const char *name,
                                   enum ps_metric_direction *direction, struct ps_error *err)
{
    struct ps_metrics empty = {0};
    struct evaluated e = {model};
    enum ps_metric_direction own = PS_METRIC_NO_DIRECTION;
    int result = list_metrics(&e, err);
    if (result == 0)
        result = open_accumulators(&empty, &e, (struct selection){0}, err);
    free(e.specs);
    if (result == 0)
        result = ps_metrics_find(&empty, name, &(double){0}, &own, err);
    ps_metrics_clear(&empty);
    *direction = *direction ? *direction : own;
    if (result == 0 && !*direction)
        return ps_fail_usage(
            err, "the model does not say which way %s is better; write max:%s or min:%s", name,
            name, name);
    return result;
}

struct ps_prediction ps_metrics_update_prediction(const struct ps_model *model,
                                                  const struct ps_output_spec *spec,
                                                  const struct ps_batch *batch,
                                                  const float *outputs, size_t record)
{
    struct ps_prediction prediction = {spec->kind, spec->count, outputs + record * spec->count};
    const void *labels = batch->columns[spec->label_field];
    if (model->schema.fields[spec->label_field].dtype == PS_F32)
        prediction.targets = (const float *)labels + record * spec->count;
    else
        prediction.label = (size_t)((const int32_t *)labels)[record];
    ps_prediction_find_argmax(&prediction);
    return prediction;
}

/* Ids are mixed, which is one-to-one, so that the radix sort of small ones splits them early. */
static void read_group(struct ps_prediction *prediction, const struct evaluated *e, size_t column,
                       size_t record)
{
    const struct ps_field *field = &e->model->schema.fields[column];
    struct ps_span item = ps_field_value(field, e->batch->columns[column], record);
    prediction->has_group = !ps_item_is_missing(field, item);
    prediction->group = field->form == PS_FORM_TEXT ? XXH3_64bits(item.data, item.size)
                                                    : ps_random_draw(0, ps_item_order(field, item));
}

static void add_block(struct ps_metrics *metrics, const struct evaluated *e,
                      struct selection records, size_t first)
{
    const struct ps_model *model = e->model;
    struct ps_prediction predictions[BLOCK_COUNT];
    struct ps_accumulator *accumulator = metrics->accumulators;
    size_t count = PS_MIN(records.count - first, BLOCK_COUNT);
    for (size_t k = 0, last_output = SIZE_MAX; k < e->spec_count; k++) {
        const struct ps_metric_spec *metric = &e->specs[k];
        if (!is_wanted(metric, records))
            continue;
        for (size_t i = 0; last_output != metric->output && i < count; i++) {
            size_t record = record_at(records, first + i);
            predictions[i] =
                ps_metrics_update_prediction(model, &model->outputs[metric->output], e->batch,
                                             e->outputs[metric->output], record);
            predictions[i].loss = e->losses[record];
            ps_prediction_normalise(&predictions[i]);
        }
        last_output = metric->output;
        for (size_t i = 0; metric->kind == PS_METRIC_GAUC && i < count; i++)
            read_group(&predictions[i], e, model->metrics.fields[metric->group].column,
                       record_at(records, first + i));
        ps_accumulator_add(accumulator++, metric, predictions, count);
    }
}

static void add_totals(struct ps_metrics *metrics, const struct evaluated *e,
                       struct selection records)
{
    const struct ps_output_spec *classifier = find_classifier(e->model);
    metrics->lacks_accuracy = !classifier;
    metrics->record_count += records.count;
    for (size_t i = 0; i < records.count; i++)
        ps_exact_sum_add(&metrics->loss, e->losses[record_at(records, i)]);
    for (size_t i = 0; classifier && i < records.count; i++) {
        struct ps_prediction prediction = ps_metrics_update_prediction(
            e->model, classifier, e->batch, e->outputs[classifier - e->model->outputs],
            record_at(records, i));
        metrics->correct_count += ps_prediction_is_correct(&prediction);
    }
}

static int add_records(struct ps_metrics *metrics, const struct evaluated *e,
                       struct selection records, struct ps_error *err)
{
    add_totals(metrics, e, records);
    if (open_accumulators(metrics, e, records, err) < 0)
        return -1;
    for (size_t first = 0; first < records.count; first += BLOCK_COUNT)
        add_block(metrics, e, records, first);
    for (size_t i = 0; i < metrics->accumulator_count; i++)
        if (ps_accumulator_check(&metrics->accumulators[i], err) < 0)
            return -1;
    return 0;
}

/* Appends to `pairs` the slice of an item, which is empty if it is missing, with the record below
 * it in one u64. */
static int pair_with_slice(struct ps_buffer *pairs, struct ps_slices *slices,
                           const struct ps_field *field, struct ps_span item, size_t record,
                           struct ps_error *err)
{
    struct ps_span key = item;
    uint64_t big_endian;
    if (item.size > 0 && field->form <= PS_FORM_LIST) {
        big_endian = __builtin_bswap64(ps_item_order(field, item));
        key = (struct ps_span){(const uint8_t *)&big_endian, sizeof big_endian};
    }
    int64_t position = ps_slices_find(slices, key);
    if (position < 0) {
        struct ps_item_text_room room;
        struct ps_span name = item.size > 0 ? ps_item_text(field, item, &room) : item;
        position = (int64_t)slices->count;
        if (ps_slices_append(slices, key, name, err) < 0)
            return -1;
    }
    uint64_t pair = (uint64_t)position << 32 | record;
    ps_put_bytes_fast(pairs, &pair, sizeof pair);
    return 0;
}

/* A record is in the slice of each of its items, or with none in that of the missing value. */
static int list_pairs(struct ps_buffer *pairs, struct ps_slices *slices, const struct evaluated *e,
                      size_t column, struct ps_error *err)
{
    const struct ps_field *field = &e->model->schema.fields[column];
    for (size_t record = 0; record < e->batch->count && !slices->has_too_many; record++) {
        struct ps_items items = ps_items_of(field, e->batch->columns[column], record);
        struct ps_span item;
        if (!ps_items_next(&items, &item))
            item = (struct ps_span){0};
        do {
            if (pair_with_slice(pairs, slices, field, item, record, err) < 0)
                return -1;
        } while (ps_items_next(&items, &item));
    }
    return ps_buffer_check(pairs, err);
}

/* Sorting brings each slice's records together, and shows an item that a list repeats. */
static int add_pairs(struct ps_slices *slices, const struct evaluated *e, struct ps_buffer *sorted,
                     struct ps_error *err)
{
    const uint64_t *pairs = (const void *)sorted->data;
    size_t pair_count = sorted->size / sizeof *pairs;
    ps_radix_sort(sorted->data, pair_count, sizeof *pairs);
    uint32_t positions[BLOCK_COUNT];
    for (size_t i = 0, count = 0; i < pair_count; i++) {
        if (i == 0 || pairs[i] != pairs[i - 1])
            positions[count++] = (uint32_t)pairs[i];
        bool is_last = i + 1 == pair_count || pairs[i + 1] >> 32 != pairs[i] >> 32;
        if (!is_last && count < BLOCK_COUNT)
            continue;
        struct ps_metrics *metrics = &slices->items[pairs[i] >> 32].metrics;
        if (add_records(metrics, e, (struct selection){positions, count}, err) < 0)
            return -1;
        count = 0;
    }
    return 0;
}

static int add_to_slices(struct ps_metrics *metrics, const struct evaluated *e,
                         struct ps_error *err)
{
    const struct ps_metric_specs *specs = &e->model->metrics;
    if (!metrics->sliced)
        metrics->sliced = ps_allocate(specs->field_count, sizeof *metrics->sliced, err);
    struct ps_buffer pairs = {0};
    int result = metrics->sliced ? 0 : -1;
    for (size_t i = 0, position = 0; result == 0 && i < specs->field_count; i++) {
        if (!specs->fields[i].is_slice)
            continue;
        struct ps_slices *slices = &metrics->sliced[position++];
        if (position > metrics->sliced_count) {
            metrics->sliced_count++;
            result = ps_slices_open(slices, specs->fields[i].name, metrics, err);
        }
        pairs.size = 0;
        if (result == 0)
            result = list_pairs(&pairs, slices, e, specs->fields[i].column, err);
        if (result == 0 && !slices->has_too_many)
            result = add_pairs(slices, e, &pairs, err);
    }
    ps_buffer_free(&pairs);
    return result;
}

int ps_metrics_update_add(struct ps_metrics *metrics, const struct ps_model *model,
                          enum ps_model_mode purpose, const struct ps_batch *batch,
                          float *const *outputs, const float *losses, struct ps_error *err)
{
    struct evaluated e = {model, batch, outputs, losses};
    const struct selection all = {.count = batch->count};
    if (purpose == PS_MODEL_TRAIN) {
        add_totals(metrics, &e, all);
        return 0;
    }
    for (size_t i = 0; i < model->metrics.field_count; i++)
        assert(model->metrics.fields[i].column > 0);
    int result = list_metrics(&e, err) < 0 ? -1 : add_records(metrics, &e, all, err);
    if (result == 0 && model->metrics.field_count > 0)
        result = add_to_slices(metrics, &e, err);
    free(e.specs);
    return result;
}
