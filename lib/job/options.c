#include "job/options.h"

#include "base/text.h"
#include "job/table_options.h"
#include "tensor/bf16.h"

#include <stdio.h>
#include <string.h>

#define AT(member) offsetof(struct ps_job_options, member)
#define RECIPE (PS_FIXED | PS_OF_RECIPE)
#define TUNING (PS_INHERITED | PS_OF_OPTIMIZER)

// clang-format off
const struct ps_option ps_job_option_table[] = {
    {"job", PS_OPTION_TEXT, AT(job), "NAME|FILE",
     "read these options from `key = value` lines; flags win", .traits = PS_OF_THIS_START},
    {"model", PS_OPTION_TEXT, AT(model), "NAME|FILE",
     "a model of the zoo, such as linear, deepfm or resnet50, or a model file"},
    {"set", PS_OPTION_PAIRS, AT(set), "K=V,K=V",
     "the model's hyperparameters, such as its layer sizes", .traits = PS_FIXED},
    {"model-path", PS_OPTION_LIST, AT(model_path), "FOLDER",
     "a folder to search for NAME.model first", .traits = PS_OF_THIS_START},
    {"train", PS_OPTION_LIST, AT(train), "SHARD",
     "training data: a shard, a folder of them, -, or ps://HOST:PORT/NAME"},
    {"valid", PS_OPTION_LIST, AT(valid), "SHARD", "validation data, in the same forms as --train"},
    {"records", PS_OPTION_COUNT, AT(records), "N",
     "without --model: the number of training records that workers hold", .low = 1, .high = 1e12,
     .traits = PS_FIXED},
    {"valid-records", PS_OPTION_COUNT, AT(valid_records), "N",
     "without --model: the number of validation records", .low = 1, .high = 1e12},
    {"stream", PS_OPTION_FLAG, AT(stream), NULL,
     "online learning: train once on --train's pipe, as records arrive", .initial = "false",
     .traits = PS_FIXED},
    {"dir", PS_OPTION_TEXT, AT(dir), "RUN",
     "the run folder for checkpoints, to start or resume (default: a new one)",
     .traits = PS_OF_THIS_START},
    {"init", PS_OPTION_TEXT, AT(init), "CHECKPOINT",
     "warm start or fine-tune from a checkpoint, with its optimizer state",
     .traits = PS_OF_THIS_START},
    {"init-weights-only", PS_OPTION_FLAG, AT(init_weights_only), NULL,
     "with --init: take only the weights, and the model's default options",
     .traits = PS_OF_THIS_START},
    {"init-except", PS_OPTION_LIST, AT(init_except), "NAME",
     "with --init: reinitialize this layer, embedding table or field", .traits = PS_OF_THIS_START},
    {"epochs", PS_OPTION_COUNT, AT(epochs), "N", "passes over the training data (default: 1)",
     .low = 1, .high = 1e6, .traits = PS_OF_RECIPE},
    {"steps", PS_OPTION_COUNT, AT(steps), "N", "stop at this global step", .low = 1, .high = 1e12,
     .traits = PS_OF_RECIPE},
    {"pause-at", PS_OPTION_MILESTONES, AT(pause_at), "N|P%",
     "stop at this step, save and evaluate; a later run resumes", .high = 1,
     .traits = PS_OF_THIS_START},
    {"seed", PS_OPTION_COUNT, AT(seed), "N",
     "the random seed: initialization, shuffling, augmentation", .initial = "0",
     .traits = PS_FIXED},
    {"batch", PS_OPTION_COUNT, AT(batch), "N", "the batch size: records in one gradient",
     .initial = "64", .low = 1, .high = 1 << 20, .traits = RECIPE | PS_INHERITED},
    {"drop-remainder", PS_OPTION_FLAG, AT(drop_remainder), NULL,
     "drop each epoch's last batch if it is incomplete", .initial = "false", .traits = RECIPE},

    {"servers", PS_OPTION_COUNT, AT(servers), "N", "the number of parameter servers",
     .initial = "1", .low = 1, .high = PS_SERVERS_MAX, .traits = PS_OF_THIS_START},
    {"workers", PS_OPTION_COUNT, AT(workers), "N", "the number of workers to expect",
     .initial = "1", .low = 1, .high = PS_LANES_MAX, .traits = PS_OF_THIS_START},
    {"evaluator", PS_OPTION_FLAG, AT(evaluator), NULL,
     "have a separate process evaluate each checkpoint", .initial = "false",
     .traits = PS_OF_THIS_START},
    {"mode", PS_OPTION_CHOICE, AT(mode), "sync|async", "synchronous or asynchronous SGD",
     .initial = "sync", .traits = PS_FIXED},
    {"grads-to-wait", PS_OPTION_COUNT, AT(grads_to_wait), "N",
     "sync: gradient accumulation, in batches a step (default: --workers)", .low = 1,
     .high = PS_LANES_MAX, .traits = PS_FIXED},
    {"lanes", PS_OPTION_COUNT, AT(lanes), "N",
     "async: data partitions that are read in parallel (default: --workers)", .low = 1,
     .high = PS_LANES_MAX, .traits = PS_FIXED},
    {"max-staleness", PS_OPTION_COUNT, AT(max_staleness), "N",
     "async: reject a gradient that is more steps stale than this", .high = 1e12},
    {"scale-by-staleness", PS_OPTION_FLAG, AT(scale_by_staleness), NULL,
     "async: divide a gradient's learning rate by its staleness", .initial = "false"},
    {"look-ahead", PS_OPTION_FLAG, AT(look_ahead), NULL,
     "async: pull the weights extrapolated by their momentum", .initial = "true"},
    {"pull-every", PS_OPTION_COUNT, AT(pull_every), "N",
     "async: local SGD, with this many batches between pulls", .initial = "1", .low = 1,
     .high = 1e6},
    {"records-per-task", PS_OPTION_COUNT, AT(records_per_task), "N",
     "async: records in a worker's task (default: one batch)", .low = 1, .high = 1e12},
    {"skip-limit", PS_OPTION_COUNT, AT(skip_limit), "N",
     "how many batches may be skipped after repeated failures", .initial = "0"},
    {"lease", PS_OPTION_DURATION, AT(lease_ms), "TIME",
     "the heartbeat timeout, after which a task is reassigned", .initial = "10s", .low = 200},
    {"task-timeout", PS_OPTION_DURATION, AT(task_timeout_ms), "TIME|forever",
     "the longest that a live worker may take for one batch", .initial = "30m", .low = 200},

    {"optimizer", PS_OPTION_CHOICE, AT(optimizer.kind), PS_OPTIMIZERS,
     "the optimizer (default: the model's)", .traits = RECIPE | PS_INHERITED},
    {"lr", PS_OPTION_FLOAT, AT(lr), "RATE", "the learning rate, at the peak of its schedule",
     .high = 1e30, .traits = PS_OF_RECIPE | TUNING},
    {"momentum", PS_OPTION_FLOAT, AT(optimizer.momentum), "X", "SGD's momentum", .high = 1,
     .traits = RECIPE | TUNING},
    {"weight-decay", PS_OPTION_FLOAT, AT(optimizer.weight_decay), "X",
     "weight decay (L2 regularization), as in torch.optim", .high = 1e6, .traits = RECIPE | TUNING},
    {"beta1", PS_OPTION_FLOAT, AT(optimizer.beta1), "X", "the decay rate of Adam's first moment",
     .initial = "0.9", .high = 0.999999, .traits = RECIPE | TUNING},
    {"beta2", PS_OPTION_FLOAT, AT(optimizer.beta2), "X", "the decay rate of Adam's second moment",
     .initial = "0.999", .high = 0.999999, .traits = RECIPE | TUNING},
    {"epsilon", PS_OPTION_FLOAT, AT(optimizer.epsilon), "X",
     "added to an adaptive optimizer's denominator, for stability", .low = 1e-30, .high = 1e6,
     .traits = RECIPE | TUNING},
    {"schedule", PS_OPTION_CHOICE, AT(schedule), "constant|step|linear|cosine",
     "the learning rate schedule (default: the model's)", .traits = RECIPE},
    {"warmup", PS_OPTION_MILESTONES, AT(warmup), "N|P%", "steps of linear learning rate warmup",
     .high = 1, .traits = RECIPE},
    {"milestones", PS_OPTION_MILESTONES, AT(milestones), "N|P%,...",
     "when the step schedule decays the learning rate", .initial = "50%,75%", .high = 16,
     .traits = RECIPE},
    {"gamma", PS_OPTION_FLOAT, AT(gamma), "X", "the learning rate's factor at each milestone",
     .initial = "0.1", .high = 1e6, .traits = RECIPE},
    {"clip", PS_OPTION_FLOAT, AT(clip), "NORM",
     "gradient clipping: the largest global norm; 0 for none", .initial = "0", .high = 1e30,
     .traits = RECIPE | PS_INHERITED},
    {"table", PS_OPTION_PAIRS, AT(table), "[NAME.]K=V,...",
     "embedding tables' optimizer, learning rate, admission, eviction, memory",
     .traits = PS_OF_RECIPE},
    {"table-tuning", PS_OPTION_TEXT, AT(table_tuning), "[NAME.]K=V,...",
     "the model's optimizer for its tables, unless the job chooses one",
     .traits = PS_OF_RECIPE | PS_INHERITED},

    {"precision", PS_OPTION_CHOICE, AT(precision), PS_PRECISIONS,
     "mixed precision: the type of products; sums stay fp32", .initial = "auto",
     .traits = PS_FIXED},
    {"wire", PS_OPTION_CHOICE, AT(wire), PS_WIRE_PRECISIONS,
     "the type of weights and gradients on the network", .initial = "fp32", .traits = PS_FIXED},

    {"checkpoint-every", PS_OPTION_INTERVAL, AT(checkpoint_every), "N|TIME",
     "steps or time between checkpoints", .initial = "5m"},
    {"keep", PS_OPTION_COUNT, AT(keep), "N", "how many checkpoints to keep; 0 for all",
     .initial = "5", .high = 1e9},
    {"increments", PS_OPTION_COUNT, AT(increments), "N",
     "incremental checkpoints after each full one", .initial = "0",
     .high = PS_INCREMENTS_MAX},
    {"eval-every", PS_OPTION_INTERVAL, AT(eval_every), "N|TIME",
     "steps or time between evaluations, besides the last", .initial = "never"},
    {"eval-batch", PS_OPTION_COUNT, AT(eval_batch), "N", "the batch size for evaluation",
     .initial = "256", .low = 1, .high = 1 << 20},
    {"eval-steps", PS_OPTION_COUNT, AT(eval_steps), "N", "batches in each evaluation; 0 for all",
     .initial = "0", .high = 1e12},
    {"metric", PS_OPTION_LIST, AT(metric), "METRICS",
     "further validation metrics, such as 'pr_auc, gauc(group=\"user\")'"},
    {"slice", PS_OPTION_LIST, AT(slice), "FIELD",
     "also give the validation metrics for each value of this field"},
    {"keep-best", PS_OPTION_TEXT, AT(keep_best), "METRIC",
     "keep the checkpoint with the best validation metric as RUN@best"},
    {"early-stop", PS_OPTION_COUNT, AT(early_stop), "N",
     "early stopping: the patience, in evaluations without improvement", .high = 1e12},
    {"plateau", PS_OPTION_COUNT, AT(plateau), "N",
     "reduce the learning rate after so many evaluations without improvement", .high = 1e12},
    {"plateau-factor", PS_OPTION_FLOAT, AT(plateau_factor), "X",
     "the learning rate's factor at each plateau", .initial = "0.1", .high = 1},
    {"monitor", PS_OPTION_TEXT, AT(monitor), "METRIC",
     "the metric for --early-stop, --plateau (default: --keep-best's or loss)"},
    {"min-delta", PS_OPTION_FLOAT, AT(min_delta), "X",
     "an improvement counts only if it exceeds this", .high = 1e30},

    {"tensorboard", PS_OPTION_TEXT, AT(tensorboard), "FOLDER|none",
     "where to write TensorBoard's event files (default: the run folder)",
     .traits = PS_OF_THIS_START},
    {"prometheus", PS_OPTION_TEXT, AT(prometheus), "PORT|ADDRESS",
     "serve Prometheus /metrics there; a port alone is on loopback", .traits = PS_OF_THIS_START},
    {0},
};
// clang-format on

