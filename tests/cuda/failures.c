/* The CUDA back end under injected failures, which need the stand-in. */
#include "../ops/slow_transfer.h"
#include "../unit/check.h"
#include "harness.h"

/* It has a call to each library, and every kind of transfer. */
static const struct op_case mixed = {
    "y = x | conv(4, 3, bias=false) | batch_norm | relu | flatten\n"
    "x = concat(y, categories(\"ids\") | embed(3, 0.5) | flatten)",
    PS_F32,
    {3, {4, 4, 2}},
    6};

static void set(const char *variable, const char *value)
{
    setenv(variable, value, 1);
    require(harness_is_stand_in());
}

/* Returns -1 at the first failure. Whatever is not reported as one must be right. */
static int try_steps(struct op_trial *t, struct harness_config config, const struct ps_pass *wanted,
                     struct ps_error *err)
{
    void *runner = harness_try_open(t, config, err);
    int result = runner ? 0 : -1;
    for (size_t i = 0; i < 3 && result == 0; i++) {
        struct ps_pass pass = op_trial_pass(t);
        struct op_comparison comparison = op_comparison_for(&mixed, 2e-5);
        result = harness_backend()->run(runner, &pass, err);
        if (result == 0)
            op_compare_passes(&comparison, t, &pass, wanted);
        assert_string_equal(comparison.complaint, "");
    }
    if (runner)
        harness_backend()->close(runner);
    return result;
}

/* Its first use, and ever sparser later ones. The stand-in finds what is then leaked or used after
 * its end. */
static void fail_call(struct op_trial *t, size_t gpu_count, const struct ps_pass *wanted,
                      const char *call, const char *suffix)
{
    for (size_t n = 1;; n = 2 * n + n / 2) {
        char plan[64];
        struct ps_error err;
        snprintf(plan, sizeof plan, "%s:%zu%s", call, n, suffix);
        setenv("PS_STANDIN_FAIL", plan, 1);
        if (try_steps(t, (struct harness_config){gpu_count}, wanted, &err) == 0) {
            if (n == 1)
                fail_msg("the failure of %s is not reported", call);
            return;
        }
        if (!strstr(err.text, "GPU") && !strstr(err.text, "CUDA") && !strstr(err.text, "nccl"))
            fail_msg("the failure of %s gives `%s`", plan, err.text);
    }
}

static void fail_calls(size_t gpu_count, const char *calls, const char *suffix)
{
    struct op_trial t;
    char call[40];
    op_trial_open(&t, &mixed, PS_MODEL_TRAIN, 3);
    struct ps_pass whole = op_trial_pass(&t), wanted = harness_expect(&t, &whole, gpu_count);
    for (int length; sscanf(calls, "%39s%n", call, &length) == 1; calls += length)
        fail_call(&t, gpu_count, &wanted, call, suffix);
    set("PS_STANDIN_FAIL", "0");
    op_trial_close(&t);
}

static void each_kind_of_call_may_fail(void **state)
{
    fail_calls(1,
               "cudaGetDeviceCount cudaGetDeviceProperties cudaMemGetInfo cudaMalloc cudaHostAlloc "
               "cudaMemsetAsync cudaMemcpyAsync cudaStreamCreateWithFlags cudaStreamWaitEvent "
               "cudaEventCreateWithFlags cudaEventRecord cudaEventQuery cudaStreamBeginCapture "
               "cudaStreamEndCapture cudaGraphInstantiate cudaGraphLaunch cudaLibraryLoadData "
               "cudaLibraryGetKernel cudaLaunchKernel cublasCreate cublasSetStream "
               "cublasSetWorkspace cublasGemmEx cudnnCreate cudnnSetStream "
               "cudnnBackendCreateDescriptor cudnnBackendSetAttribute cudnnBackendGetAttribute "
               "cudnnBackendFinalize cudnnBackendExecute",
               "");
}

static void two_gpus_may_fail_for_good(void **state)
{
    fail_calls(2,
               "cudaMalloc cudaEventQuery cudaLaunchKernel ncclCommInitAll ncclReduce ncclGroupEnd",
               "+");
}

