#include "import/readers/parquet/pages.h"

#include <isa-l/crc.h>

/* A header's size is not stored, and its statistics may hold two long values. */
enum { HEADER_SIZE_USUAL = 512, HEADER_SIZE_MAX = 128 << 20 };

struct header {
    int32_t type, encoding;
    size_t raw_size, stored_size, value_count;
    bool has_crc, has_other_levels, is_stored_raw;
    uint32_t crc;
    size_t repetitions_size, definitions_size; /* in version 2, which never compresses them */
};

static size_t get_size(struct ps_thrift_reader *field)
{
    int32_t size = ps_thrift_get_i32(field);
    return ps_cursor_require(field->in, size >= 0) ? (size_t)size : 0;
}

static void read_version_1(struct header *header, const struct ps_parquet_leaf *leaf,
                           struct ps_thrift_reader field, bool has_levels)
{
    while (ps_thrift_next(&field)) {
        bool is_of_levels = (field.id == PS_DATA_PAGE_DEFINITION_ENCODING && leaf->value_level) ||
                            (field.id == PS_DATA_PAGE_REPETITION_ENCODING && leaf->list_depth);
        if (field.id == PS_DATA_PAGE_NUM_VALUES)
            header->value_count = get_size(&field);
        else if (field.id == PS_DATA_PAGE_ENCODING)
            header->encoding = ps_thrift_get_i32(&field);
        else if (has_levels && is_of_levels)
            header->has_other_levels |= ps_thrift_get_i32(&field) != PS_PARQUET_RLE;
    }
}

static void read_version_2(struct header *header, struct ps_thrift_reader field)
{
    while (ps_thrift_next(&field)) {
        if (field.id == PS_DATA_PAGE_V2_NUM_VALUES)
            header->value_count = get_size(&field);
        else if (field.id == PS_DATA_PAGE_V2_ENCODING)
            header->encoding = ps_thrift_get_i32(&field);
        else if (field.id == PS_DATA_PAGE_V2_DEFINITION_SIZE)
            header->definitions_size = get_size(&field);
        else if (field.id == PS_DATA_PAGE_V2_REPETITION_SIZE)
            header->repetitions_size = get_size(&field);
        else if (field.id == PS_DATA_PAGE_V2_IS_COMPRESSED)
            header->is_stored_raw = !ps_thrift_get_bool(&field);
    }
}

static struct header parse_header(struct ps_cursor *in, const struct ps_parquet_leaf *leaf)
{
    struct header header = {.type = -1};
    for (struct ps_thrift_reader field = {.in = in}; ps_thrift_next(&field);) {
        header.has_crc |= field.id == PS_PAGE_HEADER_CRC;
        if (field.id == PS_PAGE_HEADER_TYPE)
            header.type = ps_thrift_get_i32(&field);
        else if (field.id == PS_PAGE_HEADER_UNCOMPRESSED_SIZE)
            header.raw_size = get_size(&field);
        else if (field.id == PS_PAGE_HEADER_COMPRESSED_SIZE)
            header.stored_size = get_size(&field);
        else if (field.id == PS_PAGE_HEADER_CRC)
            header.crc = (uint32_t)ps_thrift_get_i32(&field);
        else if (field.id == PS_PAGE_HEADER_DATA || field.id == PS_PAGE_HEADER_DICTIONARY)
            read_version_1(&header, leaf, ps_thrift_get_struct(&field),
                           field.id == PS_PAGE_HEADER_DATA);
        else if (field.id == PS_PAGE_HEADER_DATA_V2)
            read_version_2(&header, ps_thrift_get_struct(&field));
    }
    return header;
}

static int read_stored(const struct ps_parquet_pages *pages, struct ps_buffer *buffer, size_t size,
                       struct ps_error *err)
{
    buffer->size = 0;
    if (!ps_buffer_extend(buffer, size))
        return ps_fail(err, "out of memory");
    return ps_file_read_at(pages->file, buffer->data, size, pages->rest.start, err);
}

static bool fits_chunk(const struct header *header, const struct ps_parquet_chunk *rest)
{
    size_t levels_size = header->repetitions_size + header->definitions_size;
    return header->type >= 0 && header->stored_size <= rest->end - rest->start &&
           header->raw_size <= rest->raw_size &&
           levels_size <= PS_MIN(header->stored_size, header->raw_size);
}

