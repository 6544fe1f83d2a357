#include "container/section.h"

#include <string.h>
#include <xxhash.h>
#include <zstd.h>

/* The skippable frame: magic, size of the rest, tag, index, raw size, packed size, packed
 * checksum; then the metadata and the frame's own checksum. */
enum { MAGIC = 0x184d2a5b, HEAD_SIZE = 36, LEVEL = 1 };

/* A block of zstd has at least four bytes, and gives at most 128 KiB. */
enum { COMPRESSION_RATIO_MAX = 1 << 15 };

uint64_t ps_checksum(struct ps_span bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

void ps_sections_free(struct ps_sections *sections)
{
    ZSTD_freeCCtx(sections->compressor);
    sections->compressor = NULL;
    ps_buffer_free(&sections->bytes);
}

static void pass_section(struct ps_sections *sections, const struct ps_section *section)
{
    if (sections->index++ == 0)
        sections->salt = section->checksum;
    sections->offset += section->stored_size;
}

/* Appends a zstd frame. The compressor is made on first use. */
static int compress(ZSTD_CCtx **compressor, struct ps_buffer *out, struct ps_span raw,
                    struct ps_error *err)
{
    if (!*compressor)
        *compressor = ZSTD_createCCtx();
    size_t room_size = ZSTD_compressBound(raw.size);
    uint8_t *room = ps_buffer_extend(out, room_size);
    if (!*compressor || !room)
        return ps_fail(err, "out of memory");
    ZSTD_CCtx_setParameter(*compressor, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(*compressor, ZSTD_c_checksumFlag, 1); /* for `zstd -t` */
    size_t size = ZSTD_compress2(*compressor, room, room_size, raw.data, raw.size);
    if (ZSTD_isError(size))
        return ps_fail(err, "cannot compress: %s", ZSTD_getErrorName(size));
    out->size -= room_size - size;
    return 0;
}

int ps_zstd_compress(struct ps_buffer *out, struct ps_span raw, struct ps_error *err)
{
    ZSTD_CCtx *compressor = NULL;
    int result = compress(&compressor, out, raw, err);
    ZSTD_freeCCtx(compressor);
    return result;
}

int ps_sections_write(struct ps_sections *sections, struct ps_section *section, struct ps_span raw,
                      struct ps_error *err)
{
    if (section->meta.size > PS_SECTION_SIZE_MAX || raw.size > PS_SECTION_SIZE_MAX / 2)
        return ps_fail(err, "%s: a section is over the limit of 256 MiB", sections->file.name);
    size_t frame_size = PS_SECTION_OVERHEAD + section->meta.size;
    struct ps_buffer *bytes = &sections->bytes;
    bytes->size = 0;
    if (!ps_buffer_extend(bytes, frame_size))
        return ps_fail(err, "out of memory");
    if (raw.size && compress(&sections->compressor, bytes, raw, err) < 0)
        return -1;

    section->index = sections->index;
    section->packed = (struct ps_span){bytes->data + frame_size, bytes->size - frame_size};
    section->raw_size = raw.size;
    section->stored_size = bytes->size;
    bytes->size = 0; /* the skippable frame fits in front of the compressed one */
    ps_put_u32(bytes, MAGIC);
    ps_put_u32(bytes, frame_size - 8);
    ps_put_u32(bytes, section->tag);
    ps_put_u64(bytes, section->index);
    ps_put_u32(bytes, raw.size);
    ps_put_u32(bytes, section->packed.size);
    ps_put_u64(bytes, ps_checksum(section->packed, 0));
    ps_put_bytes(bytes, section->meta.data, section->meta.size);
    section->checksum = ps_checksum(ps_buffer_span(bytes), sections->salt);
    ps_put_u64(bytes, section->checksum);
    pass_section(sections, section);
    return ps_file_write(&sections->file, bytes->data, section->stored_size, err);
}

/* Parses a section's first HEAD_SIZE bytes. Returns its stored size, or 0 if they are malformed. */
static size_t parse_head(const uint8_t *head, struct ps_section *section, uint64_t *packed_checksum)
{
    struct ps_cursor cursor = {.rest = {head, HEAD_SIZE}};
    uint32_t magic = ps_get_u32(&cursor);
    size_t frame_size = (size_t)ps_get_u32(&cursor) + 8;
    *section = (struct ps_section){.tag = ps_get_u32(&cursor)};
    section->index = ps_get_u64(&cursor);
    section->raw_size = ps_get_u32(&cursor);
    section->packed.size = ps_get_u32(&cursor);
    *packed_checksum = ps_get_u64(&cursor);
    section->meta.size = frame_size - PS_SECTION_OVERHEAD; /* wraps around if it is too small */
    if (magic != MAGIC || section->meta.size > PS_SECTION_SIZE_MAX ||
        section->raw_size > PS_SECTION_SIZE_MAX || section->packed.size > PS_SECTION_SIZE_MAX)
        return 0;
    return frame_size + section->packed.size;
}

bool ps_section_parse(struct ps_span bytes, uint64_t salt, struct ps_section *section)
{
    uint64_t packed_checksum;
    if (bytes.size < HEAD_SIZE || parse_head(bytes.data, section, &packed_checksum) != bytes.size)
        return false;
    struct ps_span covered = {bytes.data, HEAD_SIZE + section->meta.size};
    section->meta.data = bytes.data + HEAD_SIZE;
    section->packed.data = bytes.data + covered.size + 8;
    section->checksum = ps_load_integer(bytes.data + covered.size, 8);
    section->stored_size = bytes.size;
    return section->checksum == ps_checksum(covered, salt) &&
           packed_checksum == ps_checksum(section->packed, 0);
}

int ps_section_fail_at(const struct ps_file *file, uint64_t offset, struct ps_error *err)
{
    return ps_fail_damaged(
        err, "%s is damaged: the section at byte %ju fails its checksum or is malformed",
        file->name, (uintmax_t)offset);
}

int ps_sections_reject(const struct ps_sections *sections, const struct ps_section *section,
                       struct ps_error *err)
{
    return ps_section_fail_at(&sections->file, sections->offset - section->stored_size, err);
}

static ssize_t read_some(const struct ps_sections *sections, void *out, size_t size,
                         struct ps_error *err)
{
    return sections->read ? sections->read(sections->context, out, size, err)
                          : ps_file_read(&sections->file, out, size, err);
}

/* Reads until the buffer holds size bytes. It grows only as they arrive. */
static int fill(struct ps_sections *sections, size_t size, struct ps_error *err)
{
    struct ps_buffer *bytes = &sections->bytes;
    while (bytes->size < size) {
        size_t wanted = PS_MIN(size - bytes->size, (size_t)4 << 20);
        uint8_t *room = ps_buffer_extend(bytes, wanted);
        ssize_t got = room ? read_some(sections, room, wanted, err) : ps_fail(err, "out of memory");
        if (got < 0)
            return -1;
        bytes->size -= wanted - (size_t)got;
        if ((size_t)got < wanted)
            return ps_fail_damaged(err, "%s is truncated or damaged: it ends early, at byte %ju",
                                   sections->file.name,
                                   (uintmax_t)(sections->offset + bytes->size));
    }
    return 0;
}

int ps_sections_read(struct ps_sections *sections, struct ps_section *section, struct ps_error *err)
{
    sections->bytes.size = 0;
    if (fill(sections, HEAD_SIZE, err) < 0)
        return -1;
    uint64_t ignored;
    size_t size = parse_head(sections->bytes.data, section, &ignored);
    if (fill(sections, size, err) < 0)
        return -1;
    if (!ps_section_parse(ps_buffer_span(&sections->bytes), sections->salt, section) ||
        section->index != sections->index)
        return ps_section_fail_at(&sections->file, sections->offset, err);
    pass_section(sections, section);
    return 0;
}

static const char *kind_of(uint64_t tag)
{
    if (tag == PS_TAG_SHARD)
        return "shard";
    return tag == PS_TAG_CHECKPOINT ? "checkpoint" : "file of another kind";
}

int ps_sections_read_first(struct ps_sections *sections, uint32_t tag, uint32_t version_max,
                           struct ps_cursor *meta, struct ps_error *err)
{
    const char *name = sections->file.name, *kind = kind_of(tag);
    struct ps_section section;
    int result = ps_sections_read(sections, &section, err);
    if (result < 0 && err->kind != PS_ERROR_DAMAGED)
        return -1;
    struct ps_cursor start = {ps_buffer_span(&sections->bytes)};
    if (start.rest.size == 0)
        return ps_fail_damaged(err, "%s is empty, where a %s is expected", name, kind);
    if (ps_get_u32(&start) != MAGIC)
        return ps_fail_damaged(err,
                               "%s is not a %s, or its start is damaged; `%s import` makes one",
                               name, kind, tag == PS_TAG_SHARD ? "ps-shard" : "ps-ckpt");
    if (result < 0)
        return -1;
    if (section.tag != tag)
        return ps_fail(err, "%s is a %s, where a %s is expected", name, kind_of(section.tag), kind);
    *meta = (struct ps_cursor){.rest = section.meta};
    sections->format = ps_get_u32(meta);
    if (sections->format == 0 || sections->format > version_max)
        return ps_fail(err, "%s has %s format %u, and this pskit reads up to %u; upgrade it", name,
                       kind, sections->format, version_max);
    return 0;
}

int ps_sections_read_end(struct ps_sections *sections, struct ps_error *err)
{
    uint8_t byte;
    ssize_t size = read_some(sections, &byte, 1, err);
    if (size > 0)
        return ps_fail_damaged(
            err, "%s goes on after its end, at byte %ju: it is damaged, or two files joined",
            sections->file.name, (uintmax_t)sections->offset);
    return (int)size;
}

int ps_zstd_decompress(struct ps_decompressor *decompressor, struct ps_span packed, size_t raw_size,
                       struct ps_error *err)
{
    if (raw_size / COMPRESSION_RATIO_MAX > packed.size)
        return ps_fail_damaged(err, "a zstd frame is damaged: it cannot hold %zu bytes", raw_size);
    if (!decompressor->context)
        decompressor->context = ZSTD_createDCtx();
    decompressor->raw.size = 0;
    uint8_t *raw = ps_buffer_extend(&decompressor->raw, raw_size);
    if (!raw || !decompressor->context)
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
    return size <= PS_SECTION_SIZE_MAX ? size : 0;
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

void ps_bytes_shuffle(uint8_t *restrict out, const uint8_t *restrict in, size_t count, size_t size)
{
    shuffle(out, in, count, size, true);
}

void ps_bytes_unshuffle(uint8_t *restrict out, const uint8_t *restrict in, size_t count,
                        size_t size)
{
    shuffle(out, in, count, size, false);
}
