#include "net/shared_key.h"

#include "os/secret_memory.h"

#include <sodium.h>
#include <stdlib.h>

enum { TEXT_SIZE = 44, FILE_SIZE_MAX = 4096, STACK_SIZE = 16 << 10 };

static uint8_t *allocate_key(struct ps_shared_key *key, struct ps_error *err)
{
    ps_shared_key_free(key);
    if (sodium_init() < 0) {
        ps_error_set(err, PS_ERROR_FAILED, "cannot start libsodium");
        return NULL;
    }
    uint8_t *bytes = ps_secret_new(PS_SHARED_KEY_SIZE, err);
    key->bytes = bytes;
    return bytes;
}

void ps_shared_key_free(struct ps_shared_key *key)
{
    ps_secret_free((void *)key->bytes, PS_SHARED_KEY_SIZE);
    key->bytes = NULL;
}

int ps_shared_key_generate(struct ps_shared_key *key, struct ps_error *err)
{
    uint8_t *bytes = allocate_key(key, err);
    if (bytes)
        randombytes_buf(bytes, PS_SHARED_KEY_SIZE);
    return bytes ? 0 : -1;
}

int ps_shared_key_write(const struct ps_shared_key *key, const struct ps_file *file,
                        struct ps_error *err)
{
    char *line = ps_secret_new(TEXT_SIZE + 1, err);
    if (!line)
        return -1;
    sodium_bin2base64(line, TEXT_SIZE + 1, key->bytes, PS_SHARED_KEY_SIZE,
                      sodium_base64_VARIANT_ORIGINAL);
    line[TEXT_SIZE] = '\n';
    ps_secret_erase_traces(STACK_SIZE);
    int result = ps_file_write(file, line, TEXT_SIZE + 1, err);
    ps_secret_free(line, TEXT_SIZE + 1);
    return result;
}

const char *ps_shared_key_path(const char *path, struct ps_arena *arena, struct ps_error *err)
{
    if (path)
        return path;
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

static bool decode(uint8_t *bytes, const char *text, size_t text_size)
{
    size_t size = 0;
    int result = sodium_base642bin(bytes, PS_SHARED_KEY_SIZE, text, text_size, NULL, &size, NULL,
                                   sodium_base64_VARIANT_ORIGINAL);
    return result == 0 && size == PS_SHARED_KEY_SIZE;
}

/* Drops line ends, byte order marks and the zeros of UTF-16, without making a copy. */
static size_t keep_visible(char *text, size_t size)
{
    size_t kept_size = 0;
    for (size_t i = 0; i < size; i++)
        if (text[i] > ' ' && text[i] <= '~')
            text[kept_size++] = text[i];
    return kept_size;
}

static int read_key(uint8_t *bytes, const char *path, struct ps_error *err)
{
    struct ps_file file;
    if (ps_file_open(&file, path, err) < 0) {
        if (!decode(bytes, path, strlen(path)))
            return ps_fail_prefix(err, "the key");
        return ps_fail_usage(err, "that is a key, where the name of its file is expected; "
                                  "others may have seen it, so make a new one");
    }
    char *text = ps_secret_new(FILE_SIZE_MAX, err);
    ssize_t size = text ? ps_file_read(&file, text, FILE_SIZE_MAX, err) : -1;
    int result = size < 0 ? ps_fail_prefix(err, "the key") : 0;
    if (size >= 0 && !decode(bytes, text, keep_visible(text, (size_t)size)))
        result = ps_fail(err, "%s holds no key: expected one line from `ps-ctl keygen`", path);
    ps_secret_erase_traces(STACK_SIZE);
    ps_secret_free(text, FILE_SIZE_MAX);
    ps_file_close(&file);
    return result;
}

int ps_shared_key_load(struct ps_shared_key *key, const char *path, const struct ps_log *log,
                       struct ps_error *err)
{
    uint8_t *bytes = allocate_key(key, err);
    if (!bytes)
        return -1;
    struct ps_arena arena = {0};
    path = ps_shared_key_path(path, &arena, err);
    int result = path ? read_key(bytes, path, err) : -1;
    struct stat status;
    if (result == 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_mode & S_IROTH)
        ps_log_printf(log, PS_LOG_WARNING,
                      "every user can read the key in %s; `chmod o-r` stops that", path);
    if (result < 0)
        ps_shared_key_free(key);
    ps_arena_free(&arena);
    return result;
}

uint64_t ps_unique_number(void)
{
    uint64_t number;
    randombytes_buf(&number, sizeof number);
    return number;
}
