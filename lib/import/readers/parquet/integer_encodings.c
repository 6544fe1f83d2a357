#include "import/readers/parquet/integer_encodings.h"

#include "parquet/varint.h"

enum { GROUP_LENGTH = 8 }; /* so many packed values fill whole bytes */

/* At least 57 bits, from that one on. */
static inline uint64_t load_bits(const uint8_t *packed, uint64_t bit)
{
    uint64_t word;
    memcpy(&word, packed + bit / 8, sizeof word);
    return word >> bit % 8;
}

static bool start_run(struct ps_rle_decoder *decoder)
{
    struct ps_cursor *in = &decoder->in;
    uint64_t header = ps_get_uleb128(in), length = PS_MIN(header >> 1, UINT32_MAX);
    if (header & 1) {
        decoder->packed = in->rest.data;
        /* Some writers leave out the padding of the last group. */
        struct ps_span packed = ps_get_bytes(in, PS_MIN(length * decoder->width, in->rest.size));
        decoder->left_count =
            decoder->width ? packed.size * 8 / decoder->width : length * GROUP_LENGTH;
        decoder->bit = 0;
    } else {
        struct ps_span value = ps_get_bytes(in, ps_divide_up(decoder->width, 8));
        decoder->left_count = length;
        decoder->packed = NULL;
        decoder->value = (uint32_t)ps_load_integer(value.data, value.size);
    }
    decoder->left_count = in->failed ? 0 : decoder->left_count;
    return !in->failed;
}

PS_FOR_EACH_ISA static void unpack(uint32_t *restrict out, size_t count,
                                   const uint8_t *restrict packed, uint64_t bit, unsigned width)
{
    uint64_t mask = ((uint64_t)1 << width) - 1;
    size_t i = 0;
    for (; width <= 28 && i + 2 <= count; i += 2, bit += 2 * (uint64_t)width) {
        uint64_t pair = load_bits(packed, bit);
        out[i] = (uint32_t)(pair & mask);
        out[i + 1] = (uint32_t)(pair >> width & mask);
    }
    for (; i < count; i++, bit += width)
        out[i] = (uint32_t)(load_bits(packed, bit) & mask);
}

bool ps_rle_decode(struct ps_rle_decoder *decoder, uint32_t *out, size_t count)
{
    while (count > 0) {
        if (decoder->left_count == 0 && !start_run(decoder))
            return false;
        size_t length = PS_MIN(count, decoder->left_count);
        if (decoder->packed) {
            unpack(out, length, decoder->packed, decoder->bit, decoder->width);
            decoder->bit += length * decoder->width;
        } else {
            for (size_t i = 0; i < length; i++)
                out[i] = decoder->value;
        }
        decoder->left_count -= length;
        out += length;
        count -= length;
    }
    return true;
}

bool ps_rle_skip_run(struct ps_rle_decoder *decoder, uint32_t value, size_t count)
{
    if (decoder->left_count == 0 && !start_run(decoder))
        return false;
    if (decoder->packed || decoder->value != value || decoder->left_count < count)
        return false;
    decoder->left_count -= count;
    return true;
}

static bool start_miniblock(struct ps_delta_decoder *decoder)
{
    struct ps_cursor *in = &decoder->in;
    if (!ps_cursor_require(in, decoder->delta_count > 0))
        return false;
    if (decoder->widths.size == 0) {
        decoder->delta_min = (uint64_t)ps_get_zigzag(in);
        decoder->widths = ps_get_bytes(in, decoder->miniblock_count);
        if (in->failed)
            return false;
    }
    decoder->width = *decoder->widths.data++;
    decoder->widths.size--;
    decoder->packed = in->rest.data;
    size_t full_size = decoder->miniblock_length * decoder->width / 8;
    struct ps_span packed = ps_get_bytes(in, PS_MIN(full_size, in->rest.size));
    uint64_t count = PS_MIN(decoder->miniblock_length, decoder->delta_count);
    if (!ps_cursor_require(in, decoder->width <= 64 && count * decoder->width <= packed.size * 8))
        return false;
    decoder->bit = 0;
    decoder->left_count = count;
    decoder->delta_count -= count;
    return true;
}

struct ps_span ps_delta_open(struct ps_delta_decoder *decoder, struct ps_span bytes)
{
    *decoder = (struct ps_delta_decoder){.in = {bytes}};
    struct ps_cursor *in = &decoder->in;
    uint64_t block_length = ps_get_uleb128(in);
    decoder->miniblock_count = ps_get_uleb128(in);
    uint64_t count = ps_get_uleb128(in);
    decoder->value = (uint64_t)ps_get_zigzag(in);
    if (!ps_cursor_require(in, block_length - 1 < UINT32_MAX &&
                                   decoder->miniblock_count - 1 < block_length &&
                                   block_length % (decoder->miniblock_count * GROUP_LENGTH) == 0))
        return in->rest;
    decoder->miniblock_length = block_length / decoder->miniblock_count;
    decoder->has_first = count > 0;
    decoder->delta_count = count - decoder->has_first;
    struct ps_delta_decoder end = *decoder;
    while (end.delta_count > 0 && start_miniblock(&end))
        continue;
    in->failed = end.in.failed;
    return end.in.rest;
}

bool ps_delta_decode(struct ps_delta_decoder *decoder, uint64_t *out, size_t count)
{
    size_t done = 0;
    if (count > 0 && decoder->has_first && !decoder->in.failed) {
        out[done++] = decoder->value;
        decoder->has_first = false;
    }
    while (done < count) {
        if (decoder->left_count == 0 && !start_miniblock(decoder))
            return false;
        size_t length = PS_MIN(count - done, decoder->left_count);
        unsigned width = decoder->width;
        uint64_t mask = width < 64 ? ((uint64_t)1 << width) - 1 : UINT64_MAX;
        uint64_t value = decoder->value, bit = decoder->bit;
        for (size_t i = 0; i < length; i++, bit += width) {
            uint64_t delta = load_bits(decoder->packed, bit);
            if (width > 56)
                delta |= load_bits(decoder->packed, bit + 32) << 32;
            value += decoder->delta_min + (delta & mask);
            out[done++] = value;
        }
        decoder->value = value;
        decoder->bit = bit;
        decoder->left_count -= length;
    }
    return true;
}
