/* Numbered tasks, each open, leased or done. Every call takes constant time.
 *
 * It holds the tasks from the first that is not done up to `end`; all below are done. */
#pragma once

#include "base/error.h"

#include <sys/queue.h>

/* What has gone wrong with a task. Starts zeroed. */
struct ps_setbacks {
    double first_at_ms;
    unsigned failure_count, death_count, cut_off_count, hang_count;
    unsigned failer_count;
    uint64_t failers[3]; /* the numbers of the members that failed at it */
};

struct ps_ledger_entry {
    TAILQ_ENTRY(ps_ledger_entry) link;
    uint64_t task;
    bool is_done, was_leased;
    unsigned holder_count;
    double leased_at_ms;
    struct ps_setbacks setbacks;
};

TAILQ_HEAD(ps_ledger_list, ps_ledger_entry);

/* It must not move. */
struct ps_ledger {
    struct ps_ledger_entry *entries; /* a ring */
    size_t capacity;
    uint64_t first, end;
    struct ps_ledger_list open, leased; /* the longest there first */
};

PS_MUST_CHECK int ps_ledger_open(struct ps_ledger *ledger, size_t capacity, struct ps_error *err);
void ps_ledger_close(struct ps_ledger *ledger);

/* Forgets all, and goes on from that task. */
void ps_ledger_reset(struct ps_ledger *ledger, uint64_t first);

/* Opens the tasks below end, as far as there is room. */
void ps_ledger_extend(struct ps_ledger *ledger, uint64_t end);

/* Takes back the tasks at the end that nobody ever held. */
void ps_ledger_trim(struct ps_ledger *ledger);

/* NULL if the task is done or not yet opened. */
struct ps_ledger_entry *ps_ledger_find(const struct ps_ledger *ledger, uint64_t task);

/* Adds a holder to a task that is open, or is taken over from a straggler. */
void ps_ledger_lease(struct ps_ledger *ledger, struct ps_ledger_entry *entry, double now_ms);

/* A holder lets go. With the last, the task is open again, ahead of the others. */
void ps_ledger_release(struct ps_ledger *ledger, struct ps_ledger_entry *entry);

void ps_ledger_finish(struct ps_ledger *ledger, struct ps_ledger_entry *entry);
