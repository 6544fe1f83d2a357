/* The CPU back end against the reference, and the reference against finite differences. */
#include "../unit/check.h"
#include "compare.h"
#include "slow_transfer.h"

#include "backend/cpu/runner.h"
#include "backend/cpu/schedule.h"

enum { RANDOM_CASE_COUNT = 260 };

/* AVX-512's tiles and blocks in plain C, so that any processor checks them. */
ps_cpu_chooser ps_cpu_choose_wide;

static struct ps_cpu_runner *open_cpu(struct op_trial *t, const struct ps_cpu_isa *isa,
                                      struct ps_run_config config)
{
    struct ps_error err;
    struct ps_cpu_runner *runner = ps_cpu_runner_open(isa, &t->model.graph, config, &err);
    require(runner);
    return runner;
}

static struct ps_cpu_schedule schedule_of(struct op_trial *t, struct ps_run_config config)
{
    struct ps_cpu_schedule s;
    struct ps_error err;
    assert_succeeds(
        ps_cpu_schedule_make(&s, &t->arena, ps_cpu_isa_at(0), &t->model.graph, config, &err));
    return s;
}

/* With threads it runs twice, with room for more records, so that what is left in memory shows. */
static struct ps_pass run_cpu(struct op_trial *t, const struct ps_cpu_isa *isa, size_t thread_count,
                              enum ps_precision precision)
{
    struct ps_pass pass = op_trial_pass(t);
    struct ps_cpu_runner *runner = open_cpu(
        t, isa, (struct ps_run_config){t->batch.count + thread_count - 1, thread_count, precision});
    for (size_t i = 0; i < thread_count && i < 2; i++)
        ps_cpu_runner_run(runner, &pass, &(struct ps_error){0});
    ps_cpu_runner_close(runner);
    return pass;
}

/* Returns whether the result differs from the reference's by more than fp32's rounding. */
static bool try_case(const struct ps_cpu_isa *isa, const struct op_case *c,
                     enum ps_model_mode purpose, enum ps_precision precision, uint64_t seed,
                     struct op_comparison *comparison)
{
    struct op_trial t;
    op_trial_open(&t, c, purpose, seed);
    struct ps_pass wanted = op_trial_pass(&t), found = run_cpu(&t, isa, 1, precision),
                   threaded = run_cpu(&t, isa, 3, precision);
    op_trial_run_reference(&t, &wanted);
    *comparison = op_comparison_for(c, precision == PS_BF16 ? 0.03 : 2e-5);
    op_compare_passes(comparison, &t, &found, &wanted);
    op_assert_same_bits(&t, &threaded, &found);
    struct op_comparison strict = {1e-4};
    op_compare(&strict, found.gradient, wanted.gradient, t.model.layout.count, "gradient");
    op_trial_close(&t);
    return *strict.complaint;
}

/* Rounding may put one number on the other side of a kink, and in bf16 the sum that is a tiny
 * tensor's gradient may all but cancel. Neither will happen with two sets of weights. */
static bool compare_case(const struct ps_cpu_isa *isa, const struct op_case *c,
                         enum ps_model_mode purpose, enum ps_precision precision)
{
    struct op_comparison comparison;
    bool is_coarse = try_case(isa, c, purpose, precision, 3, &comparison);
    if (*comparison.complaint && (op_case_has_kinks(c) || precision == PS_BF16))
        try_case(isa, c, purpose, precision, 4, &comparison);
    if (*comparison.complaint)
        fail_msg("%s, in %s: %s", comparison.complaint, precision ? "bf16" : "fp32", c->body);
    return is_coarse;
}

