#include "check.h"

#include "base/random.h"
#include "net/noise_handshake.h"
#include "net/secure_channel.h"
#include "net/socket.h"
#include "os/clock.h"
#include "os/install_paths.h"
#include "rpc/blocking_client.h"

#include <dlfcn.h>
#include <jansson.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

static const uint8_t secrets[][PS_SHARED_KEY_SIZE] = {{1, 2, 3}, {1, 2, 4}};
static const struct ps_shared_key key = {secrets[0]}, other_key = {secrets[1]},
                                  trusting_key = {secrets[0], PS_SEAL_AUTH};

static struct ps_span from_hex(json_t *text, uint8_t out[256])
{
    size_t size = 0;
    require(json_is_string(text));
    require(sodium_hex2bin(out, 256, json_string_value(text), json_string_length(text), NULL, &size,
                           NULL) == 0);
    return (struct ps_span){out, size};
}

static void start_from_vector(struct ps_noise *noise, json_t *vector, bool is_initiator)
{
    uint8_t prologue[256], psk[256], secret[256];
    const struct ps_shared_key shared = {psk};
    from_hex(json_array_get(json_object_get(vector, "init_psks"), 0), psk);
    from_hex(json_object_get(vector, is_initiator ? "init_ephemeral" : "resp_ephemeral"), secret);
    ps_noise_start(noise, is_initiator,
                   from_hex(json_object_get(vector, "init_prologue"), prologue), &shared, secret);
}

static void follow_vector(json_t *vector)
{
    struct ps_noise ends[2];
    struct ps_cipher sending[2], receiving[2];
    start_from_vector(&ends[0], vector, true);
    start_from_vector(&ends[1], vector, false);
    json_t *messages = json_object_get(vector, "messages");
    assert_int_equal(json_array_size(messages), 6);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        uint8_t plain[256], wanted[256], found[256];
        struct ps_span payload =
            from_hex(json_object_get(json_array_get(messages, i), "payload"), plain);
        size_t size =
            from_hex(json_object_get(json_array_get(messages, i), "ciphertext"), wanted).size;
        if (i < 2)
            assert_true(ps_noise_write(&ends[i], found, payload));
        else
            ps_cipher_seal(&sending[i % 2], found, payload, ps_text_span(""));
        assert_memory_equal(found, wanted, size);
        assert_true(i < 2
                        ? ps_noise_read(&ends[!i], found, payload.size)
                        : ps_cipher_open(&receiving[!(i % 2)], found,
                                         (struct ps_span){found, payload.size}, ps_text_span("")));
        assert_memory_equal(found + (i < 2 ? 32 : 0), plain, payload.size);
        for (size_t k = 0; i == 1 && k < 2; k++) {
            assert_memory_equal(
                ends[k].hash, from_hex(json_object_get(vector, "handshake_hash"), wanted).data, 32);
            ps_noise_split(&ends[k], PS_CHACHA20_POLY1305, &sending[k], &receiving[k]);
        }
    }
}

static void the_handshake_matches_the_published_vectors(void **state)
{
    const char *data = getenv("PS_TEST_DATA");
    if (!data || !*data) {
        SKIP("PS_TEST_DATA is unset");
        return;
    }
    require(sodium_init() >= 0);
    char path[4096];
    snprintf(path, sizeof path, "%s/noise/nnpsk0.json", data);
    json_t *all = json_load_file(path, 0, NULL), *vectors = json_object_get(all, "vectors");
    size_t followed_count = 0;
    for (size_t i = 0; i < json_array_size(vectors); i++) {
        json_t *vector = json_array_get(vectors, i);
        if (strstr(json_string_value(json_object_get(vector, "protocol_name")),
                   "ChaChaPoly_SHA256")) {
            follow_vector(vector);
            followed_count++;
        }
    }
    assert_int_equal(followed_count, 1);
    json_decref(all);
}

struct pair {
    const struct ps_shared_key *server_key; /* NULL for the usual one */
    struct ps_channel *client, *server;
    struct ps_error client_error, server_error;
    struct ps_frame frame;
};

