/* Stores a job's definition, and checks that a later start has the same options, shards and --init.
 * The same command must keep resuming while its inputs grow, move or are removed. */
#include "runtime/setup/state.h"

#include "checkpoint/checkpoint.h"
#include "monitor/past_events.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char *const data_keys[PS_DATA_SET_COUNT] = {"train", "valid"};

static const char *micro_batches_key(const struct ps_job_options *options)
{
    return options->mode == PS_SYNC ? "grads-to-wait" : "lanes";
}

static bool is_init_option(const char *key)
{
    return strcmp(key, "init") == 0 || strncmp(key, "init-", strlen("init-")) == 0;
}

bool ps_setup_follows_crash(const struct ps_setup_state *s)
{
    return ps_past_ends_in_crash(s->setup->dir.folder);
}

/* A user who gives an input to a finished job means the input as it is today. */
static bool is_done(const struct ps_setup_state *s)
{
    return s->resumed && s->resumed->is_final && !ps_setup_follows_crash(s);
}

static int add_event_option(struct ps_setup_state *s, const char *key, const json_t *value,
                            struct ps_error *err)
{
    if (!json_is_string(value))
        return 0;
    struct ps_setting item = {ps_arena_print(s->arena, err, "%s", key),
                              ps_arena_print(s->arena, err, "%s", json_string_value(value))};
    return item.key && item.value ? ps_settings_add(&s->stored.settings, s->arena, item, err) : -1;
}

/* For a run whose stored job is missing or is not its own. */
static int read_init_from_events(struct ps_setup_state *s, struct ps_error *err)
{
    json_t *options = ps_past_first_options(s->setup->dir.folder);
    int result = 0;
    for (const struct ps_option *option = ps_job_option_table; result == 0 && option->name;
         option++) {
        const json_t *value =
            is_init_option(option->name) ? json_object_get(options, option->name) : NULL;
        result = add_event_option(s, option->name, value, err);
        for (size_t i = 0; result == 0 && i < json_array_size(value); i++)
            result = add_event_option(s, option->name, json_array_get(value, i), err);
    }
    json_decref(options);
    return result;
}

int ps_setup_read_stored_job(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_stored_job *stored = &s->stored;
    /* A resume can do without the file, and its checkpoint may come from another job's folder. */
    if (ps_stored_job_read(stored, s->arena, s->setup->dir.folder, err) < 0 &&
        !(s->resumed && err->kind == PS_ERROR_DAMAGED))
        return -1;
    if (!s->resumed ||
        (ps_stored_job_is_complete(stored) && stored->train_digest == s->resumed->train_digest))
        return 0;
    *stored = (struct ps_stored_job){0};
    return read_init_from_events(s, err);
}

int ps_setup_restore_micro_batches(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_settings *settings = &s->setup->job.settings;
    const char *key = micro_batches_key(&s->options),
               *value = ps_settings_find(&s->stored.settings, key);
    if (!value || ps_settings_find(settings, key))
        return 0;
    return ps_settings_add(settings, s->arena, (struct ps_setting){key, value}, err);
}

/* For example days, days/ and ./days. */
static bool are_same_file(const char *one, const char *other)
{
    char resolved[PATH_MAX], other_resolved[PATH_MAX];
    return realpath(one, resolved) && realpath(other, other_resolved) &&
           strcmp(resolved, other_resolved) == 0;
}

/* Returns 1 if the lists name the same files, 0 if not, or -1. */
static int are_same_paths(const struct ps_texts *left, const struct ps_texts *right,
                          struct ps_arena *arena, struct ps_error *err)
{
    if (left->count != right->count)
        return 0;
    for (size_t i = 0; i < left->count; i++) {
        const char *one = ps_path_absolute(arena, left->items[i], err),
                   *other = ps_path_absolute(arena, right->items[i], err);
        if (!one || !other)
            return -1;
        if (strcmp(one, other) != 0 && !are_same_file(one, other))
            return 0;
    }
    return 1;
}

static bool all_exist(const struct ps_texts *shards)
{
    for (size_t i = 0; i < shards->count; i++)
        if (!ps_path_is_url(shards->items[i]) && !ps_path_exists(shards->items[i]))
            return false;
    return true;
}