static void compare_isa(const struct ps_cpu_isa *isa, bool runs_bf16)
{
    size_t coarse_count = 0;
    for (size_t i = 0; i < op_listed_count() + RANDOM_CASE_COUNT; i++) {
        struct op_case c = op_case_at(i);
        compare_case(isa, &c, PS_MODEL_TRAIN, PS_FP32);
        if (strstr(c.body, "batch_norm") || i < op_listed_count())
            compare_case(isa, &c, PS_MODEL_EVAL, PS_FP32);
        /* Logits in the hundreds make a sigmoid as sharp as a kink, to bf16. */
        bool is_smooth = !op_case_has_kinks(&c) && !strstr(c.body, "normalize(0, 0.01)");
        if (runs_bf16 && i < 150 && is_smooth && !strstr(c.body, "batch_norm"))
            coarse_count += compare_case(isa, &c, PS_MODEL_TRAIN, PS_BF16);
    }
    assert_true(!runs_bf16 || coarse_count > 40);
}

/* All but AVX-512 can emulate bf16. */
static void compare_if_at_hand(const char *name)
{
    const struct ps_cpu_isa *isa;
    for (size_t i = 0; (isa = ps_cpu_isa_at(i)) && strcmp(isa->name, name) != 0;)
        i++;
    if (!isa)
        SKIP("this processor lacks it");
    else
        compare_isa(isa, strcmp(name, "avx512") != 0 || ps_cpu_isa_has_bf16(isa));
}

static void avx512_agrees_with_the_reference(void **state)
{
    compare_if_at_hand("avx512");
}

static void avx2_agrees_with_the_reference(void **state)
{
    compare_if_at_hand("avx2");
}

static void neon_agrees_with_the_reference(void **state)
{
    compare_if_at_hand("neon");
}

static void portable_agrees_with_the_reference(void **state)
{
    compare_if_at_hand("portable");
}

static void sixteen_lanes_in_plain_c_agree_with_the_reference(void **state)
{
#ifdef PS_HAS_WIDE
    compare_isa(&(struct ps_cpu_isa){"wide", ps_cpu_choose_wide}, true);
#else
    SKIP("this build lacks it");
#endif
}

static void a_run_that_overlaps_its_transfers_gives_the_same_bits(void **state)
{
    size_t overlap_count = 0;
    for (size_t i = 0; i < op_listed_count() + 30; i++) {
        struct op_case c = op_case_at(i);
        struct op_trial t;
        op_trial_open(&t, &c, PS_MODEL_TRAIN, 3);
        struct ps_pass plain = run_cpu(&t, ps_cpu_isa_at(0), 1, PS_FP32), pass = op_trial_pass(&t);
        struct op_transfer trickle;
        op_transfer_attach(&trickle, &t, &pass);
        struct ps_cpu_runner *runner =
            open_cpu(&t, ps_cpu_isa_at(0), (struct ps_run_config){c.count, 1});
        ps_cpu_runner_run(runner, &pass, &(struct ps_error){0});
        ps_cpu_runner_close(runner);
        op_transfer_check(&trickle);
        op_assert_same_bits(&t, &pass, &plain);
        /* A small model may end all its gradients together, in a last stage without tasks. */
        struct ps_cpu_schedule s = schedule_of(&t, (struct ps_run_config){c.count, 1});
        size_t last = s.stage_count - 1, first = s.stages[last].first;
        bool can_overlap = s.details[last].needs.task_count > 0 ||
                           (first > 0 && s.ops.items[first - 1].gradient_end < s.ops.gradient_end);
        overlap_count += can_overlap;
        if (can_overlap && trickle.early_count == 0 && trickle.rows_offer_count == 0)
            fail_msg("no gradient is offered early in: %s", c.body);
        assert_int_equal(trickle.rows_offer_count, t.model.layout.table_count > 0);
        op_trial_close(&t);
    }
    assert_true(overlap_count > 40);
}

