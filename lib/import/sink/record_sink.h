/* Where the readers of all formats put their records: named columns, and a cell in each.
 *
 *     intake.c   columns, records, and the budget for bad ones
 *     survey.c   a first pass, which finds what each column holds
 *     typing.c   from that to a field's type
 *     plan.c     from those and the options to a schema
 *     like.c     or from --like
 *     classes.c  labels
 *     convert.c  the second pass: cells into the schema's values
 *
 * With --like there is no survey. */
#pragma once

#include "base/dictionary.h"
#include "data/shard_writer.h"
#include "image/image_file.h"
#include "import/parse/list_literal.h"
#include "import/parse/strings.h"

enum { PS_COLUMNS_MAX = 1 << 16, PS_NAME_SIZE_MAX = 1024 };

/* A setting of a schema's origin, which names a field. */
#define PS_ORIGIN_BARE_ITEMS "bare-items"

#define PS_BOTH_MARKS ((unsigned)PS_MARK_POINT | PS_MARK_COMMA)

/* What a column's cells have been. Each example says where it is, and is NULL before the first. */
struct ps_survey {
    /* Cells that are not missing, each in one count. */
    uint64_t number_count;  /* words that spell a number */
    uint64_t numeral_count; /* strings that do */
    uint64_t array_count;   /* numbers that have a type or a shape */
    uint64_t boolean_count, text_count, text_list_count;
    const char *text_example, *boolean_example, *array_example;

    /* Numbers, however they came. The sets are of decimal marks. */
    uint64_t fraction_count; /* of cells */
    unsigned excluded_marks, proven_marks, fraction_marks;
    const char *mark_example, *rounded_example;
    bool has_ids; /* as PS_NUMBER_ID */
    bool has_comma, has_blank_tokens;

    /* Arrays and lists. */
    enum ps_dtype dtype;
    struct ps_shape shape;
    bool has_varied_shapes, has_empty_lists;
    bool has_native_lists;  /* of the format's own, which no word or string spells */
    uint64_t literal_count; /* of the others, unless empty */

    /* Whether PS_SPELLING_RESPELLED holds for its cells as texts, and as lists of texts. */
    bool has_noncanonical, has_noncanonical_items;

    /* Strings. */
    bool has_strings, has_binary;
    uint64_t image_count;
    struct ps_shape image_shape;
    bool has_varied_images, has_png;

    struct ps_dictionary labels;
    const char *boolean_labels[2]; /* false and true, as first spelled */
};

struct ps_column {
    const char *source, *name; /* as the input calls it, and after --rename */
    enum ps_field_role role;
    bool is_dropped; /* by --drop */
    struct ps_cell cell;

    /* What a reader may say of it. */
    bool is_list, is_image;
    bool may_be_raw;        /* its strings may be the bytes of an array */
    bool is_optional;       /* only --fields brings it in */
    bool is_tentative;      /* it is left out if it is empty or, as a label, has one class */
    bool holds_row_numbers; /* so far; it is left out unless an option names it */
    bool is_second_label;   /* --classes is not about it */
    bool has_positions;     /* its numbers count the classes, even those named by numerals */
    size_t class_count;
    const char **class_names;

    enum ps_import_mark mark;
    struct ps_survey survey;
};

/* How one field of the schema is filled. */
struct ps_field_mapping {
    struct ps_column **columns; /* NULL for one that the input has not shown */
    size_t column_count;
    size_t size; /* as ps_field_size gives it */
    struct ps_buffer buffer;
    struct ps_dictionary classes;
    bool has_numeral_classes;
    size_t boolean_classes[2]; /* 1 + the classes named false and true, or 0 */
    bool has_bare_items; /* its lists of texts come without brackets, so NA is a list of one */
    bool canonicalises;  /* a text may differ from its canonical spelling */
    uint64_t missing_count;
    union {
        int64_t i64;
        double f64;
    } scalar;
    enum {
        PS_FAST_PATH_NONE,
        PS_FAST_PATH_TEXT,
        PS_FAST_PATH_I64,
        PS_FAST_PATH_F64
    } fast_path; /* for a word */
};

/* For messages. */
struct ps_place {
    const char *name;
    const char *unit; /* "line" or "record", or NULL if the file is the record */
    uint64_t number;
    bool has_offset;
    uint64_t offset;
};

