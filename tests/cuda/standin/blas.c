/* cuBLAS: one product of column-major matrices. */
#include "standin.h"

#include <cublas_v2.h>
#include <stdlib.h>

enum { SCRIBBLED_SIZE_MAX = 1 << 12 };

struct handle {
    struct object object;
    cudaStream_t stream;
    void *workspace;
    size_t workspace_size;
    bool has_lost_workspace;
};

struct matrix {
    void *start;
    size_t rows, columns, leading; /* as it is stored */
    bool is_bf16, is_transposed;
};

struct product {
    struct work work;
    struct matrix a, b, c;
    float alpha, beta;
    enum rounding rounding;
    void *workspace;
    size_t workspace_size;
};

#define ENTER_BLAS()                                                                               \
    ENTER();                                                                                       \
    if (is_doomed())                                                                               \
    return CUBLAS_STATUS_EXECUTION_FAILED

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    ENTER_BLAS();
    *handle = handle_new(BLAS_HANDLE, sizeof(struct handle));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    ENTER();
    handle_end(BLAS_HANDLE, handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream)
{
    ENTER_BLAS();
    struct handle *h = object_find_here(BLAS_HANDLE, handle);
    h->stream = (cudaStream_t)stream_find_here(stream);
    h->has_lost_workspace = h->workspace;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t size)
{
    ENTER_BLAS();
    struct handle *h = object_find_here(BLAS_HANDLE, handle);
    INSIST((uintptr_t)workspace % 256 == 0, "the workspace is not aligned to 256 bytes");
    INSIST(size >= 16 << 10, "with a workspace of under 16 KiB a product may fail");
    h->workspace = workspace;
    h->workspace_size = size;
    h->has_lost_workspace = false;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value)
{
    static const int version[] = {[MAJOR_VERSION] = CUBLAS_VER_MAJOR,
                                  [MINOR_VERSION] = CUBLAS_VER_MINOR,
                                  [PATCH_LEVEL] = CUBLAS_VER_PATCH};
    *value = version[type];
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return "success";
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? "the requested functionality is not supported"
                                                 : "the function failed to launch on the GPU";
}

static size_t count_of(const struct matrix *m)
{
    return (m->columns - 1) * m->leading + m->rows;
}

static size_t size_of(const struct matrix *m)
{
    return count_of(m) * (m->is_bf16 ? 2 : 4);
}

static void run_product(struct work *work)
{
    const struct product *p = (const struct product *)work;
    scribble(p->workspace, PS_MIN(p->workspace_size, SCRIBBLED_SIZE_MAX));
    size_t depth = p->a.is_transposed ? p->a.rows : p->a.columns, rows = p->c.rows;
    float *a = load_floats(p->a.start, count_of(&p->a), p->a.is_bf16, p->rounding),
          *b = load_floats(p->b.start, count_of(&p->b), p->b.is_bf16, p->rounding),
          *column = zeroed(depth, sizeof *column);
    for (size_t j = 0; j < p->c.columns; j++) {
        for (size_t k = 0; k < depth; k++)
            column[k] = b[p->b.is_transposed ? k * p->b.leading + j : j * p->b.leading + k];
        void *c = (char *)p->c.start + j * p->c.leading * (p->c.is_bf16 ? 2 : 4);
        float *old = load_floats(c, rows, p->c.is_bf16, EXACT), *sums = zeroed(rows, sizeof *sums);
        for (size_t i = 0; p->a.is_transposed && i < rows; i++)
            sums[i] = p->alpha * dot(a + i * p->a.leading, column, depth);
        for (size_t k = 0; !p->a.is_transposed && k < depth; k++)
            add_scaled(sums, a + k * p->a.leading, p->alpha * column[k], rows);
        if (p->beta != 0)
            add_scaled(sums, old, p->beta, rows);
        store_floats(c, sums, rows, p->c.is_bf16);
        free(old);
        free(sums);
    }
    free(a);
    free(b);
    free(column);
}

static struct matrix take_matrix(struct product *p, const char *name, const void *start,
                                 cudaDataType type, cublasOperation_t operation, int rows,
                                 int columns, int leading)
{
    INSIST(type == CUDA_R_32F || type == CUDA_R_16BF, "the type of %s is not modelled", name);
    INSIST(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T, "unknown operation on %s", name);
    bool is_transposed = operation == CUBLAS_OP_T;
    struct matrix m = {(void *)start,
                       (size_t)(is_transposed ? columns : rows),
                       (size_t)(is_transposed ? rows : columns),
                       (size_t)leading,
                       type == CUDA_R_16BF,
                       is_transposed};
    INSIST(leading > 0 && m.leading >= m.rows, "the leading dimension of %s is %d, for %zu rows",
           name, leading, m.rows);
    INSIST((uintptr_t)start % (m.is_bf16 ? 2 : 4) == 0, "%s is not aligned", name);
    work_uses(&p->work, start, size_of(&m), current_device, name);
    INSIST(!overlap(start, size_of(&m), p->workspace, p->workspace_size),
           "%s overlaps the workspace", name);
    return m;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo)
{
    ENTER_BLAS();
    struct handle *h = object_find_here(BLAS_HANDLE, handle);
    struct stream *stream = stream_find_here(h->stream);
    bool is_fast = computeType == CUBLAS_COMPUTE_32F_FAST_TF32 ||
                   computeType == CUBLAS_COMPUTE_32F_FAST_16BF,
         is_ampere = settings.capabilities[current_device] >= 80;
    INSIST(m > 0 && n > 0 && k > 0, "the sizes are %d, %d and %d", m, n, k);
    INSIST(Atype == Btype && (Ctype == CUDA_R_32F || Ctype == Atype) &&
               (is_fast ? Atype == CUDA_R_32F
                        : computeType == CUBLAS_COMPUTE_32F ||
                              computeType == CUBLAS_COMPUTE_32F_PEDANTIC),
           "the types are no supported combination");
    INSIST(algo == CUBLAS_GEMM_DEFAULT, "the algorithm is deprecated or not modelled");
    INSIST(!is_device_address(alpha) && !is_device_address(beta), "a factor is on the device");
    INSIST(!h->has_lost_workspace, "cublasSetStream has reset the workspace");
    INSIST(h->workspace || !stream->capture, "without a workspace, a graph would allocate");
    if (Atype == CUDA_R_16BF && !is_ampere)
        return CUBLAS_STATUS_NOT_SUPPORTED;

    struct product *p = work_new(sizeof *p, run_product);
    work_needs(&p->work, h);
    p->workspace = h->workspace;
    p->workspace_size = h->workspace_size;
    if (p->workspace)
        work_uses(&p->work, p->workspace, p->workspace_size, current_device, "the workspace");
    p->a = take_matrix(p, "A", A, Atype, transa, m, k, lda);
    p->b = take_matrix(p, "B", B, Btype, transb, k, n, ldb);
    p->c = take_matrix(p, "C", C, Ctype, CUBLAS_OP_N, m, n, ldc);
    INSIST(!overlap(C, size_of(&p->c), A, size_of(&p->a)) &&
               !overlap(C, size_of(&p->c), B, size_of(&p->b)),
           "C overlaps a factor");
    p->alpha = *(const float *)alpha;
    p->beta = *(const float *)beta;
    if (is_ampere && is_fast)
        p->rounding = computeType == CUBLAS_COMPUTE_32F_FAST_16BF ? TO_BF16 : TO_TF32;
    stream_submit(stream, &p->work);
    return CUBLAS_STATUS_SUCCESS;
}
