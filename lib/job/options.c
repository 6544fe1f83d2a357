#include "job/options.h"

#include "base/text.h"
#include "tensor/bf16.h"

#include <stdio.h>
#include <string.h>

#define AT(member) offsetof(struct ps_job_options, member)
#define RECIPE (PS_FIXED | PS_OF_RECIPE)
#define TUNING (PS_INHERITED | PS_OF_OPTIMIZER)

// clang-format off
const struct ps_option ps_job_option_table[] = {
    {"job", PS_OPTION_TEXT, AT(job), "NAME|FILE",
     "these options as `key = value` lines; flags win", .traits = PS_OF_THIS_START},
    {"model", PS_OPTION_TEXT, AT(model), "NAME|FILE",
     "linear, mlp, mnist-cnn, resnetN, deepfm, wide-deep, or yours"},
    {"set", PS_OPTION_PAIRS, AT(set), "K=V,K=V", "the model's parameters", .traits = PS_FIXED},
    {"model-path", PS_OPTION_LIST, AT(model_path), "FOLDER",
     "where to look for NAME.model first", .traits = PS_OF_THIS_START},
    {"train", PS_OPTION_LIST, AT(train), "SHARD",
     "training data: a shard, a folder of them, -, or ps://HOST:PORT/NAME"},
    {"valid", PS_OPTION_LIST, AT(valid), "SHARD", "validation data, likewise"},
    {"records", PS_OPTION_COUNT, AT(records), "N",
     "without --model: records that the workers have, for --train", NULL, 1, 1e12, .traits = PS_FIXED},
    {"valid-records", PS_OPTION_COUNT, AT(valid_records), "N", "likewise, for --valid", NULL, 1, 1e12},
    {"stream", PS_OPTION_FLAG, AT(stream), NULL, "train once on --train's pipe, as it arrives",
     "false", .traits = PS_FIXED},
    {"dir", PS_OPTION_TEXT, AT(dir), "RUN",
     "the run folder, to start or resume (default: a new one)", .traits = PS_OF_THIS_START},
    {"init", PS_OPTION_TEXT, AT(init), "CHECKPOINT",
     "warm start: carry on from it, with its optimizer", .traits = PS_OF_THIS_START},
    {"init-weights-only", PS_OPTION_FLAG, AT(init_weights_only), NULL,
     "with --init: a fresh optimizer and the model's defaults", .traits = PS_OF_THIS_START},
    {"init-except", PS_OPTION_LIST, AT(init_except), "NAME",
     "a layer, table or field that starts anew, despite --init", .traits = PS_OF_THIS_START},
    {"epochs", PS_OPTION_COUNT, AT(epochs), "N", "passes over the data (default: 1)",
     .low = 1, .high = 1e6, .traits = PS_OF_RECIPE},
    {"steps", PS_OPTION_COUNT, AT(steps), "N", "the length in versions",
     .low = 1, .high = 1e12, .traits = PS_OF_RECIPE},
    {"pause-at", PS_OPTION_PORTIONS, AT(pause_at), "N|P%",
     "end this start there, with a checkpoint and a score", .high = 1, .traits = PS_OF_THIS_START},
    {"seed", PS_OPTION_COUNT, AT(seed), "N", "for first weights, order and augmentation", "0",
     .traits = PS_FIXED},
    {"batch", PS_OPTION_COUNT, AT(batch), "N", "records in one gradient", "64", 1, 1 << 20,
     .traits = RECIPE | PS_INHERITED},
    {"drop-remainder", PS_OPTION_FLAG, AT(drop_remainder), NULL,
     "leave out each epoch's short last batch", "false", .traits = RECIPE},

    {"servers", PS_OPTION_COUNT, AT(servers), "N", "servers that share the weights", "1",
     1, PS_SERVERS_MAX, .traits = PS_OF_THIS_START},
    {"workers", PS_OPTION_COUNT, AT(workers), "N", "workers to expect", "1", 1, PS_LANES_MAX,
     .traits = PS_OF_THIS_START},
    {"evaluator", PS_OPTION_FLAG, AT(evaluator), NULL, "have a side-car score each checkpoint",
     "false", .traits = PS_OF_THIS_START},
    {"mode", PS_OPTION_CHOICE, AT(mode), "sync|async", "how gradients are applied", "sync",
     .traits = PS_FIXED},
    {"grads-to-wait", PS_OPTION_COUNT, AT(grads_to_wait), "N",
     "sync: gradients in one version (default: --workers)", NULL, 1, PS_LANES_MAX,
     .traits = PS_FIXED},
    {"lanes", PS_OPTION_COUNT, AT(lanes), "N",
     "async: streams of data (default: --workers)", NULL, 1, PS_LANES_MAX, .traits = PS_FIXED},
    {"max-staleness", PS_OPTION_COUNT, AT(max_staleness), "N",
     "async: how many versions a gradient may lag", NULL, 0, 1e12},
    {"scale-by-staleness", PS_OPTION_FLAG, AT(scale_by_staleness), NULL,
     "async: divide a gradient's rate by its staleness", "false"},
    {"look-ahead", PS_OPTION_FLAG, AT(look_ahead), NULL,
     "async: pull where momentum will have taken the weights", "true"},
    {"pull-every", PS_OPTION_COUNT, AT(pull_every), "N",
     "async: batches between pulls, with local updates", "1", 1, 1e6},
    {"records-per-task", PS_OPTION_COUNT, AT(records_per_task), "N",
     "async: the size of a lease (default: one batch)", NULL, 1, 1e12},
    {"skip-limit", PS_OPTION_COUNT, AT(skip_limit), "N",
     "batches that keep failing and may be skipped", "0"},
    {"lease", PS_OPTION_DURATION, AT(lease_ms), "TIME", "how long a silent worker keeps its task",
     "10s", 200},
    {"task-timeout", PS_OPTION_DURATION, AT(task_timeout_ms), "TIME|forever",
     "how long a live worker may take over one batch", "30m", 200},

    {"optimizer", PS_OPTION_CHOICE, AT(optimizer.kind), PS_OPTIMIZERS,
     "the update rule (default: the model's)", .traits = RECIPE | PS_INHERITED},
    {"lr", PS_OPTION_REAL, AT(lr), "RATE", "the peak learning rate", .high = 1e30,
     .traits = PS_OF_RECIPE | TUNING},
    {"momentum", PS_OPTION_REAL, AT(optimizer.momentum), "X", "for sgd and nesterov", .high = 1,
     .traits = RECIPE | TUNING},
    {"weight-decay", PS_OPTION_REAL, AT(optimizer.weight_decay), "X", "as torch.optim applies it",
     .high = 1e6, .traits = RECIPE | TUNING},
    {"beta1", PS_OPTION_REAL, AT(optimizer.beta1), "X", "for adam and adamw", "0.9", 0, 0.999999,
     .traits = RECIPE | TUNING},
    {"beta2", PS_OPTION_REAL, AT(optimizer.beta2), "X", "likewise", "0.999", 0, 0.999999,
     .traits = RECIPE | TUNING},
    {"epsilon", PS_OPTION_REAL, AT(optimizer.epsilon), "X", "for adam, adamw and adagrad",
     .low = 1e-30, .high = 1e6, .traits = RECIPE | TUNING},
    {"schedule", PS_OPTION_CHOICE, AT(schedule), "constant|step|linear|cosine",
     "how the rate falls (default: the model's)", .traits = RECIPE},
    {"warmup", PS_OPTION_PORTIONS, AT(warmup), "N|P%", "versions over which the rate rises",
     .high = 1, .traits = RECIPE},
    {"milestones", PS_OPTION_PORTIONS, AT(milestones), "N|P%,...", "where the step schedule steps",
     "50%,75%", .high = 16, .traits = RECIPE},
    {"gamma", PS_OPTION_REAL, AT(gamma), "X", "the factor at each milestone", "0.1", 0, 1e6,
     .traits = RECIPE},
    {"clip", PS_OPTION_REAL, AT(clip), "NORM", "the largest gradient norm; 0 for any", "0", 0, 1e30,
     .traits = RECIPE | PS_INHERITED},
    {"table", PS_OPTION_PAIRS, AT(table), "[NAME.]K=V,...",
     "tables' optimizer, admission, eviction and memory", .traits = PS_OF_RECIPE},

    {"precision", PS_OPTION_CHOICE, AT(precision), PS_PRECISIONS,
     "of what training multiplies; sums stay fp32", "fp32", .traits = PS_FIXED},
    {"wire", PS_OPTION_CHOICE, AT(wire), PS_WIRE_PRECISIONS,
     "of the weights and gradients that training sends", "fp32", .traits = PS_FIXED},

    {"checkpoint-every", PS_OPTION_INTERVAL, AT(checkpoint_every), "N|TIME",
     "between checkpoints", "5m"},
    {"keep", PS_OPTION_COUNT, AT(keep), "N", "checkpoints to keep; 0 for all", "5", 0, 1e9},
    {"increments", PS_OPTION_COUNT, AT(increments), "N",
     "checkpoints with only the changed rows, after a full one", "0", 0, PS_INCREMENTS_MAX},
    {"eval-every", PS_OPTION_INTERVAL, AT(eval_every), "N|TIME",
     "between scores, besides the last", "never"},
    {"eval-batch", PS_OPTION_COUNT, AT(eval_batch), "N", "records scored at once", "256", 1,
     1 << 20},
    {"eval-steps", PS_OPTION_COUNT, AT(eval_steps), "N", "batches to score; 0 for all", "0", 0,
     1e12},
    {"keep-best", PS_OPTION_TEXT, AT(keep_best), "METRIC",
     "save the version that scores best, and keep it as RUN@best"},
    {"early-stop", PS_OPTION_COUNT, AT(early_stop), "N",
     "end after so many scores in a row without a gain", NULL, 0, 1e12},
    {"plateau", PS_OPTION_COUNT, AT(plateau), "N", "lower the rate after so many such scores", NULL,
     0, 1e12},
    {"plateau-factor", PS_OPTION_REAL, AT(plateau_factor), "X", "by which it falls", "0.1", 0, 1},
    {"monitor", PS_OPTION_TEXT, AT(monitor), "METRIC",
     "that those two watch (default: --keep-best's, or loss)"},
    {"min-delta", PS_OPTION_REAL, AT(min_delta), "X", "what a gain must exceed", NULL, 0, 1e30},

    {"tensorboard", PS_OPTION_TEXT, AT(tensorboard), "FOLDER|none",
     "for TensorBoard's files (default: the run folder)", .traits = PS_OF_THIS_START},
    {"prometheus", PS_OPTION_TEXT, AT(prometheus), "PORT|ADDRESS",
     "serve /metrics there; a port alone is on loopback", .traits = PS_OF_THIS_START},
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

/* Pairs add up. One that is said again moves to the end, so that resumes do not pile them up. */
static void make_way(struct ps_settings *base, const struct ps_setting *item)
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
        make_way(base, &top->items[i]);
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
    if (ps_settings_find(settings, key))
        return 0;
    return value ? ps_settings_add(settings, arena, (struct ps_setting){key, value, NULL}, err)
                 : -1;
}

