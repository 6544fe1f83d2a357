/* A library for LD_PRELOAD that stands in for a mount that never answers. In the tool that
 * STALL_IN names, a read of data off the main thread blocks for good:
 *
 *     if the working folder has the file stall-always; or
 *     if it has the file stall-once, which is then removed */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool must_stall(int descriptor)
{
    struct stat file; /* those of /proc have no size */
    if (fstat(descriptor, &file) < 0 || file.st_size == 0)
        return false;
    const char *tool = getenv("STALL_IN");
    if (!tool || !strstr(program_invocation_short_name, tool) || gettid() == getpid())
        return false;
    return access("stall-always", F_OK) == 0 || unlink("stall-once") == 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int descriptor, void *bytes, size_t size, off_t offset)
{
    if (must_stall(descriptor))
        for (;;)
            pause();
    __typeof__(pread) *next = (__typeof__(pread) *)dlsym(RTLD_NEXT, "pread");
    return next(descriptor, bytes, size, offset);
}
