#include "sections.h"

#include "bench.h"
#include "checkpoint/format.h"
#include "data/chunk.h"

#include <unistd.h>

#define TAG_ROWS PS_TAG('R', 'O', 'W', 'S')

enum { PADDED_SIZE_MAX = 1 << 17, PIECE_SIZE_KEPT = 16 };
enum { STARTS_PART = 1, IS_IN_PLANES = 2, IS_DAMAGED = 4, IS_CUT = 8, IS_PACKED = 16 };

static void unfold(struct ps_buffer *out, const struct ps_section *section,
                   struct ps_decompressor *decompressor)
{
    struct ps_error err;
    bool is_in_planes = section->tag != PS_TAG_CHUNK, is_piece = section->tag == PS_TAG_DENSE_CHUNK;
    size_t size = section->raw_size;
    bool is_packed = ps_stored_column_starts(section->packed);
    ps_put_u8(out, (is_piece && section->index == 1) | (is_in_planes ? IS_IN_PLANES : 0) |
                       (is_packed ? IS_PACKED : 0));
    ps_put_u32(out, section->tag);
    ps_put_u32(out, size);
    ps_put_bytes(out, section->meta.data, section->tag == PS_TAG_INDEX ? 0 : section->meta.size);
    ps_put_bytes(out, FUZZ_BREAK, strlen(FUZZ_BREAK));
    size_t start = out->size, width = is_in_planes ? 4 : 1;
    if (is_packed)
        ps_put_bytes(out, section->packed.data, section->packed.size);
    else if (size > 0 && ps_zstd_decompress(decompressor, section->packed, size, &err) == 0)
        ps_bytes_unshuffle(ps_buffer_extend(out, size), decompressor->raw.data, size / width,
                           width);
    while (!is_packed && out->size > start &&
           (out->data[out->size - 1] == 0 || (is_piece && out->size > start + PIECE_SIZE_KEPT)))
        out->size--;
    ps_put_bytes(out, FUZZ_BREAK, strlen(FUZZ_BREAK));
}

void fuzz_unfold_sections(struct ps_buffer *out, const struct ps_file *file)
{
    struct ps_buffer bytes = {0};
    struct ps_decompressor decompressor = {0};
    fuzz_read_file(&bytes, file);
    /* A part's checksums need its manifest's, so they go unchecked. */
    for (struct ps_cursor cursor = {ps_buffer_span(&bytes)}; cursor.rest.size > 0;) {
        struct ps_cursor head = cursor;
        struct ps_section section;
        size_t size = (ps_get_u64(&head) >> 32) + 8;
        ps_get_bytes(&head, 16);
        ps_section_parse(ps_get_bytes(&cursor, size + ps_get_u32(&head)), 0, &section);
        FUZZ_REQUIRE(!cursor.failed);
        unfold(out, &section, &decompressor);
    }
    ps_decompressor_free(&decompressor);
    ps_buffer_free(&bytes);
}

struct folder {
    struct ps_arena *arena;
    struct ps_sections sections;
    char name[32];
    size_t part_count;
    uint32_t format, chunk_count;
    struct ps_buffer index, padded, planes;
};

static const char *end_file(struct folder *f)
{
    struct ps_buffer bytes = {0};
    fuzz_read_file(&bytes, &f->sections.file);
    const char *path = fuzz_write_file(f->name, ps_buffer_span(&bytes), f->arena);
    ps_buffer_free(&bytes);
    int descriptor = f->sections.file.descriptor;
    FUZZ_REQUIRE(ftruncate(descriptor, 0) == 0 && lseek(descriptor, 0, SEEK_SET) == 0);
    return path;
}

static void begin_file(struct folder *f, const struct ps_section *section)
{
    struct ps_cursor meta = {section->meta};
    end_file(f);
    ps_get_u64(&meta);
    if (section->tag == TAG_ROWS)
        snprintf(f->name, sizeof f->name, "rows-%ju", (uintmax_t)ps_get_u64(&meta));
    else
        snprintf(f->name, sizeof f->name, "part-%zu", f->part_count++);
}