static void the_cases_hold_both_kinds_of_convolution(void **state)
{
    struct ps_profile *profile = calloc(1, sizeof *profile);
    require(profile);
    for (size_t i = 0; i < op_listed_count(); i++) {
        struct op_case c = op_case_at(i);
        struct op_trial t;
        op_trial_open(&t, &c, PS_MODEL_TRAIN, 3);
        struct ps_pass pass = op_trial_pass(&t);
        pass.profile = profile;
        struct ps_cpu_runner *runner =
            open_cpu(&t, ps_cpu_isa_at(0), (struct ps_run_config){c.count, 1});
        ps_cpu_runner_run(runner, &pass, &(struct ps_error){0});
        ps_cpu_runner_close(runner);
        op_trial_close(&t);
    }
    size_t counts[2][2] = {{0}};
    for (const struct ps_op_cost *cost = profile->costs;
         cost < profile->costs + profile->cost_count; cost++)
        if (strstr(cost->name, "conv") && cost->flop > 0)
            counts[strstr(cost->name, "gradients") != NULL]
                  [strstr(cost->name, "Winograd") != NULL]++;
    for (size_t i = 0; i < 4; i++)
        assert_in_range(counts[i / 2][i % 2], 5, PS_COSTS_MAX);
    free(profile);
}

/* The comparisons with the reference show that fusing spoils nothing. */
static void a_factorization_machine_is_one_stage_of_fused_ops(void **state)
{
    static const struct op_case deepfm = {
        "k = categories(\"ids\")\nv = k | embed(16)\nx = sum(embed(k, 1), 0) + sum(pairs(v)) + "
        "(v | dense(400) | relu | dense(400) | relu | dense(1))",
        .count = 1};
    struct op_trial t;
    op_trial_open(&t, &deepfm, PS_MODEL_TRAIN, 3);
    struct ps_cpu_schedule s = schedule_of(&t, (struct ps_run_config){1 << 20, 2});
    size_t pooling_count = 0, step_counts[PS_CHAIN_STEP_COUNT] = {0};
    for (const struct ps_fused_op *op = s.ops.items; op < s.ops.items + s.ops.count; op++) {
        pooling_count += op->pooling != NULL;
        for (size_t i = 0; op->kind == PS_FUSED_DENSE && i < PS_CHAIN_STEP_COUNT; i++)
            step_counts[i] += op->epilogue.steps[i] != NULL;
    }
    assert_int_equal(pooling_count, 4);
    assert_int_equal(step_counts[PS_CHAIN_BIAS], 4);
    assert_int_equal(step_counts[PS_CHAIN_RELU], 2);
    assert_int_equal(step_counts[PS_CHAIN_RELU_GRADIENT], 2);
    assert_int_equal(s.stage_count, 1);
    assert_in_range(s.common_size + 2 * s.thread_size, 1, 8 << 20); /* for a million records */
    op_trial_close(&t);
}

static double loss_with(struct op_trial *t, const struct ps_pass *pass, float *weight, float value)
{
    float before = *weight;
    *weight = value;
    op_trial_run_reference(t, pass);
    *weight = before;
    double sum = 0;
    for (size_t r = 0; r < t->batch.count; r++)
        sum += pass->losses[r];
    return sum / (double)t->batch.count;
}

/* A long step may cross a kink and a short one drowns in rounding, so one of them must fit. */
static bool derivative_fits(struct op_trial *t, const struct ps_pass *pass, float *weight,
                            double slope)
{
    for (int exponent = -7; exponent >= -13; exponent -= 2) {
        float above = *weight + ldexpf(1, exponent), below = *weight - ldexpf(1, exponent);
        double width = (double)above - below;
        double found =
            (loss_with(t, pass, weight, above) - loss_with(t, pass, weight, below)) / width;
        if (fabs(found - slope) <= 0.004 * fabs(slope) + 2e-7 / width)
            return true;
    }
    return false;
}

/* The steepest weight, so that a wrong factor shows, and one other. */
static bool derivatives_fit(struct op_trial *t, float *weights, const float *gradient, size_t count)
{
    struct ps_pass probe = op_trial_pass(t);
    size_t steepest = 0, other = ps_random_draw(t->model.layout.count, count) % count;
    for (size_t k = 0; k < count; k++)
        steepest = fabsf(gradient[k]) > fabsf(gradient[steepest]) ? k : steepest;
    return derivative_fits(t, &probe, &weights[steepest], gradient[steepest]) &&
           derivative_fits(t, &probe, &weights[other], gradient[other]);
}

