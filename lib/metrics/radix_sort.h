/* An in-place radix sort of unsigned integers, in linear time. */
#pragma once

#include "base/compiler.h"

/* The keys are little-endian, of key_size 4, 8 or 16 bytes each, and need not be aligned. */
void ps_radix_sort(uint8_t *keys, size_t count, size_t key_size);