/* Feeds a byte at a time, until something comes of it. */
static enum ps_channel_event feed(struct ps_channel *to, struct ps_span bytes,
                                  struct ps_frame *frame, struct ps_error *err)
{
    enum ps_channel_event event = ps_channel_next(to, frame, err);
    for (size_t i = 0, buffer; event == PS_CHANNEL_WANT_READ && i < bytes.size; i++) {
        *ps_channel_input_buffer(to, &buffer) = bytes.data[i];
        require(buffer > 0);
        ps_channel_received(to, 1);
        event = ps_channel_next(to, frame, err);
    }
    return event;
}

static enum ps_channel_event carry(struct ps_channel *from, struct ps_channel *to,
                                   struct ps_frame *frame, struct ps_error *err)
{
    struct ps_span bytes = ps_channel_pending(from);
    enum ps_channel_event event = feed(to, bytes, frame, err);
    ps_channel_sent(from, bytes.size);
    return event;
}

static void make_pair(struct pair *p, const struct ps_shared_key *client_key, unsigned ciphers,
                      uint16_t version)
{
    require(sodium_init() >= 0);
    p->client = ps_channel_new((struct ps_channel_config){client_key, true, 7, ciphers, version},
                               &p->client_error);
    p->server = ps_channel_new((struct ps_channel_config){p->server_key ? p->server_key : &key,
                                                          false, 0, ps_ciphers_supported(), 1},
                               &p->server_error);
    require(p->client && p->server);
}

static void shake_hands(struct pair *p, enum ps_channel_event wanted)
{
    assert_int_equal(carry(p->client, p->server, &p->frame, &p->server_error), wanted);
    if (wanted == PS_CHANNEL_FAILED) {
        assert_int_equal(ps_channel_pending(p->server).size, 9);
        assert_memory_equal(ps_channel_pending(p->server).data, "pskit\n\1\0\0", 9);
    }
    assert_int_equal(carry(p->server, p->client, &p->frame, &p->client_error), wanted);
}

static void free_pair(struct pair *p)
{
    ps_channel_free(p->client);
    ps_channel_free(p->server);
}

static void frames_pass_under_the_best_common_cipher(void **state)
{
    static uint8_t body[20000] = {[19999] = 42};
    require(sodium_init() >= 0);
    for (unsigned kind = 0; kind < PS_CIPHER_COUNT; kind++) {
        if (!(ps_ciphers_supported() >> kind & 1))
            continue;
        struct pair p = {0};
        struct ps_error err;
        make_pair(&p, &key, (2U << kind) - 1, 1);
        shake_hands(&p, PS_CHANNEL_OPENED);
        assert_int_equal(ps_channel_cipher(p.server), kind);
        assert_int_equal(ps_channel_service(p.server), 7);
        assert_succeeds(ps_channel_send(
            p.client, (struct ps_frame){ps_text_span("a secret"), {body, sizeof body}}, &err));
        assert_null(memmem(ps_channel_pending(p.client).data, ps_channel_pending(p.client).size,
                           "secret", 6));
        assert_int_equal(carry(p.client, p.server, &p.frame, &err), PS_CHANNEL_FRAME);
        assert_memory_equal(p.frame.head.data, "a secret", 8);
        assert_memory_equal(p.frame.body.data, body, sizeof body);
        free_pair(&p);
    }
}

static void *place_body(void *context, uint32_t peer, struct ps_span head, size_t body_size)
{
    assert_int_equal(peer, 9);
    assert_int_equal(body_size, 8);
    assert_memory_equal(head.data, "head", 4);
    return context;
}

static void bodies_are_readable_only_if_both_ends_ask_for_that(void **state)
{
    require(sodium_init() >= 0);
    for (unsigned way = 0; way < 4 * PS_CIPHER_COUNT; way++) {
        struct pair p = {way & 1 ? &trusting_key : &key};
        struct ps_error err;
        char place[8];
        make_pair(&p, way & 2 ? &trusting_key : &key,
                  ps_ciphers_supported() & ((2U << way / 4) - 1), 1);
        shake_hands(&p, PS_CHANNEL_OPENED);
        ps_channel_set_body_placer(p.server, (struct ps_body_placer){place_body, place, 9});
        assert_succeeds(ps_channel_send(
            p.client, (struct ps_frame){ps_text_span("head"), ps_text_span("a secret")}, &err));
        struct ps_span sent = ps_channel_pending(p.client);
        assert_int_equal(memmem(sent.data, sent.size, "secret", 6) != NULL, way % 4 == 3);
        assert_int_equal(carry(p.client, p.server, &p.frame, &err), PS_CHANNEL_FRAME);
        assert_ptr_equal(p.frame.body.data, place);
        assert_memory_equal(place, "a secret", 8);
        free_pair(&p);
    }
}

