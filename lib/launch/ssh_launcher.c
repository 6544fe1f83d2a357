#include "launch/ssh_launcher.h"

#include "launch/ssh_protocol.h"
#include "launch/supervisor.h"
#include "os/clock.h"
#include "os/install_paths.h"
#include "runtime/setup/setup.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TIMEOUT_MIN_MS = 3000,
    GRACE_MS = 2000, /* so that a silent agent has killed its roles before they are replaced */
    RETRY_MS = 2000,
    LATE_RETRY_MS = 30000, /* for a host that has been unreachable for all of --wait */
    DISCONNECT_MS = 10000,
    FAILOVER_MS = 60000,
};

/* The SSH connection to one host. */
struct session {
    enum { DOWN, CONNECTING, HANDSHAKING, UP } state;
    pid_t client;
    struct ps_ssh_channel channel;
    double lost_at_ms; /* NaN unless the host is to be reconnected */
    double retry_at_ms;
    bool is_overdue; /* the job continues without the host */
    size_t core_count;
    const char *address; /* NULL until the session has been up */
    char where[300];     /* " on HOST" */
};

struct launcher {
    struct ps_deployment *deployment;
    struct ps_ssh_launcher_config config;
    struct ps_supervisor supervisor;
    struct ps_host_assignment *assignment; /* the supervisor's */
    struct session *sessions;              /* by host */
    struct pollfd *watched;                /* two for each host, and one for signals */
    const char *folder, *listen;
    const char *bound;      /* server 0's address, or NULL until it listens */
    bool has_output_failed; /* the job goes on without a reader */
    struct ps_error output_failure;
};

static double timeout_ms(const struct launcher *l)
{
    return fmax(l->config.wait_ms, TIMEOUT_MIN_MS);
}

static struct session *session_of(const struct launcher *l, size_t child)
{
    return &l->sessions[l->assignment->children[child].host];
}

/* On a host that is being reconnected, the child starts when the agent answers. */
static int start(void *context, size_t number, struct ps_error *err)
{
    const struct launcher *l = context;
    const struct ps_child *child = &l->assignment->children[number];
    struct session *session = session_of(l, number);
    if (session->state != UP)
        return 0;
    struct ps_command c = {l->deployment->arena, err};
    if (number == 0)
        ps_command_add_option(&c, "listen", l->bound ? l->bound : l->listen);
    else
        ps_command_add_option(&c, "connect", l->supervisor.address.text);
    if (child->role == PS_ROLE_SERVER) {
        struct ps_address listen;
        if (ps_host_assignment_listen(&listen, l->listen, child->index, err) < 0)
            return -1;
        ps_command_add_option(&c, "listen", listen.text);
    }
    ps_supervisor_add_options(&c, &l->supervisor, child, session->core_count);
    if (c.has_failed)
        return -1;
    struct ps_buffer body = {0};
    for (size_t i = 0; i < c.words.count; i++)
        ps_put_text(&body, c.words.items[i]);
    struct ps_ssh_frame frame = {PS_SSH_START, (uint32_t)number, child->role};
    ps_ssh_channel_send_body(&session->channel, frame, &body);
    return 0;
}

static void send_signal(void *context, size_t child, int signal_number)
{
    struct session *session = session_of(context, child);
    if (session->state == UP)
        ps_ssh_channel_send(&session->channel, (struct ps_ssh_frame){PS_SSH_SIGNAL, (uint32_t)child,
                                                                     (uint32_t)signal_number});
}

static void await(void *context, int descriptor, double deadline_ms)
{
    const struct launcher *l = context;
    size_t count = 1;
    l->watched[0] = (struct pollfd){descriptor, POLLIN};
    for (size_t host = 0; host < l->assignment->host_count; host++) {
        if (l->sessions[host].state != DOWN) {
            ps_ssh_channel_watch(&l->sessions[host].channel, l->watched + count);
            count += 2;
        }
    }
    poll(l->watched, count,
         ps_clock_timeout(fmin(deadline_ms, ps_clock_ms() + PS_SSH_HEARTBEAT_MS)));
}

static int connect_host(struct launcher *l, size_t host, struct ps_error *err)
{
    struct session *session = &l->sessions[host];
    session->client = ps_ssh_start(&session->channel, l->config.client,
                                   l->assignment->hosts[host].name, l->config.program, err);
    session->state = session->client < 0 ? DOWN : CONNECTING;
    return session->client < 0 ? -1 : 0;
}

