/* Decides whether a waiting thread may spin. Spinning saves the time that it takes to be woken,
 * but only an otherwise idle core can afford it. Several threads may share a policy. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

struct ps_spin_policy {
    int descriptor; /* of the file that counts the machine's runnable threads, or -1 */
    long core_count;
    _Atomic double sample_at_ms;
    atomic_bool is_oversubscribed;
};

/* Where the count cannot be read, spinning is always allowed. `root` goes before /proc/loadavg; it
 * is empty except in tests. */
void ps_spin_policy_open(struct ps_spin_policy *policy, const char *root);
void ps_spin_policy_close(struct ps_spin_policy *policy);

/* False if the machine has lately had more runnable threads than cores. `now_ms` is ps_clock_ms. */
bool ps_spin_policy_allows(struct ps_spin_policy *policy, double now_ms);
