/* cmocka, and the assertions that our tests share. */
#pragma once

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* cmocka's failures do not return, and this lets the analyzer know. */
#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("%s", #condition);                                                            \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Both need a struct ps_error named err. */
#define assert_succeeds(call)                                                                      \
    do {                                                                                           \
        if ((call) < 0) {                                                                          \
            fail_msg("%s", err.text);                                                              \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define assert_fails(call, words)                                                                  \
    do {                                                                                           \
        assert_true((call) < 0);                                                                   \
        if (!strstr(err.text, words))                                                              \
            fail_msg("`%s` does not say `%s`", err.text, words);                                   \
    } while (0)

#define assert_near(found, wanted, tolerance)                                                      \
    do {                                                                                           \
        if (!(fabs((double)(found) - (double)(wanted)) <= (tolerance)))                            \
            fail_msg("%s is %.9g, not %.9g", #found, (double)(found), (double)(wanted));           \
    } while (0)

/* For a test that cannot run here. cmocka's own skip() reads as a failure in its TAP. */
static const char *skip_reason;
#define SKIP(reason) (void)(skip_reason = (reason))

/* As in the shell tests, PS_ONLY picks tests by the start of their names. */
static inline bool is_picked(const struct CMUnitTest *test)
{
    const char *prefix = getenv("PS_ONLY");
    return !prefix || strncmp(test->name, prefix, strlen(prefix)) == 0;
}

static inline int run_as_tap(const struct CMUnitTest *tests, size_t count)
{
    size_t picked_count = 0, number = 0;
    for (size_t i = 0; i < count; i++)
        picked_count += is_picked(&tests[i]);
    printf("1..%zu\n", picked_count);
    for (size_t i = 0; i < count; i++) {
        const struct CMUnitTest one[] = {tests[i]};
        if (!is_picked(one))
            continue;
        skip_reason = NULL;
        bool has_passed = cmocka_run_group_tests(one, NULL, NULL) == 0;
        printf("%s %zu - %s%s%s\n", has_passed ? "ok" : "not ok", ++number, tests[i].name,
               skip_reason ? " # SKIP " : "", skip_reason ? skip_reason : "");
    }
    return 0;
}

#define RUN_TESTS(...)                                                                             \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return run_as_tap(tests, PS_COUNT_OF(tests));                                              \
    }

#define TEST(name) cmocka_unit_test(name)
