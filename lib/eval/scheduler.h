/* Deals the tasks of some entrants out to workers, as a state machine with no I/O.
 *
 * A task is a run of whole batches, so no result depends on who computes it. Loading an entrant
 * costs a worker time, so it keeps to its own while that has tasks, then takes one that nobody has
 * begun, and only then helps another. pskit-protocol(7) has the messages. */
#pragma once

#include "base/log.h"
#include "eval/request.h"
#include "proto/port.h"

/* All is borrowed. */
struct ps_dealer_terms {
    struct ps_port port;
    const struct ps_log *log;
    const struct ps_brief *brief;
    struct ps_span welcome;
    uint64_t record_count; /* to score */
    double lease_ms, task_timeout_ms;
};

struct ps_dealer_view {
    size_t entrant_count; /* that were added and not yet taken */
    size_t worker_count;
    uint64_t done_count;            /* of records, over all entrants */
    const struct ps_error *failure; /* or NULL */
};

struct ps_dealer;

PS_MUST_CHECK struct ps_dealer *ps_dealer_new(struct ps_dealer_terms terms, struct ps_error *err);
void ps_dealer_free(struct ps_dealer *dealer);

/* The assignment is what a worker is sent before its first task of the entrant, and is copied. */
PS_MUST_CHECK int ps_dealer_add(struct ps_dealer *dealer, struct ps_span assignment,
                                size_t checkpoint_count, uint64_t task_records,
                                struct ps_error *err);

void ps_dealer_step(struct ps_dealer *dealer, const struct ps_input *input);

/* Each hands over the next, in order, if that is there. An entrant's rows come before its metrics.
 */
bool ps_dealer_take_rows(struct ps_dealer *dealer, struct ps_buffer *rows);
bool ps_dealer_take_metrics(struct ps_dealer *dealer, struct ps_yield *yield);

/* Lets the workers go, and any who come later. failure is NULL if all is done. */
void ps_dealer_end(struct ps_dealer *dealer, const struct ps_error *failure);

struct ps_dealer_view ps_dealer_view(const struct ps_dealer *dealer);
