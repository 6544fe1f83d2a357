#include "harness.h"

#include "../ops/slow_transfer.h"
#include "../unit/check.h"

static const char *device_of(struct harness_config config)
{
    /* Not in order, so that a rank is not taken for a device's number. */
    static const char *const names[] = {"cuda", "cuda:1,0", "cuda:2,0,1", "cuda:0,1,2,3"};
    return names[config.gpu_count - 1];
}

const struct ps_backend *harness_backend(void)
{
    struct ps_error err;
    const struct ps_backend *backend = ps_backend_find("cuda", &err);
    assert_succeeds(backend ? 0 : -1);
    return backend;
}

bool harness_is_stand_in(void)
{
    struct ps_error err;
    struct ps_fingerprint fingerprint;
    assert_succeeds(harness_backend()->describe("cuda", &fingerprint, &err));
    return strstr(fingerprint.text, "stand-in");
}

bool harness_is_slow(void)
{
    const char *flags = getenv("PS_SANITIZED");
    return flags && *flags;
}

const char *harness_lack(struct harness_config config)
{
    struct ps_error err;
    struct ps_fingerprint fingerprint;
    if (harness_backend()->describe(device_of(config), &fingerprint, &err) < 0) {
        assert_succeeds(config.gpu_count == 1 || harness_is_stand_in() ? -1 : 0);
        return "there are too few GPUs of one kind";
    }
    if (config.gpu_count > 1 && !strstr(fingerprint.text, "NCCL")) {
        require(!harness_is_stand_in());
        return "there is no NCCL";
    }
    if (config.precision == PS_FP32 || fingerprint.has_bf16)
        return NULL;
    return "this GPU has neither bf16 nor TF32";
}

void *harness_try_open(struct op_trial *t, struct harness_config config, struct ps_error *err)
{
    return harness_backend()->open(
        &t->model.graph,
        (struct ps_run_config){t->batch.count, 2, config.precision, device_of(config)}, err);
}

void *harness_open(struct op_trial *t, struct harness_config config)
{
    struct ps_error err;
    void *runner = harness_try_open(t, config, &err);
    assert_succeeds(runner ? 0 : -1);
    return runner;
}

void harness_make_steps(struct op_trial *t, struct ps_pass steps[HARNESS_STEP_COUNT])
{
    size_t count = t->batch.count, short_count = (count + 1) / 2;
    float *weights = op_trial_allocate(t, t->model.layout.count, sizeof *weights);
    for (size_t i = 0; i < t->model.layout.count; i++)
        weights[i] = 0.9F * t->weights[i];
    steps[HARNESS_WHOLE] = op_trial_pass(t);
    steps[HARNESS_SHORT] =
        op_trial_part(t, &steps[HARNESS_WHOLE], count - short_count, short_count);
    steps[HARNESS_SHORT].weights = weights;
}

static void add_share(const struct op_trial *t, const struct ps_pass *sum,
                      const struct ps_pass *share, size_t first)
{
    struct op_result to, from;
    float weight = (float)share->batch.count / (float)sum->batch.count;
    for (size_t i = 0; op_result_at(t, sum, i, &to) && op_result_at(t, share, i, &from); i++)
        for (size_t k = 0; k < from.count; k++)
            if (from.kind == OP_BY_RECORD)
                to.values[to.count / sum->batch.count * first + k] = from.values[k];
            else
                to.values[k] = (first > 0 ? to.values[k] : 0) + weight * from.values[k];
}

struct ps_pass harness_expect(struct op_trial *t, const struct ps_pass *step, size_t gpu_count)
{
    size_t count = step->batch.count;
    struct ps_pass sum = op_trial_part(t, step, 0, count);
    for (size_t gpu = 0; gpu < gpu_count; gpu++) {
        size_t first = count * gpu / gpu_count, end = count * (gpu + 1) / gpu_count;
        if (first == end)
            continue;
        struct ps_pass share = op_trial_part(t, step, first, end - first);
        op_trial_run_reference(t, &share);
        add_share(t, &sum, &share, first);
    }
    return sum;
}

