#include "launch/ssh_protocol.h"

#include "launch/quote.h"
#include "os/clock.h"
#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A body holds at most a command line. */
enum { HEAD_SIZE = 13, BODY_SIZE_MAX = 16 << 20, NOISE_SIZE_MAX = 1 << 20, PIECE_SIZE = 1 << 16 };

void ps_ssh_channel_open(struct ps_ssh_channel *line, int input, int output)
{
    *line = (struct ps_ssh_channel){input, output, .heard_at_ms = ps_clock_ms()};
    fcntl(input, F_SETFL, fcntl(input, F_GETFL) | O_NONBLOCK);
    fcntl(output, F_SETFL, fcntl(output, F_GETFL) | O_NONBLOCK);
}

void ps_ssh_channel_close(struct ps_ssh_channel *line)
{
    close(line->input);
    if (line->output >= 0)
        close(line->output);
    ps_buffer_free(&line->inbox);
    ps_buffer_free(&line->outbox);
}

void ps_ssh_channel_watch(const struct ps_ssh_channel *line, struct pollfd *watched)
{
    watched[0] = (struct pollfd){line->input, POLLIN};
    watched[1] = (struct pollfd){line->outbox.size > 0 ? line->output : -1, POLLOUT};
}

static void drop_front(struct ps_buffer *buffer, size_t size)
{
    if (size > 0)
        memmove(buffer->data, buffer->data + size, buffer->size -= size);
}

/* An end that no longer reads may yet have news on the way, so only the input ends the line. */
static void flush(struct ps_ssh_channel *line)
{
    ssize_t size =
        line->outbox.size ? write(line->output, line->outbox.data, line->outbox.size) : 0;
    if (size >= 0 || errno != EAGAIN)
        drop_front(&line->outbox, size < 0 ? line->outbox.size : (size_t)size);
}

void ps_ssh_channel_pump(struct ps_ssh_channel *line)
{
    uint8_t piece[PIECE_SIZE];
    flush(line);
    drop_front(&line->inbox, line->taken_size);
    line->taken_size = 0;
    ssize_t size = read(line->input, piece, sizeof piece);
    if (size > 0) {
        ps_put_bytes(&line->inbox, piece, (size_t)size);
        line->heard_at_ms = ps_clock_ms();
    }
    line->has_ended |=
        size == 0 || (size < 0 && errno != EAGAIN) || line->inbox.failed || line->outbox.failed;
}

void ps_ssh_channel_heartbeat(struct ps_ssh_channel *line)
{
    if (line->outbox.size > 0 || ps_clock_ms() - line->beat_at_ms < PS_SSH_HEARTBEAT_MS)
        return;
    line->beat_at_ms = ps_clock_ms();
    ps_ssh_channel_send(line, (struct ps_ssh_frame){PS_SSH_HEARTBEAT});
}

void ps_ssh_channel_send(struct ps_ssh_channel *line, struct ps_ssh_frame frame)
{
    ps_put_u8(&line->outbox, frame.kind);
    ps_put_u32(&line->outbox, frame.child);
    ps_put_u32(&line->outbox, frame.number);
    ps_put_span(&line->outbox, frame.body);
    if (!line->outbox.failed)
        flush(line);
}

void ps_ssh_channel_send_body(struct ps_ssh_channel *line, struct ps_ssh_frame frame,
                              struct ps_buffer *body)
{
    frame.body = ps_buffer_span(body);
    line->outbox.failed |= body->failed;
    ps_ssh_channel_send(line, frame);
    ps_buffer_free(body);
}

bool ps_ssh_channel_next(struct ps_ssh_channel *line, struct ps_ssh_frame *frame)
{
    size_t left = line->inbox.size - line->taken_size;
    if (left < HEAD_SIZE)
        return false;
    struct ps_cursor cursor = {{line->inbox.data + line->taken_size, left}};
    frame->kind = ps_get_u8(&cursor);
    frame->child = ps_get_u32(&cursor);
    frame->number = ps_get_u32(&cursor);
    size_t size = ps_get_u32(&cursor);
    if (frame->kind > PS_SSH_SIGNAL || size > BODY_SIZE_MAX) {
        line->has_ended = true;
        return false;
    }
    frame->body = ps_get_bytes(&cursor, size);
    line->taken_size += cursor.failed ? 0 : HEAD_SIZE + size;
    return !cursor.failed;
}

int ps_ssh_channel_find_banner(struct ps_ssh_channel *line, struct ps_error *err)
{
    const char *all = (const char *)line->inbox.data;
    size_t size = line->inbox.size, mark_size = strlen(PS_SSH_AGENT_BANNER);
    const char *mark = size ? memmem(all, size, PS_SSH_AGENT_BANNER, mark_size) : NULL;
    const char *version = mark ? mark + mark_size : NULL;
    const char *end = mark ? memchr(version, '\n', size - (size_t)(version - all)) : NULL;
    if (!end)
        return size > NOISE_SIZE_MAX ? ps_fail(err, "what answers there is not ps-run") : 0;
    size_t length = (size_t)(end - version);
    if (length != strlen(PS_VERSION) || memcmp(version, PS_VERSION, length) != 0)
        return ps_fail(err, "it has pskit %.*s, and this is %s", (int)PS_MIN(length, 40), version,
                       PS_VERSION);
    line->taken_size = (size_t)(end + 1 - all);
    return 1;
}

/* Of two values for an option, ssh takes the first, and so the user's. */
static pid_t start_client(const char *client, const char *host, const char *program,
                          const int *streams, struct ps_error *err)
{
    struct ps_buffer script = {0}, remote = {0};
    ps_put_print(&script, "exec %s \"$@\"%c", client, '\0');
    ps_put_shell_words(&remote, (const char *const[]){"exec", program, "--deputy", NULL}, " ");
    ps_put_u8(&remote, '\0');
    const char *const arguments[] = {"/bin/sh",
                                     "-c",
                                     (const char *)script.data,
                                     "sh",
                                     "-T",
                                     "-oBatchMode=yes",
                                     "-oConnectTimeout=30",
                                     "--",
                                     host,
                                     (const char *)remote.data,
                                     NULL};
    pid_t pid = ps_buffer_check(&script, err) < 0 || ps_buffer_check(&remote, err) < 0
                    ? -1
                    : ps_process_start_with(arguments, streams, (const int[]){-1}, err);
    ps_buffer_free(&script);
    ps_buffer_free(&remote);
    return pid;
}

pid_t ps_ssh_start(struct ps_ssh_channel *line, const char *client, const char *host,
                   const char *program, struct ps_error *err)
{
    int there[2] = {-1, -1}, back[2] = {-1, -1};
    pid_t pid = pipe2(there, O_CLOEXEC) < 0 || pipe2(back, O_CLOEXEC) < 0
                    ? ps_fail_errno(err, "cannot make a pipe")
                    : start_client(client, host, program, (const int[]){there[0], back[1]}, err);
    const int ends[] = {there[0], back[1], there[1], back[0]};
    for (size_t i = 0; i < (pid < 0 ? 4 : 2); i++)
        if (ends[i] >= 0)
            close(ends[i]);
    if (pid > 0)
        ps_ssh_channel_open(line, back[0], there[1]);
    return pid;
}
