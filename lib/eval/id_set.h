/* The distinct values of one field, from a data set or a text file, in the order of their first
 * appearance. It takes memory for each distinct value only, and belongs to one thread. */
#pragma once

#include "base/dictionary.h"
#include "data/dataset.h"
#include "os/file.h"

struct ps_id_set {
    struct ps_field source;       /* as the model has it */
    struct ps_field field;        /* of one id: a text, an i64 or a float */
    struct ps_dictionary ids;     /* items of `field` */
    struct ps_dictionary misfits; /* lines that spell no value of the field's type */
    struct ps_buffer unquoted;
};

/* Borrows what the field points to. The field must have items; see schema/field_item.h. */
void ps_id_set_open(struct ps_id_set *set, const struct ps_field *field);
void ps_id_set_close(struct ps_id_set *set);

/* Adds each item of the data's field of that name, but for missing ones. */
PS_MUST_CHECK int ps_id_set_add_data(struct ps_id_set *set, struct ps_dataset *data,
                                     struct ps_error *err);

/* Adds a value for each line that is not blank, read as one CSV cell. The file may be a pipe. It is
 * UTF-8, unless a byte-order mark says otherwise. */
PS_MUST_CHECK int ps_id_set_add_lines(struct ps_id_set *set, const struct ps_file *file,
                                      struct ps_error *err);
