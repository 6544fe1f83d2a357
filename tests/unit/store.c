#include "check.h"

#include "base/random.h"
#include "dense/param_store.h"
#include "job/job.h"

enum { COUNT = 3000 };

static struct ps_tensor tensors[] = {
    {"a", PS_TENSOR_DENSE, {1, {1500}}, 0, .init_range = 1},
    {"mean", PS_TENSOR_STATISTIC, {1, {7}}, 1500, .init_mean = 1, .momentum = 0.25},
    {"b", PS_TENSOR_DENSE, {1, {COUNT - 1507}}, 1507, .init_range = 1},
};
static const struct ps_layout layout = {tensors, PS_COUNT_OF(tensors), COUNT};

static unsigned kind_of(const char *name)
{
    return (unsigned)ps_optimizer_find(name, false);
}

static struct ps_param_store *make_store(struct ps_slice slice, struct ps_optimizer optimizer)
{
    struct ps_error err;
    struct ps_param_store *store = ps_param_store_new(&layout, slice, &optimizer, 5, true, &err);
    require(store);
    return store;
}

static void step(struct ps_param_store *store, float gradient, uint64_t number)
{
    static float values[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        values[i] = gradient;
    struct ps_error err;
    struct ps_gradient_sum sum = {&(struct ps_weighted_gradient){values, 1}, 1, 1};
    assert_succeeds(ps_param_store_apply(store, sum, 1, 0.1, number, &err));
}

/* The figures are those of torch.optim 2.10 in float64, from a weight of 1 at a rate of 0.1. */
static void five_steps_agree_with_torch(void **state)
{
    static const float gradients[] = {0.5F, -1.25F, 0.125F, 2, -0.75F};
    const struct {
        struct ps_optimizer optimizer;
        double weight;
    } cases[] = {
        {{kind_of("sgd"), 0, 0.1}, 0.888996374},
        {{kind_of("sgd"), 0.9, 0.1}, 0.757629980},
        {{kind_of("nesterov"), 0.9, 0.1}, 0.673618358},
        {{kind_of("adam"), 0, 0.1, 0.9, 0.999, 1e-8}, 0.889486528},
        {{kind_of("adamw"), 0, 0.1, 0.9, 0.999, 1e-8}, 0.878227456},
        {{kind_of("adagrad"), 0, 0.1, 0, 0, 1e-10}, 0.913142309},
    };
    for (size_t c = 0; c < PS_COUNT_OF(cases); c++) {
        struct ps_param_store *store = make_store((struct ps_slice){0, COUNT}, cases[c].optimizer);
        *ps_param_store_vector(store, 0) = 1;
        for (size_t i = 0; i < PS_COUNT_OF(gradients); i++)
            step(store, gradients[i], i + 1);
        assert_near(*ps_param_store_vector(store, 0), cases[c].weight, 3e-7);
        ps_param_store_free(store);
    }
}

static void statistics_follow_and_never_decay(void **state)
{
    struct ps_param_store *store =
        make_store((struct ps_slice){0, COUNT}, (struct ps_optimizer){kind_of("sgd"), 0.9, 5});
    step(store, 3, 1);
    assert_true(ps_param_store_vector(store, 0)[1503] == 1.5F);
    ps_param_store_free(store);
}

static void foresight_is_where_the_weights_go_without_gradients(void **state)
{
    static float foreseen[COUNT];
    struct ps_param_store *store =
        make_store((struct ps_slice){0, COUNT}, (struct ps_optimizer){kind_of("sgd"), 0.9});
    step(store, 2, 1);
    float statistic = ps_param_store_vector(store, 0)[1503];
    ps_param_store_look_ahead(store, (struct ps_slice){1000, COUNT}, 0.1, 1, 3, foreseen);
    for (uint64_t number = 2; number <= 4; number++)
        step(store, 0, number);
    assert_near(foreseen[7], ps_param_store_vector(store, 0)[1007], 1e-6);
    assert_true(foreseen[503] == statistic);
    ps_param_store_free(store);
}

static void a_pin_keeps_its_version_while_training_goes_on(void **state)
{
    struct ps_optimizer adam = {kind_of("adam"), 0, 0, 0.9, 0.999, 1e-8};
    struct ps_param_store *pinned = make_store((struct ps_slice){0, COUNT}, adam),
                          *plain = make_store((struct ps_slice){0, COUNT}, adam);
    for (uint64_t version = 0; version < 4; version++) {
        ps_param_store_snapshot(pinned, version, 2);
        step(pinned, (float)version + 1, version + 1);
        ps_param_store_release(pinned, version);
        for (size_t plane = 0; plane < 3; plane++)
            assert_memory_equal(ps_param_store_read_snapshot(pinned, version, plane),
                                ps_param_store_vector(plain, plane), COUNT * sizeof(float));
        ps_param_store_release(pinned, version);
        assert_null(ps_param_store_read_snapshot(pinned, version, 0));
        step(plain, (float)version + 1, version + 1);
    }
    ps_param_store_free(pinned);
    ps_param_store_free(plain);
}

static void the_number_of_servers_changes_no_bit(void **state)
{
    static float gradients[2][COUNT], results[2][COUNT];
    for (size_t i = 0; i < (size_t)2 * COUNT; i++)
        gradients[i % 2][i / 2] =
            ldexpf(ps_random_uniform(ps_random_draw(9, i)) - 0.5F, (int)(i % 23) - 11);
    double norms[2];
    for (size_t way = 0; way < 2; way++) {
        struct ps_exact_sum squares = {0};
        for (size_t i = 0, count = way ? 7 : 1; i < count; i++) {
            struct ps_slice slice = ps_slice_of_server(COUNT, i, count);
            struct ps_param_store *store = make_store(
                slice, (struct ps_optimizer){kind_of("adamw"), 0, 0.1, 0.9, 0.999, 1e-8});
            struct ps_weighted_gradient addends[] = {{gradients[0] + slice.first, 0.7F},
                                                     {gradients[1] + slice.first, 0.3F, 1}};
            struct ps_gradient_sum sum = {addends, 2, 1};
            struct ps_error err;
            ps_param_store_add_norm(store, sum, &squares);
            assert_succeeds(ps_param_store_apply(store, sum, 0.3F, 0.1, 1, &err));
            memcpy(results[way] + slice.first, ps_param_store_vector(store, 0),
                   (slice.end - slice.first) * sizeof(float));
            ps_param_store_free(store);
        }
        norms[way] = ps_exact_sum_value(&squares);
    }
    assert_true(norms[0] == norms[1] && norms[0] > 0);
    assert_memory_equal(results[0], results[1], sizeof results[0]);
}

static void squares_add_up_in_any_slice(void **state)
{
    float values[200];
    for (size_t i = 0; i < PS_COUNT_OF(values); i++)
        values[i] = (float)i + 1;
    for (size_t count = 0; count <= PS_COUNT_OF(values); count++) {
        struct ps_exact_sum squares = {0};
        ps_slice_add_squares(&squares, (struct ps_slice){3 * count, 4 * count}, values);
        assert_true(6 * ps_exact_sum_value(&squares) ==
                    (double)(count * (count + 1) * (2 * count + 1)));
    }
}

static void make_job(struct ps_job *job, const char *given, const char *of_model)
{
    struct ps_settings defaults = {0};
    struct ps_error err;
    *job = (struct ps_job){.data[PS_DATA_TRAIN].record_count = 1000};
    assert_succeeds(ps_settings_parse_pairs(&job->settings, &job->arena, given, &err));
    assert_succeeds(ps_settings_parse_pairs(&defaults, &job->arena, of_model, &err));
    assert_succeeds(ps_job_settings_complete(&job->settings, &job->arena, &defaults, &err));
    assert_succeeds(ps_job_derive(job, &err));
}

static void schedules_give_their_rates(void **state)
{
    static const struct {
        const char *options;
        uint64_t version;
        double rate;
    } cases[] = {
        {"schedule=constant", 99, 1},
        {"schedule=linear,warmup=20%", 0, 0.05},
        {"schedule=linear,warmup=20", 20, 1},
        {"schedule=linear,warmup=20", 60, 0.5},
        {"schedule=cosine,warmup=40", 60, 0.75},
        {"schedule=step", 49, 1},
        {"schedule=step", 75, 0.01},
        {"schedule=step,milestones=10,gamma=0.5", 10, 0.5},
    };
    for (size_t c = 0; c < PS_COUNT_OF(cases); c++) {
        struct ps_job job;
        make_job(&job, cases[c].options, "lr=1,steps=100");
        assert_near(ps_job_learning_rate(&job, cases[c].version), cases[c].rate, 1e-12);
        ps_arena_free(&job.arena);
    }
}

static void a_models_rate_goes_with_its_optimizer(void **state)
{
    struct ps_job job;
    make_job(&job, "optimizer=adam,epochs=2,workers=3",
             "optimizer=nesterov,lr=0.2,weight-decay=5e-4,steps=7");
    assert_true(job.options.lr == 0.001 && job.options.optimizer.weight_decay == 0);
    assert_int_equal(job.step_plan.version_count, 2 * 6); /* 16 batches an epoch, three to a step */
    ps_arena_free(&job.arena);
}

RUN_TESTS(TEST(five_steps_agree_with_torch), TEST(statistics_follow_and_never_decay),
          TEST(squares_add_up_in_any_slice), TEST(a_pin_keeps_its_version_while_training_goes_on),
          TEST(the_number_of_servers_changes_no_bit),
          TEST(foresight_is_where_the_weights_go_without_gradients),
          TEST(schedules_give_their_rates), TEST(a_models_rate_goes_with_its_optimizer))
