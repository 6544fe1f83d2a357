/* A library for LD_PRELOAD that makes one call fail.
 *
 * A point is a call, a hash of the stack that makes it, and how often that stack has made it. So it
 * is the same in every run, whatever other threads do.
 *
 *     FAULT_IN     a pattern for the command lines that are concerned, without the folder
 *     FAULT_POINT  the point at which to fail; without it, none does
 *     FAULT_KILLS  if it is set, the process gets SIGKILL there instead
 *     FAULT_LOG    a file that gets a line for that point, and the path of a failed write; or
 *                  else a line for every point */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

enum { DEPTH_MAX = 48, STACKS_MAX = 1 << 16, ALLOCATION_REPEATS = 2, FILE_REPEATS = 6 };

static const char *wanted;
static bool is_armed, kills;
static int log_descriptor;
static _Thread_local bool is_inside __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) static void arm(int argc, char **argv)
{
    char line[4096] = "";
    for (int i = 0; i < argc; i++)
        snprintf(line + strlen(line), sizeof line - strlen(line), "%s ",
                 i ? argv[i] : basename(argv[0]));
    const char *pattern = getenv("FAULT_IN"), *log = getenv("FAULT_LOG");
    if (!pattern || !log || fnmatch(pattern, line, FNM_EXTMATCH) != 0)
        return;
    wanted = getenv("FAULT_POINT");
    kills = getenv("FAULT_KILLS");
    log_descriptor = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    is_armed = true;
}

struct stack {
    uintptr_t frames[DEPTH_MAX];
    size_t depth;
    uint64_t hash;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct stack *s = argument;
    s->frames[s->depth] = _Unwind_GetIP(context);
    /* Where a library is loaded varies, but not the place within a page. */
    s->hash = (s->hash + s->frames[s->depth] % 4096 + 1) * 0x9e3779b97f4a7c15U;
    s->hash ^= s->hash >> 29;
    return ++s->depth < DEPTH_MAX ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static unsigned count_visit(uint64_t hash)
{
    static _Atomic uint64_t hashes[STACKS_MAX];
    static atomic_uint counts[STACKS_MAX];
    for (size_t i = hash % STACKS_MAX;; i = (i + 1) % STACKS_MAX) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&hashes[i], &found, hash) || found == hash)
            return ++counts[i];
    }
}

static void log_point(const char *point, const struct stack *s)
{
    char line[2048];
    size_t size = (size_t)snprintf(line, sizeof line, "%s", point);
    for (size_t i = 0; i < s->depth && size < sizeof line / 2; i++) {
        Dl_info place;
        void *frame;
        memcpy(&frame, &s->frames[i], sizeof frame);
        if (dladdr(frame, &place) && place.dli_sname)
            size += (size_t)snprintf(line + size, sizeof line - size, " %.60s", place.dli_sname);
    }
    line[size] = '\n';
    syscall(SYS_write, log_descriptor, line, size + 1);
}

static bool fails(const char *call, int cause)
{
    if (!is_armed || is_inside || (wanted && strncmp(wanted, call, strlen(call)) != 0))
        return false;
    is_inside = true;
    int former = errno;
    struct stack stack = {0};
    _Unwind_Backtrace(add_frame, &stack);
    unsigned count = count_visit(stack.hash);
    char point[64];
    snprintf(point, sizeof point, "%s-%016jx-%u", call, (uintmax_t)stack.hash, count);
    bool is_hit = wanted && strcmp(point, wanted) == 0;
    if (is_hit || (!wanted && count <= (cause == ENOMEM ? ALLOCATION_REPEATS : FILE_REPEATS)))
        log_point(point, &stack);
    if (is_hit && kills)
        raise(SIGKILL);
    errno = is_hit ? cause : former;
    is_inside = false;
    return is_hit;
}

/* Declares `next`, the function that ours stands in front of. */
#define FIND_NEXT(name)                                                                            \
    static _Atomic(__typeof__(name) *) next;                                                       \
    if (!next)                                                                                     \
    next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

void *malloc(size_t size)
{
    FIND_NEXT(malloc);
    return fails("malloc", ENOMEM) ? NULL : next(size);
}

void *calloc(size_t count, size_t size)
{
    FIND_NEXT(calloc);
    return fails("calloc", ENOMEM) ? NULL : next(count, size);
}

void *realloc(void *block, size_t size)
{
    FIND_NEXT(realloc);
    return size > 0 && fails("realloc", ENOMEM) ? NULL : next(block, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    FIND_NEXT(posix_memalign);
    return fails("memalign", ENOMEM) ? ENOMEM : next(block, alignment, size);
}

void *mmap(void *at, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    FIND_NEXT(mmap);
    return fails("mmap", ENOMEM) ? MAP_FAILED
                                 : next(at, size, protection, flags, descriptor, offset);
}

static bool is_file(int descriptor)
{
    struct stat status;
    return is_armed && descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 &&
           S_ISREG(status.st_mode);
}

static void log_file(int descriptor)
{
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t size = readlink(link, path, sizeof path);
    syscall(SYS_write, log_descriptor, path, size < 0 ? 0 : size);
}

/* A disk fills up in the middle of a write. */
ssize_t write(int descriptor, const void *bytes, size_t size)
{
    FIND_NEXT(write);
    if (!is_file(descriptor) || !fails("write", ENOSPC))
        return next(descriptor, bytes, size);
    log_file(descriptor);
    next(descriptor, bytes, size / 2);
    errno = ENOSPC;
    return -1;
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    FIND_NEXT(pwrite);
    return fails("pwrite", ENOSPC) ? -1 : next(descriptor, bytes, size, offset);
}

int fsync(int descriptor)
{
    FIND_NEXT(fsync);
    /* The tests cut no power, and waiting for the disk would be most of their time. */
    if (fails("fsync", EIO))
        return -1;
    return is_armed ? 0 : next(descriptor);
}

int rename(const char *from, const char *to)
{
    FIND_NEXT(rename);
    return fails("rename", EIO) ? -1 : next(from, to);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    FIND_NEXT(renameat);
    return fails("rename", EIO) ? -1 : next(from_folder, from, to_folder, to);
}

int mkdirat(int folder, const char *path, mode_t mode)
{
    FIND_NEXT(mkdirat);
    return faccessat(folder, path, F_OK, 0) != 0 && fails("mkdir", ENOSPC)
               ? -1
               : next(folder, path, mode);
}

int mkdir(const char *path, mode_t mode)
{
    FIND_NEXT(mkdir);
    return access(path, F_OK) != 0 && fails("mkdir", ENOSPC) ? -1 : next(path, mode);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    FIND_NEXT(linkat);
    return fails("linkat", ENOSPC) ? -1 : next(from_folder, from, to_folder, to, flags);
}

int symlink(const char *target, const char *path)
{
    FIND_NEXT(symlink);
    return fails("symlink", ENOSPC) ? -1 : next(target, path);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
