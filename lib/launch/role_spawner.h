/* Starts the processes of roles on this machine, as children that cannot outlive the caller.
 *
 * The children inherit the job's key as an anonymous file, so the key appears in no argument and on
 * no disk. Server 0 reports its bound address through a pipe. A spawner belongs to the main thread.
 */
#pragma once

#include "base/address.h"
#include "launch/command_line.h"
#include "net/shared_key.h"

struct ps_spawner {
    struct ps_file key_file;
    struct ps_file address_pipe; /* open while server 0's address is awaited; for poll() */
    const int *streams;          /* the children's standard input and output, or NULL for ours */
};

/* With a NULL key, the caller writes key_file. Close the spawner even after a failure. */
PS_MUST_CHECK int ps_spawner_open(struct ps_spawner *spawner, const struct ps_shared_key *key,
                                  struct ps_error *err);
void ps_spawner_close(struct ps_spawner *spawner);

/* Runs the role's tool with the key and the options. Failures go to the options' error. */
PS_MUST_CHECK pid_t ps_spawner_start(struct ps_spawner *spawner, enum ps_role role,
                                     const struct ps_command *options);

/* Returns true once for each server 0 that has begun to listen. It does not block. */
bool ps_spawner_read_address(struct ps_spawner *spawner, struct ps_address *address);
