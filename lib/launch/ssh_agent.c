#include "launch/ssh_agent.h"

#include "base/address.h"
#include "launch/command_line.h"
#include "launch/ssh_protocol.h"
#include "os/clock.h"
#include "os/home.h"
#include "os/pool.h"
#include "os/process.h"
#include "os/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILDREN_MAX = 4096, KEY_LINE_MAX = 256, FIRST_PATIENCE_MS = 60000 };

struct deputy {
    const struct ps_log *log;
    struct ps_ssh_channel line;
    double patience_ms;
    int key, signals, nothing, address_pipe;
    int output[2];            /* the roles' one pipe, so that their lines stay in order */
    pid_t pids[CHILDREN_MAX]; /* 0 for one that is not running here */
    char name[256];
};

/* A byte at a time, so that no buffer of ours ever holds it. */
static int take_key(struct deputy *d, struct ps_error *err)
{
    if ((d->key = memfd_create("ps.key", MFD_CLOEXEC)) < 0 || fchmod(d->key, 0600) < 0)
        return ps_fail_errno(err, "cannot pass the key on");
    char byte = 0;
    for (size_t size = 0; byte != '\n'; size++) {
        if (size == KEY_LINE_MAX ||
            poll(&(struct pollfd){d->line.input, POLLIN}, 1, FIRST_PATIENCE_MS) <= 0 ||
            read(d->line.input, &byte, 1) != 1)
            return ps_fail(err, "no key came on standard input");
        if (write(d->key, &byte, 1) != 1)
            return ps_fail_errno(err, "cannot pass the key on");
    }
    d->line.heard_at_ms = ps_clock_ms();
    return 0;
}

/* The name that ssh was given may be an alias, so the address is the one that it led to. */
static void greet(struct deputy *d)
{
    const char *connection = getenv("SSH_CONNECTION");
    char host[256];
    bool is_known =
        connection && sscanf(connection, "%*s %*s %255s", host) == 1 && !ps_host_is_loopback(host);
    struct ps_buffer body = {0};
    ps_put_bytes(&d->line.outbox, PS_SSH_AGENT_BANNER PS_VERSION "\n",
                 strlen(PS_SSH_AGENT_BANNER PS_VERSION "\n"));
    ps_put_text(&body, is_known ? host : d->name);
    ps_ssh_channel_send_body(
        &d->line, (struct ps_ssh_frame){PS_SSH_HELLO, .number = (uint32_t)ps_core_count()}, &body);
}

static void settle(struct deputy *d, struct ps_arena *arena, const struct ps_ssh_frame *frame)
{
    struct ps_cursor body = {frame->body};
    d->patience_ms = ps_get_f64(&body);
    const char *folder = ps_get_text(&body, arena);
    if (chdir(folder) < 0 && frame->number)
        ps_log_say(d->log, PS_LOG_WARNING, "%s has no folder %s; paths start from the home folder",
                   d->name, folder);
}

static pid_t start_role(struct deputy *d, struct ps_arena *arena, const struct ps_ssh_frame *frame,
                        struct ps_error *err)
{
    int ends[2] = {-1, -1};
    if (frame->number == PS_ROLE_FIRST_SERVER && pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return ps_fail_errno(err, "cannot make a pipe");
    struct ps_command c = {arena, err};
    ps_command_add(&c, ps_home_tool(arena, ps_role_tool(frame->number), err));
    ps_command_add(&c, ps_arena_print(arena, err, "--key-file=/proc/self/fd/%d", d->key));
    if (ends[1] >= 0)
        ps_command_add(&c, ps_arena_print(arena, err, "--address-file=/proc/self/fd/%d", ends[1]));
    for (struct ps_cursor body = {frame->body}; body.rest.size > 0 && !body.failed;)
        ps_command_add(&c, ps_get_text(&body, arena));
    const char *const *command = ps_command_finish(&c);
    pid_t pid = command ? ps_process_start_with(command, (const int[]){d->nothing, d->output[1]},
                                                (const int[]){d->key, ends[1], -1}, err)
                        : -1;
    if (ends[1] >= 0) {
        close(ends[1]);
        if (d->address_pipe >= 0)
            close(d->address_pipe);
        d->address_pipe = ends[0];
    }
    return pid;
}

static int obey(struct deputy *d, const struct ps_ssh_frame *frame, struct ps_error *err)
{
    if (frame->child >= CHILDREN_MAX ||
        (frame->kind == PS_SSH_START && (frame->number >= PS_ROLE_COUNT || d->pids[frame->child])))
        return ps_fail(err, "an order makes no sense");
    pid_t *pid = &d->pids[frame->child];
    struct ps_arena arena = {0};
    struct ps_error failure;
    if (frame->kind == PS_SSH_CONFIGURE) {
        settle(d, &arena, frame);
    } else if (frame->kind == PS_SSH_SIGNAL && *pid > 0) {
        ps_process_signal(*pid, (int)frame->number);
    } else if (frame->kind == PS_SSH_START && (*pid = start_role(d, &arena, frame, &failure)) < 0) {
        *pid = 0;
        ps_log_say(d->log, PS_LOG_WARNING, "%s: %s", d->name, failure.text);
        ps_ssh_channel_send(&d->line,
                            (struct ps_ssh_frame){PS_SSH_EXIT, frame->child, W_EXITCODE(1, 0)});
    }
    ps_arena_free(&arena);
    return 0;
}

/* Server 0 writes its address at once, and only when the job is sound. */
static void pass_address_on(struct deputy *d)
{
    struct ps_address address = {0};
    ssize_t size = read(d->address_pipe, address.text, sizeof address.text - 1);
    if (size < 0)
        return;
    close(d->address_pipe);
    d->address_pipe = -1;
    address.text[strcspn(address.text, "\n")] = '\0';
    if (size == 0)
        return;
    struct ps_buffer body = {0};
    ps_put_text(&body, address.text);
    ps_ssh_channel_send_body(&d->line, (struct ps_ssh_frame){PS_SSH_ADDRESS}, &body);
}

static void pass_output_on(struct deputy *d)
{
    uint8_t piece[1 << 16];
    for (ssize_t size; (size = read(d->output[0], piece, sizeof piece)) > 0;)
        ps_ssh_channel_send(&d->line,
                            (struct ps_ssh_frame){PS_SSH_OUTPUT, .body = {piece, (size_t)size}});
}

static void reap(struct deputy *d)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        pass_output_on(d);
        for (uint32_t child = 0; child < CHILDREN_MAX; child++) {
            if (d->pids[child] != pid)
                continue;
            d->pids[child] = 0;
            ps_ssh_channel_send(&d->line,
                                (struct ps_ssh_frame){PS_SSH_EXIT, child, (uint32_t)status});
        }
    }
}