/* Returns the client's wait status. The client gets a moment to print its error and to clean up. */
static int disconnect(struct session *session)
{
    int status = 0;
    ps_ssh_channel_close(&session->channel);
    for (int round = 0; waitpid(session->client, &status, WNOHANG) == 0; round++) {
        if (round >= (session->channel.has_ended ? 100 : 0))
            kill(session->client, round < 200 ? SIGTERM : SIGKILL);
        poll(NULL, 0, 5);
    }
    session->state = DOWN;
    return status;
}

static int handle_hello(struct launcher *l, struct session *session,
                        const struct ps_ssh_frame *frame, struct ps_error *err)
{
    if (ps_shared_key_write(l->deployment->key,
                            &(struct ps_file){session->channel.output, "the key"}, err) < 0) {
        session->channel.has_ended = true;
        return 0;
    }
    session->state = UP;
    session->core_count = PS_MAX(frame->number, 1);
    session->address = ps_get_text(&(struct ps_cursor){frame->body}, l->deployment->arena);
    session->lost_at_ms = NAN;
    session->is_overdue = false;
    struct ps_buffer body = {0};
    ps_put_f64(&body, timeout_ms(l));
    ps_put_text(&body, l->folder);
    ps_ssh_channel_send_body(
        &session->channel,
        (struct ps_ssh_frame){PS_SSH_CONFIGURE, .number = session == l->sessions}, &body);
    for (size_t i = 0; i < l->assignment->child_count; i++)
        if (session_of(l, i) == session && l->assignment->children[i].is_running &&
            start(l, i, err) < 0)
            return -1;
    return 0;
}

static int handle_address(struct launcher *l, const struct ps_ssh_frame *frame,
                          struct ps_error *err)
{
    struct ps_address_parts parts;
    if (l->bound)
        return 0;
    l->bound = ps_get_text(&(struct ps_cursor){frame->body}, l->deployment->arena);
    if (ps_address_split(&parts, l->bound, err) < 0)
        return -1;
    const char *host = ps_host_is_wildcard(parts.host) ? l->sessions->address : parts.host;
    return ps_supervisor_on_address(&l->supervisor, ps_address_join(host, parts.port).text, err);
}

static int handle_frame(struct launcher *l, struct session *session,
                        const struct ps_ssh_frame *frame, struct ps_error *err)
{
    static const struct ps_file output = {STDOUT_FILENO, "standard output"};
    if (session->state == HANDSHAKING)
        return frame->kind == PS_SSH_HELLO ? handle_hello(l, session, frame, err) : 0;
    if (frame->kind == PS_SSH_ADDRESS && session == l->sessions)
        return handle_address(l, frame, err);
    if (frame->kind == PS_SSH_OUTPUT && !l->has_output_failed)
        l->has_output_failed =
            ps_file_write(&output, frame->body.data, frame->body.size, &l->output_failure) < 0;
    if (frame->kind != PS_SSH_EXIT || frame->child >= l->assignment->child_count ||
        session_of(l, frame->child) != session || !l->assignment->children[frame->child].is_running)
        return 0;
    return ps_supervisor_on_exit(&l->supervisor, frame->child, (int)frame->number, session->where,
                                 err);
}

static int fail_to_start(const struct launcher *l, size_t host, bool was_handshaking, int status,
                         struct ps_error *err)
{
    const char *name = l->assignment->hosts[host].name;
    if (!l->sessions[host].channel.has_ended)
        return ps_fail_timeout(err, timeout_ms(l), "%s does not respond", name);
    if (was_handshaking)
        return ps_fail(err, "cannot send %s the key; `%s` must pass its standard input on", name,
                       l->config.client);
    if (WIFSIGNALED(status) || WEXITSTATUS(status) == 255)
        return ps_fail(err, "cannot log in to %s; `%s %s true` must work without a prompt", name,
                       l->config.client, name);
    return ps_fail(err,
                   "cannot run %s on %s: ssh ended with status %d; install pskit there, and give "
                   "--remote-program if its path differs",
                   l->config.program, name, WEXITSTATUS(status));
}

