#include "runtime/server/event_log.h"

#include "checkpoint/run_folder.h"
#include "monitor/past_events.h"
#include "monitor/training_history.h"
#include "os/clock.h"
#include "runtime/json_encode.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NO_HOOK PS_HOOK_EVENT_COUNT

static void call_hooks(const struct ps_event_log *l, enum ps_hook_event event, json_t *line)
{
    struct ps_arena arena = {0};
    uint64_t version = (uint64_t)json_integer_value(json_object_get(line, "version"));
    struct ps_error ignored;
    const char *run = ps_run_folder_current_path(&l->setup->dir, &arena, &ignored);
    const char *path = NULL;
    if (run && event == PS_ON_CHECKPOINT)
        path = ps_run_folder_checkpoint_path(&arena, run, version, &ignored);
    if (run)
        json_object_set_new(line, "dir", ps_json_text(run));
    if (path)
        json_object_set_new(line, "checkpoint", ps_json_text(path));
    ps_hooks_fire(l->hooks, event, line);
    ps_arena_free(&arena);
}

static void append_line(struct ps_event_log *l, json_t *object)
{
    if (l->has_failed)
        return;
    ps_json_put_line(&l->line, json_incref(object));
    size_t size = l->line.size;
    l->has_failed = ps_file_flush_buffer(&l->file, &l->line, 0, &l->failure) < 0;
    if (!l->has_failed)
        l->size += size;
    else if (ftruncate(l->file.descriptor, (off_t)l->size) < 0)
        ps_error_append(&l->failure, "; its last line may be cut");
}

static void warn_of_tensorboard(const struct ps_event_log *l, const struct ps_error *err)
{
    ps_log_printf(l->log, PS_LOG_WARNING, "%s; the job goes on without TensorBoard's file",
                  err->text);
}

/* Releases the details. Hooks run last, so that a command finds its event in the file. */
static void write_line(struct ps_event_log *l, const char *name, enum ps_hook_event hook,
                       json_t *details)
{
    json_t *object =
        json_pack("{s:f, s:s}", "time", round(ps_clock_wall_ms()) / 1e3, "event", name);
    json_object_update_new(object, details);
    append_line(l, object);
    struct ps_error err;
    if (!l->has_failed && ps_tensorboard_add_event(&l->tensorboard, object, &err) < 0)
        warn_of_tensorboard(l, &err);
    if (hook != NO_HOOK)
        call_hooks(l, hook, object);
    json_decref(object);
}

/* A crash may have left half a line. */
static int drop_partial_line(struct ps_event_log *l, struct ps_error *err)
{
    int64_t size = ps_file_size(&l->file);
    for (l->size = (uint64_t)PS_MAX(size, 0); l->size > 0; l->size--) {
        char last;
        if (ps_file_read_at(&l->file, &last, 1, l->size - 1, err) < 0)
            return -1;
        if (last == '\n')
            break;
    }
    if ((int64_t)l->size < size && ftruncate(l->file.descriptor, (off_t)l->size) < 0)
        return ps_fail_errno(err, "cannot write %s", l->file.name);
    return 0;
}

/* Only a folder that was asked for is worth failing the job. */
static int open_tensorboard(struct ps_event_log *l, struct ps_arena *arena, struct ps_error *err)
{
    const char *folder = l->job->options.tensorboard;
    if (folder && strcmp(folder, "none") == 0)
        return 0;
    if (folder && (ps_folder_make(folder, err) < 0 ||
                   ps_tensorboard_open(&l->tensorboard, arena, ps_dirfd_path_of(folder), err) < 0))
        return ps_fail_prefix(err, "--tensorboard");
    if (!folder && ps_tensorboard_open(&l->tensorboard, arena, l->setup->dir.folder, err) < 0)
        warn_of_tensorboard(l, err);
    return 0;
}

/* For the rows and columns of confusion matrices. */
static json_t *list_class_names(const struct ps_schema *schema)
{
    json_t *labels = json_object();
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct ps_field *field = &schema->fields[i];
        if (!field->class_names || field->class_count > PS_CONFUSION_CLASSES_MAX)
            continue;
        json_t *key = ps_json_text(field->name);
        json_object_set_new(labels, json_string_value(key), ps_json_class_names(field));
        json_decref(key);
    }
    return labels;
}

