#include "os/cgroup.h"

#include "base/compiler.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    int size = snprintf(path, sizeof path, "%s/%s", folder, name);
    return size < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* The number at that position in a file's line; 0 if there is none, as for "max". */
static long long read_number(const char *folder, const char *name, size_t position)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char line[64], *at = fgets(line, sizeof line, file);
    long long number = 0;
    for (size_t i = 0; at && i <= position; i++)
        number = strtoll(at, &at, 10);
    fclose(file);
    return number;
}

/* Walks from the group up to the root. A folder may be missing: some containers are told their
 * group's full path, and have only that group mounted, at the top. */
static size_t min_quota(const char *root, const char *group, bool is_v1)
{
    if (strncmp(group, "/..", 3) == 0 && (group[3] == '/' || !group[3]))
        return SIZE_MAX; /* outside our cgroup namespace, so no visible group is its ancestor */
    size_t count = SIZE_MAX;
    for (const char *end = group + strlen(group); end;
         end = memrchr(group, '/', (size_t)(end - group))) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%.*s", root, is_v1 ? "/cpu" : "",
                 (int)(end - group), group);
        long long quota_us = read_number(folder, is_v1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
        long long period_us =
            is_v1 ? read_number(folder, "cpu.cfs_period_us", 0) : read_number(folder, "cpu.max", 1);
        if (quota_us > 0 && period_us > 0)
            count = PS_MIN(count, ps_divide_up((uint64_t)quota_us, (uint64_t)period_us));
    }
    return count;
}

/* A line is "0::GROUP" in version 2, and "NUMBER:CONTROLLER,...:GROUP" in version 1. */
static size_t quota_of_line(const char *root, char *line)
{
    line[strcspn(line, "\n")] = '\0';
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
        return SIZE_MAX;
    if (!*controllers)
        return min_quota(root, line, false);
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return min_quota(root, line, true);
    return SIZE_MAX;
}

size_t ps_cgroup_core_count(const char *root)
{
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return min_quota(root, "", false);
    size_t count = SIZE_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        size_t quota = quota_of_line(root, line);
        count = PS_MIN(count, quota);
    }
    fclose(file);
    return count;
}