/* A rate that suits the model's optimizer would wreck another, so such defaults go with it. */
static bool is_overruled(const char *key, const struct ps_settings *given,
                         const struct ps_job_options *chosen, const struct ps_job_options *model)
{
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

static int underlay_model(struct ps_settings *settings, struct ps_arena *arena,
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
    for (const struct ps_setting *item = defaults->items;
         defaults->count && item < defaults->items + defaults->count; item++) {
        if (!(ps_option_find(ps_job_option_table, item->key)->traits & PS_OF_RECIPE))
            return ps_fail(err, "%s: a model cannot give a default for %s", item->origin,
                           item->key);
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
    if (underlay_model(settings, arena, model_defaults, err) < 0 ||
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
                 ps_text_to_count(o->prometheus, &(uint64_t){0}) ? "127.0.0.1:" : "",
                 o->prometheus);
    return address;
}

static int check_scores(const struct ps_job_options *o, struct ps_error *err)
{
    const char *counter = o->early_stop ? "--early-stop" : o->plateau ? "--plateau" : NULL;
    const char *steerer = counter ? counter : o->keep_best ? "--keep-best" : NULL;
    bool has_interval = o->eval_every.versions || o->eval_every.ms > 0;
    const char *asker = o->evaluator ? "--evaluator" : has_interval ? "--eval-every" : steerer;
    if (asker && o->valid.count == 0 && !o->valid_records)
        return ps_fail_usage(err, "%s needs --valid", asker);
    if (counter && o->eval_every.ms > 0)
        return ps_fail_usage(
            err, "%s needs --eval-every in versions, so that no clock steers the job", counter);
    if (steerer && o->stream && !has_interval)
        return ps_fail_usage(err, "%s needs --eval-every, as a stream has no epochs", steerer);
    return 0;
}

int ps_job_options_check(const struct ps_job_options *o, struct ps_error *err)
{
    if (ps_job_options_check_mode(o, err) < 0)
        return -1;
    const char *of_async = o->lanes                ? "lanes"
                           : o->max_staleness      ? "max-staleness"
                           : o->scale_by_staleness ? "scale-by-staleness"
                           : o->pull_every > 1     ? "pull-every"
                           : o->records_per_task   ? "records-per-task"
                                                   : NULL;
    if (o->mode == PS_SYNC && of_async)
        return ps_fail_usage(err, "--%s needs --mode async", of_async);
    if (ps_optimizer_check(&o->optimizer, err) < 0)
        return -1;
    if (o->stream && o->pause_at.count > 0)
        return ps_fail_usage(err, "--pause-at cannot go with --stream; use --steps");
    struct ps_address metrics = ps_job_options_prometheus(o);
    if (*metrics.text && ps_address_split(&(struct ps_address_parts){""}, metrics.text, err) < 0)
        return ps_fail_within(err, "--prometheus");
    return check_scores(o, err);
}

int ps_job_settings_check_resume(const struct ps_settings *settings, struct ps_arena *arena,
                                 const struct ps_settings *saved, struct ps_error *err)
{
    struct ps_job_options now, then;
    if (ps_job_options_read(&now, arena, settings, err) < 0 ||
        ps_job_options_read(&then, arena, saved, err) < 0)
        return -1;
    for (const struct ps_option *option = ps_job_option_table; option->name; option++) {
        if (!(option->traits & PS_FIXED) || ps_option_agrees(option, &now, &then))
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
