/* Holds a job to what its first start fixed: its options, its shards and its --init. */
#include "runtime/setup/state.h"

#include "checkpoint/checkpoint.h"
#include "monitor/past_events.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char *const data_keys[PS_DATA_SET_COUNT] = {"train", "valid"};

static const char *slots_key(const struct ps_job_options *options)
{
    return options->mode == PS_SYNC ? "grads-to-wait" : "lanes";
}

static bool is_of_init(const char *key)
{
    return strcmp(key, "init") == 0 || strncmp(key, "init-", strlen("init-")) == 0;
}

bool ps_setup_follows_crash(const struct ps_setup_state *d)
{
    return ps_past_ends_in_crash(d->setup->held.folder);
}

/* Whoever gives an input to a job that is done means it as it is now, not as it was then. */
static bool is_done(const struct ps_setup_state *d)
{
    return d->saved && d->saved->is_final && !ps_setup_follows_crash(d);
}

static int add_event_option(struct ps_setup_state *d, const char *key, const json_t *value,
                            struct ps_error *err)
{
    if (!json_is_string(value))
        return 0;
    struct ps_setting item = {ps_arena_print(d->arena, err, "%s", key),
                              ps_arena_print(d->arena, err, "%s", json_string_value(value))};
    return item.key && item.value ? ps_settings_add(&d->first.settings, d->arena, item, err) : -1;
}

/* For a run whose first-start does not tell of its --init. */
static int recall_init_from_events(struct ps_setup_state *d, struct ps_error *err)
{
    json_t *options = ps_past_first_options(d->setup->held.folder);
    int result = 0;
    for (const struct ps_option *option = ps_job_option_table; result == 0 && option->name;
         option++) {
        const json_t *value =
            is_of_init(option->name) ? json_object_get(options, option->name) : NULL;
        result = add_event_option(d, option->name, value, err);
        for (size_t i = 0; result == 0 && i < json_array_size(value); i++)
            result = add_event_option(d, option->name, json_array_get(value, i), err);
    }
    json_decref(options);
    return result;
}

int ps_setup_recall_first_start(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_first_start *first = &d->first;
    /* A checkpoint can do without it, and may have been moved here from another job's folder. */
    if (ps_first_start_read(first, d->arena, d->setup->held.folder, err) < 0 &&
        !(d->saved && err->kind == PS_ERROR_DAMAGED))
        return -1;
    if (!d->saved ||
        (ps_first_start_fixes_job(first) && first->train_digest == d->saved->train_digest))
        return 0;
    *first = (struct ps_first_start){0};
    return recall_init_from_events(d, err);
}

int ps_setup_recall_slots(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_settings *settings = &d->setup->job.settings;
    const char *key = slots_key(&d->options), *value = ps_settings_find(&d->first.settings, key);
    if (!value || ps_settings_find(settings, key))
        return 0;
    return ps_settings_add(settings, d->arena, (struct ps_setting){key, value}, err);
}

/* As days, days/ and ./days do. */
static bool lead_to_one_file(const char *one, const char *other)
{
    char resolved[PATH_MAX], other_resolved[PATH_MAX];
    return realpath(one, resolved) && realpath(other, other_resolved) &&
           strcmp(resolved, other_resolved) == 0;
}

/* Returns 1 if the paths lead the same way from here, 0 if not, or -1. */
static int are_same_paths(const struct ps_texts *these, const struct ps_texts *those,
                          struct ps_arena *arena, struct ps_error *err)
{
    if (these->count != those->count)
        return 0;
    for (size_t i = 0; i < these->count; i++) {
        const char *one = ps_path_absolute(arena, these->items[i], err),
                   *other = ps_path_absolute(arena, those->items[i], err);
        if (!one || !other)
            return -1;
        if (strcmp(one, other) != 0 && !lead_to_one_file(one, other))
            return 0;
    }
    return 1;
}

static bool are_all_there(const struct ps_texts *shards)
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

