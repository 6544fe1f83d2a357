/* Server 0's face to those who watch it: the answers to ps-ctl, status.json and the metrics. It
 * belongs to the coordinator's thread, and leaves to others all that may block. */
#pragma once

#include "coordinator/coordinator.h"
#include "runtime/role_process.h"
#include "runtime/setup/setup.h"

/* All is borrowed. */
struct ps_lookout_terms {
    struct ps_coordinator *coordinator;
    const struct ps_setup *setup;
    struct ps_station *station; /* it has begun */
    /* A user wants a checkpoint of that version, or of the present one if that is lower. It may
     * be NULL. */
    void (*note_save_request)(void *context, uint64_t version);
    void *context;
};

struct ps_lookout;

PS_MUST_CHECK struct ps_lookout *ps_lookout_new(struct ps_lookout_terms terms,
                                                struct ps_error *err);
void ps_lookout_free(struct ps_lookout *lookout);

/* Answers a PS_CONTROL, and passes any other input on to the coordinator. */
void ps_lookout_step(struct ps_lookout *lookout, const struct ps_input *input);

/* As ps_coordinator_summarise, but it knows of a resumed job's checkpoint before the restore. */
void ps_lookout_summarise(struct ps_lookout *lookout, struct ps_summary *summary);

void ps_lookout_note(struct ps_lookout *lookout, const struct ps_event *event);
void ps_lookout_note_end(struct ps_lookout *lookout, const struct ps_ending *ending,
                         const struct ps_summary *summary);