static int handle_disconnect(struct launcher *l, size_t host, struct ps_error *err)
{
    struct session *session = &l->sessions[host];
    bool was_up = session->state == UP, was_handshaking = session->state == HANDSHAKING;
    int status = disconnect(session);
    double pause_ms = session->is_overdue ? LATE_RETRY_MS : RETRY_MS;
    session->retry_at_ms = ps_clock_ms() + (was_up ? RETRY_MS / 4.0 : pause_ms);
    if (!session->address)
        return fail_to_start(l, host, was_handshaking, status, err);
    if (!was_up || l->supervisor.phase != PS_SUPERVISOR_RUNNING)
        return 0;
    char fault[400];
    snprintf(fault, sizeof fault, "the session%s %s", session->where,
             session->channel.has_ended ? "has ended" : "has timed out (--wait)");
    session->lost_at_ms = ps_clock_ms();
    if (ps_supervisor_allow_restart(&l->supervisor, fault, host == 0, err) == 0)
        return 0;
    err->kind = PS_ERROR_PASSING;
    return -1;
}

/* The job needs every server, so the servers of an unreachable host move to the first host, well
 * before server 0 would time out. Should the old processes come back, they stand by. */
static int fail_over_servers(struct launcher *l, size_t host, struct ps_error *err)
{
    const struct session *session = &l->sessions[host];
    double since_ms = session->state == UP ? session->channel.received_at_ms : session->lost_at_ms;
    bool is_away = ps_clock_ms() - since_ms > fmin(FAILOVER_MS, timeout_ms(l) / 2);
    if (host == 0 || !is_away || l->supervisor.phase != PS_SUPERVISOR_RUNNING)
        return 0;
    for (size_t i = 0; i < l->assignment->child_count; i++) {
        const struct ps_child *child = &l->assignment->children[i];
        if (session_of(l, i) != session || child->role != PS_ROLE_SERVER || !child->is_running)
            continue;
        ps_log_printf(l->deployment->log, PS_LOG_WARNING,
                      "%s does not answer; starting its server%s", l->assignment->hosts[host].name,
                      l->sessions[0].where);
        l->assignment->children[i].host = 0;
        if (start(l, i, err) < 0)
            return -1;
    }
    return 0;
}

static int reconnect(struct launcher *l, size_t host, struct ps_error *err)
{
    struct session *session = &l->sessions[host];
    if (isnan(session->lost_at_ms) || l->supervisor.phase != PS_SUPERVISOR_RUNNING)
        return 0;
    if (!session->is_overdue && ps_clock_ms() - session->lost_at_ms > timeout_ms(l)) {
        const char *name = l->assignment->hosts[host].name;
        if (host == 0)
            return ps_fail_timeout(err, timeout_ms(l), "%s cannot be reached", name);
        session->is_overdue = true;
        ps_log_printf(l->deployment->log, PS_LOG_WARNING,
                      "%s cannot be reached; the job goes on without it until it answers", name);
    }
    bool is_due = session->state == DOWN && ps_clock_ms() >= session->retry_at_ms;
    return is_due ? connect_host(l, host, err) : 0;
}

static int receive(struct launcher *l, size_t host, struct ps_error *err)
{
    struct session *session = &l->sessions[host];
    ps_ssh_channel_pump(&session->channel);
    int result =
        session->state == CONNECTING ? ps_ssh_channel_find_banner(&session->channel, err) : 0;
    if (result < 0) {
        disconnect(session);
        return ps_fail_prefix(err, "%s", l->assignment->hosts[host].name);
    }
    if (result > 0)
        session->state = HANDSHAKING;
    result = 0;
    for (struct ps_ssh_frame frame;
         session->state > CONNECTING && ps_ssh_channel_next(&session->channel, &frame);)
        result |= handle_frame(l, session, &frame, err);
    if (session->state == UP)
        ps_ssh_channel_heartbeat(&session->channel);
    if (session->channel.has_ended ||
        ps_clock_ms() - session->channel.received_at_ms > timeout_ms(l) + GRACE_MS)
        result |= handle_disconnect(l, host, err);
    return result;
}

