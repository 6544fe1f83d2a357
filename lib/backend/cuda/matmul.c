/* Dense layers and their gradients, by cuBLAS. Their operands are floats in every precision. */
#include "backend/cuda/step_launcher.h"
#include "backend/gemm.h"

/* NVIDIA's advice for Hopper and later. Without a workspace, cuBLAS would allocate during a
 * capture. */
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
    CALL(gpu, cublasSetStream, blas->handle, gpu->compute);
    CALL(gpu, cublasSetWorkspace, blas->handle, blas->workspace.device, WORKSPACE_SIZE);
}

void ps_cuda_blas_close(struct ps_cuda_blas *blas)
{
    if (blas->handle)
        cublasDestroy(blas->handle);
    ps_gpu_release(&blas->workspace);
}

/* cuBLAS is column-major and so sees each matrix as its transpose: it computes right' * left'. */
void ps_cuda_matmul(struct ps_cuda_call *c, const struct ps_node *node)
{
    static const cublasComputeType_t types[] = {[PS_FP32] = CUBLAS_COMPUTE_32F,
                                                [PS_BF16] = CUBLAS_COMPUTE_32F_FAST_16BF,
                                                [PS_TF32] = CUBLAS_COMPUTE_32F_FAST_TF32,
                                                [PS_AUTO_PRECISION] = CUBLAS_COMPUTE_32F};
    const float *in[] = {ps_cuda_data(c, node->inputs[0]), ps_cuda_data(c, node->inputs[1])};
    const float one = 1, zero = 0;
    struct ps_gemm p = ps_gemm_of(node, in, ps_cuda_data(c, node->outputs[0]), c->count);
    if (!c->blas->handle)
        start(c->blas, c->gpu);
    if (c->is_dry_run)
        return;
    CALL(c->gpu, cublasGemmEx, c->blas->handle, p.right.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
         p.left.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)p.columns, (int)p.rows,
         (int)p.depth, &one, p.right.data, CUDA_R_32F, (int)p.right.step, p.left.data, CUDA_R_32F,
         (int)p.left.step, &zero, p.out, CUDA_R_32F, (int)p.columns,
         types[c->schedule->config.precision], CUBLAS_GEMM_DEFAULT);
}
