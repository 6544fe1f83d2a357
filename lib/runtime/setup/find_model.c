#include "runtime/setup/state.h"

#include "checkpoint/run_folder.h"
#include "data/loader.h"
#include "executor/metrics_update.h"
#include "job/table_options.h"
#include "model/warm_start.h"
#include "runtime/setup/model_zoo.h"
#include "runtime/tensor_declaration.h"

/* A zoo model may change with a release, and the job goes on with its own. A user's edit is meant,
 * unless the job was running then and has crashed since. */
static int check_model_unchanged(struct ps_setup_state *d, const char *first_name,
                                 const char *first_text, struct ps_error *err)
{
    const char *name = ps_settings_find(&d->given, "model"),
               *last_name = ps_settings_find(&d->first.settings, "model");
    struct ps_model_source now;
    if (!name)
        return 0;
    bool is_read = ps_zoo_read(&now, d->arena, name, &d->options.model_path, err) == 0;
    if (is_read && strcmp(now.text, first_text) == 0)
        return 0;
    bool is_from_zoo = is_read && now.name != name && strcmp(now.name, first_name) == 0;
    if (is_from_zoo || (last_name && strcmp(name, last_name) == 0 && ps_setup_follows_crash(d))) {
        ps_log_say(d->config.log, PS_LOG_WARNING,
                   "%s has changed since the job was started; going on with the saved text",
                   first_name);
        return 0;
    }
    if (!is_read)
        return -1;
    return ps_fail(
        err, "cannot resume %s: --model %s is not the text that the job was started with, from %s",
        d->setup->run, name, first_name);
}

static int take_saved_model(struct ps_setup_state *d, struct ps_error *err)
{
    const struct ps_manifest *manifest = ps_checkpoint_manifest(d->checkpoint);
    struct ps_settings *settings = &d->setup->job.settings;
    d->source.name = ps_arena_print(d->arena, err, "%s", manifest->model_name);
    d->source.text = ps_arena_print(d->arena, err, "%s", manifest->model_text);
    for (size_t i = 0; !d->saved && i < manifest->model_parameters.count; i++) {
        const struct ps_setting *item = &manifest->model_parameters.items[i];
        const char *pair = ps_arena_print(d->arena, err, "%s=%s", item->key, item->value);
        if (!pair ||
            (!ps_settings_find(&d->options.set, item->key) &&
             ps_settings_add(settings, d->arena, (struct ps_setting){"set", pair, NULL}, err) < 0))
            return -1;
    }
    return d->source.name && d->source.text
               ? ps_job_options_read(&d->options, d->arena, settings, err)
               : -1;
}

/* A warm start carries on as the same function, though a release has changed its zoo model. */
static int read_named_model(struct ps_setup_state *d, struct ps_error *err)
{
    const struct ps_job_options *o = &d->options;
    if (ps_zoo_read(&d->source, d->arena, o->model, &o->model_path, err) < 0)
        return -1;
    const struct ps_manifest *init = d->checkpoint ? ps_checkpoint_manifest(d->checkpoint) : NULL;
    if (!init || strcmp(init->model_name, d->source.name) != 0 ||
        strcmp(init->model_text, d->source.text) == 0 ||
        !ps_zoo_is_shipped(d->arena, o->model, &o->model_path))
        return 0;
    ps_log_say(d->config.log, PS_LOG_NOTE,
               "%s has changed since the checkpoint was made; going on with the checkpoint's text",
               d->source.name);
    d->source.text = ps_arena_print(d->arena, err, "%s", init->model_text);
    return d->source.text ? 0 : -1;
}

static int choose_model(struct ps_setup_state *d, struct ps_error *err)
{
    const struct ps_job_options *o = &d->options;
    if (o->train.count == 0 && !o->records)
        return ps_fail_usage(
            err, o->model || o->init
                     ? "a new job needs --train"
                     : "a new job needs --model and --train, or --records for workers of your own");
    if (d->saved)
        return check_model_unchanged(d, d->saved->model_name, d->saved->model_text, err) < 0
                   ? -1
                   : take_saved_model(d, err);
    if (o->init_except.count > 0 && !o->init)
        return ps_fail_usage(err, "--init-except needs --init");
    if (o->init_weights_only && !o->init)
        return ps_fail_usage(err, "--init-weights-only needs --init");
    if (o->init && ps_setup_open_init(d, err) < 0)
        return -1;
    if (ps_first_start_fixes_job(&d->first)) {
        d->source = (struct ps_model_source){d->first.model_name, d->first.model_text};
        return check_model_unchanged(d, d->source.name, d->source.text, err);
    }
    if (o->model)
        return read_named_model(d, err);
    d->source = (struct ps_model_source){PS_NO_MODEL, ""};
    return o->init ? take_saved_model(d, err) : 0;
}

