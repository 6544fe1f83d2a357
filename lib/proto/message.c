#include "proto/message.h"

/* In the order in which they are written. */
enum field {
    GENERATION = 1 << 0,
    ATTEMPT = 1 << 1,
    VERSION = 1 << 2,
    BATCH = 1 << 3,
    CODE = 1 << 4,
    PLANE = 1 << 5,
    OFFSET = 1 << 6,
    COUNT = 1 << 7,
    PRECISION = 1 << 8,
    WANTED = 1 << 9,
    SCALE = 1 << 10,
    TEXT = 1 << 11,
    BODY = 1 << 12,
};

#define NUMBERS_OF(m)                                                                              \
    {                                                                                              \
        &(m)->generation, &(m)->attempt, &(m)->version, &(m)->batch, &(m)->code, &(m)->plane,      \
            &(m)->offset, &(m)->count, &(m)->precision, &(m)->wanted                               \
    }

static const struct {
    const char *name;
    unsigned fields;
} types[PS_MESSAGE_TYPE_COUNT] = {
    [PS_JOIN] = {"JOIN", CODE | PRECISION | WANTED | TEXT | BODY},
    [PS_PING] = {"PING", BODY},
    [PS_LEAVE] = {"LEAVE", TEXT},
    [PS_RETIRE] = {"RETIRE", 0},
    [PS_STARVING] = {"STARVING", 0},
    [PS_READY] = {"READY", GENERATION},
    [PS_REPORT] = {"REPORT", ATTEMPT | CODE | OFFSET | COUNT | TEXT | BODY},
    [PS_MEASURED] = {"MEASURED", GENERATION | BODY},
    [PS_PINNED] = {"PINNED", GENERATION},
    [PS_FULL] = {"FULL", TEXT},
    [PS_KEPT] = {"KEPT", 0},
    [PS_PONG] = {"PONG", 0},
    [PS_END] = {"END", CODE | TEXT},
    [PS_WELCOME] = {"WELCOME", GENERATION | BODY},
    [PS_TRAIN] = {"TRAIN", ATTEMPT | VERSION | BATCH | COUNT | SCALE},
    [PS_SCORE] = {"SCORE", ATTEMPT | VERSION | OFFSET | COUNT},
    [PS_ASSIGN] = {"ASSIGN", GENERATION | OFFSET | COUNT | BODY},
    [PS_START] = {"START", VERSION},
    [PS_MEASURE] = {"MEASURE", VERSION | BODY},
    [PS_COMMIT] = {"COMMIT", VERSION | SCALE | BODY},
    [PS_SKIP] = {"SKIP", BATCH},
    [PS_PIN] = {"PIN", VERSION | COUNT},
    [PS_UNPIN] = {"UNPIN", VERSION},
    [PS_RATE] = {"RATE", SCALE},
    [PS_LAST] = {"LAST", VERSION},
    [PS_PULL] = {"PULL", GENERATION | VERSION | CODE | PLANE | OFFSET | COUNT | PRECISION | SCALE},
    [PS_PUSH] = {"PUSH", GENERATION | ATTEMPT | BATCH | OFFSET | PRECISION | BODY},
    [PS_PUSH_END] = {"PUSH_END", GENERATION | ATTEMPT | VERSION | BATCH | PLANE | OFFSET | COUNT |
                                     PRECISION | WANTED | SCALE | BODY},
    [PS_LOAD] = {"LOAD", GENERATION | PLANE | OFFSET | BODY},
    [PS_LOOKUP] = {"LOOKUP", GENERATION | VERSION | CODE | PLANE | COUNT | PRECISION | BODY},
    [PS_PUSH_ROWS] = {"PUSH_ROWS",
                      GENERATION | ATTEMPT | BATCH | PLANE | OFFSET | PRECISION | BODY},
    [PS_TABLE] = {"TABLE", GENERATION | VERSION | CODE | PLANE},
    [PS_DUMP] = {"DUMP", GENERATION | VERSION | CODE | PLANE | OFFSET | COUNT},
    [PS_LOAD_ROWS] = {"LOAD_ROWS", GENERATION | PLANE | COUNT | SCALE | BODY},
    [PS_FETCH] = {"FETCH", ATTEMPT | CODE | OFFSET},
    [PS_DECLARE] = {"DECLARE", OFFSET | COUNT | BODY},
    [PS_ACK] = {"ACK", COUNT},
    [PS_VALUES] = {"VALUES", VERSION | BODY},
    [PS_REFUSE] = {"REFUSE", TEXT},
    [PS_CONTROL] = {"CONTROL", VERSION | CODE},
    [PS_CHECK] = {"CHECK", ATTEMPT | VERSION | BATCH | COUNT},
};

const char *ps_message_name(enum ps_message_type type)
{
    return types[type].name;
}

void ps_message_put(struct ps_buffer *head, const struct ps_message *m)
{
    unsigned fields = types[m->type].fields;
    const uint64_t *const numbers[] = NUMBERS_OF(m);
    ps_put_u8(head, m->type);
    for (size_t i = 0; i < PS_COUNT_OF(numbers); i++)
        if (fields >> i & 1)
            ps_put_u64(head, *numbers[i]);
    if (fields & SCALE)
        ps_put_f64(head, m->scale);
    if (fields & TEXT)
        ps_put_span(head,
                    (struct ps_span){m->text.data, PS_MIN(m->text.size, PS_MESSAGE_TEXT_MAX)});
}

bool ps_message_get(struct ps_message *m, struct ps_span head, struct ps_span body)
{
    struct ps_cursor cursor = {.rest = head};
    uint8_t type = ps_get_u8(&cursor);
    if (type == 0 || type >= PS_MESSAGE_TYPE_COUNT)
        return false;
    *m = (struct ps_message){(enum ps_message_type)type, .text = ps_text_span(""), .body = body};
    unsigned fields = types[type].fields;
    uint64_t *const numbers[] = NUMBERS_OF(m);
    for (size_t i = 0; i < PS_COUNT_OF(numbers); i++)
        if (fields >> i & 1)
            *numbers[i] = ps_get_u64(&cursor);
    if (fields & SCALE)
        m->scale = ps_get_f64(&cursor);
    if (fields & TEXT)
        m->text = ps_get_span(&cursor);
    return ps_cursor_finished(&cursor) && m->precision <= PS_BF16 &&
           (fields & BODY || body.size == 0);
}

struct ps_span ps_floats_pack(const float *values, size_t count, uint64_t precision, uint8_t *room)
{
    if (precision == PS_BF16)
        ps_bf16_narrow(room, values, count);
    return (struct ps_span){precision == PS_BF16 ? room : (const uint8_t *)values,
                            count * ps_precision_size(precision)};
}

size_t ps_floats_unpack(float *values, struct ps_span body, uint64_t precision)
{
    size_t count = body.size / ps_precision_size(precision);
    if (precision == PS_BF16)
        ps_bf16_widen(values, body.data, count);
    else if (count > 0 && body.data != (const uint8_t *)values)
        memcpy(values, body.data, count * sizeof *values);
    return count;
}
