#include "proto/message.h"

#include <stddef.h>

/* On the wire a number takes 8 bytes, a boolean or an enum 1, and a text a u32 size and its bytes.
 */
struct field {
    enum field_kind { END_OF_FIELDS, NUMBER, BOOLEAN, ENUM, TEXT } kind;
    size_t offset;
    unsigned last_value; /* of an enum */
};

/* clang-format off */

/* The compiler chooses the kind, so a field of an unforeseen type does not compile. */
#define MEMBER(name) (((struct ps_message *)NULL)->name)
#define OFFSET(name) offsetof(struct ps_message, name)
#define FIELD(name) {_Generic(MEMBER(name), uint64_t: NUMBER, double: NUMBER, bool: BOOLEAN, \
                              struct ps_span: TEXT), OFFSET(name)}
#define CHOICE(name, last) {_Generic(MEMBER(name), unsigned: ENUM), OFFSET(name), last}

enum { FIELDS_MAX = 10 };

/* Each message's fields, in their order on the wire. */
static const struct {
    const char *name;
    enum { NO_BODY, BODY } body;
    struct field fields[FIELDS_MAX + 1];
} types[PS_MESSAGE_TYPE_END] = {
    [PS_MSG_JOIN] = {"JOIN", BODY, {
        CHOICE(join.role, PS_ROLE_CHIEF), FIELD(join.has_bf16), FIELD(join.wants_final_pull),
        FIELD(join.name)}},
    [PS_MSG_PING] = {"PING", BODY},
    [PS_MSG_LEAVE] = {"LEAVE", NO_BODY, {FIELD(leave.reason)}},
    [PS_MSG_RETIRE] = {"RETIRE", NO_BODY},
    [PS_MSG_STARVING] = {"STARVING", NO_BODY},
    [PS_MSG_READY] = {"READY", NO_BODY},
    [PS_MSG_REPORT] = {"REPORT", BODY, {
        FIELD(report.attempt), CHOICE(report.outcome, PS_TASK_FAILED), FIELD(report.staleness),
        FIELD(report.refusal_count), FIELD(report.reason)}},
    [PS_MSG_PROGRESS] = {"PROGRESS", NO_BODY, {FIELD(progress.attempt)}},
    [PS_MSG_MEASURED] = {"MEASURED", BODY},
    [PS_MSG_PINNED] = {"PINNED", NO_BODY},
    [PS_MSG_TABLE_FULL] = {"TABLE_FULL", NO_BODY, {FIELD(table_full.reason)}},
    [PS_MSG_FINAL_PULL_DONE] = {"FINAL_PULL_DONE", NO_BODY},
    [PS_MSG_CONTROL] = {"CONTROL", NO_BODY, {
        CHOICE(control.action, PS_CONTROL_STOP), FIELD(control.version)}},
    [PS_MSG_PONG] = {"PONG", NO_BODY},
    [PS_MSG_END] = {"END", NO_BODY, {CHOICE(end.outcome, PS_END_GAVE_UP), FIELD(end.reason)}},
    [PS_MSG_WELCOME] = {"WELCOME", BODY},
    [PS_MSG_TRAIN] = {"TRAIN", NO_BODY, {
        FIELD(train.attempt), FIELD(train.version), FIELD(train.batch), FIELD(train.batch_count),
        FIELD(train.rate_scale), FIELD(train.is_isolated), FIELD(train.share),
        FIELD(train.last_share)}},
    [PS_MSG_EVALUATE] = {"EVALUATE", NO_BODY, {
        FIELD(evaluate.attempt), FIELD(evaluate.version), FIELD(evaluate.first_record),
        FIELD(evaluate.record_count)}},
    [PS_MSG_CHECK] = {"CHECK", NO_BODY, {
        FIELD(check.attempt), FIELD(check.version), FIELD(check.batch), FIELD(check.record_count)}},
    [PS_MSG_FINAL_PULL] = {"FINAL_PULL", NO_BODY, {FIELD(final_pull.version)}},
    [PS_MSG_EVAL_WELCOME] = {"EVAL_WELCOME", BODY},
    [PS_MSG_SET_CANDIDATE] = {"SET_CANDIDATE", BODY},
    [PS_MSG_ASSIGN] = {"ASSIGN", BODY, {FIELD(assign.server), FIELD(assign.server_count)}},
    [PS_MSG_START] = {"START", NO_BODY, {FIELD(start.version)}},
    [PS_MSG_MEASURE] = {"MEASURE", BODY, {
        FIELD(commit.version), FIELD(commit.stream_record_count)}},
    [PS_MSG_COMMIT] = {"COMMIT", BODY, {
        FIELD(commit.version), FIELD(commit.stream_record_count), FIELD(commit.clip_scale)}},
    [PS_MSG_SKIP] = {"SKIP", NO_BODY, {FIELD(skip.batch)}},
    [PS_MSG_PIN] = {"PIN", NO_BODY, {FIELD(pin.version), FIELD(pin.count)}},
    [PS_MSG_UNPIN] = {"UNPIN", NO_BODY, {FIELD(unpin.version)}},
    [PS_MSG_SET_RATE] = {"SET_RATE", NO_BODY, {FIELD(set_rate.scale)}},
    [PS_MSG_PULL] = {"PULL", NO_BODY, {
        CHOICE(pull.read.mode, PS_READ_BACKGROUND), FIELD(pull.read.version), FIELD(pull.vector),
        FIELD(pull.offset), FIELD(pull.count), CHOICE(pull.precision, PS_BF16),
        FIELD(pull.look_ahead)}},
    [PS_MSG_PUSH] = {"PUSH", BODY, {
        FIELD(push.attempt), FIELD(push.batch), FIELD(push.offset),
        CHOICE(push.precision, PS_BF16)}},
    [PS_MSG_PUSH_END] = {"PUSH_END", BODY, {
        FIELD(push_end.push.attempt), FIELD(push_end.push.batch), FIELD(push_end.push.offset),
        CHOICE(push_end.push.precision, PS_BF16), FIELD(push_end.pulled_version),
        FIELD(push_end.push_rows_count), FIELD(push_end.staleness), FIELD(push_end.pull_count),
        FIELD(push_end.look_ahead), FIELD(push_end.is_deferred)}},
    [PS_MSG_LOAD] = {"LOAD", BODY, {FIELD(load.vector), FIELD(load.offset)}},
    [PS_MSG_LOOKUP] = {"LOOKUP", BODY, {
        CHOICE(lookup.read.mode, PS_READ_BACKGROUND), FIELD(lookup.read.version),
        FIELD(lookup.table), FIELD(lookup.followers), FIELD(lookup.is_training),
        CHOICE(lookup.precision, PS_BF16), FIELD(lookup.is_patch), FIELD(lookup.held_version)}},
    [PS_MSG_PUSH_ROWS] = {"PUSH_ROWS", BODY, {
        FIELD(push_rows.attempt), FIELD(push_rows.batch), FIELD(push_rows.table),
        FIELD(push_rows.followers), FIELD(push_rows.sequence),
        CHOICE(push_rows.precision, PS_BF16)}},
    [PS_MSG_TABLE_STATE] = {"TABLE_STATE", NO_BODY, {
        FIELD(table_state.version), FIELD(table_state.table)}},
    [PS_MSG_DUMP_ROWS] = {"DUMP_ROWS", NO_BODY, {
        FIELD(dump_rows.version), FIELD(dump_rows.table), FIELD(dump_rows.first_hash),
        FIELD(dump_rows.last_used_min)}},
    [PS_MSG_LOAD_ROWS] = {"LOAD_ROWS", BODY, {
        FIELD(load_rows.table), FIELD(load_rows.decay_fraction), FIELD(load_rows.decay_halvings)}},
    [PS_MSG_FETCH_CHUNK] = {"FETCH_CHUNK", NO_BODY, {
        CHOICE(fetch_chunk.set, PS_DATA_VALID), FIELD(fetch_chunk.catalog_digest),
        FIELD(fetch_chunk.chunk)}},
    [PS_MSG_FETCH_SHARD] = {"FETCH_SHARD", NO_BODY, {
        FIELD(fetch_shard.name_hash), FIELD(fetch_shard.shard_digest), FIELD(fetch_shard.chunk)}},
    [PS_MSG_FETCH_CANDIDATE] = {"FETCH_CANDIDATE", NO_BODY, {
        FIELD(fetch_candidate.checkpoint_id), FIELD(fetch_candidate.offset)}},
    [PS_MSG_FETCH_CHECKPOINT] = {"FETCH_CHECKPOINT", NO_BODY, {FIELD(fetch_checkpoint.offset)}},
    [PS_MSG_DECLARE] = {"DECLARE", BODY, {FIELD(declare.offset), FIELD(declare.total_size)}},
    [PS_MSG_REFUSE] = {"REFUSE", NO_BODY, {FIELD(refuse.reason)}},
    [PS_MSG_ACK] = {"ACK", NO_BODY, {FIELD(ack.staleness)}},
    [PS_MSG_VALUES] = {"VALUES", BODY, {FIELD(values.version)}},
    [PS_MSG_ROW_PAGE] = {"ROW_PAGE", BODY, {FIELD(row_page.last_hash)}},
    [PS_MSG_DATA] = {"DATA", BODY},
    [PS_MSG_NOT_YET] = {"NOT_YET", NO_BODY, {CHOICE(not_yet.delay, PS_DELAY_READING)}},
    [PS_MSG_DECLARE_ACK] = {"DECLARE_ACK", NO_BODY, {CHOICE(declare_ack.status, PS_DECLARE_BUSY)}},
};

