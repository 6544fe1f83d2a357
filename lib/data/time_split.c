#include "data/time_split.h"

#include "base/canonical_id.h"
#include "schema/time_format.h"

#include <math.h>
#include <stdlib.h>

/* A pass sorts a range of times into buckets, and the next pass looks into one of them. */
enum { BUCKET_BITS = 16, BUCKET_COUNT = 1 << BUCKET_BITS };

struct bucket {
    uint64_t count;
    int64_t min, max;
};

struct search {
    size_t field;
    struct bucket range;  /* which holds the wanted record */
    uint64_t later_count; /* of the records after the range */
    int64_t next;         /* the first time after the range, if there is any */
    struct bucket *buckets;
    struct ps_packed_chunk chunk;
    struct ps_chunk_view view;
    struct ps_buffer scratch;
};

/* Gives each record's time, in `room`. */
static const int64_t *read_times(struct ps_chunk_view *view, size_t position,
                                 struct ps_buffer *room, struct ps_error *err)
{
    const struct ps_field *field = &view->wanted->fields[position];
    const struct ps_item_column *c = ps_chunk_view_read(view, position, err);
    int64_t *times = c ? ps_room_reserve(room, c->record_count, sizeof *times, err) : NULL;
    for (size_t r = 0; times && r < c->record_count; r++) {
        times[r] = ps_integer_read(field->dtype, c->entries, c->codes ? c->codes[r] : r);
        if (times[r] != PS_MISSING_I64)
            continue;
        ps_error_set(err, PS_ERROR_FAILED,
                     "%s: record %ju has no `%s`, so it belongs to neither part; `ps-shard cat "
                     "--where '%s is not missing'` leaves such records out",
                     view->chunk->reader->sections.file.name,
                     (uintmax_t)(view->chunk->first_record + r), field->name, field->name);
        return NULL;
    }
    return times;
}

static void add_times(struct search *s, const int64_t *times, size_t count)
{
    uint64_t min = (uint64_t)s->range.min, span = (uint64_t)s->range.max - min;
    int shift = PS_MAX(64 - __builtin_clzll(span | 1) - BUCKET_BITS, 0);
    for (size_t r = 0; r < count; r++) {
        uint64_t offset = (uint64_t)times[r] - min;
        if (offset > span)
            continue;
        struct bucket *bucket = &s->buckets[offset >> shift];
        bucket->min = bucket->count == 0 ? times[r] : PS_MIN(bucket->min, times[r]);
        bucket->max = bucket->count == 0 ? times[r] : PS_MAX(bucket->max, times[r]);
        bucket->count++;
    }
}

/* Returns how many records are within the range, or -1. */
static int64_t fill_buckets(struct search *s, struct ps_shard_concat *input, struct ps_error *err)
{
    memset(s->buckets, 0, BUCKET_COUNT * sizeof *s->buckets);
    int found = ps_packed_chunk_read(&s->chunk, input, err);
    for (; found > 0; found = ps_packed_chunk_read(&s->chunk, input, err)) {
        if (ps_chunk_view_start(&s->view, &s->chunk, err) < 0)
            return -1;
        const int64_t *times = read_times(&s->view, s->field, &s->scratch, err);
        if (!times)
            return -1;
        add_times(s, times, s->chunk.record_count);
    }
    uint64_t count = 0;
    for (size_t b = 0; b < BUCKET_COUNT; b++)
        count += s->buckets[b].count;
    return found < 0 || ps_shard_concat_rewind(input, err) < 0 ? -1 : (int64_t)count;
}

/* Narrows the range to the bucket with the `wanted`-th record from the end, which is among them. */
static void narrow(struct search *s, uint64_t wanted)
{
    const struct bucket *bucket = &s->buckets[BUCKET_COUNT - 1];
    for (; s->later_count + bucket->count < wanted; bucket--) {
        s->later_count += bucket->count;
        s->next = bucket->count > 0 ? bucket->min : s->next;
    }
    s->range = *bucket;
}

