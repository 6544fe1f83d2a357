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

#define RUN_TESTS(...)                                                                             \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        cmocka_set_message_output(CM_OUTPUT_TAP);                                                  \
        return cmocka_run_group_tests(tests, NULL, NULL) != 0;                                     \
    }

#define TEST(name) cmocka_unit_test(name)
