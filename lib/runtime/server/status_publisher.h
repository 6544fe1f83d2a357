/* Server 0's face to those who watch it: the answers to ps-ctl, status.json and the metrics. It
 * belongs to the coordinator's thread, and leaves to others all that may block. */
#pragma once

#include "coordinator/coordinator.h"
#include "runtime/role_process.h"
#include "runtime/setup/setup.h"

/* All is borrowed. */
struct ps_status_publisher_config {
    struct ps_coordinator *coordinator;
    const struct ps_setup *setup;
    struct ps_role_process *station; /* it has begun */
    /* A user wants a checkpoint of that version, or of the present one if that is lower. It may
     * be NULL. */
    void (*note_save_request)(void *context, uint64_t version);
    void *context;
};

struct ps_status_publisher;

PS_MUST_CHECK struct ps_status_publisher *
ps_status_publisher_new(struct ps_status_publisher_config config, struct ps_error *err);
void ps_status_publisher_free(struct ps_status_publisher *status_publisher);

/* Answers a PS_CONTROL, and passes any other input on to the coordinator. */
void ps_status_publisher_step(struct ps_status_publisher *status_publisher,
                              const struct ps_input *input);

/* As ps_coordinator_summarise, but it knows of a resumed job's checkpoint before the restore. */
void ps_status_publisher_summarise(struct ps_status_publisher *status_publisher,
                                   struct ps_summary *summary);

void ps_status_publisher_note(struct ps_status_publisher *status_publisher,
                              const struct ps_event *event);
void ps_status_publisher_note_end(struct ps_status_publisher *status_publisher,
                                  const struct ps_ending *ending, const struct ps_summary *summary);