static int find_instant(struct search *s, struct ps_time_split_config config,
                        struct ps_shard_concat *input, int64_t *at, struct ps_error *err)
{
    int64_t total = fill_buckets(s, input, err);
    if (total < 0)
        return -1;
    if (total == 0 || config.count > (uint64_t)total)
        return ps_fail(err, "there are only %jd records", (intmax_t)total);
    uint64_t wanted =
        config.count ? config.count : (uint64_t)round(config.fraction * (double)total);
    wanted = PS_MAX(wanted, 1);
    for (narrow(s, wanted); s->range.min < s->range.max; narrow(s, wanted)) {
        int64_t count = fill_buckets(s, input, err);
        if (count != (int64_t)s->range.count)
            return count < 0 ? -1 : ps_fail(err, "the input has changed while it was read");
    }
    uint64_t count_with = s->later_count + s->range.count, count_without = s->later_count;
    if (count_without == 0 && count_with == (uint64_t)total)
        return ps_fail(err, "all records have the same `%s`, so there is no split by it",
                       input->schema.fields[s->field].name);
    bool is_closer_with = count_with - wanted <= wanted - count_without;
    bool is_later = count_without == 0 || (is_closer_with && count_with < (uint64_t)total);
    *at = is_later ? s->range.min : s->next;
    return 0;
}

static int find_field(const struct ps_schema *schema, const char *name, size_t *position,
                      struct ps_error *err)
{
    size_t time_count = 0;
    for (size_t f = 0; !name && f < schema->field_count; f++) {
        if (schema->fields[f].time && schema->fields[f].form == PS_FORM_ARRAY) {
            *position = f;
            time_count++;
        }
    }
    if (!name && time_count != 1)
        return ps_fail_usage(err, "the data has %zu dates or timestamps; name a field with --time",
                             time_count);
    if (name && ps_schema_find_given(schema, name, position, err) < 0)
        return -1;
    const struct ps_field *field = &schema->fields[*position];
    if (field->form != PS_FORM_ARRAY || field->shape.rank > 0 || !ps_dtype_is_integer(field->dtype))
        return ps_fail_usage(err,
                             "`%s` is %s, where a date, a timestamp or an integer is expected; "
                             "`ps-shard import --time` makes one",
                             field->name, ps_field_type(field).text);
    return 0;
}

static int read_instant(const struct ps_field *field, const char *text, int64_t *at,
                        struct ps_error *err)
{
    if (field->time)
        return ps_time_format_read_given(field->time_format, text, at, err) < 0
                   ? ps_fail_prefix(err, "--at")
                   : 0;
    if (!ps_id_to_integer(ps_text_span(text), at))
        return ps_fail_usage(err, "--at: `%s` is %s, and `%s` is no integer", field->name,
                             ps_field_type(field).text, text);
    return 0;
}

int ps_time_split_open(struct ps_time_split *split, struct ps_time_split_config config,
                       struct ps_shard_concat *input, struct ps_error *err)
{
    if (find_field(&input->schema, config.field, &split->field, err) < 0)
        return -1;
    if (config.at)
        return read_instant(&input->schema.fields[split->field], config.at, &split->at, err);
    struct search s = {
        split->field, {.min = INT64_MIN, .max = INT64_MAX}, .view.wanted = &input->schema};
    s.buckets = ps_allocate(BUCKET_COUNT, sizeof *s.buckets, err);
    int result = s.buckets ? find_instant(&s, config, input, &split->at, err) : -1;
    free(s.buckets);
    ps_buffer_free(&s.chunk.packed);
    ps_buffer_free(&s.scratch);
    ps_chunk_view_free(&s.view);
    return result;
}

int ps_time_split_route(const void *rule, struct ps_chunk_view *view, uint8_t *routes,
                        struct ps_buffer *scratch, struct ps_error *err)
{
    const struct ps_time_split *split = rule;
    const int64_t *times = read_times(view, split->field, scratch, err);
    for (size_t r = 0; times && r < view->chunk->record_count; r++)
        routes[r] = times[r] < split->at;
    return times ? 0 : -1;
}
