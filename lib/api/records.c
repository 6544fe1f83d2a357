#include "api/records.h"

#include "api/argument_check.h"
#include "data/loader.h"

#include <stdlib.h>

#define CACHE_SIZE ((size_t)512 << 20)

#define SAME(public, stored) _Static_assert((int)(public) == (int)(stored), #public)
SAME(PS_USE_INPUT, PS_FIELD_FEATURE);
SAME(PS_USE_LABEL, PS_FIELD_LABEL);
SAME(PS_USE_TARGET, PS_FIELD_TARGET);
SAME(PS_HOLDS_ARRAY, PS_FORM_ARRAY);
SAME(PS_HOLDS_LIST, PS_FORM_LIST);
SAME(PS_HOLDS_TEXT, PS_FORM_TEXT);
SAME(PS_HOLDS_TEXTS, PS_FORM_TEXTS);
SAME(PS_HOLDS_BYTES, PS_FORM_BYTES);
SAME(PS_HOLDS_JPEG, PS_FORM_JPEG);
SAME(PS_HOLDS_JPEG + 1, PS_FORM_COUNT);
SAME(PS_TYPE_U8, PS_U8);
SAME(PS_TYPE_I8, PS_I8);
SAME(PS_TYPE_I16, PS_I16);
SAME(PS_TYPE_I32, PS_I32);
SAME(PS_TYPE_F32, PS_F32);
SAME(PS_TYPE_F64, PS_F64);
SAME(PS_TYPE_I64, PS_I64);
SAME(PS_TYPE_I64 + 1, PS_DTYPE_COUNT);
SAME(PS_TYPE_DATE, PS_I64 + PS_TIME_DATE);
SAME(PS_TYPE_TIMESTAMP, PS_I64 + PS_TIME_TIMESTAMP);

struct ps_field_info ps_field_info_of(const struct ps_field *f)
{
    return (struct ps_field_info){.name = f->name,
                                  .use = (int)f->role,
                                  .holds = (int)f->form,
                                  .type = (int)f->dtype + (int)f->time,
                                  .rank = f->shape.rank,
                                  .shape = f->shape.sizes,
                                  .class_count = f->class_count,
                                  .class_names = f->class_names};
}

void ps_records_clear(struct ps_records *r)
{
    ps_loader_free(r->loader);
    free(r->offsets);
    *r = (struct ps_records){0};
}

struct ps_records *ps_records_open(const char *const *paths, size_t path_count,
                                   struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(paths, err))
        return NULL;
    if (path_count == 0) {
        ps_error_set(err, PS_ERROR_USAGE, "ps_records_open: there must be a path");
        return NULL;
    }
    for (size_t i = 0; i < path_count; i++)
        if (PS_IS_NULL(paths[i], err))
            return NULL;
    struct ps_dataset *dataset =
        ps_dataset_open(&(struct ps_texts){(const char **)paths, path_count}, NULL, err);
    struct ps_records *r = dataset ? ps_allocate(1, sizeof *r, err) : NULL;
    if (r)
        *r = (struct ps_records){dataset, ps_dataset_catalog(dataset), .cache_size = CACHE_SIZE};
    else
        ps_dataset_close(dataset);
    return r;
}

void ps_records_close(struct ps_records *records)
{
    if (!records || records->is_lent)
        return;
    struct ps_dataset *dataset = records->dataset;
    ps_records_clear(records);
    ps_dataset_close(dataset);
    free(records);
}

int64_t ps_records_count(const struct ps_records *records, struct ps_error *err)
{
    return PS_IS_NULL(records, err) ? -1 : (int64_t)ps_catalog_record_count(records->catalog);
}

int ps_records_field_count(const struct ps_records *records, struct ps_error *err)
{
    return PS_IS_NULL(records, err) ? -1 : (int)records->catalog->schema.field_count;
}

int ps_records_field(const struct ps_records *records, int field, struct ps_field_info *info,
                     struct ps_error *err)
{
    if (PS_IS_NULL(records, err) || PS_IS_NULL(info, err) ||
        ps_check_index("field", field, records->catalog->schema.field_count, err) < 0)
        return -1;
    *info = ps_field_info_of(&records->catalog->schema.fields[field]);
    return 0;
}

