#include "net/secure_channel.h"

#include "net/noise_handshake.h"
#include "os/secret_memory.h"

#include <stdlib.h>

#define MAGIC "pskit\n"

enum {
    MAGIC_SIZE = 6,
    PREAMBLE_SIZE = 8,
    OFFER_SIZE = 4,  /* ciphers, service, seal, and a byte of zero */
    CHOICE_SIZE = 4, /* the cipher, the seal, and two bytes of zero */
    SIZES_SIZE = 8,
    SLACK_SIZE = 2 * PS_HEAD_SIZE_MAX, /* of the input, so that any head fits */
    IDLE_SIZE_MAX = 8 << 20,           /* a larger buffer is freed when it is empty */
};

enum { REFUSED, ACCEPTED }; /* the byte that follows the responder's preamble */

/* How much of the stack libsodium uses, with a wide margin. */
enum { HANDSHAKE_STACK_SIZE = 32 << 10, FRAME_STACK_SIZE = 4 << 10 };

struct secrets {
    struct ps_noise noise;
    struct ps_cipher sending, receiving;
};

struct ps_channel {
    struct secrets *secrets; /* NULL until there is a full handshake message to send or read */
    struct ps_channel_config config;
    enum ps_seal seal;
    struct ps_body_placer placer;
    enum { AT_HANDSHAKE, AT_HEAD, AT_BODY } state;
    uint8_t *in;
    size_t in_first, in_end, in_capacity;
    struct ps_buffer out;
    size_t out_first;
};

static void put_preamble(struct ps_buffer *out, uint16_t version)
{
    uint8_t number[2];
    ps_store_integer(number, version, sizeof number);
    ps_put_bytes(out, MAGIC, MAGIC_SIZE);
    ps_put_bytes(out, number, sizeof number);
}

static int start_noise(struct ps_channel *c, const uint8_t *preamble, struct ps_error *err)
{
    c->secrets = ps_secret_new(sizeof *c->secrets, err);
    if (!c->secrets)
        return -1;
    uint8_t secret[32];
    randombytes_buf(secret, sizeof secret);
    ps_noise_start(&c->secrets->noise, c->config.is_initiator,
                   (struct ps_span){preamble, PREAMBLE_SIZE}, c->config.key, secret);
    sodium_memzero(secret, sizeof secret);
    return 0;
}

static int send_offer(struct ps_channel *c, struct ps_error *err)
{
    const uint8_t offer[OFFER_SIZE] = {(uint8_t)c->config.ciphers, c->config.service,
                                       (uint8_t)c->config.key->seal};
    put_preamble(&c->out, c->config.version);
    uint8_t *message = ps_buffer_extend(&c->out, PS_NOISE_OVERHEAD + sizeof offer);
    if (!message)
        return ps_fail(err, "out of memory");
    if (start_noise(c, c->out.data, err) < 0)
        return -1;
    if (!ps_noise_write(&c->secrets->noise, message, (struct ps_span){offer, sizeof offer}))
        return ps_fail(err, "cannot start the handshake");
    return 0;
}

struct ps_channel *ps_channel_new(struct ps_channel_config config, struct ps_error *err)
{
    struct ps_channel *c = ps_allocate(1, sizeof *c, err);
    if (!c)
        return NULL;
    c->config = config;
    c->in_capacity = SLACK_SIZE;
    c->in = ps_allocate(c->in_capacity, 1, err);
    bool is_ok = c->in && (!config.is_initiator || send_offer(c, err) == 0);
    if (c->secrets)
        ps_secret_erase_traces(HANDSHAKE_STACK_SIZE);
    if (is_ok)
        return c;
    ps_channel_free(c);
    return NULL;
}

void ps_channel_free(struct ps_channel *c)
{
    if (!c)
        return;
    free(c->in);
    ps_buffer_free(&c->out);
    ps_secret_free(c->secrets, sizeof *c->secrets);
    free(c);
}

uint8_t *ps_channel_input_buffer(struct ps_channel *c, size_t *size)
{
    *size = c->in_capacity - c->in_end;
    return c->in + c->in_end;
}

void ps_channel_received(struct ps_channel *c, size_t size)
{
    c->in_end += size;
}

/* Compacts the input buffer, and resizes it to hold an incomplete item of `size` bytes. */
static enum ps_channel_event want_read(struct ps_channel *c, size_t size, struct ps_error *err)
{
    if (c->in_first > 0)
        memmove(c->in, c->in + c->in_first, c->in_end - c->in_first);
    c->in_end -= c->in_first;
    c->in_first = 0;
    if (size > c->in_capacity || c->in_capacity > size + IDLE_SIZE_MAX) {
        uint8_t *in = realloc(c->in, size + SLACK_SIZE);
        if (!in)
            return ps_fail(err, "out of memory for a frame of %zu bytes", size);
        c->in = in;
        c->in_capacity = size + SLACK_SIZE;
    }
    return PS_CHANNEL_WANT_READ;
}

