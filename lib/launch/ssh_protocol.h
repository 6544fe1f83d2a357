/* What ps-run and its deputy on another machine say to each other, over the standard streams of
 * ssh. So nothing of the user's passes through a remote shell.
 *
 * The deputy first writes a line with its version, and ps-run then the line of a key file. Orders
 * and news follow in frames. Both ends are of one version, so this is no public format. */
#pragma once

#include "base/bytes.h"

#include <poll.h>
#include <sys/types.h>

/* The line feed ends whatever a login script has printed. */
#define PS_SSH_AGENT_BANNER "\npskit deputy "

enum ps_ssh_kind {
    PS_SSH_HEARTBEAT,
    PS_SSH_HELLO,     /* to ps-run. number: cores; body: the host's address, as a text */
    PS_SSH_ADDRESS,   /* body: what server 0 has bound, as a text */
    PS_SSH_OUTPUT,    /* body: of the roles' standard output */
    PS_SSH_EXIT,      /* child; number: its wait status */
    PS_SSH_CONFIGURE, /* to the deputy. number: it has server 0; body: patience, and the folder */
    PS_SSH_START,     /* child; number: its role; body: its options, as texts */
    PS_SSH_SIGNAL,    /* child; number */
};

struct ps_ssh_frame {
    enum ps_ssh_kind kind;
    uint32_t child, number;
    struct ps_span body;
};

/* One end. Nothing blocks. */
struct ps_ssh_channel {
    int input, output;
    struct ps_buffer inbox, outbox;
    size_t taken_size; /* of the inbox */
    double heard_at_ms, beat_at_ms;
    bool has_ended; /* its input, or it makes no sense */
};

/* Takes the descriptors over. */
void ps_ssh_channel_open(struct ps_ssh_channel *line, int input, int output);
void ps_ssh_channel_close(struct ps_ssh_channel *line);

/* Fills two places, for poll(). It is due every PS_SSH_HEARTBEAT_MS at the latest. */
enum { PS_SSH_HEARTBEAT_MS = 500 };
void ps_ssh_channel_watch(const struct ps_ssh_channel *line, struct pollfd *watched);

/* Reads what has come, and writes what is waiting. */
void ps_ssh_channel_pump(struct ps_ssh_channel *line);

/* Sends a beat if one is due. */
void ps_ssh_channel_heartbeat(struct ps_ssh_channel *line);

void ps_ssh_channel_send(struct ps_ssh_channel *line, struct ps_ssh_frame frame);

/* Takes a body over, and frees it. */
void ps_ssh_channel_send_body(struct ps_ssh_channel *line, struct ps_ssh_frame frame,
                              struct ps_buffer *body);

/* The frame holds until the next move. */
bool ps_ssh_channel_next(struct ps_ssh_channel *line, struct ps_ssh_frame *frame);

/* Passes over all up to the deputy's first line. Returns 1, 0 if it has yet to come, or -1. */
PS_MUST_CHECK int ps_ssh_channel_find_banner(struct ps_ssh_channel *line, struct ps_error *err);

/* Starts `client HOST PROGRAM --deputy`, where the client is a shell's words, and opens the line to
 * it. The process cannot outlive us. */
PS_MUST_CHECK pid_t ps_ssh_start(struct ps_ssh_channel *line, const char *client, const char *host,
                                 const char *program, struct ps_error *err);
