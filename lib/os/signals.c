#include "os/signals.h"

#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

static void add_unless_ignored(sigset_t *set, int signal_number)
{
    struct sigaction action;
    if (sigaction(signal_number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(set, signal_number);
}

static sigset_t watched_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGUSR1);
    sigaddset(&set, SIGCHLD);
    add_unless_ignored(&set, SIGINT);
    add_unless_ignored(&set, SIGHUP);
    return set;
}

sigset_t ps_signals_block(void)
{
    sigset_t set = watched_signals(), before;
    pthread_sigmask(SIG_BLOCK, &set, &before);
    return before;
}

void ps_signals_restore(const sigset_t *mask)
{
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

int ps_signals_open(struct ps_error *err)
{
    sigset_t set = watched_signals();
    signal(SIGCHLD, SIG_DFL); /* were it ignored, children would leave no status */
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    int descriptor = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return descriptor < 0 ? ps_fail_errno(err, "cannot watch for signals") : descriptor;
}

void ps_signals_block_sigusr1(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

int ps_signals_next(int descriptor)
{
    struct signalfd_siginfo information;
    bool is_pending = read(descriptor, &information, sizeof information) == sizeof information;
    return is_pending ? (int)information.ssi_signo : 0;
}

bool ps_signal_means_stop(int signal_number)
{
    return signal_number == SIGTERM || signal_number == SIGINT || signal_number == SIGHUP;
}

const char *ps_signal_abbreviation(int signal_number)
{
    const char *name = sigabbrev_np(signal_number);
    return name ? name : "RT";
}
