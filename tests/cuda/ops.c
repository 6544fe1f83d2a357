/* The op cases on CUDA, against the reference. PS_RANDOM_CASES says how many follow the listed. */
#include "../unit/check.h"
#include "harness.h"

enum { SEED_COUNT = 4 };

static size_t case_count(void)
{
    const char *count = getenv("PS_RANDOM_CASES");
    size_t usual_count = harness_is_slow() ? 0 : 21;
    return op_listed_count() + (count ? strtoul(count, NULL, 10) : usual_count);
}

static bool has_norm(const struct op_case *c)
{
    return strstr(c->body, "batch_norm");
}

static void compare_step(struct op_comparison *comparison, const struct op_case *c,
                         struct op_trial *t, struct harness_config config,
                         const struct ps_pass *found, const struct ps_pass *wanted)
{
    static const double shares[] = {
        [PS_FP32] = 2e-5, [PS_BF16] = 0.03, [PS_TF32] = 0.004, [PS_AUTO_PRECISION] = 0.004};
    /* A real GPU may take Winograd's method, which rounds more. */
    double least = harness_is_stand_in() ? 0 : 1e-4;
    *comparison = op_comparison_for(c, fmax(shares[config.precision], least));
    /* One case has inputs of up to 100, which make kinks of its curves. */
    bool is_smooth =
        !op_case_has_kinks(c) && !has_norm(c) && !strstr(c->body, "normalize(0, 0.01)");
    if (config.precision == PS_FP32 || is_smooth) {
        op_compare_passes(comparison, t, found, wanted);
        return;
    }
    /* A share of the numbers cross a kink, so a gradient is off by about the root of that. */
    if (t->purpose == PS_MODEL_TRAIN)
        comparison->share = sqrt(shares[config.precision]);
    harness_compare_lengths(comparison, t, found, wanted);
}

/* Returns whether the result differs from the reference's by more than fp32's rounding. */
static bool try_case(const struct op_case *c, enum ps_model_mode purpose,
                     struct harness_config config, uint64_t seed, struct op_comparison *comparison)
{
    struct op_trial t;
    struct ps_pass steps[HARNESS_STEP_COUNT], found[HARNESS_STEP_COUNT];
    struct op_comparison strict = {2e-5, 1};
    op_trial_open(&t, c, purpose, seed);
    harness_make_steps(&t, steps);
    harness_run_steps(&t, config, steps, found);
    *comparison->complaint = '\0';
    for (size_t i = 0; i < HARNESS_STEP_COUNT && !*comparison->complaint; i++) {
        struct ps_pass wanted = harness_expect(&t, &steps[i], config.gpu_count);
        compare_step(comparison, c, &t, config, &found[i], &wanted);
        op_compare_passes(&strict, &t, &found[i], &wanted);
    }
    op_trial_close(&t);
    return *strict.complaint;
}

/* Rounding may put a number on the other side of a kink, or a few that a norm takes may nearly
 * agree, but hardly with every set of weights. */
static bool compare_case(const struct op_case *c, enum ps_model_mode purpose,
                         struct harness_config config)
{
    struct op_comparison comparison;
    size_t try_count = op_case_has_kinks(c) || has_norm(c) ? SEED_COUNT : 1;
    for (size_t i = 0; i < try_count; i++) {
        bool is_coarse = try_case(c, purpose, config, 3 + i, &comparison);
        if (!*comparison.complaint)
            return is_coarse;
    }
    fail_msg("%s, in %s on %zu GPUs: %s", comparison.complaint,
             purpose == PS_MODEL_TRAIN ? "training" : "scoring", config.gpu_count, c->body);
    return false;
}

/* Of the cases that hold the word, or of all for NULL. Returns how many came out coarse. */
static size_t compare_cases(struct harness_config config, const char *word, size_t count)
{
    size_t coarse_count = 0;
    skip_reason = harness_lack(config);
    if (skip_reason)
        return SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        struct op_case c = op_case_at(i);
        /* Only fp32 leaves anything of a spread that is a hundredth of the mean. */
        if ((word && !strstr(c.body, word)) || (config.precision && strstr(c.body, "-100")))
            continue;
        coarse_count += compare_case(&c, PS_MODEL_TRAIN, config);
        if (i < op_listed_count() || has_norm(&c))
            compare_case(&c, PS_MODEL_EVAL, config);
    }
    return coarse_count;
}

