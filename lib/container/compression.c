#include "container/compression.h"

#include <math.h>
#include <zstd.h>

/* A block of zstd has at least four bytes, and gives at most 128 KiB. */
enum { COMPRESSION_RATIO_MAX = 1 << 15 };

/* At the second level zstd hardly looks for matches. */
enum { MATCHING_LEVEL = 1, SKIPPING_LEVEL = -1000 };

/* ZSTD_c_literalCompressionMode and ZSTD_ps_enable, which zstd.h names only for static linking. */
enum { LITERAL_MODE_PARAMETER = 1002, LITERALS_CODED = 1 };

/* A plane's entropy is estimated from this many runs of bytes. Shorter planes share one frame. */
enum { SAMPLE_RUN_COUNT = 16, SAMPLE_RUN_SIZE = 256, PLANE_SIZE_MIN = 8 << 10 };

enum { WORD_SIZE = 4 };

static void set_effort(ZSTD_CCtx *context, enum ps_compression_effort effort)
{
    ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters);
    /* A zstd that refuses the parameter codes literals only at the matching levels. */
    if (effort == PS_EFFORT_HUFFMAN &&
        ZSTD_isError(ZSTD_CCtx_setParameter(context, (ZSTD_cParameter)LITERAL_MODE_PARAMETER,
                                            LITERALS_CODED)))
        effort = PS_EFFORT_MATCH;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel,
                           effort == PS_EFFORT_MATCH ? MATCHING_LEVEL : SKIPPING_LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1); /* for `zstd -t` */
}

int ps_compress_with(struct ps_compressor *compressor, struct ps_buffer *out, struct ps_span raw,
                     enum ps_compression_effort effort, struct ps_error *err)
{
    if (!compressor->context)
        compressor->context = ZSTD_createCCtx();
    size_t room_size = ZSTD_compressBound(raw.size);
    uint8_t *room = ps_buffer_extend(out, room_size);
    if (!compressor->context || !room)
        return ps_fail(err, "out of memory");
    set_effort(compressor->context, effort);
    size_t size = ZSTD_compress2(compressor->context, room, room_size, raw.data, raw.size);
    if (ZSTD_isError(size))
        return ps_fail(err, "cannot compress: %s", ZSTD_getErrorName(size));
    out->size -= room_size - size;
    return 0;
}

int ps_compress(struct ps_compressor *compressor, struct ps_buffer *out, struct ps_span raw,
                struct ps_error *err)
{
    return ps_compress_with(compressor, out, raw, PS_EFFORT_MATCH, err);
}

/* In bits for each byte. */
static double estimate_entropy(struct ps_span plane)
{
    uint32_t counts[256] = {0};
    for (size_t run = 0; run < SAMPLE_RUN_COUNT; run++)
        for (size_t i = 0; i < SAMPLE_RUN_SIZE; i++)
            counts[plane.data[plane.size / SAMPLE_RUN_COUNT * run + i]]++;
    double entropy = 0;
    for (size_t byte = 0; byte < PS_COUNT_OF(counts); byte++) {
        double share = (double)counts[byte] / (SAMPLE_RUN_COUNT * SAMPLE_RUN_SIZE);
        entropy -= counts[byte] ? share * log2(share) : 0;
    }
    return entropy;
}

static enum ps_compression_effort choose_effort(struct ps_span plane)
{
    double entropy = estimate_entropy(plane);
    if (entropy > 6.5) /* less than a fifth is to be gained */
        return PS_EFFORT_STORE;
    /* A Huffman code has at least one bit, and only matches get below that. */
    return entropy < 1 ? PS_EFFORT_MATCH : PS_EFFORT_HUFFMAN;
}

int ps_compress_words(struct ps_compressor *compressor, struct ps_buffer *out, struct ps_span words,
                      struct ps_error *err)
{
    size_t count = words.size / WORD_SIZE;
    compressor->planes.size = 0;
    uint8_t *planes = ps_buffer_extend(&compressor->planes, words.size);
    if (!planes)
        return ps_fail(err, "out of memory");
    ps_bytes_shuffle(planes, words.data, count, WORD_SIZE);
    if (count < PLANE_SIZE_MIN)
        return ps_compress(compressor, out, ps_buffer_span(&compressor->planes), err);
    for (size_t k = 0; k < WORD_SIZE; k++) {
        struct ps_span plane = {planes + k * count, count};
        if (ps_compress_with(compressor, out, plane, choose_effort(plane), err) < 0)
            return -1;
    }
    return 0;
}

void ps_compressor_free(struct ps_compressor *compressor)
{
    ZSTD_freeCCtx(compressor->context);
    ps_buffer_free(&compressor->planes);
    compressor->context = NULL;
}

int ps_zstd_decompress(struct ps_decompressor *decompressor, struct ps_span packed, size_t raw_size,
                       struct ps_error *err)
{
    if (raw_size / COMPRESSION_RATIO_MAX > packed.size)
        return ps_fail_damaged(err, "a zstd frame is damaged: it cannot hold %zu bytes", raw_size);
    decompressor->raw.size = 0;
    uint8_t *raw = ps_buffer_extend(&decompressor->raw, raw_size);
    if (!raw)
        return ps_fail(err, "out of memory");
    return ps_zstd_decompress_to(decompressor, packed, raw, raw_size, err);
}

int ps_zstd_decompress_to(struct ps_decompressor *decompressor, struct ps_span packed, uint8_t *raw,
                          size_t raw_size, struct ps_error *err)
{
    if (!decompressor->context)
        decompressor->context = ZSTD_createDCtx();
    if (!decompressor->context)
        return ps_fail(err, "out of memory");
    size_t size =
        ZSTD_decompressDCtx(decompressor->context, raw, raw_size, packed.data, packed.size);
    if (size != raw_size)
        return ps_fail_damaged(err, "a zstd frame is damaged: %s",
                               ZSTD_isError(size) ? ZSTD_getErrorName(size) : "it is too short");
    return 0;
}

size_t ps_zstd_content_size(struct ps_span packed)
{
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    return size <= PS_CONTENT_SIZE_MAX ? size : 0;
}

void ps_decompressor_free(struct ps_decompressor *decompressor)
{
    ZSTD_freeDCtx(decompressor->context);
    ps_buffer_free(&decompressor->raw);
    decompressor->context = NULL;
}

/* With a constant size and direction, the inlined loop vectorises. */
static inline __attribute__((always_inline)) void
transpose(uint8_t *restrict out, const uint8_t *restrict in, size_t count, size_t size, bool splits)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < size; k++) {
            size_t element = i * size + k, shuffled = k * count + i;
            out[splits ? shuffled : element] = in[splits ? element : shuffled];
        }
    }
}

static inline __attribute__((always_inline)) void
shuffle(uint8_t *restrict out, const uint8_t *restrict in, size_t count, size_t size, bool splits)
{
    if (size == 1)
        memcpy(out, in, count);
    else if (size == 4)
        transpose(out, in, count, 4, splits);
    else if (size == 8)
        transpose(out, in, count, 8, splits);
    else
        transpose(out, in, count, size, splits);
}

PS_FOR_EACH_ISA void ps_bytes_shuffle(uint8_t *restrict out, const uint8_t *restrict in,
                                      size_t count, size_t size)
{
    shuffle(out, in, count, size, true);
}

PS_FOR_EACH_ISA void ps_bytes_unshuffle(uint8_t *restrict out, const uint8_t *restrict in,
                                        size_t count, size_t size)
{
    shuffle(out, in, count, size, false);
}
