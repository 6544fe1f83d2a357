/* Interprets the wait status of a role's process, so that all launchers restart the same faults. */
#pragma once

#include "base/error.h"

struct ps_exit {
    int status;                    /* as a shell reports it */
    bool is_restartable;           /* a new process on the same machine may well succeed */
    enum ps_error_kind error_kind; /* of the launcher's own error, if there is no restart */
    char description[64];          /* such as "died of SIGKILL" */
};

/* A role that exits after SIGTERM counts as killed. Server 0 is the exception: for server 0, the
 * signal means that the job is to stop. */
struct ps_exit ps_exit_read(int wait_status, bool is_first_server);
