/* Every model of the zoo on CUDA, against the reference, on one GPU and on several.
 *
 * The reference is slow, so images are small, and ResNet-18 and ResNet-50 have an eighth of their
 * channels unless PS_FULL_WIDTH is set. */
#include "../unit/check.h"
#include "harness.h"

#include "runtime/setup/model_zoo.h"

#include <glob.h>

enum { SEED_COUNT = 4, RECORD_COUNT = 5 };

struct entry {
    const char *name, *parameters;
    struct ps_shape shape; /* of the image; without one it reads a table's columns */
    bool is_wide, is_deep;
};

static const struct entry entries[] = {
    {"linear", "", {3, {6, 6, 1}}},
    {"linear", "weight=mass"},
    {"mlp", "width=40,dropout=0.1", {3, {6, 6, 1}}},
    {"mlp", "width=24,categorical=ids"},
    {"deepfm", "batch_norm=true,dropout=0.2"},
    {"deepfm", "exclude=tags tags_weights"},
    {"wide-deep", "hidden=32"},
    {"dcn-v2", "width=4,rank=6,hidden=16"},
    {"dcn-v2", "width=4,rank=0,hidden=16,stacked=true"},
    {"dlrm", "bottom=16,hidden=16"},
    {"mmoe", "experts=3"},
    {"mnist-cnn", "dropout=0.25", {3, {8, 8, 1}}},
    {"resnet20", "", {3, {5, 7, 3}}},
    {"resnet56", "", {3, {5, 5, 3}}, .is_deep = true},
    {"resnet18", "size=33", {3, {33, 33, 3}}, true},
    {"resnet50", "size=33", {3, {33, 33, 3}}, true, true},
};

/* Writes an eighth over the number after each such call. */
static void narrow(char *text, const char *call)
{
    for (char *at = strstr(text, call), *end; at; at = strstr(at, call)) {
        at += strlen(call);
        long width = strtol(at, &end, 10);
        char digits[24];
        snprintf(digits, sizeof digits, "%*ld", (int)(end - at), width / 8);
        memcpy(at, digits, (size_t)(end - at));
    }
}

/* Lets the model take whatever shape the data has. */
static void drop_shape(char *text)
{
    char *at = strstr(text, "input(shape=");
    if (at)
        memset(at + strlen("input("), ' ', strcspn(at, ")") - strlen("input("));
}

static void open_model(struct op_trial *t, const struct entry *e, enum ps_model_mode purpose,
                       uint64_t seed)
{
    struct ps_error err;
    struct ps_arena arena = {0};
    struct ps_model_source source = {0};
    assert_succeeds(ps_zoo_read(&source, &arena, e->name, &(struct ps_texts){0}, &err));
    if (*e->parameters)
        assert_succeeds(ps_settings_parse_pairs(&source.parameters, &arena, e->parameters, &err));
    drop_shape((char *)source.text);
    if (e->is_wide && !getenv("PS_FULL_WIDTH")) {
        narrow((char *)source.text, "| conv1: conv(");
        narrow((char *)source.text, "stage(");
    }
    struct op_case c = {"", PS_U8, e->shape, RECORD_COUNT};
    if (e->shape.rank == 0)
        c = (struct op_case){"", PS_F32, {1, {3}}, 4 * RECORD_COUNT + 1};
    op_trial_open_model(t, &source, &c, e->shape.rank == 0, purpose, seed);
    ps_arena_free(&arena);
}

static double try_model(const struct entry *e, enum ps_model_mode purpose,
                        struct harness_config config, uint64_t seed,
                        struct op_comparison *comparison)
{
    struct op_trial t;
    struct ps_pass steps[HARNESS_STEP_COUNT], found[HARNESS_STEP_COUNT];
    double worst = 0;
    open_model(&t, e, purpose, seed);
    harness_make_steps(&t, steps);
    harness_run_steps(&t, config, steps, found);
    for (size_t i = 0; i < HARNESS_STEP_COUNT && !*comparison->complaint; i++) {
        struct ps_pass wanted = harness_expect(&t, &steps[i], config.gpu_count);
        worst = fmax(worst, harness_compare_lengths(comparison, &t, &found[i], &wanted));
    }
    op_trial_close(&t);
    return worst;
}

