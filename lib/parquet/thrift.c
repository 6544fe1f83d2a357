#include "parquet/thrift.h"

#include "parquet/varint.h"

/* A header byte has a type below, and above it a field's distance from the last or a list's length.
 */
enum { NIBBLE_MAX = 15, DEPTH_MAX = 32 };

static void skip_value(struct ps_cursor *in, enum ps_thrift_type type, int depth);

static bool read_field_header(struct ps_thrift_reader *reader)
{
    uint8_t header = ps_get_u8(reader->in);
    reader->type = (enum ps_thrift_type)(header & NIBBLE_MAX);
    if (reader->type == PS_THRIFT_STOP)
        return false;
    int64_t id = header >> 4 ? reader->id + (header >> 4) : ps_get_zigzag(reader->in);
    reader->id = (int16_t)id;
    return ps_cursor_require(reader->in, id == reader->id);
}

static size_t read_list_header(struct ps_cursor *in, enum ps_thrift_type *item_type)
{
    uint8_t header = ps_get_u8(in);
    uint64_t count = header >> 4 == NIBBLE_MAX ? ps_get_uleb128(in) : header >> 4;
    *item_type = (enum ps_thrift_type)(header & NIBBLE_MAX);
    return ps_cursor_require(in, count <= in->rest.size) ? count : 0;
}

/* A boolean field's value is its type, but a boolean item has a byte. */
static void skip_item(struct ps_cursor *in, enum ps_thrift_type type, int depth)
{
    skip_value(in, type == PS_THRIFT_TRUE || type == PS_THRIFT_FALSE ? PS_THRIFT_I8 : type, depth);
}

static void skip_list(struct ps_cursor *in, int depth)
{
    enum ps_thrift_type type;
    for (size_t left = read_list_header(in, &type); left > 0 && !in->failed; left--)
        skip_item(in, type, depth);
}

static void skip_map(struct ps_cursor *in, int depth)
{
    uint64_t left = ps_get_uleb128(in);
    uint8_t types = left > 0 ? ps_get_u8(in) : 0;
    for (; left > 0 && !in->failed; left--) {
        skip_item(in, (enum ps_thrift_type)(types >> 4), depth);
        skip_item(in, (enum ps_thrift_type)(types & NIBBLE_MAX), depth);
    }
}

static void skip_value(struct ps_cursor *in, enum ps_thrift_type type, int depth)
{
    if (!ps_cursor_require(in, depth < DEPTH_MAX))
        return;
    switch (type) {
    case PS_THRIFT_TRUE:
    case PS_THRIFT_FALSE:
        break;
    case PS_THRIFT_I8:
        ps_get_u8(in);
        break;
    case PS_THRIFT_I16:
    case PS_THRIFT_I32:
    case PS_THRIFT_I64:
        ps_get_uleb128(in);
        break;
    case PS_THRIFT_DOUBLE:
        ps_get_f64(in);
        break;
    case PS_THRIFT_UUID:
        ps_get_bytes(in, 16);
        break;
    case PS_THRIFT_BINARY:
        ps_get_bytes(in, ps_get_uleb128(in));
        break;
    case PS_THRIFT_LIST:
    case PS_THRIFT_SET:
        skip_list(in, depth + 1);
        break;
    case PS_THRIFT_MAP:
        skip_map(in, depth + 1);
        break;
    case PS_THRIFT_STRUCT:
        for (struct ps_thrift_reader inner = {.in = in}; read_field_header(&inner);)
            skip_value(in, inner.type, depth + 1);
        break;
    default:
        in->failed = true;
    }
}

bool ps_thrift_next(struct ps_thrift_reader *reader)
{
    if (reader->is_unread)
        skip_value(reader->in, reader->type, 0);
    reader->is_unread = read_field_header(reader);
    return reader->is_unread;
}

/* Takes the current field, whose type must be from `first` to `last`. */
static bool take(struct ps_thrift_reader *reader, enum ps_thrift_type first,
                 enum ps_thrift_type last)
{
    reader->is_unread = false;
    return ps_cursor_require(reader->in, reader->type >= first && reader->type <= last);
}

