#include "import/input/archive.h"

#include "import/input/archive_trailer.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

enum { ANY_HEADER = MAX_WBITS + 32, TAR_BLOCK_SIZE = 512, CPIO_TRAILER_SIZE_MAX = 124 };

struct ps_package {
    struct ps_stream *stream;
    enum ps_packing packing;
    struct archive *archive;
    struct ps_file file; /* of an indexed archive */
    struct ps_error failure;
    bool has_failed; /* in the stream below */
    locale_t utf8;
    bool has_begun;
    uint64_t fed_size;    /* what libarchive has been given */
    uint64_t nonzero_end; /* within that, after the last byte that is not 0 */
    uint64_t member_end;  /* of the latest whole member of a tape archive, or of gzip */

    z_stream inflater;
    bool is_between_members;
};

/* Adds a format or a filter to a reader. */
typedef int support(struct archive *archive);

/* For that one compression, or with NULL for any archive. */
static struct archive *new_reader(support *filter)
{
    /* Not mtree, which can name files outside the archive, and takes much plain text for its own.
     */
    static support *const formats[] = {
        archive_read_support_format_tar,  archive_read_support_format_zip,
        archive_read_support_format_7zip, archive_read_support_format_cpio,
        archive_read_support_format_rar,  archive_read_support_format_rar5,
        archive_read_support_format_ar,   archive_read_support_format_iso9660,
        archive_read_support_format_xar,  archive_read_support_format_cab,
        archive_read_support_format_lha,  archive_read_support_format_warc,
    };
    struct archive *archive = archive_read_new();
    /* Opening would allocate for this, and crash if it could not. */
    if (!archive || archive_read_set_callback_data(archive, NULL) != ARCHIVE_OK) {
        archive_read_free(archive);
        return NULL;
    }
    for (size_t i = 0; !filter && i < PS_COUNT_OF(formats); i++)
        formats[i](archive);
    if (filter) {
        filter(archive);
        archive_read_support_format_raw(archive);
    }
    return archive;
}

/* A reader gets one filter, as it would take off several layers at once, and hide the inner ends.
 */
static support *find_filter(struct ps_span head)
{
    /* Only those that start with a mark. Old LZMA has none, so that dark pixels can pass for it,
     * and some others would start a program on a stranger's bytes. */
    static support *const filters[] = {
        archive_read_support_filter_bzip2,    archive_read_support_filter_xz,
        archive_read_support_filter_zstd,     archive_read_support_filter_lz4,
        archive_read_support_filter_compress,
    };
    for (size_t i = 0; head.size > 0 && i < PS_COUNT_OF(filters); i++) {
        /* A filter that takes the head may fail on it, as it is only a part. */
        struct archive *archive = new_reader(filters[i]);
        bool takes_head =
            archive && (archive_read_open_memory(archive, head.data, head.size) != ARCHIVE_OK ||
                        archive_filter_count(archive) > 1);
        archive_read_free(archive);
        if (takes_head)
            return filters[i];
    }
    return NULL;
}

enum ps_packing ps_packing_of(struct ps_span head)
{
    if (PS_STARTS_WITH(head, "\x1f\x8b\x08"))
        return PS_PACKED_DEFLATE;
    if (find_filter(head))
        return PS_PACKED_FILTER;
    /* Data that starts with zeros looks like an empty tar. */
    struct archive_entry *entry;
    struct archive *archive = head.size > 0 ? new_reader(NULL) : NULL;
    bool is_archive = archive &&
                      archive_read_open_memory(archive, head.data, head.size) == ARCHIVE_OK &&
                      archive_read_next_header(archive, &entry) != ARCHIVE_EOF;
    int format = is_archive ? archive_format(archive) & ARCHIVE_FORMAT_BASE_MASK : 0;
    archive_read_free(archive);
    if (format == ARCHIVE_FORMAT_TAR || format == ARCHIVE_FORMAT_CPIO)
        return PS_PACKED_TAPE;
    return is_archive ? PS_PACKED_INDEXED : PS_PACKED_NOT;
}

size_t ps_packing_try_zlib(struct ps_span head, uint8_t *out, size_t size)
{
    z_stream z = {head.data, (uInt)head.size, .next_out = out, .avail_out = (uInt)size};
    if (head.size < 2 || (head.data[0] & 0x0f) != Z_DEFLATED || inflateInit(&z) != Z_OK)
        return 0;
    inflate(&z, Z_SYNC_FLUSH);
    inflateEnd(&z);
    return size - z.avail_out;
}

static int fail_package(const struct ps_package *p, const char *cause, struct ps_error *err)
{
    if (!p->has_failed)
        return ps_fail(err, "%s is truncated or damaged: %s", p->stream->name,
                       cause ? cause : "it cannot be unpacked");
    *err = p->failure;
    return -1;
}