/* As for the op cases, one of a few sets of weights must keep clear of all kinks. */
static double compare_model(const struct entry *e, enum ps_model_mode purpose,
                            struct harness_config config, double share)
{
    struct op_comparison comparison;
    for (size_t i = 0; i < SEED_COUNT; i++) {
        comparison = (struct op_comparison){share};
        double worst = try_model(e, purpose, config, 3 + i, &comparison);
        if (!*comparison.complaint)
            return worst;
    }
    fail_msg("%s, in %s (%s) on %zu GPUs", comparison.complaint, e->name, e->parameters,
             config.gpu_count);
    return NAN;
}

static void compare_zoo(enum ps_model_mode purpose, struct harness_config config, double share)
{
    double worst = 0;
    skip_reason = harness_lack(config);
    if (harness_is_slow() && config.gpu_count < 4)
        SKIP("under sanitizers, four GPUs stand for fewer");
    if (skip_reason)
        return;
    setenv("PS_CUDA_SEGMENT", getenv("PS_FULL_WIDTH") ? "1000000" : "30000", 1);
    /* In bf16, so many numbers of fifty layers cross a kink that gradients cannot be compared. */
    bool takes_deep = config.precision == PS_FP32 || purpose != PS_MODEL_TRAIN;
    for (size_t i = 0; i < PS_COUNT_OF(entries); i++)
        if (takes_deep || !entries[i].is_deep)
            worst = fmax(worst, compare_model(&entries[i], purpose, config, share));
    printf("# off by up to %.2g, where %.2g is allowed\n", worst, share);
}

static void every_model_is_listed(void **state)
{
    char pattern[4096];
    glob_t paths;
    require(getenv("PS_SOURCE"));
    snprintf(pattern, sizeof pattern, "%s/share/models/*.model", getenv("PS_SOURCE"));
    require(glob(pattern, 0, NULL, &paths) == 0);
    for (size_t p = 0; p < paths.gl_pathc; p++) {
        char *name = strrchr(paths.gl_pathv[p], '/') + 1;
        *strrchr(name, '.') = '\0';
        size_t i = 0;
        while (i < PS_COUNT_OF(entries) && strcmp(entries[i].name, name) != 0)
            i++;
        if (i == PS_COUNT_OF(entries))
            fail_msg("%s has no entry", name);
    }
    globfree(&paths);
}

static void models_train_on_one_gpu(void **state)
{
    compare_zoo(PS_MODEL_TRAIN, (struct harness_config){1}, 1e-3);
}

static void models_train_on_two_gpus(void **state)
{
    compare_zoo(PS_MODEL_TRAIN, (struct harness_config){2}, 1e-3);
}

static void models_train_on_three_gpus(void **state)
{
    compare_zoo(PS_MODEL_TRAIN, (struct harness_config){3}, 1e-3);
}

/* The short batch of images leaves one of them without a record. */
static void models_train_on_four_gpus(void **state)
{
    compare_zoo(PS_MODEL_TRAIN, (struct harness_config){4}, 1e-3);
}

static void models_train_in_bf16(void **state)
{
    compare_zoo(PS_MODEL_TRAIN, (struct harness_config){1, PS_BF16}, 0.35);
}

static void models_score_on_one_gpu(void **state)
{
    compare_zoo(PS_MODEL_EVAL, (struct harness_config){1}, 1e-4);
}

static void models_score_in_bf16(void **state)
{
    compare_zoo(PS_MODEL_EVAL, (struct harness_config){1, PS_BF16}, 0.05);
}

static void models_score_on_four_gpus(void **state)
{
    compare_zoo(PS_MODEL_EVAL, (struct harness_config){4}, 1e-4);
}

RUN_TESTS(TEST(every_model_is_listed), TEST(models_train_on_one_gpu),
          TEST(models_train_on_two_gpus), TEST(models_train_on_three_gpus),
          TEST(models_train_on_four_gpus), TEST(models_train_in_bf16),
          TEST(models_score_on_one_gpu), TEST(models_score_in_bf16),
          TEST(models_score_on_four_gpus))
