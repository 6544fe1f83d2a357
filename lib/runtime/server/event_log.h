/* Records the coordinator's events: as lines in RUN/events.jsonl, as TensorBoard scalars and as log
 * messages, and passes them to the --on hooks. It belongs to the coordinator's thread. */
#pragma once

#include "base/log.h"
#include "coordinator/coordinator.h"
#include "monitor/tensorboard.h"
#include "runtime/server/hooks.h"
#include "runtime/setup/setup.h"

struct ps_event_log {
    struct ps_file file;
    const struct ps_log *log;
    const struct ps_setup *setup;
    const struct ps_job *job;
    struct ps_hooks *hooks;
    struct ps_tensorboard tensorboard;
    struct ps_buffer line;
    uint64_t size; /* of the file's complete lines */
    bool has_run, has_failed;
    struct ps_error failure; /* of a write; no more are tried */
};

/* Writes the start event. Close the event log even if this fails. The arguments are borrowed. */
PS_MUST_CHECK int ps_event_log_open(struct ps_event_log *event_log, struct ps_setup *setup,
                                    const struct ps_log *log, struct ps_hooks *hooks,
                                    struct ps_error *err);
void ps_event_log_close(struct ps_event_log *event_log);

/* summary is the job's state just after the event. */
void ps_event_log_note(struct ps_event_log *event_log, const struct ps_job_event *event,
                       const struct ps_job_summary *summary);
void ps_event_log_note_refusal(struct ps_event_log *event_log, const char *address,
                               const char *cause);
void ps_event_log_note_end(struct ps_event_log *event_log, const struct ps_outcome *ending,
                           const struct ps_job_summary *summary);
