#include "check.h"

#include "os/atomic_file.h"
#include "os/cgroup.h"

#include <ftw.h>

#define OWN "proc/self/cgroup"
#define TOP "sys/fs/cgroup/"

struct file {
    const char *path, *text;
};

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

static size_t count_cores(const struct file *files)
{
    struct ps_error err;
    char root[] = "cgroup-XXXXXX", path[PATH_MAX], folder[PATH_MAX];
    require(mkdtemp(root));
    for (const struct file *file = files; file->path; file++) {
        snprintf(path, sizeof path, "%s/%s", root, file->path);
        snprintf(folder, sizeof folder, "%.*s", (int)(ps_path_base(path) - path - 1), path);
        assert_succeeds(ps_folder_make(folder, &err));
        assert_succeeds(ps_atomic_file_write_line(path, file->text, &err));
    }
    size_t count = ps_cgroup_core_count(root);
    require(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    return count;
}

#define assert_cores(count, ...)                                                                   \
    assert_int_equal(count_cores((const struct file[]){__VA_ARGS__, {0}}), count)

static void the_tightest_quota_above_a_process_counts(void **state)
{
    assert_cores(2, {OWN, "0::/system.slice/a:b.service"},
                 {TOP "system.slice/a:b.service/cpu.max", "150000 100000"},
                 {TOP "system.slice/other.service/cpu.max", "50000 100000"});
    assert_cores(3, {OWN, "0::/job/step/user/task"}, {TOP "job/step/user/cpu.max", "max 100000"},
                 {TOP "job/step/cpu.max", "800000 100000"}, {TOP "job/cpu.max", "30000 10000"},
                 {TOP "cpu.max", "400000 100000"});
}

static void a_container_sees_its_group_at_the_top(void **state)
{
    assert_cores(4, {OWN, "0::/"}, {TOP "cpu.max", "400000 100000"});
    assert_cores(4, {OWN, "0::/docker/1f"}, {TOP "cpu.max", "400000 100000"});
    assert_cores(4, {TOP "cpu.max", "400000 100000"});
}

static void the_first_version_has_quotas_too(void **state)
{
    assert_cores(
        5, {OWN, "4:cpuset:/other\n3:cpuacct,cpu:/job/step\n0::/other"},
        {TOP "cpu/job/step/cpu.cfs_quota_us", "-1"},
        {TOP "cpu/job/step/cpu.cfs_period_us", "100000"},
        {TOP "cpu/job/cpu.cfs_quota_us", "250000"}, {TOP "cpu/job/cpu.cfs_period_us", "50000"},
        {TOP "cpu/other/cpu.cfs_quota_us", "1000"}, {TOP "cpu/other/cpu.cfs_period_us", "1000"});
}

static void all_else_is_no_limit(void **state)
{
    assert_cores(SIZE_MAX, {OWN, "0::/a"}, {TOP "a/cpu.max", "max 100000"});
    assert_cores(SIZE_MAX, {OWN, "odd\n0::/a"}, {TOP "a/cpu.max", "100000 0"}, {TOP "cpu.max", ""});
    assert_cores(SIZE_MAX, {OWN, "0::/../outside"}, {TOP "cpu.max", "100000 100000"});
}

RUN_TESTS(TEST(the_tightest_quota_above_a_process_counts),
          TEST(a_container_sees_its_group_at_the_top), TEST(the_first_version_has_quotas_too),
          TEST(all_else_is_no_limit))
