#include "os/systemd_notify.h"

#include "base/text.h"
#include "os/thread.h"

#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { LOOPS_MAX = 4, PERIOD_MAX_MS = 1000, STATUS_SIZE = 256, SEND_TIMEOUT_S = 5 };

/* Five minutes, as one fsync can take long, and uses no CPU time meanwhile. */
#define EXTENSION "EXTEND_TIMEOUT_USEC=300000000"

struct ps_notifier {
    int socket, closing;
    struct sockaddr_un address;
    socklen_t address_size;
    int period_ms;
    bool has_watchdog;
    struct ps_thread thread;

    pthread_mutex_t lock; /* for all that follows */
    enum { STARTING, RUNNING, STOPPING } phase;
    struct loop {
        const atomic_uint *iteration_count;
        unsigned fed_count; /* at the last feeding */
    } loops[LOOPS_MAX];
    size_t loop_count;
    bool is_monitoring;
    clockid_t cpu_clock; /* of the monitored thread */
    struct timespec cpu_time;
    char status[STATUS_SIZE]; /* empty once it has been sent */
};

static bool have_all_iterated(struct ps_notifier *n)
{
    for (size_t i = 0; i < n->loop_count; i++)
        if (*n->loops[i].iteration_count == n->loops[i].fed_count)
            return false;
    for (size_t i = 0; i < n->loop_count; i++)
        n->loops[i].fed_count = *n->loops[i].iteration_count;
    return true;
}

static bool has_used_cpu(struct ps_notifier *n)
{
    struct timespec before = n->cpu_time;
    return n->is_monitoring && clock_gettime(n->cpu_clock, &n->cpu_time) == 0 &&
           (n->cpu_time.tv_sec != before.tv_sec || n->cpu_time.tv_nsec != before.tv_nsec);
}

static void monitor_thread(struct ps_notifier *n, const pthread_t *thread)
{
    n->is_monitoring = thread && pthread_getcpuclockid(*thread, &n->cpu_clock) == 0;
    has_used_cpu(n);
}

/* A timeout extension would also postpone the watchdog, and feeding the watchdog would rearm it for
 * a process that is stopping. So each is sent only in its own phases. */
static void report(struct ps_notifier *n, const char *event)
{
    char status[STATUS_SIZE], text[2 * STATUS_SIZE];
    pthread_mutex_lock(&n->lock);
    bool feeds = n->phase == RUNNING && n->has_watchdog && have_all_iterated(n);
    const char *extension = has_used_cpu(n) ? EXTENSION "\n" : "";
    ps_text_sanitize(status, sizeof status, ps_text_span(n->status));
    snprintf(text, sizeof text, "%s%s%s%s%s", event, feeds ? "WATCHDOG=1\n" : "", extension,
             *status ? "STATUS=" : "", status);
    *n->status = '\0';
    pthread_mutex_unlock(&n->lock);
    /* A failure is ignored: a service manager that has gone away is no reason to stop. */
    if (*text)
        sendto(n->socket, text, strlen(text), MSG_NOSIGNAL, (const struct sockaddr *)&n->address,
               n->address_size);
}

static void run(void *context)
{
    struct ps_notifier *n = context;
    while (poll(&(struct pollfd){n->closing, POLLIN}, 1, n->period_ms) <= 0)
        report(n, "");
}

static int read_environment(struct ps_notifier *n, const char *path, struct ps_error *err)
{
    size_t size = strlen(path);
    if ((*path != '/' && *path != '@') || size >= sizeof n->address.sun_path)
        return ps_fail(err, "NOTIFY_SOCKET is not a valid socket address: %s", path);
    n->address.sun_family = AF_UNIX;
    memcpy(n->address.sun_path, path, size);
    if (*path == '@')
        *n->address.sun_path = '\0';
    n->address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size);

    const char *limit = getenv("WATCHDOG_USEC"), *owner = getenv("WATCHDOG_PID");
    uint64_t limit_us = 0, pid;
    n->has_watchdog = limit && ps_text_to_u64(limit, &limit_us) && limit_us > 0 &&
                      (!owner || (ps_text_to_u64(owner, &pid) && pid == (uint64_t)getpid()));
    uint64_t period_ms = n->has_watchdog ? PS_MAX(limit_us / 4000, 1) : PERIOD_MAX_MS;
    n->period_ms = (int)PS_MIN(period_ms, PERIOD_MAX_MS);
    return 0;
}

