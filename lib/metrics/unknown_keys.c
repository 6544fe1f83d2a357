#include "metrics/unknown_keys.h"

#include <stdio.h>
#include <stdlib.h>

/* The summary shows this much of a name. It adds a field only while there is space for that, and
 * for the count of the omitted fields. */
enum { SHOWN_NAME_SIZE = 100, SPACE_MIN = SHOWN_NAME_SIZE + 80 };

int ps_unknown_keys_add(struct ps_unknown_keys *keys, size_t position, struct ps_field_keys counts,
                        struct ps_error *err)
{
    if (position == keys->field_count) {
        if (ps_grow(&keys->fields, &keys->field_capacity, position + 1, sizeof counts, err) < 0)
            return -1;
        keys->fields[position] = (struct ps_field_keys){.name = strdup(counts.name)};
        if (!keys->fields[position].name)
            return ps_fail(err, "out of memory");
        keys->field_count++;
    }
    struct ps_field_keys *field = &keys->fields[position];
    if (strcmp(field->name, counts.name) != 0)
        return ps_fail(err, "the workers disagree on the model's fields");
    field->count += counts.count;
    field->unknown_count += counts.unknown_count;
    return 0;
}

int ps_unknown_keys_merge(struct ps_unknown_keys *keys, const struct ps_unknown_keys *other,
                          struct ps_error *err)
{
    for (size_t i = 0; i < other->field_count; i++)
        if (ps_unknown_keys_add(keys, i, other->fields[i], err) < 0)
            return -1;
    return 0;
}

void ps_unknown_keys_reset(struct ps_unknown_keys *keys)
{
    for (size_t i = 0; i < keys->field_count; i++)
        keys->fields[i].count = keys->fields[i].unknown_count = 0;
}

void ps_unknown_keys_clear(struct ps_unknown_keys *keys)
{
    for (size_t i = 0; i < keys->field_count; i++)
        free((char *)keys->fields[i].name);
    free(keys->fields);
    *keys = (struct ps_unknown_keys){0};
}

double ps_unknown_keys_fraction(const struct ps_field_keys *field)
{
    return field->count ? (double)field->unknown_count / (double)field->count : 0;
}

/* Orders fields by descending fraction of unknown keys, and then by position. */
static bool comes_before(const struct ps_field_keys *field, const struct ps_field_keys *other)
{
    double fraction = ps_unknown_keys_fraction(field);
    double other_fraction = ps_unknown_keys_fraction(other);
    return fraction == other_fraction ? field < other : fraction > other_fraction;
}

/* The first field that comes after `last`, or the first of all if that is NULL. */
static const struct ps_field_keys *next_by_fraction(const struct ps_unknown_keys *keys,
                                                    const struct ps_field_keys *last)
{
    const struct ps_field_keys *next = NULL;
    for (const struct ps_field_keys *f = keys->fields; f < keys->fields + keys->field_count; f++)
        if ((!last || comes_before(last, f)) && (!next || comes_before(f, next)))
            next = f;
    return next;
}

struct ps_unknown_keys_text ps_unknown_keys_to_text(const struct ps_unknown_keys *keys)
{
    struct ps_unknown_keys_text result = {""};
    size_t left_count = 0, size = 0;
    for (size_t i = 0; i < keys->field_count; i++)
        left_count += ps_unknown_keys_fraction(&keys->fields[i]) > 0;
    if (left_count == 0 && keys->field_count > 0)
        return (struct ps_unknown_keys_text){"no unknown keys"};
    for (const struct ps_field_keys *field = NULL; left_count > 0; left_count--) {
        char *end = result.text + size;
        size_t space = sizeof result.text - size;
        if (space < SPACE_MIN) {
            snprintf(end, space, ", and %zu more fields in --json", left_count);
            break;
        }
        field = next_by_fraction(keys, field);
        size += (size_t)snprintf(end, space, "%s%.*s %.3g%%",
                                 size ? ", " : "unknown keys: ", SHOWN_NAME_SIZE, field->name,
                                 100 * ps_unknown_keys_fraction(field));
    }
    return result;
}

void ps_unknown_keys_put(struct ps_buffer *buffer, const struct ps_unknown_keys *keys)
{
    ps_put_u32(buffer, keys->field_count);
    for (size_t i = 0; i < keys->field_count; i++) {
        ps_put_text(buffer, keys->fields[i].name);
        ps_put_u64(buffer, keys->fields[i].count);
        ps_put_u64(buffer, keys->fields[i].unknown_count);
    }
}

void ps_unknown_keys_get(struct ps_cursor *cursor, struct ps_unknown_keys *keys)
{
    struct ps_arena arena = {0};
    struct ps_error ignored;
    size_t count = ps_get_u32(cursor);
    for (size_t i = 0; i < count && !cursor->failed; i++) {
        struct ps_field_keys field = {.name = ps_get_text(cursor, &arena)};
        field.count = ps_get_u64(cursor);
        field.unknown_count = ps_get_u64(cursor);
        ps_cursor_require(cursor, field.unknown_count <= field.count &&
                                      ps_unknown_keys_add(keys, i, field, &ignored) == 0);
    }
    ps_arena_free(&arena);
}
