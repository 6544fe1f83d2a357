/* The reference back end: the plainest loops, summing in double. Every other back end is tested
 * against it. */
#pragma once

#include "backend/backend.h"

extern const struct ps_backend ps_ref_backend;