static la_ssize_t feed(struct archive *archive, void *context, const void **bytes)
{
    struct ps_package *p = context;
    p->has_failed = p->has_failed || ps_stream_peek(p->stream, 1, &p->failure) < 0;
    size_t size = p->stream->ahead.size;
    *bytes = p->stream->ahead.data;
    size_t used_size = size;
    while (used_size > 0 && p->stream->ahead.data[used_size - 1] == 0)
        used_size--;
    if (used_size > 0)
        p->nonzero_end = p->fed_size + used_size;
    p->fed_size += size;
    ps_stream_pass(p->stream, size);
    return p->has_failed ? ARCHIVE_FATAL : (la_ssize_t)size;
}

static const struct ps_file *file_of(const struct ps_package *p)
{
    return p->stream->file ? p->stream->file : &p->file;
}

static int open_archive(struct ps_package *p, struct ps_error *err)
{
    support *filter = p->packing == PS_PACKED_FILTER ? find_filter(p->stream->ahead) : NULL;
    if ((p->packing == PS_PACKED_FILTER && !filter) || !(p->archive = new_reader(filter)))
        return ps_fail(err, "out of memory");
    const struct ps_file *file = file_of(p);
    int status;
    archive_read_set_options(p->archive,
                             p->packing == PS_PACKED_TAPE ? "tar:read_concatenated_archives" : "");
    if (p->packing != PS_PACKED_INDEXED) {
        status = archive_read_open(p->archive, p, NULL, feed, NULL);
    } else {
        if ((!p->stream->file && ps_stream_spool(p->stream, &p->file, err) < 0) ||
            ps_archive_check_end(file, err) < 0)
            return -1;
        lseek(file->descriptor, 0, SEEK_SET);
        status = archive_read_open_fd(p->archive, file->descriptor, PS_HEAD_SIZE);
    }
    return status < ARCHIVE_WARN ? fail_package(p, archive_error_string(p->archive), err) : 0;
}

struct ps_package *ps_package_open(struct ps_stream *stream, enum ps_packing packing,
                                   struct ps_error *err)
{
    struct ps_package *p = ps_allocate(1, sizeof *p, err);
    if (!p)
        return NULL;
    *p = (struct ps_package){stream, packing, .file = PS_FILE_CLOSED,
                             .utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0)};
    int result = packing != PS_PACKED_DEFLATE                     ? open_archive(p, err)
                 : inflateInit2(&p->inflater, ANY_HEADER) == Z_OK ? 0
                                                                  : ps_fail(err, "out of memory");
    if (result == 0)
        return p;
    ps_package_close(p);
    return NULL;
}

void ps_package_close(struct ps_package *p)
{
    if (p->packing == PS_PACKED_DEFLATE)
        inflateEnd(&p->inflater);
    if (p->utf8)
        freelocale(p->utf8);
    archive_read_free(p->archive);
    ps_file_close(&p->file);
    free(p);
}

/* What follows an end is read too, as the checksum of an outer compression comes last. */
static int drain(struct ps_package *p, struct ps_error *err)
{
    const void *ignored;
    while (feed(NULL, p, &ignored) > 0)
        continue;
    return p->has_failed ? fail_package(p, NULL, err) : 0;
}

static bool has_format(const struct ps_package *p, int format)
{
    return (archive_format(p->archive) & ARCHIVE_FORMAT_BASE_MASK) == format;
}

/* libarchive takes the end of its input for the end of a tar, if that comes between two members.
 * And it skips over damage on its way to cpio's trailer. */
static int check_tape_end(struct ps_package *p, struct ps_error *err)
{
    uint64_t end = (uint64_t)archive_filter_bytes(p->archive, 0);
    if (has_format(p, ARCHIVE_FORMAT_CPIO) && end > p->member_end + CPIO_TRAILER_SIZE_MAX)
        return fail_package(p, "its last member has no header", err);
    if (drain(p, err) < 0)
        return -1;
    if (p->nonzero_end > end)
        return ps_fail(err, "%s goes on behind its archive's end; name each archive on its own",
                       p->stream->name);
    if (has_format(p, ARCHIVE_FORMAT_TAR) &&
        (p->nonzero_end > p->member_end || p->fed_size < p->member_end + TAR_BLOCK_SIZE))
        return fail_package(p, "the tar's end mark is missing", err);
    return 0;
}

static int fail_after_stream(const struct ps_package *p, uint64_t stream_end, struct ps_error *err)
{
    return ps_fail(err,
                   "%s is truncated or damaged: what follows its compressed stream, at byte %ju, "
                   "cannot be unpacked",
                   p->stream->name, (uintmax_t)stream_end);
}

/* Tape programs fill their last block with zeros, or add whole ones. Other zeros are what a crash
 * leaves of a stream that was being appended. */
static int check_padding(const struct ps_package *p, uint64_t start, uint64_t end,
                         struct ps_error *err)
{
    bool is_padding = end % TAR_BLOCK_SIZE == 0 || (end - start) % TAR_BLOCK_SIZE == 0;
    return is_padding ? 0 : fail_after_stream(p, start, err);
}

