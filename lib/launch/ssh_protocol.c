#include "launch/ssh_protocol.h"

#include "launch/quote.h"
#include "os/clock.h"
#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A body holds at most a command line. */
enum {
    HEADER_SIZE = 13,
    BODY_SIZE_MAX = 16 << 20,
    LOGIN_OUTPUT_SIZE_MAX = 1 << 20,
    PIECE_SIZE = 1 << 16
};

void ps_ssh_channel_open(struct ps_ssh_channel *channel, int input, int output)
{
    *channel = (struct ps_ssh_channel){input, output, .received_at_ms = ps_clock_ms()};
    fcntl(input, F_SETFL, fcntl(input, F_GETFL) | O_NONBLOCK);
    fcntl(output, F_SETFL, fcntl(output, F_GETFL) | O_NONBLOCK);
}

void ps_ssh_channel_close(struct ps_ssh_channel *channel)
{
    close(channel->input);
    if (channel->output >= 0)
        close(channel->output);
    ps_buffer_free(&channel->inbox);
    ps_buffer_free(&channel->outbox);
}

void ps_ssh_channel_watch(const struct ps_ssh_channel *channel, struct pollfd *watched)
{
    watched[0] = (struct pollfd){channel->input, POLLIN};
    watched[1] = (struct pollfd){channel->outbox.size > 0 ? channel->output : -1, POLLOUT};
}

static void drop_front(struct ps_buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (size > 0)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

/* A peer that has stopped reading may still have frames in flight, so a write error only drops the
 * output, and only the input ends the channel. */
static void flush(struct ps_ssh_channel *channel)
{
    struct ps_buffer *outbox = &channel->outbox;
    ssize_t size = outbox->size ? write(channel->output, outbox->data, outbox->size) : 0;
    if (size >= 0 || errno != EAGAIN)
        drop_front(outbox, size < 0 ? outbox->size : (size_t)size);
}

void ps_ssh_channel_pump(struct ps_ssh_channel *channel)
{
    uint8_t piece[PIECE_SIZE];
    flush(channel);
    drop_front(&channel->inbox, channel->consumed_size);
    channel->consumed_size = 0;
    ssize_t size = read(channel->input, piece, sizeof piece);
    if (size > 0) {
        ps_put_bytes(&channel->inbox, piece, (size_t)size);
        channel->received_at_ms = ps_clock_ms();
    }
    channel->has_ended |= size == 0 || (size < 0 && errno != EAGAIN) || channel->inbox.failed ||
                          channel->outbox.failed;
}

void ps_ssh_channel_heartbeat(struct ps_ssh_channel *channel)
{
    if (channel->outbox.size > 0 || ps_clock_ms() - channel->heartbeat_at_ms < PS_SSH_HEARTBEAT_MS)
        return;
    channel->heartbeat_at_ms = ps_clock_ms();
    ps_ssh_channel_send(channel, (struct ps_ssh_frame){PS_SSH_HEARTBEAT});
}

void ps_ssh_channel_send(struct ps_ssh_channel *channel, struct ps_ssh_frame frame)
{
    ps_put_u8(&channel->outbox, frame.kind);
    ps_put_u32(&channel->outbox, frame.child);
    ps_put_u32(&channel->outbox, frame.number);
    ps_put_span(&channel->outbox, frame.body);
    if (!channel->outbox.failed)
        flush(channel);
}

void ps_ssh_channel_send_body(struct ps_ssh_channel *channel, struct ps_ssh_frame frame,
                              struct ps_buffer *body)
{
    frame.body = ps_buffer_span(body);
    channel->outbox.failed |= body->failed;
    ps_ssh_channel_send(channel, frame);
    ps_buffer_free(body);
}

bool ps_ssh_channel_next(struct ps_ssh_channel *channel, struct ps_ssh_frame *frame)
{
    size_t left = channel->inbox.size - channel->consumed_size;
    if (left < HEADER_SIZE)
        return false;
    struct ps_cursor cursor = {{channel->inbox.data + channel->consumed_size, left}};
    frame->kind = ps_get_u8(&cursor);
    frame->child = ps_get_u32(&cursor);
    frame->number = ps_get_u32(&cursor);
    size_t size = ps_get_u32(&cursor);
    if (frame->kind > PS_SSH_SIGNAL || size > BODY_SIZE_MAX) {
        channel->has_ended = true;
        return false;
    }
    frame->body = ps_get_bytes(&cursor, size);
    channel->consumed_size += cursor.failed ? 0 : HEADER_SIZE + size;
    return !cursor.failed;
}

int ps_ssh_channel_find_banner(struct ps_ssh_channel *channel, struct ps_error *err)
{
    const char *all = (const char *)channel->inbox.data;
    size_t size = channel->inbox.size, banner_size = strlen(PS_SSH_AGENT_BANNER);
    const char *banner = size ? memmem(all, size, PS_SSH_AGENT_BANNER, banner_size) : NULL;
    const char *version = banner ? banner + banner_size : NULL;
    const char *end = banner ? memchr(version, '\n', size - (size_t)(version - all)) : NULL;
    if (!end)
        return size > LOGIN_OUTPUT_SIZE_MAX ? ps_fail(err, "what answers there is not ps-run") : 0;
    size_t length = (size_t)(end - version);
    if (length != strlen(PS_VERSION) || memcmp(version, PS_VERSION, length) != 0)
        return ps_fail(err, "it has pskit %.*s, and this is %s", (int)PS_MIN(length, 40), version,
                       PS_VERSION);
    channel->consumed_size = (size_t)(end + 1 - all);
    return 1;
}

/* Of two values for an option, ssh takes the first, so the user's options win over these. */
static pid_t start_client(const char *client, const char *host, const char *program,
                          const int *streams, struct ps_error *err)
{
    struct ps_buffer script = {0}, remote = {0};
    ps_put_print(&script, "exec %s \"$@\"%c", client, '\0');
    ps_put_print(&remote, "exec ");
    ps_put_shell_word(&remote, program);
    ps_put_print(&remote, " --deputy%c", '\0');
    const char *sh = (const char *)script.data, *command = (const char *)remote.data;
    const char *const arguments[] = {
        "/bin/sh", "-c", sh,      "sh", "-T", "-oBatchMode=yes", "-oConnectTimeout=30",
        "--",      host, command, NULL};
    pid_t pid = -1;
    if (ps_buffer_check(&script, err) == 0 && ps_buffer_check(&remote, err) == 0)
        pid = ps_process_start(arguments, streams, (const int[]){-1}, err);
    ps_buffer_free(&script);
    ps_buffer_free(&remote);
    return pid;
}

pid_t ps_ssh_start(struct ps_ssh_channel *channel, const char *client, const char *host,
                   const char *program, struct ps_error *err)
{
    int to_agent[2] = {-1, -1}, from_agent[2] = {-1, -1};
    pid_t pid =
        pipe2(to_agent, O_CLOEXEC) < 0 || pipe2(from_agent, O_CLOEXEC) < 0
            ? ps_fail_errno(err, "cannot create a pipe")
            : start_client(client, host, program, (const int[]){to_agent[0], from_agent[1]}, err);
    const int ends[] = {to_agent[0], from_agent[1], to_agent[1], from_agent[0]};
    for (size_t i = 0; i < (pid < 0 ? 4 : 2); i++)
        if (ends[i] >= 0)
            close(ends[i]);
    if (pid > 0)
        ps_ssh_channel_open(channel, from_agent[0], to_agent[1]);
    return pid;
}
