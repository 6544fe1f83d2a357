#include "launch/ssh_launcher.h"

#include "launch/host_assignment.h"
#include "launch/ssh_protocol.h"
#include "os/clock.h"
#include "os/home.h"
#include "runtime/setup/setup.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PATIENCE_MIN_MS = 3000,
    GRACE_MS = 2000, /* a silent deputy has ended its roles before we start others */
    RETRY_MS = 2000,
    LATE_RETRY_MS = 30000, /* for a host that has been away for all of --wait */
    PARTING_MS = 10000,
    EVACUATION_MS = 60000,
};

struct link {
    enum { DOWN, CALLING, FOUND, UP } state;
    pid_t client;
    struct ps_ssh_channel line;
    double lost_at_ms; /* NaN unless it is to be called again */
    double retry_at_ms;
    bool is_overdue; /* the job goes on without it */
    size_t core_count;
    const char *address; /* NULL until it has been up */
    char place[300];     /* " on HOST" */
};

struct cluster {
    struct ps_deployment *deployment;
    struct ps_ssh_launcher_config config;
    struct ps_supervisor supervisor;
    struct ps_host_assignment plan;
    struct link *links;     /* by host */
    struct pollfd *watched; /* two for each, and one more */
    const char *folder, *listen;
    const char *bound;      /* by server 0, or NULL before it has */
    bool has_output_failed; /* the job goes on without a reader */
    struct ps_error output_failure;
};

static double patience_ms(const struct cluster *c)
{
    return fmax(c->config.wait_ms, PATIENCE_MIN_MS);
}

static struct link *link_of(const struct cluster *c, size_t child)
{
    return &c->links[c->plan.seats[child].host];
}

static void add_options(struct ps_command *command, const struct cluster *c, size_t child)
{
    const struct ps_child *who = &c->plan.children[child];
    struct ps_address listen;
    ps_host_assignment_add_options(command, &c->plan, child, c->deployment->config,
                                   link_of(c, child)->core_count);
    if (child > 0 || c->deployment->config->is_quiet)
        ps_command_add(command, "--quiet");
    if (child == 0) {
        ps_command_add_option(command, "listen", c->bound ? c->bound : c->listen);
        ps_command_add_settings(command, &c->deployment->job);
        return;
    }
    ps_command_add_option(command, "connect", c->supervisor.address.text);
    if (who->role != PS_ROLE_SERVER)
        return;
    command->has_failed |=
        ps_host_assignment_listen(&listen, c->listen, who->index, command->err) < 0;
    ps_command_add_option(command, "listen", command->has_failed ? NULL : listen.text);
}

/* On a host that is being called again, it starts once that answers. */
static int start(void *context, size_t child, struct ps_error *err)
{
    const struct cluster *c = context;
    struct link *link = link_of(c, child);
    if (link->state != UP)
        return 0;
    struct ps_arena arena = {0};
    struct ps_command command = {&arena, err};
    struct ps_buffer body = {0};
    add_options(&command, c, child);
    for (size_t i = 0; i < command.words.count; i++)
        ps_put_text(&body, command.words.items[i]);
    struct ps_ssh_frame frame = {PS_SSH_START, (uint32_t)child, c->plan.children[child].role};
    if (!command.has_failed)
        ps_ssh_channel_send_body(&link->line, frame, &body);
    ps_buffer_free(&body);
    ps_arena_free(&arena);
    return command.has_failed ? -1 : 0;
}

static void send_signal(void *context, size_t child, int signal_number)
{
    struct link *link = link_of(context, child);
    if (link->state == UP)
        ps_ssh_channel_send(&link->line, (struct ps_ssh_frame){PS_SSH_SIGNAL, (uint32_t)child,
                                                               (uint32_t)signal_number});
}

static void await(void *context, int descriptor, double deadline_ms)
{
    const struct cluster *c = context;
    size_t count = 1;
    c->watched[0] = (struct pollfd){descriptor, POLLIN};
    for (const struct link *link = c->links; link < c->links + c->plan.host_count; link++) {
        if (link->state != DOWN) {
            ps_ssh_channel_watch(&link->line, c->watched + count);
            count += 2;
        }
    }
    poll(c->watched, count,
         ps_clock_timeout(fmin(deadline_ms, ps_clock_ms() + PS_SSH_HEARTBEAT_MS)));
}

