/* What a role's exit means to the process that started it. */
#pragma once

#include "base/error.h"

struct ps_exit {
    int status;          /* as a shell gives it */
    bool is_restartable; /* a new process on the same machine may well do better */
    char words[64];      /* such as "died of SIGKILL" */
};

/* Server 0 ends by SIGTERM only when the job is to stop. */
struct ps_exit ps_exit_read(int wait_status, bool is_first_server);

/* The kind of error to give once a role that ended so is not started again. */
enum ps_error_kind ps_exit_error_kind(const struct ps_exit *end);
