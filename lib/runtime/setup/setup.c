#include "runtime/setup/state.h"

#include "checkpoint/checkpoint.h"
#include "checkpoint/run_folder.h"
#include "data/sampler.h"
#include "os/install_paths.h"
#include "runtime/server/checkpointer.h"

#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { JOB_TEXT_MAX = 16 << 20 };

static int read_job_file(struct ps_settings *settings, struct ps_arena *arena, const char *name,
                         struct ps_error *err)
{
    const char *path = ps_install_find_file(arena, "job", name, &(struct ps_texts){0}, err);
    char *text = path ? ps_file_read_text(arena, path, JOB_TEXT_MAX, err) : NULL;
    if (!text || ps_settings_parse(settings, arena, path, text, err) < 0)
        return -1;
    for (size_t i = 0; i < settings->count; i++)
        if (strcmp(settings->items[i].key, "job") == 0)
            return ps_fail_usage(err, "%s: a job file cannot name another",
                                 settings->items[i].origin);
    if (ps_options_merge_repeats(ps_job_option_table, settings, arena, err) < 0)
        return -1;
    struct ps_job_options ignored;
    return ps_job_options_read(&ignored, arena, settings, err);
}

int ps_setup_merge_options(struct ps_settings *given, struct ps_job_options *options,
                           struct ps_arena *arena, const struct ps_settings *flags,
                           struct ps_error *err)
{
    *given = (struct ps_settings){0};
    if (ps_job_options_read(options, arena, flags, err) < 0 ||
        (options->job && read_job_file(given, arena, options->job, err) < 0) ||
        ps_job_settings_overlay(given, arena, flags, err) < 0 ||
        ps_options_drop_overridden_pairs(ps_job_option_table, given, arena, err) < 0 ||
        ps_job_options_read(options, arena, given, err) < 0)
        return -1;
    return ps_job_options_check_mode(options, err);
}

const char *ps_setup_name_run(struct ps_arena *arena, struct ps_error *err)
{
    char date[32];
    struct tm parts;
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &parts));
    return ps_arena_print(arena, err, "run-%s-%d", date, (int)getpid());
}

int ps_setup_copy_manifest(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_buffer bytes = {0};
    ps_manifest_put(&bytes, ps_checkpoint_manifest(s->checkpoint));
    struct ps_cursor cursor = {ps_buffer_span(&bytes), bytes.failed};
    ps_manifest_get(&cursor, s->arena, &s->manifest);
    ps_buffer_free(&bytes);
    return cursor.failed ? ps_fail(err, "out of memory") : 0;
}

int ps_setup_lock_run(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_run_folder *dir = &s->setup->dir;
    struct ps_versions versions;
    struct ps_stored_job stored;
    if (ps_run_folder_is_claimed(dir))
        return 0;
    if (ps_run_folder_claim(dir, s->arena, err) < 0 ||
        ps_run_folder_list_at(&versions, s->arena, dir->folder, err) < 0 ||
        ps_stored_job_read(&stored, s->arena, dir->folder, err) < 0)
        return -1;
    if (versions.count > 0 || ps_stored_job_is_complete(&stored))
        return ps_fail(err, "%s was used by another job while this one started", s->setup->run);
    return 0;
}

static int find_saved_job(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_setup *setup = s->setup;
    bool is_dry = s->config.is_dry;
    if (!ps_path_exists(setup->run))
        return 0;
    if ((!is_dry && ps_run_folder_claim(&setup->dir, s->arena, err) < 0) ||
        ps_checkpointer_open_newest(&s->checkpoint, setup->dir.folder,
                                    is_dry ? NULL : &setup->warning, err) < 0 ||
        (s->checkpoint && ps_setup_copy_manifest(s, err) < 0))
        return -1;
    s->resumed = s->checkpoint ? &s->manifest : NULL;
    return ps_setup_read_stored_job(s, err);
}

/* Lays the given options over those of the job that the folder holds. */
static int choose_settings(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_settings *settings = &s->setup->job.settings;
    const struct ps_settings *previous =
        ps_stored_job_is_complete(&s->stored) ? &s->stored.settings : NULL;
    if (s->resumed)
        previous = &s->resumed->settings;
    if ((previous && ps_job_settings_overlay(settings, s->arena, previous, err) < 0) ||
        ps_job_settings_overlay(settings, s->arena, &s->given, err) < 0 ||
        ps_job_options_read(&s->options, s->arena, settings, err) < 0)
        return -1;
    if (!previous)
        return ps_setup_restore_micro_batches(s, err);
    if (ps_job_settings_check_resume(settings, s->arena, previous, err) < 0)
        return ps_fail_prefix(err, "cannot resume %s", s->setup->run);
    return s->resumed ? ps_setup_check_init(s, err) : 0;
}

