#include "eval/id_set.h"

#include "base/canonical_id.h"
#include "base/charset_decoder.h"
#include "data/loader.h"
#include "schema/field_item.h"
#include "schema/timestamp.h"

#include <math.h>

enum { BATCH_SIZE = 1024, PIECE_SIZE = 1 << 16, LINE_SIZE_MAX = 1 << 20, NUMERAL_SIZE_MAX = 400 };

void ps_id_set_open(struct ps_id_set *set, const struct ps_field *field)
{
    *set = (struct ps_id_set){.source = *field, .field = *field};
    set->field.shape = (struct ps_shape){0};
    set->field.form = field->form > PS_FORM_LIST ? PS_FORM_TEXT : PS_FORM_ARRAY;
    if (set->field.form == PS_FORM_ARRAY && ps_dtype_is_integer(field->dtype))
        set->field.dtype = PS_I64;
}

void ps_id_set_close(struct ps_id_set *set)
{
    ps_dictionary_free(&set->ids);
    ps_dictionary_free(&set->misfits);
    ps_buffer_free(&set->unquoted);
}

static int add(struct ps_dictionary *ids, const void *bytes, size_t size, struct ps_error *err)
{
    return ps_dictionary_add(ids, (struct ps_span){bytes, size}, err) < 0 ? -1 : 0;
}

static int add_batch(struct ps_id_set *set, const struct ps_batch *batch, struct ps_error *err)
{
    bool widens = set->field.dtype != set->source.dtype;
    for (size_t record = 0; record < batch->count; record++) {
        struct ps_items items = ps_items_of(&set->source, batch->columns[0], record);
        for (struct ps_span item; ps_items_next(&items, &item);) {
            int64_t integer = widens ? ps_item_integer(&set->source, item) : 0;
            if (widens)
                item = (struct ps_span){(const uint8_t *)&integer, sizeof integer};
            if (add(&set->ids, item.data, item.size, err) < 0)
                return -1;
        }
    }
    return 0;
}

int ps_id_set_add_data(struct ps_id_set *set, struct ps_dataset *data, struct ps_error *err)
{
    const struct ps_catalog *catalog = ps_dataset_catalog(data);
    const struct ps_schema wanted = {&set->source, 1};
    if (!ps_schema_require(&catalog->schema, set->source.name, err) ||
        ps_catalog_check_fit(catalog, &wanted, true, err) < 0)
        return -1;
    struct ps_loader *loader = ps_loader_new(data, &wanted, BATCH_SIZE, err);
    int result = loader ? 0 : -1;
    uint64_t total = ps_catalog_record_count(catalog), records[BATCH_SIZE];
    for (uint64_t first = 0; result == 0 && first < total; first += BATCH_SIZE) {
        struct ps_batch batch;
        size_t count = PS_MIN(total - first, BATCH_SIZE);
        for (size_t i = 0; i < count; i++)
            records[i] = first + i;
        result = ps_loader_gather(loader, 0, records, count, &batch, err);
        if (result == 0)
            result = add_batch(set, &batch, err);
    }
    ps_loader_free(loader);
    return result;
}

static bool parse_integer(const struct ps_field *field, struct ps_span text, int64_t *integer)
{
    struct ps_id_buffer room;
    bool boolean;
    if (field->time)
        return ps_time_parse(text, integer) != PS_TIME_NONE;
    text = ps_id_canonical(text, &room);
    if (!ps_id_to_boolean(text, &boolean))
        return ps_id_to_integer(text, integer);
    *integer = boolean;
    return true;
}

static bool parse_float(struct ps_span text, double *number)
{
    char numeral[NUMERAL_SIZE_MAX + 1] = "";
    if (text.size > NUMERAL_SIZE_MAX || memchr(text.data, 0, text.size))
        return false;
    memcpy(numeral, text.data, text.size);
    return ps_text_to_double(numeral, number) && !isnan(*number);
}