static int serve(struct deputy *d, struct ps_error *err)
{
    while (!d->line.has_ended) {
        struct pollfd watched[5] = {
            {d->signals, POLLIN}, {d->output[0], POLLIN}, {d->address_pipe, POLLIN}};
        ps_ssh_channel_watch(&d->line, watched + 3);
        poll(watched, PS_COUNT_OF(watched), PS_SSH_HEARTBEAT_MS);
        for (int number; (number = ps_signals_next(d->signals)) != 0;)
            if (ps_signal_means_stop(number))
                return 0;
        ps_ssh_channel_pump(&d->line);
        for (struct ps_ssh_frame frame; ps_ssh_channel_next(&d->line, &frame);)
            if (obey(d, &frame, err) < 0)
                return -1;
        if (d->address_pipe >= 0)
            pass_address_on(d);
        pass_output_on(d);
        reap(d);
        ps_ssh_channel_heartbeat(&d->line);
        if (ps_clock_ms() - d->line.heard_at_ms > d->patience_ms)
            return ps_fail_timeout(err, d->patience_ms, "ps-run is silent");
    }
    return 0;
}

static void dismiss(struct deputy *d)
{
    for (size_t i = 0; i < CHILDREN_MAX; i++)
        if (d->pids[i] > 0)
            kill(d->pids[i], SIGKILL);
    for (size_t i = 0; i < CHILDREN_MAX; i++)
        if (d->pids[i] > 0)
            waitpid(d->pids[i], NULL, 0);
    const int descriptors[] = {d->key,          d->signals,   d->nothing,
                               d->address_pipe, d->output[0], d->output[1]};
    for (size_t i = 0; i < PS_COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
}

static int prepare(struct deputy *d, struct ps_error *err)
{
    if ((d->nothing = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0 ||
        pipe2(d->output, O_CLOEXEC) < 0 || fcntl(d->output[0], F_SETFL, O_NONBLOCK) < 0)
        return ps_fail_errno(err, "cannot make the roles' streams");
    greet(d);
    return take_key(d, err) < 0 || (d->signals = ps_signals_open(err)) < 0 ? -1 : 0;
}

int ps_ssh_agent_run(const struct ps_log *log, struct ps_error *err)
{
    if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO))
        return ps_fail_usage(err, "--deputy is what --hosts runs on other machines, without a "
                                  "terminal");
    struct deputy d = {log,
                       .patience_ms = FIRST_PATIENCE_MS,
                       .key = -1,
                       .signals = -1,
                       .nothing = -1,
                       .address_pipe = -1,
                       .output = {-1, -1}};
    signal(SIGPIPE, SIG_IGN);
    gethostname(d.name, sizeof d.name - 1);
    ps_ssh_channel_open(&d.line, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3),
                        fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3));
    int result = prepare(&d, err) < 0 ? -1 : serve(&d, err);
    dismiss(&d);
    ps_ssh_channel_close(&d.line);
    return result < 0 ? ps_fail_within(err, "%s", d.name) : 0;
}