static int call(struct cluster *c, size_t host, struct ps_error *err)
{
    struct link *link = &c->links[host];
    link->client = ps_ssh_start(&link->line, c->config.client, c->plan.hosts[host].name,
                                c->config.program, err);
    link->state = link->client < 0 ? DOWN : CALLING;
    return link->client < 0 ? -1 : 0;
}

/* Returns the client's wait status. It gets a moment to say why it ends, and to clean up. */
static int hang_up(struct link *link)
{
    int status = 0;
    ps_ssh_channel_close(&link->line);
    for (int round = 0; waitpid(link->client, &status, WNOHANG) == 0; round++) {
        if (round >= (link->line.has_ended ? 100 : 0))
            kill(link->client, round < 200 ? SIGTERM : SIGKILL);
        poll(NULL, 0, 5);
    }
    link->state = DOWN;
    return status;
}

static int take_greeting(struct cluster *c, struct link *link, const struct ps_ssh_frame *frame,
                         struct ps_error *err)
{
    if (ps_key_write(c->config.key, &(struct ps_file){link->line.output, "the key"}, err) < 0) {
        link->line.has_ended = true;
        return 0;
    }
    link->state = UP;
    link->core_count = PS_MAX(frame->number, 1);
    link->address = ps_get_text(&(struct ps_cursor){frame->body}, c->deployment->arena);
    link->lost_at_ms = NAN;
    link->is_overdue = false;
    struct ps_buffer body = {0};
    ps_put_f64(&body, patience_ms(c));
    ps_put_text(&body, c->folder);
    ps_ssh_channel_send_body(
        &link->line, (struct ps_ssh_frame){PS_SSH_CONFIGURE, .number = link == c->links}, &body);
    for (size_t i = 0; i < c->plan.child_count; i++)
        if (link_of(c, i) == link && c->plan.children[i].is_running && start(c, i, err) < 0)
            return -1;
    return 0;
}

static int take_address(struct cluster *c, const struct ps_ssh_frame *frame, struct ps_error *err)
{
    struct ps_address_parts parts;
    if (c->bound)
        return 0;
    c->bound = ps_get_text(&(struct ps_cursor){frame->body}, c->deployment->arena);
    if (ps_address_split(&parts, c->bound, err) < 0)
        return -1;
    const char *host = ps_host_is_wildcard(parts.host) ? c->links->address : parts.host;
    return ps_supervisor_take_address(&c->supervisor, ps_address_join(host, parts.port).text, err);
}

static int take_frame(struct cluster *c, struct link *link, const struct ps_ssh_frame *frame,
                      struct ps_error *err)
{
    static const struct ps_file output = {STDOUT_FILENO, "standard output"};
    if (link->state == FOUND)
        return frame->kind == PS_SSH_HELLO ? take_greeting(c, link, frame, err) : 0;
    if (frame->kind == PS_SSH_ADDRESS && link == c->links)
        return take_address(c, frame, err);
    if (frame->kind == PS_SSH_OUTPUT && !c->has_output_failed)
        c->has_output_failed =
            ps_file_write(&output, frame->body.data, frame->body.size, &c->output_failure) < 0;
    if (frame->kind != PS_SSH_EXIT || frame->child >= c->plan.child_count ||
        link_of(c, frame->child) != link || !c->plan.children[frame->child].is_running)
        return 0;
    return ps_supervisor_take_exit(&c->supervisor, frame->child, (int)frame->number, link->place,
                                   err);
}

static int fail_to_start(const struct cluster *c, size_t host, bool was_found, int status,
                         struct ps_error *err)
{
    const char *name = c->plan.hosts[host].name;
    if (!c->links[host].line.has_ended)
        return ps_fail_timeout(err, patience_ms(c), "%s is silent", name);
    if (was_found)
        return ps_fail(err, "cannot send %s the key; `%s` must pass its standard input on", name,
                       c->config.client);
    if (WIFSIGNALED(status) || WEXITSTATUS(status) == 255)
        return ps_fail(err, "cannot log in to %s; `%s %s true` must work without a question", name,
                       c->config.client, name);
    return ps_fail(err,
                   "cannot run %s on %s: ssh ended with status %d; install pskit there, and give "
                   "--remote-program if its path is another",
                   c->config.program, name, WEXITSTATUS(status));
}

