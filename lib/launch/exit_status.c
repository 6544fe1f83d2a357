#include "launch/exit_status.h"

#include "os/signals.h"

#include <stdio.h>
#include <sys/wait.h>

struct ps_exit ps_exit_read(int wait_status, bool is_first_server)
{
    int status = WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    bool is_killed = WIFSIGNALED(wait_status) || (status == 128 + SIGTERM && !is_first_server);
    bool is_transient = status == PS_EXIT_UNAVAILABLE || status == PS_EXIT_FAULT;
    struct ps_exit end = {.status = status,
                          .is_restartable = is_killed || status == PS_EXIT_FAULT,
                          .error_kind = is_transient ? PS_ERROR_PASSING : PS_ERROR_FAILED};
    if (is_killed)
        snprintf(end.description, sizeof end.description, "died of SIG%s",
                 ps_signal_abbreviation(status - 128));
    else
        snprintf(end.description, sizeof end.description, "ended with status %d", status);
    return end;
}