/* Shards that are gone may have been renamed, which the digest will tell. */
static int keeps_shards(struct ps_setup_state *d, enum ps_data_set set, struct ps_error *err)
{
    struct ps_job_options first;
    const struct ps_texts *shards = &d->first.shards[set];
    if (shards->count == 0 || !are_all_there(shards) ||
        (ps_settings_find(&d->given, data_keys[set]) && is_done(d)))
        return 0;
    if (ps_job_options_read(&first, d->arena, &d->first.settings, err) < 0)
        return -1;
    return are_same_paths(paths_of(&d->options, set), paths_of(&first, set), d->arena, err);
}

static int list_anew(struct ps_texts *shards, struct ps_arena *arena, const struct ps_texts *paths,
                     struct ps_error *err)
{
    for (size_t i = 0; i < paths->count; i++)
        if (ps_shards_list(shards, arena, paths->items[i], err) < 0)
            return -1;
    return 0;
}

int ps_setup_list_shards(struct ps_setup_state *d, enum ps_data_set set, struct ps_error *err)
{
    struct ps_texts *shards = &d->shards[set];
    int keeps = keeps_shards(d, set, err);
    if (keeps < 0 || list_anew(shards, d->arena, paths_of(&d->options, set), err) < 0)
        return -1;
    if (!keeps || shards->count == d->first.shards[set].count)
        return 0;
    *shards = d->first.shards[set];
    ps_log_say(d->config.log, PS_LOG_NOTE,
               "--%s has gained shards since the job's first start; the job keeps to its %zu",
               data_keys[set], shards->count);
    return 0;
}

static int fail_other_init(const struct ps_setup_state *d, const char *option, struct ps_error *err)
{
    return ps_fail(err,
                   "cannot resume %s: --%s is not what the job was started with; leave out --init "
                   "to resume, or start the new job in a new --dir",
                   d->setup->run, option);
}

/* Returns 1 if --init has the name that the first start gave it, 0 if not, or -1. */
static int compare_init_options(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_job_options first, given;
    if (ps_job_options_read(&first, d->arena, &d->first.settings, err) < 0 ||
        ps_job_options_read(&given, d->arena, &d->given, err) < 0)
        return -1;
    if (!first.init)
        return fail_other_init(d, "init", err);
    /* Where no hash was noted, the job is from before the option, and took only the weights. */
    if (!d->first.init_hash || !*d->first.init_hash)
        first.init_weights_only = given.init_weights_only;
    for (const struct ps_option *option = ps_job_option_table; given.init && option->name; option++)
        if (is_of_init(option->name) && strcmp(option->name, "init") != 0 &&
            !ps_option_agrees(option, &given, &first))
            return fail_other_init(d, option->name, err);
    return are_same_paths(&(struct ps_texts){&d->options.init, 1},
                          &(struct ps_texts){&first.init, 1}, d->arena, err);
}

static bool is_later_version(const char *path, const char *earlier_path)
{
    uint64_t version, earlier;
    return ps_run_parse_name(ps_path_base(path), &version) &&
           ps_run_parse_name(ps_path_base(earlier_path), &earlier) && version > earlier;
}

/* The same command must go on resuming after its --init was removed, or while the run that it names
 * trains on. */
int ps_setup_check_init(struct ps_setup_state *d, struct ps_error *err)
{
    const char *name = d->options.init, *wanted = d->first.init_hash;
    if (!name)
        return 0;
    int has_same_name = compare_init_options(d, err);
    if (has_same_name < 0)
        return -1;
    if (!wanted || !*wanted)
        return has_same_name ? 0 : fail_other_init(d, "init", err);
    struct ps_state_hash hash;
    struct ps_checkpoint *checkpoint = ps_checkpoint_open(name, err);
    bool is_read = checkpoint && ps_checkpoint_hash(checkpoint, &hash, err) == 0;
    bool has_trained_on =
        checkpoint && is_later_version(ps_checkpoint_path(checkpoint), d->first.init_path);
    ps_checkpoint_close(checkpoint);
    if (!is_read)
        return has_same_name ? 0 : ps_fail_within(err, "--init");
    if (strcmp(hash.text, wanted) == 0 ||
        (has_same_name && ((has_trained_on && !is_done(d)) || ps_setup_follows_crash(d))))
        return 0;
    return fail_other_init(d, "init", err);
}

