#include "launch/ssh_agent.h"

#include "launch/quote.h"
#include "launch/role_spawner.h"
#include "launch/ssh_protocol.h"
#include "os/clock.h"
#include "os/process.h"
#include "os/signals.h"
#include "os/thread_pool.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILDREN_MAX = 4096, KEY_LINE_MAX = 256, FIRST_TIMEOUT_MS = 60000 };

struct agent {
    const struct ps_log *log;
    struct ps_ssh_channel channel;
    double timeout_ms;
    struct ps_spawner spawner;
    int signals;
    int streams[2]; /* of the roles: /dev/null, and one pipe, so that their lines stay in order */
    int output;     /* that pipe's other end */
    pid_t pids[CHILDREN_MAX]; /* 0 for a child that is not running here */
    char name[256];
};

/* A byte at a time, so that no buffer of ours ever holds the key. */
static int receive_key(struct agent *a, struct ps_error *err)
{
    char byte = 0;
    for (size_t size = 0; byte != '\n'; size++) {
        if (size == KEY_LINE_MAX ||
            poll(&(struct pollfd){a->channel.input, POLLIN}, 1, FIRST_TIMEOUT_MS) <= 0 ||
            read(a->channel.input, &byte, 1) != 1)
            return ps_fail(err, "no key came on standard input");
        if (write(a->spawner.key_file.descriptor, &byte, 1) != 1)
            return ps_fail_errno(err, "cannot pass the key to child processes");
    }
    a->channel.received_at_ms = ps_clock_ms();
    return 0;
}

/* The name that ssh was given may be an alias, so the address is taken from the connection. */
static void send_hello(struct agent *a)
{
    const char *connection = getenv("SSH_CONNECTION");
    char host[256];
    bool is_known =
        connection && sscanf(connection, "%*s %*s %255s", host) == 1 && !ps_host_is_loopback(host);
    struct ps_buffer body = {0};
    ps_put_print(&a->channel.outbox, PS_SSH_AGENT_BANNER PS_VERSION "\n");
    ps_put_text(&body, is_known ? host : a->name);
    ps_ssh_channel_send_body(
        &a->channel, (struct ps_ssh_frame){PS_SSH_HELLO, .number = (uint32_t)ps_core_count()},
        &body);
}

static void configure(struct agent *a, struct ps_arena *arena, const struct ps_ssh_frame *frame)
{
    struct ps_cursor body = {frame->body};
    a->timeout_ms = ps_get_f64(&body);
    const char *folder = ps_get_text(&body, arena);
    if (chdir(folder) < 0 && frame->number)
        ps_log_printf(a->log, PS_LOG_WARNING,
                      "%s has no folder %s; paths start from the home folder", a->name, folder);
}

/* A role that cannot be started is reported as one that failed. */
static void start_role(struct agent *a, struct ps_arena *arena, const struct ps_ssh_frame *frame)
{
    struct ps_error err;
    struct ps_command options = {arena, &err};
    for (struct ps_cursor body = {frame->body}; body.rest.size > 0 && !body.failed;)
        ps_command_add(&options, ps_get_text(&body, arena));
    pid_t pid = ps_spawner_start(&a->spawner, frame->number, &options);
    a->pids[frame->child] = PS_MAX(pid, 0);
    if (pid > 0)
        return;
    ps_log_printf(a->log, PS_LOG_WARNING, "%s: %s", a->name, err.text);
    ps_ssh_channel_send(&a->channel,
                        (struct ps_ssh_frame){PS_SSH_EXIT, frame->child, W_EXITCODE(1, 0)});
}

static int handle_frame(struct agent *a, const struct ps_ssh_frame *frame, struct ps_error *err)
{
    if (frame->child >= CHILDREN_MAX ||
        (frame->kind == PS_SSH_START && (frame->number >= PS_ROLE_COUNT || a->pids[frame->child])))
        return ps_fail(err, "a message from ps-run is malformed: invalid process number or role");
    struct ps_arena arena = {0};
    if (frame->kind == PS_SSH_CONFIGURE)
        configure(a, &arena, frame);
    else if (frame->kind == PS_SSH_SIGNAL && a->pids[frame->child] > 0)
        ps_process_signal(a->pids[frame->child], (int)frame->number);
    else if (frame->kind == PS_SSH_START)
        start_role(a, &arena, frame);
    ps_arena_free(&arena);
    return 0;
}

