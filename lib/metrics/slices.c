#include "metrics/slices.h"

#include <stdlib.h>

/* For all slices of a field, not counting the scores that AUC keeps. */
#define STATE_SIZE_MAX ((size_t)256 << 20)

/* Stands for a zero byte in a name, which neither a C string nor a JSON key can hold. */
#define SYMBOL_FOR_NULL "\xe2\x90\x80"

static size_t state_size(const struct ps_metrics *metrics)
{
    size_t size = sizeof *metrics;
    for (size_t i = 0; i < metrics->accumulator_count; i++)
        if (metrics->accumulators[i].kind != PS_METRIC_CALIBRATION_CURVE)
            size += ps_accumulator_size(&metrics->accumulators[i]);
    return size;
}

int ps_slices_open(struct ps_slices *s, const char *field, const struct ps_metrics *whole,
                   struct ps_error *err)
{
    size_t affordable_count = STATE_SIZE_MAX / state_size(whole);
    *s = (struct ps_slices){strdup(field), .limit = PS_MIN(affordable_count, PS_SLICES_MAX)};
    return s->field ? 0 : ps_fail(err, "out of memory");
}

static void drop_all(struct ps_slices *s)
{
    for (size_t i = 0; i < s->count; i++) {
        free(s->items[i].name);
        ps_metrics_clear(&s->items[i].metrics);
    }
    free(s->items);
    ps_dictionary_free(&s->keys);
    *s = (struct ps_slices){s->field, s->limit, .has_too_many = true};
}

void ps_slices_close(struct ps_slices *s)
{
    drop_all(s);
    free(s->field);
    *s = (struct ps_slices){0};
}

static char *copy_name(struct ps_span name, struct ps_error *err)
{
    size_t size = name.size + 1;
    for (size_t i = 0; i < name.size; i++)
        size += name.data[i] ? 0 : strlen(SYMBOL_FOR_NULL);
    char *copy = ps_allocate(size, 1, err), *end = copy;
    for (size_t i = 0; copy && i < name.size; i++) {
        if (name.data[i])
            *end++ = (char)name.data[i];
        else
            end = stpcpy(end, SYMBOL_FOR_NULL);
    }
    return copy;
}

int ps_slices_append(struct ps_slices *s, struct ps_span key, struct ps_span name,
                     struct ps_error *err)
{
    if (s->has_too_many || s->count == s->limit) {
        drop_all(s);
        return 0;
    }
    if (ps_grow(&s->items, &s->capacity, s->count + 1, sizeof *s->items, err) < 0)
        return -1;
    char *copy = copy_name(name, err);
    if (!copy || ps_dictionary_add(&s->keys, key, err) < 0) {
        free(copy);
        return -1;
    }
    s->items[s->count] = (struct ps_metrics_slice){copy, s->count};
    s->count++;
    return 0;
}

static struct ps_span key_of(const struct ps_slices *s, const struct ps_metrics_slice *slice)
{
    return ps_dictionary_key(&s->keys, slice->key_number);
}

int ps_slices_merge(struct ps_slices *s, const struct ps_slices *other, struct ps_error *err)
{
    if (s->is_sorted || strcmp(s->field, other->field) != 0)
        return ps_fail(err, "the workers disagree on the slices");
    if (other->has_too_many)
        drop_all(s);
    for (size_t i = 0; i < other->count && !s->has_too_many; i++) {
        const struct ps_metrics_slice *slice = &other->items[i];
        int64_t position = ps_slices_find(s, key_of(other, slice));
        if (position < 0) {
            position = (int64_t)s->count;
            if (ps_slices_append(s, key_of(other, slice), ps_text_span(slice->name), err) < 0)
                return -1;
        }
        if (!s->has_too_many &&
            ps_metrics_merge(&s->items[position].metrics, &slice->metrics, err) < 0)
            return -1;
    }
    return 0;
}

static int compare(const void *a, const void *b, void *slices)
{
    struct ps_span left = key_of(slices, a), right = key_of(slices, b);
    if (left.size == 0 || right.size == 0)
        return (left.size == 0) - (right.size == 0);
    int order = memcmp(left.data, right.data, PS_MIN(left.size, right.size));
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

void ps_slices_finalize(struct ps_slices *s)
{
    for (size_t i = 0; i < s->count; i++)
        ps_metrics_finalize(&s->items[i].metrics);
    if (s->count > 0)
        qsort_r(s->items, s->count, sizeof *s->items, compare, s);
    s->is_sorted = true;
}

int ps_slices_check(const struct ps_slices *s, struct ps_error *err)
{
    if (s->has_too_many)
        return ps_fail(err, "--slice: `%s` has more than %zu values, which is the limit", s->field,
                       s->limit);
    return 0;
}

void ps_slices_put(struct ps_buffer *buffer, const struct ps_slices *s)
{
    ps_put_text(buffer, s->field);
    ps_put_u8(buffer, s->has_too_many);
    ps_put_u32(buffer, s->count);
    for (size_t i = 0; i < s->count; i++) {
        const struct ps_metrics_slice *slice = &s->items[i];
        ps_put_span(buffer, key_of(s, slice));
        ps_put_text(buffer, slice->name);
        ps_metrics_put_unsliced(buffer, &slice->metrics);
    }
}

void ps_slices_get(struct ps_cursor *cursor, const struct ps_metrics *whole, struct ps_slices *s)
{
    struct ps_arena arena = {0};
    struct ps_error ignored;
    ps_cursor_require(cursor, ps_slices_open(s, ps_get_text(cursor, &arena), whole, &ignored) == 0);
    ps_arena_free(&arena);
    s->has_too_many = ps_get_u8(cursor);
    size_t count = ps_get_u32(cursor), size_max = state_size(whole);
    ps_cursor_require(cursor, count <= (s->has_too_many ? 0 : s->limit));
    for (size_t i = 0; i < count && !cursor->failed; i++) {
        struct ps_span key = ps_get_span(cursor), name = ps_get_span(cursor);
        if (!ps_cursor_require(cursor, ps_slices_find(s, key) < 0 &&
                                           ps_slices_append(s, key, name, &ignored) == 0))
            return;
        ps_metrics_get_unsliced(cursor, &s->items[i].metrics);
        ps_cursor_require(cursor, state_size(&s->items[i].metrics) <= size_max);
    }
}