int ps_job_options_read(struct ps_job_options *options, struct ps_arena *arena,
                        const struct ps_settings *settings, struct ps_error *err)
{
    *options = (struct ps_job_options){0};
    int result = ps_options_apply(ps_job_option_table, options, arena, settings, err);
    if (options->keep_best && strcmp(options->keep_best, "none") == 0)
        options->keep_best = NULL;
    return result;
}

/* Removes what the item overrides. K=V pairs add up, and one that is given again moves to the end,
 * so that resumes do not pile them up. */
static void remove_overridden(struct ps_settings *base, const struct ps_setting *item)
{
    const struct ps_option *option = ps_option_find(ps_job_option_table, item->key);
    bool adds_up = option && option->kind == PS_OPTION_PAIRS;
    size_t count = 0;
    for (size_t i = 0; i < base->count; i++)
        if (strcmp(base->items[i].key, item->key) != 0 ||
            (adds_up && strcmp(base->items[i].value, item->value) != 0))
            base->items[count++] = base->items[i];
    base->count = count;
}

int ps_job_settings_overlay(struct ps_settings *base, struct ps_arena *arena,
                            const struct ps_settings *top, struct ps_error *err)
{
    for (size_t i = 0; i < top->count; i++)
        remove_overridden(base, &top->items[i]);
    if (ps_settings_find(top, "epochs") || ps_settings_find(top, "steps")) {
        ps_settings_remove(base, "epochs");
        ps_settings_remove(base, "steps");
    }
    for (size_t i = 0; i < top->count; i++)
        if (ps_settings_add(base, arena, top->items[i], err) < 0)
            return -1;
    return 0;
}

