#include "import/readers/tf_feature_lists.h"

#include "convert/protobuf_read.h"
#include "import/readers/tf_feature.h"
#include "import/schema/reference_schema.h"

enum { FEATURE_LISTS = 2 }; /* their field in a SequenceExample */

struct sequence {
    struct ps_buffer values, lengths; /* the second is an i64 for each step */
    struct ps_cell cell;              /* the kind and dtype of the values */
    size_t step_count, first_length;
    bool is_ragged;
    size_t record_size; /* of this list and those before it */
};

static size_t value_count(const struct ps_cell *cell, struct ps_span bytes)
{
    if (cell->kind == PS_CELL_NUMBERS)
        return bytes.size / ps_dtype_size(cell->dtype);
    size_t count = 0;
    for (struct ps_cursor strings = {bytes}; strings.rest.size > 0; count++)
        ps_get_span(&strings);
    return count;
}

static int add_step(struct sequence *s, struct ps_protobuf_item step, struct ps_error *err)
{
    struct ps_cell cell = {0};
    size_t start = s->values.size;
    bool is_valid = step.number == 1 && step.type == PS_PROTOBUF_LEN &&
                    ps_tf_feature_read(&s->values, step.bytes, &cell);
    if (ps_buffer_check(&s->values, err) < 0)
        return -1;
    if (s->record_size + s->values.size + s->lengths.size > PS_TF_VALUES_SIZE_MAX)
        return ps_fail(err, "the record is over the limit of 64 MiB");
    if (!is_valid)
        return ps_fail(err, "step %zu is not a valid feature", s->step_count);
    cell.kind = cell.kind == PS_CELL_STRING ? PS_CELL_STRINGS : cell.kind;
    if (cell.kind && s->cell.kind && (cell.kind != s->cell.kind || cell.dtype != s->cell.dtype))
        return ps_fail(err, "step %zu has another type than the steps before it", s->step_count);
    size_t length = 0;
    if (cell.kind) {
        s->cell = cell;
        length = value_count(&cell, ps_string_from(ps_buffer_span(&s->values), start));
    }
    if (s->step_count++ == 0)
        s->first_length = length;
    s->is_ragged |= length != s->first_length;
    ps_put_u64(&s->lengths, length);
    return ps_buffer_check(&s->lengths, err);
}

static int read_steps(struct sequence *s, struct ps_span list, struct ps_error *err)
{
    s->values.size = s->lengths.size = 0;
    *s = (struct sequence){
        .values = s->values, .lengths = s->lengths, .record_size = s->record_size};
    struct ps_cursor steps = {list};
    for (struct ps_protobuf_item step; ps_protobuf_next(&steps, &step);)
        if (add_step(s, step, err) < 0)
            return -1;
    s->record_size += s->values.size + s->lengths.size;
    return steps.failed ? ps_fail(err, "it is not a valid feature list") : 0;
}

static int put_lengths(struct ps_sink *sink, const struct ps_column *column,
                       const struct sequence *s)
{
    const struct ps_schema *like = ps_sink_like_for(sink, column);
    const char *name = ps_arena_print(&sink->record_arena, sink->err, "%s.lengths", column->source);
    if (!name)
        return -1;
    bool is_expected = like ? ps_reference_field_of(like, name) != NULL
                            : ps_dictionary_find(&sink->sources, ps_text_span(name)) >= 0;
    bool is_needed = s->is_ragged || (s->step_count > 0 && s->first_length != 1);
    if (!is_expected && (!is_needed || (like && !ps_reference_field_of(like, column->source))))
        return 0;
    struct ps_column *lengths = ps_columns_get(sink, ps_text_span(name));
    if (!lengths)
        return -1;
    const char *origin = ps_sink_option(sink, NULL, PS_ORIGIN_FORMAT);
    if (!is_expected && like && origin && !lengths->is_dropped)
        return ps_fail(sink->err,
                       "a step has other than one value, which the data of --like has no `%s` for; "
                       "--drop '%s' runs the steps together",
                       name, name);
    lengths->is_list = true;
    struct ps_cell cell = ps_cell_of_numbers(PS_I64, ps_buffer_span(&s->lengths), NULL);
    return s->step_count > 0 ? ps_sink_put_copy(sink, lengths, cell) : 0;
}

/* Steps of several numbers each are the rows of an array, if all records have as many. */
static int put_values(struct ps_sink *sink, struct ps_column *column, const struct sequence *s)
{
    struct ps_cell cell = s->cell;
    struct ps_shape shape = {2, {s->step_count, s->first_length}};
    bool has_rows = cell.kind == PS_CELL_NUMBERS && !s->is_ragged && s->first_length > 1;
    column->may_be_raw = true;
    column->is_list |= !has_rows;
    if (!cell.kind)
        return 0;
    cell.bytes = ps_buffer_span(&s->values);
    cell.shape = has_rows ? &shape : NULL;
    return ps_sink_put_copy(sink, column, cell) < 0 ? -1
                                                    : ps_tf_feature_put(sink, column, column->cell);
}

static int put_entry(struct ps_sink *sink, struct ps_span entry, struct sequence *s)
{
    struct ps_cursor parts = {entry};
    struct ps_span spans[2] = {ps_text_span(""), ps_text_span("")};
    for (struct ps_protobuf_item part; ps_protobuf_next(&parts, &part);)
        if (ps_cursor_require(&parts, part.number <= 2 && part.type == PS_PROTOBUF_LEN))
            spans[part.number - 1] = part.bytes;
    if (parts.failed || spans[0].size == 0)
        return ps_fail(sink->err, "it is not a valid tf.SequenceExample");
    struct ps_column *column = ps_columns_get(sink, spans[0]);
    if (!column || column->is_dropped)
        return column ? 0 : -1;
    if (column->cell.kind)
        return ps_fail(sink->err, "it has two features named `%s`", column->source);
    if (read_steps(s, spans[1], sink->err) < 0 || put_values(sink, column, s) < 0 ||
        put_lengths(sink, column, s) < 0)
        return ps_fail_prefix(sink->err, "`%s`", column->source);
    return 0;
}

int ps_tf_feature_lists_put(struct ps_sink *sink, struct ps_span record)
{
    if (sink->is_inferring && !ps_settings_find(&sink->schema.import_options, PS_ORIGIN_FORMAT))
        ps_sink_store_option(sink, PS_ORIGIN_FORMAT, "tf.SequenceExample");
    struct sequence s = {0};
    struct ps_cursor example = {record};
    int result = 0;
    for (struct ps_protobuf_item item, entry; result == 0 && ps_protobuf_next(&example, &item);) {
        struct ps_cursor entries = {item.bytes};
        while (result == 0 && item.number == FEATURE_LISTS && ps_protobuf_next(&entries, &entry))
            result = put_entry(sink, entry.bytes, &s);
    }
    ps_buffer_free(&s.values);
    ps_buffer_free(&s.lengths);
    return result;
}