static void both_ends_name_a_wrong_key(void **state)
{
    struct pair p = {0};
    make_pair(&p, &other_key, 1, 1);
    shake_hands(&p, PS_CHANNEL_FAILED);
    assert_non_null(strstr(p.client_error.text, "wrong key"));
    assert_non_null(strstr(p.server_error.text, "wrong key"));
    free_pair(&p);
}

static void both_ends_name_a_wrong_version(void **state)
{
    struct pair p = {0};
    make_pair(&p, &key, 1, 2);
    shake_hands(&p, PS_CHANNEL_FAILED);
    assert_non_null(strstr(p.client_error.text, "protocol version 1, and this process version 2"));
    assert_non_null(strstr(p.server_error.text, "protocol version 2, and this process version 1"));
    free_pair(&p);
}

static void no_altered_or_replayed_frame_is_delivered(void **state)
{
    enum { SIZE = 8 + 4 + 16 + 4 + 16 };
    for (size_t way = 0; way < 2 * (SIZE + 1); way++) {
        size_t at = way / 2;
        struct pair p = {&trusting_key};
        struct ps_error err;
        make_pair(&p, way % 2 ? &trusting_key : &key, 1, 1);
        shake_hands(&p, PS_CHANNEL_OPENED);
        assert_succeeds(ps_channel_send(
            p.client, (struct ps_frame){ps_text_span("head"), ps_text_span("body")}, &err));
        uint8_t bytes[SIZE + PS_HEAD_SIZE_MAX] = {0};
        memcpy(bytes, ps_channel_pending(p.client).data, SIZE);
        if (at < SIZE)
            bytes[at] ^= 4;
        else
            assert_int_equal(feed(p.server, (struct ps_span){bytes, SIZE}, &p.frame, &err),
                             PS_CHANNEL_FRAME);
        assert_int_equal(feed(p.server, (struct ps_span){bytes, sizeof bytes}, &p.frame, &err),
                         PS_CHANNEL_FAILED);
        free_pair(&p);
    }
}

static void both_ends_change_keys_together(void **state)
{
    struct ps_cipher sending, receiving;
    ps_cipher_start(&sending, PS_CHACHA20_POLY1305, key.bytes);
    sending.size_until_rekey = 100;
    receiving = sending;
    for (int i = 0; i < 4; i++) {
        uint8_t sealed[4 + PS_TAG_SIZE_MAX];
        ps_cipher_seal(&sending, sealed, ps_text_span("text"), ps_text_span(""));
        assert_true(
            ps_cipher_open(&receiving, sealed, (struct ps_span){sealed, 4}, ps_text_span("")));
    }
    assert_memory_not_equal(sending.key, key.bytes, PS_SHARED_KEY_SIZE);
}

enum { MESSAGE_SIZE_MAX = 300 << 10, MISALIGNMENT_MAX = 64 };

/* Short and long sizes, with every remainder of a block and of a kernel's unrolled loop. */
static size_t draw_size(uint64_t seed, uint64_t round)
{
    return round < 1600 ? round : ps_random_draw(seed, round) % (MESSAGE_SIZE_MAX >> round % 6);
}

/* Gives a cipher that has changed to ipsec-mb, or false if this build or machine lacks that. */
static bool start_fast_cipher(struct ps_cipher *cipher, const uint8_t bytes[32])
{
    static uint8_t message[PS_FAST_GCM_SIZE_MIN + PS_GCM_TAG_SIZE];
    require(sodium_init() >= 0);
    if (!ps_install_has_module("ipsec_mb") || !crypto_aead_aes256gcm_is_available()) {
        SKIP("there is no ipsec-mb here");
        return false;
    }
    ps_cipher_start(cipher, PS_AES_256_GCM, bytes);
    ps_cipher_seal(cipher, message, (struct ps_span){message, PS_FAST_GCM_SIZE_MIN - 1},
                   ps_text_span(""));
    assert_null(cipher->fast_gcm);
    ps_cipher_seal(cipher, message, (struct ps_span){message, PS_FAST_GCM_SIZE_MIN},
                   ps_text_span(""));
    assert_non_null(cipher->fast_gcm);
    return true;
}

