#include "role/score.h"

#include "os/clock.h"
#include "role/weights.h"
#include "role/zoo.h"

static const struct ps_field *label_in_data(const struct ps_engine *engine)
{
    const struct ps_schema *schema = &ps_dataset_catalog(engine->terms.data)->schema;
    int position = ps_schema_find(
        schema, engine->model.schema.fields[engine->model.outlets[0].label_field].name);
    return position < 0 ? NULL : &schema->fields[position];
}

/* Imported weights know no class names, and the data may. */
static const struct ps_field *best_label(const struct ps_engine *engine)
{
    const struct ps_field *own = &engine->model.schema.fields[engine->model.outlets[0].label_field];
    const struct ps_field *of_data = label_in_data(engine);
    return !own->class_names && of_data ? of_data : own;
}

static int run_batches(const struct ps_score_terms *t, struct ps_engine *engine,
                       const float *weights, struct ps_metrics *metrics, struct ps_error *err)
{
    uint64_t total = ps_catalog_record_count(ps_dataset_catalog(t->data));
    if (t->batch_count_max)
        total = PS_MIN(total, t->batch_count_max * t->batch_size);
    struct ps_predictions p = {.class_count = engine->model.outlets[0].count,
                               .outputs = engine->outputs[0],
                               .output_name = engine->model.outlets[0].name,
                               .label = best_label(engine)};
    double start_ms = ps_clock_ms();
    for (; (p.count = PS_MIN(t->batch_size, total - p.first)) > 0; p.first += p.count) {
        if (ps_engine_score(engine, p.first, p.count, weights, metrics, err) < 0 ||
            (t->predicted && t->predicted(t->context, &p, err) < 0))
            return -1;
        uint64_t done = p.first + p.count;
        t->log->progress(t->log->context, done, total,
                         1e3 * (double)done / (ps_clock_ms() - start_ms), "");
    }
    return 0;
}

static int open_engine(struct ps_engine *engine, const struct ps_score_terms *t,
                       const struct ps_manifest *manifest, struct ps_row_source rows,
                       struct ps_error *err)
{
    struct ps_engine_terms terms = {t->device,
                                    ps_manifest_model(manifest),
                                    &manifest->schema,
                                    &manifest->layout,
                                    t->data,
                                    t->predicted ? PS_FOR_PREDICTING : PS_FOR_SCORING,
                                    {.batch_size = t->batch_size},
                                    .rows = rows};
    if (ps_engine_open(engine, terms, err) < 0)
        return -1;
    if (!t->predicted || !label_in_data(engine))
        return 0;
    ps_engine_close(engine);
    terms.purpose = PS_FOR_SCORING;
    return ps_engine_open(engine, terms, err);
}

int ps_score(const struct ps_score_terms *terms, struct ps_checkpoint *checkpoint,
             struct ps_metrics *metrics, struct ps_error *err)
{
    const struct ps_manifest *manifest = ps_checkpoint_manifest(checkpoint);
    struct ps_engine engine = {0};
    *metrics = (struct ps_metrics){0};
    struct ps_weights *weights = ps_weights_load(checkpoint, err);
    int result =
        !weights || open_engine(&engine, terms, manifest, ps_weights_rows(weights), err) < 0
            ? -1
            : run_batches(terms, &engine, ps_weights_block(weights), metrics, err);
    ps_engine_close(&engine);
    ps_weights_free(weights);
    return result;
}
