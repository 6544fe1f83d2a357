/* Imports the records of a TFRecord or RecordIO file as tf.Example or tf.SequenceExample:
 *
 *     Example {1: Features {1: repeated {1: name, 2: Feature}}}
 *     SequenceExample {1: Features, 2: FeatureLists}
 *
 * Each feature becomes a column. If no record is a tf.Example, each is imported as raw bytes. */
#include "convert/protobuf_read.h"
#include "import/readers/reader.h"
#include "import/readers/tf_feature.h"
#include "import/readers/tf_feature_lists.h"
#include "import/schema/reference_schema.h"

#define RAW_COLUMN "record"

struct feature {
    struct ps_span name;
    struct ps_cell cell; /* without bytes.data, as the buffer of values may yet move */
    size_t offset;       /* of the cell's bytes in that buffer */
};

enum { FEATURES_SIZE_MAX = PS_COLUMNS_MAX * sizeof(struct feature) };

/* Other messages can have the same nesting, so the name must also be non-empty UTF-8. */
static bool read_entry(struct ps_buffer *values, struct ps_buffer *features, struct ps_span entry)
{
    struct ps_cursor parts = {entry};
    struct ps_span spans[2] = {ps_text_span(""), ps_text_span("")};
    for (struct ps_protobuf_item part; ps_protobuf_next(&parts, &part);)
        if (ps_cursor_require(&parts, part.number <= 2 && part.type == PS_PROTOBUF_LEN))
            spans[part.number - 1] = part.bytes;
    struct feature feature = {spans[0]};
    if (parts.failed || features->size > FEATURES_SIZE_MAX || feature.name.size == 0 ||
        !ps_string_is_utf8(feature.name) || !ps_tf_feature_read(values, spans[1], &feature.cell))
        return false;
    feature.offset = values->size - feature.cell.bytes.size;
    ps_put_bytes(features, &feature, sizeof feature);
    return true;
}

/* FeatureLists {1: repeated {1: name, 2: FeatureList}} */
static bool are_feature_lists(struct ps_span bytes)
{
    struct ps_cursor entries = {bytes};
    for (struct ps_protobuf_item entry, name; ps_protobuf_next(&entries, &entry);)
        ps_cursor_require(&entries, entry.number == 1 && entry.type == PS_PROTOBUF_LEN &&
                                        ps_protobuf_next(&(struct ps_cursor){entry.bytes}, &name) &&
                                        name.number <= 2 && name.type == PS_PROTOBUF_LEN);
    return !entries.failed;
}

enum parse_result { EXAMPLE, NOT_AN_EXAMPLE, SEQUENCE_EXAMPLE, TOO_MANY_FEATURES, TOO_LARGE };

static const char *const parse_errors[] = {
    [NOT_AN_EXAMPLE] = "it is not a valid tf.Example",
    [TOO_MANY_FEATURES] = "its tf.Example has more features than the limit of 65536 columns",
    [TOO_LARGE] = "its tf.Example is over the limit of 64 MiB",
};

static enum parse_result read_example(struct ps_buffer *values, struct ps_buffer *features,
                                      struct ps_span record)
{
    struct ps_cursor example = {record};
    bool has_sequences = false;
    for (struct ps_protobuf_item item; ps_protobuf_next(&example, &item);) {
        if (!ps_cursor_require(&example, item.number <= 2 && item.type == PS_PROTOBUF_LEN))
            break;
        struct ps_cursor entries = {item.bytes};
        has_sequences |= item.number == 2 && item.bytes.size > 0;
        ps_cursor_require(&entries, item.number == 1 || are_feature_lists(item.bytes));
        for (struct ps_protobuf_item entry; item.number == 1 && ps_protobuf_next(&entries, &entry);)
            ps_cursor_require(&entries, entry.number == 1 && entry.type == PS_PROTOBUF_LEN &&
                                            read_entry(values, features, entry.bytes));
        example.failed |= entries.failed;
    }
    if (features->size > FEATURES_SIZE_MAX)
        return TOO_MANY_FEATURES;
    if (values->size > PS_TF_VALUES_SIZE_MAX)
        return TOO_LARGE;
    if (example.failed)
        return NOT_AN_EXAMPLE;
    return has_sequences ? SEQUENCE_EXAMPLE : EXAMPLE;
}