int ps_records_find(const struct ps_records *records, const char *name, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(records, err) || PS_IS_NULL(name, err))
        return -1;
    const struct ps_schema *schema = &records->catalog->schema;
    int position = ps_schema_find(schema, name);
    if (position >= 0)
        return position;
    ps_error_set(err, PS_ERROR_USAGE, "there is no field `%s`", name);
    for (size_t i = 0; i < schema->field_count; i++)
        ps_error_append(err, "%s`%s`", i ? ", " : "; there are ", schema->fields[i].name);
    return -1;
}

int ps_records_set_cache(struct ps_records *records, size_t size, struct ps_error *err)
{
    if (PS_IS_NULL(records, err))
        return -1;
    records->cache_size = size;
    return 0;
}

static int check_numbers(const struct ps_records *r, const uint64_t *numbers, size_t count,
                         struct ps_error *err)
{
    if (ps_check_record_count(count, err) < 0)
        return -1;
    uint64_t total = ps_catalog_record_count(r->catalog);
    for (size_t i = 0; i < count; i++)
        if (numbers[i] >= total)
            return ps_fail_usage(err, "there is no record %ju: they go from 0 to %ju",
                                 (uintmax_t)numbers[i], (uintmax_t)total - 1);
    return 0;
}

/* A larger loader starts with an empty cache, so the room at least doubles. */
static int make_room(struct ps_records *r, size_t count, struct ps_error *err)
{
    if (count <= r->capacity)
        return 0;
    const struct ps_schema *schema = &r->catalog->schema;
    size_t capacity = PS_MAX(count, 2 * r->capacity), varying_count = 0;
    for (size_t f = 0; f < schema->field_count; f++)
        if (schema->fields[f].form != PS_FORM_ARRAY)
            varying_count++;
    ps_loader_free(r->loader);
    free(r->offsets);
    r->offsets = ps_allocate(capacity + 1, varying_count * sizeof *r->offsets, err);
    r->loader = r->offsets ? ps_loader_new(r->dataset, schema, capacity, err) : NULL;
    r->capacity = r->loader ? capacity : 0;
    return r->loader ? 0 : -1;
}

/* The loader lays such values end to end. */
static struct ps_values join_spans(const struct ps_field *field, const uint8_t *spans, size_t count,
                                   size_t *offsets)
{
    size_t step = ps_loader_value_size(field);
    offsets[0] = 0;
    for (size_t i = 0; i < count; i++)
        offsets[i + 1] = offsets[i] + ((const struct ps_span *)(spans + i * step))->size;
    const void *data = offsets[count] ? ((const struct ps_span *)spans)->data : (void *)offsets;
    return (struct ps_values){data, offsets[count], offsets};
}

int64_t ps_records_read(struct ps_records *records, const uint64_t *numbers, size_t count,
                        struct ps_values *columns, size_t column_count, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(records, err) || (count > 0 && PS_IS_NULL(numbers, err)) ||
        PS_IS_NULL(columns, err))
        return -1;
    const struct ps_schema *schema = &records->catalog->schema;
    if (column_count != schema->field_count)
        return ps_fail_usage(err, "the records have %zu fields, and there is room for %zu columns",
                             schema->field_count, column_count);
    if (check_numbers(records, numbers, count, err) < 0 ||
        make_room(records, PS_MAX(count, 1), err) < 0)
        return -1;
    struct ps_batch batch = {0};
    ps_loader_set_cache_size(records->loader, records->cache_size);
    if (count > 0 && ps_loader_gather(records->loader, 0, numbers, count, &batch, err) < 0)
        return -1;
    size_t *offsets = records->offsets;
    for (size_t f = 0; f < column_count; f++) {
        const struct ps_field *field = &schema->fields[f];
        const uint8_t *values = batch.columns ? batch.columns[f] : (const uint8_t *)"";
        if (field->form == PS_FORM_ARRAY) {
            columns[f] = (struct ps_values){values, batch.count * ps_field_size(field)};
        } else {
            columns[f] = join_spans(field, values, batch.count, offsets);
            offsets += records->capacity + 1;
        }
    }
    return (int64_t)batch.count;
}
