#include "os/file_id.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct ps_file_id id_of_status(const struct stat *status)
{
    if (!S_ISREG(status->st_mode))
        return (struct ps_file_id){0};
    return (struct ps_file_id){.is_file = true, .device = status->st_dev, .inode = status->st_ino};
}

struct ps_file_id ps_file_id_of_descriptor(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 ? id_of_status(&status) : (struct ps_file_id){0};
}

static struct ps_file_id id_of_path(const char *path, int standard_descriptor)
{
    if (strcmp(path, "-") == 0)
        return ps_file_id_of_descriptor(standard_descriptor);
    struct stat status;
    return stat(path, &status) == 0 ? id_of_status(&status) : (struct ps_file_id){0};
}

struct ps_file_id ps_file_id_of_input(const char *path)
{
    return id_of_path(path, STDIN_FILENO);
}

struct ps_file_id ps_file_id_of_output(const char *path)
{
    return id_of_path(path, STDOUT_FILENO);
}

bool ps_file_id_equal(struct ps_file_id a, struct ps_file_id b)
{
    return a.is_file && b.is_file && a.device == b.device && a.inode == b.inode;
}
