#include "tune/experiment.h"

#include "launch/absolute_paths.h"
#include "os/atomic_file.h"
#include "runtime/setup/setup.h"
#include "tune/successive_halving.h"

#include <unistd.h>

#define FORMAT "1"

enum { TEXT_MAX = 16 << 20 };

#define AT(member) offsetof(struct ps_experiment_config, member)

// clang-format off
const struct ps_option ps_experiment_option_table[] = {
    {"vary", PS_OPTION_LIST, AT(vary), "NAME=VALUES",
     "a hyperparameter (job option or set.NAME): A,B,C or LOW..HIGH[:log]"},
    {"best", PS_OPTION_TEXT, AT(metric), "METRIC",
     "the validation metric to optimize (default: loss)"},
    {"trials", PS_OPTION_COUNT, AT(trial_count), "N",
     "trials for a random search (default: the whole grid)", NULL, 1, PS_TRIALS_MAX},
    {"rungs", PS_OPTION_COUNT, AT(rung_count), "N",
     "rounds of successive halving (default: 3)", NULL, 1, PS_RUNGS_MAX},
    {"reduction", PS_OPTION_COUNT, AT(reduction), "N",
     "promote the best 1/N of each rung (default: 3)", NULL, 2, 1000},
    {"parallel", PS_OPTION_COUNT, AT(parallel_count), "N", "the number of concurrent trials", "1", 1,
     PS_TRIALS_MAX},
    {"launcher", PS_OPTION_TEXT, AT(launcher), "COMMAND",
     "a prefix for each trial's ps-run, such as srun"},
    {0},
};
// clang-format on

/* The file has `format`, `started-in`, the options above, and then the job's options. */
struct saved {
    struct ps_experiment_config config;
    struct ps_settings job;
    const char *format, *start_folder;
};

static int read_saved(struct saved *saved, struct ps_arena *arena, const char *path,
                      struct ps_error *err)
{
    struct ps_settings all = {0}, own = {0};
    char *text = ps_file_read_text(arena, path, TEXT_MAX, err);
    if (!text || ps_settings_parse(&all, arena, path, text, err) < 0)
        return -1;
    saved->format = ps_settings_find(&all, "format");
    saved->start_folder = ps_settings_find(&all, "started-in");
    if (!saved->format || strcmp(saved->format, FORMAT) != 0)
        return ps_fail(err, "%s has format %s, and this pskit reads " FORMAT, path,
                       saved->format ? saved->format : "0");
    ps_settings_remove(&all, "format");
    ps_settings_remove(&all, "started-in");
    for (size_t i = 0; i < all.count; i++) {
        bool is_own = ps_option_find(ps_experiment_option_table, all.items[i].key);
        if (ps_settings_add(is_own ? &own : &saved->job, arena, all.items[i], err) < 0)
            return -1;
    }
    if (ps_options_apply(ps_experiment_option_table, &saved->config, arena, &own, err) < 0)
        return -1;
    return ps_options_drop_overridden_pairs(ps_job_option_table, &saved->job, arena, err);
}

static int check_input(const struct ps_setting *item, const char *folder, struct ps_arena *arena,
                       struct ps_error *err)
{
    bool is_data = strcmp(item->key, "train") == 0 || strcmp(item->key, "valid") == 0;
    bool is_read = ps_job_option_is_input(item->key) || strcmp(item->key, "model") == 0;
    if (!is_read || ps_path_is_url(item->value))
        return 0;
    const char *path = ps_absolute_path(item->value, folder, arena, err);
    if (!path)
        return -1;
    bool is_special = ps_path_exists(path) && !ps_path_is_file(path) && !ps_path_is_folder(path);
    if (is_special || strcmp(path, "-") == 0)
        return ps_fail_usage(err, "--%s cannot be a pipe, as every trial reads it", item->key);
    if (is_data && !ps_path_exists(path))
        return ps_fail(err, "--%s %s: there is no such file", item->key, item->value);
    return 0;
}