static const struct ps_texts *paths_of(const struct ps_job_options *options, enum ps_data_set set)
{
    return set == PS_DATA_TRAIN ? &options->train : &options->valid;
}

/* Returns 1 if the job keeps to its stored list of shards, 0 if not, or -1. Shards that are gone
 * may have been renamed, which the digest will tell. */
static int keeps_shards(struct ps_setup_state *s, enum ps_data_set set, struct ps_error *err)
{
    struct ps_job_options stored;
    const struct ps_texts *shards = &s->stored.shards[set];
    if (shards->count == 0 || !all_exist(shards) ||
        (ps_settings_find(&s->given, data_keys[set]) && is_done(s)))
        return 0;
    if (ps_job_options_read(&stored, s->arena, &s->stored.settings, err) < 0)
        return -1;
    return are_same_paths(paths_of(&s->options, set), paths_of(&stored, set), s->arena, err);
}

struct ps_dataset *ps_setup_open_shards(struct ps_setup_state *s, enum ps_data_set set,
                                        struct ps_error *err)
{
    const struct ps_texts *paths = paths_of(&s->options, set);
    struct ps_texts *shards = &s->shards[set];
    int keeps = keeps_shards(s, set, err);
    if (keeps < 0)
        return NULL;
    for (size_t i = 0; i < paths->count; i++)
        if (ps_shards_list(shards, s->arena, paths->items[i], err) < 0)
            return NULL;
    if (keeps && shards->count != s->stored.shards[set].count) {
        *shards = s->stored.shards[set];
        ps_log_printf(
            s->config.log, PS_LOG_NOTE,
            "--%s has gained shards since the job's first start; the job keeps to its %zu",
            data_keys[set], shards->count);
    }
    return ps_dataset_open(shards, s->config.supplier, err);
}

static int fail_other_init(const struct ps_setup_state *s, const char *option, struct ps_error *err)
{
    return ps_fail(err,
                   "cannot resume %s: --%s is not what the job was started with; leave out --init "
                   "to resume, or start the new job in a new --dir",
                   s->setup->run, option);
}

/* Returns 1 if --init has its stored path, 0 if it has another, or -1. */
static int compare_init_options(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_job_options stored, given;
    if (ps_job_options_read(&stored, s->arena, &s->stored.settings, err) < 0 ||
        ps_job_options_read(&given, s->arena, &s->given, err) < 0)
        return -1;
    if (!stored.init)
        return fail_other_init(s, "init", err);
    /* A job without a stored hash predates --init-weights-only, and took only the weights. */
    if (!s->stored.init_hash || !*s->stored.init_hash)
        stored.init_weights_only = given.init_weights_only;
    for (const struct ps_option *option = ps_job_option_table; given.init && option->name; option++)
        if (is_init_option(option->name) && strcmp(option->name, "init") != 0 &&
            !ps_option_values_equal(option, &given, &stored))
            return fail_other_init(s, option->name, err);
    return are_same_paths(&(struct ps_texts){&s->options.init, 1},
                          &(struct ps_texts){&stored.init, 1}, s->arena, err);
}

static bool is_later_version(const char *path, const char *earlier_path)
{
    uint64_t version, earlier;
    return ps_run_folder_parse_name(ps_path_base(path), &version) &&
           ps_run_folder_parse_name(ps_path_base(earlier_path), &earlier) && version > earlier;
}

/* The same command must resume after its --init was removed, or while the run that --init names
 * trains on. The hash reads the whole checkpoint, so it comes last. */
int ps_setup_check_init(struct ps_setup_state *s, struct ps_error *err)
{
    const char *name = s->options.init, *wanted = s->stored.init_hash;
    if (!name)
        return 0;
    int has_same_name = compare_init_options(s, err);
    if (has_same_name < 0)
        return -1;
    if (!wanted || !*wanted)
        return has_same_name ? 0 : fail_other_init(s, "init", err);
    if (has_same_name && ps_setup_follows_crash(s))
        return 0;
    struct ps_checkpoint *checkpoint = ps_checkpoint_open(name, err);
    bool has_trained_on = checkpoint && has_same_name && !is_done(s) &&
                          is_later_version(ps_checkpoint_path(checkpoint), s->stored.init_path);
    struct ps_state_hash hash;
    bool is_hashed =
        checkpoint && !has_trained_on && ps_checkpoint_hash(checkpoint, &hash, err) == 0;
    ps_checkpoint_close(checkpoint);
    if (!is_hashed)
        return has_same_name ? 0 : ps_fail_prefix(err, "--init");
    return strcmp(hash.text, wanted) == 0 ? 0 : fail_other_init(s, "init", err);
}

