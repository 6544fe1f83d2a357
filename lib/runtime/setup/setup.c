#include "runtime/setup/state.h"

#include "checkpoint/checkpoint.h"
#include "checkpoint/run_folder.h"
#include "data/sampler.h"
#include "os/home.h"
#include "runtime/server/checkpointer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { JOB_TEXT_MAX = 16 << 20 };

static int read_job_file(struct ps_settings *settings, struct ps_arena *arena, const char *name,
                         struct ps_error *err)
{
    const char *path = ps_home_find(arena, "job", name, &(struct ps_texts){0}, err);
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

int ps_setup_gather(struct ps_settings *given, struct ps_job_options *options,
                    struct ps_arena *arena, const struct ps_settings *flags, struct ps_error *err)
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
    char moment[32];
    struct tm parts;
    strftime(moment, sizeof moment, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &parts));
    return ps_arena_print(arena, err, "run-%s-%d", moment, (int)getpid());
}

static int copy_settings(struct ps_settings *copy, struct ps_arena *arena,
                         const struct ps_settings *settings, struct ps_error *err)
{
    struct ps_buffer bytes = {0};
    ps_settings_put(&bytes, settings);
    struct ps_cursor cursor = {ps_buffer_span(&bytes), bytes.failed};
    ps_settings_get(&cursor, arena, copy);
    ps_buffer_free(&bytes);
    return cursor.failed ? ps_fail(err, "out of memory") : 0;
}

int ps_setup_claim_run(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_run *held = &d->setup->held;
    struct ps_versions versions;
    struct ps_first_start first;
    if (ps_run_is_claimed(held))
        return 0;
    if (ps_run_claim(held, d->arena, err) < 0 ||
        ps_run_list_at(&versions, d->arena, held->folder, err) < 0 ||
        ps_first_start_read(&first, d->arena, held->folder, err) < 0)
        return -1;
    if (versions.count > 0 || ps_first_start_fixes_job(&first))
        return ps_fail(err, "%s was used by another job while this one started", d->setup->run);
    return 0;
}

static int find_saved_job(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_setup *setup = d->setup;
    bool is_dry = d->config.is_dry;
    if (!ps_path_exists(setup->run))
        return 0;
    if ((!is_dry && ps_run_claim(&setup->held, d->arena, err) < 0) ||
        ps_checkpointer_open_newest(&d->checkpoint, setup->held.folder,
                                    is_dry ? NULL : &setup->finding, err) < 0)
        return -1;
    d->saved = d->checkpoint ? ps_checkpoint_manifest(d->checkpoint) : NULL;
    return ps_setup_recall_first_start(d, err);
}

/* Lays the given options over those of the job that the folder holds. */
static int choose_settings(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_settings *settings = &d->setup->job.settings;
    const struct ps_settings *fixed =
        ps_first_start_fixes_job(&d->first) ? &d->first.settings : NULL;
    if (d->saved)
        fixed = &d->saved->settings;
    if ((fixed && copy_settings(settings, d->arena, fixed, err) < 0) ||
        ps_job_settings_overlay(settings, d->arena, &d->given, err) < 0 ||
        ps_job_options_read(&d->options, d->arena, settings, err) < 0)
        return -1;
    if (!fixed)
        return ps_setup_recall_slots(d, err);
    if (ps_job_settings_check_resume(settings, d->arena, fixed, err) < 0)
        return ps_fail_within(err, "cannot resume %s", d->setup->run);
    return d->saved ? ps_setup_check_init(d, err) : 0;
}

/* A schedule needs the job's length, and the model's gives way to that. */
static int settle_schedule(struct ps_setup_state *d, struct ps_error *err)
{
    const struct ps_job_options *o = &d->options;
    struct ps_settings *settings = &d->setup->job.settings;
    if (o->steps)
        return 0;
    if (o->schedule != PS_CONSTANT || (o->warmup.count && o->warmup.items[0].is_percentage))
        return ps_fail_usage(err,
                             "with --stream, a --schedule or a --warmup in percent needs --steps");
    static const struct ps_setting plain[] = {
        {"schedule", "constant"}, {"warmup", "0"}, {"epochs", "1"}};
    for (size_t i = 0; i < PS_COUNT_OF(plain); i++)
        if (!ps_settings_find(settings, plain[i].key) &&
            ps_settings_add(settings, d->arena, plain[i], err) < 0)
            return -1;
    return 0;
}