/* The other GPU waits for it in their sum, or NCCL refuses the sum. Returns whether the step ended
 * before that call. */
static bool lose_gpu(struct op_trial *t, int number, size_t call)
{
    char plan[32], name[24];
    struct ps_error err;
    struct ps_pass pass = op_trial_pass(t);
    void *runner = harness_open(t, (struct harness_config){2});
    for (size_t i = 0; i < 2; i++) /* the second is captured */
        assert_succeeds(harness_backend()->run(runner, &pass, &err));
    snprintf(plan, sizeof plan, "%d:%zu", number, call);
    snprintf(name, sizeof name, "GPU %d: ", number);
    set("PS_STANDIN_LOSE", plan);
    int result = harness_backend()->run(runner, &pass, &err);
    harness_backend()->close(runner);
    set("PS_STANDIN_LOSE", "");
    if (result < 0 && (!strstr(err.text, name) || !strstr(err.text, "unspecified launch failure")))
        fail_msg("the loss of %s gives `%s`", plan, err.text);
    return result == 0;
}

static void the_one_gpu_that_fails_is_named(void **state)
{
    struct op_trial t;
    op_trial_open(&t, &mixed, PS_MODEL_TRAIN, 3);
    for (int number = 0; number < 2; number++) {
        size_t call = 1;
        while (!lose_gpu(&t, number, call))
            call++;
        assert_true(call > 20);
    }
    op_trial_close(&t);
}

static void a_run_that_is_given_up_leaves_nothing_behind(void **state)
{
    struct op_trial t;
    struct ps_error err;
    struct ps_pass steps[HARNESS_STEP_COUNT];
    setenv("PS_CUDA_SEGMENT", "16", 1);
    op_trial_open(&t, &mixed, PS_MODEL_TRAIN, 3);
    harness_make_steps(&t, steps);
    for (size_t gpu_count = 1; gpu_count <= 2; gpu_count++) {
        void *runner = harness_open(&t, (struct harness_config){gpu_count});
        struct ps_pass first = harness_run(&t, runner, &steps[HARNESS_WHOLE]);
        struct op_transfer trickle;
        size_t cancel_at = 0;
        do {
            struct ps_pass pass = op_trial_part(&t, &steps[HARNESS_SHORT], 0, 3);
            op_transfer_attach(&trickle, &t, &pass);
            trickle.cancel_at = ++cancel_at;
            assert_succeeds(harness_backend()->run(runner, &pass, &err));
            struct ps_pass again = harness_run(&t, runner, &steps[HARNESS_WHOLE]);
            op_assert_same_bits(&t, &again, &first);
        } while (trickle.asked_count >= cancel_at);
        /* The transfers do overlap the run. */
        assert_true(cancel_at > 2 && trickle.early_count > 0);
        harness_backend()->close(runner);
    }
    op_trial_close(&t);
    unsetenv("PS_CUDA_SEGMENT");
}

static void every_architecture_has_kernels_and_engines(void **state)
{
    static const char *const capabilities[] = {"75", "86", "89", "90", "100", "120", "80"};
    struct op_trial t;
    struct ps_error err;
    op_trial_open(&t, &mixed, PS_MODEL_TRAIN, 3);
    struct ps_pass whole = op_trial_pass(&t), wanted = harness_expect(&t, &whole, 1);
    for (size_t i = 0; i < PS_COUNT_OF(capabilities); i++) {
        set("PS_STANDIN_CAPABILITY", capabilities[i]);
        assert_int_equal(harness_lack((struct harness_config){1, PS_BF16}) != NULL, i == 0);
        assert_succeeds(try_steps(&t, (struct harness_config){1}, &wanted, &err));
    }
    op_trial_close(&t);
}

RUN_TESTS(TEST(a_run_that_is_given_up_leaves_nothing_behind),
          TEST(every_architecture_has_kernels_and_engines), TEST(each_kind_of_call_may_fail),
          TEST(two_gpus_may_fail_for_good), TEST(the_one_gpu_that_fails_is_named))
