#include "role/follow.h"

#include "format/run.h"
#include "os/clock.h"

#include <poll.h>
#include <string.h>

enum { LOOK_EVERY_MS = 100 };

/* A job that is resumed to end where it stood has no checkpoint that says so. */
static bool events_say_done(const char *run, struct ps_arena *arena)
{
    struct ps_error ignored;
    struct ps_file file;
    const char *path = ps_arena_print(arena, &ignored, "%s/events.jsonl", run);
    if (!path || ps_file_open(&file, path, &ignored) < 0)
        return false;
    static const char end[] = "\"outcome\": \"done\"}\n";
    char tail[sizeof end] = "";
    int64_t offset = ps_file_size(&file) - (int64_t)strlen(end);
    bool is_done = offset > 0 &&
                   ps_file_read_at(&file, tail, strlen(end), (uint64_t)offset, &ignored) == 0 &&
                   strcmp(tail, end) == 0;
    ps_file_close(&file);
    return is_done;
}

static int open_next(struct ps_follower *f, struct ps_arena *arena,
                     struct ps_checkpoint **checkpoint, struct ps_error *err)
{
    bool was_done = events_say_done(f->run, arena);
    struct ps_versions versions = {0};
    if (ps_path_exists(f->run) && ps_run_list(&versions, arena, f->run, err) < 0)
        return -1;
    for (size_t i = 0; i < versions.count && !*checkpoint; i++) {
        if (versions.items[i] < f->next_version)
            continue;
        f->next_version = versions.items[i] + 1;
        const char *path = ps_run_checkpoint_path(arena, f->run, versions.items[i], err);
        *checkpoint = path ? ps_checkpoint_open(path, err) : NULL;
        if (*checkpoint)
            f->has_ended = ps_checkpoint_manifest(*checkpoint)->is_final && i + 1 == versions.count;
        else if (path && !ps_path_exists(path))
            ps_log_say(f->log, PS_LOG_WARNING, "%s was pruned before it was scored", path);
        else
            return -1;
    }
    f->has_ended |= was_done && !*checkpoint;
    return 0;
}

int ps_follower_next(struct ps_follower *f, struct ps_checkpoint **checkpoint, struct ps_error *err)
{
    *checkpoint = NULL;
    for (double deadline_ms = ps_clock_ms() + f->wait_ms; !f->has_ended;
         poll(NULL, 0, LOOK_EVERY_MS)) {
        struct ps_arena arena = {0};
        int result = open_next(f, &arena, checkpoint, err);
        ps_arena_free(&arena);
        if (result < 0 || *checkpoint || f->has_ended)
            return result;
        if (ps_clock_ms() > deadline_ms)
            return ps_fail(err, "gave up after %g s (--wait): %s has no new checkpoint",
                           f->wait_ms / 1e3, f->run);
    }
    return 0;
}
