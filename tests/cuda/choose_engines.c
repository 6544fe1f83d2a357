/* Has the back end choose its engines for training, and runs nothing.
 *
 *     choose_engines fp32|bf16|tf32 MODEL RECORDS
 *     choose_engines fp32|bf16|tf32 cases COUNT */
#include "../unit/check.h"
#include "harness.h"

#include "runtime/setup/model_zoo.h"

static int plan(struct op_trial *t, enum ps_precision precision, struct ps_error *err)
{
    void *runner = harness_try_open(t, (struct harness_config){1, precision}, err);
    if (runner)
        harness_backend()->close(runner);
    op_trial_close(t);
    return runner ? 0 : -1;
}

static int plan_cases(size_t count, enum ps_precision precision, struct ps_error *err)
{
    for (size_t i = 0; i < count; i++) {
        struct op_case c = op_case_at(i);
        struct op_trial t;
        op_trial_open(&t, &c, PS_MODEL_TRAIN, 3);
        if (plan(&t, precision, err) < 0)
            return -1;
    }
    return 0;
}

static int plan_model(const char *name, size_t count, enum ps_precision precision,
                      struct ps_error *err)
{
    struct op_trial t = {.batch = {count}};
    struct ps_model_source source = {0};
    if (ps_zoo_read(&source, &t.arena, name, &(struct ps_texts){0}, err) == 0 &&
        ps_model_build(&t.model, &t.arena, &source, NULL, PS_MODEL_TRAIN, err) == 0)
        return plan(&t, precision, err);
    op_trial_close(&t);
    return -1;
}

int main(int argc, char **argv)
{
    struct ps_error err;
    if (argc != 4)
        return 2;
    enum ps_precision precision = PS_FP32;
    if (strcmp(argv[1], "fp32") != 0)
        precision = strcmp(argv[1], "bf16") == 0 ? PS_BF16 : PS_TF32;
    size_t count = strtoul(argv[3], NULL, 10);
    if ((strcmp(argv[2], "cases") == 0 ? plan_cases(count, precision, &err)
                                       : plan_model(argv[2], count, precision, &err)) == 0)
        return 0;
    fprintf(stderr, "%s\n", err.text);
    return 1;
}