static int add_default(struct ps_settings *settings, struct ps_arena *arena, const char *key,
                       const char *value, struct ps_error *err)
{
    if (!value)
        return -1; /* it could not be allocated */
    if (ps_settings_find(settings, key))
        return 0;
    return ps_settings_add(settings, arena, (struct ps_setting){key, value}, err);
}

/* Whether a default no longer applies. A learning rate that suits the model's optimizer would wreck
 * another, so such defaults go with the optimizer, as the warmup goes with the schedule. */
static bool is_overruled(const char *key, const struct ps_settings *given,
                         const struct ps_job_options *chosen, const struct ps_job_options *model)
{
    if (strcmp(key, "table-tuning") == 0)
        return ps_settings_find(given, "optimizer") || ps_table_pairs_set_optimizer(&chosen->table);
    if (ps_option_find(ps_job_option_table, key)->traits & PS_OF_OPTIMIZER)
        return ps_settings_find(given, "optimizer") &&
               chosen->optimizer.kind != model->optimizer.kind;
    return strcmp(key, "warmup") == 0 && ps_settings_find(given, "schedule") &&
           chosen->schedule != model->schedule;
}

int ps_job_settings_inherit(struct ps_settings *settings, struct ps_arena *arena,
                            const struct ps_settings *saved, struct ps_error *err)
{
    struct ps_job_options chosen, earlier;
    if (ps_job_options_read(&chosen, arena, settings, err) < 0 ||
        ps_job_options_read(&earlier, arena, saved, err) < 0)
        return -1;
    const struct ps_settings given = *settings;
    for (const struct ps_option *option = ps_job_option_table; option->name; option++) {
        const char *value = ps_settings_find(saved, option->name);
        if (!value || !(option->traits & PS_INHERITED) ||
            is_overruled(option->name, &given, &chosen, &earlier))
            continue;
        if (add_default(settings, arena, option->name, ps_arena_print(arena, err, "%s", value),
                        err) < 0)
            return -1;
    }
    return 0;
}