/* Paths become absolute, as a resumed search or a launcher may start in another folder. */
static int resolve_inputs(struct ps_settings *job, const char *folder, struct ps_arena *arena,
                          struct ps_error *err)
{
    for (size_t i = 0; i < job->count; i++)
        if (check_input(&job->items[i], folder, arena, err) < 0)
            return -1;
    return ps_absolute_job_paths(job, folder, arena, err);
}

/* The lines of the file that a resumed search cannot change. */
static const char *fixed_text(const struct ps_experiment_config *c, const struct ps_settings *job,
                              struct ps_arena *arena, struct ps_error *err)
{
    struct ps_settings own = {0};
    for (size_t i = 0; i < c->vary.count; i++)
        if (ps_settings_add(&own, arena, (struct ps_setting){"vary", c->vary.items[i]}, err) < 0)
            return NULL;
    const char *first = ps_settings_text(&own, arena, err);
    const char *second = first ? ps_settings_text(job, arena, err) : NULL;
    if (!second)
        return NULL;
    return ps_arena_print(arena, err, "rungs = %ju\nreduction = %ju\n%s\n%s",
                          (uintmax_t)c->rung_count, (uintmax_t)c->reduction, first, second);
}

static int check_unchanged(struct ps_experiment *e, const struct saved *saved, struct ps_error *err)
{
    const char *now = fixed_text(&e->config, &e->job, &e->arena, err);
    const char *then = now ? fixed_text(&saved->config, &saved->job, &e->arena, err) : NULL;
    if (!then)
        return -1;
    size_t line = 0;
    for (size_t i = 0; now[i] && now[i] == then[i]; i++)
        line = now[i] == '\n' ? i + 1 : line;
    if (strcmp(now, then) != 0)
        return ps_fail(err, "cannot resume %s: it was started with `%.*s` where this has `%.*s`",
                       e->folder, (int)strcspn(then + line, "\n"), then + line,
                       (int)strcspn(now + line, "\n"), now + line);
    if (e->config.trial_count < saved->config.trial_count)
        return ps_fail(err, "cannot resume %s with fewer than its %ju --trials", e->folder,
                       (uintmax_t)saved->config.trial_count);
    return 0;
}

static void fill_in(struct ps_experiment_config *c, const struct ps_experiment_config *fallback)
{
    c->vary = c->vary.count ? c->vary : fallback->vary;
    c->metric = c->metric ? c->metric : fallback->metric;
    c->trial_count = c->trial_count ? c->trial_count : fallback->trial_count;
    c->rung_count = c->rung_count ? c->rung_count : fallback->rung_count;
    c->reduction = c->reduction ? c->reduction : fallback->reduction;
}

static int count_trials(struct ps_experiment *e, struct ps_error *err)
{
    uint64_t grid_count = e->space.grid_count, *count = &e->config.trial_count;
    if (*count == 0 && grid_count == 0)
        return ps_fail_usage(err, "a range in --vary needs --trials");
    if (*count == 0 && grid_count > PS_TRIALS_MAX)
        return ps_fail_usage(
            err, "the grid has more than %d points, which is the limit; --trials draws some",
            PS_TRIALS_MAX);
    if (*count == 0 || (grid_count > 0 && *count > grid_count))
        *count = grid_count;
    return 0;
}

static int complete(struct ps_experiment *e, struct ps_error *err)
{
    struct ps_job_options o;
    fill_in(&e->config,
            &(struct ps_experiment_config){.metric = "loss", .rung_count = 3, .reduction = 3});
    if (ps_job_options_read(&o, &e->arena, &e->job, err) < 0)
        return -1;
    e->seed = o.seed;
    e->worker_count = o.workers;
    if (e->config.vary.count == 0)
        return ps_fail_usage(err, "a new search needs --vary");
    if (o.valid.count == 0)
        return ps_fail_usage(err, "a search needs --valid, to compare its trials on");
    if (o.stream || o.pause_at.count > 0)
        return ps_fail_usage(err, "a search cannot take --%s", o.stream ? "stream" : "pause-at");
    if (ps_search_space_parse(&e->space, &e->arena, &e->config.vary, err) < 0 ||
        count_trials(e, err) < 0)
        return -1;
    /* An invalid value fails at the start, and not hours into the search. */
    int result = 0;
    for (size_t trial = 0; result == 0 && trial < e->config.trial_count; trial++) {
        struct ps_arena arena = {0};
        result = ps_experiment_trial(e, trial, &(struct ps_settings){0}, &arena, err) ? 0 : -1;
        ps_arena_free(&arena);
    }
    return result;
}