static int check_preamble(const struct ps_channel *c, struct ps_error *err)
{
    if (memcmp(c->in, MAGIC, PS_MIN(c->in_end, MAGIC_SIZE)) != 0)
        return ps_fail(err, "it does not speak pskit's protocol");
    if (c->in_end < PREAMBLE_SIZE)
        return 0;
    uint64_t version = ps_load_integer(c->in + MAGIC_SIZE, 2);
    if (version != c->config.version)
        return ps_fail(err,
                       "it speaks protocol version %u, and this process version %u; run the "
                       "same pskit on both",
                       (unsigned)version, c->config.version);
    return 0;
}

static enum ps_channel_event open_channel(struct ps_channel *c, unsigned cipher,
                                          size_t handshake_size)
{
    ps_noise_split(&c->secrets->noise, (enum ps_cipher_kind)cipher, &c->secrets->sending,
                   &c->secrets->receiving);
    c->in_first = handshake_size;
    c->state = AT_HEAD;
    return PS_CHANNEL_OPENED;
}

static enum ps_channel_event answer_offer(struct ps_channel *c, struct ps_error *err)
{
    size_t size = PREAMBLE_SIZE + PS_NOISE_OVERHEAD + OFFER_SIZE;
    if (check_preamble(c, err) < 0)
        return PS_CHANNEL_FAILED;
    if (c->in_end < size)
        return PS_CHANNEL_WANT_READ;
    if (start_noise(c, c->in, err) < 0) {
        err->kind = PS_ERROR_PASSING;
        return PS_CHANNEL_FAILED;
    }
    const uint8_t *offer = c->in + PREAMBLE_SIZE + 32;
    if (!ps_noise_read(&c->secrets->noise, c->in + PREAMBLE_SIZE, OFFER_SIZE))
        return ps_fail(err, "it has the wrong key");
    unsigned common = (offer[0] & c->config.ciphers) | 1U << PS_CHACHA20_POLY1305;
    c->seal = offer[2] == PS_SEAL_AUTH ? c->config.key->seal : PS_SEAL_ENCRYPT;
    const uint8_t choice[CHOICE_SIZE] = {(uint8_t)(31 - __builtin_clz(common)), (uint8_t)c->seal};
    uint8_t message[PS_NOISE_OVERHEAD + CHOICE_SIZE];
    if (!ps_noise_write(&c->secrets->noise, message, (struct ps_span){choice, sizeof choice}))
        return ps_fail(err, "its handshake is malformed");
    put_preamble(&c->out, c->config.version);
    ps_put_u8(&c->out, ACCEPTED);
    ps_put_bytes(&c->out, message, sizeof message);
    c->config.service = offer[1];
    return ps_buffer_check(&c->out, err) < 0 ? PS_CHANNEL_FAILED : open_channel(c, choice[0], size);
}

static enum ps_channel_event respond(struct ps_channel *c, struct ps_error *err)
{
    enum ps_channel_event event = answer_offer(c, err);
    /* A refused peer exits, so no refusal is sent for a transient failure of our own. */
    if (event == PS_CHANNEL_FAILED && err->kind != PS_ERROR_PASSING) {
        put_preamble(&c->out, c->config.version);
        ps_put_u8(&c->out, REFUSED);
    }
    return event;
}

static enum ps_channel_event read_answer(struct ps_channel *c, struct ps_error *err)
{
    size_t size = PREAMBLE_SIZE + 1 + PS_NOISE_OVERHEAD + CHOICE_SIZE;
    if (check_preamble(c, err) < 0)
        return PS_CHANNEL_FAILED;
    if (c->in_end > PREAMBLE_SIZE && c->in[PREAMBLE_SIZE] != ACCEPTED)
        return ps_fail(err, "it refused this process's key as the wrong key; every role needs the "
                            "same --key-file");
    if (c->in_end < size)
        return PS_CHANNEL_WANT_READ;
    uint8_t *message = c->in + PREAMBLE_SIZE + 1;
    if (!ps_noise_read(&c->secrets->noise, message, CHOICE_SIZE))
        return ps_fail(err, "it answered with the wrong key");
    unsigned cipher = message[32];
    if (cipher >= PS_CIPHER_COUNT ||
        !((c->config.ciphers | 1U << PS_CHACHA20_POLY1305) >> cipher & 1))
        return ps_fail(err, "it chose a cipher that was not offered");
    if (message[33] > c->config.key->seal)
        return ps_fail(err, "it chose not to encrypt, which was not offered");
    c->seal = (enum ps_seal)message[33];
    return open_channel(c, cipher, size);
}

void ps_channel_set_body_placer(struct ps_channel *c, struct ps_body_placer placer)
{
    c->placer = placer;
}

static bool open_body(struct ps_channel *c, struct ps_frame *frame, uint8_t *body)
{
    const struct ps_body_placer *p = &c->placer;
    struct ps_span sealed = frame->body;
    uint8_t *out = p->place ? p->place(p->context, p->peer, frame->head, sealed.size) : NULL;
    out = out ? out : body;
    frame->body.data = out;
    if (c->seal == PS_SEAL_AUTH)
        return ps_cipher_verify(&c->secrets->receiving, out, sealed);
    return ps_cipher_open(&c->secrets->receiving, out, sealed, ps_text_span(""));
}

