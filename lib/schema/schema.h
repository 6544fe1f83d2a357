/* The schema of a data set, which lists the fields of a record, and batches of records by column.
 * Shards and checkpoints store a schema, so that new data can be checked against what a model was
 * trained on. A schema is a plain struct that points into an arena. */
#pragma once

#include "base/option.h"
#include "schema/timestamp.h"
#include "tensor/shape.h"

/* The end of each schema error that --like would prevent. */
#define PS_LIKE_REMEDY "; import with --like"

#define PS_RECORD_SIZE_MAX ((size_t)64 << 20)
enum { PS_FIELDS_MAX = 4096, PS_CLASSES_MAX = 1 << 24 };

/* The numbers are stored in files. */
enum ps_field_role {
    PS_FIELD_FEATURE,
    PS_FIELD_LABEL,  /* an i32 scalar below class_count */
    PS_FIELD_TARGET, /* the label of a regression: an array of f32 */
};

/* A missing value is NaN, PS_MISSING_I64, or empty. Other types have none. */
enum ps_field_form {
    PS_FORM_ARRAY, /* of the field's type and shape; the other forms vary in size */
    PS_FORM_LIST,  /* any number of the field's type */
    PS_FORM_TEXT,  /* UTF-8, without an end mark */
    PS_FORM_TEXTS, /* any number of texts, each as ps_get_span reads it */
    PS_FORM_BYTES,
    PS_FORM_JPEG, /* upright, grey or of three channels, and known to decode */
    PS_FORM_COUNT,
};

/* How the importer has normalised a field's texts. A model's field keeps the rule of its training
 * data, which decides its keys. The numbers are stored in files, and a higher one subsumes a lower
 * one. */
enum ps_field_spelling {
    PS_SPELLING_UNSTATED,  /* as before shard format 3: a text as written, but NA as missing */
    PS_SPELLING_VERBATIM,  /* a text as written, NA too */
    PS_SPELLING_CANONICAL, /* a text as base/canonical_id.h spells it; an f64 holds no rounded
                              integer */
    PS_SPELLING_RESPELLED, /* canonical, and for some cell that differs from unstated */
    PS_SPELLING_COUNT,
};

struct ps_field {
    const char *name;
    enum ps_field_role role;
    enum ps_dtype dtype;
    struct ps_shape shape;
    size_t class_count;
    const char **class_names; /* class_count of them, or NULL if the classes are just numbers */
    enum ps_field_form form;
    struct ps_texts sources; /* the input columns that were joined or renamed into it, if any */
    enum ps_field_spelling spelling;
    enum ps_time_kind time;  /* unless NONE, one i64 or a list, as schema/timestamp.h has them */
    const char *time_format; /* of its raw values, as in schema/time_format.h, or NULL */
    const struct ps_field_usage *usage; /* of a job's field, or NULL; see schema/field_usage.h */
};

static inline bool ps_field_is_canonical(const struct ps_field *field)
{
    return field->spelling >= PS_SPELLING_CANONICAL;
}

struct ps_schema {
    struct ps_field *fields;
    size_t field_count;
    struct ps_settings import_options; /* how it was imported, so that --like can do the same */
};

struct ps_type_text {
    char text[16 + sizeof(struct ps_shape_text)];
};

/* Records by column: columns[f] is [count, shape of field f], or NULL if the data lacks it. For
 * a field that varies in size it is [count] of struct ps_span. */
struct ps_batch {
    size_t count;
    const uint8_t *const *columns;
    const uint64_t *random_keys; /* [count]: each record's random stream, for training only */
    const struct ps_key_column *key_columns; /* if hashed already; see data/key_columns.h */
};

/* A value that varies in size counts as the four bytes that say its size. */
size_t ps_field_size(const struct ps_field *field);
size_t ps_schema_record_size(const struct ps_schema *schema);

/* The name of its dtype, or else "date" or "timestamp". */
const char *ps_field_element_name(const struct ps_field *field);

/* Such as "u8 [32, 32, 3]", "i64", "i64 []" for a list, "date" or "text". */
struct ps_type_text ps_field_type(const struct ps_field *field);

/* The field's index, or -1. */
int ps_schema_find(const struct ps_schema *schema, const char *name);

/* Finds a field that the user has named, in any letter case if only one matches so. A failure is a
 * usage error that lists the fields. */
PS_MUST_CHECK int ps_schema_find_given(const struct ps_schema *schema, const char *name,
                                       size_t *position, struct ps_error *err);

/* Fails, naming the first difference, unless a field of the data can be used as the wanted field:
 * it has the same type and shape, no extra classes, the same class names if both have names, and
 * texts that give the wanted keys. */
PS_MUST_CHECK int ps_field_check_compatible(const struct ps_field *found,
                                            const struct ps_field *wanted, struct ps_error *err);

/* Widens a field to cover the values of another of the same type, which may have seen more unnamed
 * classes. All that name the classes must give the same names, and no other may have more classes.
 */
PS_MUST_CHECK int ps_field_merge(struct ps_field *ours, const struct ps_field *theirs,
                                 struct ps_error *err);

/* Writes the newest encoding. The reader also takes that of shard format 1, which has no import
 * options, forms or sources. */
void ps_schema_put(struct ps_buffer *buffer, const struct ps_schema *schema);
void ps_schema_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_schema *schema);
