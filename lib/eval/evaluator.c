#include "eval/evaluator.h"

#include "data/loader.h"
#include "eval/ensemble.h"
#include "eval/predictions.h"
#include "executor/metrics_update.h"
#include "infer/loaded_checkpoint.h"
#include "runtime/setup/model_zoo.h"

#include <stdlib.h>

struct member {
    struct ps_executor engine;
    struct ps_weights *weights;
};

struct ps_evaluator {
    struct ps_arena arena;
    const struct ps_brief *brief;
    enum ps_purpose purpose;
    struct member *members;
    size_t member_count;
    struct ps_ensemble ensemble;
    struct ps_prediction_form form;
    struct ps_field id;
    struct ps_schema id_schema;
    struct ps_loader *id_loader;
};

int ps_candidate_model(struct ps_model *model, struct ps_arena *arena, struct ps_candidate c,
                       struct ps_error *err)
{
    const struct ps_manifest *manifest = ps_checkpoint_manifest(c.checkpoint);
    struct ps_model_source source = ps_manifest_model(manifest);
    return ps_model_build(model, arena, &source, &manifest->schema, PS_FOR_SCORING, err) < 0
               ? ps_fail_within(err, "%s", c.name)
               : 0;
}

/* Predictions are scored too, if the data has all that the losses read. */
static int choose_purpose(struct ps_evaluator *s, const struct ps_schema *data,
                          struct ps_entrant entrant, struct ps_error *err)
{
    int result = 0;
    s->purpose = PS_FOR_SCORING;
    for (size_t i = 0; s->brief->predicts && result == 0 && i < entrant.count; i++) {
        struct ps_arena arena = {0};
        struct ps_model model;
        result = ps_candidate_model(&model, &arena, entrant.candidates[i], err);
        for (size_t k = 0; result == 0 && k < model.schema.field_count; k++)
            if (ps_schema_find(data, model.schema.fields[k].name) < 0)
                s->purpose = PS_FOR_PREDICTING;
        ps_arena_free(&arena);
    }
    return result;
}

static int add_member(struct ps_evaluator *s, struct ps_device device, struct ps_dataset *data,
                      struct ps_candidate c, size_t capacity, struct ps_error *err)
{
    struct member *member = &s->members[s->member_count++];
    const struct ps_model *model = &member->engine.model;
    const struct ps_manifest *m = ps_checkpoint_manifest(c.checkpoint);
    if (!(member->weights = ps_weights_load(c.checkpoint, err)))
        return -1;
    struct ps_executor_config config = {
        device,     ps_manifest_model(m),    &m->schema, &m->layout, data,
        s->purpose, {.batch_size = capacity}};
    config.rows = ps_weights_rows(member->weights);
    if (ps_executor_open(&member->engine, config, err) < 0 ||
        (s->brief->is_ensemble &&
         (s->member_count == 1 ? ps_ensemble_open(&s->ensemble, &s->arena, model, capacity, err)
                               : ps_ensemble_check(&s->ensemble, model, err)) < 0))
        return ps_fail_within(err, "%s", c.name);
    return 0;
}

static int open_ids(struct ps_evaluator *s, struct ps_dataset *data, size_t capacity,
                    struct ps_error *err)
{
    if (!(s->form.id = ps_predictions_find_id(s->form.data, s->brief->id, err)))
        return -1;
    s->id = *s->form.id;
    s->id_schema = (struct ps_schema){&s->id, 1};
    return (s->id_loader = ps_loader_new(data, &s->id_schema, capacity, err)) ? 0 : -1;
}

static int assemble(struct ps_evaluator *s, struct ps_device device, struct ps_dataset *data,
                    struct ps_entrant entrant, struct ps_error *err)
{
    const struct ps_catalog *catalog = ps_dataset_catalog(data);
    size_t capacity = PS_MIN(s->brief->batch_size, ps_catalog_record_count(catalog));
    if (!(s->members = ps_arena_allocate(&s->arena, entrant.count, sizeof *s->members, err)))
        return -1;
    s->form = (struct ps_prediction_form){s->brief, &s->members[0].engine.model, &catalog->schema};
    if ((s->brief->id && open_ids(s, data, capacity, err) < 0) ||
        choose_purpose(s, &catalog->schema, entrant, err) < 0)
        return -1;
    for (size_t i = 0; i < entrant.count; i++)
        if (add_member(s, device, data, entrant.candidates[i], capacity, err) < 0)
            return -1;
    return 0;
}

struct ps_evaluator *ps_evaluator_new(struct ps_device device, struct ps_dataset *data,
                                      const struct ps_brief *brief, struct ps_entrant entrant,
                                      struct ps_error *err)
{
    struct ps_evaluator *s = ps_allocate(1, sizeof *s, err);
    if (!s)
        return NULL;
    s->brief = brief;
    if (assemble(s, device, data, entrant, err) == 0)
        return s;
    ps_evaluator_free(s);
    return NULL;
}

void ps_evaluator_free(struct ps_evaluator *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < s->member_count; i++) {
        ps_executor_close(&s->members[i].engine);
        ps_weights_free(s->members[i].weights);
    }
    ps_loader_free(s->id_loader);
    ps_arena_free(&s->arena);
    free(s);
}

static int finish_ensemble(struct ps_evaluator *s, struct ps_metrics *metrics, struct ps_error *err)
{
    const struct ps_executor *first = &s->members[0].engine;
    bool has_labels = s->purpose == PS_FOR_SCORING;
    ps_ensemble_finish(&s->ensemble, first->batch.count, has_labels ? &first->batch : NULL);
    return has_labels ? ps_metrics_update_add(metrics, &first->model, s->purpose, &first->batch,
                                              s->ensemble.outputs, s->ensemble.losses, err)
                      : 0;
}

int ps_evaluator_run(struct ps_evaluator *s, uint64_t first, size_t count, struct ps_yield *yield,
                     struct ps_error *err)
{
    for (size_t i = 0; i < s->member_count; i++) {
        struct member *member = &s->members[i];
        if (ps_executor_score(&member->engine, first, count, ps_weights_block(member->weights),
                              &yield->metrics[i], err) < 0)
            return -1;
        if (s->brief->is_ensemble)
            ps_ensemble_add(&s->ensemble, &member->engine);
    }
    if (s->brief->is_ensemble && finish_ensemble(s, &yield->metrics[s->member_count], err) < 0)
        return -1;
    if (!s->brief->predicts)
        return 0;
    const struct ps_executor *engine = &s->members[0].engine;
    struct ps_batch ids = {0};
    if (s->id_loader && ps_loader_gather(s->id_loader, engine->records, count, &ids, err) < 0)
        return -1;
    ps_predictions_put(&yield->rows, &s->form, first, count,
                       s->brief->is_ensemble ? s->ensemble.outputs : engine->outputs,
                       ids.columns ? ids.columns[0] : NULL);
    return ps_buffer_check(&yield->rows, err);
}
