#include "launch/exit_status.h"

#include "os/signals.h"

#include <stdio.h>
#include <sys/wait.h>

struct ps_exit ps_exit_read(int wait_status, bool is_first_server)
{
    bool is_killed = WIFSIGNALED(wait_status);
    struct ps_exit end = {.status =
                              is_killed ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status)};
    is_killed |= end.status == 128 + SIGTERM && !is_first_server;
    end.is_restartable = is_killed || end.status == PS_EXIT_FAULT;
    if (is_killed)
        snprintf(end.words, sizeof end.words, "died of SIG%s",
                 ps_signal_abbreviation(end.status - 128));
    else
        snprintf(end.words, sizeof end.words, "ended with status %d", end.status);
    return end;
}

enum ps_error_kind ps_exit_error_kind(const struct ps_exit *end)
{
    bool is_transient = end->status == PS_EXIT_UNAVAILABLE || end->status == PS_EXIT_FAULT;
    return is_transient ? PS_ERROR_PASSING : PS_ERROR_FAILED;
}
