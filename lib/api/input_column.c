#include "api/input_column.h"

#include "data/chunk.h"
#include "image/transform.h"

static struct ps_span value_of(const struct ps_input_column *input, size_t record)
{
    const size_t *offsets = input->values.offsets;
    size_t size = offsets ? offsets[record + 1] - offsets[record] : ps_field_size(input->given);
    const uint8_t *data = input->values.data;
    return (struct ps_span){data + (offsets ? offsets[record] : record * size), size};
}

static bool has_spelled_times(const struct ps_input_column *input)
{
    return input->given->time && input->given->form == PS_FORM_ARRAY && input->values.offsets;
}

static bool read_time(const struct ps_input_column *input, size_t record, int64_t *time)
{
    struct ps_span text = value_of(input, record);
    *time = PS_MISSING_I64;
    return text.size == 0 || ps_time_format_read(&input->time_format, text, time);
}

static int check_varying(const struct ps_input_column *input, size_t record, struct ps_error *err)
{
    const size_t *offsets = input->values.offsets + record;
    if (offsets[0] > offsets[1] || offsets[1] > input->values.size)
        return ps_fail(err, "its offsets %zu and %zu do not rise within the %zu bytes", offsets[0],
                       offsets[1], input->values.size);
    struct ps_cursor texts = {value_of(input, record)};
    if (texts.rest.size > PS_RECORD_SIZE_MAX)
        return ps_fail(err, "its %zu bytes are over the limit of %zu", texts.rest.size,
                       PS_RECORD_SIZE_MAX);
    if (has_spelled_times(input))
        return read_time(input, record, &(int64_t){0})
                   ? 0
                   : ps_time_format_fail(&input->time_format, texts.rest, err);
    if (texts.rest.size % ps_dtype_size(input->given->dtype) != 0)
        return ps_fail(err, "its %zu bytes are not a whole number of %s", texts.rest.size,
                       ps_dtype_name(input->given->dtype));
    while (input->given->form == PS_FORM_TEXTS && texts.rest.size > 0 && !texts.failed)
        ps_get_span(&texts);
    return texts.failed ? ps_fail(err, "the sizes of its texts do not add up") : 0;
}

static int check_label(const struct ps_input_column *input, size_t record, struct ps_error *err)
{
    return ps_label_check(input->wanted, (int32_t)ps_load_integer(value_of(input, record).data, 4),
                          err);
}

static int check(const struct ps_input_column *input, size_t count, struct ps_error *err)
{
    const struct ps_field *field = input->given;
    const struct ps_values *values = &input->values;
    bool is_array = field->form == PS_FORM_ARRAY && !has_spelled_times(input);
    if (!values->data)
        return ps_fail(err, "its data is NULL");
    if (count > 0 && is_array == (values->offsets != NULL))
        return ps_fail(err, "it is %s, which %s offsets", ps_field_type(field).text,
                       is_array ? "takes no" : "needs");
    if (is_array && values->size != count * ps_field_size(field))
        return ps_fail(err, "%zu records of %s have %zu bytes, not %zu", count,
                       ps_field_type(field).text, count * ps_field_size(field), values->size);
    for (size_t i = 0; (!is_array || field->role == PS_FIELD_LABEL) && i < count; i++)
        if ((is_array ? check_label(input, i, err) : check_varying(input, i, err)) < 0)
            return ps_fail_prefix(err, "record %zu", i);
    return 0;
}

int ps_input_column_set(struct ps_input_column *input, const struct ps_field *given,
                        struct ps_values values, size_t count, struct ps_error *err)
{
    values.data = values.size == 0 ? "" : values.data;
    input->given = given;
    input->values = values;
    if (ps_time_format_open(&input->time_format, given->time_format, err) == 0 &&
        check(input, count, err) == 0)
        return 0;
    err->kind = PS_ERROR_USAGE;
    return ps_fail_prefix(err, "the input `%s`", given->name);
}

static int view_plain(struct ps_input_column *input, struct ps_values values, size_t count,
                      struct ps_chunk_column *plain, struct ps_error *err)
{
    *plain = (struct ps_chunk_column){values.data};
    if (!values.offsets)
        return 0;
    if (values.size > UINT32_MAX)
        return ps_fail(err, "the records have over 4 GiB of `%s`; take fewer at once",
                       input->wanted->name);
    uint32_t *ends = ps_room_reserve(&input->ends, count, sizeof *ends, err);
    for (size_t i = 0; ends && i < count; i++)
        ends[i] = (uint32_t)values.offsets[i + 1];
    plain->ends = ends;
    return ends ? 0 : -1;
}

int ps_input_column_set_stored(struct ps_input_column *input, const struct ps_field *stored,
                               struct ps_values values, size_t count, struct ps_error *err)
{
    const struct ps_field *wanted = input->wanted;
    if (stored && !ps_field_is_converted(stored, wanted))
        return ps_input_column_set(input, stored, values, count, err);
    struct ps_chunk_column plain;
    if (view_plain(input, values, count, &plain, err) < 0 ||
        ps_column_convert(&input->converter, &plain, count, stored, wanted, err) < 0)
        return -1;
    values = (struct ps_values){plain.values, count * ps_field_size(wanted)};
    if (wanted->form != PS_FORM_ARRAY) {
        size_t *offsets = ps_room_reserve(&input->offsets, count + 1, sizeof *offsets, err);
        if (!offsets)
            return -1;
        for (size_t i = 0; i <= count; i++)
            offsets[i] = ps_start_of(plain.ends, i);
        values = (struct ps_values){plain.values, offsets[count], offsets};
    }
    return ps_input_column_set(input, wanted, values, count, err);
}

void ps_input_column_free(struct ps_input_column *input)
{
    ps_column_converter_free(&input->converter);
    ps_buffer_free(&input->ends);
    ps_buffer_free(&input->offsets);
}

/* Arrays are copied, as the caller's need not be aligned. */
void ps_input_column_fill(const struct ps_input_column *input, size_t first, size_t count)
{
    const struct ps_shape *shape = input->values.offsets ? NULL : &input->given->shape;
    if (has_spelled_times(input))
        for (size_t i = 0; i < count; i++)
            read_time(input, first + i, (int64_t *)input->column + i);
    else if (input->wanted->form == PS_FORM_ARRAY)
        memcpy(input->column, value_of(input, first).data, count * ps_field_size(input->wanted));
    else if (input->wanted->form == PS_FORM_JPEG)
        for (size_t i = 0; i < count; i++)
            ((struct ps_stored_image *)input->column)[i] =
                (struct ps_stored_image){.bytes = value_of(input, first + i),
                                         .shape = shape,
                                         .shard = "the batch",
                                         .record = first + i,
                                         .may_need_rotation = true};
    else
        for (size_t i = 0; i < count; i++)
            ((struct ps_span *)input->column)[i] = value_of(input, first + i);
}
