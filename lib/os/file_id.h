/* File identity (device and inode), to tell whether two names or descriptors are the same regular
 * file, so that no tool overwrites its own input. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Zeroed for anything that is not a regular file, or does not exist. */
struct ps_file_id {
    bool is_file;
    dev_t device;
    ino_t inode;
};

struct ps_file_id ps_file_id_of_descriptor(int descriptor);

/* "-" is standard input for an input, and standard output for an output. */
struct ps_file_id ps_file_id_of_input(const char *path);
struct ps_file_id ps_file_id_of_output(const char *path);

/* False unless both are regular files. */
bool ps_file_id_equal(struct ps_file_id a, struct ps_file_id b);
