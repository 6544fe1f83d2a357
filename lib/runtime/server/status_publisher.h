/* Publishes a job's status: as answers to ps-ctl, as RUN/status.json and as Prometheus metrics. It
 * also carries out ps-ctl's save and stop. It belongs to the coordinator's thread, and writes the
 * file on another, so that a slow disk never delays a step. */
#pragma once

#include "coordinator/coordinator.h"
#include "runtime/role_process.h"
#include "runtime/setup/setup.h"

/* Everything is borrowed. */
struct ps_status_publisher_config {
    struct ps_coordinator *coordinator;
    const struct ps_setup *setup;
    struct ps_role_process *process; /* after ps_role_process_begin */
    /* A user wants a checkpoint of that version, or of the present one if that is lower. It may
     * be NULL. */
    void (*note_save_request)(void *context, uint64_t version);
    void *context;
};

struct ps_status_publisher;

PS_MUST_CHECK struct ps_status_publisher *
ps_status_publisher_new(struct ps_status_publisher_config config, struct ps_error *err);
void ps_status_publisher_free(struct ps_status_publisher *publisher);

/* Answers a PS_MSG_CONTROL, and passes any other input on to the coordinator. */
void ps_status_publisher_step(struct ps_status_publisher *publisher, const struct ps_input *input);

/* As ps_coordinator_summarise, but gives a resumed job's position even before the restore. */
void ps_status_publisher_summarise(struct ps_status_publisher *publisher,
                                   struct ps_job_summary *summary);

void ps_status_publisher_note(struct ps_status_publisher *publisher,
                              const struct ps_job_event *event);
/* Writes the final status, waits for the file, and sends the status to every watcher. */
void ps_status_publisher_note_end(struct ps_status_publisher *publisher,
                                  const struct ps_outcome *ending,
                                  const struct ps_job_summary *summary);