static void seal_with_libsodium(const struct ps_cipher *cipher, uint8_t *out, struct ps_span plain,
                                struct ps_span associated)
{
    uint8_t nonce[12] = {0};
    ps_store_integer(nonce + 4, cipher->nonce, 8);
    require(crypto_aead_aes256gcm_encrypt(out, NULL, plain.data, plain.size, associated.data,
                                          associated.size, NULL, nonce, cipher->key) == 0);
}

static void the_fast_cipher_gives_the_bytes_of_libsodium(void **state)
{
    enum { SIZE = MESSAGE_SIZE_MAX + MISALIGNMENT_MAX + PS_GCM_TAG_SIZE };
    static uint8_t source[SIZE], wanted[SIZE], sealed[SIZE], opened[SIZE];
    randombytes_buf_deterministic(source, sizeof source, key.bytes);
    struct ps_cipher sending, receiving;
    if (!start_fast_cipher(&sending, source))
        return;
    receiving = sending;
    for (uint64_t round = 0; round < 1800; round++) {
        uint64_t bits = ps_random_draw(1, round);
        struct ps_span plain = {source + bits % MISALIGNMENT_MAX, draw_size(2, round)};
        struct ps_span associated = {source + 100, (bits >> 8) % 40};
        uint8_t *out = sealed + (bits >> 16) % MISALIGNMENT_MAX;
        uint8_t *back = bits >> 24 & 1 ? out : opened;
        seal_with_libsodium(&sending, wanted, plain, associated);
        memcpy(out, plain.data, plain.size);
        ps_cipher_seal(&sending, out, bits >> 25 & 1 ? (struct ps_span){out, plain.size} : plain,
                       associated);
        require(memcmp(out, wanted, plain.size + PS_GCM_TAG_SIZE) == 0);
        require(ps_cipher_open(&receiving, back, (struct ps_span){out, plain.size}, associated));
        require(memcmp(back, plain.data, plain.size) == 0);

        seal_with_libsodium(&sending, wanted, ps_text_span(""), plain);
        ps_cipher_authenticate(&sending, out, plain);
        require(memcmp(out + plain.size, wanted, PS_GCM_TAG_SIZE) == 0);
        require(ps_cipher_verify(&receiving, back, (struct ps_span){out, plain.size}));
        require(memcmp(back, plain.data, plain.size) == 0);
    }
}

static void the_fast_cipher_gives_out_nothing_that_was_altered(void **state)
{
    enum { SIZE = 1000 };
    static const uint8_t zeros[SIZE];
    uint8_t plain[SIZE], sealed[SIZE + PS_GCM_TAG_SIZE], opened[SIZE];
    memset(plain, 7, sizeof plain);
    struct ps_cipher fast;
    if (!start_fast_cipher(&fast, key.bytes))
        return;
    for (size_t at = 0; at < sizeof sealed; at++) {
        struct ps_cipher sending = fast, receiving = fast;
        ps_cipher_seal(&sending, sealed, (struct ps_span){plain, SIZE}, ps_text_span(""));
        sealed[at] ^= 1;
        assert_false(
            ps_cipher_open(&receiving, opened, (struct ps_span){sealed, SIZE}, ps_text_span("")));
        assert_memory_equal(opened, zeros, SIZE);

        sending = fast;
        ps_cipher_authenticate(&sending, sealed, (struct ps_span){plain, SIZE});
        sealed[at] ^= 1;
        assert_false(ps_cipher_verify(&receiving, opened, (struct ps_span){sealed, SIZE}));
        assert_memory_equal(opened, zeros, SIZE);
    }
}

static void the_two_libraries_change_keys_together(void **state)
{
    struct ps_cipher sending, receiving;
    if (!start_fast_cipher(&sending, key.bytes))
        return;
    ps_cipher_start(&receiving, PS_AES_256_GCM, key.bytes);
    receiving.nonce = sending.nonce;
    sending.size_until_rekey = receiving.size_until_rekey = 100;
    for (int i = 0; i < 4; i++) {
        uint8_t sealed[4 + PS_GCM_TAG_SIZE];
        ps_cipher_seal(&sending, sealed, ps_text_span("text"), ps_text_span(""));
        assert_true(
            ps_cipher_open(&receiving, sealed, (struct ps_span){sealed, 4}, ps_text_span("")));
    }
    assert_memory_not_equal(sending.key, key.bytes, PS_SHARED_KEY_SIZE);
}

