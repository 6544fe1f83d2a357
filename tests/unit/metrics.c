#include "check.h"

#include "base/random.h"
#include "executor/metrics_update.h"
#include "metrics/slices.h"

enum { RECORDS_MAX = 600 };

struct trial {
    struct ps_arena arena;
    struct ps_field fields[2];
    struct ps_model model;
    struct ps_metrics metrics;
};

/* A model of that many classes, with these lines at its end. */
static int build(struct trial *t, size_t class_count, const char *lines, struct ps_error *err)
{
    static const char *names[] = {"ant", "bee", "cat"};
    *t = (struct trial){.fields = {{"x", PS_FIELD_FEATURE, PS_F32, {1, {2}}},
                                   {"label", PS_FIELD_LABEL, PS_I32, .class_count = class_count,
                                    .class_names = names}}};
    struct ps_model_source source = {"m",
                                     ps_arena_print(&t->arena, err,
                                                    "param k = 2\noutput y = input() | dense(%zu)\n"
                                                    "loss cross_entropy(y, label())\n%s",
                                                    class_count, lines)};
    return ps_model_build(&t->model, &t->arena, &source, &(struct ps_schema){t->fields, 2},
                          PS_MODEL_EVAL, err);
}

/* Its sums go through their bytes, as those of a worker do. */
static void add_task(struct trial *t, float *logits, const int32_t *labels, size_t count)
{
    static const float losses[RECORDS_MAX];
    const uint8_t *columns[2] = {0};
    columns[t->model.outputs[0].label_field] = (const uint8_t *)labels;
    struct ps_error err;
    struct ps_metrics sent = {0}, arrived;
    struct ps_buffer bytes = {0};
    assert_succeeds(ps_metrics_update_add(&sent, &t->model, PS_MODEL_EVAL,
                                          &(struct ps_batch){count, columns}, &logits, losses,
                                          &err));
    ps_metrics_put(&bytes, &sent);
    struct ps_cursor cursor = {.rest = ps_buffer_span(&bytes)};
    ps_metrics_get(&cursor, &arrived);
    assert_true(ps_cursor_finished(&cursor));
    assert_succeeds(ps_metrics_merge(&t->metrics, &arrived, &err));
    ps_metrics_clear(&arrived);
    ps_metrics_clear(&sent);
    ps_buffer_free(&bytes);
}

static double value_of(const struct trial *t, const char *name)
{
    struct ps_error err;
    double value;
    enum ps_metric_direction direction;
    assert_succeeds(ps_metrics_find(&t->metrics, name, &value, &direction, &err));
    return value;
}

static void end(struct trial *t)
{
    ps_metrics_clear(&t->metrics);
    ps_arena_free(&t->arena);
}

static void three_classes_give_what_is_worked_out_by_hand(void **state)
{
    /* Predicted: 0 0 1 2 1. */
    float logits[] = {2, 1, 0, 2, 1, 0, 0, 2, 1, 1, 0, 2, 1, 2, 0};
    const int32_t labels[] = {0, 1, 1, 1, 2};
    struct trial t;
    struct ps_error err;
    assert_succeeds(build(&t, 3,
                          "metric top_k(k), confusion, auc(class=0), bee = recall(class=\"bee\")\n"
                          "metric y: w = f1(average=\"weighted\"), m = f1(average=\"micro\")\n"
                          "metric higher mrr = mean(1 / (rank + 1)), d = -sum(label - k) * 2 + 1",
                          &err));
    add_task(&t, logits, labels, 2);
    add_task(&t, logits + 6, labels + 2, 3);
    const struct {
        const char *name;
        double value;
    } wanted[] = {
        {"accuracy", 0.4},
        {"top_2", 0.6},
        {"precision", 1 / 3.0},
        {"recall", 4 / 9.0},
        {"f1", (2 / 3.0 + 0.4) / 3},
        {"w", (2 / 3.0 + 3 * 0.4) / 5},
        {"m", 0.4},
        {"bee", 1 / 3.0},
        {"auc", 3.5 / 4},
        {"log_loss", log(1 + exp(1) + exp(2)) - 1},
        {"mrr", (2.5 + 2 / 3.0) / 5},
        {"d", 11},
    };
    for (size_t i = 0; i < PS_COUNT_OF(wanted); i++)
        assert_near(value_of(&t, wanted[i].name), wanted[i].value, 1e-12);
    const struct ps_accumulator *matrix = t.metrics.accumulators;
    while (matrix->kind != PS_METRIC_CONFUSION)
        matrix++;
    assert_memory_equal(matrix->counts, ((uint64_t[]){1, 0, 0, 1, 1, 1, 0, 1, 0}), 9 * 8);
    end(&t);
}

