/* Which metrics a model wants of each output. */
#pragma once

#include "base/compiler.h"

/* Starts zeroed. */
struct ps_gauges {
    size_t count;
};