int ps_event_log_open(struct ps_event_log *l, struct ps_setup *setup, const struct ps_log *log,
                      struct ps_hooks *hooks, struct ps_error *err)
{
    struct ps_job *job = &setup->job;
    *l = (struct ps_event_log){.file = PS_FILE_CLOSED,
                               .log = log,
                               .setup = setup,
                               .job = job,
                               .hooks = hooks,
                               .tensorboard.file = PS_FILE_CLOSED};
    struct ps_dirfd_path events =
        ps_dirfd_path_join(setup->dir.folder, &job->arena, err, PS_EVENTS_FILE);
    if (ps_dirfd_path_open(&l->file, events, O_RDWR | O_CREAT | O_APPEND, err) < 0 ||
        drop_partial_line(l, err) < 0 || open_tensorboard(l, &job->arena, err) < 0)
        return -1;
    uint64_t length = ps_setup_step_count(setup);
    write_line(l, "start", PS_ON_START,
               json_pack("{s:i, s:s, s:o, s:o, s:o}", "format", PS_EVENTS_FORMAT, "pskit",
                         PS_VERSION, "versions", length ? ps_json_count(length) : json_null(),
                         "options", ps_json_settings(&job->settings), "class_names",
                         list_class_names(&job->schema)));
    *err = l->failure;
    return l->has_failed ? -1 : 0;
}

void ps_event_log_close(struct ps_event_log *l)
{
    ps_file_close(&l->file);
    ps_tensorboard_close(&l->tensorboard);
    ps_buffer_free(&l->line);
}

static uint64_t epoch_of(const struct ps_event_log *l, uint64_t version)
{
    return ps_divide_up(version, l->job->step_plan.epoch_versions);
}

static void log_event(struct ps_event_log *l, const struct ps_job_event *e,
                      const struct ps_job_summary *summary)
{
    uintmax_t version = e->version;
    if (e->kind == PS_EVENT_STEP) {
        char detail[64];
        snprintf(detail, sizeof detail, "epoch %ju, loss %.3f", (uintmax_t)epoch_of(l, version),
                 summary->position.loss_average);
        l->log->progress(l->log->context, version, ps_setup_step_count(l->setup),
                         summary->records_per_second, detail);
    } else if (e->kind == PS_EVENT_EVALUATION) {
        struct ps_unknown_keys_text unknown = ps_unknown_keys_to_text(&e->metrics->unknown_keys);
        ps_log_printf(l->log, PS_LOG_NOTE, "step %ju: %s on %ju validation records (%s)%s%s",
                      version, ps_metrics_to_text(e->metrics, false).text,
                      (uintmax_t)e->metrics->record_count, e->who, *unknown.text ? "; " : "",
                      unknown.text);
    } else if (e->kind == PS_EVENT_RUNNING && (l->has_run || version > 0)) {
        ps_log_printf(l->log, PS_LOG_NOTE, "%s step %ju",
                      l->has_run ? "going back to" : "resuming from", version);
    } else if (e->kind == PS_EVENT_PLATEAU) {
        ps_log_printf(l->log, PS_LOG_NOTE,
                      "step %ju: %s is on a plateau; the learning rate falls to %g", version,
                      ps_job_options_monitor(&l->job->options),
                      ps_training_state_rate(&summary->position, l->job, version));
    } else if (e->kind == PS_EVENT_EARLY_STOP) {
        ps_log_printf(l->log, PS_LOG_NOTE,
                      "step %ju: %s has not improved in %ju evaluations; stopping early", version,
                      ps_job_options_monitor(&l->job->options),
                      (uintmax_t)summary->position.early_stopping.stale_count);
    } else if (e->kind == PS_EVENT_FAULT) {
        ps_log_printf(l->log, PS_LOG_WARNING, "%s: %s", e->who, e->text);
    } else if (e->kind == PS_EVENT_SKIP) {
        ps_log_printf(l->log, PS_LOG_WARNING,
                      "skipping a batch, whose records events.jsonl lists: %s", e->text);
    } else if (e->kind == PS_EVENT_WARNING) {
        ps_log_printf(l->log, PS_LOG_WARNING, "%s", e->text);
    }
    l->has_run |= e->kind == PS_EVENT_RUNNING;
}