static struct ps_span trim(struct ps_span text)
{
    while (text.size > 0 && (text.data[0] == ' ' || text.data[0] == '\t'))
        text = (struct ps_span){text.data + 1, text.size - 1};
    while (text.size > 0 && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\t'))
        text.size--;
    return text;
}

static struct ps_span unquote(struct ps_span text, struct ps_buffer *room)
{
    if (text.size < 2 || text.data[0] != '"' || text.data[text.size - 1] != '"')
        return text;
    room->size = 0;
    for (size_t i = 1; i + 1 < text.size; i++) {
        ps_put_u8(room, text.data[i]);
        if (text.data[i] == '"' && text.data[i + 1] == '"')
            i++;
    }
    return ps_buffer_span(room);
}

static int add_line(struct ps_id_set *set, struct ps_span line, struct ps_error *err)
{
    const struct ps_field *field = &set->field;
    line = unquote(trim(line), &set->unquoted);
    if (ps_buffer_check(&set->unquoted, err) < 0)
        return -1;
    if (line.size == 0)
        return 0;
    if (field->form == PS_FORM_TEXT)
        return add(&set->ids, line.data, line.size, err);
    int64_t integer;
    double number;
    if (field->dtype == PS_I64 && parse_integer(field, line, &integer))
        return add(&set->ids, &integer, sizeof integer, err);
    if (field->dtype == PS_I64 || !parse_float(line, &number))
        return add(&set->misfits, line.data, line.size, err);
    if (field->dtype == PS_F32)
        return add(&set->ids, &(float){(float)number}, sizeof(float), err);
    return add(&set->ids, &number, sizeof number, err);
}

/* Leaves an unfinished line in `text`. */
static int take_lines(struct ps_id_set *set, struct ps_buffer *text, uint64_t *line_count,
                      struct ps_error *err)
{
    struct ps_cursor cursor = {.rest = ps_buffer_span(text)};
    for (;; ++*line_count) {
        const uint8_t *end = memchr(cursor.rest.data, '\n', cursor.rest.size);
        if (!end)
            break;
        if (add_line(set, ps_get_bytes(&cursor, (size_t)(end - cursor.rest.data)), err) < 0)
            return -1;
        ps_get_u8(&cursor);
    }
    memmove(text->data, cursor.rest.data, cursor.rest.size);
    text->size = cursor.rest.size;
    return text->size > LINE_SIZE_MAX ? ps_fail(err, "it is over the limit of 1 MiB") : 0;
}

struct line_reader {
    struct ps_charset_decoder *decoder;
    struct ps_buffer text;
    uint64_t line_count;
};

static int take_piece(struct ps_id_set *set, struct line_reader *r, struct ps_span piece,
                      bool is_last, struct ps_error *err)
{
    for (size_t size = 1; size > 0 || piece.size > 0;) {
        uint8_t *out = ps_buffer_extend(&r->text, PIECE_SIZE);
        if (ps_buffer_check(&r->text, err) < 0)
            return -1;
        size = ps_charset_decoder_run(r->decoder, out, PIECE_SIZE, &piece, is_last);
        r->text.size -= PIECE_SIZE - size;
        if (take_lines(set, &r->text, &r->line_count, err) < 0)
            return -1;
        if (ps_charset_decoder_error(r->decoder))
            return ps_fail(err, "it %s", ps_charset_decoder_error(r->decoder));
    }
    return is_last ? add_line(set, ps_buffer_span(&r->text), err) : 0;
}

int ps_id_set_add_lines(struct ps_id_set *set, const struct ps_file *file, struct ps_error *err)
{
    uint8_t bytes[PIECE_SIZE];
    struct line_reader reader = {0};
    int result = 0;
    for (ssize_t size = PIECE_SIZE; result == 0 && size == PIECE_SIZE;) {
        size = ps_file_read(file, bytes, sizeof bytes, err);
        struct ps_span piece = {bytes, (size_t)PS_MAX(size, 0)};
        if (size >= 0 && !reader.decoder)
            reader.decoder = ps_charset_decoder_new(piece, NULL, false, err);
        if (size < 0 || !reader.decoder)
            result = -1;
        else if (take_piece(set, &reader, piece, size < PIECE_SIZE, err) < 0)
            result =
                ps_fail_prefix(err, "%s: line %ju", file->name, (uintmax_t)reader.line_count + 1);
    }
    ps_charset_decoder_free(reader.decoder);
    ps_buffer_free(&reader.text);
    return result;
}
