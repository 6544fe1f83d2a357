/* The items of a record's value in a batch's column, and their spelling for people: what an id, a
 * group or a slice is made of.
 *
 * An item is a text, or a number as the field stores it. A list or an array has any number of
 * items, and any other value is one. Items borrow from the batch, and all functions are pure. */
#pragma once

#include "schema/schema.h"

/* Whether the field holds texts or numbers, and not images or bytes. */
static inline bool ps_field_has_items(const struct ps_field *field)
{
    return field->form <= PS_FORM_TEXTS;
}

/* Whether each value is one text or one number. */
bool ps_field_has_one_item(const struct ps_field *field);

/* The items of one value that have not been taken yet. */
struct ps_items {
    const struct ps_field *field;
    struct ps_cursor cursor;
};

/* All bytes of a record's value, which for a field with one item are that item. */
struct ps_span ps_field_value(const struct ps_field *field, const uint8_t *column, size_t record);

struct ps_items ps_items_of(const struct ps_field *field, const uint8_t *column, size_t record);

/* Takes the next item that is not missing. Returns false after the last. */
bool ps_items_next(struct ps_items *items, struct ps_span *item);

bool ps_item_is_missing(const struct ps_field *field, struct ps_span item);

/* An item of a field of integers. */
int64_t ps_item_integer(const struct ps_field *field, struct ps_span item);

/* For a field of numbers: an integer that is the same for equal items, and sorts as they do. */
uint64_t ps_item_order(const struct ps_field *field, struct ps_span item);

/* Whether ps_item_text gives a text, a class's name or a time, and not a numeral. */
bool ps_field_spells_texts(const struct ps_field *field);

struct ps_item_text_room {
    char text[40];
};

/* The spelling of an item that is not missing. It points into the item, the field or `room`. A
 * float has the fewest digits that give the same number again. */
struct ps_span ps_item_text(const struct ps_field *field, struct ps_span item,
                            struct ps_item_text_room *room);

/* The data's field of that name, or NULL with an error that lists its fields. */
PS_MUST_CHECK const struct ps_field *ps_schema_require(const struct ps_schema *data,
                                                       const char *name, struct ps_error *err);

/* The distinct names in an option's values. A value that names no field is split at its commas. */
PS_MUST_CHECK int ps_schema_split_names(const struct ps_schema *data, const struct ps_texts *lists,
                                        struct ps_arena *arena, struct ps_texts *names,
                                        struct ps_error *err);
