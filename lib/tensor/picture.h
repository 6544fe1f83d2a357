/* How images of any size become a batch's column of one shape. */
#pragma once

#include "base/compiler.h"

/* Starts zeroed. */
struct ps_picture_plan {
    size_t count;
};