static void check_derivatives(struct op_trial *t, const char *body)
{
    const struct ps_layout *layout = &t->model.layout;
    struct ps_pass exact = op_trial_pass(t);
    op_trial_run_reference(t, &exact);
    for (const struct ps_tensor *w = layout->tensors; w < layout->tensors + layout->tensor_count;
         w++)
        if (w->kind == PS_TENSOR_DENSE && !w->is_frozen &&
            !derivatives_fit(t, t->weights + w->offset, exact.gradient + w->offset,
                             ps_shape_count(&w->shape)))
            fail_msg("the gradient of %s is wrong in: %s", w->name, body);
    for (size_t i = 0; i < layout->table_count; i++)
        if (!layout->tables[i].is_frozen &&
            !derivatives_fit(t, t->rows[i].values, exact.rows[i].gradient,
                             t->rows[i].count * layout->tables[i].width))
            fail_msg("the gradient of %s is wrong in: %s", layout->tables[i].name, body);
}

static void the_reference_agrees_with_finite_differences(void **state)
{
    for (size_t i = 0; i < op_listed_count() + 30; i++) {
        struct op_case c = op_case_at(i);
        c.count = PS_MIN(c.count, 4);
        /* One's rounding is too coarse for differences, and the others' kinks are too dense. */
        if (strstr(c.body, "-100") || (i >= op_listed_count() && op_case_has_kinks(&c)))
            continue;
        struct op_trial t;
        op_trial_open(&t, &c, PS_MODEL_TRAIN, 3);
        if (t.model.layout.count <= 20000) /* larger ones are for tiles, which it has none of */
            check_derivatives(&t, c.body);
        op_trial_close(&t);
    }
}

static void the_cases_hold_every_op(void **state)
{
    bool is_held[PS_OP_COUNT] = {false};
    for (size_t i = 0; i < op_listed_count(); i++) {
        struct op_case c = op_case_at(i);
        struct op_trial t;
        op_trial_open(&t, &c, PS_MODEL_TRAIN, 3);
        for (size_t n = 0; n < t.model.graph.node_count; n++)
            is_held[t.model.graph.nodes[n].op] = true;
        op_trial_close(&t);
    }
    for (enum ps_op_code op = PS_OP_NONE + 1; op < PS_OP_COUNT; op++)
        if (!is_held[op])
            fail_msg("no case has %s", ps_op_of(op)->name);
}

static void random_ops_draw_as_documented(void **state)
{
    const struct ps_attributes a = {.rate = 0.25F, .pad = 4};
    size_t kept_count = 0, mirrored_count = 0, shift_counts[9] = {0};
    for (uint64_t i = 0; i < 9000; i++) {
        uint64_t key = ps_random_draw(0, i);
        kept_count += ps_dropout_keeps(&a, 1, i);
        mirrored_count += ps_flip_mirrors(&a, key);
        shift_counts[ps_crop_shift(&a, key, i % 2) + 4]++;
    }
    assert_near(kept_count, 6750, 150);
    assert_near(mirrored_count, 4500, 150);
    for (size_t i = 0; i < PS_COUNT_OF(shift_counts); i++)
        assert_near(shift_counts[i], 1000, 120);
}

RUN_TESTS(TEST(the_cases_hold_every_op), TEST(the_reference_agrees_with_finite_differences),
          TEST(avx512_agrees_with_the_reference), TEST(avx2_agrees_with_the_reference),
          TEST(neon_agrees_with_the_reference), TEST(portable_agrees_with_the_reference),
          TEST(the_cases_hold_both_kinds_of_convolution),
          TEST(a_factorization_machine_is_one_stage_of_fused_ops),
          TEST(a_run_that_overlaps_its_transfers_gives_the_same_bits),
          TEST(sixteen_lanes_in_plain_c_agree_with_the_reference),
          TEST(random_ops_draw_as_documented))