static int save(struct ps_experiment *e, const char *path, struct ps_error *err)
{
    struct ps_setting items[] = {{"best", e->config.metric}, {"started-in", e->start_folder}};
    const char *own =
        ps_settings_text(&(struct ps_settings){items, PS_COUNT_OF(items)}, &e->arena, err);
    const char *rest = own ? fixed_text(&e->config, &e->job, &e->arena, err) : NULL;
    if (!rest)
        return -1;
    const char *text = ps_arena_print(&e->arena, err, "format = %s\ntrials = %ju\n%s\n%s", FORMAT,
                                      (uintmax_t)e->config.trial_count, own, rest);
    e->claim = ps_run_folder_unclaimed(e->folder);
    if (!text || ps_run_folder_claim(&e->claim, &e->arena, err) < 0)
        return -1;
    return ps_atomic_file_write_line(path, text, err);
}

int ps_experiment_open(struct ps_experiment *e, const struct ps_experiment_config *config,
                       const struct ps_settings *flags, struct ps_error *err)
{
    *e = (struct ps_experiment){.config = *config, .claim = ps_run_folder_unclaimed(NULL)};
    struct ps_job_options given;
    char *here = ps_arena_allocate(&e->arena, PATH_MAX, 1, err);
    if (!here || !getcwd(here, PATH_MAX))
        return ps_fail_errno(err, "cannot find the working folder");
    if (ps_setup_merge_options(&e->job, &given, &e->arena, flags, err) < 0 ||
        resolve_inputs(&e->job, here, &e->arena, err) < 0)
        return -1;
    e->folder = given.dir;
    if (!e->folder)
        return ps_fail_usage(err, "expected --dir, the search's folder");
    ps_settings_remove(&e->job, "dir");
    ps_settings_remove(&e->job, "job");
    struct saved saved = {0};
    const char *path = ps_arena_print(&e->arena, err, "%s/" PS_EXPERIMENT_FILE, e->folder);
    if (!path || (ps_path_exists(path) && read_saved(&saved, &e->arena, path, err) < 0))
        return -1;
    e->start_folder = saved.start_folder ? saved.start_folder : here;
    fill_in(&e->config, &saved.config);
    if (e->job.count == 0)
        e->job = saved.job;
    if (complete(e, err) < 0 || (saved.format && check_unchanged(e, &saved, err) < 0))
        return -1;
    return save(e, path, err);
}

void ps_experiment_close(struct ps_experiment *e)
{
    ps_run_folder_release(&e->claim);
    ps_arena_free(&e->arena);
}

const char *ps_experiment_trial(const struct ps_experiment *e, size_t trial,
                                struct ps_settings *values, struct ps_arena *arena,
                                struct ps_error *err)
{
    struct ps_settings job = {0};
    struct ps_job_options options;
    if (ps_job_settings_overlay(&job, arena, &e->job, err) < 0 ||
        ps_search_space_draw(&e->space, e->seed, trial, values, arena, err) < 0)
        return NULL;
    for (size_t i = 0; i < values->count; i++)
        if (ps_search_dimension_set(&e->space.dimensions[i], values->items[i].value, &job, arena,
                                    err) < 0)
            return NULL;
    if (ps_options_drop_overridden_pairs(ps_job_option_table, &job, arena, err) == 0 &&
        resolve_inputs(&job, e->start_folder, arena, err) == 0 &&
        ps_job_options_read(&options, arena, &job, err) == 0)
        return ps_settings_text(&job, arena, err);
    ps_error_prefix(err, "--vary");
    return NULL;
}