static int take_loss(struct cluster *c, size_t host, struct ps_error *err)
{
    struct link *link = &c->links[host];
    bool was_up = link->state == UP, was_found = link->state == FOUND;
    int status = hang_up(link);
    double pause_ms = link->is_overdue ? LATE_RETRY_MS : RETRY_MS;
    link->retry_at_ms = ps_clock_ms() + (was_up ? RETRY_MS / 4.0 : pause_ms);
    if (!link->address)
        return fail_to_start(c, host, was_found, status, err);
    if (!was_up || c->supervisor.phase != PS_SUPERVISING)
        return 0;
    char loss[400];
    snprintf(loss, sizeof loss, "the session%s %s", link->place,
             link->line.has_ended ? "has ended" : "has fallen silent (--wait)");
    link->lost_at_ms = ps_clock_ms();
    if (ps_supervisor_allow_restart(&c->supervisor, loss, host == 0, err) == 0)
        return 0;
    err->kind = PS_ERROR_PASSING;
    return -1;
}

/* The job needs every server, so those of a host that is away move to the first host, well before
 * server 0 would give up. Should the old ones come back, they stand by. */
static int evacuate_servers(struct cluster *c, size_t host, struct ps_error *err)
{
    const struct link *link = &c->links[host];
    double since_ms = link->state == UP ? link->line.heard_at_ms : link->lost_at_ms;
    bool is_away = ps_clock_ms() - since_ms > fmin(EVACUATION_MS, patience_ms(c) / 2);
    if (host == 0 || !is_away || c->supervisor.phase != PS_SUPERVISING)
        return 0;
    for (size_t i = 0; i < c->plan.child_count; i++) {
        const struct ps_child *child = &c->plan.children[i];
        if (link_of(c, i) != link || child->role != PS_ROLE_SERVER || !child->is_running)
            continue;
        ps_log_say(c->deployment->config->log, PS_LOG_WARNING,
                   "%s does not answer; starting its server%s", c->plan.hosts[host].name,
                   c->links[0].place);
        c->plan.seats[i].host = 0;
        if (start(c, i, err) < 0)
            return -1;
    }
    return 0;
}

static int call_again(struct cluster *c, size_t host, struct ps_error *err)
{
    struct link *link = &c->links[host];
    if (isnan(link->lost_at_ms) || c->supervisor.phase != PS_SUPERVISING)
        return 0;
    if (!link->is_overdue && ps_clock_ms() - link->lost_at_ms > patience_ms(c)) {
        const char *name = c->plan.hosts[host].name;
        if (host == 0)
            return ps_fail_timeout(err, patience_ms(c), "%s cannot be reached", name);
        link->is_overdue = true;
        ps_log_say(c->deployment->config->log, PS_LOG_WARNING,
                   "%s cannot be reached; the job goes on without it until it answers", name);
    }
    return link->state == DOWN && ps_clock_ms() >= link->retry_at_ms ? call(c, host, err) : 0;
}

static int listen_to(struct cluster *c, size_t host, struct ps_error *err)
{
    struct link *link = &c->links[host];
    ps_ssh_channel_pump(&link->line);
    int result = link->state == CALLING ? ps_ssh_channel_find_banner(&link->line, err) : 0;
    if (result < 0) {
        hang_up(link);
        return ps_fail_within(err, "%s", c->plan.hosts[host].name);
    }
    link->state = result > 0 ? FOUND : link->state;
    result = 0;
    for (struct ps_ssh_frame frame;
         link->state > CALLING && ps_ssh_channel_next(&link->line, &frame);)
        result |= take_frame(c, link, &frame, err);
    if (link->state == UP)
        ps_ssh_channel_heartbeat(&link->line);
    if (link->line.has_ended || ps_clock_ms() - link->line.heard_at_ms > patience_ms(c) + GRACE_MS)
        result |= take_loss(c, host, err);
    return result;
}

