/* The reference back end: the plainest loops, on one thread, with sums in double. It fuses nothing
 * and is slow; it is the oracle that every other back end is tested against. */
#pragma once

#include "backend/backend.h"

extern const struct ps_backend ps_ref_backend;