bool ps_thrift_get_bool(struct ps_thrift_reader *reader)
{
    return take(reader, PS_THRIFT_TRUE, PS_THRIFT_FALSE) && reader->type == PS_THRIFT_TRUE;
}

int64_t ps_thrift_get_i64(struct ps_thrift_reader *reader)
{
    return take(reader, PS_THRIFT_I16, PS_THRIFT_I64) ? ps_get_zigzag(reader->in) : 0;
}

int32_t ps_thrift_get_i32(struct ps_thrift_reader *reader)
{
    int64_t value = ps_thrift_get_i64(reader);
    return ps_cursor_require(reader->in, value == (int32_t)value) ? (int32_t)value : 0;
}

struct ps_span ps_thrift_get_binary(struct ps_thrift_reader *reader)
{
    take(reader, PS_THRIFT_BINARY, PS_THRIFT_BINARY);
    return ps_get_bytes(reader->in, ps_get_uleb128(reader->in));
}

struct ps_thrift_reader ps_thrift_get_struct(struct ps_thrift_reader *reader)
{
    take(reader, PS_THRIFT_STRUCT, PS_THRIFT_STRUCT);
    return (struct ps_thrift_reader){.in = reader->in};
}

size_t ps_thrift_get_structs(struct ps_thrift_reader *reader)
{
    enum ps_thrift_type type;
    take(reader, PS_THRIFT_LIST, PS_THRIFT_LIST);
    size_t count = read_list_header(reader->in, &type);
    return ps_cursor_require(reader->in, count == 0 || type == PS_THRIFT_STRUCT) ? count : 0;
}

static void put_field_header(struct ps_thrift_writer *writer, int id, enum ps_thrift_type type)
{
    int distance = id - writer->last_id;
    writer->last_id = id;
    if (distance <= NIBBLE_MAX) {
        ps_put_u8(writer->out, (unsigned)distance << 4 | type);
    } else {
        ps_put_u8(writer->out, type);
        ps_put_zigzag(writer->out, id);
    }
}

void ps_thrift_put_bool(struct ps_thrift_writer *writer, int id, bool value)
{
    put_field_header(writer, id, value ? PS_THRIFT_TRUE : PS_THRIFT_FALSE);
}

void ps_thrift_put_i8(struct ps_thrift_writer *writer, int id, int8_t value)
{
    put_field_header(writer, id, PS_THRIFT_I8);
    ps_put_u8(writer->out, (uint8_t)value);
}

void ps_thrift_put_i32(struct ps_thrift_writer *writer, int id, int32_t value)
{
    put_field_header(writer, id, PS_THRIFT_I32);
    ps_put_zigzag(writer->out, value);
}

void ps_thrift_put_i64(struct ps_thrift_writer *writer, int id, int64_t value)
{
    put_field_header(writer, id, PS_THRIFT_I64);
    ps_put_zigzag(writer->out, value);
}

void ps_thrift_put_text_item(struct ps_buffer *out, const char *text)
{
    ps_put_uleb128(out, strlen(text));
    ps_put_bytes(out, text, strlen(text));
}

void ps_thrift_put_text(struct ps_thrift_writer *writer, int id, const char *text)
{
    put_field_header(writer, id, PS_THRIFT_BINARY);
    ps_thrift_put_text_item(writer->out, text);
}

struct ps_thrift_writer ps_thrift_put_struct(struct ps_thrift_writer *writer, int id)
{
    put_field_header(writer, id, PS_THRIFT_STRUCT);
    return (struct ps_thrift_writer){.out = writer->out};
}

void ps_thrift_put_list(struct ps_thrift_writer *writer, int id, enum ps_thrift_type item_type,
                        size_t count)
{
    put_field_header(writer, id, PS_THRIFT_LIST);
    ps_put_u8(writer->out, PS_MIN(count, NIBBLE_MAX) << 4 | item_type);
    if (count >= NIBBLE_MAX)
        ps_put_uleb128(writer->out, count);
}

void ps_thrift_end(struct ps_thrift_writer *writer)
{
    ps_put_u8(writer->out, PS_THRIFT_STOP);
}
