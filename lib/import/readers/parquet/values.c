#include "import/readers/parquet/values.h"

enum { BYTES_SIZE_MAX = 1 << 30 };

/* One call's work: `count` items go to `items`, and any bytes of theirs into `out`. */
struct step {
    struct ps_parquet_value_decoder *decoder;
    struct ps_parquet_values *out;
    void *items;
    size_t count, item_size;
    struct ps_error *err;
};

size_t ps_parquet_item_size(const struct ps_parquet_leaf *leaf)
{
    if (leaf->fixed_size || leaf->physical == PS_PHYSICAL_BYTE_ARRAY)
        return sizeof(struct ps_span);
    return leaf->physical == PS_PHYSICAL_INT64 || leaf->physical == PS_PHYSICAL_DOUBLE ? 8 : 4;
}

void ps_parquet_values_clear(struct ps_parquet_values *values)
{
    ps_arena_free(&values->bytes);
    values->items.size = values->count = values->bytes_size = 0;
    values->are_plain = true;
    values->dictionary = (struct ps_vector_dictionary){0};
}

void ps_parquet_values_free(struct ps_parquet_values *values)
{
    ps_arena_free(&values->bytes);
    ps_buffer_free(&values->items);
}

uint8_t *ps_parquet_values_allocate(struct ps_parquet_values *values, size_t size,
                                    struct ps_error *err)
{
    if (size > BYTES_SIZE_MAX - values->bytes_size) {
        ps_error_set(err, PS_ERROR_FAILED, "a few of its rows are over the limit of 1 GiB");
        return NULL;
    }
    values->bytes_size += size;
    return ps_arena_allocate(&values->bytes, size + PS_PARQUET_PADDING, 1, err);
}

static int require(const struct step *step, bool condition)
{
    return condition ? 0 : ps_fail_damaged(step->err, "its values are damaged");
}

static bool has_spans(const struct step *step)
{
    return step->item_size == sizeof(struct ps_span);
}

static int read_plain_spans(const struct step *step)
{
    struct ps_cursor *in = &step->decoder->in;
    struct ps_span *spans = step->items;
    size_t fixed_size = step->decoder->leaf->fixed_size, at = 0;
    size_t prefix_size = fixed_size ? 0 : sizeof(uint32_t);
    const uint8_t *start = in->rest.data;
    for (size_t i = 0; i < step->count && at <= in->rest.size; i++) {
        uint32_t stored_size;
        memcpy(&stored_size, start + at, sizeof stored_size); /* at worst from the padding */
        spans[i] =
            (struct ps_span){start + at + prefix_size, fixed_size ? fixed_size : stored_size};
        at += prefix_size + spans[i].size;
    }
    ps_get_bytes(in, at);
    return require(step, !in->failed);
}

static int read_plain_booleans(const struct step *step)
{
    struct ps_parquet_value_decoder *decoder = step->decoder;
    uint32_t *booleans = step->items;
    if (require(step, decoder->position + step->count <= decoder->in.rest.size * 8) < 0)
        return -1;
    for (size_t i = 0; i < step->count; i++, decoder->position++)
        booleans[i] = decoder->in.rest.data[decoder->position / 8] >> decoder->position % 8 & 1;
    return 0;
}

static int read_plain(const struct step *step)
{
    if (has_spans(step))
        return read_plain_spans(step);
    if (step->decoder->leaf->physical == PS_PHYSICAL_BOOLEAN)
        return read_plain_booleans(step);
    struct ps_span bytes = ps_get_bytes(&step->decoder->in, step->count * step->item_size);
    if (require(step, !step->decoder->in.failed) < 0)
        return -1;
    memcpy(step->items, bytes.data, bytes.size);
    return 0;
}

static inline void gather(uint8_t *restrict out, const uint8_t *restrict items,
                          const uint32_t *indices, size_t count, size_t item_size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * item_size, items + indices[i] * item_size, item_size);
}

PS_FOR_EACH_ISA static uint32_t highest_of(const uint32_t *indices, size_t count)
{
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++)
        highest = PS_MAX(highest, indices[i]);
    return highest;
}

static int read_from_dictionary(const struct step *step)
{
    const struct ps_parquet_values *dictionary = &step->decoder->dictionary;
    uint32_t room[PS_PARQUET_STEP_MAX], *indices = step->out->dictionary.count ? step->items : room;
    if (require(step, ps_rle_decode(&step->decoder->runs, indices, step->count) &&
                          highest_of(indices, step->count) < dictionary->count) < 0)
        return -1;
    if (step->out->dictionary.count)
        return 0;
    if (ps_parquet_has_flat_strings(step->decoder->leaf))
        for (size_t i = 0; i < step->count; i++)
            ((struct ps_span *)step->items)[i] =
                ps_vector_dictionary_at(&step->decoder->strings, indices[i]);
    else if (step->item_size == 4)
        gather(step->items, dictionary->items.data, indices, step->count, 4);
    else if (step->item_size == 8)
        gather(step->items, dictionary->items.data, indices, step->count, 8);
    else
        gather(step->items, dictionary->items.data, indices, step->count, sizeof(struct ps_span));
    return 0;
}

