/* The handshake and the frames, from a stranger and from a peer that has the key. */
#include "bench.h"
#include "net/noise_handshake.h"
#include "net/secure_channel.h"
#include "proto/message.h"
#include "target.h"

#define PREAMBLE "pskit\n\3\0"
_Static_assert(PS_PROTOCOL_VERSION == 3, "the preamble has the version");

enum { PREAMBLE_SIZE = 8, CONFIG_SIZE = 4, MESSAGE_SIZE = PS_NOISE_OVERHEAD + CONFIG_SIZE };

/* The bits of an input's first byte. */
enum { INITIATES = 1, HAS_KEY = 2, ONLY_VOUCHES = 4, TRICKLES = 8 };

/* The channel under test, and the peer's side of it. */
struct meeting {
    struct ps_shared_key key;
    struct ps_channel *channel;
    struct ps_noise noise;
    unsigned way;
    struct ps_frame frame;
};

static void meet(struct meeting *m, unsigned way)
{
    static const uint8_t secret[PS_SHARED_KEY_SIZE] = {7};
    struct ps_error err;
    FUZZ_REQUIRE(sodium_init() >= 0);
    *m =
        (struct meeting){{secret, way & ONLY_VOUCHES ? PS_SEAL_AUTH : PS_SEAL_ENCRYPT}, .way = way};
    m->channel =
        ps_channel_new((struct ps_channel_config){&m->key, way & INITIATES, 0,
                                                  ps_ciphers_supported(), PS_PROTOCOL_VERSION},
                       &err);
    FUZZ_REQUIRE(m->channel);
}

/* Until the channel has an event, or the bytes end. */
static enum ps_channel_event feed(struct meeting *m, struct ps_cursor *bytes, struct ps_error *err)
{
    enum ps_channel_event event = ps_channel_next(m->channel, &m->frame, err);
    while (event == PS_CHANNEL_WANT_READ && bytes->rest.size > 0) {
        size_t size;
        uint8_t *room = ps_channel_input_buffer(m->channel, &size);
        FUZZ_REQUIRE(size > 0);
        size = PS_MIN(m->way & TRICKLES ? 1 : size, bytes->rest.size);
        memcpy(room, ps_get_bytes(bytes, size).data, size);
        ps_channel_received(m->channel, size);
        event = ps_channel_next(m->channel, &m->frame, err);
    }
    return event;
}

/* Returns the handshake options in the channel's own greeting, which ends what it has sent. */
static uint8_t read_greeting(struct meeting *m)
{
    struct ps_span sent = ps_channel_pending(m->channel);
    uint8_t message[MESSAGE_SIZE];
    memcpy(message, sent.data + sent.size - sizeof message, sizeof message);
    FUZZ_REQUIRE(ps_noise_read(&m->noise, message, CONFIG_SIZE));
    ps_channel_sent(m->channel, sent.size);
    return message[32];
}

/* Writes a valid greeting around any options. */
static void greet(struct meeting *m, struct ps_buffer *out, uint32_t config)
{
    struct ps_span preamble = {(const uint8_t *)PREAMBLE, PREAMBLE_SIZE};
    ps_noise_start(&m->noise, !(m->way & INITIATES), preamble, &m->key, (uint8_t[32]){9});
    ps_put_bytes(out, preamble.data, preamble.size);
    if (m->way & INITIATES) {
        read_greeting(m);
        ps_put_u8(out, 1);
    }
    FUZZ_REQUIRE(ps_noise_write(&m->noise, ps_buffer_extend(out, MESSAGE_SIZE),
                                (struct ps_span){(uint8_t *)&config, sizeof config}));
}

/* A byte for the way; with the key, the options; and then bytes as they go on the wire. */
int fuzz_handshake(struct ps_span input, struct ps_error *err)
{
    struct ps_cursor in = {input};
    struct meeting m;
    struct ps_buffer wire = {0};
    meet(&m, ps_get_u8(&in));
    if (m.way & HAS_KEY)
        greet(&m, &wire, ps_get_u32(&in));
    ps_put_bytes(&wire, in.rest.data, in.rest.size);
    struct ps_cursor bytes = {ps_buffer_span(&wire)};
    enum ps_channel_event event = feed(&m, &bytes, err);
    if (event == PS_CHANNEL_OPENED) {
        FUZZ_REQUIRE(m.way & HAS_KEY);
        FUZZ_REQUIRE(ps_ciphers_supported() >> ps_channel_cipher(m.channel) & 1);
        FUZZ_REQUIRE(m.way & ONLY_VOUCHES || ps_channel_seal(m.channel) == PS_SEAL_ENCRYPT);
        FUZZ_REQUIRE(feed(&m, &bytes, &(struct ps_error){0}) != PS_CHANNEL_FRAME);
    }
    ps_channel_free(m.channel);
    ps_buffer_free(&wire);
    return event == PS_CHANNEL_WANT_READ ? ps_fail(err, "it ends early")
                                         : -(event != PS_CHANNEL_OPENED);
}