/* libarchive ends bzip2 and lz4 in silence at bytes that start no further stream. */
static int check_filter_end(struct ps_package *p, struct ps_error *err)
{
    uint64_t stream_end = (uint64_t)archive_filter_bytes(p->archive, -1);
    if (drain(p, err) < 0)
        return -1;
    if (p->nonzero_end > stream_end)
        return fail_after_stream(p, stream_end, err);
    return check_padding(p, stream_end, p->fed_size, err);
}

/* libarchive also gives a mere warning when it has skipped over damage, and so over members. */
static bool is_header_sound(struct archive *archive, int status)
{
    const char *warning = status == ARCHIVE_WARN ? archive_error_string(archive) : NULL;
    return status == ARCHIVE_OK || (warning && strstr(warning, "be converted"));
}

static enum ps_item_kind kind_of_item(struct archive_entry *entry)
{
    if (archive_entry_hardlink(entry) && archive_entry_size(entry) == 0)
        return PS_ITEM_HARD_LINK;
    switch (archive_entry_filetype(entry)) {
    case AE_IFREG:
        return PS_ITEM_FILE;
    case AE_IFDIR:
        return PS_ITEM_FOLDER;
    case AE_IFLNK:
        return PS_ITEM_SYMBOLIC_LINK;
    default:
        /* A device or a pipe has no bytes, so what has some is a file with a damaged mode. */
        return archive_entry_size(entry) > 0 ? PS_ITEM_FILE : PS_ITEM_OTHER;
    }
}

int ps_package_next(struct ps_package *p, struct ps_package_item *item, struct ps_error *err)
{
    *item = (struct ps_package_item){0};
    bool is_first = !p->has_begun;
    p->has_begun = true;
    if (p->packing == PS_PACKED_DEFLATE)
        return is_first;
    if (p->packing == PS_PACKED_TAPE && !is_first) {
        if (archive_read_data_skip(p->archive) != ARCHIVE_OK)
            return fail_package(p, archive_error_string(p->archive), err);
        p->member_end = (uint64_t)archive_filter_bytes(p->archive, 0);
    }
    /* libarchive gives names in the locale's encoding, and none where that cannot spell them. */
    struct archive_entry *entry;
    locale_t before = uselocale(p->utf8);
    int status = archive_read_next_header(p->archive, &entry);
    bool is_read = is_header_sound(p->archive, status);
    if (is_read && p->packing != PS_PACKED_FILTER) {
        item->path = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "?";
        item->kind = kind_of_item(entry);
    }
    uselocale(before);
    if (is_read)
        return 1;
    if (status != ARCHIVE_EOF || p->has_failed)
        return fail_package(p, archive_error_string(p->archive), err);
    if (has_format(p, ARCHIVE_FORMAT_AR) &&
        archive_filter_bytes(p->archive, 0) < ps_file_size(file_of(p)))
        return fail_package(p, "it ends within a header", err);
    return p->packing == PS_PACKED_TAPE ? check_tape_end(p, err) : 0;
}

static ssize_t inflate_some(struct ps_package *p, uint8_t *out, size_t size, struct ps_error *err)
{
    struct ps_stream *in = p->stream;
    z_stream *z = &p->inflater;
    z->next_out = out;
    z->avail_out = (uInt)size;
    while (z->avail_out == size) {
        if (ps_stream_peek(in, 1, err) < 0)
            return -1;
        if (p->is_between_members && in->ahead.size > 0 && in->ahead.data[0] == 0) {
            ps_stream_pass(in, 1);
            continue;
        }
        if (p->is_between_members && check_padding(p, p->member_end, in->offset, err) < 0)
            return -1;
        if (p->is_between_members && in->ahead.size == 0)
            return 0;
        z->next_in = in->ahead.data;
        z->avail_in = (uInt)in->ahead.size;
        int status = inflate(z, Z_SYNC_FLUSH);
        ps_stream_pass(in, in->ahead.size - z->avail_in);
        if (status != Z_OK && status != Z_STREAM_END)
            return fail_package(p, z->msg ? z->msg : "it ends early", err);
        p->is_between_members = status == Z_STREAM_END;
        if (p->is_between_members) {
            p->member_end = in->offset;
            inflateReset(z);
        }
    }
    return (ssize_t)(size - z->avail_out);
}

ssize_t ps_package_read(struct ps_package *p, uint8_t *out, size_t size, struct ps_error *err)
{
    if (p->packing == PS_PACKED_DEFLATE)
        return inflate_some(p, out, size, err);
    la_ssize_t got = archive_read_data(p->archive, out, size);
    if (got < 0)
        return fail_package(p, archive_error_string(p->archive), err);
    return got == 0 && p->packing == PS_PACKED_FILTER ? check_filter_end(p, err) : got;
}