static struct ps_dataset *open_stream(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_setup *setup = d->setup;
    const char *path = d->options.train.items[0];
    struct ps_buffer *catalog = &setup->catalogs[PS_DATA_TRAIN];
    if (d->options.epochs > 1 || d->options.train.count > 1 || ps_path_is_folder(path) ||
        ps_path_is_url(path)) {
        ps_error_set(err, PS_ERROR_USAGE,
                     "--stream takes one pipe or file as --train, for one epoch");
        return NULL;
    }
    struct ps_ingest_config config = {.path = path,
                                      .is_path_given = ps_settings_find(&d->given, "train") != NULL,
                                      .run = &setup->held,
                                      .log = d->config.log,
                                      .wait_ms = d->config.wait_ms};
    if (settle_schedule(d, err) < 0 || !(setup->ingest = ps_ingest_open(config, err)))
        return NULL;
    ps_catalog_put_stream(catalog, ps_ingest_schema(setup->ingest));
    return ps_buffer_check(catalog, err) < 0
               ? NULL
               : ps_dataset_attach(ps_buffer_span(catalog), ps_ingest_fetcher(setup->ingest),
                                   (struct ps_shard_supplier){0}, err);
}

static struct ps_dataset *open_shards(struct ps_setup_state *d, enum ps_data_set set,
                                      struct ps_error *err)
{
    return ps_setup_list_shards(d, set, err) < 0
               ? NULL
               : ps_dataset_open(&d->shards[set], d->config.supplier, err);
}

static bool has_other_data(const struct ps_setup_state *d)
{
    uint64_t digest = ps_setup_digest(d->setup, PS_DATA_TRAIN);
    if (d->saved)
        return digest != d->saved->train_digest;
    return ps_first_start_fixes_job(&d->first) && digest != d->first.train_digest;
}

static int open_data(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_setup *setup = d->setup;
    const struct ps_texts *paths[PS_DATA_SET_COUNT] = {&d->options.train, &d->options.valid};
    setup->job.data[PS_DATA_TRAIN].record_count = d->options.records;
    setup->job.data[PS_DATA_VALID].record_count = d->options.valid_records;
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        if (paths[i]->count == 0)
            continue;
        bool is_stream = i == PS_DATA_TRAIN && d->options.stream;
        if (!(setup->data[i] = is_stream ? open_stream(d, err) : open_shards(d, i, err)))
            return -1;
        const struct ps_catalog *catalog = ps_dataset_catalog(setup->data[i]);
        if (!is_stream)
            ps_catalog_put(&setup->catalogs[i], catalog);
        if (ps_buffer_check(&setup->catalogs[i], err) < 0)
            return -1;
        setup->job.data[i] = (struct ps_job_data){ps_catalog_record_count(catalog),
                                                  ps_buffer_span(&setup->catalogs[i])};
    }
    if (has_other_data(d))
        return ps_fail(err,
                       "cannot resume %s: --train is not the data that the job was started with; "
                       "to go on with other data, use --init and a new --dir",
                       setup->run);

    /* A resume may start in another folder. */
    for (size_t i = 0; i < setup->job.settings.count; i++) {
        struct ps_setting *item = &setup->job.settings.items[i];
        bool is_path = strcmp(item->key, "train") == 0 || strcmp(item->key, "valid") == 0;
        if (is_path && !(item->value = ps_path_absolute(d->arena, item->value, err)))
            return -1;
    }
    return 0;
}

static int check_tables_unchanged(const struct ps_setup_state *d, struct ps_error *err)
{
    const struct ps_job *job = &d->setup->job;
    for (size_t t = 0; t < job->layout.table_count; t++) {
        const struct ps_saved_table *saved = &d->saved->tables[t];
        if (strcmp(saved->optimizer, ps_row_optimizer_name(&job->row_rules[t])) != 0 ||
            saved->form.decays != ps_job_row_form(job, t).decays)
            return ps_fail(err,
                           "cannot resume %s: table %s was started with optimizer=%s and %s "
                           "weight-decay, which --table cannot change",
                           d->setup->run, job->layout.tables[t].name, saved->optimizer,
                           saved->form.decays ? "a" : "no");
    }
    return 0;
}