static void a_poll_never_waits_but_still_ticks(void **state)
{
    struct ps_error err;
    struct ps_tcp_transport tcp;
    struct ps_input input;
    assert_succeeds(ps_tcp_transport_open(&tcp, &key, &err));
    tcp.tick_at_ms = 1e9;
    assert_int_equal(ps_tcp_transport_poll(&tcp, &input), PS_TCP_IDLE);
    ps_loop_wake(tcp.loop);
    assert_int_equal(ps_tcp_transport_poll(&tcp, &input), PS_TCP_WOKEN);
    assert_int_equal(ps_tcp_transport_poll(&tcp, &input), PS_TCP_IDLE);
    assert_int_equal(tcp.tick_count, 0);
    tcp.tick_at_ms = tcp.now_ms;
    assert_int_equal(ps_tcp_transport_poll(&tcp, &input), PS_TCP_INPUT);
    assert_int_equal(input.kind, PS_INPUT_TICK);
    ps_tcp_transport_close(&tcp);
}

static void a_clients_own_pause_is_not_the_servers_silence(void **state)
{
    struct ps_error err;
    struct ps_address address;
    struct ps_blocking_client client;
    struct ps_input reply;
    require(sodium_init() >= 0);
    int listener = ps_socket_listen("127.0.0.1:0", &address, &err);
    assert_succeeds(listener);
    assert_succeeds(ps_blocking_client_open(
        &client, (struct ps_blocking_client_config){&key, address.text, 200}, &err));
    client.tcp.clock_ms -= 1000; /* as if its caller had been busy so long */
    double start_ms = ps_clock_ms();
    assert_fails(
        ps_blocking_client_ask(&client, (struct ps_message){PS_MSG_FETCH_CHUNK}, &reply, &err),
        "silent for 0.2 s");
    assert_true(ps_clock_ms() - start_ms >= 200);
    ps_blocking_client_close(&client);
    close(listener);
}

struct loops {
    struct ps_loop *client, *server;
    int listener;
    struct ps_address address;
};

static struct loops open_loops(void)
{
    struct ps_error err;
    require(sodium_init() >= 0);
    struct loops l = {ps_loop_new(&key, &err), ps_loop_new(&key, &err)};
    require(l.client && l.server);
    assert_succeeds(l.listener = ps_socket_listen("127.0.0.1:0", &l.address, &err));
    assert_succeeds(ps_loop_listen(l.server, l.listener, &err));
    return l;
}

static void close_loops(struct loops l)
{
    ps_loop_free(l.client);
    ps_loop_free(l.server);
}

/* Runs the server until the client has an event, which must be that it has opened. */
static void await_opening(struct loops l)
{
    struct ps_loop_event event;
    while ((event = ps_loop_next(l.client, ps_clock_ms() + 5)).kind == PS_LOOP_TIMEOUT)
        assert_int_equal(ps_loop_next(l.server, 0).kind, PS_LOOP_TIMEOUT);
    if (event.kind != PS_LOOP_OPENED)
        fail_msg("%s", event.cause->text);
}

static uint32_t await_frame(struct ps_loop *loop, const char *head)
{
    struct ps_loop_event event = ps_loop_next(loop, ps_clock_ms() + 5000);
    assert_int_equal(event.kind, PS_LOOP_FRAME);
    assert_memory_equal(event.frame.head.data, head, strlen(head));
    return event.peer;
}