static int start(struct ps_notifier *n, struct ps_error *err)
{
    n->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    n->closing = eventfd(0, EFD_CLOEXEC);
    if (n->socket < 0 || n->closing < 0)
        return ps_fail_errno(err, "cannot reach the service manager");
    setsockopt(n->socket, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){SEND_TIMEOUT_S},
               sizeof(struct timeval));
    monitor_thread(n, &(pthread_t){pthread_self()});
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = ps_thread_start(&n->thread, run, n, err);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

static void free_notifier(struct ps_notifier *n)
{
    if (n->socket >= 0)
        close(n->socket);
    if (n->closing >= 0)
        close(n->closing);
    pthread_mutex_destroy(&n->lock);
    free(n);
}

int ps_notifier_open(struct ps_notifier **notifier, struct ps_error *err)
{
    const char *path = getenv("NOTIFY_SOCKET");
    *notifier = NULL;
    if (!path || !*path)
        return 0;
    struct ps_notifier *n = ps_allocate(1, sizeof *n, err);
    if (!n)
        return -1;
    n->socket = n->closing = -1;
    pthread_mutex_init(&n->lock, NULL);
    if (read_environment(n, path, err) < 0 || start(n, err) < 0) {
        free_notifier(n);
        return -1;
    }
    *notifier = n;
    return 0;
}

void ps_notifier_close(struct ps_notifier *n)
{
    if (!n)
        return;
    eventfd_write(n->closing, 1);
    ps_thread_join(&n->thread);
    ps_notifier_send_stopping(n, NULL);
    free_notifier(n);
}

void ps_notifier_watch(struct ps_notifier *n, const atomic_uint *iteration_count)
{
    if (!n)
        return;
    pthread_mutex_lock(&n->lock);
    assert(n->loop_count < LOOPS_MAX);
    n->loops[n->loop_count++] = (struct loop){iteration_count, *iteration_count};
    pthread_mutex_unlock(&n->lock);
}

static void enter_phase(struct ps_notifier *n, unsigned phase, const pthread_t *thread)
{
    if (!n)
        return;
    pthread_mutex_lock(&n->lock);
    n->phase = phase;
    monitor_thread(n, thread);
    pthread_mutex_unlock(&n->lock);
    report(n, phase == RUNNING ? "READY=1\n" : "STOPPING=1\n");
}

void ps_notifier_send_ready(struct ps_notifier *n)
{
    enter_phase(n, RUNNING, NULL);
}

void ps_notifier_send_stopping(struct ps_notifier *n, const pthread_t *thread)
{
    enter_phase(n, STOPPING, thread);
}

void ps_notifier_set_status(struct ps_notifier *n, const char *format, ...)
{
    if (!n)
        return;
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&n->lock);
    vsnprintf(n->status, sizeof n->status, format, arguments);
    pthread_mutex_unlock(&n->lock);
    va_end(arguments);
}

char **ps_child_environment(struct ps_error *err)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **entries = ps_allocate(count + 1, sizeof *entries, err);
    for (size_t i = 0; entries && i < count; i++) {
        struct ps_span entry = ps_text_span(environ[i]);
        if (!PS_STARTS_WITH(entry, "NOTIFY_SOCKET=") && !PS_STARTS_WITH(entry, "WATCHDOG_USEC=") &&
            !PS_STARTS_WITH(entry, "WATCHDOG_PID="))
            entries[kept++] = environ[i];
    }
    return entries;
}