/* Once the job ends, no role is waited for that cannot be heard from, or that has been killed. */
static int write_off(struct cluster *c, struct ps_error *err)
{
    int result = 0;
    for (size_t i = 0; c->supervisor.phase != PS_SUPERVISING && i < c->plan.child_count; i++)
        if (c->plan.children[i].is_running &&
            (link_of(c, i)->state != UP || c->supervisor.phase == PS_KILLED))
            result |= ps_supervisor_take_exit(&c->supervisor, i, W_EXITCODE(0, SIGKILL), "", err);
    return result;
}

static int collect(void *context, struct ps_error *err)
{
    struct cluster *c = context;
    int result = write_off(c, err);
    for (size_t host = 0; result == 0 && host < c->plan.host_count; host++)
        if ((c->links[host].state != DOWN && listen_to(c, host, err) < 0) ||
            evacuate_servers(c, host, err) < 0 || call_again(c, host, err) < 0)
            result = -1;
    return result;
}

/* No role starts before every host has answered. */
static int call_all(struct cluster *c, struct ps_error *err)
{
    for (size_t host = 0; host < c->plan.host_count; host++) {
        struct link *link = &c->links[host];
        link->lost_at_ms = NAN;
        snprintf(link->place, sizeof link->place, " on %s", c->plan.hosts[host].name);
        if (call(c, host, err) < 0)
            return -1;
    }
    for (size_t host = 0; host < c->plan.host_count; host++) {
        while (c->links[host].state != UP) {
            await(c, -1, INFINITY);
            if (collect(c, err) < 0)
                return -1;
        }
    }
    return 0;
}

/* A deputy leaves when its input ends, but only once its roles are gone. */
static void part(struct cluster *c)
{
    struct link *end = c->links + c->plan.host_count;
    for (struct link *link = c->links; link < end; link++) {
        if (link->state == UP) {
            close(link->line.output);
            link->line.output = -1;
        }
    }
    double deadline_ms = ps_clock_ms() + PARTING_MS;
    for (struct link *link = c->links; link < end; link++) {
        while (link->state == UP && !link->line.has_ended &&
               poll(&(struct pollfd){link->line.input, POLLIN}, 1, ps_clock_timeout(deadline_ms)) >
                   0)
            ps_ssh_channel_pump(&link->line);
        if (link->state != DOWN)
            hang_up(link);
    }
}

static int prepare(struct cluster *c, struct ps_error *err)
{
    struct ps_deployment *d = c->deployment;
    const struct ps_job_options *o = &d->options;
    struct ps_address last;
    if (!o->model && !o->init && !o->dir)
        return ps_fail_usage(err, "a new job needs --model");
    c->config.client = c->config.client ? c->config.client : "ssh";
    c->listen = d->config->listen ? d->config->listen : ":0";
    if (ps_deployment_refuse_input(d, err) < 0 ||
        ps_host_assignment_listen(&last, c->listen, o->servers - 1, err) < 0 ||
        (!o->dir && ps_deployment_set(d, "dir", ps_setup_name_run(d->arena, err), err) < 0) ||
        ps_host_assignment_make(&c->plan, d, c->config.list, err) < 0 ||
        !(c->folder = ps_path_absolute(d->arena, "", err)) ||
        (!c->config.program && !(c->config.program = ps_home_tool(d->arena, "ps-run", err))))
        return -1;
    size_t count = c->plan.host_count;
    c->supervisor = (struct ps_supervisor){d->config,
                                           {c, start, send_signal, await, collect},
                                           o->stream,
                                           c->plan.children,
                                           c->plan.child_count};
    c->watched = ps_arena_allocate(d->arena, 2 * count + 1, sizeof *c->watched, err);
    return c->watched && (c->links = ps_arena_allocate(d->arena, count, sizeof *c->links, err))
               ? 0
               : -1;
}

int ps_ssh_launcher_run(struct ps_deployment *deployment, struct ps_ssh_launcher_config config,
                        struct ps_error *err)
{
    struct cluster c = {deployment, config};
    if (prepare(&c, err) < 0)
        return -1;
    signal(SIGPIPE, SIG_IGN);
    int status = call_all(&c, err) < 0 ? -1 : ps_supervisor_run(&c.supervisor, err);
    part(&c);
    if (status != 0 || !c.has_output_failed)
        return status;
    *err = c.output_failure;
    return -1;
}
