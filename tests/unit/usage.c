/* What a sample of a numeric field says about its use. */
#include "check.h"

#include "base/random.h"
#include "data/usage_inference.h"

enum { COUNT = 8000 };

typedef struct ps_usage_record maker(size_t index);

static double uniform(size_t index, uint64_t stream)
{
    return ps_random_uniform(ps_random_draw(ps_random_draw(7, stream), index));
}

/* From 1 to 2,000, with Zipf's law. */
static double popular_rank(size_t index)
{
    return floor(pow(2000, uniform(index, 0)));
}

static struct ps_usage_record count(size_t index)
{
    double value = popular_rank(index);
    return (struct ps_usage_record){value, uniform(index, 1) < (value > 8 ? 0.6 : 0.3)};
}

static struct ps_usage_record ranked_id(size_t index)
{
    double value = popular_rank(index);
    return (struct ps_usage_record){value, uniform(index, 1) < uniform((size_t)value, 2)};
}

static struct ps_usage_record hashed_id(size_t index)
{
    return (struct ps_usage_record){floor(0x1p32 * uniform((size_t)popular_rank(index), 2))};
}

static struct ps_usage_record even_price(size_t index)
{
    return (struct ps_usage_record){floor(5000 * uniform(index, 0)), uniform(index, 1) < 0.5};
}

static struct ps_usage_record mostly_zero(size_t index)
{
    return (struct ps_usage_record){index % 10 ? 0 : 1 + uniform(index, 0)};
}

static struct ps_usage_record weekday(size_t index)
{
    return (struct ps_usage_record){(double)(index % 7)};
}

static struct ps_field_usage infer(struct ps_arena *arena, maker *make, double weight)
{
    static struct ps_usage_record records[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        records[i] = make(i);
    struct ps_usage_sample sample = {.records = records,
                                     .count = COUNT,
                                     .weight = weight,
                                     .is_integer = make != mostly_zero,
                                     .has_labels = true};
    struct ps_field_usage usage;
    struct ps_error err;
    assert_succeeds(ps_usage_infer(&usage, arena, sample, &err));
    return usage;
}

static void ids_and_amounts_are_told_apart_only_on_evidence(void **state)
{
    static const struct {
        maker *make;
        double weight;
        bool is_id, is_amount, has_rare_values, is_skewed;
    } cases[] = {
        {count, 1, .is_amount = true, .has_rare_values = true, .is_skewed = true},
        {count, 100, .has_rare_values = true, .is_skewed = true},
        {ranked_id, 1, .has_rare_values = true, .is_skewed = true},
        {hashed_id, 1, .is_id = true, .has_rare_values = true},
        {even_price, 1, .has_rare_values = true},
        {weekday, 1},
    };
    struct ps_arena arena = {0};
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct ps_field_usage usage = infer(&arena, cases[i].make, cases[i].weight);
        assert_int_equal(usage.is_id, cases[i].is_id);
        assert_int_equal(usage.is_amount, cases[i].is_amount);
        assert_int_equal(usage.has_rare_values, cases[i].has_rare_values);
        assert_int_equal(usage.is_skewed, cases[i].is_skewed);
    }
    ps_arena_free(&arena);
}

static void buckets_share_the_records_evenly(void **state)
{
    struct ps_arena arena = {0};
    struct ps_field_usage usage = infer(&arena, mostly_zero, 1);
    assert_int_equal(usage.edge_count, 19); /* 20 is the cube root of the count */
    for (size_t k = 0; k < usage.edge_count; k++)
        assert_true(fabs(usage.edges[k] - (1 + (double)k / 19)) < 0.06);
    assert_int_equal(infer(&arena, mostly_zero, 1e6).edge_count, PS_USAGE_EDGES_MAX);
    usage = infer(&arena, weekday, 1);
    assert_int_equal(usage.edge_count, 6);
    assert_memory_equal(usage.edges, ((const double[]){1, 2, 3, 4, 5, 6}), 6 * sizeof(double));
    ps_arena_free(&arena);
}

static void a_stored_usage_needs_increasing_edges(void **state)
{
    struct ps_arena arena = {0};
    for (int second = 0; second < 3; second++) {
        struct ps_field_usage usage = {
            .is_amount = true, .variance = 2, .edges = (double[]){1, second}, .edge_count = 2};
        struct ps_buffer bytes = {0};
        ps_field_usage_put(&bytes, &usage);
        struct ps_cursor cursor = {ps_buffer_span(&bytes)};
        const struct ps_field_usage *read = ps_field_usage_get(&cursor, &arena);
        assert_int_equal(read != NULL, second == 2);
        assert_true(!read || (read->is_amount && read->variance == 2 && read->edges[1] == 2));
        ps_buffer_free(&bytes);
    }
    ps_arena_free(&arena);
}

RUN_TESTS(TEST(ids_and_amounts_are_told_apart_only_on_evidence),
          TEST(buckets_share_the_records_evenly), TEST(a_stored_usage_needs_increasing_edges))
