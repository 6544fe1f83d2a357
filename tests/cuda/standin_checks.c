/* The stand-in against programs that are wrong. Each runs in a child of its own. */
#include "../unit/check.h"
#include "standin/standin.h"

#include <cublas_v2.h>
#include <cudnn.h>
#include <nccl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1 << 15 };

static cudaStream_t stream, other;
static cudaEvent_t event;
static char *device, *pinned;

static void set_up(void)
{
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaMalloc((void **)&device, SIZE);
    cudaHostAlloc((void **)&pinned, SIZE, cudaHostAllocPortable);
}

/* Gives the wait status, and what the child said. */
static int try(void (*program)(int), int variant, const char *schedule, char said[512])
{
    int ends[2], status;
    require(pipe(ends) == 0 && fflush(NULL) == 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        setenv("PS_STANDIN_SCHEDULE", schedule, 1);
        set_up();
        program(variant);
        _exit(0);
    }
    close(ends[1]);
    require(waitpid(child, &status, 0) == child);
    ssize_t size = read(ends[0], said, 511);
    said[PS_MAX(size, 0)] = '\0';
    close(ends[0]);
    return status;
}

/* Variant 0 is right, and each other one is refused in its words. */
static void check_variants(void (*program)(int), const char *const *words)
{
    char said[512];
    if (try(program, 0, "lazy", said) != 0)
        fail_msg("the right program fails: %s", said);
    for (int i = 0; words[i]; i++) {
        int status = try(program, i + 1, "lazy", said);
        if (WEXITSTATUS(status) != STANDIN_STATUS || !strstr(said, words[i]))
            fail_msg("variant %d gives `%s`, not `%s`", i + 1, said, words[i]);
    }
}

#define CHECK_VARIANTS(program, ...) check_variants(program, (const char *[]){__VA_ARGS__, NULL})

/* Its status is the byte that arrives. */
static void relay(int variant)
{
    pinned[0] = 7;
    cudaMemcpyAsync(device, pinned, 1, cudaMemcpyHostToDevice, stream);
    cudaEventRecord(event, stream);
    if (variant != 1)
        cudaStreamWaitEvent(other, event, 0);
    if (variant == 2)
        pinned[0] = 8;
    cudaMemcpyAsync(pinned + 1, device, 1, cudaMemcpyDeviceToHost, other);
    if (variant == 3)
        pinned[1] = 9;
    cudaStreamSynchronize(other);
    _exit((uint8_t)pinned[1]);
}

static void each_race_shows_under_some_schedule(void **state)
{
    static const int lazy[] = {7, 0xFF, 8, 7}, eager[] = {7, 7, 7, 9};
    char said[512];
    for (int variant = 0; variant < 4; variant++) {
        assert_int_equal(try(relay, variant, "lazy", said), W_EXITCODE(lazy[variant], 0));
        assert_int_equal(try(relay, variant, "eager", said), W_EXITCODE(eager[variant], 0));
    }
    assert_int_equal(try(relay, 0, "5", said), W_EXITCODE(7, 0));
}

static void peek(int variant)
{
    _exit(*(volatile char *)device == 1);
}

static void the_host_cannot_read_device_memory(void **state)
{
    char said[512];
    assert_int_equal(WTERMSIG(try(peek, 0, "lazy", said)), SIGSEGV);
}

static void copy(int variant)
{
    static char pageable[SIZE];
    if (variant == 4 || variant == 5)
        cudaSetDevice(1);
    if (variant == 5)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMemcpyAsync(device + (variant == 1), variant == 2 ? pageable : pinned, SIZE,
                    variant == 3 ? cudaMemcpyDeviceToDevice : cudaMemcpyHostToDevice, stream);
    if (variant == 6)
        exit(0);
}

static void wrong_copies_and_leaks_are_refused(void **state)
{
    CHECK_VARIANTS(copy, "not within one device allocation", "not within one pinned allocation",
                   "the source is not in device memory", "device 0's, but device 1 is current",
                   "in the memory of device 0", "leaked: 1 of device allocation");
}

