/* ONNX files that are cut, altered, or made to cost much. */
#include "check.h"

#include "convert/onnx/import.h"
#include "convert/protobuf_read.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SAMPLE_SIZE_MAX = 4096 };

static struct ps_error err;
static char written[4096]; /* the start of the latest checkpoint, which has its model text */

static void ignore(void *context, enum ps_log_level level, const char *text)
{
}

static struct ps_span read_sample(uint8_t *bytes)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/tests/samples/tiny.onnx", getenv("PS_SOURCE"));
    struct ps_file file;
    assert_succeeds(ps_file_open(&file, path, &err));
    ssize_t size = ps_file_read(&file, bytes, SAMPLE_SIZE_MAX, &err);
    ps_file_close(&file);
    require(size > 0 && size < SAMPLE_SIZE_MAX);
    return (struct ps_span){bytes, (size_t)size};
}

/* It either writes something, or says why not. */
static int import(struct ps_span bytes)
{
    struct ps_file in = {memfd_create("in", 0), "in"}, out = {memfd_create("out", 0), "out"};
    assert_succeeds(ps_file_write(&in, bytes.data, bytes.size, &err));
    struct ps_setting unnormalized = {"mean", "[0]"};
    struct ps_onnx_import_options options = {.path = "-",
                                             .parameters = {.items = &unnormalized, .count = 1},
                                             .log = &(struct ps_log){.line = ignore}};
    err = (struct ps_error){0};
    int result = ps_onnx_import(&out, &in, &options, &err);
    assert_true(result == 0 ? ps_file_size(&out) > 0 : ps_file_size(&out) == 0);
    assert_true(result == 0 || strlen(err.text) > strlen("standard input: "));
    memset(written, 0, sizeof written);
    require(pread(out.descriptor, written, sizeof written, 0) >= 0);
    ps_file_close(&in);
    ps_file_close(&out);
    return result;
}

static void every_cut_is_refused(void **state)
{
    uint8_t bytes[SAMPLE_SIZE_MAX];
    struct ps_span sample = read_sample(bytes);
    assert_succeeds(import(sample));
    while (sample.size-- > 0)
        assert_fails(import(sample), "truncated");
}

static void an_altered_byte_gives_a_model_or_a_reason(void **state)
{
    uint8_t bytes[SAMPLE_SIZE_MAX];
    struct ps_span sample = read_sample(bytes);
    size_t refused_count = 0;
    for (size_t i = 0; i < sample.size; i++) {
        bytes[i] ^= (uint8_t)(1 << i % 8);
        refused_count += import(sample) < 0;
        bytes[i] ^= (uint8_t)(1 << i % 8);
    }
    assert_in_range(refused_count, sample.size / 4, sample.size - 1);
}

static void put_varint(struct ps_buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        ps_put_u8(out, (value & 0x7f) | 0x80);
    ps_put_u8(out, value);
}

static void put_integer(struct ps_buffer *out, uint64_t number, uint64_t value)
{
    put_varint(out, number << 3);
    put_varint(out, value);
}

static void put_field(struct ps_buffer *out, uint64_t number, struct ps_span bytes)
{
    put_varint(out, number << 3 | 2);
    put_varint(out, bytes.size);
    ps_put_bytes(out, bytes.data, bytes.size);
}

/* Makes the buffer one field of a message. */
static void wrap(struct ps_buffer *inner, uint64_t number)
{
    struct ps_buffer outer = {0};
    put_field(&outer, number, ps_buffer_span(inner));
    ps_buffer_free(inner);
    *inner = outer;
}

static void put_message(struct ps_buffer *out, uint64_t number, struct ps_buffer *message)
{
    put_field(out, number, ps_buffer_span(message));
    ps_buffer_free(message);
}

static void put_port(struct ps_buffer *graph, uint64_t number, const char *name, size_t width)
{
    struct ps_buffer port = {0}, size = {0};
    put_message(&port, 1, &size);
    put_integer(&size, 1, width);
    put_message(&port, 1, &size);
    wrap(&port, 2);
    put_integer(&port, 1, 1);
    wrap(&port, 1);
    wrap(&port, 2);
    put_field(&port, 1, ps_text_span(name));
    put_message(graph, number, &port);
}

/* So many products with one matrix, which says that it is [side, side] and holds [256, 256]. */
static int import_chain(const char *matrix, size_t count, size_t side)
{
    static const uint8_t zeros[sizeof(float) * 256 * 256];
    struct ps_buffer model = {0}, part = {0};
    put_integer(&part, 1, side);
    put_integer(&part, 1, side);
    put_integer(&part, 2, 1);
    put_field(&part, 8, ps_text_span(matrix));
    put_field(&part, 9, (struct ps_span){zeros, sizeof zeros});
    put_message(&model, 5, &part);
    char name[24] = "0";
    put_port(&model, 11, name, side);
    for (size_t i = 1; i <= count; i++) {
        put_field(&part, 1, ps_text_span(name));
        put_field(&part, 1, ps_text_span(matrix));
        snprintf(name, sizeof name, "%zu", i);
        put_field(&part, 2, ps_text_span(name));
        put_field(&part, 4, ps_text_span("MatMul"));
        put_message(&model, 1, &part);
    }
    put_port(&model, 12, name, side);
    wrap(&model, 7);
    put_integer(&part, 2, 17);
    put_message(&model, 8, &part);
    int result = import(ps_buffer_span(&model));
    ps_buffer_free(&model);
    return result;
}

static void a_small_file_cannot_ask_for_much(void **state)
{
    assert_succeeds(import_chain("w", 2, 256));
    assert_fails(import_chain("w", 1, 100000), "disagree with its shape, [100000, 100000]");
    assert_fails(import_chain("w", 1, (size_t)1 << 32), "2^34 elements");
    assert_fails(import_chain("w", 1000, 256), "65536000 weights, far more than it holds");
}

static void a_layer_loses_the_prefixes_of_its_wrappers(void **state)
{
    static const char *const names[] = {"fc.weight", "module.fc.weight", "_orig_mod.fc.weight",
                                        "module._orig_mod.fc.weight", "_orig_mod.module.fc.weight"};
    static const char call[] = "| fc: dense";
    for (size_t i = 0; i < PS_COUNT_OF(names); i++) {
        assert_succeeds(import_chain(names[i], 1, 256));
        assert_non_null(memmem(written, sizeof written, call, strlen(call)));
    }
}

static void a_varint_has_at_most_ten_bytes(void **state)
{
    for (size_t size = 10; size <= 11; size++) {
        uint8_t bytes[12] = {1 << 3 | PS_PROTOBUF_VARINT};
        memset(bytes + 1, 0x80, size - 1);
        struct ps_cursor message = {{bytes, 1 + size}};
        assert_int_equal(ps_protobuf_next(&message, &(struct ps_protobuf_item){0}), size == 10);
    }
}

RUN_TESTS(TEST(a_varint_has_at_most_ten_bytes), TEST(every_cut_is_refused),
          TEST(an_altered_byte_gives_a_model_or_a_reason), TEST(a_small_file_cannot_ask_for_much),
          TEST(a_layer_loses_the_prefixes_of_its_wrappers))