/* A run that --init names may have a newer checkpoint by now. */
static const char *find_init(struct ps_setup_state *d, struct ps_error *err)
{
    if (!ps_first_start_fixes_job(&d->first))
        return d->options.init;
    int has_same_name = compare_init_options(d, err);
    if (has_same_name < 0)
        return NULL;
    return has_same_name && ps_path_exists(d->first.init_path) ? d->first.init_path
                                                               : d->options.init;
}

int ps_setup_open_init(struct ps_setup_state *d, struct ps_error *err)
{
    struct ps_state_hash hash;
    const char *name = find_init(d, err);
    if (!name)
        return -1;
    d->checkpoint = ps_checkpoint_open(name, err);
    if (!d->checkpoint || ps_checkpoint_allow_rewind(d->checkpoint, err) < 0 ||
        ps_checkpoint_hash(d->checkpoint, &hash, err) < 0 ||
        ps_checkpoint_rewind(d->checkpoint, err) < 0)
        return ps_fail_within(err, "--init");
    if (ps_first_start_fixes_job(&d->first) && strcmp(hash.text, d->first.init_hash) != 0)
        return fail_other_init(d, "init", err);
    const char *path = ps_arena_print(d->arena, err, "%s", ps_checkpoint_path(d->checkpoint));
    d->first.init_path = path ? ps_path_absolute(d->arena, path, err) : NULL;
    d->first.init_hash = ps_arena_print(d->arena, err, "%s", hash.text);
    return d->first.init_path && d->first.init_hash ? 0 : -1;
}

/* A later start may come from another folder. */
static int add_init_settings(struct ps_settings *settings, struct ps_arena *arena,
                             const struct ps_settings *source, struct ps_error *err)
{
    for (size_t i = 0; i < source->count; i++) {
        struct ps_setting item = source->items[i];
        if (strcmp(item.key, "init") == 0)
            item.value = ps_path_absolute(arena, item.value, err);
        if (is_of_init(item.key) &&
            (!item.value || ps_settings_add(settings, arena, item, err) < 0))
            return -1;
    }
    return 0;
}

static int add_absolute_paths(struct ps_texts *all, struct ps_arena *arena,
                              const struct ps_texts *paths, struct ps_error *err)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = ps_path_absolute(arena, paths->items[i], err);
        if (!path || ps_texts_add(all, arena, path, err) < 0)
            return -1;
    }
    return 0;
}

int ps_setup_fix_job(struct ps_setup_state *d, struct ps_error *err)
{
    const struct ps_job *job = &d->setup->job;
    struct ps_first_start first = {
        .model_name = job->model_name,
        .model_text = job->model_text,
        .train_digest = ps_setup_digest(d->setup, PS_DATA_TRAIN),
        .init_path = d->first.init_path ? d->first.init_path : "",
        .init_hash = d->first.init_hash ? d->first.init_hash : "",
    };
    if (ps_job_settings_overlay(&first.settings, d->arena, &job->settings, err) < 0)
        return -1;
    ps_job_settings_strip(&first.settings);
    if (add_init_settings(&first.settings, d->arena, d->saved ? &d->first.settings : &job->settings,
                          err) < 0)
        return -1;
    for (size_t set = 0; set < PS_DATA_SET_COUNT; set++)
        if (add_absolute_paths(&first.shards[set], d->arena, &d->shards[set], err) < 0)
            return -1;
    return ps_first_start_write(&first, d->setup->held.folder, err);
}

/* It starts over then, but another --workers must not change its bits. */
void ps_setup_withdraw(struct ps_setup *setup)
{
    struct ps_error ignored;
    struct ps_versions versions;
    const char *key = slots_key(&setup->job.options);
    struct ps_setting slots = {key, ps_settings_find(&setup->job.settings, key)};
    if (ps_run_list_at(&versions, &setup->job.arena, setup->held.folder, &ignored) == 0 &&
        versions.count == 0 && ps_run_check_claim(&setup->held, &ignored) == 0)
        (void)!ps_first_start_write(&(struct ps_first_start){.settings = {&slots, 1}},
                                    setup->held.folder, &ignored);
}