static double area_by_pairs(const float *logits, const int32_t *labels, size_t count)
{
    double halves = 0, pairs = 0;
    for (size_t high = 0; high < count; high++) {
        for (size_t low = 0; low < count; low++) {
            if (labels[high] > labels[low]) {
                halves += logits[2 * high + 1] > logits[2 * low + 1];
                halves += logits[2 * high + 1] >= logits[2 * low + 1];
                pairs++;
            }
        }
    }
    return halves / (2 * pairs);
}

static void auc_counts_ties_half_however_the_records_are_cut(void **state)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        float logits[2 * RECORDS_MAX] = {0};
        int32_t labels[RECORDS_MAX];
        size_t count = 20 + ps_random_draw(seed, 0) % (RECORDS_MAX - 20);
        for (size_t i = 0; i < count; i++) {
            uint64_t bits = ps_random_draw(seed, i + 1);
            labels[i] = (int32_t)(bits & 1);
            logits[2 * i + 1] =
                (float)((bits >> 8) % (2u << seed % 16)) * (bits & 2 ? 0.1f : -0.1f);
        }
        struct trial whole, cut;
        struct ps_error err;
        assert_succeeds(build(&whole, 2, "", &err));
        assert_succeeds(build(&cut, 2, "", &err));
        add_task(&whole, logits, labels, count);
        for (size_t left = count, size; left > 0; left -= size) {
            size = 1 + ps_random_draw(seed, left) % left;
            add_task(&cut, logits + 2 * (left - size), labels + left - size, size);
        }
        ps_metrics_finalize(&cut.metrics);
        assert_true(value_of(&whole, "auc") == area_by_pairs(logits, labels, count));
        assert_true(value_of(&cut, "auc") == value_of(&whole, "auc"));
        assert_true(value_of(&cut, "log_loss") == value_of(&whole, "log_loss"));
        end(&whole);
        end(&cut);
    }
}

enum { GROUP_COUNT = 7 };

static double precision_by_definition(const float *logits, const int32_t *labels, size_t count)
{
    double sum = 0, positive_count = 0;
    for (size_t i = 0; i < count; i++) {
        double true_count = 0, all_count = 0;
        for (size_t k = 0; labels[i] && k < count; k++) {
            all_count += logits[2 * k + 1] >= logits[2 * i + 1];
            true_count += logits[2 * k + 1] >= logits[2 * i + 1] && labels[k];
        }
        sum += labels[i] ? true_count / all_count : 0;
        positive_count += labels[i];
    }
    return sum / positive_count;
}

static void gauc_and_average_precision_equal_their_definitions(void **state)
{
    for (uint64_t seed = 0; seed < 12; seed++) {
        float logits[2 * RECORDS_MAX] = {0};
        int32_t labels[RECORDS_MAX];
        struct ps_auc grouped = {PS_AUC_GROUPED}, all = {seed % 2 ? PS_AUC_FLOAT : PS_AUC_DOUBLE};
        double sum = 0, weights = 0;
        size_t count = 0;
        for (uint64_t group = 0; group < GROUP_COUNT; group++) {
            size_t first = count, size = ps_random_draw(seed, group) % (group % 2 ? 4 : 140);
            for (; count < first + size; count++) {
                uint64_t bits = ps_random_draw(~seed, count);
                labels[count] = bits % 5 == 0;
                logits[2 * count + 1] = (float)((bits >> 8) % (2u << seed)) - 1;
                ps_auc_add(&grouped, logits[2 * count + 1], labels[count], group << 5 * seed);
                ps_auc_add(&all, logits[2 * count + 1], labels[count], 0);
            }
            double area = area_by_pairs(logits + 2 * first, labels + first, size);
            sum += isnan(area) ? 0 : (double)size * area;
            weights += isnan(area) ? 0 : (double)size;
        }
        assert_near(ps_auc_grouped_area(&grouped), sum / weights, 1e-12);
        assert_near(ps_auc_average_precision(&all), precision_by_definition(logits, labels, count),
                    1e-12);
        ps_auc_free(&grouped);
        ps_auc_free(&all);
    }
}

