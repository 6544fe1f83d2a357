#include "eval/checkpoint_watcher.h"

#include "base/dictionary.h"
#include "base/json_parse.h"
#include "checkpoint/run_folder.h"
#include "monitor/json_access.h"
#include "os/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* In place of a checkpoint's identity: this version has been evaluated, or warned of. */
#define ANY_IDENTITY "any"
/* Likewise: a listing of the run folder has put this version in the queue. */
#define LISTED "listed"

struct ps_checkpoint_watcher {
    struct ps_checkpoint_watcher_config config;
    struct ps_arena arena;
    const char *events_path, *history_path;
    char data_id[24];
    bool has_write_failed; /* so the history is not written again */
    json_t *past;
    struct ps_dictionary seen; /* "VERSION IDENTITY" */

    uint64_t *queue; /* newest first */
    size_t queue_count, queue_capacity;

    off_t events_read;
    ino_t events_inode;
    bool has_polled;
    enum { RUNNING, DONE, FAILED } job;
    uint64_t final_version_min; /* by the job's last start event */
    uint64_t saved_version;     /* by its last checkpoint event */
    bool newest_is_final;
    double alive_at_ms;
};

struct text {
    char text[64];
};

static struct text identity_of(const struct ps_checkpoint *checkpoint)
{
    struct text hex;
    snprintf(hex.text, sizeof hex.text, "%016jx",
             (uintmax_t)ps_checkpoint_manifest(checkpoint)->identity);
    return hex;
}

/* Returns 1 if the pair is new, 0 if it has been seen, or -1. */
static int add_seen(struct ps_checkpoint_watcher *w, uint64_t version, const char *identity,
                    struct ps_error *err)
{
    char key[64];
    size_t count = w->seen.count;
    snprintf(key, sizeof key, "%ju %.32s", (uintmax_t)version, identity);
    if (ps_dictionary_add(&w->seen, ps_text_span(key), err) < 0)
        return -1;
    return w->seen.count > count;
}

/* Likewise, and the version counts as seen under any identity. */
static int mark_seen(struct ps_checkpoint_watcher *w, uint64_t version, const char *identity,
                     struct ps_error *err)
{
    return add_seen(w, version, ANY_IDENTITY, err) < 0 ? -1 : add_seen(w, version, identity, err);
}

/* Handles each complete line of JSON from *offset on. A missing file has no lines. */
static int read_lines(struct ps_checkpoint_watcher *w, const char *path, off_t *offset,
                      int (*handle)(struct ps_checkpoint_watcher *, json_t *, struct ps_error *),
                      struct ps_error *err)
{
    FILE *file = ps_path_is_file(path) ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    char *line = NULL;
    size_t capacity = 0;
    int result =
        fseeko(file, *offset, SEEK_SET) < 0 ? ps_fail_errno(err, "cannot read %s", path) : 0;
    while (result >= 0) {
        ssize_t size = getline(&line, &capacity, file);
        if (size <= 0 || line[size - 1] != '\n')
            break;
        *offset += size;
        /* Nearly all events are steps, which are not worth parsing. */
        json_t *object =
            strstr(line, "\"event\": \"step\"") ? NULL : ps_json_parse(ps_text_span(line), 0, NULL);
        result = object ? handle(w, object, err) : 0;
        json_decref(object);
    }
    free(line);
    fclose(file);
    return result < 0 ? -1 : 0;
}

static int take_history_line(struct ps_checkpoint_watcher *w, json_t *line, struct ps_error *err)
{
    json_t *metrics = json_object_get(line, "score");
    if (!ps_json_has(line, "data", w->data_id))
        return 0;
    if (json_is_object(metrics))
        json_array_append(w->past, metrics);
    return mark_seen(w, ps_json_get_u64(line, "version"), ps_json_get_text(line, "identity"), err);
}

