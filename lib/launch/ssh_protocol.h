/* The protocol between ps-run and its agent on another machine, over the standard streams of ssh.
 * Options and the key travel in the stream, so no remote shell ever sees them.
 *
 * The agent first writes a banner with its version, and ps-run answers with the line of a key file.
 * Frames follow in both directions. Both ends must have the same version, so the format is private.
 * A channel belongs to one thread. */
#pragma once

#include "base/bytes.h"

#include <poll.h>
#include <sys/types.h>

/* The line feed ends whatever a login script has printed. */
#define PS_SSH_AGENT_BANNER "\npskit deputy "

enum ps_ssh_kind {
    PS_SSH_HEARTBEAT,

    /* From the agent. */
    PS_SSH_HELLO,   /* number: the host's cores; body: its address, as a text */
    PS_SSH_ADDRESS, /* body: the address that server 0 has bound, as a text */
    PS_SSH_OUTPUT,  /* body: bytes of the roles' standard output */
    PS_SSH_EXIT,    /* child; number: its wait status */

    /* To the agent. */
    PS_SSH_CONFIGURE, /* number: 1 on server 0's host; body: the timeout and the working folder */
    PS_SSH_START,     /* child; number: its role; body: its options, as texts */
    PS_SSH_SIGNAL,    /* child; number: the signal */
};

struct ps_ssh_frame {
    enum ps_ssh_kind kind;
    uint32_t child, number;
    struct ps_span body;
};

/* One end of the connection. No call blocks. */
struct ps_ssh_channel {
    int input, output;
    struct ps_buffer inbox, outbox;
    size_t consumed_size; /* of the inbox */
    double received_at_ms, heartbeat_at_ms;
    bool has_ended; /* the input has ended or is malformed */
};

/* Takes ownership of the descriptors. */
void ps_ssh_channel_open(struct ps_ssh_channel *channel, int input, int output);
void ps_ssh_channel_close(struct ps_ssh_channel *channel);

/* Fills two entries for poll(), whose timeout must be at most PS_SSH_HEARTBEAT_MS. */
enum { PS_SSH_HEARTBEAT_MS = 500 };
void ps_ssh_channel_watch(const struct ps_ssh_channel *channel, struct pollfd *watched);

/* Reads the available input, and writes the pending output. */
void ps_ssh_channel_pump(struct ps_ssh_channel *channel);

/* Sends a heartbeat if one is due. */
void ps_ssh_channel_heartbeat(struct ps_ssh_channel *channel);

void ps_ssh_channel_send(struct ps_ssh_channel *channel, struct ps_ssh_frame frame);

/* Sends the frame with the body, and frees the body. */
void ps_ssh_channel_send_body(struct ps_ssh_channel *channel, struct ps_ssh_frame frame,
                              struct ps_buffer *body);

/* Returns whether a whole frame has arrived. Its body is valid until the next pump. */
bool ps_ssh_channel_next(struct ps_ssh_channel *channel, struct ps_ssh_frame *frame);

/* Skips the input up to the end of the agent's banner. Returns 1, 0 if the banner has yet to
 * arrive, or -1. */
PS_MUST_CHECK int ps_ssh_channel_find_banner(struct ps_ssh_channel *channel, struct ps_error *err);

/* Runs `CLIENT HOST PROGRAM --deputy` and opens the channel to the agent. `client` is a shell
 * command, such as "ssh -p 2200". The process cannot outlive the caller. */
PS_MUST_CHECK pid_t ps_ssh_start(struct ps_ssh_channel *channel, const char *client,
                                 const char *host, const char *program, struct ps_error *err);