static struct ps_span pad(struct folder *f, struct ps_span given, size_t size, bool is_in_planes)
{
    size = PS_MAX(given.size, size % PADDED_SIZE_MAX);
    f->padded.size = f->planes.size = 0;
    memcpy(memset(ps_buffer_extend(&f->padded, size), 0, size), given.data, given.size);
    if (!is_in_planes || size % 4)
        return ps_buffer_span(&f->padded);
    ps_bytes_shuffle(ps_buffer_extend(&f->planes, size), f->padded.data, size / 4, 4);
    return ps_buffer_span(&f->planes);
}

static void harm(const struct folder *f, unsigned flags, size_t distance)
{
    int descriptor = f->sections.file.descriptor;
    off_t end = lseek(descriptor, 0, SEEK_CUR), at = end - 1 - (off_t)distance % end;
    if (flags & IS_DAMAGED)
        FUZZ_REQUIRE(pwrite(descriptor, &(uint8_t){(uint8_t)flags}, 1, at) == 1);
    if (flags & IS_CUT)
        FUZZ_REQUIRE(ftruncate(descriptor, at) == 0 && lseek(descriptor, at, SEEK_SET) == at);
}

static void fold(struct folder *f, struct ps_cursor head, struct ps_span contents, bool is_folder)
{
    struct ps_error err;
    unsigned flags = ps_get_u8(&head);
    struct ps_section section = {ps_get_u32(&head)};
    uint32_t size = ps_get_u32(&head), first = ps_get_u32(&(struct ps_cursor){head.rest});
    section.meta = head.rest;
    if (is_folder && (flags & STARTS_PART || section.tag == TAG_ROWS))
        begin_file(f, &section);
    f->sections.index = flags & STARTS_PART ? 1 : f->sections.index;
    if (section.tag == TAG_ROWS)
        f->sections.index = f->sections.salt = 0;
    if (section.tag == PS_TAG_INDEX) {
        ps_put_u32(&f->index, f->chunk_count);
        for (size_t i = 0; i < PS_MIN(section.meta.size, f->index.size); i++)
            f->index.data[i] ^= section.meta.data[i];
        section.meta = ps_buffer_span(&f->index);
    }
    section.packed = contents;
    section.raw_size = ps_chunk_plain_size(contents);
    bool is_packed = flags & IS_PACKED && section.raw_size <= PADDED_SIZE_MAX;
    fuzz_must(is_packed ? ps_sections_write_packed(&f->sections, &section, &err)
                        : ps_sections_write(&f->sections, &section,
                                            pad(f, contents, size, flags & IS_IN_PLANES), &err),
              &err);
    f->format = section.tag == PS_TAG_SHARD ? first : f->format;
    f->chunk_count += section.tag == PS_TAG_CHUNK;
    if (section.tag == PS_TAG_CHUNK) {
        uint8_t count[4], entry[PS_CHUNK_ENTRY_SIZE];
        ps_store_integer(count, first, sizeof count);
        section.meta = (struct ps_span){count, sizeof count};
        ps_chunk_entry_encode(entry, &section);
        ps_put_bytes(&f->index, entry, ps_chunk_entry_size(f->format));
    }
    harm(f, flags, size / PADDED_SIZE_MAX);
}

const char *fuzz_fold_sections(struct ps_span input, bool is_folder, struct ps_arena *arena)
{
    struct folder f = {arena, {fuzz_open_file().file}, "manifest"};
    while (input.size > 0) {
        struct ps_cursor head = {fuzz_cut(&input, FUZZ_BREAK)};
        fold(&f, head, fuzz_cut(&input, FUZZ_BREAK), is_folder);
    }
    const char *path = end_file(&f);
    ps_file_close(&f.sections.file);
    ps_sections_free(&f.sections);
    ps_buffer_free(&f.index);
    ps_buffer_free(&f.padded);
    ps_buffer_free(&f.planes);
    return is_folder ? fuzz_folder() : path;
}