/* clang-format on */

const char *ps_message_name(enum ps_message_type type)
{
    return type < PS_MESSAGE_TYPE_END ? types[type].name : NULL;
}

void ps_message_put(struct ps_buffer *head, const struct ps_message *message)
{
    ps_put_u8(head, message->type);
    ps_put_u64(head, message->generation);
    for (const struct field *field = types[message->type].fields; field->kind; field++) {
        const void *value = (const char *)message + field->offset;
        if (field->kind == NUMBER) {
            ps_put_bytes_fast(head, value, sizeof(uint64_t));
        } else if (field->kind == BOOLEAN) {
            ps_put_u8(head, *(const bool *)value);
        } else if (field->kind == ENUM) {
            ps_put_u8(head, *(const unsigned *)value);
        } else {
            const struct ps_span *text = value;
            ps_put_span(head,
                        (struct ps_span){text->data, PS_MIN(text->size, PS_MESSAGE_TEXT_MAX)});
        }
    }
}

static uint8_t get_choice(struct ps_cursor *cursor, unsigned last_value)
{
    uint8_t value = ps_get_u8(cursor);
    ps_cursor_require(cursor, value <= last_value);
    return value;
}

bool ps_message_get(struct ps_message *message, struct ps_span head, struct ps_span body)
{
    struct ps_cursor cursor = {.rest = head};
    enum ps_message_type type = ps_get_u8(&cursor);
    if (!ps_message_name(type))
        return false;
    *message = (struct ps_message){.type = type, .generation = ps_get_u64(&cursor), .body = body};
    for (const struct field *field = types[type].fields; field->kind; field++) {
        void *value = (char *)message + field->offset;
        if (field->kind == NUMBER)
            memcpy(value, &(uint64_t){ps_get_u64(&cursor)}, sizeof(uint64_t));
        else if (field->kind == BOOLEAN)
            *(bool *)value = get_choice(&cursor, true);
        else if (field->kind == ENUM)
            *(unsigned *)value = get_choice(&cursor, field->last_value);
        else
            *(struct ps_span *)value = ps_get_span(&cursor);
    }
    return ps_cursor_finished(&cursor) && (types[type].body == BODY || body.size == 0);
}

struct ps_span ps_floats_pack(const float *values, size_t count, enum ps_precision precision,
                              uint8_t *buffer)
{
    if (precision == PS_FP32)
        return (struct ps_span){(const uint8_t *)values, count * sizeof *values};
    ps_floats_to_bf16(buffer, values, count);
    return (struct ps_span){buffer, count * sizeof(uint16_t)};
}

size_t ps_floats_unpack(float *values, struct ps_span body, enum ps_precision precision)
{
    size_t count = body.size / ps_precision_size(precision);
    if (precision == PS_BF16)
        ps_floats_from_bf16(values, body.data, count);
    else if (count > 0 && body.data != (const uint8_t *)values)
        memcpy(values, body.data, count * sizeof *values);
    return count;
}
