/* Chooses a job's model, from the zoo, a checkpoint or a worker's declared tensors, and builds the
 * job's schema, layout and final options from it. */
#include "runtime/setup/state.h"

#include "data/data_checks.h"
#include "data/usage_inference.h"
#include "executor/metrics_update.h"
#include "executor/model_loader.h"
#include "job/table_options.h"
#include "model/metric_request.h"
#include "runtime/setup/model_zoo.h"
#include "runtime/tensor_declaration.h"
#include "schema/schema_union.h"

/* Takes the stored model. A release may change a zoo model, and the job then keeps its stored text.
 * A user's edit is an error, unless the job was running during the edit and has crashed since. */
static int keep_model(struct ps_setup_state *s, const char *stored_name, const char *stored_text,
                      struct ps_error *err)
{
    s->source = (struct ps_model_source){stored_name, stored_text};
    const char *name = ps_settings_find(&s->given, "model"),
               *last_name = ps_settings_find(&s->stored.settings, "model");
    struct ps_model_source current;
    if (!name)
        return 0;
    bool is_read = ps_zoo_read(&current, s->arena, name, &s->options.model_path, err) == 0;
    if (is_read && strcmp(current.text, stored_text) == 0)
        return 0;
    bool is_from_zoo = is_read && current.name != name && strcmp(current.name, stored_name) == 0;
    if (is_from_zoo || (last_name && strcmp(name, last_name) == 0 && ps_setup_follows_crash(s))) {
        ps_log_printf(s->config.log, PS_LOG_WARNING,
                      "%s has changed since the job was started; going on with the saved text",
                      stored_name);
        return 0;
    }
    if (!is_read)
        return -1;
    return ps_fail(
        err, "cannot resume %s: --model %s is not the text that the job was started with, from %s",
        s->setup->run, name, stored_name);
}

/* A warm start without --model takes the checkpoint's, with its --set values as defaults. */
static int inherit_model(struct ps_setup_state *s, struct ps_error *err)
{
    const struct ps_manifest *m = &s->manifest;
    s->source = (struct ps_model_source){m->model_name, m->model_text};
    return ps_setup_inherit_parameters(s, &m->model_parameters, "", err);
}

/* A warm start must compute the same function, even if a release has changed its zoo model. */
static int read_named_model(struct ps_setup_state *s, struct ps_error *err)
{
    const struct ps_job_options *o = &s->options;
    if (ps_zoo_read(&s->source, s->arena, o->model, &o->model_path, err) < 0)
        return -1;
    const struct ps_manifest *init = &s->manifest;
    if (!s->checkpoint || strcmp(init->model_name, s->source.name) != 0 ||
        strcmp(init->model_text, s->source.text) == 0 ||
        !ps_zoo_is_shipped(s->arena, o->model, &o->model_path))
        return 0;
    ps_log_printf(
        s->config.log, PS_LOG_NOTE,
        "%s has changed since the checkpoint was made; going on with the checkpoint's text",
        s->source.name);
    s->source.text = init->model_text;
    return 0;
}

int ps_setup_choose_model(struct ps_setup_state *s, struct ps_error *err)
{
    const struct ps_job_options *o = &s->options;
    if (o->train.count == 0 && !o->records)
        return ps_fail_usage(
            err, o->model || o->init
                     ? "a new job needs --train"
                     : "a new job needs --model and --train, or --records for workers of your own");
    if (s->resumed)
        return keep_model(s, s->resumed->model_name, s->resumed->model_text, err);
    if (o->init_except.count > 0 && !o->init)
        return ps_fail_usage(err, "--init-except needs --init");
    if (o->init_weights_only && !o->init)
        return ps_fail_usage(err, "--init-weights-only needs --init");
    if (o->init && ps_setup_open_init(s, err) < 0)
        return -1;
    if (ps_stored_job_is_complete(&s->stored))
        return keep_model(s, s->stored.model_name, s->stored.model_text, err);
    if (o->model)
        return read_named_model(s, err);
    s->source = (struct ps_model_source){PS_NO_MODEL, ""};
    return o->init ? inherit_model(s, err) : 0;
}

static bool is_declared(const struct ps_setup_state *s)
{
    return !*s->source.text && strcmp(s->source.name, PS_NO_MODEL) == 0;
}