static enum ps_channel_event read_frame(struct ps_channel *c, struct ps_frame *frame,
                                        struct ps_error *err)
{
    uint8_t *start = c->in + c->in_first, *head = start + SIZES_SIZE;
    size_t held = c->in_end - c->in_first;
    size_t tag_size = ps_cipher_tag_size(c->secrets->receiving.kind);
    if (held < SIZES_SIZE)
        return want_read(c, SIZES_SIZE, err);
    size_t head_size = ps_load_integer(start, 4), body_size = ps_load_integer(start + 4, 4);
    if (head_size > PS_HEAD_SIZE_MAX || body_size > PS_BODY_SIZE_MAX)
        return ps_fail_transient(err, "a frame is too long, or was altered on the way");
    size_t size = SIZES_SIZE + head_size + tag_size;
    if (c->state == AT_HEAD) {
        if (held < size)
            return want_read(c, size, err);
        if (!ps_cipher_open(&c->secrets->receiving, head, (struct ps_span){head, head_size},
                            (struct ps_span){start, SIZES_SIZE}))
            return ps_fail_transient(err, "a frame was altered on the way");
        c->state = AT_BODY;
    }
    uint8_t *body = start + size;
    size += body_size ? body_size + tag_size : 0;
    if (held < size)
        return want_read(c, size, err);
    *frame = (struct ps_frame){{head, head_size}, {body, body_size}};
    if (body_size && !open_body(c, frame, body))
        return ps_fail_transient(err, "a frame was altered on the way");
    c->in_first += size;
    c->state = AT_HEAD;
    return PS_CHANNEL_FRAME;
}

enum ps_channel_event ps_channel_next(struct ps_channel *c, struct ps_frame *frame,
                                      struct ps_error *err)
{
    bool is_handshake = c->state == AT_HANDSHAKE;
    if (!is_handshake && c->in_first == c->in_end)
        return want_read(c, SIZES_SIZE, err);
    enum ps_channel_event event;
    if (is_handshake)
        event = c->config.is_initiator ? read_answer(c, err) : respond(c, err);
    else
        event = read_frame(c, frame, err);
    if (c->secrets)
        ps_secret_erase_traces(is_handshake ? HANDSHAKE_STACK_SIZE : FRAME_STACK_SIZE);
    return event;
}

int ps_channel_send(struct ps_channel *c, struct ps_frame frame, struct ps_error *err)
{
    if (c->state == AT_HANDSHAKE)
        return ps_fail(err, "the handshake is not done");
    if (frame.head.size > PS_HEAD_SIZE_MAX || frame.body.size > PS_BODY_SIZE_MAX)
        return ps_fail(err, "a message is over the limit of 256 MiB");
    size_t tag_size = ps_cipher_tag_size(c->secrets->sending.kind);
    size_t body_offset = SIZES_SIZE + frame.head.size + tag_size;
    uint8_t *out =
        ps_buffer_extend(&c->out, body_offset + (frame.body.size ? frame.body.size + tag_size : 0));
    if (!out)
        return ps_fail(err, "out of memory");
    ps_store_integer(out, frame.head.size, 4);
    ps_store_integer(out + 4, frame.body.size, 4);
    ps_cipher_seal(&c->secrets->sending, out + SIZES_SIZE, frame.head,
                   (struct ps_span){out, SIZES_SIZE});
    if (frame.body.size && c->seal == PS_SEAL_AUTH)
        ps_cipher_authenticate(&c->secrets->sending, out + body_offset, frame.body);
    else if (frame.body.size)
        ps_cipher_seal(&c->secrets->sending, out + body_offset, frame.body, ps_text_span(""));
    ps_secret_erase_traces(FRAME_STACK_SIZE);
    return 0;
}

struct ps_span ps_channel_pending(const struct ps_channel *c)
{
    return c->out.size ? (struct ps_span){c->out.data + c->out_first, c->out.size - c->out_first}
                       : ps_text_span("");
}

void ps_channel_sent(struct ps_channel *c, size_t size)
{
    c->out_first += size;
    size_t left = c->out.size - c->out_first;
    if (c->out_first <= left)
        return;
    memmove(c->out.data, c->out.data + c->out_first, left);
    c->out.size = left;
    c->out_first = 0;
    if (left == 0 && c->out.capacity > IDLE_SIZE_MAX)
        ps_buffer_free(&c->out);
}

uint8_t ps_channel_service(const struct ps_channel *c)
{
    return c->config.service;
}

enum ps_cipher_kind ps_channel_cipher(const struct ps_channel *c)
{
    return c->secrets->sending.kind;
}

enum ps_seal ps_channel_seal(const struct ps_channel *c)
{
    return c->seal;
}