int ps_setup_open_init(struct ps_setup_state *s, struct ps_error *err)
{
    struct ps_state_hash hash;
    bool is_restart = ps_stored_job_is_complete(&s->stored);
    int has_same_name = is_restart ? compare_init_options(s, err) : 0;
    if (has_same_name < 0)
        return -1;
    /* A run that --init names may have a newer checkpoint by now. */
    bool keeps_path = has_same_name && ps_path_exists(s->stored.init_path);
    s->checkpoint = ps_checkpoint_open(keeps_path ? s->stored.init_path : s->options.init, err);
    if (!s->checkpoint || ps_checkpoint_allow_rewind(s->checkpoint, err) < 0 ||
        ps_checkpoint_hash(s->checkpoint, &hash, err) < 0 ||
        ps_checkpoint_rewind(s->checkpoint, err) < 0 || ps_setup_copy_manifest(s, err) < 0)
        return ps_fail_prefix(err, "--init");
    if (is_restart && strcmp(hash.text, s->stored.init_hash) != 0)
        return fail_other_init(s, "init", err);
    const char *path = ps_arena_print(s->arena, err, "%s", ps_checkpoint_path(s->checkpoint));
    s->stored.init_path = path ? ps_path_absolute(s->arena, path, err) : NULL;
    s->stored.init_hash = ps_arena_print(s->arena, err, "%s", hash.text);
    return s->stored.init_path && s->stored.init_hash ? 0 : -1;
}

/* The path is made absolute, because a later start may have another working directory. */
static int add_init_settings(struct ps_settings *settings, struct ps_arena *arena,
                             const struct ps_settings *source, struct ps_error *err)
{
    for (size_t i = 0; i < source->count; i++) {
        struct ps_setting item = source->items[i];
        if (strcmp(item.key, "init") == 0)
            item.value = ps_path_absolute(arena, item.value, err);
        if (is_init_option(item.key) &&
            (!item.value || ps_settings_add(settings, arena, item, err) < 0))
            return -1;
    }
    return 0;
}

int ps_setup_store_job(struct ps_setup_state *s, struct ps_error *err)
{
    const struct ps_job *job = &s->setup->job;
    struct ps_stored_job stored = {
        .model_name = job->model_name,
        .model_text = job->model_text,
        .train_digest = ps_setup_digest(s->setup, PS_DATA_TRAIN),
        .init_path = s->stored.init_path ? s->stored.init_path : "",
        .init_hash = s->stored.init_hash ? s->stored.init_hash : "",
    };
    if (ps_job_settings_overlay(&stored.settings, s->arena, &job->settings, err) < 0)
        return -1;
    ps_job_settings_strip(&stored.settings);
    if (add_init_settings(&stored.settings, s->arena,
                          s->resumed ? &s->stored.settings : &job->settings, err) < 0)
        return -1;
    for (size_t set = 0; set < PS_DATA_SET_COUNT; set++) {
        for (size_t i = 0; i < s->shards[set].count; i++) {
            const char *path = ps_path_absolute(s->arena, s->shards[set].items[i], err);
            if (!path || ps_texts_add(&stored.shards[set], s->arena, path, err) < 0)
                return -1;
        }
    }
    return ps_stored_job_write(&stored, s->setup->dir.folder, err);
}

/* Only the count of micro-batches stays, so that another --workers cannot change the result. */
void ps_setup_forget_job(struct ps_setup *setup)
{
    struct ps_error ignored;
    struct ps_versions versions;
    const char *key = micro_batches_key(&setup->job.options);
    struct ps_setting micro_batches = {key, ps_settings_find(&setup->job.settings, key)};
    if (ps_run_folder_list_at(&versions, &setup->job.arena, setup->dir.folder, &ignored) == 0 &&
        versions.count == 0 && ps_run_folder_check_claim(&setup->dir, &ignored) == 0)
        (void)!ps_stored_job_write(&(struct ps_stored_job){.settings = {&micro_batches, 1}},
                                   setup->dir.folder, &ignored);
}
