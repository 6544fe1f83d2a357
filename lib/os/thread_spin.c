#include "os/thread_spin.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long a sample holds. A busy machine has idle moments, so its sample holds longer. */
#define IDLE_SAMPLE_MS 0.25
#define BUSY_SAMPLE_MS 4.0

void ps_spin_policy_open(struct ps_spin_policy *policy, const char *root)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/loadavg", root);
    *policy = (struct ps_spin_policy){.descriptor = open(path, O_RDONLY | O_CLOEXEC),
                                      .core_count = sysconf(_SC_NPROCESSORS_ONLN)};
}

void ps_spin_policy_close(struct ps_spin_policy *policy)
{
    if (policy->descriptor >= 0)
        close(policy->descriptor);
    policy->descriptor = -1;
}

/* In "0.20 0.18 0.12 3/80 11206", 3 threads are runnable at this moment. sched_yield cannot tell as
 * much: it does not see a thread that waits for another core. */
static long read_runnable_count(int descriptor)
{
    char text[128] = "";
    if (pread(descriptor, text, sizeof text - 1, 0) < 0)
        return 0;
    text[strcspn(text, "/")] = 0;
    const char *count = strrchr(text, ' ');
    return count ? strtol(count, NULL, 10) : 0;
}

bool ps_spin_policy_allows(struct ps_spin_policy *policy, double now_ms)
{
    double sample_at_ms = policy->sample_at_ms;
    if (now_ms >= sample_at_ms &&
        atomic_compare_exchange_strong(&policy->sample_at_ms, &sample_at_ms,
                                       now_ms + IDLE_SAMPLE_MS)) {
        policy->is_oversubscribed = read_runnable_count(policy->descriptor) > policy->core_count;
        if (policy->is_oversubscribed)
            policy->sample_at_ms = now_ms + BUSY_SAMPLE_MS;
    }
    return !policy->is_oversubscribed;
}
