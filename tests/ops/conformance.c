/* The CPU back end against the reference, and the reference against finite differences. */
#include "../unit/check.h"
#include "cases.h"

#include "backend/cpu/runner.h"
#include "backend/ref/ref.h"

enum { RANDOM_CASE_COUNT = 150 };

/* AVX-512's tiles and blocks in plain C, so that any processor checks them. */
ps_cpu_chooser ps_cpu_choose_wide;

static void run_reference(struct op_trial *t, const struct ps_pass *pass)
{
    struct ps_error err;
    void *runner = ps_ref_backend.open(&t->model.graph, t->batch.count, 1, &err);
    require(runner);
    ps_ref_backend.run(runner, pass);
    ps_ref_backend.close(runner);
}

/* It runs twice, with room for more records, so that what is left in memory would show. */
static struct ps_pass run_cpu(struct op_trial *t, const struct ps_cpu_set *set, size_t thread_count)
{
    struct ps_error err;
    struct ps_pass pass = op_trial_pass(t);
    struct ps_cpu_runner *runner = ps_cpu_runner_open(
        set, &t->model.graph, t->batch.count + thread_count - 1, thread_count, &err);
    require(runner);
    for (size_t i = 0; i < thread_count && i < 2; i++)
        ps_cpu_runner_run(runner, &pass);
    ps_cpu_runner_close(runner);
    return pass;
}

static void assert_close(const float *found, const float *wanted, size_t count, const char *what,
                         const struct op_case *c)
{
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabsf(wanted[i]));
    /* One case has a mean 100 times its spread, which costs float inputs two digits. */
    double tolerance = (2e-5 * largest + 1e-6) * (strstr(c->body, "-100") ? 300 : 1);
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(found[i] - wanted[i]) <= tolerance))
            fail_msg("%s[%zu] is %g, not %g, in: %s", what, i, (double)found[i], (double)wanted[i],
                     c->body);
}

static void compare_case(const struct ps_cpu_set *set, const struct op_case *c,
                         enum ps_purpose purpose)
{
    struct op_trial t;
    op_trial_open(&t, c, purpose);
    struct ps_pass wanted = op_trial_pass(&t), found = run_cpu(&t, set, 1),
                   threaded = run_cpu(&t, set, 3);
    run_reference(&t, &wanted);
    size_t output_count = c->count * t.model.class_count;
    assert_close(found.outputs, wanted.outputs, output_count, "output", c);
    assert_close(found.losses, wanted.losses, c->count, "loss", c);
    for (size_t i = 0; i < t.model.layout.tensor_count; i++) {
        const struct ps_tensor *tensor = &t.model.layout.tensors[i];
        assert_close(found.gradient + tensor->offset, wanted.gradient + tensor->offset,
                     ps_shape_count(&tensor->shape), tensor->name, c);
    }
    assert_memory_equal(threaded.outputs, found.outputs, output_count * sizeof(float));
    assert_memory_equal(threaded.gradient, found.gradient, t.model.layout.count * sizeof(float));
    ps_arena_free(&t.arena);
}

static void compare_set(const struct ps_cpu_set *set)
{
    for (size_t i = 0; i < op_listed_count() + RANDOM_CASE_COUNT; i++) {
        struct op_case c = op_case_at(i);
        compare_case(set, &c, PS_FOR_TRAINING);
        if (i < op_listed_count())
            compare_case(set, &c, PS_FOR_SCORING);
    }
}

static void compare_if_at_hand(const char *name)
{
    const struct ps_cpu_set *set;
    for (size_t i = 0; (set = ps_cpu_set_at(i)) && strcmp(set->name, name) != 0;)
        i++;
    if (!set)
        SKIP("this processor lacks it");
    else
        compare_set(set);
}

static void avx512_agrees_with_the_reference(void **state)
{
    compare_if_at_hand("avx512");
}

static void avx2_agrees_with_the_reference(void **state)
{
    compare_if_at_hand("avx2");
}

static void portable_agrees_with_the_reference(void **state)
{
    compare_if_at_hand("portable");
}

static void sixteen_lanes_in_plain_c_agree_with_the_reference(void **state)
{
    compare_set(&(struct ps_cpu_set){"wide", ps_cpu_choose_wide});
}

static double loss_with(struct op_trial *t, const struct ps_pass *pass, size_t index, float weight)
{
    float before = t->weights[index];
    t->weights[index] = weight;
    run_reference(t, pass);
    t->weights[index] = before;
    double sum = 0;
    for (size_t r = 0; r < t->batch.count; r++)
        sum += pass->losses[r];
    return sum / (double)t->batch.count;
}

/* A long step may cross a kink and a short one drowns in rounding, so one of them must fit. */
static bool slope_fits(struct op_trial *t, const struct ps_pass *pass, size_t index, double slope)
{
    for (int exponent = -7; exponent >= -13; exponent -= 2) {
        float above = t->weights[index] + ldexpf(1, exponent),
              below = t->weights[index] - ldexpf(1, exponent);
        double width = (double)above - below;
        double found =
            (loss_with(t, pass, index, above) - loss_with(t, pass, index, below)) / width;
        if (fabs(found - slope) <= 0.004 * fabs(slope) + 2e-7 / width)
            return true;
    }
    return false;
}

static void the_reference_agrees_with_finite_differences(void **state)
{
    for (size_t i = 0; i < op_listed_count() + 20; i++) {
        struct op_case c = op_case_at(i);
        if (strstr(c.body, "-100"))
            continue; /* its rounding is too coarse for differences */
        struct op_trial t;
        op_trial_open(&t, &c, PS_FOR_TRAINING);
        struct ps_pass exact = op_trial_pass(&t), probe = op_trial_pass(&t);
        run_reference(&t, &exact);
        for (const struct ps_tensor *w = t.model.layout.tensors;
             w < t.model.layout.tensors + t.model.layout.tensor_count; w++) {
            /* The steepest weight, so that a wrong factor shows, and one other. */
            size_t count = ps_shape_count(&w->shape),
                   picks[] = {w->offset, w->offset + ps_random_draw(i, w->offset) % count};
            for (size_t k = w->offset; k < w->offset + count; k++)
                picks[0] =
                    fabsf(exact.gradient[k]) > fabsf(exact.gradient[picks[0]]) ? k : picks[0];
            for (size_t k = 0; w->kind == PS_TENSOR_DENSE && k < PS_COUNT_OF(picks); k++)
                if (!slope_fits(&t, &probe, picks[k], exact.gradient[picks[k]]))
                    fail_msg("the gradient of %s is wrong in: %s", w->name, c.body);
        }
        ps_arena_free(&t.arena);
    }
}

static void the_cases_hold_every_op(void **state)
{
    bool is_held[PS_OP_COUNT] = {false};
    for (size_t i = 0; i < op_listed_count(); i++) {
        struct op_case c = op_case_at(i);
        struct op_trial t;
        op_trial_open(&t, &c, PS_FOR_TRAINING);
        for (size_t n = 0; n < t.model.graph.node_count; n++)
            is_held[t.model.graph.nodes[n].op] = true;
        ps_arena_free(&t.arena);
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
          TEST(portable_agrees_with_the_reference),
          TEST(sixteen_lanes_in_plain_c_agree_with_the_reference),
          TEST(random_ops_draw_as_documented))