static void slices_merge_to_the_limit_in_any_order(void **state)
{
    struct ps_error err;
    struct ps_slices sum, part;
    assert_succeeds(ps_slices_open(&sum, "id", &(struct ps_metrics){0}, &err));
    /* The parts overlap, and only the last has one value too many. */
    const uint32_t ranges[][2] = {
        {0, 6000}, {4000, PS_SLICES_MAX}, {PS_SLICES_MAX, PS_SLICES_MAX + 1}};
    for (size_t i = 0; i < PS_COUNT_OF(ranges); i++) {
        assert_succeeds(ps_slices_open(&part, "id", &(struct ps_metrics){0}, &err));
        for (uint32_t id = ranges[i][0]; id < ranges[i][1]; id++)
            assert_succeeds(ps_slices_append(&part, (struct ps_span){(uint8_t *)&id, sizeof id},
                                             ps_text_span("name"), &err));
        assert_succeeds(ps_slices_merge(&sum, &part, &err));
        assert_int_equal(sum.count, i < 2 ? ranges[i][1] : 0);
        ps_slices_close(&part);
    }
    assert_fails(ps_slices_check(&sum, &err), "`id` has more than 10000 values");
    ps_slices_close(&sum);
}

static void auc_of_one_class_is_undefined(void **state)
{
    struct trial t;
    struct ps_error err;
    assert_succeeds(build(&t, 2, "metric r = recall(threshold=0.75)", &err));
    add_task(&t, (float[]){0, 1, 0, 2}, (int32_t[]){1, 1}, 2);
    assert_true(isnan(value_of(&t, "auc")));
    assert_non_null(strstr(ps_metrics_to_text(&t.metrics, false).text, "auc undefined"));
    assert_true(value_of(&t, "recall") == 1 && value_of(&t, "r") == 0.5);
    end(&t);
}

static void altered_bytes_are_refused_or_harmless(void **state)
{
    struct trial t;
    struct ps_error err;
    struct ps_buffer bytes = {0};
    assert_succeeds(build(
        &t, 2, "metric only confusion, auc, f1, normalized_entropy, e = sqrt(mean(output(1)))",
        &err));
    add_task(&t, (float[]){0, 1, 0, 2}, (int32_t[]){0, 1}, 2);
    ps_metrics_put(&bytes, &t.metrics);
    size_t refused_count = 0;
    for (size_t i = 0; i < 2 * bytes.size; i++) {
        uint8_t flip = i % 2 ? 0x01 : 0x84;
        bytes.data[i / 2] ^= flip;
        struct ps_metrics altered;
        struct ps_cursor cursor = {.rest = ps_buffer_span(&bytes)};
        ps_metrics_get(&cursor, &altered);
        if (ps_cursor_finished(&cursor))
            assert_true(*ps_metrics_to_text(&altered, true).text);
        refused_count += !ps_cursor_finished(&cursor);
        ps_metrics_clear(&altered);
        bytes.data[i / 2] ^= flip;
    }
    assert_true(refused_count > 20);
    ps_buffer_free(&bytes);
    end(&t);
}

static void errors_in_a_metric_name_their_cause(void **state)
{
    static const char *const cases[][2] = {
        {"metric acu", "m:4: expected a metric, found `acu`; write `NAME = ...`, or one of"},
        {"metric mae", "`mae` has no meaning for an output such as `y`"},
        {"metric z: auc", "no loss above this line takes an output named `z`"},
        {"metric auc, auc", "a metric named `auc` already"},
        {"metric loss = mean(rank)", "cannot be named `loss`"},
        {"metric epoch = mean(rank)", "cannot be named `epoch`"},
        {"metric epoch = auc", "cannot be named `epoch`"},
        {"metric a = rank", "belongs inside a sum or a mean"},
        {"metric a = sum(mean(rank))", "`mean` cannot be inside"},
        {"metric a = sum(y)", "`y` is neither a number nor"},
        {"metric a = sum(probability)", "expected `(`"},
        {"metric f1(class=3)", "`y` has classes 0 to 2"},
        {"metric f1(class=\"dog\")", "no class named `dog`"},
        {"metric f1(class=1, average=\"macro\")", "one class, or one average"},
        {"metric f1(threshold=0.3)", "a threshold is for two classes"},
        {"metric auc(average=\"micro\")", "average must be \"macro\" or \"weighted\""},
        {"metric calibration", "`y` has 3 classes, so calibration needs one"},
        {"metric gauc(class=1)", "gauc needs the field to group by"},
        {"metric pr_auc(group=\"x\")", "expected `class` or `average`, found `group`"},
        {"metric top_k(0)", "k must be a whole number"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct trial t;
        struct ps_error err;
        assert_fails(build(&t, 3, cases[i][0], &err), cases[i][1]);
        end(&t);
    }
}

RUN_TESTS(TEST(three_classes_give_what_is_worked_out_by_hand),
          TEST(auc_counts_ties_half_however_the_records_are_cut),
          TEST(gauc_and_average_precision_equal_their_definitions),
          TEST(slices_merge_to_the_limit_in_any_order), TEST(auc_of_one_class_is_undefined),
          TEST(altered_bytes_are_refused_or_harmless), TEST(errors_in_a_metric_name_their_cause))