static int take_checkpoint(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_setup *setup = d->setup;
    const struct ps_job *job = &setup->job;
    if (!d->saved) {
        struct ps_checkpoint *checkpoint = d->checkpoint;
        d->checkpoint = NULL;
        return ps_origin_open(&setup->origin, checkpoint, job, err);
    }
    if (ps_layout_check_same(&d->saved->layout, &job->layout, err) < 0)
        return ps_fail_within(err, "%s does not fit the model", ps_checkpoint_path(d->checkpoint));
    if (d->saved->version > job->pace.version_count)
        return ps_fail(err, "cannot resume %s: it is at version %ju, and %s ends the job at %ju",
                       setup->run, (uintmax_t)d->saved->version,
                       job->pace.version_count < job->pace.planned_count ? "--pause-at"
                                                                         : "--epochs or --steps",
                       (uintmax_t)job->pace.version_count);
    if (check_tables_unchanged(d, err) < 0)
        return -1;
    setup->opening.saved_version = d->saved->version;
    return ps_checkpointer_read_position(&setup->opening.position, d->checkpoint, setup, err);
}

uint64_t ps_setup_digest(const struct ps_setup *setup, enum ps_data_set set)
{
    return setup->data[set] ? ps_catalog_digest(ps_dataset_catalog(setup->data[set])) : 0;
}

int ps_setup_open(struct ps_setup *setup, struct ps_setup_config config, struct ps_error *err)
{
    *setup =
        (struct ps_setup){.held = ps_run_unclaimed(NULL), .opening.position.loss_average = NAN};
    struct ps_setup_state d = {setup, &setup->job.arena, config};
    if (ps_setup_gather(&d.given, &d.options, d.arena, config.flags, err) < 0 ||
        !(setup->run = d.options.dir ? d.options.dir : ps_setup_name_run(d.arena, err)))
        return -1;
    setup->held = ps_run_unclaimed(setup->run);
    bool is_sound = find_saved_job(&d, err) == 0 && choose_settings(&d, err) == 0 &&
                    ps_setup_choose_model(&d, err) == 0 && open_data(&d, err) == 0 &&
                    ps_setup_build_job(&d, err) == 0 &&
                    (!d.checkpoint || take_checkpoint(&d, err) == 0);
    ps_checkpoint_close(d.checkpoint);
    if (!is_sound || config.is_dry)
        return is_sound ? 0 : -1;
    if (ps_setup_claim_run(&d, err) < 0)
        return -1;
    if (setup->ingest &&
        ps_ingest_settle(setup->ingest, &setup->job, &setup->opening.position, err) < 0)
        return -1;
    return ps_setup_fix_job(&d, err);
}

uint64_t *ps_setup_list_records(const struct ps_setup *setup, uint64_t batch, size_t *count)
{
    const struct ps_step_plan *pace = &setup->job.pace;
    struct ps_error ignored;
    if (setup->job.options.records) {
        uint64_t *numbers = ps_allocate(pace->batch_size, sizeof *numbers, &ignored);
        *count = numbers ? ps_step_plan_batch_records(pace, batch) : 0;
        if (numbers)
            ps_job_list_counted(&setup->job, batch, numbers);
        return numbers;
    }
    struct ps_sampler_rules rules = {setup->job.options.seed, pace->batch_size, pace->slot_count,
                                     PS_WINDOW_SIZE};
    struct ps_sampler *order =
        ps_sampler_new(ps_dataset_catalog(setup->data[PS_DATA_TRAIN]), rules, &ignored);
    uint64_t *records = order ? ps_allocate(2 * rules.batch_size, sizeof *records, &ignored) : NULL;
    *count = records
                 ? ps_sampler_batch(order, batch / pace->epoch_batches, batch % pace->epoch_batches,
                                    records, records + rules.batch_size)
                 : 0;
    *count = PS_MIN(*count, ps_step_plan_batch_records(pace, batch));
    for (size_t i = 0; records && setup->ingest && i < *count; i++)
        records[i] = ps_ingest_record_number(setup->ingest, records[i]);
    ps_sampler_free(order);
    return records;
}

void ps_setup_close(struct ps_setup *setup)
{
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        ps_dataset_close(setup->data[i]);
        ps_buffer_free(&setup->catalogs[i]);
    }
    ps_ingest_close(setup->ingest);
    ps_origin_close(&setup->origin);
    ps_run_release(&setup->held);
    ps_arena_free(&setup->job.arena);
}