static int read_deltas(const struct step *step)
{
    uint64_t wide[PS_PARQUET_STEP_MAX], *values = step->item_size == 8 ? step->items : wide;
    if (require(step, ps_delta_decode(&step->decoder->deltas, values, step->count)) < 0)
        return -1;
    for (size_t i = 0; values == wide && i < step->count; i++)
        ((uint32_t *)step->items)[i] = (uint32_t)wide[i];
    return 0;
}

static bool read_sized_spans(const struct step *step)
{
    struct ps_span *spans = step->items;
    uint64_t sizes[PS_PARQUET_STEP_MAX];
    if (!ps_delta_decode(&step->decoder->deltas, sizes, step->count))
        return false;
    for (size_t i = 0; i < step->count; i++) {
        spans[i].data = step->decoder->in.rest.data; /* an empty one too */
        spans[i].size = ps_get_bytes(&step->decoder->in, (uint32_t)sizes[i]).size;
    }
    return !step->decoder->in.failed;
}

/* Each value is a prefix of the one before it, and a suffix of its own. */
static int read_delta_strings(const struct step *step)
{
    struct ps_parquet_value_decoder *decoder = step->decoder;
    struct ps_span *spans = step->items, previous = ps_buffer_span(&decoder->previous);
    uint64_t prefix_sizes[PS_PARQUET_STEP_MAX];
    size_t size = previous.size, total_size = 0, fixed_size = decoder->leaf->fixed_size;
    bool is_valid =
        ps_delta_decode(&decoder->prefixes, prefix_sizes, step->count) && read_sized_spans(step);
    for (size_t i = 0; is_valid && i < step->count; i++) {
        is_valid = prefix_sizes[i] <= size;
        size = prefix_sizes[i] + spans[i].size;
        is_valid &= !fixed_size || size == fixed_size;
        total_size += size;
    }
    if (require(step, is_valid) < 0)
        return -1;
    uint8_t *bytes = ps_parquet_values_allocate(step->out, total_size, step->err);
    if (!bytes)
        return -1;
    for (size_t i = 0; i < step->count; i++) {
        if (prefix_sizes[i] > 0)
            memcpy(bytes, previous.data, prefix_sizes[i]);
        memcpy(bytes + prefix_sizes[i], spans[i].data, spans[i].size);
        previous = spans[i] = (struct ps_span){bytes, prefix_sizes[i] + spans[i].size};
        bytes += previous.size;
    }
    decoder->previous.size = 0;
    ps_put_bytes(&decoder->previous, previous.data, previous.size);
    return ps_buffer_check(&decoder->previous, step->err);
}

/* The page has the first bytes of all values, then the second bytes, and so on. */
static int read_byte_streams(const struct step *step)
{
    struct ps_parquet_value_decoder *decoder = step->decoder;
    struct ps_span page = decoder->in.rest;
    size_t size = has_spans(step) ? decoder->leaf->fixed_size : step->item_size;
    size_t stream_size = page.size / size;
    if (require(step, page.size % size == 0 && decoder->position + step->count <= stream_size) < 0)
        return -1;
    uint8_t *bytes = step->items;
    if (has_spans(step))
        bytes = ps_parquet_values_allocate(step->out, step->count * size, step->err);
    if (!bytes)
        return -1;
    for (size_t k = 0; k < size; k++) {
        const uint8_t *stream = page.data + k * stream_size + decoder->position;
        for (size_t i = 0, count = step->count; i < count; i++)
            bytes[i * size + k] = stream[i];
    }
    for (size_t i = 0; has_spans(step) && i < step->count; i++)
        ((struct ps_span *)step->items)[i] = (struct ps_span){bytes + i * size, size};
    decoder->position += step->count;
    return 0;
}

static int read_items(const struct step *step)
{
    switch (step->decoder->encoding) {
    case PS_PARQUET_RLE_DICTIONARY:
        return read_from_dictionary(step);
    case PS_PARQUET_RLE:
        return require(step, ps_rle_decode(&step->decoder->runs, step->items, step->count) &&
                                 highest_of(step->items, step->count) <= 1);
    case PS_PARQUET_DELTA_BINARY_PACKED:
        return read_deltas(step);
    case PS_PARQUET_DELTA_LENGTH_BYTE_ARRAY:
        return require(step, read_sized_spans(step));
    case PS_PARQUET_DELTA_BYTE_ARRAY:
        return read_delta_strings(step);
    case PS_PARQUET_BYTE_STREAM_SPLIT:
        return read_byte_streams(step);
    default:
        return read_plain(step);
    }
}

/* A writer goes over to another encoding when its dictionary is full. */
static void look_up_indices(struct ps_parquet_values *values)
{
    if (ps_buffer_extend(&values->items,
                         values->count * (sizeof(struct ps_span) - sizeof(uint32_t)))) {
        for (size_t i = values->count; i-- > 0;) {
            uint32_t index;
            memcpy(&index, values->items.data + i * sizeof index, sizeof index);
            struct ps_span span = ps_vector_dictionary_at(&values->dictionary, index);
            memcpy(values->items.data + i * sizeof(struct ps_span), &span, sizeof(struct ps_span));
        }
    }
    values->dictionary = (struct ps_vector_dictionary){0};
}

