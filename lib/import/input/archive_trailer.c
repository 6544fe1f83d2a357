#include "import/input/archive_trailer.h"

/* Zip's records are those of PKWARE's APPNOTE.TXT, 4.3.14 to 4.3.16. */
#define END_MAGIC "PK\5\6"
#define LOCATOR_MAGIC "PK\6\7"
enum { MAGIC_SIZE = 4, END_SIZE = 22, END64_SIZE = 56, LOCATOR_SIZE = 20 };
enum { END_DIRECTORY_SIZE = 12, END_DIRECTORY_OFFSET = 16, END_COMMENT_SIZE = 20 };
enum { LOCATOR_END64_OFFSET = 8, COMMENT_SIZE_MAX = 0xffff };

/* The start of 7z gives the place of its index, which comes last. */
#define START_7Z_MAGIC "7z\xbc\xaf\x27\x1c"
enum { START_7Z_SIZE = 32, START_7Z_INDEX_OFFSET = 12, START_7Z_INDEX_SIZE = 20 };

/* RAR 5 ends with a header of a checksum and four bytes: its size, its type, and two of flags. */
#define START_RAR5_MAGIC "Rar!\x1a\x07\x01"
enum { RAR5_END_SIZE = 3, RAR5_END_TYPE = 5 };

/* Only its comment may follow the end record, and the zeros with which bsdtar fills a block. */
static const uint8_t *find_end(struct ps_span tail)
{
    size_t used_size = tail.size;
    while (used_size > 0 && tail.data[used_size - 1] == 0)
        used_size--;
    for (size_t end = tail.size; end >= END_SIZE; end--) {
        const uint8_t *record = tail.data + end - END_SIZE;
        if (memcmp(record, END_MAGIC, MAGIC_SIZE) == 0 &&
            end + ps_load_integer(record + END_COMMENT_SIZE, 2) >= used_size)
            return record;
    }
    return NULL;
}

/* Offsets count from the archive's start, so they are wrong if other bytes precede the archive. */
static int check_zip(const struct ps_file *file, uint64_t size, struct ps_error *err)
{
    uint8_t bytes[LOCATOR_SIZE + END_SIZE + COMMENT_SIZE_MAX];
    struct ps_span tail = {bytes, PS_MIN(size, sizeof bytes)};
    uint64_t tail_offset = size - tail.size;
    if (ps_file_read_at(file, bytes, tail.size, tail_offset, err) < 0)
        return -1;
    const uint8_t *end = find_end(tail);
    if (!end)
        return ps_fail(err, "%s is truncated or damaged: it does not end with a zip's directory",
                       file->name);
    size_t at = (size_t)(end - tail.data);
    bool is_in_place = ps_load_integer(end + END_DIRECTORY_OFFSET, 4) +
                           ps_load_integer(end + END_DIRECTORY_SIZE, 4) ==
                       tail_offset + at;
    if (!is_in_place && at >= LOCATOR_SIZE &&
        memcmp(end - LOCATOR_SIZE, LOCATOR_MAGIC, MAGIC_SIZE) == 0) {
        uint64_t offset = ps_load_integer(end - LOCATOR_SIZE + LOCATOR_END64_OFFSET, 8);
        is_in_place = offset + END64_SIZE + LOCATOR_SIZE == tail_offset + at;
    }
    if (is_in_place)
        return 0;
    return ps_fail(err,
                   "%s is damaged, or several zip archives in a row: its directory is not where "
                   "it says; name each archive on its own",
                   file->name);
}

static int check_7z(const struct ps_file *file, uint64_t size, const uint8_t *start,
                    struct ps_error *err)
{
    uint64_t end = START_7Z_SIZE + ps_load_integer(start + START_7Z_INDEX_OFFSET, 8) +
                   ps_load_integer(start + START_7Z_INDEX_SIZE, 8);
    if (end > size)
        return ps_fail(err, "%s is truncated or damaged: it ends before its index", file->name);
    uint8_t next = 0; /* bsdtar pads with zeros */
    if (end < size && ps_file_read_at(file, &next, 1, end, err) < 0)
        return -1;
    if (next != 0)
        return ps_fail(err, "%s has data after its archive's end; name each archive on its own",
                       file->name);
    return 0;
}

static int check_rar5(const struct ps_file *file, uint64_t size, struct ps_error *err)
{
    uint8_t end[4];
    if (ps_file_read_at(file, end, sizeof end, size - sizeof end, err) < 0)
        return -1;
    bool has_next_volume = end[3] != 0;
    if (end[0] == RAR5_END_SIZE && end[1] == RAR5_END_TYPE && !has_next_volume)
        return 0;
    return ps_fail(err,
                   "%s is truncated, encrypted or one volume of several: its end marker is missing",
                   file->name);
}

int ps_archive_check_trailer(const struct ps_file *file, struct ps_error *err)
{
    uint8_t start[START_7Z_SIZE] = {0};
    uint64_t size = (uint64_t)ps_file_size(file);
    struct ps_span head = {start, PS_MIN(size, sizeof start)};
    if (ps_file_read_at(file, start, head.size, 0, err) < 0)
        return -1;
    if (PS_STARTS_WITH(head, "PK"))
        return check_zip(file, size, err);
    if (PS_STARTS_WITH(head, START_RAR5_MAGIC))
        return check_rar5(file, size, err);
    return PS_STARTS_WITH(head, START_7Z_MAGIC) ? check_7z(file, size, start, err) : 0;
}