/* Whether a hyperparameter is given that is meant for the job's optimizer, in the tables too. The
 * learning rate is none, as a model's tuning follows it. */
static bool tunes_optimizer(const struct ps_settings *given, const struct ps_job_options *chosen)
{
    for (const struct ps_option *option = ps_job_option_table; option->name; option++)
        if (option->traits & PS_OF_OPTIMIZER && strcmp(option->name, "lr") != 0 &&
            ps_settings_find(given, option->name))
            return true;
    return ps_table_pairs_tune_optimizer(&chosen->table);
}

static int add_model_defaults(struct ps_settings *settings, struct ps_arena *arena,
                              const struct ps_settings *defaults, struct ps_error *err)
{
    struct ps_job_options chosen, model;
    if (ps_job_options_read(&chosen, arena, settings, err) < 0)
        return -1;
    if (ps_job_options_read(&model, arena, defaults, err) < 0) {
        err->kind = PS_ERROR_FAILED; /* the fault is the model's */
        return -1;
    }
    struct ps_settings all = {0};
    for (size_t i = 0; i < defaults->count; i++) {
        const struct ps_setting *item = &defaults->items[i];
        if (!(ps_option_find(ps_job_option_table, item->key)->traits & PS_OF_RECIPE))
            return ps_fail(err, "%s: a model cannot give a default for %s", item->origin,
                           item->key);
        if (strcmp(item->key, "table-tuning") == 0 && tunes_optimizer(settings, &chosen))
            continue;
        if (!is_overruled(item->key, settings, &chosen, &model) &&
            ps_settings_add(&all, arena, *item, err) < 0)
            return -1;
    }
    if (ps_job_settings_overlay(&all, arena, settings, err) < 0)
        return -1;
    *settings = all;
    return 0;
}

