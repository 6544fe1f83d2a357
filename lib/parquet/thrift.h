/* Thrift's compact protocol, a field at a time, with no generated code.
 *
 * Reading allocates nothing, and marks the cursor as failed at malformed bytes or at a value of an
 * unexpected type. Writing appends to a buffer. Both are checked once, at the end. */
#pragma once

#include "base/bytes.h"

enum ps_thrift_type {
    PS_THRIFT_STOP,
    PS_THRIFT_TRUE,
    PS_THRIFT_FALSE,
    PS_THRIFT_I8,
    PS_THRIFT_I16,
    PS_THRIFT_I32,
    PS_THRIFT_I64,
    PS_THRIFT_DOUBLE,
    PS_THRIFT_BINARY,
    PS_THRIFT_LIST,
    PS_THRIFT_SET,
    PS_THRIFT_MAP,
    PS_THRIFT_STRUCT,
    PS_THRIFT_UUID,
};

/* A struct that is being read, and its current field. Starts zeroed but for the cursor. */
struct ps_thrift_reader {
    struct ps_cursor *in;
    int id;
    enum ps_thrift_type type;
    bool is_unread; /* the field's value */
};

/* Moves to the next field, skipping the current one unless it was read. Returns false at the end of
 * the struct, and once the cursor has failed. */
bool ps_thrift_next(struct ps_thrift_reader *reader);

/* Each of these reads the current field. */
bool ps_thrift_get_bool(struct ps_thrift_reader *reader);
int32_t ps_thrift_get_i32(struct ps_thrift_reader *reader);
int64_t ps_thrift_get_i64(struct ps_thrift_reader *reader);
struct ps_span ps_thrift_get_binary(struct ps_thrift_reader *reader);
/* The caller reads the inner struct to its end. */
struct ps_thrift_reader ps_thrift_get_struct(struct ps_thrift_reader *reader);
/* Gives the length of a list of structs, at most the bytes left. The caller reads each struct. */
size_t ps_thrift_get_structs(struct ps_thrift_reader *reader);

/* A struct that is being written, with ascending field ids. Starts zeroed but for the buffer. */
struct ps_thrift_writer {
    struct ps_buffer *out;
    int last_id;
};

void ps_thrift_put_bool(struct ps_thrift_writer *writer, int id, bool value);
void ps_thrift_put_i8(struct ps_thrift_writer *writer, int id, int8_t value);
void ps_thrift_put_i32(struct ps_thrift_writer *writer, int id, int32_t value);
void ps_thrift_put_i64(struct ps_thrift_writer *writer, int id, int64_t value);
void ps_thrift_put_text(struct ps_thrift_writer *writer, int id, const char *text);
/* The caller writes the inner struct, and ends it. */
struct ps_thrift_writer ps_thrift_put_struct(struct ps_thrift_writer *writer, int id);
/* The caller appends the items: structs, zigzag integers, or ps_thrift_put_text_item's. */
void ps_thrift_put_list(struct ps_thrift_writer *writer, int id, enum ps_thrift_type item_type,
                        size_t count);
void ps_thrift_put_text_item(struct ps_buffer *out, const char *text);
void ps_thrift_end(struct ps_thrift_writer *writer);
