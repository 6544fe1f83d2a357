/* zstd frames, and the byte shuffle that helps numbers to compress. A compressor or a decompressor
 * belongs to one thread. */
#pragma once

#include "base/bytes.h"

#define PS_CONTENT_SIZE_MAX ((size_t)256 << 20)

/* Starts zeroed. */
struct ps_compressor {
    struct ZSTD_CCtx_s *context;
    struct ps_buffer planes;
};

/* Appends one frame of the bytes. */
PS_MUST_CHECK int ps_compress(struct ps_compressor *compressor, struct ps_buffer *out,
                              struct ps_span raw, struct ps_error *err);

/* Matching takes about 3 ns a byte, Huffman coding 1, and storing 0.1. */
enum ps_compression_effort { PS_EFFORT_STORE, PS_EFFORT_HUFFMAN, PS_EFFORT_MATCH };

/* As ps_compress, which always looks for matches. */
PS_MUST_CHECK int ps_compress_with(struct ps_compressor *compressor, struct ps_buffer *out,
                                   struct ps_span raw, enum ps_compression_effort effort,
                                   struct ps_error *err);

/* Appends frames of the shuffled bytes of four-byte words, such as floats. Each byte plane gets
 * only the effort that pays: the random low bytes of mantissas are stored as they are. */
PS_MUST_CHECK int ps_compress_words(struct ps_compressor *compressor, struct ps_buffer *out,
                                    struct ps_span words, struct ps_error *err);
void ps_compressor_free(struct ps_compressor *compressor);

/* Starts zeroed. */
struct ps_decompressor {
    struct ZSTD_DCtx_s *context;
    struct ps_buffer raw;
};

/* Leaves the contents of one or more frames, which must be raw_size bytes, in `raw`. */
PS_MUST_CHECK int ps_zstd_decompress(struct ps_decompressor *decompressor, struct ps_span packed,
                                     size_t raw_size, struct ps_error *err);

/* Likewise, into the caller's memory. */
PS_MUST_CHECK int ps_zstd_decompress_to(struct ps_decompressor *decompressor, struct ps_span packed,
                                        uint8_t *raw, size_t raw_size, struct ps_error *err);

/* The size that a zstd frame declares for its contents, or 0 if none up to PS_CONTENT_SIZE_MAX. */
size_t ps_zstd_content_size(struct ps_span packed);
void ps_decompressor_free(struct ps_decompressor *decompressor);

/* Blosc's byte shuffle: turns count elements of `size` bytes into `size` runs of count bytes, and
 * back. The high bytes of numbers are much alike, so the shuffled bytes compress better. */
void ps_bytes_shuffle(uint8_t *restrict out, const uint8_t *restrict in, size_t count, size_t size);
void ps_bytes_unshuffle(uint8_t *restrict out, const uint8_t *restrict in, size_t count,
                        size_t size);