int ps_parquet_decoder_read(struct ps_parquet_value_decoder *decoder, struct ps_parquet_values *out,
                            size_t count, struct ps_error *err)
{
    const struct ps_parquet_leaf *leaf = decoder->leaf;
    bool is_indexed = decoder->encoding == PS_PARQUET_RLE_DICTIONARY;
    bool has_strings = ps_parquet_has_flat_strings(leaf);
    if (out->dictionary.count && !is_indexed)
        look_up_indices(out);
    if (is_indexed && has_strings && out->count == 0 && decoder->has_dictionary)
        out->dictionary = decoder->strings;
    struct step step = {.decoder = decoder, .out = out, .count = count, .err = err};
    step.item_size = out->dictionary.count ? sizeof(uint32_t) : ps_parquet_item_size(leaf);
    step.items = ps_buffer_extend(&out->items, count * step.item_size);
    if (!step.items)
        return ps_fail(err, "out of memory");
    if (count == 0) /* a page of nulls may lack even its encoding's header */
        return 0;
    if (read_items(&step) < 0)
        return -1;
    out->count += count;
    out->are_plain =
        out->are_plain && has_strings && decoder->checks_strings &&
        (is_indexed ? decoder->dictionary.are_plain : ps_texts_are_plain(step.items, count));
    return 0;
}

static int read_dictionary(struct ps_parquet_value_decoder *decoder, size_t count,
                           struct ps_error *err)
{
    if (decoder->has_dictionary || decoder->encoding != PS_PARQUET_PLAIN)
        return ps_fail_damaged(err, "it is a second dictionary, or a damaged one");
    decoder->has_dictionary = true;
    ps_parquet_values_clear(&decoder->dictionary);
    for (size_t done = 0; done < count; done += PS_PARQUET_STEP_MAX)
        if (ps_parquet_decoder_read(decoder, &decoder->dictionary,
                                    PS_MIN(count - done, PS_PARQUET_STEP_MAX), err) < 0)
            return -1;
    if (!ps_parquet_has_flat_strings(decoder->leaf))
        return 0;
    return ps_vector_dictionary_make(&decoder->strings, &decoder->dictionary.items, err);
}

/* Returns whether the encoding is known, and suits the leaf. */
static bool open_page(struct ps_parquet_value_decoder *decoder)
{
    enum ps_parquet_physical_type type = decoder->leaf->physical;
    struct ps_cursor *in = &decoder->in;
    switch (decoder->encoding) {
    case PS_PARQUET_RLE_DICTIONARY: {
        unsigned width = ps_get_u8(in);
        ps_cursor_require(in, width <= 32 && decoder->has_dictionary);
        decoder->runs = (struct ps_rle_decoder){.in = *in, .width = in->failed ? 0 : width};
        return true;
    }
    case PS_PARQUET_RLE:
        decoder->runs = (struct ps_rle_decoder){.in = {ps_get_span(in)}, .width = 1};
        return type == PS_PHYSICAL_BOOLEAN;
    case PS_PARQUET_DELTA_BINARY_PACKED:
        ps_delta_open(&decoder->deltas, in->rest);
        return type == PS_PHYSICAL_INT32 || type == PS_PHYSICAL_INT64;
    case PS_PARQUET_DELTA_LENGTH_BYTE_ARRAY:
        in->rest = ps_delta_open(&decoder->deltas, in->rest);
        return type == PS_PHYSICAL_BYTE_ARRAY;
    case PS_PARQUET_DELTA_BYTE_ARRAY:
        in->rest = ps_delta_open(&decoder->deltas, ps_delta_open(&decoder->prefixes, in->rest));
        return type == PS_PHYSICAL_BYTE_ARRAY || type == PS_PHYSICAL_FIXED_LEN_BYTE_ARRAY;
    case PS_PARQUET_BYTE_STREAM_SPLIT:
        return type != PS_PHYSICAL_BOOLEAN && type != PS_PHYSICAL_BYTE_ARRAY;
    default:
        return decoder->encoding == PS_PARQUET_PLAIN;
    }
}

int ps_parquet_decoder_start(struct ps_parquet_value_decoder *decoder,
                             const struct ps_parquet_page *page, struct ps_error *err)
{
    decoder->encoding = page->encoding;
    decoder->in = (struct ps_cursor){page->values};
    decoder->position = 0;
    /* `previous` stays: Parquet's Java writer before 1.8 let a page begin with a prefix. */
    if (page->is_dictionary)
        return read_dictionary(decoder, page->value_count, err);
    if (!open_page(decoder))
        return ps_fail(err, "its encoding, number %d, is unknown or does not suit its type",
                       page->encoding);
    return 0;
}

void ps_parquet_decoder_free(struct ps_parquet_value_decoder *decoder)
{
    ps_parquet_values_free(&decoder->dictionary);
    ps_buffer_free(&decoder->previous);
}
