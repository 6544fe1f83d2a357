/* A secret is looked for in halves, as a register or a round key of AES would hold it. */
#include "intruder.h"

#include "net/noise_handshake.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HALF_SIZE = PS_SHARED_KEY_SIZE / 2, HALVES_MAX = 256, CONFIG_SIZE = 4 };

static void note(const struct ps_file *file, const uint8_t secret[PS_SHARED_KEY_SIZE])
{
    expect(ps_file_write(file, secret, PS_SHARED_KEY_SIZE, &(struct ps_error){0}) == 0);
}

static void send_head(int descriptor, struct ps_cipher *sending, struct ps_span head)
{
    uint8_t frame[256] = {(uint8_t)head.size};
    ps_cipher_seal(sending, frame + 8, head, (struct ps_span){frame, 8});
    expect(put(descriptor,
               (struct ps_span){frame, 8 + head.size + ps_cipher_tag_size(sending->kind)}));
}

/* A frame without a head is decrypted and dropped. Its size has the fast cipher expand the key. */
static void send_long_body(int descriptor, struct ps_cipher *sending)
{
    static uint8_t frame[8 + PS_FAST_GCM_SIZE_MIN + 2 * PS_TAG_SIZE_MAX];
    size_t tag_size = ps_cipher_tag_size(sending->kind);
    uint8_t *body = frame + 8 + tag_size;
    ps_store_integer(frame + 4, PS_FAST_GCM_SIZE_MIN, 4);
    ps_cipher_seal(sending, frame + 8, ps_text_span(""), (struct ps_span){frame, 8});
    ps_cipher_seal(sending, body, (struct ps_span){body, PS_FAST_GCM_SIZE_MIN}, ps_text_span(""));
    expect(put(descriptor, (struct ps_span){frame, 8 + PS_FAST_GCM_SIZE_MIN + 2 * tag_size}));
}

/* It shakes hands without a channel, which would keep the keys to itself. */
static void converse(const struct target *target, uint8_t service, unsigned ciphers,
                     const struct ps_file *secrets)
{
    uint8_t greeting[GREETING_SIZE] = "pskit\n\3", answer[ANSWER_SIZE],
            ephemeral[PS_SHARED_KEY_SIZE];
    const uint8_t offer[CONFIG_SIZE] = {(uint8_t)ciphers, service};
    struct ps_noise noise;
    struct ps_cipher sending, receiving;
    int descriptor = dial(target->port, 1);
    randombytes_buf(ephemeral, sizeof ephemeral);
    ps_noise_start(&noise, true, (struct ps_span){greeting, PREAMBLE_SIZE}, &target->key,
                   ephemeral);
    note(secrets, noise.chaining_key); /* as good as the job's key */
    expect(ps_noise_write(&noise, greeting + PREAMBLE_SIZE, (struct ps_span){offer, sizeof offer}));
    expect(put(descriptor, (struct ps_span){greeting, sizeof greeting}));
    expect(get(descriptor, answer, sizeof answer));
    expect(ps_noise_read(&noise, answer + PREAMBLE_SIZE + 1, CONFIG_SIZE));
    note(secrets, noise.chaining_key);
    ps_noise_split(&noise, (enum ps_cipher_kind)answer[PREAMBLE_SIZE + 1 + 32], &sending,
                   &receiving);
    note(secrets, sending.key);
    note(secrets, receiving.key);
    struct ps_buffer head = {0};
    struct ps_message join = {PS_MSG_JOIN, .join.name = ps_text_span("the witness was here")};
    ps_message_put(&head,
                   service == PS_SERVICE_DATA ? &(struct ps_message){PS_MSG_DECLARE} : &join);
    send_head(descriptor, &sending, ps_text_span(""));
    send_long_body(descriptor, &sending);
    send_head(descriptor, &sending, ps_buffer_span(&head));
    expect(get(descriptor, answer, 1));
    ps_buffer_free(&head);
}

/* Talks to each service under each cipher, and writes the secrets of that to the file `secrets`,
 * behind the job's key and its text. */
void witness(const struct target *target)
{
    struct ps_file secrets = {open("secrets", O_WRONLY | O_CREAT | O_TRUNC, 0600), "secrets"};
    char text[2 * PS_SHARED_KEY_SIZE];
    sodium_bin2base64(text, sizeof text, target->key.bytes, PS_SHARED_KEY_SIZE,
                      sodium_base64_VARIANT_ORIGINAL);
    note(&secrets, target->key.bytes);
    note(&secrets, (const uint8_t *)text + 10); /* free() overwrites the start of a block */
    for (unsigned kind = 0; kind < PS_CIPHER_COUNT; kind++)
        for (uint8_t service = 0; ps_ciphers_supported() >> kind & 1 && service < SERVICE_COUNT;
             service++)
            converse(target, service, 1U << kind, &secrets);
    hold();
}

/* Prints where the file ARGUMENT holds any of those. */
void search(const struct target *target)
{
    uint8_t halves[HALVES_MAX][HALF_SIZE];
    ssize_t count = read(open("secrets", O_RDONLY), halves, sizeof halves) / HALF_SIZE;
    int file = open(target->argument, O_RDONLY);
    off_t size = lseek(file, 0, SEEK_END);
    expect(count > 0 && size >= 0);
    const uint8_t *bytes = mmap(NULL, (size_t)size + 1, PROT_READ, MAP_PRIVATE, file, 0);
    expect(bytes != MAP_FAILED);
    for (off_t first, end = 0; (first = lseek(file, end, SEEK_DATA)) >= 0;) {
        end = lseek(file, first, SEEK_HOLE);
        for (ssize_t i = 0; i < count; i++) {
            const uint8_t *found =
                memmem(bytes + first, (size_t)(end - first), halves[i], HALF_SIZE);
            if (found)
                printf("%s has secret %zd at byte %td\n", target->argument, i / 2, found - bytes);
        }
    }
}