static void capture(int variant)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
    cudaMemsetAsync(device, 0, SIZE, stream);
    if (variant == 1)
        cudaMalloc((void **)&device, 1);
    if (variant == 2)
        cudaEventRecord(event, stream);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph, 0);
    if (variant == 3)
        cudaFree(device);
    if (variant == 4)
        cudaGraphExecDestroy(executable);
    cudaGraphLaunch(executable, stream);
    cudaStreamSynchronize(stream);
}

static void wrong_graphs_are_refused(void **state)
{
    CHECK_VARIANTS(capture, "not permitted while this thread captures", "an event in a capture",
                   "after the end of its device allocation", "no living executable graph");
}

static void multiply(int variant)
{
    cublasHandle_t handle;
    cublasCreate(&handle);
    cublasSetStream(handle, stream);
    cublasSetWorkspace(handle, device + SIZE / 2, SIZE / 2);
    if (variant == 1)
        cublasSetStream(handle, other);
    cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 3, &(float){1}, device, CUDA_R_32F,
                 variant == 2 ? 2 : 3, device, variant == 3 ? CUDA_R_16BF : CUDA_R_32F, 3,
                 &(float){0}, device + (variant == 4 ? 20 : 24), CUDA_R_32F, 2, CUBLAS_COMPUTE_32F,
                 CUBLAS_GEMM_DEFAULT);
}

static void wrong_products_are_refused(void **state)
{
    CHECK_VARIANTS(multiply, "reset the workspace", "leading dimension of A",
                   "no supported combination", "C overlaps");
}

static void describe_tensor(int variant)
{
    const int64_t sizes[] = {2, 3, 4, 5}, last[] = {60, 1, 15, 3}, first[] = {60, 20, 5, 1};
    cudnnBackendDescriptor_t d;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &d);
    cudnnBackendSetAttribute(d, CUDNN_ATTR_TENSOR_DIMENSIONS,
                             variant == 1 ? CUDNN_TYPE_INT32 : CUDNN_TYPE_INT64, 4, sizes);
    cudnnBackendSetAttribute(d, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, variant == 2 ? 3 : 4,
                             variant == 3 ? first : last);
    cudnnBackendSetAttribute(d, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1,
                             &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    cudnnBackendSetAttribute(d, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, sizes);
    if (variant != 4)
        cudnnBackendSetAttribute(d, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1,
                                 &(int64_t){16});
    cudnnBackendFinalize(d);
    if (variant == 5)
        cudnnBackendSetAttribute(d, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1,
                                 &(int64_t){2});
}

static void wrong_descriptors_are_refused(void **state)
{
    CHECK_VARIANTS(describe_tensor, "TENSOR_DIMENSIONS is of type", "has 3 elements, not 4",
                   "channels last", "TENSOR_BYTE_ALIGNMENT is not set", "already finalized");
}

static void reduce(int variant)
{
    ncclComm_t ranks[2];
    void *second;
    ncclCommInitAll(ranks, 2, NULL);
    cudaSetDevice(1);
    cudaMalloc(&second, SIZE);
    if (variant != 1)
        cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    if (variant != 2)
        ncclGroupStart();
    ncclReduce(device, device, 4, ncclFloat, ncclSum, 0, ranks[0], stream);
    if (variant != 3)
        ncclReduce(second, NULL, variant == 4 ? 5 : 4, ncclFloat, ncclSum, 0, ranks[1], other);
    ncclGroupEnd();
    cudaStreamSynchronize(stream);
}

static void wrong_collectives_are_refused(void **state)
{
    CHECK_VARIANTS(reduce, "another device's", "outside a group", "rank 1 takes no part",
                   "disagree on the count");
}

RUN_TESTS(TEST(each_race_shows_under_some_schedule), TEST(the_host_cannot_read_device_memory),
          TEST(wrong_copies_and_leaks_are_refused), TEST(wrong_graphs_are_refused),
          TEST(wrong_products_are_refused), TEST(wrong_descriptors_are_refused),
          TEST(wrong_collectives_are_refused))