int ps_job_settings_complete(struct ps_settings *settings, struct ps_arena *arena,
                             const struct ps_settings *model_defaults, struct ps_error *err)
{
    struct ps_job_options o;
    if (add_model_defaults(settings, arena, model_defaults, err) < 0 ||
        ps_job_options_read(&o, arena, settings, err) < 0)
        return -1;
    struct ps_optimizer_type optimizer = ps_optimizer_defaults(&o.optimizer);
    const char *workers = ps_arena_print(arena, err, "%ju", (uintmax_t)o.workers);
    const char *const defaults[][2] = {
        {o.steps ? "steps" : "epochs", "1"},
        {o.mode == PS_SYNC ? "grads-to-wait" : "lanes", workers},
        {"optimizer", optimizer.name},
        {"lr", optimizer.lr},
        {"momentum", optimizer.momentum},
        {"weight-decay", optimizer.weight_decay},
        {"epsilon", optimizer.epsilon},
        {"schedule", "constant"},
        {"warmup", "0"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(defaults); i++)
        if (add_default(settings, arena, defaults[i][0], defaults[i][1], err) < 0)
            return -1;
    for (const struct ps_option *option = ps_job_option_table; option->name; option++)
        if (option->initial && add_default(settings, arena, option->name, option->initial, err) < 0)
            return -1;
    return 0;
}

/* A pass should have some hundreds of steps. Beyond that, a larger batch is faster. */
int ps_job_defaults_choose_batch(struct ps_settings *model_defaults, struct ps_arena *arena,
                                 uint64_t record_count, struct ps_error *err)
{
    enum { BATCH_MIN = 64, BATCH_MAX = 1024, STEPS_MIN = 512 };
    unsigned batch = BATCH_MIN;
    while (batch < BATCH_MAX && record_count / STEPS_MIN >= 2 * (uint64_t)batch)
        batch *= 2;
    for (size_t i = 0; i < model_defaults->count; i++) {
        struct ps_setting *item = &model_defaults->items[i];
        if (strcmp(item->key, "batch") != 0 || strcmp(item->value, "auto") != 0)
            continue;
        item->value = ps_arena_print(arena, err, "%u", batch);
        if (!item->value)
            return -1;
    }
    return 0;
}

int ps_job_options_check_mode(const struct ps_job_options *o, struct ps_error *err)
{
    if (o->mode == PS_ASYNC && o->grads_to_wait > 1)
        return ps_fail_usage(
            err, "--grads-to-wait %ju needs --mode sync: async applies each gradient alone",
            (uintmax_t)o->grads_to_wait);
    return 0;
}

struct ps_address ps_job_options_prometheus(const struct ps_job_options *o)
{
    struct ps_address address = {""};
    if (o->prometheus && strcmp(o->prometheus, "none") != 0)
        snprintf(address.text, sizeof address.text, "%s%s",
                 ps_text_to_u64(o->prometheus, &(uint64_t){0}) ? "127.0.0.1:" : "", o->prometheus);
    return address;
}

/* What a flag needs: --mode async, validation data, and evaluations that can be compared (which
 * takes an interval in a stream) or counted (which takes an interval in steps). */
enum { ASYNC = 1, VALID = 2, COMPARES = 4, COUNTS = 8 };

static int check_needs(const struct ps_job_options *o, struct ps_error *err)
{
    bool has_interval = o->eval_every.steps || o->eval_every.ms > 0;
    const struct flag {
        const char *name;
        bool is_given;
        unsigned needs;
    } flags[] = {{"--lanes", o->lanes, ASYNC},
                 {"--max-staleness", o->max_staleness, ASYNC},
                 {"--scale-by-staleness", o->scale_by_staleness, ASYNC},
                 {"--pull-every", o->pull_every > 1, ASYNC},
                 {"--records-per-task", o->records_per_task, ASYNC},
                 {"--evaluator", o->evaluator, VALID},
                 {"--eval-every", has_interval, VALID},
                 {"--early-stop", o->early_stop, VALID | COMPARES | COUNTS},
                 {"--plateau", o->plateau, VALID | COMPARES | COUNTS},
                 {"--keep-best", o->keep_best, VALID | COMPARES}};
    for (const struct flag *f = flags; f < flags + PS_COUNT_OF(flags); f++) {
        unsigned needs = f->is_given ? f->needs : 0;
        if (needs & ASYNC && o->mode == PS_SYNC)
            return ps_fail_usage(err, "%s needs --mode async", f->name);
        if (needs & VALID && o->valid.count == 0 && !o->valid_records)
            return ps_fail_usage(err, "%s needs --valid", f->name);
        if (needs & COUNTS && o->eval_every.ms > 0)
            return ps_fail_usage(
                err,
                "%s needs --eval-every in steps, so that the result does not depend on the clock",
                f->name);
        if (needs & COMPARES && o->stream && !has_interval)
            return ps_fail_usage(err, "%s needs --eval-every, as a stream has no epochs", f->name);
    }
    return 0;
}

int ps_job_options_check(const struct ps_job_options *o, struct ps_error *err)
{
    if (ps_job_options_check_mode(o, err) < 0 || check_needs(o, err) < 0 ||
        ps_optimizer_check(&o->optimizer, err) < 0)
        return -1;
    if (o->stream && o->pause_at.count > 0)
        return ps_fail_usage(err, "--pause-at cannot go with --stream; use --steps");
    struct ps_address metrics = ps_job_options_prometheus(o);
    if (*metrics.text && ps_address_split(&(struct ps_address_parts){""}, metrics.text, err) < 0)
        return ps_fail_prefix(err, "--prometheus");
    return 0;
}

int ps_job_settings_check_resume(const struct ps_settings *settings, struct ps_arena *arena,
                                 const struct ps_settings *saved, struct ps_error *err)
{
    struct ps_job_options now, then;
    if (ps_job_options_read(&now, arena, settings, err) < 0 ||
        ps_job_options_read(&then, arena, saved, err) < 0)
        return -1;
    for (const struct ps_option *option = ps_job_option_table; option->name; option++) {
        if (!(option->traits & PS_FIXED) || ps_option_values_equal(option, &now, &then))
            continue;
        const char *before = ps_settings_find(saved, option->name);
        return ps_fail(err, "--%s is %s, but the job was started with %s", option->name,
                       ps_settings_find(settings, option->name), before ? before : "none");
    }
    return 0;
}

void ps_job_settings_strip(struct ps_settings *settings)
{
    for (const struct ps_option *option = ps_job_option_table; option->name; option++)
        if (option->traits & PS_OF_THIS_START)
            ps_settings_remove(settings, option->name);
}