static void pin_buffers(const struct op_trial *t, void *runner, const struct ps_pass *pass)
{
    const struct ps_graph *graph = &t->model.graph;
    size_t size = t->model.layout.count * sizeof(float);
    if (size > 0)
        harness_backend()->pin(runner, pass->weights, size);
    if (size > 0 && pass->gradient)
        harness_backend()->pin(runner, pass->gradient, size);
    for (const struct ps_value *v = graph->values + 1; v < graph->values + graph->value_count; v++)
        if (v->kind == PS_VALUE_FIELD && v->shape.rank == 3)
            harness_backend()->pin(runner, t->batch.columns[v->place],
                                   t->batch.count * ps_value_size(v));
}

static struct ps_pass run(struct op_trial *t, void *runner, const struct ps_pass *step, bool pins)
{
    struct ps_error err;
    struct op_transfer trickle;
    struct ps_pass pass = op_trial_part(t, step, 0, step->batch.count);
    pass.weights_id = step->weights_id;
    op_transfer_attach(&trickle, t, &pass);
    if (t->purpose != PS_MODEL_TRAIN) {
        pass.gradient = NULL;
        pass.batch.random_keys = NULL;
    }
    if (pins)
        pin_buffers(t, runner, &pass);
    assert_succeeds(harness_backend()->run(runner, &pass, &err));
    if (t->purpose == PS_MODEL_TRAIN)
        op_transfer_check(&trickle);
    pass.callbacks = NULL;
    return pass;
}

struct ps_pass harness_run(struct op_trial *t, void *runner, const struct ps_pass *step)
{
    return run(t, runner, step, false);
}

/* The stand-in reads its settings when devices are counted. */
static void set_schedule(size_t round)
{
    static unsigned seed;
    char text[16];
    snprintf(text, sizeof text, "%u", ++seed);
    const char *const schedules[] = {text, "eager", "lazy"};
    setenv("PS_STANDIN_SCHEDULE", schedules[PS_MIN(round, 2)], 1);
    harness_is_stand_in();
}

void harness_run_steps(struct op_trial *t, struct harness_config config,
                       const struct ps_pass steps[HARNESS_STEP_COUNT],
                       struct ps_pass found[HARNESS_STEP_COUNT])
{
    static size_t first_round;
    void *runner = harness_open(t, config);
    first_round++;
    for (size_t round = 0; round < 3; round++) {
        set_schedule((first_round + round) % 3);
        for (size_t i = 0; i < HARNESS_STEP_COUNT; i++) {
            struct ps_pass pass = run(t, runner, &steps[i], round == 2);
            if (round == 0)
                found[i] = pass;
            op_assert_same_bits(t, &pass, &found[i]);
        }
    }
    harness_backend()->close(runner);
}

static double distance(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double difference = a[i] - (b ? b[i] : 0);
        sum += difference * difference;
    }
    return sqrt(sum);
}

double harness_compare_lengths(struct op_comparison *c, const struct op_trial *t,
                               const struct ps_pass *found, const struct ps_pass *wanted)
{
    struct op_result f, w;
    double logarithms = 0, count = 0, worst = 0;
    for (size_t i = 0; op_result_at(t, wanted, i, &w); i++) {
        double length = distance(w.values, NULL, w.count);
        if (w.kind != OP_BY_RECORD && length > 1e-4) {
            logarithms += log(length);
            count++;
        }
    }
    double typical = count > 0 ? exp(logarithms / count) : 1;
    for (size_t i = 0; op_result_at(t, found, i, &f) && op_result_at(t, wanted, i, &w); i++) {
        double length =
                   distance(w.values, NULL, w.count) + (w.kind == OP_BY_RECORD ? 1e-6 : typical),
               share = distance(f.values, w.values, w.count) / length;
        worst = fmax(worst, share);
        if (!(share <= c->share) && !*c->complaint)
            snprintf(c->complaint, sizeof c->complaint, "%s is off by %g of its length", w.name,
                     share);
    }
    return worst;
}
