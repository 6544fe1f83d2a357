/* A job's pre-shared key, which every connection's handshake proves. A key file holds it as one
 * line of base64. A loaded key is read-only, so threads may share it. */
#pragma once

#include "base/log.h"
#include "os/file.h"

#define PS_SEALS "encrypt|auth"
enum ps_seal { PS_SEAL_ENCRYPT, PS_SEAL_AUTH };

enum { PS_SHARED_KEY_SIZE = 32 };

/* Starts zeroed. The bytes are excluded from core dumps, so they must not be copied. */
struct ps_shared_key {
    const uint8_t *bytes;
    enum ps_seal seal; /* whether this process asks for encryption; not in the key file */
};

PS_MUST_CHECK int ps_shared_key_generate(struct ps_shared_key *key, struct ps_error *err);

/* The key file: `path` if given, or $PS_KEY_FILE, or else $CREDENTIALS_DIRECTORY/ps.key. */
PS_MUST_CHECK const char *ps_shared_key_path(const char *path, struct ps_arena *arena,
                                             struct ps_error *err);

/* Reads the file that ps_shared_key_path gives. */
PS_MUST_CHECK int ps_shared_key_load(struct ps_shared_key *key, const char *path,
                                     const struct ps_log *log, struct ps_error *err);

/* Writes the line of a key file. */
PS_MUST_CHECK int ps_shared_key_write(const struct ps_shared_key *key, const struct ps_file *file,
                                      struct ps_error *err);

void ps_shared_key_free(struct ps_shared_key *key);

/* A number that no other process is likely to draw. A key must have been loaded or generated. */
uint64_t ps_unique_number(void);
