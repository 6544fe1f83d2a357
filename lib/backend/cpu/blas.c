/* Dense layers, and convolutions that the direct kernels do not take, as matrix products.
 * OpenBLAS always runs on the calling thread, on blocks that depend on the shapes alone. */
#include "backend/cpu/kernel.h"

#include <cblas.h>
#include <string.h>

/* A row-major matrix with `step` floats a row, perhaps read as its transpose. */
struct matrix {
    const float *data;
    size_t step;
    bool is_transposed;
};

/* out [rows, columns] = keep * out + left [rows, depth] * right [depth, columns] */
struct product {
    struct matrix left, right;
    float *out;
    size_t rows, columns, depth;
    float keep;
};

static void multiply_block(const struct product *p, size_t row, size_t rows, size_t column,
                           size_t columns)
{
    const struct matrix *left = &p->left, *right = &p->right;
    cblas_sgemm(CblasRowMajor, left->is_transposed ? CblasTrans : CblasNoTrans,
                right->is_transposed ? CblasTrans : CblasNoTrans, (int)rows, (int)columns,
                (int)p->depth, 1, left->data + row * (left->is_transposed ? 1 : left->step),
                (int)left->step, right->data + column * (right->is_transposed ? right->step : 1),
                (int)right->step, p->keep, p->out + row * p->columns + column, (int)p->columns);
}

static void multiply(struct product p)
{
    multiply_block(&p, 0, p.rows, 0, p.columns);
}

/* Each block packs the other matrix again, so narrow blocks cost more than they gain. */
static size_t block_size(const struct product *p)
{
    return ps_round_up(ps_divide_up(PS_MAX(p->rows, p->columns), 16), 64);
}

static void multiply_task(void *context, size_t task, size_t thread)
{
    const struct product *p = context;
    size_t size = block_size(p), first = task * size;
    if (p->rows > p->columns)
        multiply_block(p, first, PS_MIN(size, p->rows - first), 0, p->columns);
    else
        multiply_block(p, 0, p->rows, first, PS_MIN(size, p->columns - first));
}

static void multiply_shared(struct ps_pool *pool, struct product p)
{
    ps_pool_run(pool, ps_divide_up(PS_MAX(p.rows, p.columns), block_size(&p)), multiply_task, &p);
}

static void dense(const struct ps_cpu_call *c, struct ps_pool *pool)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    multiply_shared(
        pool, (struct product){{c->in[0], ins}, {c->in[1], outs}, c->out[0], c->count, outs, ins});
}

static void dense_gradient(const struct ps_cpu_call *c, struct ps_pool *pool)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    multiply_shared(
        pool,
        (struct product){{c->in[0], outs}, {c->in[1], outs, true}, c->out[0], c->count, ins, outs});
}

static void dense_weight_gradient(const struct ps_cpu_call *c, struct ps_pool *pool)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    multiply_shared(
        pool,
        (struct product){{c->in[1], ins, true}, {c->in[0], outs}, c->out[0], ins, outs, c->count});
}

/* A convolution is a product with its patches: one row of patch_size for each pixel of y. */

static size_t patch_size(const struct ps_attributes *a)
{
    return a->size * a->size * a->in.channels;
}

/* The offset in x of the k-th pixel of all patches, or -1 where it is padding. */
static ptrdiff_t patch_source(const struct ps_attributes *a, size_t k)
{
    size_t tap = k % (a->size * a->size), pixel = k / (a->size * a->size);
    /* Above or left of the image, these wrap around and so are out of range too. */
    size_t row = pixel / a->out.width * a->stride + tap / a->size - a->pad;
    size_t column = pixel % a->out.width * a->stride + tap % a->size - a->pad;
    if (row >= a->in.height || column >= a->in.width)
        return -1;
    return (ptrdiff_t)((row * a->in.width + column) * a->in.channels);
}

static size_t patch_pixels(const struct ps_attributes *a)
{
    return ps_extent_pixels(a->out) * a->size * a->size;
}