struct ps_checkpoint_watcher *ps_checkpoint_watcher_new(struct ps_checkpoint_watcher_config config,
                                                        struct ps_error *err)
{
    struct ps_checkpoint_watcher *w = ps_allocate(1, sizeof *w, err);
    if (!w)
        return NULL;
    *w = (struct ps_checkpoint_watcher){config, .past = json_array(), .alive_at_ms = ps_clock_ms()};
    snprintf(w->data_id, sizeof w->data_id, "%016jx", (uintmax_t)config.data_id);
    w->events_path = ps_arena_print(&w->arena, err, "%s/events.jsonl", config.run);
    w->history_path = config.history
                          ? config.history
                          : ps_arena_print(&w->arena, err, "%s/scores.jsonl", config.run);
    if (!w->events_path || !w->history_path ||
        read_lines(w, w->history_path, &(off_t){0}, take_history_line, err) < 0) {
        ps_checkpoint_watcher_free(w);
        return NULL;
    }
    if (json_array_size(w->past) > 0)
        ps_log_printf(config.log, PS_LOG_NOTE, "%s has the results of %zu checkpoints already",
                      w->history_path, json_array_size(w->past));
    return w;
}

void ps_checkpoint_watcher_free(struct ps_checkpoint_watcher *w)
{
    if (!w)
        return;
    json_decref(w->past);
    ps_dictionary_free(&w->seen);
    ps_arena_free(&w->arena);
    free(w->queue);
    free(w);
}

json_t *ps_checkpoint_watcher_history(const struct ps_checkpoint_watcher *w)
{
    return w->past;
}

/* A crash may have left half a line, which the next must not continue. */
static int append_line(const char *path, json_t *object, struct ps_error *err)
{
    struct ps_file file = {open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666), path};
    if (file.descriptor < 0)
        return ps_fail_errno(err, "cannot write %s", path);
    int64_t size = ps_file_size(&file);
    char last = '\n';
    int result = size > 0 ? ps_file_read_at(&file, &last, 1, (uint64_t)size - 1, err) : 0;
    struct ps_buffer line = {0};
    if (last != '\n')
        ps_put_u8(&line, '\n');
    ps_json_put_line(&line, json_incref(object));
    if (result == 0)
        result = ps_file_flush_buffer(&file, &line, 0, err);
    ps_buffer_free(&line);
    ps_file_close(&file);
    return result;
}

/* metrics is NULL for a version that was pruned. */
static void append_history(struct ps_checkpoint_watcher *w, uint64_t version, const char *identity,
                           const json_t *metrics)
{
    struct ps_error err;
    if (w->has_write_failed)
        return;
    json_t *line =
        json_pack("{s:s, s:o, s:s, s:o}", "data", w->data_id, "version", ps_json_count(version),
                  "identity", identity, "score", metrics ? json_deep_copy(metrics) : json_null());
    w->has_write_failed = append_line(w->history_path, line, &err) < 0;
    json_decref(line);
    if (w->has_write_failed)
        ps_log_printf(
            w->config.log, PS_LOG_WARNING,
            "%s, so a restart will evaluate everything again; give --remember another file",
            err.text);
}

void ps_checkpoint_watcher_remember(struct ps_checkpoint_watcher *w,
                                    const struct ps_checkpoint *checkpoint, const json_t *metrics)
{
    append_history(w, ps_checkpoint_manifest(checkpoint)->version, identity_of(checkpoint).text,
                   metrics);
}

static int enqueue(struct ps_checkpoint_watcher *w, uint64_t version, struct ps_error *err)
{
    if (ps_grow(&w->queue, &w->queue_capacity, w->queue_count + 1, sizeof version, err) < 0)
        return -1;
    w->queue[w->queue_count++] = version;
    return 0;
}

/* A damaged checkpoint's version is saved again, so every checkpoint event is queued. */
static int handle_event(struct ps_checkpoint_watcher *w, json_t *event, struct ps_error *err)
{
    if (ps_json_has(event, "event", "start")) {
        w->job = RUNNING;
        /* A resumed stream has no known length, and goes past its last final checkpoint. */
        uint64_t version_count = ps_json_get_u64(event, "versions");
        w->final_version_min = version_count ? version_count : w->saved_version + 1;
        w->newest_is_final = false;
    }
    if (ps_json_has(event, "event", "end")) {
        /* A job that failed before the first poll, or that timed out, may be restarted. */
        bool may_restart =
            !w->has_polled || ps_json_get_u64(event, "status") == PS_EXIT_UNAVAILABLE;
        w->job = ps_json_has(event, "outcome", "done") ? DONE : RUNNING;
        if (ps_json_has(event, "outcome", "failed") && !may_restart)
            w->job = FAILED;
    }
    if (!ps_json_has(event, "event", "checkpoint"))
        return 0;
    w->saved_version = ps_json_get_u64(event, "version");
    return enqueue(w, w->saved_version, err);
}