static void seal(struct ps_buffer *out, struct ps_cipher *cipher, bool only_vouches,
                 struct ps_frame frame, size_t claimed_size)
{
    size_t tag_size = ps_cipher_tag_size(cipher->kind);
    ps_put_u32(out, frame.head.size);
    ps_put_u32(out, claimed_size);
    uint8_t *room = ps_buffer_extend(out, frame.head.size + tag_size);
    ps_cipher_seal(cipher, room, frame.head, (struct ps_span){room - 8, 8});
    if (frame.body.size == 0)
        return;
    room = ps_buffer_extend(out, frame.body.size + tag_size);
    if (only_vouches)
        ps_cipher_authenticate(cipher, room, frame.body);
    else
        ps_cipher_seal(cipher, room, frame.body, ps_text_span(""));
}

static bool are_equal(struct ps_span a, struct ps_span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* What reads as a message is written as the same bytes, unless its text is cut. */
static int read_message(struct ps_frame frame, struct ps_error *err)
{
    struct ps_message message;
    if (!ps_message_get(&message, frame.head, frame.body))
        return ps_fail(err, "it is no message");
    struct ps_buffer head = {0};
    ps_message_put(&head, &message);
    FUZZ_REQUIRE(ps_message_name(message.type));
    FUZZ_REQUIRE(frame.head.size > PS_MESSAGE_TEXT_MAX ||
                 are_equal(ps_buffer_span(&head), frame.head));
    ps_buffer_free(&head);
    return 0;
}

/* The head's part starts with a kind of harm and a u16 for it. Only a frame without any arrives,
 * and as it was sent. */
static int carry_frame(struct meeting *m, struct ps_cipher *cipher, struct ps_span *input,
                       struct ps_error *err)
{
    struct ps_cursor first = {fuzz_cut(input, FUZZ_BREAK)};
    uint8_t harm = ps_get_u8(&first);
    struct ps_span amount = ps_get_bytes(&first, 2);
    size_t number = ps_load_integer(amount.data, amount.size);
    struct ps_frame frame = {first.rest, fuzz_cut(input, FUZZ_BREAK)};
    size_t claimed_size = harm == 's' ? number << number % 9 : frame.body.size;
    struct ps_buffer wire = {0};
    seal(&wire, cipher, ps_channel_seal(m->channel) == PS_SEAL_AUTH, frame, claimed_size);
    if (harm == 'f')
        wire.data[number / 8 % wire.size] ^= (uint8_t)(1 << number % 8);
    if (harm == 'c')
        wire.size = number % wire.size;
    struct ps_cursor bytes = {ps_buffer_span(&wire)};
    enum ps_channel_event event = feed(m, &bytes, err);
    ps_buffer_free(&wire);
    /* A peer with the key is free to say that there is no body. */
    if (claimed_size == 0 && frame.body.size > 0)
        return ps_fail(err, "its body is no part of it");
    FUZZ_REQUIRE((event == PS_CHANNEL_FRAME) ==
                 (harm != 'f' && harm != 'c' && claimed_size == frame.body.size &&
                  frame.head.size <= PS_HEAD_SIZE_MAX));
    if (event != PS_CHANNEL_FRAME)
        return event == PS_CHANNEL_WANT_READ ? ps_fail(err, "it ends early") : -1;
    FUZZ_REQUIRE(are_equal(m->frame.head, frame.head) && are_equal(m->frame.body, frame.body));
    return read_message(m->frame, err);
}

/* A byte for the way, one for the ciphers on offer, and then a head and a body for each frame. */
int fuzz_frames(struct ps_span input, struct ps_error *err)
{
    struct ps_cursor in = {input};
    struct meeting m;
    struct ps_buffer wire = {0};
    struct ps_cipher sending, receiving;
    meet(&m, ps_get_u8(&in) & (ONLY_VOUCHES | TRICKLES));
    greet(&m, &wire, ps_get_u8(&in) | (uint32_t)m.key.seal << 16);
    FUZZ_REQUIRE(feed(&m, &(struct ps_cursor){ps_buffer_span(&wire)}, err) == PS_CHANNEL_OPENED);
    ps_noise_split(&m.noise, (enum ps_cipher_kind)read_greeting(&m), &sending, &receiving);
    int result = 0;
    while (result == 0 && in.rest.size > 0)
        result = carry_frame(&m, &sending, &in.rest, err);
    ps_channel_free(m.channel);
    ps_buffer_free(&wire);
    return result;
}
