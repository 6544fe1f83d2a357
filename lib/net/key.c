#include "net/key.h"

#include "os/file.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int ps_key_generate(struct ps_key *key, struct ps_error *err)
{
    if (sodium_init() < 0)
        return ps_fail(err, "cannot start libsodium");
    randombytes_buf(key->bytes, sizeof key->bytes);
    return 0;
}

struct ps_key_text ps_key_text(const struct ps_key *key)
{
    struct ps_key_text out;
    sodium_bin2base64(out.text, sizeof out.text, key->bytes, sizeof key->bytes,
                      sodium_base64_VARIANT_ORIGINAL);
    return out;
}

static const char *default_path(struct ps_arena *arena, struct ps_error *err)
{
    const char *file = getenv("PS_KEY_FILE"), *folder = getenv("CREDENTIALS_DIRECTORY");
    if (file && *file)
        return file;
    if (folder && *folder)
        return ps_arena_print(arena, err, "%s/ps.key", folder);
    ps_error_set(err, PS_ERROR_USAGE,
                 "there is no key: give --key-file or set PS_KEY_FILE; "
                 "`ps-ctl keygen -o job.key` makes one");
    return NULL;
}

static int read_key(struct ps_key *key, struct ps_arena *arena, const char *path,
                    struct ps_error *err)
{
    char *text = ps_file_read_text(arena, path, 4096, err);
    if (!text)
        return ps_fail_within(err, "the key");
    size_t size = 0, text_size = strlen(text);
    int result = sodium_base642bin(key->bytes, sizeof key->bytes, text, text_size, " \t\n", &size,
                                   NULL, sodium_base64_VARIANT_ORIGINAL);
    sodium_memzero(text, text_size);
    if (result != 0 || size != sizeof key->bytes)
        return ps_fail(err, "%s holds no key: expected one line from `ps-ctl keygen`", path);
    return 0;
}

int ps_key_load(struct ps_key *key, const char *path, const struct ps_log *log,
                struct ps_error *err)
{
    if (sodium_init() < 0)
        return ps_fail(err, "cannot start libsodium");
    struct ps_arena arena = {0};
    path = path ? path : default_path(&arena, err);
    int result = path ? read_key(key, &arena, path, err) : -1;
    struct stat status;
    if (result == 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_mode & S_IROTH)
        ps_log_say(log, PS_LOG_WARNING, "every user can read the key in %s; `chmod o-r` stops that",
                   path);
    ps_arena_free(&arena);
    return result;
}

uint64_t ps_unique_number(void)
{
    uint64_t number;
    randombytes_buf(&number, sizeof number);
    return number;
}
