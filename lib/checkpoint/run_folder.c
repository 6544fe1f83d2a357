#include "checkpoint/run_folder.h"

#include "base/text.h"
#include "checkpoint/format.h"
#include "checkpoint/retention.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#define PREFIX PS_CHECKPOINT_PREFIX
#define NAME PREFIX "%09ju"
#define LOCK_FILE "lock"
#define TEMPORARY_PREFIX ".draft-"

enum { LISTED_MAX = 40 };

struct ps_dirfd_path ps_run_folder_checkpoint(struct ps_dirfd_path run, uint64_t version,
                                              struct ps_arena *arena, struct ps_error *err)
{
    return ps_dirfd_path_join(run, arena, err, NAME, (uintmax_t)version);
}

const char *ps_run_folder_checkpoint_path(struct ps_arena *arena, const char *run, uint64_t version,
                                          struct ps_error *err)
{
    return ps_run_folder_checkpoint(ps_dirfd_path_of(run), version, arena, err).path;
}

struct ps_dirfd_path ps_run_folder_temporary(struct ps_dirfd_path run, uint64_t version,
                                             struct ps_arena *arena, struct ps_error *err)
{
    return ps_dirfd_path_join(run, arena, err, TEMPORARY_PREFIX NAME, (uintmax_t)version);
}

bool ps_run_folder_parse_name(const char *name, uint64_t *version)
{
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0 ||
        !ps_text_to_u64(name + strlen(PREFIX), version))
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

int ps_run_folder_list_at(struct ps_versions *versions, struct ps_arena *arena,
                          struct ps_dirfd_path run, struct ps_error *err)
{
    struct ps_texts names = {0};
    *versions = (struct ps_versions){0};
    if (ps_dirfd_path_list(&names, arena, run, err) < 0)
        return -1;
    versions->items = ps_arena_allocate(arena, names.count, sizeof *versions->items, err);
    if (!versions->items)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (ps_run_folder_parse_name(names.items[i], &versions->items[versions->count]))
            versions->count++;
    qsort(versions->items, versions->count, sizeof *versions->items, compare_versions);
    return 0;
}

int ps_run_folder_list(struct ps_versions *versions, struct ps_arena *arena, const char *run,
                       struct ps_error *err)
{
    return ps_run_folder_list_at(versions, arena, ps_dirfd_path_of(run), err);
}

struct ps_dirfd_path ps_run_folder_find(struct ps_dirfd_path run, const uint64_t *wanted,
                                        struct ps_arena *arena, struct ps_error *err)
{
    struct ps_versions versions;
    if (ps_run_folder_list_at(&versions, arena, run, err) < 0)
        return ps_dirfd_path_of(NULL);
    for (size_t i = versions.count; i-- > 0;)
        if (!wanted || versions.items[i] == *wanted)
            return ps_run_folder_checkpoint(run, versions.items[i], arena, err);

    if (!wanted || versions.count == 0)
        ps_error_set(err, PS_ERROR_FAILED, "%s holds no checkpoint", run.name);
    else
        ps_error_set(err, PS_ERROR_FAILED, "%s has no step %ju; it has", run.name,
                     (uintmax_t)*wanted);
    for (size_t i = 0; i < versions.count; i++) {
        if (i == LISTED_MAX / 2 && versions.count > LISTED_MAX) {
            ps_error_append(err, ", ...");
            i = versions.count - LISTED_MAX / 2;
        }
        ps_error_append(err, "%s %ju", i ? "," : "", (uintmax_t)versions.items[i]);
    }
    return ps_dirfd_path_of(NULL);
}

const char *ps_run_folder_resolve(struct ps_arena *arena, const char *name, struct ps_error *err)
{
    char *copy = ps_arena_print(arena, err, "%s", name);
    const char *manifest = ps_arena_print(arena, err, "%s/" PS_MANIFEST_FILE, name);
    if (!copy || !manifest)
        return NULL;
    struct ps_dirfd_path run = ps_dirfd_path_of(copy); /* an @ and what follows is cut off below */
    uint64_t version;
    if (ps_path_is_folder(name)) {
        bool is_checkpoint =
            ps_path_exists(manifest) || ps_run_folder_parse_name(ps_path_base(name), &version);
        return is_checkpoint ? copy : ps_run_folder_find(run, NULL, arena, err).path;
    }
    char *at = strrchr(copy, '@');
    bool is_best = at && strcmp(at + 1, PS_BEST) == 0;
    if (!at || ps_path_exists(name) || (!is_best && !ps_text_to_u64(at + 1, &version)))
        return copy;
    *at = '\0';
    if (is_best && ps_run_folder_find_best(&version, run, err) < 0)
        return NULL;
    if (is_best && version == 0) {
        ps_error_set(err, PS_ERROR_FAILED, "%s has no best checkpoint; --keep-best makes one",
                     copy);
        return NULL;
    }
    return ps_run_folder_find(run, &version, arena, err).path;
}