/* Starts zeroed but for its first three members. */
struct ps_intake {
    const struct ps_import *import;
    const struct ps_log *log;
    const struct ps_file *out;
    struct ps_arena arena;

    /* From the readers. */
    struct ps_place place;
    struct ps_texts header;         /* the first table's columns */
    const char *csv_with_blank_end; /* the last table, if it has one column and ends so */
    bool has_semicolons;
    bool has_open_columns; /* a later record may bring more */
    bool sorts_columns;    /* their order means nothing */
    const char *label;     /* --label, unless the reader has settled that */

    struct ps_column **columns, **filled;
    size_t column_count, filled_count;
    struct ps_dictionary sources;      /* numbered as the columns */
    struct ps_dictionary folded_names; /* each leads to its first column */
    struct ps_column **by_folded_name;
    size_t folded_count;

    /* The options, read. */
    struct ps_texts fields, drop, classes;
    struct ps_dictionary missing, mapped_labels;
    size_t missing_text_count; /* the first so many spellings count among texts too */
    bool has_given_missing;
    const char *item_separator; /* or NULL */
    bool ends_missing[256];     /* by a spelling's last byte */
    struct ps_texts label_replacements;
    size_t resize_height, resize_width, resize_side;
    enum ps_import_mark decimal;

    bool is_surveying;
    unsigned proven_marks; /* in any column */
    struct ps_schema schema;
    struct ps_field_mapping *mappings;
    struct ps_span *values;
    size_t mapped_column_count;
    struct ps_shard_writer *writer;
    uint64_t record_count, skipped_count;
    struct ps_image image;
    struct ps_list_literal list;
    struct ps_buffer name, folded;
};

/* intake.c */

PS_MUST_CHECK int ps_intake_open(struct ps_intake *intake, struct ps_error *err);
/* Completes the shard if result is 0. Returns the outcome of both. */
PS_MUST_CHECK int ps_intake_finish(struct ps_intake *intake, int result, struct ps_error *err);
void ps_intake_free(struct ps_intake *intake);

/* The column that the input calls so, made at its first mention. */
PS_MUST_CHECK struct ps_column *ps_intake_column(struct ps_intake *intake, struct ps_span source,
                                                 struct ps_error *err);
/* By either of its names, in any case. NULL if there is none. */
struct ps_column *ps_intake_find(struct ps_intake *intake, const char *name);
/* Makes it the label, unless the options say otherwise. */
void ps_intake_suggest_label(const struct ps_intake *intake, struct ps_column *column);

/* For a record of only these columns, which all differ. */
void ps_intake_put_tokens(struct ps_intake *intake, struct ps_column *const *columns,
                          const struct ps_span *tokens, size_t count);

static inline void ps_intake_put(struct ps_intake *intake, struct ps_column *column,
                                 struct ps_cell cell)
{
    if (cell.kind == PS_CELL_ABSENT)
        return;
    if (column->cell.kind == PS_CELL_ABSENT)
        intake->filled[intake->filled_count++] = column;
    column->cell = cell;
}

/* Takes the cells that were put as one record. If `result` is -1, the record is bad for the cause
 * in err. A bad record fails the import, unless --skip-bad allows it. */
PS_MUST_CHECK int ps_intake_record(struct ps_intake *intake, int result, struct ps_error *err);

/* Like ps_intake_record, for so many records that are all bad. */
PS_MUST_CHECK int ps_intake_reject(struct ps_intake *intake, uint64_t count, struct ps_error *err);

/* Puts the place in front of the error. */
void ps_intake_locate(const struct ps_intake *intake, struct ps_error *err);

static inline bool ps_intake_is_missing(const struct ps_intake *intake, struct ps_span token,
                                        bool is_text)
{
    if (token.size == 0 || !intake->ends_missing[token.data[token.size - 1]])
        return token.size == 0;
    int64_t number = ps_dictionary_find(&intake->missing, token);
    return number >= 0 && (!is_text || (size_t)number < intake->missing_text_count);
}

/* Among texts, NA is a text unless --missing has it. */
static inline bool ps_intake_is_missing_text(const struct ps_intake *intake,
                                             const struct ps_field *field, struct ps_span token)
{
    if (field->spelling != PS_SPELLING_UNSTATED && !intake->has_given_missing)
        return token.size == 0;
    return ps_intake_is_missing(intake, token, true);
}

