#include "import/input/archive.h"

#include "import/input/archive_trailer.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

enum { ANY_HEADER = MAX_WBITS + 32, TAR_BLOCK_SIZE = 512, CPIO_TRAILER_SIZE_MAX = 124 };

struct ps_archive {
    struct ps_stream *stream;
    enum ps_archive_kind kind;
    struct archive *archive;
    struct ps_file file; /* of an indexed archive */
    struct ps_error failure;
    bool has_failed; /* the stream below has failed, with `failure` */
    locale_t utf8;
    uint64_t fed_size;    /* what libarchive has been given */
    uint64_t nonzero_end; /* within those bytes, the end of the last that is not 0 */
    uint64_t member_end;  /* of the latest complete member of a sequential archive or of gzip */

    z_stream inflater;
    bool is_between_members;
};

/* Adds a format or a filter to a reader. */
typedef int support(struct archive *archive);

/* Makes a reader for one compression filter or, with NULL, for any archive. */
static struct archive *new_reader(support *filter)
{
    /* Not mtree, which can name files outside the archive, and matches much plain text. */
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

/* A reader gets one filter, or it would remove several layers at once and hide the inner ends. */
static support *find_filter(struct ps_span head)
{
    /* Only filters with magic bytes. Old LZMA has none, so that dark pixels can pass for it, and
     * some other filters would start a program on untrusted bytes. */
    static support *const filters[] = {
        archive_read_support_filter_bzip2,    archive_read_support_filter_xz,
        archive_read_support_filter_zstd,     archive_read_support_filter_lz4,
        archive_read_support_filter_compress,
    };
    for (size_t i = 0; head.size > 0 && i < PS_COUNT_OF(filters); i++) {
        /* A filter that accepts the head may then fail, as the head is only a part. */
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

enum ps_archive_kind ps_archive_detect(struct ps_span head)
{
    if (PS_STARTS_WITH(head, "\x1f\x8b\x08"))
        return PS_ARCHIVE_DEFLATE;
    if (find_filter(head))
        return PS_ARCHIVE_FILTER;
    /* Data that starts with zeros looks like an empty tar. */
    struct archive_entry *entry;
    struct archive *archive = head.size > 0 ? new_reader(NULL) : NULL;
    bool is_archive = archive &&
                      archive_read_open_memory(archive, head.data, head.size) == ARCHIVE_OK &&
                      archive_read_next_header(archive, &entry) != ARCHIVE_EOF;
    int format = is_archive ? archive_format(archive) & ARCHIVE_FORMAT_BASE_MASK : 0;
    archive_read_free(archive);
    if (format == ARCHIVE_FORMAT_TAR || format == ARCHIVE_FORMAT_CPIO)
        return PS_ARCHIVE_SEQUENTIAL;
    return is_archive ? PS_ARCHIVE_INDEXED : PS_ARCHIVE_NONE;
}

size_t ps_archive_try_zlib(struct ps_span head, uint8_t *out, size_t size)
{
    z_stream z = {head.data, (uInt)head.size, .next_out = out, .avail_out = (uInt)size};
    if (head.size < 2 || (head.data[0] & 0x0f) != Z_DEFLATED || inflateInit(&z) != Z_OK)
        return 0;
    inflate(&z, Z_SYNC_FLUSH);
    inflateEnd(&z);
    return size - z.avail_out;
}

/* A NULL cause stands for libarchive's last error. */
static int fail_damaged(const struct ps_archive *a, const char *cause, struct ps_error *err)
{
    if (a->has_failed) {
        *err = a->failure;
        return -1;
    }
    cause = cause ? cause : archive_error_string(a->archive);
    return ps_fail(err, "%s is truncated or damaged: %s", a->stream->name,
                   cause ? cause : "it cannot be unpacked");
}

static la_ssize_t feed(struct archive *archive, void *context, const void **bytes)
{
    struct ps_archive *a = context;
    if (!a->has_failed)
        a->has_failed = ps_stream_peek(a->stream, 1, &a->failure) < 0;
    size_t size = a->stream->ahead.size;
    *bytes = a->stream->ahead.data;
    size_t used_size = size;
    while (used_size > 0 && a->stream->ahead.data[used_size - 1] == 0)
        used_size--;
    if (used_size > 0)
        a->nonzero_end = a->fed_size + used_size;
    a->fed_size += size;
    ps_stream_skip(a->stream, size);
    return a->has_failed ? ARCHIVE_FATAL : (la_ssize_t)size;
}

static const struct ps_file *file_of(const struct ps_archive *a)
{
    return a->stream->file ? a->stream->file : &a->file;
}

static int open_archive(struct ps_archive *a, struct ps_error *err)
{
    if (a->kind == PS_ARCHIVE_DEFLATE)
        return inflateInit2(&a->inflater, ANY_HEADER) == Z_OK ? 0 : ps_fail(err, "out of memory");
    support *filter = a->kind == PS_ARCHIVE_FILTER ? find_filter(a->stream->ahead) : NULL;
    a->archive = new_reader(filter);
    if (!a->archive || (a->kind == PS_ARCHIVE_FILTER && !filter))
        return ps_fail(err, "out of memory");
    const struct ps_file *file = file_of(a);
    int status;
    if (a->kind == PS_ARCHIVE_SEQUENTIAL)
        archive_read_set_options(a->archive, "tar:read_concatenated_archives");
    if (a->kind != PS_ARCHIVE_INDEXED) {
        status = archive_read_open(a->archive, a, NULL, feed, NULL);
    } else {
        if ((!a->stream->file && ps_stream_spool(a->stream, &a->file, err) < 0) ||
            ps_archive_check_trailer(file, err) < 0)
            return -1;
        lseek(file->descriptor, 0, SEEK_SET);
        status = archive_read_open_fd(a->archive, file->descriptor, PS_STREAM_HEAD_SIZE);
    }
    return status < ARCHIVE_WARN ? fail_damaged(a, NULL, err) : 0;
}

/* Reads what follows the end too, as the checksum of an outer compression comes last. */
static int drain(struct ps_archive *a, struct ps_error *err)
{
    const void *ignored;
    while (feed(NULL, a, &ignored) > 0)
        continue;
    return a->has_failed ? fail_damaged(a, NULL, err) : 0;
}

static bool has_format(const struct ps_archive *a, int format)
{
    return (archive_format(a->archive) & ARCHIVE_FORMAT_BASE_MASK) == format;
}

/* libarchive accepts a tar that is truncated between two members, and skips damage on its way to
 * cpio's trailer. */
static int check_sequential_end(struct ps_archive *a, struct ps_error *err)
{
    uint64_t end = (uint64_t)archive_filter_bytes(a->archive, 0);
    if (has_format(a, ARCHIVE_FORMAT_CPIO) && end > a->member_end + CPIO_TRAILER_SIZE_MAX)
        return fail_damaged(a, "its last member has no header", err);
    if (drain(a, err) < 0)
        return -1;
    if (a->nonzero_end > end)
        return ps_fail(err, "%s has data after its archive's end; name each archive on its own",
                       a->stream->name);
    if (has_format(a, ARCHIVE_FORMAT_TAR) &&
        (a->nonzero_end > a->member_end || a->fed_size < a->member_end + TAR_BLOCK_SIZE))
        return fail_damaged(a, "the tar's end marker is missing", err);
    return 0;
}

/* For the bytes from `start` to `end`, which follow a compressed stream. Tape programs pad their
 * last block with zeros, or add whole blocks. Other zeros are what a crash leaves of a stream that
 * was being appended. */
static int check_padding(const struct ps_archive *a, uint64_t start, uint64_t end,
                         struct ps_error *err)
{
    bool fills_blocks = end % TAR_BLOCK_SIZE == 0 || (end - start) % TAR_BLOCK_SIZE == 0;
    if (fills_blocks && a->nonzero_end <= start)
        return 0;
    return ps_fail(err,
                   "%s is truncated or damaged: what follows its compressed stream, at byte %ju, "
                   "cannot be unpacked",
                   a->stream->name, (uintmax_t)start);
}

static enum ps_archive_member_type type_of_member(struct archive_entry *entry)
{
    mode_t type = archive_entry_filetype(entry);
    if (archive_entry_hardlink(entry) && archive_entry_size(entry) == 0)
        return PS_ARCHIVE_HARD_LINK;
    if (type == AE_IFDIR)
        return PS_ARCHIVE_FOLDER;
    if (type == AE_IFLNK)
        return PS_ARCHIVE_SYMBOLIC_LINK;
    /* A device or a pipe has no bytes, so a member with bytes is a file with a damaged mode. */
    bool is_file = type == AE_IFREG || archive_entry_size(entry) > 0;
    return is_file ? PS_ARCHIVE_FILE : PS_ARCHIVE_SPECIAL_FILE;
}

/* Reads the next member's header. Returns 1, 0 after the last member, or -1. */
static int next_member(struct ps_archive *a, struct ps_archive_member *member, struct ps_error *err)
{
    /* libarchive gives names in the locale's encoding, and none where that cannot spell them. */
    struct archive_entry *entry;
    locale_t before = uselocale(a->utf8);
    int status = archive_read_next_header(a->archive, &entry);
    /* libarchive gives a mere warning when it has skipped damage, and so members. Only its warning
     * about a name's encoding is harmless. */
    const char *warning = status == ARCHIVE_WARN ? archive_error_string(a->archive) : NULL;
    bool is_read = status == ARCHIVE_OK || (warning && strstr(warning, "be converted"));
    if (is_read && a->kind != PS_ARCHIVE_FILTER) {
        member->path = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "?";
        member->kind = type_of_member(entry);
    }
    uselocale(before);
    if (is_read)
        return 1;
    if (status != ARCHIVE_EOF || a->has_failed)
        return fail_damaged(a, NULL, err);
    if (has_format(a, ARCHIVE_FORMAT_AR) &&
        archive_filter_bytes(a->archive, 0) < ps_file_size(file_of(a)))
        return fail_damaged(a, "it ends within a header", err);
    return a->kind == PS_ARCHIVE_SEQUENTIAL ? check_sequential_end(a, err) : 0;
}

static int visit_members(struct ps_archive *a, ps_archive_visitor *visit, void *context,
                         struct ps_error *err)
{
    struct ps_archive_member member = {a};
    if (a->kind == PS_ARCHIVE_DEFLATE)
        return visit(context, &member);
    for (;;) {
        int found = next_member(a, &member, err);
        int result = found > 0 ? visit(context, &member) : found;
        if (found == 0 || result != 0)
            return result;
        if (a->kind == PS_ARCHIVE_SEQUENTIAL && archive_read_data_skip(a->archive) != ARCHIVE_OK)
            return fail_damaged(a, NULL, err);
        a->member_end = (uint64_t)archive_filter_bytes(a->archive, 0);
    }
}

int ps_archive_for_each(struct ps_stream *stream, enum ps_archive_kind kind,
                        ps_archive_visitor *visit, void *context, struct ps_error *err)
{
    struct ps_archive a = {.stream = stream, .kind = kind, .file = PS_FILE_CLOSED};
    a.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    int result = open_archive(&a, err) < 0 ? -1 : visit_members(&a, visit, context, err);
    if (a.utf8)
        freelocale(a.utf8);
    inflateEnd(&a.inflater); /* harmless if zeroed */
    archive_read_free(a.archive);
    ps_file_close(&a.file);
    return result;
}

static ssize_t inflate_some(struct ps_archive *a, uint8_t *out, size_t size, struct ps_error *err)
{
    struct ps_stream *in = a->stream;
    z_stream *z = &a->inflater;
    z->next_out = out;
    z->avail_out = (uInt)size;
    while (z->avail_out == size) {
        if (ps_stream_peek(in, 1, err) < 0)
            return -1;
        if (a->is_between_members && in->ahead.size > 0 && in->ahead.data[0] == 0) {
            ps_stream_skip(in, 1);
            continue;
        }
        if (a->is_between_members && check_padding(a, a->member_end, in->offset, err) < 0)
            return -1;
        if (a->is_between_members && in->ahead.size == 0)
            return 0;
        z->next_in = in->ahead.data;
        z->avail_in = (uInt)in->ahead.size;
        int status = inflate(z, Z_SYNC_FLUSH);
        ps_stream_skip(in, in->ahead.size - z->avail_in);
        if (status != Z_OK && status != Z_STREAM_END)
            return fail_damaged(a, z->msg ? z->msg : "it ends early", err);
        a->is_between_members = status == Z_STREAM_END;
        if (a->is_between_members) {
            a->member_end = in->offset;
            inflateReset(z);
        }
    }
    return (ssize_t)(size - z->avail_out);
}

ssize_t ps_archive_read(struct ps_archive *a, uint8_t *out, size_t size, struct ps_error *err)
{
    if (a->kind == PS_ARCHIVE_DEFLATE)
        return inflate_some(a, out, size, err);
    la_ssize_t got = archive_read_data(a->archive, out, size);
    if (got < 0)
        return fail_damaged(a, NULL, err);
    if (got > 0 || a->kind != PS_ARCHIVE_FILTER)
        return got;
    /* libarchive ends bzip2 and lz4 in silence at bytes that start no further stream. */
    uint64_t stream_end = (uint64_t)archive_filter_bytes(a->archive, -1);
    return drain(a, err) < 0 ? -1 : check_padding(a, stream_end, a->fed_size, err);
}