/* `features` is an array of struct feature. */
static int put_features(struct ps_sink *sink, const uint8_t *values, struct ps_span features)
{
    for (size_t at = 0; at < features.size; at += sizeof(struct feature)) {
        struct feature feature;
        memcpy(&feature, features.data + at, sizeof feature);
        struct ps_column *column = ps_columns_get(sink, feature.name);
        if (!column)
            return -1;
        column->may_be_raw = true;
        column->is_tentative = false; /* a feature may have the raw column's name */
        feature.cell.bytes.data = feature.cell.kind ? values + feature.offset : NULL;
        if (ps_tf_feature_put(sink, column, feature.cell) < 0)
            return -1;
    }
    return 0;
}

static int put_raw(struct ps_sink *sink, struct ps_span record)
{
    struct ps_column *column = ps_columns_get(sink, ps_text_span(RAW_COLUMN));
    if (!column)
        return -1;
    ps_sink_put(sink, column, (struct ps_cell){PS_CELL_STRING, .bytes = record});
    return 0;
}

/* The records so far were imported raw, and turn out to be malformed records among examples. The
 * type inference pass can take them back, as it has written nothing. */
static int reject_raw_records(struct ps_source *source)
{
    struct ps_sink *sink = &source->sink;
    struct ps_place here = sink->place;
    ps_error_set(sink->err, PS_ERROR_FAILED,
                 "it is not a valid tf.Example, though record %ju of %s is one",
                 (uintmax_t)here.number, here.name);
    sink->place = source->first_raw_record;
    if (!sink->is_inferring)
        return ps_sink_locate(sink, sink->err);
    if (ps_sink_reject(sink, sink->record_count) < 0)
        return -1;
    sink->place = here;
    sink->record_count = 0;
    struct ps_column *column = ps_columns_find(sink, RAW_COLUMN);
    ps_dictionary_free(&column->stats.labels);
    column->stats = (struct ps_column_stats){0};
    column->is_tentative = true;
    source->payload = PS_PAYLOAD_EXAMPLES;
    return 0;
}

/* Records are imported raw only if none of them is a tf.Example with a feature. */
static int detect_payload(struct ps_source *source, enum parse_result parse_result,
                          bool has_features)
{
    struct ps_sink *sink = &source->sink;
    bool is_filled = parse_result == SEQUENCE_EXAMPLE || (parse_result == EXAMPLE && has_features);
    if (source->payload == PS_PAYLOAD_BYTES)
        return is_filled ? reject_raw_records(source) : 0;
    if (source->payload == PS_PAYLOAD_EXAMPLES || (parse_result == EXAMPLE && !has_features))
        return 0;
    const struct ps_schema *like = source->import->like;
    bool allows_raw = !like || ps_reference_field_of(like, RAW_COLUMN) ||
                      ps_settings_find(&source->import->rename, RAW_COLUMN);
    if (parse_result != NOT_AN_EXAMPLE || !allows_raw) {
        source->payload = PS_PAYLOAD_EXAMPLES;
        return 0;
    }
    source->payload = PS_PAYLOAD_BYTES;
    source->first_raw_record = sink->place;
    source->first_raw_record.name = ps_arena_print(&sink->arena, sink->err, "%s", sink->place.name);
    return source->first_raw_record.name ? 0 : -1;
}

int ps_tf_example_read(struct ps_source *source, struct ps_span record)
{
    struct ps_sink *sink = &source->sink;
    struct ps_buffer *features = &source->features, *values = &source->scratch;
    sink->has_open_columns = sink->sorts_columns = true;
    features->size = values->size = 0;
    enum parse_result parse_result = read_example(values, features, record);
    if (values->failed || features->failed)
        return ps_fail(sink->err, "out of memory");
    if (detect_payload(source, parse_result, features->size > 0) < 0)
        return -1;
    if (source->payload == PS_PAYLOAD_BYTES)
        return ps_sink_end_record(sink, put_raw(sink, record));
    if (parse_result != EXAMPLE && parse_result != SEQUENCE_EXAMPLE)
        return ps_sink_end_record(sink, ps_fail(sink->err, "%s", parse_errors[parse_result]));
    int result = put_features(sink, values->data, ps_buffer_span(features));
    if (result == 0 && parse_result == SEQUENCE_EXAMPLE)
        result = ps_tf_feature_lists_put(sink, record);
    return ps_sink_end_record(sink, result);
}
