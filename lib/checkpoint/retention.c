#include "checkpoint/retention.h"

#include "base/text.h"
#include "checkpoint/checkpoint.h"
#include "optim/early_stopping_state.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* Of PS_BEST_FILE, which names the best checkpoint as the link does, for copies that drop links. */

enum { NAME_SIZE_MAX = 32 };

/* Both give 0 unless the entry names a checkpoint. */
static uint64_t read_best_link(struct ps_dirfd_path run, struct ps_arena *arena)
{
    char name[NAME_SIZE_MAX] = "";
    uint64_t version;
    struct ps_dirfd_path link = ps_dirfd_path_join(run, arena, &(struct ps_error){0}, PS_BEST);
    bool is_read = link.path && readlinkat(link.base, link.path, name, sizeof name - 1) > 0;
    return is_read && ps_run_folder_parse_name(name, &version) ? version : 0;
}

static uint64_t read_best_file(struct ps_dirfd_path run, struct ps_arena *arena)
{
    struct ps_error ignored;
    struct ps_span line;
    uint64_t version;
    if (ps_dirfd_path_read(&line, arena, ps_dirfd_path_join(run, arena, &ignored, PS_BEST_FILE),
                           NAME_SIZE_MAX, &ignored) < 0)
        return 0;
    return ps_run_folder_parse_name(ps_text_trim((char *)line.data), &version) ? version : 0;
}

/* The link is for people and their scripts, so a file system without links is no fault. */
static int link_best(struct ps_dirfd_path run, const char *name, struct ps_arena *arena,
                     struct ps_error *err)
{
    struct ps_dirfd_path link = ps_dirfd_path_join(run, arena, err, PS_BEST),
                         temporary = ps_dirfd_path_join(run, arena, err, "." PS_BEST);
    if (!link.path || !temporary.path)
        return -1;
    /* A copy that follows links has made a folder of it. */
    if (ps_dirfd_path_is_folder(link) && read_best_link(run, arena) == 0 &&
        ps_run_folder_set_aside(run, PS_BEST, "old", err) < 0)
        return -1;
    ps_dirfd_path_unlink(temporary);
    if (symlinkat(name, temporary.base, temporary.path) == 0 &&
        ps_dirfd_path_rename(temporary, link) == 0)
        return ps_dirfd_path_sync(run, err);
    bool lacks_links = errno == EPERM || errno == ENOTSUP || errno == ENOSYS;
    return lacks_links ? 0 : ps_fail_errno(err, "cannot make the link %s", link.name);
}

int ps_run_folder_mark_best(struct ps_dirfd_path run, uint64_t version, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_dirfd_path checkpoint = ps_run_folder_checkpoint(run, version, &arena, err);
    int result = checkpoint.path ? 0 : -1;
    if (ps_dirfd_path_exists(checkpoint)) {
        const char *name = ps_path_base(checkpoint.path);
        char line[NAME_SIZE_MAX];
        snprintf(line, sizeof line, "%s\n", name);
        if (read_best_file(run, &arena) != version)
            result = ps_dirfd_path_replace(run, PS_BEST_FILE, ps_text_span(line), PS_SYNCED, err);
        if (result == 0 && read_best_link(run, &arena) != version)
            result = link_best(run, name, &arena, err);
    }
    ps_arena_free(&arena);
    return result;
}

/* The best step according to the newest manifest that names one. */
static int read_best_of_manifests(uint64_t *best, struct ps_dirfd_path run,
                                  struct ps_versions versions, struct ps_arena *arena,
                                  struct ps_error *err)
{
    bool has_scores = true;
    *best = 0;
    for (size_t i = versions.count; i-- > 0 && has_scores && *best == 0;) {
        struct ps_dirfd_path location =
            ps_run_folder_checkpoint(run, versions.items[i], arena, err);
        struct ps_checkpoint *checkpoint = ps_checkpoint_open_at(location, err);
        if (!checkpoint && location.path &&
            (err->kind == PS_ERROR_DAMAGED || !ps_dirfd_path_exists(location)))
            continue;
        if (!checkpoint)
            return -1;
        struct ps_early_stopping state;
        ps_early_stopping_decode(&state, ps_checkpoint_manifest(checkpoint)->early_stopping);
        has_scores = state.evaluated_version > 0;
        *best = state.best.version;
        ps_checkpoint_close(checkpoint);
    }
    return 0;
}

/* The link, the file and the manifests may each be missing or behind: a copy drops the link, a
 * crash comes between a save and the file, and a step may be evaluated after it was saved. The best
 * step only moves forward, so the highest wins. */
int ps_run_folder_find_best(uint64_t *best, struct ps_dirfd_path run, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_versions versions;
    uint64_t linked = read_best_link(run, &arena), noted = read_best_file(run, &arena), saved = 0;
    int result = ps_run_folder_list_at(&versions, &arena, run, err);
    if (result == 0)
        result = read_best_of_manifests(&saved, run, versions, &arena, err);
    *best = 0;
    for (size_t i = 0; result == 0 && i < versions.count; i++) {
        uint64_t version = versions.items[i];
        if (version == linked || version == noted || version == saved)
            *best = version;
    }
    ps_arena_free(&arena);
    return result;
}

static struct ps_dirfd_path interim_file(struct ps_dirfd_path run, uint64_t version,
                                         struct ps_arena *arena, struct ps_error *err)
{
    return ps_dirfd_path_join(ps_run_folder_checkpoint(run, version, arena, err), arena, err,
                              PS_INTERIM_FILE);
}

int ps_run_folder_make_regular(struct ps_dirfd_path run, uint64_t version, struct ps_error *err)
{
    struct ps_arena arena = {0};
    int result = 0;
    if (ps_dirfd_path_unlink(interim_file(run, version, &arena, err)) < 0 && errno != ENOENT)
        result = ps_fail_errno(err, "cannot keep the checkpoint of step %ju in %s",
                               (uintmax_t)version, run.name);
    ps_arena_free(&arena);
    return result;
}

int ps_run_folder_prune(struct ps_dirfd_path run, size_t keep_count, uint64_t trained_version,
                        struct ps_error *err)
{
    if (keep_count == 0)
        return 0;
    struct ps_arena arena = {0};
    struct ps_versions versions;
    uint64_t best = 0;
    int result = ps_run_folder_list_at(&versions, &arena, run, err);
    if (result == 0)
        result = ps_run_folder_find_best(&best, run, err);
    size_t regular_count = 0;
    for (size_t i = versions.count; result == 0 && i-- > 0;) {
        uint64_t version = versions.items[i];
        struct ps_dirfd_path interim = interim_file(run, version, &arena, err);
        bool is_regular = !ps_dirfd_path_exists(interim);
        if (is_regular)
            regular_count++;
        bool stays = i + 1 == versions.count || version == best ||
                     (is_regular && regular_count <= keep_count) ||
                     (version < trained_version && versions.items[i + 1] >= trained_version);
        if (!interim.path)
            result = -1;
        else if (!stays)
            result = ps_run_folder_remove(run, version, err);
    }
    ps_arena_free(&arena);
    return result;
}
