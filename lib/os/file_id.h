/* Which regular file a name leads to, through any links. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Zeroed for what is no regular file, or does not exist. */
struct ps_file_id {
    bool is_file;
    dev_t device;
    ino_t inode;
};

struct ps_file_id ps_file_id_of_descriptor(int descriptor);

/* "-" is standard input for the first, and standard output for the second. */
struct ps_file_id ps_file_id_of_input(const char *path);
struct ps_file_id ps_file_id_of_output(const char *path);

/* False unless both are regular files. */
bool ps_file_id_equal(struct ps_file_id a, struct ps_file_id b);
