/* The commands of --on. Each runs for one event at a time, in order, beside the job and the other
 * commands. None outlives this process, nor does what it has put in the background. No call but the
 * last blocks. */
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

/* Each text is EVENT=COMMAND. All is borrowed. */
PS_MUST_CHECK struct ps_hooks *ps_hooks_new(const struct ps_texts *texts, const struct ps_log *log,
                                            struct ps_error *err);

/* The details are copied, and get the event's name. */
void ps_hooks_fire(struct ps_hooks *hooks, enum ps_hook_event event, const json_t *details);

/* Notes the commands that have ended, and starts the next. */
void ps_hooks_advance(struct ps_hooks *hooks);

/* Gives all that is left that long, and then kills it. */
void ps_hooks_free(struct ps_hooks *hooks, double wait_ms);
