#include "import/readers/parquet/codecs.h"

#include "base/oom_detection.h"
#include "parquet/format.h"

#include <brotli/decode.h>
#include <isa-l/igzip_lib.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdlib.h>

static bool unpack_snappy(struct ps_span stored, uint8_t *raw, size_t raw_size)
{
    size_t size = raw_size;
    return snappy_uncompress((const char *)stored.data, stored.size, (char *)raw, &size) ==
               SNAPPY_OK &&
           size == raw_size;
}

/* A page may have several gzip members, and some writers have used zlib's header. */
static bool unpack_gzip(struct inflate_state *inflater, struct ps_span stored, uint8_t *raw,
                        size_t raw_size)
{
    while (stored.size > 0) {
        isal_inflate_init(inflater);
        inflater->crc_flag = stored.data[0] == 0x1f ? ISAL_GZIP : ISAL_ZLIB;
        inflater->next_in = (uint8_t *)stored.data;
        inflater->avail_in = (uint32_t)stored.size;
        inflater->next_out = raw;
        inflater->avail_out = (uint32_t)raw_size;
        if (isal_inflate(inflater) != ISAL_DECOMP_OK || inflater->block_state != ISAL_BLOCK_FINISH)
            return false;
        stored = (struct ps_span){inflater->next_in, inflater->avail_in};
        raw = inflater->next_out;
        raw_size = inflater->avail_out;
    }
    return raw_size == 0;
}

static bool unpack_brotli(struct ps_span stored, uint8_t *raw, size_t raw_size)
{
    size_t size = raw_size;
    return BrotliDecoderDecompress(stored.size, stored.data, &size, raw) ==
               BROTLI_DECODER_RESULT_SUCCESS &&
           size == raw_size;
}

/* Returns the size of the block's contents, or a negative number. */
static int unpack_lz4_block(struct ps_span block, uint8_t *raw, size_t room_size)
{
    return LZ4_decompress_safe((const char *)block.data, (char *)raw, (int)block.size,
                               (int)room_size);
}

/* Hadoop's framing: the size of some contents, and then blocks that give them, each behind its own
 * size. The sizes are big-endian. */
static bool unpack_hadoop_lz4(struct ps_span stored, uint8_t *raw, size_t raw_size)
{
    struct ps_cursor in = {stored};
    for (size_t done = 0, end = 0; done < raw_size;) {
        if (done == end)
            end += __builtin_bswap32(ps_get_u32(&in));
        struct ps_span block = ps_get_bytes(&in, __builtin_bswap32(ps_get_u32(&in)));
        int size =
            in.failed || end > raw_size ? 0 : unpack_lz4_block(block, raw + done, end - done);
        if (size <= 0)
            return false;
        done += (size_t)size;
    }
    return ps_cursor_finished(&in);
}

int ps_parquet_decompress(struct ps_parquet_codecs *codecs, int32_t codec, struct ps_span stored,
                          uint8_t *raw, size_t raw_size, struct ps_error *err)
{
    bool is_whole;
    errno = 0;
    switch (codec) {
    case PS_PARQUET_UNCOMPRESSED:
        is_whole = stored.size == raw_size;
        memcpy(raw, stored.data, PS_MIN(stored.size, raw_size));
        break;
    case PS_PARQUET_SNAPPY:
        is_whole = unpack_snappy(stored, raw, raw_size);
        break;
    case PS_PARQUET_GZIP:
        if (!codecs->inflater)
            codecs->inflater = ps_allocate(1, sizeof *codecs->inflater, err);
        if (!codecs->inflater)
            return -1;
        is_whole = unpack_gzip(codecs->inflater, stored, raw, raw_size);
        break;
    case PS_PARQUET_BROTLI:
        is_whole = unpack_brotli(stored, raw, raw_size);
        break;
    case PS_PARQUET_ZSTD:
        return ps_zstd_decompress_to(&codecs->zstd, stored, raw, raw_size, err);
    case PS_PARQUET_LZ4: /* which older versions of Arrow wrote without the framing */
    case PS_PARQUET_LZ4_RAW:
        is_whole = (codec == PS_PARQUET_LZ4 && unpack_hadoop_lz4(stored, raw, raw_size)) ||
                   unpack_lz4_block(stored, raw, raw_size) == (int)raw_size;
        break;
    default:
        return ps_fail(err, "it is compressed with %s; write it again with snappy or zstd",
                       codec == PS_PARQUET_LZO ? "LZO" : "an unknown codec");
    }
    if (is_whole)
        return 0;
    return ps_out_of_memory_is_cause(err) ? -1 : ps_fail_damaged(err, "it does not decompress");
}

void ps_parquet_codecs_free(struct ps_parquet_codecs *codecs)
{
    ps_decompressor_free(&codecs->zstd);
    free(codecs->inflater);
    ps_buffer_free(&codecs->stored);
}
