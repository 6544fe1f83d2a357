#include "os/file_id.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* "-" stands for the descriptor. */
static struct ps_file_id id_of(const char *path, int descriptor)
{
    struct stat status;
    int result = strcmp(path, "-") == 0 ? fstat(descriptor, &status) : stat(path, &status);
    if (result < 0 || !S_ISREG(status.st_mode))
        return (struct ps_file_id){0};
    return (struct ps_file_id){.is_file = true, .device = status.st_dev, .inode = status.st_ino};
}

struct ps_file_id ps_file_id_of_descriptor(int descriptor)
{
    return id_of("-", descriptor);
}

struct ps_file_id ps_file_id_of_input(const char *path)
{
    return id_of(path, STDIN_FILENO);
}

struct ps_file_id ps_file_id_of_output(const char *path)
{
    return id_of(path, STDOUT_FILENO);
}

bool ps_file_id_equal(struct ps_file_id a, struct ps_file_id b)
{
    return a.is_file && b.is_file && a.device == b.device && a.inode == b.inode;
}
