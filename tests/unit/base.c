#include "check.h"

#include "base/address.h"
#include "base/random.h"
#include "base/settings.h"
#include "base/text.h"
#include "schema/schema.h"
#include "tensor/param_layout.h"

#include <float.h>

#define BYTES(text) ((struct ps_span){(const uint8_t *)(text), sizeof(text) - 1})

static void text_decodes_as_people_save_it(void **state)
{
    const struct ps_span forms[] = {
        BYTES("a = \xc3\xa9\nb\n"),
        BYTES("\xef\xbb\xbf"
              "a = \xc3\xa9\r\nb\r\n"),
        BYTES("a = \xc3\xa9\rb\r"),
        BYTES("a\xc2\xa0= \xc3\xa9\nb\n\x1a"),
        BYTES("\xff\xfe"
              "a\0 \0=\0 \0\xe9\0\r\0\n\0b\0\n\0"),
        BYTES("\xfe\xff\0a\0 \0=\0 \0\xe9\0\n\0b\0\n"),
    };
    struct ps_arena arena = {0};
    struct ps_error err;
    for (size_t i = 0; i < PS_COUNT_OF(forms); i++)
        assert_string_equal(ps_text_decode(&arena, forms[i], &err), "a = \xc3\xa9\nb\n");
    assert_null(ps_text_decode(&arena, BYTES("ab\0c"), &err));
    assert_non_null(strstr(err.text, "line 1 has a NUL"));
    assert_null(ps_text_decode(&arena, BYTES("a = b\r\nc = \xe9\r\n"), &err));
    assert_non_null(strstr(err.text, "line 2 is not UTF-8"));
    assert_null(ps_text_decode(&arena, BYTES("\n\na = \xc3"), &err));
    assert_non_null(strstr(err.text, "line 3 is not UTF-8"));
    ps_arena_free(&arena);
}

static void sanitized_text_cannot_control_a_terminal(void **state)
{
    char out[8];
    ps_text_sanitize(out, sizeof out, BYTES("\033[2\xff\xc3\xa9z\xc3\xa9"));
    assert_string_equal(out, "?[2?\xc3\xa9z");
}

static void numbers_are_taken_whole_or_not_at_all(void **state)
{
    double real;
    uint64_t count;
    static const char *const no_reals[] = {"", "0,1", "nan", "inf", "1e999", "0x10", " 1", "1s"};
    for (size_t i = 0; i < PS_COUNT_OF(no_reals); i++)
        assert_false(ps_text_to_double(no_reals[i], &real));
    assert_false(ps_text_to_u64("-1", &count));
    assert_false(ps_text_to_u64("18446744073709551616", &count));
    assert_true(ps_text_to_u64("010", &count) && count == 10);
    assert_true(ps_text_to_duration("1.5m", &real) && real == 90000);
    assert_false(ps_text_to_duration("10", &real));
}

static void settings_keep_quoted_text_and_name_their_line(void **state)
{
    struct ps_arena arena = {0};
    struct ps_settings settings = {0};
    struct ps_error err;
    char text[] = "# title\n\n dir = \"a # b\" # why\nlr=0.1 # peak\ntrain = x#1\n",
         bad[] = "a = 1\nb\n";
    assert_succeeds(ps_settings_parse(&settings, &arena, "f", text, &err));
    assert_string_equal(ps_settings_find(&settings, "dir"), "a # b");
    assert_string_equal(ps_settings_find(&settings, "lr"), "0.1");
    assert_string_equal(ps_settings_find(&settings, "train"), "x#1");
    assert_fails(ps_settings_parse(&settings, &arena, "f", bad, &err), "f:2:");
    assert_succeeds(ps_settings_parse_pairs(&settings, &arena, "mean=[1,2], k=3", &err));
    assert_string_equal(ps_settings_find(&settings, "mean"), "[1,2]");
    ps_arena_free(&arena);
}

static void addresses_split_at_the_last_colon(void **state)
{
    struct ps_address_parts parts;
    struct ps_error err;
    assert_succeeds(ps_address_split(&parts, "[fd00::1]:22", &err));
    assert_string_equal(parts.host, "fd00::1");
    assert_int_equal(parts.port, 22);
    assert_fails(ps_address_split(&parts, "fd00::1:22", &err), "[v6]:port");
    assert_fails(ps_address_split(&parts, "head:65536", &err), "not a valid address");
    assert_string_equal(ps_address_complete(":7", "[::1]:9").text, "[::1]:7");
    assert_string_equal(ps_address_complete("", "head:9").text, "head:9");
}

static void a_permutation_hits_each_place_once(void **state)
{
    for (uint64_t count = 1; count < 1100; count += count / 3 + 1) {
        bool seen[1100] = {false};
        size_t fixed_count = 0;
        for (uint64_t i = 0; i < count; i++) {
            uint64_t place = ps_random_permute(count, count, i);
            require(place < count && !seen[place]);
            seen[place] = true;
            fixed_count += place == i;
        }
        assert_in_range(fixed_count, 0, 6);
    }
}