static void compare_with(const char *variable, const char *value, const char *word)
{
    setenv(variable, value, 1);
    compare_cases((struct harness_config){1, PS_FP32}, word, case_count());
    unsetenv(variable);
}

static void fp32_agrees_with_the_reference(void **state)
{
    compare_with("PS_CUDA_SEGMENT", "256", NULL);
}

static void runs_without_graphs_agree(void **state)
{
    compare_with("PS_CUDA_GRAPHS", "off", "embed");
}

/* A real GPU may well multiply such small shapes in fp32. */
static void compare_coarsely(enum ps_precision precision)
{
    size_t coarse_count =
        compare_cases((struct harness_config){1, precision}, NULL, op_listed_count());
    assert_true(coarse_count > (harness_is_stand_in() ? op_listed_count() / 2 : 0));
}

static void tf32_agrees_with_the_reference(void **state)
{
    if (harness_is_slow())
        SKIP("its kernels are those of fp32");
    else
        compare_coarsely(PS_TF32);
}

static void bf16_agrees_with_the_reference(void **state)
{
    compare_coarsely(PS_BF16);
}

/* Each padding, channels that fill no tile and no vector, and more tiles than the sum has parts. */
static void our_own_conv_kernels_agree(void **state)
{
    static const struct op_case cases[] = {
        {"x = x | conv(20, 3, pad=2) | conv(32, 3, pad=1) | conv(7, 3)",
         PS_F32,
         {3, {17, 19, 3}},
         2},
        {"x = x | conv(16, 3, pad=1) | tanh | conv(16, 3, pad=1)", PS_F32, {3, {32, 16, 4}}, 1},
        {"x = x | conv(17, 3, pad=1) | mean_pool", PS_F32, {3, {17, 6, 17}}, 33},
    };
    skip_reason = harness_lack((struct harness_config){1, PS_BF16});
    for (size_t i = 0; i < PS_COUNT_OF(cases) - harness_is_slow() && !skip_reason; i++) {
        assert_true(compare_case(&cases[i], PS_MODEL_TRAIN, (struct harness_config){1, PS_BF16}));
        if (harness_is_slow())
            continue;
        assert_true(
            compare_case(&cases[i], PS_MODEL_TRAIN, (struct harness_config){1, PS_AUTO_PRECISION}));
        assert_false(compare_case(&cases[i], PS_MODEL_TRAIN, (struct harness_config){1, PS_FP32}));
    }
}

/* A pass that claims the last one's weights gets those, whatever it points to. */
static void weights_with_the_same_id_are_uploaded_once(void **state)
{
    const struct op_case c = {"x = x | conv(4, 3) | dense(5)", PS_F32, {3, {4, 4, 2}}, 4};
    struct op_trial t;
    struct ps_pass steps[HARNESS_STEP_COUNT];
    op_trial_open(&t, &c, PS_MODEL_EVAL, 3);
    harness_make_steps(&t, steps);
    void *runner = harness_open(&t, (struct harness_config){1});
    struct ps_pass step = steps[HARNESS_WHOLE];
    step.weights_id = 7;
    struct ps_pass first = harness_run(&t, runner, &step);
    step.weights = steps[HARNESS_SHORT].weights;
    struct ps_pass kept = harness_run(&t, runner, &step);
    op_assert_same_bits(&t, &kept, &first);
    step.weights_id = 8;
    struct ps_pass renewed = harness_run(&t, runner, &step), wanted = harness_expect(&t, &step, 1);
    struct op_comparison comparison = op_comparison_for(&c, 1e-4);
    op_compare_passes(&comparison, &t, &renewed, &wanted);
    assert_string_equal(comparison.complaint, "");
    harness_backend()->close(runner);
    op_trial_close(&t);
}

static void two_gpus_agree_with_the_reference_on_each_share(void **state)
{
    setenv("PS_CUDA_SEGMENT", "256", 1);
    compare_cases((struct harness_config){2, PS_FP32}, NULL, op_listed_count());
    unsetenv("PS_CUDA_SEGMENT");
}

RUN_TESTS(TEST(fp32_agrees_with_the_reference), TEST(runs_without_graphs_agree),
          TEST(tf32_agrees_with_the_reference), TEST(bf16_agrees_with_the_reference),
          TEST(our_own_conv_kernels_agree), TEST(weights_with_the_same_id_are_uploaded_once),
          TEST(two_gpus_agree_with_the_reference_on_each_share))
