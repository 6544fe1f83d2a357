/* The CPU quota that Linux's control groups (v1 or v2) put on this process. A container sees all of
 * the machine's cores, and more threads than its quota would be throttled. */
#pragma once

#include <stddef.h>

/* The tightest quota of this process's group and its ancestors, rounded up to whole cores; or
 * SIZE_MAX. `root` goes in front of /proc and /sys, and is "" except in tests. */
size_t ps_cgroup_core_count(const char *root);
