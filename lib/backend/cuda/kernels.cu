/* All our kernels: nvcc makes a fat binary of this file, and the tests compile it as C. */
#include "backend/cuda/kernels/augment.h"
#include "backend/cuda/kernels/axis_ops.h"
#include "backend/cuda/kernels/conv.h"
#include "backend/cuda/kernels/elementwise.h"
#include "backend/cuda/kernels/embedding.h"
#include "backend/cuda/kernels/fused_elementwise.h"
#include "backend/cuda/kernels/pooling.h"
#include "backend/cuda/kernels/repack.h"
#include "backend/cuda/kernels/softmax_layer_norm.h"

#define DEFINE(name, kind) KERNEL(name, kind)
PS_CUDA_KERNELS(DEFINE)