/* A learning rate schedule needs the job's length. Without --steps a stream has none, so the
 * model's default schedule is dropped. */
static int choose_stream_schedule(struct ps_setup_state *s, struct ps_error *err)
{
    const struct ps_job_options *o = &s->options;
    struct ps_settings *settings = &s->setup->job.settings;
    if (o->steps)
        return 0;
    if (o->schedule != PS_CONSTANT || (o->warmup.count && o->warmup.items[0].is_percentage))
        return ps_fail_usage(err,
                             "with --stream, a --schedule or a --warmup in percent needs --steps");
    static const struct ps_setting defaults[] = {
        {"schedule", "constant"}, {"warmup", "0"}, {"epochs", "1"}};
    for (size_t i = 0; i < PS_COUNT_OF(defaults); i++)
        if (!ps_settings_find(settings, defaults[i].key) &&
            ps_settings_add(settings, s->arena, defaults[i], err) < 0)
            return -1;
    return 0;
}

static struct ps_dataset *open_stream(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_setup *setup = s->setup;
    const char *path = s->options.train.items[0];
    struct ps_buffer *catalog = &setup->catalogs[PS_DATA_TRAIN];
    if (s->options.epochs > 1 || s->options.train.count > 1 || ps_path_is_folder(path) ||
        ps_path_is_url(path)) {
        ps_error_set(err, PS_ERROR_USAGE,
                     "--stream takes one pipe or file as --train, for one epoch");
        return NULL;
    }
    struct ps_stream_ingest_config config = {.path = path,
                                             .is_path_given =
                                                 ps_settings_find(&s->given, "train") != NULL,
                                             .run = &setup->dir,
                                             .log = s->config.log,
                                             .wait_ms = s->config.wait_ms};
    if (choose_stream_schedule(s, err) < 0)
        return NULL;
    setup->ingest = ps_stream_ingest_open(config, err);
    return setup->ingest ? ps_stream_ingest_dataset(setup->ingest, catalog, err) : NULL;
}

static int open_data(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_setup *setup = s->setup;
    const struct ps_texts *paths[PS_DATA_SET_COUNT] = {&s->options.train, &s->options.valid};
    setup->job.data[PS_DATA_TRAIN].record_count = s->options.records;
    setup->job.data[PS_DATA_VALID].record_count = s->options.valid_records;
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        if (paths[i]->count == 0)
            continue;
        bool is_stream = i == PS_DATA_TRAIN && s->options.stream;
        setup->data[i] = is_stream ? open_stream(s, err) : ps_setup_open_shards(s, i, err);
        if (!setup->data[i])
            return -1;
        const struct ps_catalog *catalog = ps_dataset_catalog(setup->data[i]);
        if (!is_stream)
            ps_catalog_put(&setup->catalogs[i], catalog);
        if (ps_buffer_check(&setup->catalogs[i], err) < 0)
            return -1;
        setup->job.data[i] = (struct ps_job_data){ps_catalog_record_count(catalog),
                                                  ps_buffer_span(&setup->catalogs[i])};
    }
    uint64_t saved_digest = s->resumed ? s->resumed->train_digest : s->stored.train_digest;
    if ((s->resumed || ps_stored_job_is_complete(&s->stored)) &&
        ps_setup_digest(setup, PS_DATA_TRAIN) != saved_digest)
        return ps_fail(err,
                       "cannot resume %s: --train is not the data that the job was started with; "
                       "to go on with other data, use --init and a new --dir",
                       setup->run);

    /* A resume may have another working directory. */
    for (size_t i = 0; i < setup->job.settings.count; i++) {
        struct ps_setting *item = &setup->job.settings.items[i];
        if (strcmp(item->key, "train") != 0 && strcmp(item->key, "valid") != 0)
            continue;
        item->value = ps_path_absolute(s->arena, item->value, err);
        if (!item->value)
            return -1;
    }
    return 0;
}

static int check_tables_unchanged(const struct ps_setup_state *s, struct ps_error *err)
{
    const struct ps_job *job = &s->setup->job;
    for (size_t t = 0; t < job->layout.table_count; t++) {
        const struct ps_saved_table *saved = &s->resumed->tables[t];
        if (strcmp(saved->optimizer, ps_row_optimizer_name(&job->table_configs[t])) != 0 ||
            saved->form.decays != ps_job_row_form(job, t).decays)
            return ps_fail(err,
                           "cannot resume %s: table %s was started with optimizer=%s and %s "
                           "weight-decay, which --table cannot change",
                           s->setup->run, job->layout.tables[t].name, saved->optimizer,
                           saved->form.decays ? "a" : "no");
    }
    return 0;
}

