/* Both verbs print the address that a worker should connect to, and pass its frames on. */
#include "intruder.h"

#include "net/socket.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SIZES_SIZE = 8, SPARED_FRAMES = 24 };

struct lane {
    int from, to;
    size_t greeting_size;
    int delay_ms; /* or 0, to do harm */
};

static bool read_frame(int descriptor, struct ps_buffer *frame)
{
    size_t tag_size =
        ps_cipher_tag_size((enum ps_cipher_kind)(31 - __builtin_clz(ps_ciphers_supported())));
    frame->size = 0;
    if (!get(descriptor, ps_buffer_extend(frame, SIZES_SIZE), SIZES_SIZE))
        return false;
    size_t body_size = ps_load_integer(frame->data + 4, 4),
           size =
               ps_load_integer(frame->data, 4) + tag_size + (body_size ? body_size + tag_size : 0);
    return get(descriptor, ps_buffer_extend(frame, size), size);
}

/* Does the harm whose turn it is, and prints its name. Two frames can only change places if the
 * second does not wait for a reply to the first. */
static bool harm(const struct lane *lane, struct ps_buffer *frame)
{
    enum { ALTER, REPLAY, REORDER, CUT, WAY_COUNT };
    static const char *const names[WAY_COUNT] = {"altered", "replayed", "reordered", "cut"};
    static atomic_uint turn;
    unsigned way = turn % WAY_COUNT;
    struct ps_buffer next = {0};
    if (way == REORDER &&
        !(poll(&(struct pollfd){lane->from, POLLIN}, 1, 2) > 0 && read_frame(lane->from, &next))) {
        ps_buffer_free(&next);
        return false;
    }
    if (way == ALTER)
        frame->data[SIZES_SIZE + 37 * (size_t)turn % (frame->size - SIZES_SIZE)] ^= 0x40;
    if (way == REPLAY || way == REORDER)
        put(lane->to, ps_buffer_span(way == REPLAY ? frame : &next));
    if (way == CUT) {
        put(lane->to, (struct ps_span){frame->data, frame->size / 2});
        shutdown(lane->to, SHUT_RDWR);
    }
    ps_buffer_free(&next);
    atomic_compare_exchange_strong(&turn, &(unsigned){turn / WAY_COUNT * WAY_COUNT + way},
                                   turn + 1);
    puts(names[way]);
    return true;
}

static void *pump(void *context)
{
    const struct lane *lane = context;
    struct ps_buffer frame = {0};
    bool is_open =
        get(lane->from, ps_buffer_extend(&frame, lane->greeting_size), lane->greeting_size);
    /* Which direction comes first varies with the descriptors. */
    size_t harm_at = SPARED_FRAMES + (size_t)lane->from * 5 % 7;
    for (size_t count = 0; is_open && put(lane->to, ps_buffer_span(&frame)); count++) {
        is_open = read_frame(lane->from, &frame);
        if (lane->delay_ms)
            poll(NULL, 0, lane->delay_ms);
        else if (is_open && count >= harm_at && harm(lane, &frame))
            harm_at = SIZE_MAX;
    }
    shutdown(lane->to, SHUT_WR);
    ps_buffer_free(&frame);
    return NULL;
}

static void *carry(void *context)
{
    struct lane *up = context, down = {up->to, up->from, ANSWER_SIZE, up->delay_ms};
    pthread_t thread;
    expect(pthread_create(&thread, NULL, pump, &down) == 0);
    pump(up);
    pthread_join(thread, NULL);
    close(up->from);
    close(up->to);
    free(up);
    return NULL;
}

static void relay(const struct target *target, int delay_ms)
{
    struct ps_address address;
    struct ps_error err;
    int listener = ps_socket_listen("127.0.0.1:0", &address, &err);
    expect(listener >= 0);
    puts(address.text);
    while (poll(&(struct pollfd){listener, POLLIN}, 1, -1) > 0) {
        int worker = ps_socket_accept(listener, &address);
        struct lane *up = malloc(sizeof *up);
        pthread_t thread;
        expect(up && worker >= 0 && fcntl(worker, F_SETFL, 0) == 0);
        *up = (struct lane){worker, dial(target->port, 1), GREETING_SIZE, delay_ms};
        expect(pthread_create(&thread, NULL, carry, up) == 0);
        pthread_detach(thread);
    }
}

/* Each frame waits ARGUMENT milliseconds, which keeps a job running at next to no cost. */
void delay(const struct target *target)
{
    relay(target, (int)strtol(target->argument, NULL, 10));
}

void mangle(const struct target *target)
{
    relay(target, 0);
}
