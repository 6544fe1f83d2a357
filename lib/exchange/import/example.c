/* tf.Example, in Protocol Buffers' wire format:
 *
 *     Example {1: Features {1: repeated {1: name, 2: Feature}}}
 *     Feature {1: {1: repeated bytes}, 2: {1: repeated float}, 3: {1: repeated int64}}
 *
 * Four nested lists need no code generator, and reading them in place copies nothing twice. */
#include "exchange/import/source.h"
#include "exchange/protobuf_read.h"

enum list_kind { BYTES_LIST = 1, FLOAT_LIST, INT64_LIST };

/* Numbers come packed or one by one. Returns the count of items, or -1. */
static ssize_t put_list(struct ps_buffer *out, struct ps_wire_item list)
{
    struct ps_cursor items = {list.bytes};
    ssize_t count = 0;
    for (struct ps_wire_item item; ps_wire_next(&items, &item); count++) {
        struct ps_cursor packed = {item.bytes};
        enum ps_wire_type single = list.number == FLOAT_LIST   ? PS_WIRE_FIXED32
                                   : list.number == INT64_LIST ? PS_WIRE_VARINT
                                                               : PS_WIRE_SIZED;
        if (item.number != 1 || (item.type != PS_WIRE_SIZED && item.type != single) ||
            (list.number == FLOAT_LIST && item.bytes.size % 4))
            return -1;
        if (list.number == BYTES_LIST)
            ps_put_span(out, item.bytes);
        else if (list.number == FLOAT_LIST)
            ps_put_bytes(out, item.bytes.data, item.bytes.size);
        while (list.number == INT64_LIST && packed.rest.size > 0 && !packed.failed &&
               out->size <= 2 * PS_RECORD_SIZE_MAX)
            ps_put_u64(out, ps_get_varint(&packed));
        if (packed.failed || out->size > 2 * PS_RECORD_SIZE_MAX)
            return -1;
    }
    return items.failed ? -1 : count;
}

/* The cell's bytes are left at the end of `out`. */
static bool read_feature(struct ps_buffer *out, struct ps_span feature, struct ps_cell *cell)
{
    struct ps_cursor lists = {feature};
    size_t start = out->size;
    *cell = (struct ps_cell){PS_CELL_ABSENT};
    for (struct ps_wire_item list; ps_wire_next(&lists, &list);) {
        out->size = start;
        ssize_t count =
            list.type == PS_WIRE_SIZED && list.number <= INT64_LIST ? put_list(out, list) : -1;
        if (count < 0)
            return false;
        cell->kind = out->size == start          ? PS_CELL_ABSENT
                     : list.number != BYTES_LIST ? PS_CELL_NUMBERS
                     : count == 1                ? PS_CELL_STRING
                                                 : PS_CELL_STRINGS;
        cell->dtype = list.number == FLOAT_LIST ? PS_F32 : PS_I64;
        cell->bytes.size = out->size - start;
    }
    return !lists.failed;
}

struct feature {
    struct ps_span name;
    struct ps_cell cell;
};

static bool read_entry(struct ps_buffer *values, struct ps_buffer *features, struct ps_span entry)
{
    struct ps_cursor parts = {entry};
    struct ps_span spans[2] = {ps_text_span(""), ps_text_span("")};
    for (struct ps_wire_item part;
         ps_wire_next(&parts, &part) &&
         ps_cursor_require(&parts, part.number <= 2 && part.type == PS_WIRE_SIZED);)
        spans[part.number - 1] = part.bytes;
    struct feature feature = {spans[0]};
    if (parts.failed || features->size > PS_COLUMNS_MAX * sizeof feature ||
        !read_feature(values, spans[1], &feature.cell))
        return false;
    ps_put_bytes(features, &feature, sizeof feature);
    return true;
}

/* Returns why the record is none, or NULL. */
static const char *read_example(struct ps_buffer *values, struct ps_buffer *features,
                                struct ps_span record)
{
    struct ps_cursor example = {record};
    bool has_sequences = false;
    for (struct ps_wire_item item;
         ps_wire_next(&example, &item) &&
         ps_cursor_require(&example, item.number <= 2 && item.type == PS_WIRE_SIZED);) {
        struct ps_cursor entries = {item.bytes};
        has_sequences |= item.number == 2 && item.bytes.size > 0;
        for (struct ps_wire_item entry; item.number == 1 && ps_wire_next(&entries, &entry);)
            ps_cursor_require(&entries, entry.number == 1 && entry.type == PS_WIRE_SIZED &&
                                            read_entry(values, features, entry.bytes));
        example.failed |= entries.failed;
    }
    return example.failed  ? "it is no tf.Example, or is over the limit of 64 MiB"
           : has_sequences ? "it is a tf.SequenceExample, whose feature lists are not read"
                           : NULL;
}

static int put_features(struct ps_intake *in, const uint8_t *values, struct ps_span features,
                        struct ps_error *err)
{
    for (size_t at = 0; at < features.size; at += sizeof(struct feature)) {
        struct feature feature;
        memcpy(&feature, features.data + at, sizeof feature);
        struct ps_column *column = ps_intake_column(in, feature.name, err);
        if (!column)
            return -1;
        size_t skipped = feature.cell.kind == PS_CELL_STRING ? 4 : 0,
               size = feature.cell.bytes.size;
        if (size > 0) {
            feature.cell.bytes = (struct ps_span){values + skipped, size - skipped};
            values += size;
        }
        column->may_be_raw = true;
        ps_intake_put(in, column, feature.cell);
    }
    return 0;
}

static int put_record(struct ps_source *source, struct ps_span record, struct ps_error *err)
{
    struct ps_intake *in = &source->intake;
    struct ps_buffer features = {0}, *values = &source->scratch;
    values->size = 0;
    const char *fault =
        source->payload == PS_PAYLOAD_BYTES ? NULL : read_example(values, &features, record);
    /* The first record tells whether the file holds examples or something else. */
    if (!source->payload && record.size > 0)
        source->payload =
            fault && !strstr(fault, "Sequence") ? PS_PAYLOAD_BYTES : PS_PAYLOAD_EXAMPLES;
    int result = 0;
    if (source->payload == PS_PAYLOAD_BYTES) {
        struct ps_column *column = ps_intake_column(in, ps_text_span("record"), err);
        if (column)
            ps_intake_put(in, column, (struct ps_cell){PS_CELL_STRING, .bytes = record});
        result = column ? 0 : -1;
    } else if (fault || values->failed || features.failed) {
        result = ps_fail(err, "%s", fault ? fault : "out of memory");
    } else {
        result = put_features(in, values->data, ps_buffer_span(&features), err);
    }
    ps_buffer_free(&features);
    return result;
}

int ps_example_take(struct ps_source *source, struct ps_span record, struct ps_error *err)
{
    source->intake.has_open_columns = source->intake.sorts_columns = true;
    return ps_intake_record(&source->intake, put_record(source, record, err), err);
}
