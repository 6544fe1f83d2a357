#include "container/section.h"

#include <string.h>
#include <xxhash.h>

/* The skippable frame: magic, size of the rest, tag, index, raw size, packed size, packed
 * checksum; then the metadata and the frame's own checksum. */
enum { MAGIC = 0x184d2a5b, HEAD_SIZE = 36 };

uint64_t ps_checksum(struct ps_span bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

void ps_sections_free(struct ps_sections *sections)
{
    ps_compressor_free(&sections->compressor);
    ps_buffer_free(&sections->bytes);
}

static void pass_section(struct ps_sections *sections, const struct ps_section *section)
{
    if (sections->index++ == 0)
        sections->salt = section->checksum;
    sections->offset += section->stored_size;
}

/* Leaves room for the skippable frame. The contents' frames are then appended to the bytes. */
static int begin_section(struct ps_sections *sections, const struct ps_section *section,
                         size_t raw_size, struct ps_error *err)
{
    if (section->meta.size > PS_SECTION_SIZE_MAX || raw_size > PS_SECTION_SIZE_MAX / 2)
        return ps_fail(err, "%s: a section is over the limit of 256 MiB", sections->file.name);
    sections->bytes.size = 0;
    ps_buffer_extend(&sections->bytes, PS_SECTION_OVERHEAD + section->meta.size);
    return ps_buffer_check(&sections->bytes, err);
}

static int end_section(struct ps_sections *sections, struct ps_section *section, size_t raw_size,
                       struct ps_error *err)
{
    size_t frame_size = PS_SECTION_OVERHEAD + section->meta.size;
    struct ps_buffer *bytes = &sections->bytes;
    section->index = sections->index;
    section->packed = (struct ps_span){bytes->data + frame_size, bytes->size - frame_size};
    section->raw_size = raw_size;
    section->stored_size = bytes->size;
    bytes->size = 0; /* the skippable frame fits in front of the compressed one */
    ps_put_u32(bytes, MAGIC);
    ps_put_u32(bytes, frame_size - 8);
    ps_put_u32(bytes, section->tag);
    ps_put_u64(bytes, section->index);
    ps_put_u32(bytes, raw_size);
    ps_put_u32(bytes, section->packed.size);
    ps_put_u64(bytes, ps_checksum(section->packed, 0));
    ps_put_bytes(bytes, section->meta.data, section->meta.size);
    section->checksum = ps_checksum(ps_buffer_span(bytes), sections->salt);
    ps_put_u64(bytes, section->checksum);
    pass_section(sections, section);
    if (ps_file_write(&sections->file, bytes->data, section->stored_size, err) < 0)
        return -1;
    if (sections->writeback)
        ps_writeback_advance(sections->writeback, &sections->file, section->stored_size);
    return 0;
}

int ps_sections_write(struct ps_sections *sections, struct ps_section *section, struct ps_span raw,
                      struct ps_error *err)
{
    if (begin_section(sections, section, raw.size, err) < 0 ||
        (raw.size > 0 && ps_compress(&sections->compressor, &sections->bytes, raw, err) < 0))
        return -1;
    return end_section(sections, section, raw.size, err);
}

int ps_sections_write_words(struct ps_sections *sections, struct ps_section *section,
                            struct ps_span words, struct ps_error *err)
{
    if (begin_section(sections, section, words.size, err) < 0 ||
        (words.size > 0 &&
         ps_compress_words(&sections->compressor, &sections->bytes, words, err) < 0))
        return -1;
    return end_section(sections, section, words.size, err);
}

int ps_sections_write_packed(struct ps_sections *sections, struct ps_section *section,
                             struct ps_error *err)
{
    size_t larger_size = PS_MAX(section->raw_size, section->packed.size / 2);
    if (begin_section(sections, section, larger_size, err) < 0)
        return -1;
    ps_put_bytes(&sections->bytes, section->packed.data, section->packed.size);
    if (ps_buffer_check(&sections->bytes, err) < 0)
        return -1;
    return end_section(sections, section, section->raw_size, err);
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