static json_t *list_records(const struct ps_event_log *l, uint64_t batch)
{
    size_t count;
    uint64_t *records = ps_setup_list_records(l->setup, batch, &count);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, ps_json_count(records[i]));
    free(records);
    return list;
}

static enum ps_hook_event hook_of(const struct ps_job_event *e)
{
    if (e->kind == PS_EVENT_EPOCH)
        return PS_ON_EPOCH;
    if (e->kind == PS_EVENT_CHECKPOINT)
        return PS_ON_CHECKPOINT;
    if (e->kind == PS_EVENT_EVALUATION)
        return PS_ON_EVALUATION;
    return e->is_worker_lost ? PS_ON_WORKER_LOSS : NO_HOOK;
}

void ps_event_log_note(struct ps_event_log *l, const struct ps_job_event *e,
                       const struct ps_job_summary *summary)
{
    static const char *const names[] = {
        [PS_EVENT_RUNNING] = "running",  [PS_EVENT_JOIN] = "join",
        [PS_EVENT_STEP] = "step",        [PS_EVENT_EPOCH] = "epoch",
        [PS_EVENT_EVALUATION] = "score", [PS_EVENT_CHECKPOINT] = "checkpoint",
        [PS_EVENT_FAULT] = "fault",      [PS_EVENT_RETRY] = "fault",
        [PS_EVENT_WARNING] = "warning",  [PS_EVENT_SKIP] = "skip",
        [PS_EVENT_RETIRE] = "retire",    [PS_EVENT_BEST] = "best",
        [PS_EVENT_PLATEAU] = "plateau",  [PS_EVENT_EARLY_STOP] = "early-stop",
    };
    json_t *details = e->metrics ? ps_json_metrics(e->version, e->metrics)
                                 : json_pack("{s:o}", "version", ps_json_count(e->version));
    if (e->kind == PS_EVENT_STEP || e->kind == PS_EVENT_EPOCH)
        json_object_set_new(details, "epoch", ps_json_count(epoch_of(l, e->version)));
    if (e->kind == PS_EVENT_STEP || e->kind == PS_EVENT_PLATEAU) {
        /* A step gives the learning rate that it used, and a plateau the next one. */
        uint64_t version = e->kind == PS_EVENT_STEP ? e->version - 1 : e->version;
        double lr = ps_training_state_rate(&summary->position, l->job, version);
        json_object_set_new(details, "lr", ps_json_float(lr));
    }
    if (e->kind == PS_EVENT_BEST)
        json_object_set_new(details, "value",
                            ps_json_float(summary->position.early_stopping.best.value));
    if (e->staleness)
        json_object_set_new(details, "staleness", ps_json_count(*e->staleness));
    if (e->batch)
        json_object_set_new(details, "record_numbers", list_records(l, *e->batch));
    if (e->who)
        json_object_set_new(details, "who", ps_json_text(e->who));
    if (e->text)
        json_object_set_new(details, "text", ps_json_text(e->text));
    write_line(l, names[e->kind], hook_of(e), details);
    log_event(l, e, summary);
}

void ps_event_log_note_refusal(struct ps_event_log *l, const char *address, const char *cause)
{
    write_line(l, "refusal", NO_HOOK,
               json_pack("{s:o, s:o}", "who", ps_json_text(address), "text", ps_json_text(cause)));
}

void ps_event_log_note_end(struct ps_event_log *l, const struct ps_outcome *ending,
                           const struct ps_job_summary *summary)
{
    json_t *details = ps_json_summary(summary);
    const char *outcome = ps_json_outcome(ending, summary);
    json_object_set_new(details, "outcome", json_string(outcome));
    if (ending->kind == PS_ROLE_FAILED) {
        json_object_set_new(details, "text", ps_json_text(ending->error.text));
        json_object_set_new(details, "status", json_integer(ps_exit_status(&ending->error)));
    }
    write_line(l, "end", PS_ON_END, details);
}
