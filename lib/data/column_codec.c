#include "data/column_codec.h"

#include "container/section.h"

/* The skippable frame: magic, size of the rest; then the fields of FIELDS_SIZE, and descriptors. */
enum { MAGIC = 0x184d2a5c, HEAD_SIZE = 8, FIELDS_SIZE = 9 };

/* As for a zstd frame. A reader relies on it, so that a few bytes cannot make it allocate much. */
enum { COMPRESSION_RATIO_MAX = 1 << 15 };

static int write_sizes(struct ps_plane_writer *writer, const uint32_t *ends, size_t count,
                       struct ps_buffer *scratch, struct ps_error *err)
{
    uint32_t *sizes = ps_room_reserve(scratch, count, sizeof *sizes, err);
    if (!sizes)
        return -1;
    if (count > 0)
        sizes[0] = ends[0];
    for (size_t i = 1; i < count; i++)
        sizes[i] = ends[i] - ends[i - 1];
    return ps_planes_write(writer, sizes, count, sizeof *sizes, PS_EFFORT_HUFFMAN, err);
}

/* An entry's first use is stored as 0, as its code is known. That is most of a long tail's items.
 */
static int write_codes(struct ps_plane_writer *writer, const struct ps_item_column *c,
                       struct ps_buffer *scratch, struct ps_error *err)
{
    uint32_t *stored = ps_room_reserve(scratch, c->item_count, sizeof *stored, err);
    if (!stored)
        return -1;
    uint32_t used_count = 0;
    for (size_t i = 0, count = c->item_count; i < count; i++) {
        uint32_t code = c->codes[i], is_new = code == used_count;
        stored[i] = (code + 1) & (is_new - 1);
        used_count += is_new;
    }
    return ps_planes_write(writer, stored, c->item_count, sizeof *stored, PS_EFFORT_HUFFMAN, err);
}

static int write_arrays(struct ps_plane_writer *writer, const struct ps_item_column *c,
                        const struct ps_field *field, struct ps_buffer *scratch,
                        struct ps_error *err)
{
    if ((c->item_ends && write_sizes(writer, c->item_ends, c->record_count, scratch, err) < 0) ||
        (c->codes && write_codes(writer, c, scratch, err) < 0))
        return -1;
    if (!ps_field_has_strings(field)) {
        /* Records are independent, so sequences repeat only within arrays and lists. */
        bool is_scalar = c->item_count == c->record_count;
        return ps_planes_write(writer, c->entries, c->entry_count, ps_dtype_size(field->dtype),
                               is_scalar ? PS_EFFORT_HUFFMAN : PS_EFFORT_MATCH, err);
    }
    if (write_sizes(writer, c->entry_ends, c->entry_count, scratch, err) < 0)
        return -1;
    return ps_planes_write(writer, c->entries, ps_start_of(c->entry_ends, c->entry_count), 1,
                           PS_EFFORT_MATCH, err);
}

int ps_item_column_encode(struct ps_buffer *out, const struct ps_item_column *c,
                          const struct ps_field *field, struct ps_plane_writer *writer,
                          struct ps_buffer *scratch, struct ps_error *err)
{
    struct ps_buffer *descriptors = &writer->descriptors, *frames = &writer->frames;
    descriptors->size = frames->size = 0;
    if (write_arrays(writer, c, field, scratch, err) < 0)
        return -1;
    uint64_t plain_size = ps_item_column_plain_size(c, field);
    size_t size = HEAD_SIZE + FIELDS_SIZE + descriptors->size + frames->size;
    for (; size < plain_size / COMPRESSION_RATIO_MAX; size++)
        ps_put_u8(descriptors, 0);
    ps_put_u32(out, MAGIC);
    ps_put_u32(out, FIELDS_SIZE + descriptors->size);
    ps_put_u32(out, frames->size);
    ps_put_u32(out, plain_size);
    ps_put_u8(out, c->codes != NULL);
    ps_put_bytes(out, descriptors->data, descriptors->size);
    ps_put_bytes(out, frames->data, frames->size);
    out->failed |= descriptors->failed;
    return ps_buffer_check(out, err);
}

bool ps_stored_column_starts(struct ps_span bytes)
{
    return ps_get_u32(&(struct ps_cursor){bytes}) == MAGIC;
}

