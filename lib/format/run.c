#include "format/run.h"

#include "base/text.h"
#include "format/piece.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define PREFIX "ckpt-"
#define NAME PREFIX "%09ju"
#define BEST "best"
#define DRAFT_PREFIX ".draft-"

enum { LISTED_MAX = 40 };

const char *ps_run_checkpoint_path(struct ps_arena *arena, const char *run, uint64_t version,
                                   struct ps_error *err)
{
    const char *slash = ps_text_ends_with(run, "/") ? "" : "/";
    return ps_arena_print(arena, err, "%s%s" NAME, run, slash, (uintmax_t)version);
}

const char *ps_run_draft_path(struct ps_arena *arena, const char *run, uint64_t version,
                              struct ps_error *err)
{
    return ps_arena_print(arena, err, "%s/" DRAFT_PREFIX NAME, run, (uintmax_t)version);
}

static bool parse_name(const char *name, uint64_t *version)
{
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0 ||
        !ps_text_to_count(name + strlen(PREFIX), version))
        return false;
    char canonical[32];
    snprintf(canonical, sizeof canonical, NAME, (uintmax_t)*version);
    return strcmp(name, canonical) == 0;
}

static int compare_versions(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

int ps_run_list(struct ps_versions *versions, struct ps_arena *arena, const char *run,
                struct ps_error *err)
{
    struct ps_texts paths = {0};
    *versions = (struct ps_versions){0};
    if (ps_folder_list(&paths, arena, run, err) < 0 ||
        !(versions->items = ps_arena_allocate(arena, paths.count, sizeof *versions->items, err)))
        return -1;
    for (size_t i = 0; i < paths.count; i++)
        versions->count +=
            parse_name(ps_path_base(paths.items[i]), &versions->items[versions->count]);
    qsort(versions->items, versions->count, sizeof *versions->items, compare_versions);
    return 0;
}

/* wanted is NULL for the newest. */
static const char *find_version(struct ps_arena *arena, const char *run, const uint64_t *wanted,
                                struct ps_error *err)
{
    struct ps_versions versions;
    if (ps_run_list(&versions, arena, run, err) < 0)
        return NULL;
    for (size_t i = versions.count; i-- > 0;)
        if (!wanted || versions.items[i] == *wanted)
            return ps_run_checkpoint_path(arena, run, versions.items[i], err);
    if (!wanted || versions.count == 0) {
        ps_error_set(err, PS_ERROR_FAILED, "%s holds no checkpoint", run);
        return NULL;
    }
    ps_error_set(err, PS_ERROR_FAILED, "%s has no version %ju; it has", run, (uintmax_t)*wanted);
    for (size_t i = 0; i < versions.count; i++) {
        if (i == LISTED_MAX / 2 && versions.count > LISTED_MAX) {
            ps_error_append(err, ", ...");
            i = versions.count - LISTED_MAX / 2;
        }
        ps_error_append(err, "%s %ju", i ? "," : "", (uintmax_t)versions.items[i]);
    }
    return NULL;
}

bool ps_run_find_best(struct ps_arena *arena, const char *run, uint64_t *version)
{
    char target[32] = "";
    const char *path = ps_arena_print(arena, &(struct ps_error){0}, "%s/" BEST, run);
    return path && readlink(path, target, sizeof target - 1) > 0 && parse_name(target, version);
}

int ps_run_mark_best(const char *run, uint64_t version, struct ps_error *err)
{
    struct ps_arena arena = {0};
    uint64_t marked = 0;
    const char *checkpoint = ps_run_checkpoint_path(&arena, run, version, err),
               *path = ps_arena_print(&arena, err, "%s/" BEST, run),
               *draft = ps_arena_print(&arena, err, "%s/." BEST, run);
    int result = checkpoint && path && draft ? 0 : -1;
    if (result == 0 && ps_path_exists(checkpoint) &&
        !(ps_run_find_best(&arena, run, &marked) && marked == version)) {
        unlink(draft);
        result = symlink(ps_path_base(checkpoint), draft) < 0 || rename(draft, path) < 0
                     ? ps_fail_errno(err, "cannot make the link %s", path)
                     : ps_folder_sync(run, err);
    }
    ps_arena_free(&arena);
    return result;
}

const char *ps_run_resolve(struct ps_arena *arena, const char *name, struct ps_error *err)
{
    char *copy = ps_arena_print(arena, err, "%s", name);
    const char *manifest = ps_arena_print(arena, err, PS_MANIFEST_FILE, name);
    if (!copy || !manifest)
        return NULL;
    uint64_t version;
    if (ps_path_is_folder(name))
        return ps_path_exists(manifest) || parse_name(ps_path_base(name), &version)
                   ? copy
                   : find_version(arena, name, NULL, err);
    char *at = strrchr(copy, '@');
    bool is_best = at && strcmp(at + 1, BEST) == 0;
    if (!at || ps_path_exists(name) || (!is_best && !ps_text_to_count(at + 1, &version)))
        return copy;
    *at = '\0';
    if (is_best && !ps_run_find_best(arena, copy, &version)) {
        ps_error_set(err, PS_ERROR_FAILED, "%s has no best checkpoint; --keep-best makes one",
                     copy);
        return NULL;
    }
    return find_version(arena, copy, &version, err);
}

static int remove_drafts(struct ps_arena *arena, const char *run, struct ps_error *err)
{
    struct ps_texts paths = {0};
    if (ps_folder_list(&paths, arena, run, err) < 0)
        return -1;
    for (size_t i = 0; i < paths.count; i++)
        if (strncmp(ps_path_base(paths.items[i]), DRAFT_PREFIX PREFIX,
                    strlen(DRAFT_PREFIX PREFIX)) == 0 &&
            ps_folder_remove(paths.items[i], err) < 0)
            return -1;
    return 0;
}

int ps_run_lock(struct ps_file *lock, struct ps_arena *arena, const char *run, struct ps_error *err)
{
    *lock = PS_FILE_CLOSED;
    if (ps_folder_make(run, err) < 0 || !(lock->name = ps_arena_print(arena, err, "%s/lock", run)))
        return -1;
    lock->descriptor = open(lock->name, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock->descriptor < 0)
        return ps_fail_errno(err, "cannot write %s", lock->name);
    /* Some cluster file systems have no locks. Training there is better than not training. */
    if (flock(lock->descriptor, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return ps_fail(err, "%s is in use by another job; stop that one, or choose another --dir",
                       run);
    return remove_drafts(arena, run, err);
}

int ps_run_remove(struct ps_arena *arena, const char *run, uint64_t version, struct ps_error *err)
{
    /* It loses its name first, so that nobody finds half of it. */
    const char *path = ps_run_checkpoint_path(arena, run, version, err);
    const char *draft = ps_run_draft_path(arena, run, version, err);
    if (!path || !draft)
        return -1;
    return rename(path, draft) < 0 ? ps_fail_errno(err, "cannot remove %s", path)
                                   : ps_folder_remove(draft, err);
}

int ps_run_prune(const char *run, size_t keep_count, uint64_t trained_version, struct ps_error *err)
{
    if (keep_count == 0)
        return 0;
    struct ps_arena arena = {0};
    struct ps_versions versions;
    int result = ps_run_list(&versions, &arena, run, err);
    uint64_t best;
    bool has_best = ps_run_find_best(&arena, run, &best);
    for (size_t i = 0; result == 0 && i + keep_count < versions.count; i++)
        if ((versions.items[i] >= trained_version || versions.items[i + 1] < trained_version) &&
            !(has_best && versions.items[i] == best))
            result = ps_run_remove(&arena, run, versions.items[i], err);
    ps_arena_free(&arena);
    return result;
}

int ps_run_set_aside(const char *run, uint64_t version, struct ps_error *err)
{
    struct ps_arena arena = {0};
    const char *path = ps_run_checkpoint_path(&arena, run, version, err), *aside = NULL;
    for (unsigned n = 1; path && (n == 1 || (aside && ps_path_exists(aside))); n++)
        aside = ps_arena_print(&arena, err, "%s.damaged-%u", path, n);
    int result = !aside                    ? -1
                 : rename(path, aside) < 0 ? ps_fail_errno(err, "cannot rename %s", path)
                                           : 0;
    ps_arena_free(&arena);
    return result;
}
