/* Dense layers and their gradients, by cuBLAS. Their operands are floats in every precision. */
#include "backend/cuda/call.h"

/* What NVIDIA advises for Hopper and later. Without one, cuBLAS would allocate in a capture. */
enum { WORKSPACE_SIZE = 32 << 20 };

static bool check(struct ps_gpu *gpu, cublasStatus_t status, const char *function)
{
    if (status != CUBLAS_STATUS_SUCCESS)
        ps_gpu_fail(gpu, "%s: %s", function, cublasGetStatusString(status));
    return !gpu->has_failed;
}

#define CALL(gpu, function, ...)                                                                   \
    check(gpu, (gpu)->has_failed ? CUBLAS_STATUS_SUCCESS : function(__VA_ARGS__), #function)

/* Setting the stream drops the workspace, so it comes first. */
static void start(struct ps_cuda_blas *blas, struct ps_gpu *gpu)
{
    ps_gpu_reserve(gpu, &blas->workspace, WORKSPACE_SIZE, PS_ON_DEVICE);
    CALL(gpu, cublasCreate, &blas->handle);
    CALL(gpu, cublasSetStream, blas->handle, gpu->working);
    CALL(gpu, cublasSetWorkspace, blas->handle, blas->workspace.device, WORKSPACE_SIZE);
}

void ps_cuda_blas_close(struct ps_cuda_blas *blas)
{
    if (blas->handle)
        cublasDestroy(blas->handle);
    ps_gpu_release(&blas->workspace);
}

/* A matrix by rows, which cuBLAS sees as its transpose. */
struct matrix {
    void *data;
    int width;
    bool is_turned;
};

/* result [height, width] = left * right, which to cuBLAS is right' * left'. */
static void multiply(struct ps_cuda_call *c, struct matrix result, int height, struct matrix left,
                     struct matrix right, int depth)
{
    static const cublasComputeType_t types[] = {[PS_FP32] = CUBLAS_COMPUTE_32F,
                                                [PS_BF16] = CUBLAS_COMPUTE_32F_FAST_16BF,
                                                [PS_TF32] = CUBLAS_COMPUTE_32F_FAST_TF32};
    const float one = 1, zero = 0;
    CALL(c->gpu, cublasGemmEx, c->blas->handle, right.is_turned ? CUBLAS_OP_T : CUBLAS_OP_N,
         left.is_turned ? CUBLAS_OP_T : CUBLAS_OP_N, result.width, height, depth, &one, right.data,
         CUDA_R_32F, right.width, left.data, CUDA_R_32F, left.width, &zero, result.data, CUDA_R_32F,
         result.width, types[c->schedule->config.precision], CUBLAS_GEMM_DEFAULT);
}

void ps_cuda_dense(struct ps_cuda_call *c, const struct ps_node *node)
{
    int ins = (int)ps_extent_count(node->attributes.in), outs = (int)node->attributes.out.channels;
    int count = (int)c->count;
    void *first = ps_cuda_floats(c, node->inputs[0]).data;
    void *second = ps_cuda_floats(c, node->inputs[1]).data;
    void *result = ps_cuda_floats(c, node->outputs[0]).data;
    if (!c->blas->handle)
        start(c->blas, c->gpu);
    if (!c->scratch)
        return;
    if (node->op == PS_OP_DENSE)
        multiply(c, (struct matrix){result, outs}, count, (struct matrix){first, ins},
                 (struct matrix){second, outs}, ins);
    else if (node->op == PS_OP_DENSE_GRADIENT)
        multiply(c, (struct matrix){result, ins}, count, (struct matrix){first, outs},
                 (struct matrix){second, outs, true}, outs);
    else
        multiply(c, (struct matrix){result, outs}, ins, (struct matrix){second, ins, true},
                 (struct matrix){first, outs}, count);
}