static int take_checkpoint(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_setup *setup = s->setup;
    const struct ps_job *job = &setup->job;
    if (!s->resumed) {
        struct ps_checkpoint *checkpoint = s->checkpoint;
        s->checkpoint = NULL;
        return ps_init_checkpoint_open(&setup->init, checkpoint, job, &s->widening, err);
    }
    if (ps_layout_check_same(&s->resumed->layout, &job->layout, err) < 0)
        return ps_fail_prefix(err, "%s does not fit the model", ps_checkpoint_path(s->checkpoint));
    if (s->resumed->version > job->step_plan.version_count)
        return ps_fail(err, "cannot resume %s: it is at step %ju, and %s ends the job at %ju",
                       setup->run, (uintmax_t)s->resumed->version,
                       job->step_plan.version_count < job->step_plan.planned_count
                           ? "--pause-at"
                           : "--epochs or --steps",
                       (uintmax_t)job->step_plan.version_count);
    if (check_tables_unchanged(s, err) < 0)
        return -1;
    setup->initial.saved_version = s->resumed->version;
    return ps_checkpointer_read_position(&setup->initial.position, s->checkpoint, setup, err);
}

uint64_t ps_setup_digest(const struct ps_setup *setup, enum ps_data_set set)
{
    return setup->data[set] ? ps_catalog_digest(ps_dataset_catalog(setup->data[set])) : 0;
}

int ps_setup_open(struct ps_setup *setup, struct ps_setup_config config, struct ps_error *err)
{
    *setup = (struct ps_setup){.dir = ps_run_folder_unclaimed(NULL),
                               .initial.position.loss_average = NAN};
    struct ps_setup_state s = {.setup = setup, .arena = &setup->job.arena, .config = config};
    if (ps_setup_merge_options(&s.given, &s.options, s.arena, config.flags, err) < 0)
        return -1;
    setup->run = s.options.dir ? s.options.dir : ps_setup_name_run(s.arena, err);
    if (!setup->run)
        return -1;
    setup->dir = ps_run_folder_unclaimed(setup->run);
    bool is_valid = find_saved_job(&s, err) == 0 && choose_settings(&s, err) == 0 &&
                    ps_setup_choose_model(&s, err) == 0 && ps_setup_check_sources(&s, err) == 0 &&
                    open_data(&s, err) == 0 && ps_setup_build_job(&s, err) == 0 &&
                    (!s.checkpoint || take_checkpoint(&s, err) == 0);
    ps_checkpoint_close(s.checkpoint);
    if (!is_valid || config.is_dry)
        return is_valid ? 0 : -1;
    if (ps_setup_lock_run(&s, err) < 0)
        return -1;
    if (setup->ingest &&
        ps_stream_ingest_attach(setup->ingest, &setup->job, &setup->initial.position, err) < 0)
        return -1;
    return ps_setup_store_job(&s, err);
}

uint64_t *ps_setup_list_records(const struct ps_setup *setup, uint64_t batch, size_t *count)
{
    const struct ps_step_plan *plan = &setup->job.step_plan;
    struct ps_error ignored;
    size_t size = plan->batch_size;
    uint64_t *records = ps_allocate(2 * size, sizeof *records, &ignored); /* and then their keys */
    *count = records ? ps_step_plan_batch_records(plan, batch) : 0;
    if (!records)
        return NULL;
    if (setup->job.options.records) {
        ps_job_list_records(&setup->job, batch, records);
        return records;
    }
    struct ps_sampler_config rules = {.seed = setup->job.options.seed,
                                      .batch_size = size,
                                      .lane_count = plan->lane_count,
                                      .window_size = PS_WINDOW_SIZE};
    struct ps_sampler *sampler =
        ps_sampler_new(ps_dataset_catalog(setup->data[PS_DATA_TRAIN]), rules, &ignored);
    uint64_t epoch = batch / plan->epoch_batches, position = batch % plan->epoch_batches;
    size_t listed =
        sampler ? ps_sampler_batch(sampler, epoch, position, records, records + size) : 0;
    *count = PS_MIN(*count, listed);
    for (size_t i = 0; setup->ingest && i < *count; i++)
        records[i] = ps_stream_ingest_record_number(setup->ingest, records[i]);
    ps_sampler_free(sampler);
    return records;
}

void ps_setup_close(struct ps_setup *setup)
{
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        ps_dataset_close(setup->data[i]);
        ps_buffer_free(&setup->catalogs[i]);
    }
    ps_stream_ingest_close(setup->ingest);
    ps_init_checkpoint_close(&setup->init);
    ps_run_folder_release(&setup->dir);
    ps_arena_free(&setup->job.arena);
}