struct ps_stored_column ps_stored_column_get(struct ps_cursor *cursor)
{
    size_t size_before = cursor->rest.size;
    ps_cursor_require(cursor, ps_get_u32(cursor) == MAGIC);
    struct ps_cursor head = {ps_get_span(cursor)};
    struct ps_stored_column stored = {.frames = ps_get_bytes(cursor, ps_get_u32(&head))};
    stored.plain_size = ps_get_u32(&head);
    uint8_t encoding = ps_get_u8(&head);
    stored.has_dictionary = encoding == 1;
    stored.descriptors = head.rest;
    ps_cursor_require(
        cursor, !head.failed && encoding <= 1 && stored.plain_size <= PS_SECTION_SIZE_MAX &&
                    stored.plain_size / COMPRESSION_RATIO_MAX <= size_before - cursor->rest.size);
    return stored;
}

static int fail_sizes(struct ps_error *err)
{
    return ps_fail_damaged(err, "its sizes disagree");
}

/* Reads sizes as ends. Returns NULL if they add up to more than total_max. */
static const uint32_t *read_ends(struct ps_plane_reader *reader, struct ps_buffer *room,
                                 size_t count, size_t total_max, struct ps_error *err)
{
    uint32_t *ends = ps_room_reserve(room, count, sizeof *ends, err);
    if (!ends || ps_planes_read(reader, ends, count, sizeof *ends, err) < 0)
        return NULL;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += ends[i];
        ends[i] = (uint32_t)total;
    }
    return total <= total_max || fail_sizes(err) == 0 ? ends : NULL;
}

static int read_codes(struct ps_plane_reader *reader, struct ps_item_column *c,
                      struct ps_error *err)
{
    size_t count = c->item_count;
    uint32_t *codes = ps_room_reserve(&c->room.codes, count, sizeof *codes, err);
    if (!codes || ps_planes_read(reader, codes, count, sizeof *codes, err) < 0)
        return -1;
    uint32_t used_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t stored = codes[i];
        if (stored > used_count)
            return ps_fail_damaged(err, "a code is not in its dictionary");
        codes[i] = PS_MIN(stored - 1, used_count);
        used_count += stored == 0;
    }
    c->codes = codes;
    c->entry_count = used_count;
    return 0;
}

static int read_entries(struct ps_plane_reader *reader, struct ps_item_column *c,
                        const struct ps_field *field, size_t plain_size, struct ps_error *err)
{
    size_t count = c->entry_count, width = ps_dtype_size(field->dtype);
    if (ps_field_has_strings(field)) {
        c->entry_ends = read_ends(reader, &c->room.entry_ends, count, plain_size, err);
        if (!c->entry_ends)
            return -1;
        count = ps_start_of(c->entry_ends, count);
    }
    uint8_t *entries = ps_room_reserve(&c->room.entries, count, width, err);
    c->entries = entries;
    return entries ? ps_planes_read(reader, entries, count, width, err) : -1;
}

int ps_item_column_decode(struct ps_item_column *c, const struct ps_stored_column *stored,
                          const struct ps_field *field, size_t record_count,
                          struct ps_plane_reader *reader, struct ps_error *err)
{
    if (record_count > stored->plain_size / ps_field_size(field))
        return fail_sizes(err);
    if (stored->has_dictionary && !ps_field_may_have_dictionary(field))
        return ps_fail_damaged(err, "a field of its type has no dictionary");
    *c = (struct ps_item_column){.record_count = record_count,
                                 .item_count = record_count * ps_shape_count(&field->shape),
                                 .room = c->room};
    reader->descriptors = (struct ps_cursor){stored->descriptors};
    reader->frames = (struct ps_cursor){stored->frames};
    if (ps_field_is_list(field)) {
        size_t item_size = field->form == PS_FORM_TEXTS ? 4 : ps_dtype_size(field->dtype);
        c->item_ends = read_ends(reader, &c->room.item_ends, record_count,
                                 stored->plain_size / item_size, err);
        if (!c->item_ends)
            return -1;
        c->item_count = ps_start_of(c->item_ends, record_count);
    }
    c->entry_count = c->item_count;
    if ((stored->has_dictionary && read_codes(reader, c, err) < 0) ||
        read_entries(reader, c, field, stored->plain_size, err) < 0)
        return -1;
    if (!ps_cursor_finished(&reader->frames) ||
        ps_item_column_plain_size(c, field) != stored->plain_size)
        return fail_sizes(err);
    return 0;
}
