/* The message codec, over every type. The heads are found by trial, so that the test shares no
 * table with the codec. */
#include "check.h"

#include "base/random.h"
#include "proto/message.h"

enum { HEAD_SIZE_MAX = 128, FIELDS_AT = 1 + sizeof(uint64_t), SEED_COUNT = 50 };

static const struct ps_span some_body = {(const uint8_t *)"body", 4};

static bool is_accepted(const uint8_t *head, size_t size, struct ps_span body)
{
    struct ps_message message;
    return ps_message_get(&message, (struct ps_span){head, size}, body);
}

/* Writes the head whose fields are all zero, and returns its size. */
static size_t put_zeros(uint8_t head[HEAD_SIZE_MAX], enum ps_message_type type)
{
    struct ps_buffer buffer = {0};
    ps_message_put(&buffer, &(struct ps_message){type});
    size_t size = buffer.size;
    require(!buffer.failed && size < HEAD_SIZE_MAX);
    memset(head, 0, HEAD_SIZE_MAX);
    memcpy(head, buffer.data, size);
    ps_buffer_free(&buffer);
    return size;
}

static void assert_round_trip(const uint8_t *head, size_t size)
{
    struct ps_message message;
    struct ps_buffer again = {0};
    require(ps_message_get(&message, (struct ps_span){head, size}, (struct ps_span){0}));
    assert_int_equal(message.type, head[0]);
    assert_true(message.generation == ps_load_integer(head + 1, sizeof(uint64_t)));
    ps_message_put(&again, &message);
    assert_int_equal(again.size, size);
    assert_memory_equal(again.data, head, size);
    ps_buffer_free(&again);
}

/* Two fields at one offset of the struct, or one that is lost, would change the bytes. */
static void every_valid_head_keeps_its_bytes(void **state)
{
    for (enum ps_message_type type = 0; type < PS_MESSAGE_TYPE_END; type++) {
        for (uint64_t seed = 0; ps_message_name(type) && seed < SEED_COUNT; seed++) {
            uint8_t head[HEAD_SIZE_MAX];
            size_t size = put_zeros(head, type);
            for (size_t at = 1; at < size; at++) {
                head[at] = (uint8_t)ps_random_draw(seed * PS_MESSAGE_TYPE_END + type, at);
                while (head[at] > 0 && !is_accepted(head, size, (struct ps_span){0}))
                    head[at] /= 2;
            }
            assert_round_trip(head, size);
        }
    }
}

static void texts_arrive_and_are_cut_at_the_limit(void **state)
{
    static const uint8_t text[PS_MESSAGE_TEXT_MAX + 1] = "a reason";
    for (size_t size = PS_MESSAGE_TEXT_MAX - 1; size <= sizeof text; size++) {
        struct ps_buffer head = {0};
        struct ps_message message = {PS_MSG_REPORT, .report.reason = {text, size}};
        ps_message_put(&head, &message);
        require(ps_message_get(&message, ps_buffer_span(&head), some_body));
        assert_int_equal(message.report.reason.size, PS_MIN(size, PS_MESSAGE_TEXT_MAX));
        assert_memory_equal(message.report.reason.data, text, message.report.reason.size);
        assert_ptr_equal(message.body.data, some_body.data);
        ps_buffer_free(&head);
    }
}

static void unknown_types_and_heads_of_the_wrong_size_are_refused(void **state)
{
    for (enum ps_message_type type = 0; type <= UINT8_MAX; type++) {
        uint8_t head[HEAD_SIZE_MAX] = {(uint8_t)type};
        size_t right_size = ps_message_name(type) ? put_zeros(head, type) : SIZE_MAX;
        for (size_t size = 0; size <= HEAD_SIZE_MAX; size++)
            assert_int_equal(is_accepted(head, size, (struct ps_span){0}), size == right_size);
    }
}

static void enums_and_booleans_out_of_range_are_refused(void **state)
{
    static const struct {
        enum ps_message_type type;
        size_t at; /* among the fields' bytes */
        unsigned last_value;
    } choices[] = {
        {PS_MSG_JOIN, 0, PS_ROLE_COUNT - 1},
        {PS_MSG_JOIN, 1, true},
        {PS_MSG_JOIN, 2, true},
        {PS_MSG_REPORT, 8, PS_TASK_FAILED},
        {PS_MSG_CONTROL, 0, PS_CONTROL_STOP},
        {PS_MSG_END, 0, PS_END_GAVE_UP},
        {PS_MSG_PULL, 0, PS_READ_BACKGROUND},
        {PS_MSG_PULL, 33, PS_BF16},
        {PS_MSG_PUSH, 24, PS_BF16},
        {PS_MSG_PUSH_END, 24, PS_BF16},
        {PS_MSG_PUSH_END, 65, true},
        {PS_MSG_LOOKUP, 0, PS_READ_BACKGROUND},
        {PS_MSG_LOOKUP, 25, true},
        {PS_MSG_LOOKUP, 26, PS_BF16},
        {PS_MSG_LOOKUP, 27, true},
        {PS_MSG_PUSH_ROWS, 40, PS_BF16},
        {PS_MSG_TRAIN, 40, true},
        {PS_MSG_FETCH_CHUNK, 0, PS_DATA_SET_COUNT - 1},
        {PS_MSG_NOT_YET, 0, PS_DELAY_READING},
        {PS_MSG_DECLARE_ACK, 0, PS_DECLARE_BUSY},
    };
    for (size_t i = 0; i < PS_COUNT_OF(choices); i++) {
        uint8_t head[HEAD_SIZE_MAX];
        size_t size = put_zeros(head, choices[i].type);
        for (unsigned value = 0; value <= UINT8_MAX; value++) {
            head[FIELDS_AT + choices[i].at] = (uint8_t)value;
            assert_int_equal(is_accepted(head, size, (struct ps_span){0}),
                             value <= choices[i].last_value);
        }
    }
}

static void unexpected_bodies_are_refused(void **state)
{
    static const enum ps_message_type with_body[] = {
        PS_MSG_JOIN,         PS_MSG_PING,          PS_MSG_REPORT, PS_MSG_MEASURED, PS_MSG_WELCOME,
        PS_MSG_EVAL_WELCOME, PS_MSG_SET_CANDIDATE, PS_MSG_ASSIGN, PS_MSG_MEASURE,  PS_MSG_COMMIT,
        PS_MSG_PUSH,         PS_MSG_PUSH_END,      PS_MSG_LOAD,   PS_MSG_LOOKUP,   PS_MSG_PUSH_ROWS,
        PS_MSG_LOAD_ROWS,    PS_MSG_DECLARE,       PS_MSG_VALUES, PS_MSG_ROW_PAGE, PS_MSG_DATA};
    bool has_body[PS_MESSAGE_TYPE_END] = {0};
    for (size_t i = 0; i < PS_COUNT_OF(with_body); i++)
        has_body[with_body[i]] = true;
    for (enum ps_message_type type = 0; type < PS_MESSAGE_TYPE_END; type++) {
        uint8_t head[HEAD_SIZE_MAX];
        if (ps_message_name(type))
            assert_int_equal(is_accepted(head, put_zeros(head, type), some_body), has_body[type]);
    }
}

RUN_TESTS(TEST(every_valid_head_keeps_its_bytes), TEST(texts_arrive_and_are_cut_at_the_limit),
          TEST(unknown_types_and_heads_of_the_wrong_size_are_refused),
          TEST(enums_and_booleans_out_of_range_are_refused), TEST(unexpected_bodies_are_refused))