/* model is NULL for declared tensors, which have only the totals. */
static int check_metrics(const struct ps_model *model, const struct ps_job_options *o,
                         struct ps_error *err)
{
    const struct ps_setting options[] = {{"keep-best", o->keep_best}, {"monitor", o->monitor}};
    for (size_t i = 0; i < PS_COUNT_OF(options); i++) {
        if (!options[i].value)
            continue;
        enum ps_metric_direction direction;
        const char *name = ps_metric_parse_direction(options[i].value, &direction);
        int result =
            model ? ps_metrics_update_check_metric(model, name, &direction, err)
                  : ps_metrics_find(&(struct ps_metrics){0}, name, &(double){0}, &direction, err);
        if (result < 0)
            return ps_fail_prefix(err, "--%s", options[i].key);
    }
    return 0;
}

int ps_setup_check_sources(const struct ps_setup_state *s, struct ps_error *err)
{
    const struct ps_job_options *o = &s->options;
    if (!is_declared(s) && (o->records || o->valid_records))
        return ps_fail_usage(err, "--%srecords is for workers of your own; a model needs shards",
                             o->records ? "" : "valid-");
    if ((o->records && o->train.count) || (o->valid_records && o->valid.count))
        return ps_fail_usage(err, "a data set is either shards or a count of --records, not both");
    if (!is_declared(s))
        return 0;
    if (o->stream || o->evaluator)
        return ps_fail_usage(err, "--%s needs --model", o->stream ? "stream" : "evaluator");
    if (o->set.count || o->init_except.count)
        return ps_fail_usage(err, "--%s needs --model", o->set.count ? "set" : "init-except");
    if (o->metric.count || o->slice.count)
        return ps_fail_usage(err, "--%s needs --model", o->metric.count ? "metric" : "slice");
    return check_metrics(NULL, o, err);
}

/* Weights are tied to the order of the fields, so a resume or a warm start keeps that order. */
static int choose_schema(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_job *job = &s->setup->job;
    const struct ps_manifest *m = &s->manifest;
    if (s->resumed) {
        job->schema = m->schema;
        return 0;
    }
    struct ps_schema sampled, *data = &sampled;
    if (ps_usage_infer_schema(data, s->arena, s->setup->data[PS_DATA_TRAIN], err) < 0)
        return -1;
    job->schema = *data;
    if (!s->checkpoint || !*m->model_text)
        return 0;
    if (ps_schema_follow_fractions(&s->manifest.schema, s->arena, &m->schema, data, err) < 0)
        return -1;
    struct ps_warm_start start = {.source = ps_manifest_model(m),
                                  .schema = &m->schema,
                                  .is_imported = m->settings.count == 0,
                                  .excepted = &s->options.init_except};
    struct ps_input_changes changes;
    if (ps_setup_inherit_parameters(s, &m->model_parameters, PS_KEPT_PREFIX, err) < 0 ||
        ps_warm_start_match(&job->schema, &changes, s->arena, &start, &s->source, data, err) < 0 ||
        ps_setup_change_inputs(s, &start, &changes, err) < 0)
        return ps_fail_prefix(err, "--init %s", s->options.init);
    return 0;
}

/* The options of a warm start's checkpoint override the model's defaults. */
static int inherit_options(struct ps_setup_state *s, struct ps_settings *defaults,
                           struct ps_error *err)
{
    struct ps_job *job = &s->setup->job;
    const struct ps_manifest *m = &s->manifest;
    if (m->settings.count == 0 || s->options.init_weights_only)
        return 0;
    if (m->layout.table_count > 0)
        ps_settings_remove(defaults, "table");
    if (ps_job_settings_inherit(&job->settings, s->arena, &m->settings, err) < 0)
        return -1;
    return ps_table_options_inherit(&job->settings, s->arena, &m->settings, &job->layout, err);
}

/* The job must have its layout. */
static int complete_job(struct ps_setup_state *s, struct ps_settings defaults, struct ps_error *err)
{
    struct ps_job *job = &s->setup->job;
    if (s->resumed) {
        struct ps_error ignored; /* the resume reports it */
        if (ps_layout_check_same(&s->resumed->layout, &job->layout, &ignored) == 0)
            ps_layout_copy_history(&job->layout, &s->resumed->layout);
        defaults = (struct ps_settings){0};
    } else if (inherit_options(s, &defaults, err) < 0) {
        return -1;
    }
    if (ps_job_settings_complete(&job->settings, s->arena, &defaults, err) < 0)
        return -1;
    return ps_job_derive(job, err);
}