/* Cuts the first item off a list of texts that has no brackets. */
static inline struct ps_span ps_intake_next_text(const struct ps_intake *intake,
                                                 struct ps_span *list)
{
    return ps_string_next_item(list, intake->item_separator ? intake->item_separator : "|");
}

/* The name of one of the input's columns that the field was made of. */
static inline const char *ps_field_source(const struct ps_field *field, size_t i)
{
    return field->sources.count > 0 ? field->sources.items[i] : field->name;
}

/* An option's value, or else the one that --like's data was imported with, or NULL. */
const char *ps_intake_option(const struct ps_intake *intake, const char *given, const char *key);

/* Whether a name or a pattern with * ? and [], from an option, means the column. */
bool ps_column_matches(const struct ps_column *column, const char *pattern);
bool ps_column_is_among(const struct ps_column *column, const struct ps_texts *patterns);

/* survey.c */

PS_MUST_CHECK int ps_column_stats_update(struct ps_intake *intake, struct ps_error *err);
/* Notes which decimal marks a word can have, if it is a number. */
PS_MUST_CHECK int ps_column_stats_note_marks(struct ps_intake *intake, struct ps_column *column,
                                             struct ps_span token, struct ps_error *err);
bool ps_column_stats_is_empty(const struct ps_survey *survey);

/* typing.c */

/* Settles the column's decimal mark, if its words have needed one. */
PS_MUST_CHECK int ps_column_type_resolve_mark(const struct ps_intake *intake,
                                              struct ps_column *column, struct ps_error *err);
/* Gives the field the form, type and shape that hold all of the column. */
PS_MUST_CHECK int ps_column_type_infer(const struct ps_intake *intake, struct ps_column *column,
                                       struct ps_field *field, struct ps_error *err);
/* Likewise for a column whose type is given, so that its words need not be judged. */
void ps_column_type_shape(const struct ps_intake *intake, const struct ps_column *column,
                          struct ps_field *field);
/* For a field whose type is settled. Only a type that the user has named may round. */
enum ps_field_spelling ps_column_type_spelling(const struct ps_column *column,
                                               const struct ps_field *field, bool is_named);

/* plan.c */

/* Ends the error with the columns' names. */
void ps_columns_append_names(const struct ps_intake *intake, struct ps_error *err);
PS_MUST_CHECK int ps_schema_from_stats(struct ps_intake *intake, struct ps_error *err);

/* like.c */

PS_MUST_CHECK int ps_reference_check_options(const struct ps_intake *intake, struct ps_error *err);
/* Makes the schema at the first record, and binds the columns that are new since the last call. */
PS_MUST_CHECK int ps_reference_map_columns(struct ps_intake *intake, struct ps_error *err);
PS_MUST_CHECK int ps_reference_check_axes(const struct ps_field *field,
                                          const struct ps_column *column,
                                          const struct ps_cell *cell, struct ps_error *err);
/* Whether there is --like, and a first record has shown that no field needs the column. */
bool ps_reference_omits(const struct ps_intake *intake, const struct ps_column *column);
/* Whether a label or a target of --like has a column. */
bool ps_reference_finds_label(struct ps_intake *intake);
/* Fails if a field has found no column. */
PS_MUST_CHECK int ps_reference_check_mapped(const struct ps_intake *intake, struct ps_error *err);

/* classes.c */

PS_MUST_CHECK int ps_labels_parse_map(struct ps_intake *intake, struct ps_error *err);
PS_MUST_CHECK int ps_labels_collect(struct ps_intake *intake, struct ps_column *column,
                                    struct ps_error *err);
PS_MUST_CHECK int ps_labels_define_classes(struct ps_intake *intake, const struct ps_column *column,
                                           struct ps_field *field, struct ps_error *err);
PS_MUST_CHECK int ps_labels_encode(struct ps_intake *intake, const struct ps_field *field,
                                   struct ps_field_mapping *mapping, struct ps_error *err);

/* convert.c */

void ps_encode_prepare(struct ps_intake *intake);

/* Fills intake->values. */
PS_MUST_CHECK int ps_encode_record(struct ps_intake *intake, struct ps_error *err);
