#include "check.h"

#include "net/shared_key.h"
#include "net/socket.h"

#include <unistd.h>

#define assert_misuse(call, words)                                                                 \
    do {                                                                                           \
        assert_fails(call, words);                                                                 \
        assert_int_equal(err.kind, PS_ERROR_USAGE);                                                \
    } while (0)

/* Its server never answers. */
static struct ps_session *make_session(int *listener)
{
    struct ps_error err;
    struct ps_shared_key key = {0};
    struct ps_address address;
    char path[] = "/tmp/pskit-key-XXXXXX";
    int file = mkstemp(path);
    assert_succeeds(ps_shared_key_generate(&key, &err));
    assert_succeeds(*listener = ps_socket_listen("127.0.0.1:0", &address, &err));
    assert_succeeds(ps_shared_key_write(&key, &(struct ps_file){file, path}, &err));
    ps_shared_key_free(&key);
    struct ps_session *s = ps_session_new(address.text, path, &err);
    close(file);
    unlink(path);
    require(s);
    return s;
}

static void misuse_gives_errors(void **state)
{
    struct ps_error err;
    int listener;
    struct ps_session *s = make_session(&listener);
    const size_t sizes[7] = {2, 0};
    float floats[4] = {0, NAN};
    uint64_t keys[2] = {0};
    require(!ps_session_new(NULL, NULL, NULL) && !ps_session_new("nowhere", NULL, &err));
    assert_misuse(ps_session_lease(NULL, 0, &err), "NULL");
    assert_misuse(ps_session_lease(s, 0, &err), "at least one tensor");
    assert_misuse(ps_session_configure(s, "speed", "9", &err), "has no option `speed`");
    assert_misuse(ps_session_configure(s, "wait", "soon", &err), "not `soon`");
    assert_misuse(ps_session_add_tensor(s, NULL, 1, sizes, NULL, &err), "a name");
    assert_misuse(ps_session_add_tensor(s, "w", 2, sizes, NULL, &err), "1 to 2^34");
    assert_misuse(ps_session_add_tensor(s, "w", 7, sizes, NULL, &err), "at most 6");
    assert_misuse(ps_session_add_tensor(s, "w", 1, sizes, floats, &err), "not finite");
    assert_misuse(ps_session_add_statistic(s, "w", 1, sizes, NULL, NAN, &err), "momentum");
    assert_misuse(ps_session_add_table(s, "t", 0, 0, &err), "width");
    assert_int_equal(ps_session_add_tensor(s, "w", 1, sizes, NULL, NULL), 0);
    assert_misuse(ps_session_add_table(s, "w", 2, 0, &err), "declared already");
    assert_int_equal(ps_session_add_table(s, "t", 2, 0, NULL), 0);
    assert_misuse(ps_session_set_rows(s, 1, keys, 2, floats, 4, &err), "no table 1");
    assert_misuse(ps_session_set_rows(s, 0, keys, 2, floats, 5, &err), "are not 5 floats");
    assert_misuse(ps_session_set_rows(s, 0, NULL, 2, floats, 4, &err), "NULL");

    assert_int_equal(ps_session_lease(s, 0, &err), PS_LEASE_NOT_YET);
    assert_misuse(ps_session_add_tensor(s, "late", 0, NULL, NULL, &err), "before its first lease");
    assert_misuse(ps_session_pull(s, 0, floats, 2, &err), "with a lease");
    assert_misuse(ps_session_push(s, 0, floats, 2, &err), "with a lease");
    assert_misuse(ps_session_pull_rows(s, 0, keys, 2, floats, 4, &err), "with a lease");
    assert_misuse(ps_session_push_rows(NULL, 0, keys, 2, floats, 4, &err), "with a lease");
    assert_misuse(ps_session_report(s, 0, 0, &err), "with a lease");
    assert_misuse(ps_session_fail(s, NULL, &err), "with a lease");
    require(!ps_session_data(s, NULL) && !ps_session_records(s, NULL) &&
            !ps_session_records(NULL, NULL));
    ps_session_free(s);
    ps_session_free(NULL);
    close(listener);
}

static void a_silent_server_ends_the_wait(void **state)
{
    struct ps_error err;
    int listener;
    struct ps_session *s = make_session(&listener);
    assert_succeeds(ps_session_configure(s, "wait", "100ms", &err));
    assert_succeeds(ps_session_add_tensor(s, "w", 0, NULL, NULL, &err));
    assert_fails(ps_session_lease(s, -1, &err), "gave up after 0.1 s");
    assert_fails(ps_session_lease(s, -1, &err), "gave up after 0.1 s");
    assert_int_equal(ps_exit_status(&err), 198);
    ps_session_free(s);
    close(listener);
}

RUN_TESTS(TEST(misuse_gives_errors), TEST(a_silent_server_ends_the_wait))