/* The file is kept, for a restart before the first checkpoint. */
static int await_declaration(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_setup *setup = s->setup;
    if (s->config.is_dry)
        return ps_fail_usage(err, "a new job needs --model");
    if (ps_job_options_check(&s->options, err) < 0 || ps_setup_lock_run(s, err) < 0)
        return -1;
    struct ps_dirfd_path file =
        ps_dirfd_path_join(setup->dir.folder, s->arena, err, PS_DECLARATION_FILE);
    if (!file.path ||
        (!ps_dirfd_path_exists(file) && s->config.await_declaration(s->config.context, err) < 0))
        return -1;
    setup->declaration = file;
    s->checkpoint = ps_checkpoint_open_at(file, err);
    return s->checkpoint ? 0 : -1;
}

/* The job outlives the checkpoint that has its tensors. */
static int build_declared_job(struct ps_setup_state *s, struct ps_error *err)
{
    static struct ps_field number = {"record", .dtype = PS_I64};
    struct ps_setup *setup = s->setup;
    struct ps_job *job = &setup->job;
    if (!s->checkpoint && await_declaration(s, err) < 0)
        return -1;
    const struct ps_layout *layout = &ps_checkpoint_manifest(s->checkpoint)->layout;
    struct ps_buffer bytes = {0};
    ps_layout_put(&bytes, layout);
    ps_layout_put_tables(&bytes, layout);
    struct ps_cursor cursor = {ps_buffer_span(&bytes), bytes.failed};
    ps_layout_get(&cursor, s->arena, &job->layout);
    ps_layout_get_tables(&cursor, s->arena, &job->layout);
    ps_buffer_free(&bytes);
    if (cursor.failed)
        return ps_fail(err, "out of memory");
    job->model_name = PS_NO_MODEL;
    job->model_text = "";
    job->schema = setup->data[PS_DATA_TRAIN]
                      ? ps_dataset_catalog(setup->data[PS_DATA_TRAIN])->schema
                      : (struct ps_schema){&number, 1};
    return complete_job(s, (struct ps_settings){0}, err);
}

static int check_data(struct ps_setup_state *s, const struct ps_model *model, struct ps_error *err)
{
    struct ps_dictionary said = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < PS_DATA_SET_COUNT; i++) {
        if (!s->setup->data[i])
            continue;
        const struct ps_catalog *catalog = ps_dataset_catalog(s->setup->data[i]);
        result = ps_model_check_data(model, catalog, true, err);
        if (result == 0)
            result = ps_model_warn_of_changes(model, catalog, &said, s->config.log, err);
    }
    ps_dictionary_free(&said);
    return result;
}

/* The checks only advise. If they fail, training meets the same fault, and knows what to do. */
static void find_data_warnings(struct ps_setup_state *s, const struct ps_model *model)
{
    struct ps_setup *setup = s->setup;
    struct ps_data_checks checks = {.schema = &model->schema,
                                    .features = &model->features,
                                    .train = s->options.stream ? NULL : setup->data[PS_DATA_TRAIN],
                                    .valid = setup->data[PS_DATA_VALID]};
    struct ps_error ignored;
    if (!s->resumed && ps_data_checks_run(&checks, &setup->data_warnings, s->arena, &ignored) < 0)
        setup->data_warnings.count = 0;
}

int ps_setup_build_job(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_job *job = &s->setup->job;
    if (is_declared(s))
        return build_declared_job(s, err);
    struct ps_model model;
    s->source.parameters = s->options.set;
    if (choose_schema(s, err) < 0 ||
        ps_model_build(&model, s->arena, &s->source, &job->schema, PS_MODEL_TRAIN, err) < 0)
        return -1;
    if (check_data(s, &model, err) < 0)
        return -1;
    job->model_name = s->source.name;
    job->model_text = s->source.text;
    job->layout = model.layout;
    for (size_t t = 0; t < job->layout.table_count; t++)
        if (s->widening.has_zero_rows[t])
            job->layout.tables[t].init_range = 0;
    /* Checkpoints from different data can then have the same schema, as averaging needs. */
    for (size_t i = 0; !model.reads_usage && i < job->schema.field_count; i++)
        job->schema.fields[i].usage = NULL;
    uint64_t record_count = s->options.stream ? 0 : job->data[PS_DATA_TRAIN].record_count;
    if (ps_job_defaults_choose_batch(&model.defaults, s->arena, record_count, err) < 0 ||
        complete_job(s, model.defaults, err) < 0)
        return -1;
    find_data_warnings(s, &model);
    struct ps_metric_request metrics = {job->options.metric, job->options.slice};
    const struct ps_dataset *valid = s->setup->data[PS_DATA_VALID];
    if (ps_model_add_metrics(&model, s->arena, &metrics,
                             valid ? &ps_dataset_catalog(valid)->schema : NULL, err) < 0)
        return -1;
    return check_metrics(&model, &job->options, err);
}
