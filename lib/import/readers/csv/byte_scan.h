/* Searches text for the bytes that matter to CSV, a vector at a time. The compiler gives the
 * comparisons on any processor, but only an intrinsic turns their results into bits. */
#pragma once

#include "base/compiler.h"

#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { PS_SCAN_STRIDE = 64 };

typedef int8_t ps_bytes16 __attribute__((vector_size(16), aligned(1), may_alias));

/* One bit for each lane of a comparison's result. */
static inline uint64_t ps_scan_lane_bits(ps_bytes16 lanes)
{
#ifdef __x86_64__
    return (uint16_t)_mm_movemask_epi8((__m128i)lanes);
#else
    const uint64_t ones = 0x0101010101010101U, gather = 0x0102040810204080U;
    uint64_t words[2];
    memcpy(words, &lanes, sizeof words);
    return (words[0] & ones) * gather >> 56 | ((words[1] & ones) * gather >> 56) << 8;
#endif
}

/* Finds the first of three bytes, one of which is known to come before `end`. */
static inline const uint8_t *ps_scan_first(const uint8_t *at, const uint8_t *end, char a, char b,
                                           char c)
{
    for (; end - at >= (ptrdiff_t)sizeof(ps_bytes16); at += sizeof(ps_bytes16)) {
        ps_bytes16 bytes = *(const ps_bytes16 *)at;
        uint64_t bits =
            ps_scan_lane_bits((bytes == (int8_t)a) | (bytes == (int8_t)b) | (bytes == (int8_t)c));
        if (bits)
            return at + __builtin_ctzll(bits);
    }
    while (*at != (uint8_t)a && *at != (uint8_t)b && *at != (uint8_t)c)
        at++;
    return at;
}

/* These two return a bit for each of PS_SCAN_STRIDE bytes. */
static inline uint64_t ps_scan_equal(const uint8_t *text, char wanted)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < PS_SCAN_STRIDE; i += sizeof(ps_bytes16))
        bits |= ps_scan_lane_bits(*(const ps_bytes16 *)(text + i) == (int8_t)wanted) << i;
    return bits;
}

/* Finds line feeds, quotes and all that a trim may remove, and with them the other controls and
 * the bytes beyond ASCII, which are negative here. */
static inline uint64_t ps_scan_special(const uint8_t *text)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < PS_SCAN_STRIDE; i += sizeof(ps_bytes16))
        bits |= ps_scan_lane_bits(*(const ps_bytes16 *)(text + i) < '"' + 1) << i;
    return bits;
}

struct ps_scan_bits {
    uint64_t separators, specials;
};

typedef struct ps_scan_bits ps_scan_function(const uint8_t *text, char separator);

static inline struct ps_scan_bits ps_scan_stride(const uint8_t *text, char separator)
{
    return (struct ps_scan_bits){ps_scan_equal(text, separator), ps_scan_special(text)};
}

#ifdef __x86_64__
#define PS_SCAN_WIDE __attribute__((target("avx2,bmi")))

static inline bool ps_scan_has_wide(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi");
}

/* The same bits in half the instructions. */
PS_SCAN_WIDE static inline struct ps_scan_bits ps_scan_stride_wide(const uint8_t *text,
                                                                   char separator)
{
    struct ps_scan_bits bits = {0};
    for (size_t i = 0; i < PS_SCAN_STRIDE; i += sizeof(__m256i)) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(text + i));
        __m256i separators = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(separator));
        __m256i specials = _mm256_cmpgt_epi8(_mm256_set1_epi8('"' + 1), bytes);
        bits.separators |= (uint64_t)(uint32_t)_mm256_movemask_epi8(separators) << i;
        bits.specials |= (uint64_t)(uint32_t)_mm256_movemask_epi8(specials) << i;
    }
    return bits;
}
#endif