static void forward_address(struct agent *a)
{
    struct ps_address address;
    if (!ps_spawner_read_address(&a->spawner, &address))
        return;
    struct ps_buffer body = {0};
    ps_put_text(&body, address.text);
    ps_ssh_channel_send_body(&a->channel, (struct ps_ssh_frame){PS_SSH_ADDRESS}, &body);
}

static void forward_output(struct agent *a)
{
    uint8_t piece[1 << 16];
    for (;;) {
        ssize_t size = read(a->output, piece, sizeof piece);
        if (size <= 0)
            return;
        struct ps_ssh_frame frame = {PS_SSH_OUTPUT, .body = {piece, (size_t)size}};
        ps_ssh_channel_send(&a->channel, frame);
    }
}

static void reap(struct agent *a)
{
    int status;
    for (pid_t pid = waitpid(-1, &status, WNOHANG); pid > 0; pid = waitpid(-1, &status, WNOHANG)) {
        forward_output(a);
        for (uint32_t child = 0; child < CHILDREN_MAX; child++) {
            if (a->pids[child] != pid)
                continue;
            a->pids[child] = 0;
            ps_ssh_channel_send(&a->channel,
                                (struct ps_ssh_frame){PS_SSH_EXIT, child, (uint32_t)status});
        }
    }
}

static int serve(struct agent *a, struct ps_error *err)
{
    while (!a->channel.has_ended) {
        struct pollfd watched[5] = {{a->signals, POLLIN},
                                    {a->output, POLLIN},
                                    {a->spawner.address_pipe.descriptor, POLLIN}};
        ps_ssh_channel_watch(&a->channel, watched + 3);
        poll(watched, PS_COUNT_OF(watched), PS_SSH_HEARTBEAT_MS);
        for (int number = ps_signals_next(a->signals); number; number = ps_signals_next(a->signals))
            if (ps_signal_means_stop(number))
                return 0;
        ps_ssh_channel_pump(&a->channel);
        for (struct ps_ssh_frame frame; ps_ssh_channel_next(&a->channel, &frame);)
            if (handle_frame(a, &frame, err) < 0)
                return -1;
        forward_address(a);
        forward_output(a);
        reap(a);
        ps_ssh_channel_heartbeat(&a->channel);
        if (ps_clock_ms() - a->channel.received_at_ms > a->timeout_ms)
            return ps_fail_timeout(err, a->timeout_ms, "no heartbeat from ps-run");
    }
    return 0;
}

static void kill_roles(struct agent *a)
{
    for (size_t i = 0; i < CHILDREN_MAX; i++)
        if (a->pids[i] > 0)
            kill(a->pids[i], SIGKILL);
    for (size_t i = 0; i < CHILDREN_MAX; i++)
        if (a->pids[i] > 0)
            waitpid(a->pids[i], NULL, 0);
    const int descriptors[] = {a->signals, a->streams[0], a->streams[1], a->output};
    for (size_t i = 0; i < PS_COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
}

static int prepare(struct agent *a, struct ps_error *err)
{
    int ends[2] = {-1, -1};
    if (ps_spawner_open(&a->spawner, NULL, err) < 0)
        return -1;
    a->spawner.streams = a->streams;
    a->streams[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    bool is_open = a->streams[0] >= 0 && pipe2(ends, O_CLOEXEC) == 0;
    a->output = ends[0];
    a->streams[1] = ends[1];
    if (!is_open || fcntl(a->output, F_SETFL, O_NONBLOCK) < 0)
        return ps_fail_errno(err, "cannot create the roles' standard streams");
    send_hello(a);
    a->signals = receive_key(a, err) < 0 ? -1 : ps_signals_open(err);
    return a->signals < 0 ? -1 : 0;
}

int ps_ssh_agent_run(const struct ps_log *log, struct ps_error *err)
{
    if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO))
        return ps_fail_usage(err,
                             "--deputy is the agent that --hosts starts, and takes no terminal");
    struct agent a = {.log = log,
                      .timeout_ms = FIRST_TIMEOUT_MS,
                      .signals = -1,
                      .streams = {-1, -1},
                      .output = -1};
    signal(SIGPIPE, SIG_IGN);
    gethostname(a.name, sizeof a.name - 1);
    ps_ssh_channel_open(&a.channel, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3),
                        fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3));
    int result = prepare(&a, err) < 0 ? -1 : serve(&a, err);
    kill_roles(&a);
    ps_spawner_close(&a.spawner);
    ps_ssh_channel_close(&a.channel);
    return result < 0 ? ps_fail_prefix(err, "%s", a.name) : 0;
}