static int read_events(struct ps_checkpoint_watcher *w, struct ps_error *err)
{
    struct stat status;
    if (stat(w->events_path, &status) < 0)
        return 0;
    if (status.st_ino != w->events_inode || status.st_size < w->events_read)
        w->events_read = 0;
    w->events_inode = status.st_ino;
    off_t before = w->events_read;
    int result = read_lines(w, w->events_path, &w->events_read, handle_event, err);
    if (w->events_read > before)
        w->alive_at_ms = ps_clock_ms();
    return result;
}

static int newest_first(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left < right) - (left > right);
}

/* The events are read after the listing, so that they name whatever was pruned before it. */
static int poll_run(struct ps_checkpoint_watcher *w, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_versions versions = {0};
    int result = ps_path_exists(w->config.run)
                     ? ps_run_folder_list(&versions, &arena, w->config.run, err)
                     : 0;
    for (size_t i = 0; result == 0 && i < versions.count; i++) {
        result = add_seen(w, versions.items[i], LISTED, err);
        if (result > 0)
            result = enqueue(w, versions.items[i], err);
    }
    ps_arena_free(&arena);
    if (result < 0 || read_events(w, err) < 0)
        return -1;
    w->has_polled = true;
    if (w->queue_count > 1)
        qsort(w->queue, w->queue_count, sizeof *w->queue, newest_first);
    return 0;
}

/* Gives NULL for a checkpoint that was evaluated already, or pruned. */
static int open_version(struct ps_checkpoint_watcher *w, uint64_t version, const char *path,
                        struct ps_checkpoint **checkpoint, struct ps_error *err)
{
    *checkpoint = ps_checkpoint_open(path, err);
    if (!*checkpoint) {
        if (ps_path_exists(path))
            return -1;
        int is_new = add_seen(w, version, ANY_IDENTITY, err);
        if (is_new <= 0)
            return is_new;
        ps_log_printf(w->config.log, PS_LOG_WARNING, "%s was pruned before it was evaluated", path);
        append_history(w, version, ANY_IDENTITY, NULL);
        return 0;
    }
    w->newest_is_final =
        ps_checkpoint_manifest(*checkpoint)->is_final && version >= w->final_version_min;
    w->alive_at_ms = ps_clock_ms();
    int is_new = mark_seen(w, version, identity_of(*checkpoint).text, err);
    if (is_new > 0)
        return 0;
    ps_checkpoint_close(*checkpoint);
    *checkpoint = NULL;
    return is_new;
}

enum ps_eval_candidate_event ps_checkpoint_watcher_next(struct ps_checkpoint_watcher *w,
                                                        struct ps_checkpoint **checkpoint,
                                                        struct ps_error *err)
{
    bool must_poll = w->queue_count == 0;
    int result = must_poll ? poll_run(w, err) : 0;
    for (*checkpoint = NULL; result == 0 && !*checkpoint && w->queue_count > 0;) {
        struct ps_arena arena = {0};
        uint64_t version = w->queue[--w->queue_count];
        const char *path = ps_run_folder_checkpoint_path(&arena, w->config.run, version, err);
        result = path ? open_version(w, version, path, checkpoint, err) : -1;
        ps_arena_free(&arena);
    }
    if (result < 0 || *checkpoint)
        return result < 0 ? PS_EVAL_CANDIDATE_FAILED : PS_EVAL_CANDIDATE_GIVEN;
    if (w->job == DONE || w->newest_is_final)
        return PS_EVAL_CANDIDATE_NO_MORE;
    if (w->job == FAILED)
        ps_error_set(err, PS_ERROR_FAILED, "the job in %s has failed", w->config.run);
    else if (must_poll && ps_clock_ms() - w->alive_at_ms > w->config.wait_ms)
        ps_error_set_timeout(err, w->config.wait_ms, "the job in %s shows no activity",
                             w->config.run);
    else
        return PS_EVAL_CANDIDATE_NOT_YET;
    return PS_EVAL_CANDIDATE_FAILED;
}
