#include "exchange/import/member.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NESTING_MAX = 8, MEMBERS_MAX = 512, BLOCK_SIZE = 1 << 16 };
#define MEMBER_SIZE_MAX ((uint64_t)64 << 30)

static int expand(struct ps_members *members, struct ps_member member, size_t depth,
                  struct ps_error *err);

static int fail_archive(struct archive *archive, const char *name, struct ps_error *err)
{
    const char *cause = archive_error_string(archive);
    return ps_fail(err, "%s is truncated or damaged: %s", name,
                   cause ? cause : "it cannot be unpacked");
}

/* Takes over the member's file. */
static int offer(struct ps_members *members, struct ps_member member, struct ps_error *err)
{
    member.size = (uint64_t)ps_file_size(&member.file);
    int wanted = members->wants(members->context, &member, err);
    if (wanted > 0 && members->count == MEMBERS_MAX)
        wanted =
            ps_fail(err, "there are more than %d files to import, which is the limit", MEMBERS_MAX);
    if (wanted > 0 &&
        ps_arena_push(members->arena, &members->items, &members->count, sizeof member, err)) {
        members->items[members->count - 1] = member;
        return 0;
    }
    ps_file_close(&member.file);
    return wanted == 0 ? 0 : -1;
}

static int copy_entry(struct archive *archive, const struct ps_file *copy, const char *name,
                      struct ps_error *err)
{
    char block[BLOCK_SIZE];
    uint64_t total = 0;
    for (la_ssize_t size; (size = archive_read_data(archive, block, sizeof block)) != 0;) {
        if (size < 0)
            return fail_archive(archive, name, err);
        total += (uint64_t)size;
        if (total > MEMBER_SIZE_MAX)
            return ps_fail(err, "%s unpacks to more than 64 GiB, which is the limit", name);
        if (ps_file_write(copy, block, (size_t)size, err) < 0)
            return -1;
    }
    return 0;
}

static int expand_entry(struct ps_members *members, struct archive *archive,
                        struct archive_entry *entry, struct ps_member member, size_t depth,
                        struct ps_error *err)
{
    const char *name = member.file.name;
    if (archive_format(archive) != ARCHIVE_FORMAT_RAW) {
        const char *path = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "?";
        if (archive_entry_filetype(entry) != AE_IFREG || *ps_path_base(path) == '.')
            return 0;
        if (!(name = ps_arena_print(members->arena, err, "%s: %s", name, path)))
            return -1;
        member.base = name + strlen(name) - strlen(ps_path_base(path));
        member.is_named = false;
    }
    if (ps_file_open_scratch(&member.file, err) < 0)
        return -1;
    if (copy_entry(archive, &member.file, name, err) < 0) {
        ps_file_close(&member.file);
        return -1;
    }
    member.file.name = name;
    return expand(members, member, depth + 1, err);
}

/* Reads the first header, and gives its status. */
static int open_archive(struct archive **archive, struct archive_entry **entry,
                        const struct ps_file *file, bool may_be_archive)
{
    /* Not mtree, which can name files outside the archive, and takes much plain text for its own.
     */
    static int (*const formats[])(struct archive *) = {
        archive_read_support_format_tar,  archive_read_support_format_zip,
        archive_read_support_format_7zip, archive_read_support_format_cpio,
        archive_read_support_format_rar,  archive_read_support_format_rar5,
        archive_read_support_format_ar,   archive_read_support_format_iso9660,
        archive_read_support_format_xar,  archive_read_support_format_cab,
    };
    archive_read_free(*archive);
    if (!(*archive = archive_read_new()))
        return ARCHIVE_FATAL;
    archive_read_support_filter_all(*archive);
    archive_read_support_format_raw(*archive);
    for (size_t i = 0; may_be_archive && i < PS_COUNT_OF(formats); i++)
        formats[i](*archive);
    lseek(file->descriptor, 0, SEEK_SET);
    int status = archive_read_open_fd(*archive, file->descriptor, BLOCK_SIZE);
    return status < ARCHIVE_WARN ? status : archive_read_next_header(*archive, entry);
}

/* Takes over the member's file. */
static int expand(struct ps_members *members, struct ps_member member, size_t depth,
                  struct ps_error *err)
{
    if (ps_file_size(&member.file) == 0)
        return offer(members, member, err);
    struct archive *archive = NULL;
    struct archive_entry *entry = NULL;
    int status = open_archive(&archive, &entry, &member.file, true);
    if (status == ARCHIVE_EOF) /* data that starts with zeros looks like an empty tar */
        status = open_archive(&archive, &entry, &member.file, false);
    if (status == ARCHIVE_OK && archive_format(archive) == ARCHIVE_FORMAT_RAW &&
        archive_filter_count(archive) == 1) {
        archive_read_free(archive);
        return offer(members, member, err);
    }
    int result = archive ? 0 : ps_fail(err, "out of memory");
    if (depth >= NESTING_MAX)
        result = ps_fail(err, "%s is nested more than %d deep", member.file.name, NESTING_MAX);
    while (result == 0 && status != ARCHIVE_EOF) {
        result = status == ARCHIVE_OK || status == ARCHIVE_WARN
                     ? expand_entry(members, archive, entry, member, depth, err)
                     : fail_archive(archive, member.file.name, err);
        status = result == 0 ? archive_read_next_header(archive, &entry) : status;
    }
    archive_read_free(archive);
    ps_file_close(&member.file);
    return result;
}

static int add_path(struct ps_members *members, const char *path, size_t depth,
                    struct ps_error *err)
{
    if (!ps_path_is_folder(path)) {
        struct ps_member member = {.base = ps_path_base(path), .is_named = depth == 0};
        if (ps_file_open(&member.file, path, err) < 0)
            return -1;
        if (ps_file_make_seekable(&member.file, err) == 0)
            return expand(members, member, depth, err);
        ps_file_close(&member.file);
        return -1;
    }
    if (depth >= NESTING_MAX)
        return ps_fail(err, "%s is nested more than %d deep", path, NESTING_MAX);
    struct ps_texts paths = {0};
    int result = ps_folder_list(&paths, members->arena, path, err);
    for (size_t i = 0; result == 0 && i < paths.count; i++)
        if (*ps_path_base(paths.items[i]) != '.')
            result = add_path(members, paths.items[i], depth + 1, err);
    return result;
}

static int compare_members(const void *a, const void *b)
{
    return strverscmp(((const struct ps_member *)a)->file.name,
                      ((const struct ps_member *)b)->file.name);
}

int ps_members_add(struct ps_members *members, const char *path, struct ps_error *err)
{
    size_t first = members->count;
    if (add_path(members, path, 0, err) < 0)
        return -1;
    if (members->count > first)
        qsort(members->items + first, members->count - first, sizeof *members->items,
              compare_members);
    return 0;
}

void ps_members_close(struct ps_members *members)
{
    for (size_t i = 0; i < members->count; i++)
        ps_file_close(&members->items[i].file);
    members->count = 0;
}
