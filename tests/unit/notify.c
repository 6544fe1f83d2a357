/* The notifier, heard on a socket of the test's. A status is sent once in a round, so the tests
 * count rounds by it and never wait for a time. */
#include "check.h"

#include "os/process.h"
#include "os/shell_command.h"
#include "os/systemd_notify.h"
#include "os/thread.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

struct manager {
    int socket;
    struct ps_notifier *notifier;
    unsigned round;
    char heard[512];
};

static struct manager open_manager(pid_t watchdog_pid)
{
    struct manager m = {socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    struct sockaddr_un address = {AF_UNIX};
    socklen_t size = sizeof address;
    require(m.socket >= 0 &&
            bind(m.socket, (struct sockaddr *)&address, sizeof(sa_family_t)) == 0 &&
            getsockname(m.socket, (struct sockaddr *)&address, &size) == 0);
    setsockopt(m.socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){120}, sizeof(struct timeval));
    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)watchdog_pid);
    *address.sun_path = '@';
    setenv("NOTIFY_SOCKET", address.sun_path, 1);
    setenv("WATCHDOG_USEC", "20000", 1);
    setenv("WATCHDOG_PID", pid, 1);
    struct ps_error err;
    assert_succeeds(ps_notifier_open(&m.notifier, &err));
    require(m.notifier);
    return m;
}

/* Says whether `sought` came by the time that `end` did. */
static bool hear_until(struct manager *m, const char *end, const char *sought)
{
    bool has_come = false;
    do {
        ssize_t size = recv(m->socket, m->heard, sizeof m->heard - 1, 0);
        require(size > 0);
        m->heard[size] = '\0';
        has_come |= strstr(m->heard, sought) != NULL;
    } while (!strstr(m->heard, end));
    return has_come;
}

static bool hears_in_a_round(struct manager *m, const char *sought)
{
    char mark[32];
    snprintf(mark, sizeof mark, "round %u.", ++m->round);
    ps_notifier_set_status(m->notifier, "%s", mark);
    return hear_until(m, mark, sought);
}

/* The socket goes first, as a full one would hold the notifier up. */
static void close_manager(struct manager *m)
{
    close(m->socket);
    ps_notifier_close(m->notifier);
}

static void the_watchdog_is_fed_only_while_every_loop_iterates(void **state)
{
    struct manager m = open_manager(getpid());
    atomic_uint first = 0, second = 0;
    ps_notifier_watch(m.notifier, &first);
    ps_notifier_watch(m.notifier, &second);
    ps_notifier_send_ready(m.notifier);
    assert_false(hear_until(&m, "READY=1\n", "WATCHDOG"));
    for (int i = 0; i < 3; i++) {
        first++;
        assert_false(hears_in_a_round(&m, "WATCHDOG"));
    }
    second++;
    assert_true(hears_in_a_round(&m, "WATCHDOG=1\n"));
    second++;
    assert_false(hears_in_a_round(&m, "WATCHDOG"));
    close_manager(&m);
}

static void another_process_s_watchdog_is_not_fed(void **state)
{
    struct manager m = open_manager(getppid());
    ps_notifier_send_ready(m.notifier);
    assert_false(hear_until(&m, "READY=1\n", "WATCHDOG"));
    close_manager(&m);
}

static void do_nothing(void *context)
{
}

static void the_timeout_is_extended_only_while_the_monitored_thread_works(void **state)
{
    struct ps_error err;
    struct ps_async_task errand = {0};
    struct manager m = open_manager(getpid());
    assert_succeeds(ps_async_task_open(&errand, do_nothing, do_nothing, NULL, &err));
    hear_until(&m, "EXTEND_TIMEOUT_USEC=300000000\n", "");
    ps_notifier_send_ready(m.notifier);
    hear_until(&m, "READY=1\n", "");
    hears_in_a_round(&m, "");
    assert_false(hears_in_a_round(&m, "EXTEND"));

    ps_notifier_send_stopping(m.notifier, &errand.thread.handle);
    hear_until(&m, "STOPPING=1\n", "");
    int round = 0;
    while (hears_in_a_round(&m, "EXTEND")) /* until the thread has come to rest */
        require(++round < 1000);
    ps_async_task_start(&errand);
    assert_false(hear_until(&m, "EXTEND", "WATCHDOG"));
    close_manager(&m);
    ps_async_task_close(&errand);
}

static void a_status_stays_one_line(void **state)
{
    struct manager m = open_manager(getpid());
    ps_notifier_set_status(m.notifier, "a\nMAINPID=1 \xff");
    hear_until(&m, "STATUS=", "");
    assert_string_equal(strstr(m.heard, "STATUS="), "STATUS=a?MAINPID=1 ?");
    close_manager(&m);
}

static void children_hear_nothing_of_the_manager(void **state)
{
    static const char test[] = "test \"$NOTIFY_SOCKET$WATCHDOG_USEC$WATCHDOG_PID$KEPT\" = yes";
    struct ps_error err;
    struct manager m = open_manager(getpid());
    setenv("KEPT", "yes", 1);
    struct ps_reaper reaper;
    assert_succeeds(ps_reaper_start(&reaper, &err));
    const pid_t children[] = {ps_shell_start(&reaper, test, ps_text_span(""), &err),
                              ps_process_start((const char *const[]){"/bin/sh", "-c", test, NULL},
                                               NULL, (int[]){-1}, &err)};
    for (size_t i = 0; i < PS_COUNT_OF(children); i++) {
        int status = -1;
        assert_succeeds(children[i]);
        waitpid(children[i], &status, 0);
        assert_int_equal(status, 0);
    }
    assert_true(ps_reaper_stop(&reaper, 0));
    close_manager(&m);
}

static void there_is_none_without_a_socket(void **state)
{
    struct ps_error err;
    struct ps_notifier *notifier;
    setenv("NOTIFY_SOCKET", "relative", 1);
    assert_fails(ps_notifier_open(&notifier, &err), "NOTIFY_SOCKET");
    unsetenv("NOTIFY_SOCKET");
    assert_succeeds(ps_notifier_open(&notifier, &err));
    assert_null(notifier);
}

RUN_TESTS(TEST(the_watchdog_is_fed_only_while_every_loop_iterates),
          TEST(another_process_s_watchdog_is_not_fed),
          TEST(the_timeout_is_extended_only_while_the_monitored_thread_works),
          TEST(a_status_stays_one_line), TEST(children_hear_nothing_of_the_manager),
          TEST(there_is_none_without_a_socket))