static void list_sources(const struct ps_cpu_call *c)
{
    int32_t *sources = (void *)c->prepared;
    for (size_t k = 0; k < patch_pixels(c->a); k++)
        sources[k] = (int32_t)patch_source(c->a, k);
}

static void gather_patches(const struct ps_cpu_call *c, const float *x)
{
    const int32_t *sources = (const void *)c->prepared;
    size_t channels = c->a->in.channels;
    for (size_t k = 0; k < patch_pixels(c->a); k++) {
        if (sources[k] < 0)
            memset(c->scratch + k * channels, 0, channels * sizeof *x);
        else
            memcpy(c->scratch + k * channels, x + sources[k], channels * sizeof *x);
    }
}

static struct ps_cpu_needs conv_needs(const struct ps_attributes *a)
{
    return (struct ps_cpu_needs){.prepared = patch_pixels(a) * sizeof(int32_t),
                                 .scratch = patch_pixels(a) * a->in.channels * sizeof(float)};
}

static struct ps_cpu_needs conv_weight_needs(const struct ps_attributes *a)
{
    struct ps_cpu_needs needs = conv_needs(a);
    needs.partial = ps_conv_weight_count(a) * sizeof(float);
    return needs;
}

static void conv(const struct ps_cpu_call *c)
{
    size_t pixels = ps_extent_pixels(c->a->out), ins = patch_size(c->a), outs = c->a->out.channels;
    gather_patches(c, c->in[0]);
    multiply((struct product){{c->scratch, ins}, {c->in[1], outs}, c->out[0], pixels, outs, ins});
}

static void conv_gradient(const struct ps_cpu_call *c)
{
    size_t pixels = ps_extent_pixels(c->a->out), ins = patch_size(c->a), outs = c->a->out.channels;
    multiply(
        (struct product){{c->in[0], outs}, {c->in[1], outs, true}, c->scratch, pixels, ins, outs});
    const int32_t *sources = (const void *)c->prepared;
    size_t channels = c->a->in.channels;
    memset(c->out[0], 0, ps_extent_count(c->a->in) * sizeof(float));
    for (size_t k = 0; k < patch_pixels(c->a); k++)
        for (size_t i = 0; sources[k] >= 0 && i < channels; i++)
            c->out[0][(size_t)sources[k] + i] += c->scratch[k * channels + i];
}

static void conv_weight_gradient(const struct ps_cpu_call *c)
{
    size_t pixels = ps_extent_pixels(c->a->out), ins = patch_size(c->a), outs = c->a->out.channels;
    gather_patches(c, c->in[1]);
    multiply((struct product){
        {c->scratch, ins, true}, {c->in[0], outs}, c->partial, ins, outs, pixels, 1});
}

void ps_cpu_merge_weights(const struct ps_cpu_call *c, const void *other)
{
    float *sums = c->partial;
    const float *terms = other;
    size_t count = ps_conv_weight_count(c->a);
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        sums[i] += terms[i];
}

void ps_cpu_finish_weights(const struct ps_cpu_call *c)
{
    memcpy(c->out[0], c->partial, ps_conv_weight_count(c->a) * sizeof(float));
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_DENSE] = {.batch = dense},
    [PS_OP_DENSE_GRADIENT] = {.batch = dense_gradient},
    [PS_OP_DENSE_WEIGHT_GRADIENT] = {.batch = dense_weight_gradient},
    [PS_OP_CONV] = {conv_needs, list_sources, conv},
    [PS_OP_CONV_GRADIENT] = {conv_needs, list_sources, conv_gradient},
    [PS_OP_CONV_WEIGHT_GRADIENT] = {conv_weight_needs, list_sources, conv_weight_gradient,
                                    ps_cpu_merge_weights, ps_cpu_finish_weights},
};

const struct ps_cpu_kernel *ps_cpu_choose_blas(const struct ps_node *node)
{
    const struct ps_cpu_kernel *kernel = &kernels[node->op];
    return kernel->record || kernel->batch ? kernel : NULL;
}