static void exact_sums_lose_nothing_in_any_order(void **state)
{
    const double config[] = {DBL_MAX, 1, -DBL_MAX, 0x1p-1074, -0x1p-60, 0x1p-60, -0x1p-1074, -3.5};
    for (uint64_t key = 0; key < 200; key++) {
        struct ps_exact_sum halves[2] = {0}, copy;
        for (size_t i = 0; i < PS_COUNT_OF(config); i++)
            ps_exact_sum_add(&halves[i % 2],
                             config[ps_random_permute(key, PS_COUNT_OF(config), i)]);
        struct ps_buffer bytes = {0};
        ps_exact_sum_put(&bytes, &halves[1]);
        ps_exact_sum_get(&(struct ps_cursor){.rest = ps_buffer_span(&bytes)}, &copy);
        ps_exact_sum_merge(&halves[0], &copy);
        assert_true(ps_exact_sum_value(&halves[0]) == -2.5);
        ps_buffer_free(&bytes);
    }
    struct ps_exact_sum spoiled = {0};
    ps_exact_sum_add(&spoiled, INFINITY);
    assert_true(isnan(ps_exact_sum_value(&spoiled)));
}

static void slices_cover_a_block_evenly(void **state)
{
    const size_t counts[] = {1, 65, 857082, (size_t)3 << 32};
    for (size_t c = 0; c < PS_COUNT_OF(counts); c++) {
        for (size_t servers = 1; servers <= 9; servers++) {
            size_t end = 0;
            for (size_t i = 0; i < servers; i++) {
                struct ps_slice slice = ps_slice_of_server(counts[c], i, servers);
                assert_int_equal(slice.first, end);
                assert_near(slice.end - slice.first, (double)counts[c] / (double)servers, 128);
                end = slice.end;
            }
            assert_int_equal(end, counts[c]);
        }
    }
}

static void finiteness_is_exact(void **state)
{
    assert_true(ps_floats_are_finite((float[]){FLT_MAX, -FLT_MAX, 0, FLT_TRUE_MIN}, 4));
    assert_false(ps_floats_are_finite((float[]){1, -INFINITY}, 2));
    assert_false(ps_floats_are_finite((float[]){NAN, 1}, 2));
}

static void loopback_is_told_from_names_that_look_like_it(void **state)
{
    static const char *const ours[] = {"127.0.0.1",       "127.9.8.7",        "127.1",    "::1",
                                       "0:0:0:0:0:0:0:1", "::ffff:127.0.0.1", "localhost"};
    static const char *const others[] = {"127.example.com",
                                         "127.0.0.1.example.com",
                                         "127.0.0.256",
                                         "127.",
                                         "128.0.0.1",
                                         "::ffff:10.0.0.1",
                                         "::",
                                         "localhost.example.com",
                                         ""};
    for (size_t i = 0; i < PS_COUNT_OF(others); i++)
        if (ps_host_is_loopback(others[i]))
            fail_msg("`%s` is taken for loopback", others[i]);
    for (size_t i = 0; i < PS_COUNT_OF(ours); i++)
        if (!ps_host_is_loopback(ours[i]))
            fail_msg("`%s` is not taken for loopback", ours[i]);
}

static struct ps_field label_of(size_t class_count, const char **names)
{
    return (struct ps_field){"label", PS_FIELD_LABEL, PS_I32, .class_count = class_count,
                             .class_names = names};
}

/* A refusal gives no classes. */
static struct ps_field merge_labels(struct ps_field a, struct ps_field b, struct ps_field c)
{
    struct ps_error err;
    return ps_field_merge(&a, &b, &err) < 0 || ps_field_merge(&a, &c, &err) < 0 ? label_of(0, NULL)
                                                                                : a;
}

static void classes_merge_alike_in_any_order(void **state)
{
    const char *pets[] = {"cat", "dog", "eel"}, *swapped[] = {"dog", "cat"}, *signs[] = {"-1", "1"};
    const struct ps_field labels[] = {label_of(1, NULL), label_of(2, NULL), label_of(3, NULL),
                                      label_of(2, pets), label_of(3, pets), label_of(2, swapped),
                                      label_of(2, signs)};
    const size_t count = PS_COUNT_OF(labels);
    for (size_t i = 0; i < count * count * count; i++) {
        struct ps_field a = labels[i % count], b = labels[i / count % count],
                        c = labels[i / count / count];
        const struct ps_field found[] = {merge_labels(a, b, c), merge_labels(b, a, c),
                                         merge_labels(a, c, b)};
        for (size_t k = 1; k < PS_COUNT_OF(found); k++) {
            assert_int_equal(found[k].class_count, found[0].class_count);
            assert_ptr_equal(found[k].class_names, found[0].class_names);
        }
    }
    assert_int_equal(merge_labels(labels[0], labels[2], labels[1]).class_count, 3);
    assert_ptr_equal(merge_labels(labels[0], labels[3], labels[1]).class_names, pets);
    assert_int_equal(merge_labels(labels[2], labels[3], labels[5]).class_count, 0);
}

RUN_TESTS(TEST(text_decodes_as_people_save_it), TEST(sanitized_text_cannot_control_a_terminal),
          TEST(numbers_are_taken_whole_or_not_at_all),
          TEST(settings_keep_quoted_text_and_name_their_line),
          TEST(addresses_split_at_the_last_colon), TEST(a_permutation_hits_each_place_once),
          TEST(exact_sums_lose_nothing_in_any_order), TEST(slices_cover_a_block_evenly),
          TEST(finiteness_is_exact), TEST(loopback_is_told_from_names_that_look_like_it),
          TEST(classes_merge_alike_in_any_order))
