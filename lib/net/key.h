/* A job's shared secret. In a file it is one line of base64. */
#pragma once

#include "base/error.h"
#include "base/log.h"

#define PS_SEALS "encrypt|auth"
enum ps_seal { PS_SEAL_ENCRYPT, PS_SEAL_AUTH };

struct ps_key {
    uint8_t bytes[32];
    enum ps_seal seal; /* how this process asks to use it; no file holds that */
};

struct ps_key_text {
    char text[45];
};

PS_MUST_CHECK int ps_key_generate(struct ps_key *key, struct ps_error *err);
struct ps_key_text ps_key_text(const struct ps_key *key);

/* Reads path or, if that is NULL, $PS_KEY_FILE or else $CREDENTIALS_DIRECTORY/ps.key. */
PS_MUST_CHECK int ps_key_load(struct ps_key *key, const char *path, const struct ps_log *log,
                              struct ps_error *err);

/* A number that no other process is likely to draw. A key must have been loaded or generated. */
uint64_t ps_unique_number(void);