static bool is_declared(const struct ps_setup_state *d)
{
    return !*d->source.text && strcmp(d->source.name, PS_NO_MODEL) == 0;
}

static int check_sources(const struct ps_setup_state *d, struct ps_error *err)
{
    const struct ps_job_options *o = &d->options;
    if (!is_declared(d) && (o->records || o->valid_records))
        return ps_fail_usage(err, "--%srecords is for workers of your own; a model needs shards",
                             o->records ? "" : "valid-");
    if ((o->records && o->train.count) || (o->valid_records && o->valid.count))
        return ps_fail_usage(err, "a data set is either shards or a count of --records, not both");
    const char *of_model = o->stream              ? "stream"
                           : o->evaluator         ? "evaluator"
                           : o->set.count         ? "set"
                           : o->init_except.count ? "init-except"
                                                  : NULL;
    if (is_declared(d) && of_model)
        return ps_fail_usage(err, "--%s needs --model", of_model);
    const char *const metrics[] = {o->keep_best, o->monitor};
    for (size_t i = 0; is_declared(d) && i < PS_COUNT_OF(metrics); i++) {
        enum ps_sense sense;
        double value;
        if (metrics[i] &&
            ps_metrics_find(&(struct ps_metrics){0}, ps_metric_split(metrics[i], &sense), &value,
                            &sense, err) < 0)
            return ps_fail_within(err, "--%s", i ? "monitor" : "keep-best");
    }
    return 0;
}

static int check_metric(const struct ps_model *model, const char *option, const char *metric,
                        struct ps_error *err)
{
    enum ps_sense sense;
    const char *name = metric ? ps_metric_split(metric, &sense) : NULL;
    return name && ps_metrics_update_check_metric(model, name, &sense, err) < 0
               ? ps_fail_within(err, "--%s", option)
               : 0;
}

/* The job outlives the checkpoint. */
static int copy_schema(struct ps_schema *copy, struct ps_arena *arena,
                       const struct ps_schema *schema, struct ps_error *err)
{
    struct ps_buffer bytes = {0};
    ps_schema_put(&bytes, schema);
    struct ps_cursor cursor = {ps_buffer_span(&bytes), bytes.failed};
    ps_schema_get(&cursor, arena, copy);
    ps_buffer_free(&bytes);
    return cursor.failed ? ps_fail(err, "out of memory") : 0;
}

/* Weights belong to the fields in the order in which their first job had them. */
static int choose_schema(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_job *job = &d->setup->job;
    if (d->saved)
        return copy_schema(&job->schema, d->arena, &d->saved->schema, err);
    const struct ps_schema *data = &ps_dataset_catalog(d->setup->data[PS_DATA_TRAIN])->schema;
    const struct ps_manifest *m = d->checkpoint ? ps_checkpoint_manifest(d->checkpoint) : NULL;
    job->schema = *data;
    if (!m || !*m->model_text)
        return 0;
    struct ps_schema learned;
    struct ps_warm_start start = {.source = ps_manifest_model(m),
                                  .schema = &learned,
                                  .is_imported = m->settings.count == 0,
                                  .excepted = &d->options.init_except};
    if (copy_schema(&learned, d->arena, &m->schema, err) < 0 ||
        ps_warm_start_match(&job->schema, d->arena, &start, &d->source, data, err) < 0)
        return ps_fail_within(err, "--init %s", d->options.init);
    return 0;
}

/* A warm start's checkpoint has more say than the model's defaults, which it may change. */
static int inherit_options(struct ps_setup_state *d, struct ps_settings *defaults,
                           struct ps_error *err)
{
    struct ps_job *job = &d->setup->job;
    const struct ps_manifest *m = d->checkpoint ? ps_checkpoint_manifest(d->checkpoint) : NULL;
    if (!m || m->settings.count == 0 || d->options.init_weights_only)
        return 0;
    if (m->layout.table_count > 0)
        ps_settings_remove(defaults, "table");
    if (ps_job_settings_inherit(&job->settings, d->arena, &m->settings, err) < 0)
        return -1;
    return ps_table_options_inherit(&job->settings, d->arena, &m->settings, &job->layout, err);
}

