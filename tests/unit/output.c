#include "check.h"

#include "os/atomic_file.h"
#include "os/dirfd_path.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool hides_proc;

/* It takes the place of the C library's. Without /proc a draft has a name from its start, as it
 * has on NFS. */
__attribute__((visibility("default"))) int access(const char *name, int type)
{
    if (!hides_proc || strncmp(name, "/proc/", strlen("/proc/")) != 0)
        return faccessat(AT_FDCWD, name, type, 0);
    errno = ENOENT;
    return -1;
}

static size_t count_entries(struct ps_arena *arena, const char *folder)
{
    struct ps_texts entries = {0};
    struct ps_error err;
    assert_succeeds(ps_folder_list(&entries, arena, folder, &err));
    return entries.count;
}

/* Each holds its own path, and the last is given up. */
static void write_three_at_once(void)
{
    struct ps_arena arena = {0};
    struct ps_error err;
    struct ps_atomic_file outputs[3];
    const char *paths[3];
    char folder[] = "output-XXXXXX";
    require(mkdtemp(folder));
    for (size_t i = 0; i < 3; i++) {
        require((paths[i] = ps_arena_print(&arena, &err, "%s/%zu", folder, i)));
        assert_succeeds(ps_atomic_file_open(&outputs[i], paths[i], false, &err));
        assert_succeeds(ps_file_write(&outputs[i].file, paths[i], strlen(paths[i]), &err));
    }
    if (hides_proc)
        assert_int_equal(count_entries(&arena, folder), 3);
    for (size_t i = 0; i < 2; i++) {
        assert_succeeds(ps_atomic_file_close(&outputs[i], 0, &err));
        const char *text = ps_file_read_text(&arena, paths[i], 64, &err);
        require(text);
        assert_string_equal(text, paths[i]);
    }
    assert_int_equal(ps_atomic_file_close(&outputs[2], -1, &err), -1);
    assert_int_equal(count_entries(&arena, folder), 2);
    assert_succeeds(ps_dirfd_path_remove_folder(ps_dirfd_path_of(folder), &err));
    ps_arena_free(&arena);
}

static void outputs_in_one_folder_stay_apart(void **state)
{
    hides_proc = false;
    write_three_at_once();
}

static void so_do_those_whose_temporary_files_have_names(void **state)
{
    hides_proc = true;
    write_three_at_once();
}

/* The draft has the mode before it has any contents. */
static void replace_with_mode(const char *path, mode_t mode)
{
    struct ps_error err;
    struct ps_atomic_file output;
    struct stat before, draft, after;
    require(chmod(path, mode) == 0 && stat(path, &before) == 0);
    assert_succeeds(ps_atomic_file_open(&output, path, false, &err));
    require(fstat(output.file.descriptor, &draft) == 0);
    assert_succeeds(ps_atomic_file_close(&output, 0, &err));
    require(stat(path, &after) == 0);
    assert_int_equal(after.st_mode & ALLPERMS, mode & ACCESSPERMS);
    assert_int_equal(draft.st_mode, after.st_mode);
    assert_int_equal(after.st_uid, before.st_uid);
    assert_int_equal(after.st_gid, before.st_gid);
}

static void a_file_that_is_replaced_keeps_its_access(void **state)
{
    static const mode_t modes[] = {0600, 0664, 0400, 04750};
    struct ps_error err;
    struct stat status;
    char folder[] = "output-XXXXXX", path[32];
    require(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/file", folder);
    mode_t mask = umask(022);
    assert_succeeds(ps_atomic_file_write_line(path, "first", &err));
    require(stat(path, &status) == 0);
    assert_int_equal(status.st_mode & ALLPERMS, 0644);
    if (chown(path, 12345, 23456) < 0)
        print_message("# only root can try another owner\n");
    for (size_t i = 0; i < 2 * PS_COUNT_OF(modes); i++) {
        hides_proc = i % 2;
        replace_with_mode(path, modes[i / 2]);
    }
    struct ps_atomic_file key;
    assert_succeeds(ps_atomic_file_open_with_mode(&key, path, 0600, &err));
    assert_succeeds(ps_atomic_file_close(&key, 0, &err));
    require(stat(path, &status) == 0);
    assert_int_equal(status.st_mode & ALLPERMS, 0600);
    assert_int_equal(status.st_uid, geteuid());
    umask(mask);
    assert_succeeds(ps_dirfd_path_remove_folder(ps_dirfd_path_of(folder), &err));
}

static void a_buffer_is_flushed_once_it_holds_enough(void **state)
{
    struct ps_error err;
    struct ps_file file;
    struct ps_buffer buffer = {0};
    assert_succeeds(ps_file_open_temporary(&file, &err));
    for (int64_t count = 1; count <= 4; count++) {
        ps_put_u8(&buffer, 7);
        assert_succeeds(ps_file_flush_buffer(&file, &buffer, 3, &err));
        assert_int_equal(ps_file_size(&file), count / 3 * 3);
    }
    assert_succeeds(ps_file_flush_buffer(&file, &buffer, 0, &err));
    assert_int_equal(ps_file_size(&file), 4);
    buffer.failed = true;
    assert_fails(ps_file_flush_buffer(&file, &buffer, 3, &err), "memory");
    ps_buffer_free(&buffer);
    ps_file_close(&file);
}

RUN_TESTS(TEST(outputs_in_one_folder_stay_apart),
          TEST(so_do_those_whose_temporary_files_have_names),
          TEST(a_file_that_is_replaced_keeps_its_access),
          TEST(a_buffer_is_flushed_once_it_holds_enough))