/* Once the job is stopping, a child that is unreachable or was killed counts as exited. */
static int abandon_children(struct launcher *l, struct ps_error *err)
{
    int result = 0;
    for (size_t i = 0;
         l->supervisor.phase != PS_SUPERVISOR_RUNNING && i < l->assignment->child_count; i++)
        if (l->assignment->children[i].is_running &&
            (session_of(l, i)->state != UP || l->supervisor.phase == PS_SUPERVISOR_KILLED))
            result |= ps_supervisor_on_exit(&l->supervisor, i, W_EXITCODE(0, SIGKILL), "", err);
    return result;
}

static int collect(void *context, struct ps_error *err)
{
    struct launcher *l = context;
    int result = abandon_children(l, err);
    for (size_t host = 0; result == 0 && host < l->assignment->host_count; host++)
        if ((l->sessions[host].state != DOWN && receive(l, host, err) < 0) ||
            fail_over_servers(l, host, err) < 0 || reconnect(l, host, err) < 0)
            result = -1;
    return result;
}

/* No role starts before every host has answered. */
static int connect_all(struct launcher *l, struct ps_error *err)
{
    for (size_t host = 0; host < l->assignment->host_count; host++) {
        struct session *session = &l->sessions[host];
        session->lost_at_ms = NAN;
        snprintf(session->where, sizeof session->where, " on %s", l->assignment->hosts[host].name);
        if (connect_host(l, host, err) < 0)
            return -1;
    }
    for (size_t host = 0; host < l->assignment->host_count; host++) {
        while (l->sessions[host].state != UP) {
            await(l, -1, INFINITY);
            if (collect(l, err) < 0)
                return -1;
        }
    }
    return 0;
}

/* An agent exits when its input ends, but only after its roles have exited. */
static void disconnect_all(struct launcher *l)
{
    struct session *end = l->sessions + l->assignment->host_count;
    for (struct session *session = l->sessions; session < end; session++) {
        if (session->state == UP) {
            close(session->channel.output);
            session->channel.output = -1;
        }
    }
    double deadline_ms = ps_clock_ms() + DISCONNECT_MS;
    for (struct session *session = l->sessions; session < end; session++) {
        while (session->state == UP && !session->channel.has_ended &&
               poll(&(struct pollfd){session->channel.input, POLLIN}, 1,
                    ps_clock_timeout(deadline_ms)) > 0)
            ps_ssh_channel_pump(&session->channel);
        if (session->state != DOWN)
            disconnect(session);
    }
}

static int prepare(struct launcher *l, struct ps_error *err)
{
    struct ps_deployment *d = l->deployment;
    const struct ps_job_options *o = &d->options;
    struct ps_address last;
    if (!o->model && !o->init && !o->dir)
        return ps_fail_usage(err, "a new job needs --model");
    l->listen = d->listen ? d->listen : ":0";
    l->folder = ps_path_absolute(d->arena, "", err);
    if (!l->config.program)
        l->config.program = ps_install_tool_path(d->arena, "ps-run", err);
    l->supervisor = (struct ps_supervisor){.deployment = d,
                                           .callbacks = {l, start, send_signal, await, collect},
                                           .reads_pipe = o->stream};
    l->assignment = &l->supervisor.assignment;
    if (!l->folder || !l->config.program || ps_deployment_refuse_piped_inputs(d, err) < 0 ||
        ps_host_assignment_listen(&last, l->listen, o->servers - 1, err) < 0 ||
        (!o->dir && ps_deployment_set(d, "dir", ps_setup_name_run(d->arena, err), err) < 0) ||
        ps_host_assignment_make(l->assignment, d, err) < 0)
        return -1;
    size_t count = l->assignment->host_count;
    l->watched = ps_arena_allocate(d->arena, 2 * count + 1, sizeof *l->watched, err);
    l->sessions = ps_arena_allocate(d->arena, count, sizeof *l->sessions, err);
    return l->watched && l->sessions ? 0 : -1;
}

int ps_ssh_launcher_run(struct ps_deployment *deployment, struct ps_ssh_launcher_config config,
                        struct ps_error *err)
{
    struct launcher l = {deployment, config};
    if (prepare(&l, err) < 0)
        return -1;
    signal(SIGPIPE, SIG_IGN);
    int status = connect_all(&l, err) < 0 ? -1 : ps_supervisor_run(&l.supervisor, err);
    disconnect_all(&l);
    if (status != 0 || !l.has_output_failed)
        return status;
    *err = l.output_failure;
    return -1;
}