/* Once the job has its layout. */
static int complete_job(struct ps_setup_state *d, struct ps_settings defaults, struct ps_error *err)
{
    struct ps_job *job = &d->setup->job;
    if (d->saved) {
        struct ps_error ignored; /* the resume reports it */
        if (ps_layout_check_same(&d->saved->layout, &job->layout, &ignored) == 0)
            ps_layout_copy_history(&job->layout, &d->saved->layout);
        defaults = (struct ps_settings){0};
    } else if (inherit_options(d, &defaults, err) < 0) {
        return -1;
    }
    return ps_job_settings_complete(&job->settings, d->arena, &defaults, err) < 0
               ? -1
               : ps_job_derive(job, err);
}

static int build_job(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_setup *setup = d->setup;
    struct ps_job *job = &setup->job;
    struct ps_model model;
    d->source.parameters = d->options.set;
    if (choose_schema(d, err) < 0 ||
        ps_model_build(&model, d->arena, &d->source, &job->schema, PS_FOR_TRAINING, err) < 0)
        return -1;
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++)
        if (setup->data[i] &&
            ps_catalog_check_fit(ps_dataset_catalog(setup->data[i]), &model.schema, true, err) < 0)
            return -1;
    job->model_name = d->source.name;
    job->model_text = d->source.text;
    job->layout = model.layout;
    return complete_job(d, model.defaults, err) < 0 ||
                   check_metric(&model, "keep-best", job->options.keep_best, err) < 0
               ? -1
               : check_metric(&model, "monitor", job->options.monitor, err);
}

/* The file stays, for a start that comes before the first checkpoint. */
static int await_declaration(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_setup *setup = d->setup;
    if (d->config.is_dry)
        return ps_fail_usage(err, "a new job needs --model");
    if (ps_job_options_check(&d->options, err) < 0 || ps_setup_claim_run(d, err) < 0)
        return -1;
    struct ps_location file =
        ps_location_in(setup->held.folder, d->arena, err, PS_DECLARATION_FILE);
    if (!file.path ||
        (!ps_location_exists(file) && d->config.await_declaration(d->config.context, err) < 0))
        return -1;
    setup->declaration = file;
    d->checkpoint = ps_checkpoint_open_at(file, err);
    return d->checkpoint ? 0 : -1;
}

/* The job outlives the checkpoint that has its tensors. */
static int build_declared_job(struct ps_setup_state *d, struct ps_error *err)
{
    static struct ps_field number = {"record", .dtype = PS_I64};
    struct ps_setup *setup = d->setup;
    struct ps_job *job = &setup->job;
    if (!d->checkpoint && await_declaration(d, err) < 0)
        return -1;
    const struct ps_layout *layout = &ps_checkpoint_manifest(d->checkpoint)->layout;
    struct ps_buffer bytes = {0};
    ps_layout_put(&bytes, layout);
    ps_layout_put_tables(&bytes, layout);
    struct ps_cursor cursor = {ps_buffer_span(&bytes), bytes.failed};
    ps_layout_get(&cursor, d->arena, &job->layout);
    ps_layout_get_tables(&cursor, d->arena, &job->layout);
    ps_buffer_free(&bytes);
    if (cursor.failed)
        return ps_fail(err, "out of memory");
    job->model_name = PS_NO_MODEL;
    job->model_text = "";
    job->schema = setup->data[PS_DATA_TRAIN]
                      ? ps_dataset_catalog(setup->data[PS_DATA_TRAIN])->schema
                      : (struct ps_schema){&number, 1};
    return complete_job(d, (struct ps_settings){0}, err);
}

int ps_setup_choose_model(struct ps_setup_state *d, struct ps_error *err)
{
    return choose_model(d, err) < 0 ? -1 : check_sources(d, err);
}

int ps_setup_build_job(struct ps_setup_state *d, struct ps_error *err)
{
    return is_declared(d) ? build_declared_job(d, err) : build_job(d, err);
}
