#include "import/readers/tf_feature.h"

#include "convert/protobuf_read.h"

enum list_kind { BYTES_LIST = 1, FLOAT_LIST, INT64_LIST };

/* Appends a list's values, which may be packed or not. Returns the count of its fields, or -1. */
static ssize_t put_list(struct ps_buffer *out, struct ps_protobuf_item list)
{
    static const enum ps_protobuf_type unpacked_types[] = {[BYTES_LIST] = PS_PROTOBUF_LEN,
                                                           [FLOAT_LIST] = PS_PROTOBUF_FIXED32,
                                                           [INT64_LIST] = PS_PROTOBUF_VARINT};
    struct ps_cursor items = {list.bytes};
    ssize_t count = 0;
    for (struct ps_protobuf_item item; ps_protobuf_next(&items, &item); count++) {
        struct ps_cursor packed = {item.bytes};
        if (item.number != 1 ||
            (item.type != PS_PROTOBUF_LEN && item.type != unpacked_types[list.number]) ||
            (list.number == FLOAT_LIST && item.bytes.size % 4))
            return -1;
        if (list.number == BYTES_LIST)
            ps_put_span(out, item.bytes);
        else if (list.number == FLOAT_LIST)
            ps_put_bytes(out, item.bytes.data, item.bytes.size);
        while (list.number == INT64_LIST && packed.rest.size > 0 && !packed.failed &&
               out->size <= PS_TF_VALUES_SIZE_MAX)
            ps_put_u64(out, ps_get_varint(&packed));
        if (packed.failed || out->size > PS_TF_VALUES_SIZE_MAX)
            return -1;
    }
    return items.failed ? -1 : count;
}

bool ps_tf_feature_read(struct ps_buffer *out, struct ps_span message, struct ps_cell *cell)
{
    struct ps_cursor lists = {message};
    size_t start = out->size;
    for (struct ps_protobuf_item list; ps_protobuf_next(&lists, &list);) {
        out->size = start;
        ssize_t count =
            list.type == PS_PROTOBUF_LEN && list.number <= INT64_LIST ? put_list(out, list) : -1;
        if (count < 0)
            return false;
        if (out->size == start)
            cell->kind = PS_CELL_ABSENT;
        else if (list.number != BYTES_LIST)
            cell->kind = PS_CELL_NUMBERS;
        else
            cell->kind = count == 1 ? PS_CELL_STRING : PS_CELL_STRINGS;
        cell->dtype = list.number == FLOAT_LIST ? PS_F32 : PS_I64;
        cell->bytes.size = out->size - start - (cell->kind == PS_CELL_STRING ? 4 : 0);
    }
    return !lists.failed;
}

/* Writers store an unsigned id as the int64 of the same bits. So 2^63 arrives as INT64_MIN, which
 * is our marker for a missing value, and stays an id only as decimal text. But data that is
 * imported --like an older shard keeps the keys that it has always had. */
static bool needs_numerals(const struct ps_sink *sink, const struct ps_column *column,
                           const struct ps_cell *cell)
{
    if (cell->kind != PS_CELL_NUMBERS || cell->dtype != PS_I64)
        return false;
    for (size_t at = 0; at < cell->bytes.size; at += sizeof(int64_t)) {
        if ((int64_t)ps_load_integer(cell->bytes.data + at, sizeof(int64_t)) != PS_MISSING_I64)
            continue;
        const struct ps_schema *like = sink->import->like;
        int position = like ? ps_schema_find(like, column->name) : -1;
        return position < 0 || ps_field_is_canonical(&like->fields[position]);
    }
    return false;
}

static int put_as_numerals(struct ps_sink *sink, struct ps_column *column, struct ps_span integers)
{
    size_t count = integers.size / sizeof(int64_t);
    struct ps_buffer numerals = {0};
    for (struct ps_cursor cursor = {integers}; cursor.rest.size > 0;) {
        struct ps_number number = ps_number_of_integer((int64_t)ps_get_u64(&cursor));
        ps_put_text(&numerals, ps_number_text(&number).text);
    }
    struct ps_shape shape = {.rank = count != 1, .sizes = {count}};
    struct ps_cell cell = ps_cell_of_numbers(PS_I64, ps_buffer_span(&numerals), &shape);
    cell.kind = PS_CELL_NUMERALS;
    int result =
        ps_buffer_check(&numerals, sink->err) < 0 ? -1 : ps_sink_put_copy(sink, column, cell);
    ps_buffer_free(&numerals);
    return result;
}

int ps_tf_feature_put(struct ps_sink *sink, struct ps_column *column, struct ps_cell cell)
{
    if (needs_numerals(sink, column, &cell))
        return put_as_numerals(sink, column, cell.bytes);
    ps_sink_put(sink, column, cell);
    return 0;
}
