#include "data/field_sample.h"

#include "data/field_conversion.h"

#include <math.h>
#include <xxhash.h>

#define SIGN ((uint64_t)1 << 63)

struct reader {
    struct ps_dataset *data;
    const struct ps_catalog *catalog;
    struct ps_chunk_decoder decoder;
    struct ps_column_converter converter;
};

bool ps_field_can_be_sampled(const struct ps_field *field)
{
    return field->form == PS_FORM_ARRAY ? field->shape.rank == 0 : field->form < PS_FORM_BYTES;
}

static uint64_t key_of_float(double number)
{
    uint64_t bits;
    number += 0.0; /* -0 becomes 0 */
    memcpy(&bits, &number, sizeof bits);
    if (isnan(number))
        return PS_SAMPLE_MISSING;
    return bits & SIGN ? ~bits : bits | SIGN;
}

double ps_field_sample_number(const struct ps_field *field, uint64_t key)
{
    if (ps_dtype_is_integer(field->dtype))
        return (double)(int64_t)(key ^ SIGN);
    uint64_t bits = key & SIGN ? key ^ SIGN : ~key;
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static uint64_t key_of(const struct ps_field *field, const struct ps_item_column *column,
                       size_t record)
{
    if (ps_field_is_list(field))
        return column->item_ends[record] - ps_start_of(column->item_ends, record);
    size_t entry = column->codes ? column->codes[record] : record;
    if (ps_field_has_strings(field)) {
        struct ps_span text = ps_item_column_string(column, entry);
        return text.size > 0 ? XXH3_64bits(text.data, text.size) : PS_SAMPLE_MISSING;
    }
    if (field->dtype == PS_I64) /* PS_MISSING_I64 gives PS_SAMPLE_MISSING */
        return ps_load_integer(column->entries + entry * sizeof(int64_t), sizeof(int64_t)) ^ SIGN;
    double number = ps_dtype_read(field->dtype, column->entries, entry);
    return ps_dtype_is_integer(field->dtype) ? (uint64_t)(int64_t)number ^ SIGN
                                             : key_of_float(number);
}

static int start_chunk(struct reader *r, size_t chunk, struct ps_error *err)
{
    const struct ps_catalog *catalog = r->catalog;
    const struct ps_catalog_shard *shard = &catalog->shards[ps_catalog_shard_of(catalog, chunk)];
    struct ps_span packed;
    if (ps_dataset_read(r->data, chunk, &packed, err) < 0)
        return -1;
    return ps_chunk_decoder_start(&r->decoder, &catalog->stored_schemas[shard->stored_schema],
                                  packed, ps_catalog_chunk_records(catalog, chunk),
                                  catalog->starts[chunk] - catalog->starts[shard->first_chunk],
                                  err);
}

/* The keys start zeroed, which is missing. */
static int read_keys(struct reader *r, const struct ps_field *field, uint64_t *keys, size_t count,
                     struct ps_error *err)
{
    int position = ps_schema_find(r->decoder.schema, field->name);
    if (position < 0)
        return 0;
    const struct ps_item_column *column = ps_chunk_decoder_read(&r->decoder, (size_t)position, err);
    if (column)
        column = ps_column_convert_items(&r->converter, column,
                                         &r->decoder.schema->fields[position], field, err);
    for (size_t i = 0; column && i < count; i++)
        keys[i] = key_of(field, column, i);
    return column ? 0 : -1;
}

/* The middle one of the i-th of `count` equal parts of the chunks. */
static size_t spaced_chunk(const struct ps_catalog *catalog, size_t i, size_t count)
{
    return (2 * i + 1) * catalog->chunk_count / (2 * count);
}

int ps_field_sample_take(struct ps_field_sample *sample, struct ps_dataset *data,
                         const struct ps_field *fields, size_t field_count,
                         struct ps_sample_limits limits, struct ps_error *err)
{
    const struct ps_catalog *catalog = ps_dataset_catalog(data);
    uint64_t chunk_size = catalog->raw_size / catalog->chunk_count + 1, total = 0, passed = 0;
    size_t chunk_count = PS_MIN(PS_MAX(limits.read_size / chunk_size, 1), catalog->chunk_count);
    for (size_t i = 0; i < chunk_count; i++)
        total += ps_catalog_chunk_records(catalog, spaced_chunk(catalog, i, chunk_count));
    *sample = (struct ps_field_sample){.capacity = PS_MIN(limits.record_count, total)};
    sample->keys = ps_allocate(field_count * sample->capacity, sizeof *sample->keys, err);
    struct reader r = {.data = data, .catalog = catalog};
    int result = sample->keys ? 0 : -1;
    for (size_t i = 0; result == 0 && i < chunk_count && total > 0; i++) {
        size_t chunk = spaced_chunk(catalog, i, chunk_count), first = sample->record_count;
        passed += ps_catalog_chunk_records(catalog, chunk);
        sample->record_count = passed * sample->capacity / total;
        result = start_chunk(&r, chunk, err);
        for (size_t f = 0; result == 0 && f < field_count; f++)
            result = read_keys(&r, &fields[f], sample->keys + f * sample->capacity + first,
                               sample->record_count - first, err);
    }
    ps_chunk_decoder_free(&r.decoder);
    ps_column_converter_free(&r.converter);
    return result;
}
