/* Runs the user's --on commands for the job's events.
 *
 * Each command handles one event at a time, in order, alongside the job and the other commands. No
 * command outlives this process, nor does anything that it starts in the background. The hooks
 * belong to one thread, and only ps_hooks_free blocks. */
#pragma once

#include "base/log.h"
#include "base/option.h"
#include "runtime/json_encode.h"

#define PS_HOOK_EVENTS "start, epoch, checkpoint, evaluation, worker-loss or end"

enum ps_hook_event {
    PS_ON_START,
    PS_ON_EPOCH,
    PS_ON_CHECKPOINT,
    PS_ON_EVALUATION,
    PS_ON_WORKER_LOSS,
    PS_ON_END,
    PS_HOOK_EVENT_COUNT,
};

struct ps_hooks;

/* Each text is EVENT=COMMAND. The arguments are borrowed. */
PS_MUST_CHECK struct ps_hooks *ps_hooks_new(const struct ps_texts *texts, const struct ps_log *log,
                                            struct ps_error *err);

/* Sets the details' "event", and queues them for the event's commands, which read them as JSON on
 * standard input. */
void ps_hooks_fire(struct ps_hooks *hooks, enum ps_hook_event event, json_t *details);

/* Reaps the commands that have ended, and starts them again for their next events. */
void ps_hooks_advance(struct ps_hooks *hooks);

/* Waits up to wait_ms for the remaining commands, and then kills them. */
void ps_hooks_free(struct ps_hooks *hooks, double wait_ms);