/* The file's lock is the one that counts, as NFS locks only what is open for writing. The folder's
 * own still holds, where there is one, after someone has emptied the folder. */
static int take_locks(const struct ps_run_folder *run, struct ps_error *err)
{
    const char *name = run->folder.name;
    if (flock(run->lock.descriptor, LOCK_EX | LOCK_NB) == 0 &&
        (flock(run->folder.base, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK))
        return 0;
    if (errno == EWOULDBLOCK)
        return ps_fail(err, "%s is in use by another job; stop that one, or choose another --dir",
                       name);
    ps_error_set_errno(err, "cannot lock %s", run->lock.name);
    ps_error_append(err,
                    "; so that no two jobs share it, --dir must be on a file system with flock");
    return -1;
}

int ps_run_folder_claim(struct ps_run_folder *run, struct ps_arena *arena, struct ps_error *err)
{
    if (ps_run_folder_is_claimed(run))
        return 0;
    struct ps_file folder;
    if (ps_folder_make(run->folder.path, err) < 0 ||
        ps_dirfd_path_open(&folder, run->folder, O_RDONLY | O_DIRECTORY, err) < 0)
        return -1;
    run->folder = (struct ps_dirfd_path){folder.descriptor, ".", run->folder.name};
    struct ps_dirfd_path lock = ps_dirfd_path_join(run->folder, arena, err, LOCK_FILE);
    struct ps_texts names = {0};
    if (ps_dirfd_path_open(&run->lock, lock, O_RDWR | O_CREAT, err) < 0 ||
        take_locks(run, err) < 0 || ps_dirfd_path_list(&names, arena, run->folder, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        struct ps_dirfd_path entry =
            ps_dirfd_path_join(run->folder, arena, err, "%s", names.items[i]);
        if (PS_STARTS_WITH(ps_text_span(names.items[i]), TEMPORARY_PREFIX PREFIX) &&
            ps_dirfd_path_remove_folder(entry, err) < 0)
            return -1;
    }
    return 0;
}

void ps_run_folder_release(struct ps_run_folder *run)
{
    int cause = errno;
    ps_file_close(&run->lock);
    ps_file_close(&(struct ps_file){run->folder.base});
    *run = ps_run_folder_unclaimed(run->folder.name);
    errno = cause;
}

int ps_run_folder_check_claim(const struct ps_run_folder *run, struct ps_error *err)
{
    struct stat folder;
    struct ps_dirfd_path lock = {run->folder.base, LOCK_FILE};
    if (fstat(run->folder.base, &folder) == 0 && folder.st_nlink == 0)
        return ps_fail(err, "the run folder %s has been deleted", run->folder.name);
    if (!ps_dirfd_path_is_same_file(lock, run->lock.descriptor))
        return ps_fail(err,
                       "%s has been removed or replaced, so the folder is no longer this job's",
                       run->lock.name);
    return 0;
}

const char *ps_run_folder_current_path(const struct ps_run_folder *run, struct ps_arena *arena,
                                       struct ps_error *err)
{
    return ps_folder_current_path(run->folder.base, run->folder.name, arena, err);
}

int ps_run_folder_remove(struct ps_dirfd_path run, uint64_t version, struct ps_error *err)
{
    /* It loses its name first, so that nobody finds half of it. */
    struct ps_arena arena = {0};
    struct ps_dirfd_path checkpoint = ps_run_folder_checkpoint(run, version, &arena, err),
                         temporary = ps_run_folder_temporary(run, version, &arena, err);
    int result = checkpoint.path && temporary.path ? 0 : -1;
    if (result == 0 && ps_dirfd_path_rename(checkpoint, temporary) < 0)
        result = ps_fail_errno(err, "cannot remove %s", checkpoint.name);
    if (result == 0)
        result = ps_dirfd_path_remove_folder(temporary, err);
    ps_arena_free(&arena);
    return result;
}

int ps_run_folder_set_aside(struct ps_dirfd_path run, const char *name, const char *reason,
                            struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_dirfd_path entry = ps_dirfd_path_join(run, &arena, err, "%s", name), aside;
    unsigned number = 0;
    do
        aside = ps_dirfd_path_join(run, &arena, err, "%s.%s-%u", name, reason, ++number);
    while (ps_dirfd_path_exists(aside));
    int result = 0;
    if (ps_dirfd_path_rename(entry, aside) < 0)
        result = ps_fail_errno(err, "cannot rename %s/%s", run.name, name);
    ps_arena_free(&arena);
    return result;
}