static void frames_held_by_backpressure_arrive_once_it_ends(void **state)
{
    static uint8_t reply[6 << 20];
    const struct ps_span none = ps_text_span("");
    struct ps_error err;
    struct loops l = open_loops();
    uint32_t server;
    require(setsockopt(l.listener, SOL_SOCKET, SO_SNDBUF, &(int){1 << 17}, sizeof(int)) == 0);
    assert_succeeds(ps_loop_dial(l.client, l.address.text, 0, &server, &err));
    await_opening(l);
    ps_loop_send(l.client, server, (struct ps_frame){ps_text_span("one"), none, .has_more = true});
    ps_loop_send(l.client, server, (struct ps_frame){ps_text_span("two"), none});
    uint32_t client = await_frame(l.server, "one");
    ps_loop_send(l.server, client, (struct ps_frame){ps_text_span("reply"), {reply, sizeof reply}});
    assert_int_equal(ps_loop_next(l.server, 0).kind, PS_LOOP_TIMEOUT);

    /* Sending alone empties the link, without an event of its own. */
    enum ps_loop_event_kind kind;
    do {
        kind = ps_loop_next(l.client, ps_clock_ms() + 1).kind;
        ps_loop_send(l.server, client, (struct ps_frame){none, none});
    } while (kind == PS_LOOP_TIMEOUT);
    assert_int_equal(kind, PS_LOOP_FRAME);
    await_frame(l.server, "two");
    close_loops(l);
}

#define TWOFOLD_NAME "twofold.invalid"

static struct ps_address twofold_addresses[2];

/* It takes the place of the C library's, so that one name stands for two of our own listeners. */
__attribute__((visibility("default"))) int getaddrinfo(const char *name, const char *service,
                                                       const struct addrinfo *req,
                                                       struct addrinfo **pai)
{
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **);
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || strcmp(name, TWOFOLD_NAME) != 0)
        return real(name, service, req, pai);
    for (size_t i = 0; i < PS_COUNT_OF(twofold_addresses); i++, pai = &(*pai)->ai_next)
        require(real("127.0.0.1", strrchr(twofold_addresses[i].text, ':') + 1, req, pai) == 0);
    return 0;
}

/* A listener whose queue is full drops what else comes. Gives the socket that fills it. */
static int fill_queue(int listener, const char *address)
{
    struct ps_error err;
    struct ps_dial dial = {0};
    require(listen(listener, 0) == 0);
    assert_succeeds(ps_dial_start(&dial, address, &err));
    int filler = ps_dial_next(&dial);
    ps_dial_free(&dial);
    require(filler >= 0 && poll(&(struct pollfd){listener, POLLIN}, 1, 5000) == 1);
    return filler;
}

static void both_ends_of_a_loopback_connection_are_unpaced(void **state)
{
    struct ps_error err;
    struct ps_address address;
    int listener = ps_socket_listen("127.0.0.1:0", &address, &err);
    assert_succeeds(listener);
    int dialled = fill_queue(listener, address.text);
    const int ends[] = {dialled, ps_socket_accept(listener, &address)};
    for (size_t i = 0; i < PS_COUNT_OF(ends); i++) {
        char name[16] = "";
        require(getsockopt(ends[i], IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name}) ==
                0);
        assert_string_equal(name, "reno");
        close(ends[i]);
    }
    close(listener);
}

static void a_silent_address_does_not_hide_the_next(void **state)
{
    struct ps_error err;
    struct loops l = open_loops();
    int deaf = ps_socket_listen("127.0.0.1:0", &twofold_addresses[0], &err);
    assert_succeeds(deaf);
    int filler = fill_queue(deaf, twofold_addresses[0].text);
    twofold_addresses[1] = l.address;
    assert_succeeds(ps_loop_dial(l.client, TWOFOLD_NAME ":1", 0, &(uint32_t){0}, &err));
    await_opening(l);
    close(filler);
    close(deaf);
    close_loops(l);
}

RUN_TESTS(TEST(the_handshake_matches_the_published_vectors),
          TEST(frames_pass_under_the_best_common_cipher),
          TEST(bodies_are_readable_only_if_both_ends_ask_for_that),
          TEST(both_ends_name_a_wrong_key), TEST(both_ends_name_a_wrong_version),
          TEST(no_altered_or_replayed_frame_is_delivered), TEST(both_ends_change_keys_together),
          TEST(the_fast_cipher_gives_the_bytes_of_libsodium),
          TEST(the_fast_cipher_gives_out_nothing_that_was_altered),
          TEST(the_two_libraries_change_keys_together), TEST(a_poll_never_waits_but_still_ticks),
          TEST(a_clients_own_pause_is_not_the_servers_silence),
          TEST(frames_held_by_backpressure_arrive_once_it_ends),
          TEST(both_ends_of_a_loopback_connection_are_unpaced),
          TEST(a_silent_address_does_not_hide_the_next))
