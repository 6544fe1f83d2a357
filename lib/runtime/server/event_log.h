/* What the coordinator reports, as lines in events.jsonl, as scalars for TensorBoard, as words for
 * the user, and to --on. */
#pragma once

#include "base/log.h"
#include "coordinator/coordinator.h"
#include "monitor/hooks.h"
#include "monitor/tensorboard.h"
#include "runtime/setup/setup.h"

struct ps_journal {
    struct ps_file file;
    const struct ps_log *log;
    const struct ps_setup *setup;
    const struct ps_job *job;
    struct ps_hooks *hooks;
    struct ps_board board;
    struct ps_buffer line;
    uint64_t size; /* of the file's whole lines */
    bool has_run, has_failed;
    struct ps_error failure; /* of a write; no more are tried */
};

/* Whether it fails or not, the journal must be closed. */
PS_MUST_CHECK int ps_journal_open(struct ps_journal *journal, struct ps_setup *setup,
                                  const struct ps_log *log, struct ps_hooks *hooks,
                                  struct ps_error *err);
void ps_journal_close(struct ps_journal *journal);

/* summary is the job's state just after the event. */
void ps_journal_note(struct ps_journal *journal, const struct ps_event *event,
                     const struct ps_summary *summary);
void ps_journal_note_refusal(struct ps_journal *journal, const char *address, const char *cause);
void ps_journal_note_end(struct ps_journal *journal, const struct ps_ending *ending,
                         const struct ps_summary *summary);
