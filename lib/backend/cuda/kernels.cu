/* All our kernels: nvcc makes a fat binary of this file, and the tests compile it as C. */
#include "backend/cuda/kernels/across.h"
#include "backend/cuda/kernels/augment.h"
#include "backend/cuda/kernels/axis.h"
#include "backend/cuda/kernels/blend.h"
#include "backend/cuda/kernels/feature.h"
#include "backend/cuda/kernels/point.h"
#include "backend/cuda/kernels/spatial.h"
#include "backend/cuda/kernels/transpose.h"

#define DEFINE(name, kind) KERNEL(name, kind)
PS_CUDA_KERNELS(DEFINE)
