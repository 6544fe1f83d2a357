/* Times round trips on loopback, and prints the seconds that one takes.
 *
 *   wire echo FLOATS                a plain TCP peer receives them all, and then sends them back
 *   wire tuned-echo FLOATS          the same, with pskit's congestion control for loopback
 *   wire job FLOATS ADDRESS SEAL    a real async server applies them, and sends its weights back
 *   wire cipher                     names the cipher that it takes, and any library but libsodium
 *
 * The job must have that many weights, one server, and no worker. Its key is in $PS_KEY_FILE. */
#include "client/kv_client.h"
#include "os/clock.h"
#include "rpc/tcp_transport.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WARM_UP_MS = 200, MEASURE_MS = 1000, TIMEOUT_MS = 10000 };

static struct ps_error err = {.text = "a system call failed"};

static void require(bool condition)
{
    if (condition)
        return;
    fprintf(stderr, "wire: %s\n", err.text);
    exit(1);
}

struct trips {
    float *out, *in;
    size_t count;
    int descriptor;
    struct ps_tcp_transport tcp;
    struct ps_kv_client kv;
    uint64_t batch;
};

static void measure(struct trips *t, void (*trip)(struct trips *t))
{
    for (double end_ms = ps_clock_ms() + WARM_UP_MS; ps_clock_ms() < end_ms;)
        trip(t);
    double start_ms = ps_clock_ms();
    size_t count = 0;
    for (; ps_clock_ms() < start_ms + MEASURE_MS; count++)
        trip(t);
    printf("%g\n", (ps_clock_ms() - start_ms) / 1e3 / (double)count);
}

static bool receive(const struct trips *t)
{
    size_t size = t->count * sizeof(float);
    return recv(t->descriptor, t->in, size, MSG_WAITALL) == (ssize_t)size;
}

static void transmit(const struct trips *t, const float *values)
{
    size_t size = t->count * sizeof(float);
    require(send(t->descriptor, values, size, 0) == (ssize_t)size);
}

static void echo_trip(struct trips *t)
{
    transmit(t, t->out);
    require(receive(t));
}

static void time_echo(struct trips *t, bool is_tuned)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
            listen(listener, 1) == 0 &&
            getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    pid_t child = fork();
    require(child >= 0);
    t->descriptor = child ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);
    require(t->descriptor >= 0 &&
            setsockopt(t->descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    if (is_tuned)
        require(setsockopt(t->descriptor, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno") == 0);
    if (child == 0) {
        while (receive(t))
            transmit(t, t->in);
        _exit(0);
    }
    require(connect(t->descriptor, (struct sockaddr *)&address, sizeof address) == 0);
    measure(t, echo_trip);
    close(t->descriptor);
    waitpid(child, NULL, 0);
}

static struct ps_input next_input(struct trips *t)
{
    struct ps_input input;
    while (ps_tcp_transport_next(&t->tcp, &input) != PS_TCP_INPUT)
        continue;
    return input;
}

static void await_server(struct trips *t)
{
    enum ps_kv_client_event event = PS_KV_CLIENT_PENDING;
    while (event == PS_KV_CLIENT_PENDING) {
        struct ps_input input = next_input(t);
        event = ps_kv_client_step(&t->kv, &input, &err);
    }
    require(event == PS_KV_CLIENT_DONE);
}

static void job_trip(struct trips *t)
{
    ps_kv_client_push(&t->kv, (struct ps_msg_push){.attempt = 1, .batch = t->batch}, t->batch,
                      t->out);
    ps_kv_client_end_push(&t->kv, true, t->in, 0);
    await_server(t);
    if (t->kv.version != ++t->batch)
        require(ps_fail(&err, "the server did not apply a gradient") == 0);
}

/* A worker that never says that it is ready gets no task, so the server is all ours. */
static uint64_t learn_generation(struct trips *t, const char *address)
{
    uint32_t peer;
    require(ps_loop_dial(t->tcp.loop, address, PS_SERVICE_COORDINATOR, &peer, &err) == 0);
    for (;;) {
        struct ps_input input = next_input(t);
        ps_error_set(&err, PS_ERROR_FAILED, "%s did not welcome us", address);
        require(input.kind != PS_INPUT_CLOSED && input.now_ms < TIMEOUT_MS);
        if (input.kind == PS_INPUT_OPENED)
            ps_transport_send(&t->tcp.transport, peer,
                              (struct ps_message){PS_MSG_JOIN, .join.name = ps_text_span("bench")});
        if (input.kind == PS_INPUT_MESSAGE && input.message.type == PS_MSG_WELCOME)
            return input.message.generation;
    }
}

static void *place(void *context, ps_peer peer, const struct ps_message *message)
{
    return ps_kv_client_body_target(context, peer, message);
}

static void ignore_line(void *context, enum ps_log_level level, const char *text)
{
}

static void time_job(struct trips *t, const char *address, const char *seal)
{
    static struct ps_shared_key key;
    key.seal = strcmp(seal, "auth") == 0 ? PS_SEAL_AUTH : PS_SEAL_ENCRYPT;
    require(ps_shared_key_load(&key, NULL, &(struct ps_log){.line = ignore_line}, &err) == 0 &&
            ps_tcp_transport_open(&t->tcp, &key, &err) == 0);
    ps_tcp_transport_set_body_target(&t->tcp, place, &t->kv);
    struct ps_cluster cluster = {learn_generation(t, address), 1, &(struct ps_address){""}};
    require(ps_kv_client_open(&t->kv, &t->tcp.transport, &cluster, address, t->count, TIMEOUT_MS,
                              &err) == 0);
    await_server(t);
    measure(t, job_trip);
    float first = t->in[0];
    job_trip(t);
    ps_error_set(&err, PS_ERROR_FAILED, "the weights do not follow the gradient");
    require(t->in[0] < first);
}

static int print_cipher(void)
{
    static const char *const names[] = {"ChaCha20-Poly1305", "AES-256-GCM", "AEGIS-128L"};
    unsigned kinds = 0;
    require(sodium_init() >= 0 && ps_ciphers_allowed(&kinds, &err) == 0);
    int kind = 31 - __builtin_clz(kinds);
    bool is_fast_gcm = kind == PS_AES_256_GCM && ps_fast_gcm_get();
    return printf("%s%s\n", names[kind], is_fast_gcm ? " by ipsec-mb" : "") < 0;
}

int main(int argc, char **argv)
{
    static struct trips t;
    if (argc == 2)
        return print_cipher();
    if (argc != 3 && argc != 5) {
        fputs("usage: wire [tuned-]echo FLOATS | wire job FLOATS ADDRESS SEAL | wire cipher\n",
              stderr);
        return 2;
    }
    t.count = strtoul(argv[2], NULL, 10);
    require((t.out = ps_allocate_aligned(t.count * sizeof(float), &err)) &&
            (t.in = ps_allocate_aligned(t.count * sizeof(float), &err)));
    for (size_t i = 0; i < t.count; i++)
        t.out[i] = 1;
    if (argc == 3)
        time_echo(&t, strcmp(argv[1], "tuned-echo") == 0);
    else
        time_job(&t, argv[3], argv[4]);
    return 0;
}