static int read_header(struct ps_parquet_pages *pages, struct ps_buffer *buffer,
                       struct header *header, struct ps_error *err)
{
    size_t size_max = PS_MIN(pages->rest.end - pages->rest.start, HEADER_SIZE_MAX);
    pages->offset = pages->rest.start;
    if (size_max == 0)
        return ps_fail_damaged(err, "the column ends before its last value");
    for (size_t size = HEADER_SIZE_USUAL;; size *= 8) {
        if (read_stored(pages, buffer, PS_MIN(size, size_max), err) < 0)
            return -1;
        struct ps_cursor in = {ps_buffer_span(buffer)};
        *header = parse_header(&in, pages->leaf);
        if (in.failed && size < size_max)
            continue;
        pages->rest.start += buffer->size - in.rest.size;
        bool is_valid = !in.failed && fits_chunk(header, &pages->rest);
        return is_valid ? 0 : ps_fail_damaged(err, "its header is damaged");
    }
}

static int read_body(struct ps_parquet_pages *pages, struct ps_parquet_codecs *codecs,
                     const struct header *header, struct ps_error *err)
{
    if (read_stored(pages, &codecs->stored, header->stored_size, err) < 0)
        return -1;
    const uint8_t *stored = codecs->stored.data;
    if (header->has_crc && crc32_gzip_refl(0, stored, header->stored_size) != header->crc)
        return ps_fail_damaged(err, "its checksum is wrong");
    pages->raw.size = 0;
    uint8_t *raw = ps_buffer_extend(&pages->raw, header->raw_size + PS_PARQUET_PADDING);
    if (!raw)
        return ps_fail(err, "out of memory");
    memset(raw + header->raw_size, 0, PS_PARQUET_PADDING);
    size_t levels_size = header->repetitions_size + header->definitions_size;
    memcpy(raw, stored, levels_size);
    if (header->raw_size == levels_size) /* writers differ in how they compress nothing */
        return 0;
    return ps_parquet_decompress(
        codecs, header->is_stored_raw ? PS_PARQUET_UNCOMPRESSED : pages->rest.codec,
        (struct ps_span){stored + levels_size, header->stored_size - levels_size},
        raw + levels_size, header->raw_size - levels_size, err);
}

static int split_body(const struct ps_parquet_pages *pages, const struct header *header,
                      struct ps_parquet_page *page, struct ps_error *err)
{
    struct ps_cursor in = {{pages->raw.data, header->raw_size}};
    bool has_sizes = header->type == PS_PARQUET_DATA_PAGE;
    page->repetitions = has_sizes && pages->leaf->list_depth
                            ? ps_get_span(&in)
                            : ps_get_bytes(&in, header->repetitions_size);
    page->definitions = has_sizes && pages->leaf->value_level
                            ? ps_get_span(&in)
                            : ps_get_bytes(&in, header->definitions_size);
    page->values = in.rest;
    return in.failed ? ps_fail_damaged(err, "its levels are damaged") : 0;
}

int ps_parquet_pages_next(struct ps_parquet_pages *pages, struct ps_parquet_codecs *codecs,
                          struct ps_parquet_page *page, struct ps_error *err)
{
    struct header header;
    if (read_header(pages, &codecs->stored, &header, err) < 0)
        return -1;
    bool is_data = header.type == PS_PARQUET_DATA_PAGE || header.type == PS_PARQUET_DATA_PAGE_V2;
    size_t value_count = is_data ? header.value_count : 0;
    if (value_count > pages->rest.value_count)
        return ps_fail_damaged(err, "it has more values than its column");
    /* Writers disagreed about the order of its bits, and the format has deprecated it. */
    if (header.has_other_levels)
        return ps_fail(err, "its levels have the obsolete encoding BIT_PACKED; write it again");
    *page = (struct ps_parquet_page){.is_dictionary = header.type == PS_PARQUET_DICTIONARY_PAGE,
                                     .value_count = header.value_count,
                                     .encoding = header.encoding};
    if (header.encoding == PS_PARQUET_PLAIN_DICTIONARY) /* the older name of both */
        page->encoding = page->is_dictionary ? PS_PARQUET_PLAIN : PS_PARQUET_RLE_DICTIONARY;
    page->is_skipped =
        (value_count == 0 && !page->is_dictionary) ||
        (is_data && pages->skips_indices && page->encoding == PS_PARQUET_RLE_DICTIONARY);
    if (!page->is_skipped &&
        (read_body(pages, codecs, &header, err) < 0 || split_body(pages, &header, page, err) < 0))
        return -1;
    pages->rest.start += header.stored_size;
    pages->rest.raw_size -= header.raw_size;
    pages->rest.value_count -= value_count;
    return 0;
}
