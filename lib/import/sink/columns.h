/* The input's columns, looked up by name, with the options that apply to each.
 *
 * A column is created at its first mention, since JSON and tf.Example may bring a new one in any
 * record. Columns live in the sink's arena and never move. */
#pragma once

#include "import/schema/column_stats.h"
#include "import/sink/cell.h"

enum { PS_COLUMNS_MAX = 1 << 16, PS_NAME_SIZE_MAX = 1024 };

struct ps_column {
    const char *source, *name; /* as the input calls the column, and after --rename */
    size_t index;              /* in the sink's `columns` */
    enum ps_field_role role;
    bool is_dropped;     /* by --drop */
    bool is_mapped;      /* to a field of --like */
    bool is_known;       /* to --like, whose import has kept it or left it out */
    struct ps_cell cell; /* in the current record */

    /* Hints that a reader may set. */
    bool is_list, is_image;
    bool may_be_raw;         /* a string may be the raw bytes of an array */
    bool is_optional;        /* imported only if --fields names the column */
    bool is_tentative;       /* omitted if empty or, as a label, of one class */
    bool holds_row_numbers;  /* so far; omitted unless an option names the column */
    bool is_second_label;    /* --classes does not apply */
    bool has_class_indices;  /* a number is a class's index, even if the class names are numerals */
    bool is_in_first_sample; /* of a WebDataset */
    bool is_assumed_plain;   /* by ps_column_stats_assume_plain */
    const char *time_format; /* as --time would give it, unless --time or --type says otherwise */
    size_t class_count;
    const char **class_names;

    enum ps_import_mark mark; /* the decimal mark, once known */
    struct ps_column_stats stats;
};

/* Tells which columns will be known. It comes before the first column is made. */
PS_MUST_CHECK int ps_columns_list_known(struct ps_sink *sink, const struct ps_schema *like);

/* Returns the column that the input calls `source`, and creates the column if it is new. */
PS_MUST_CHECK struct ps_column *ps_columns_get(struct ps_sink *sink, struct ps_span source);

/* Finds a column by its original or its new name, in any case. Returns NULL if there is none. */
struct ps_column *ps_columns_find(struct ps_sink *sink, const char *name);

/* Appends a column to an array in the sink's arena. */
PS_MUST_CHECK int ps_columns_push(struct ps_sink *sink, struct ps_column ***array, size_t *count,
                                  struct ps_column *column);

/* Ends an error message with the names of the columns, and returns -1. */
int ps_columns_append_names(const struct ps_sink *sink);

/* Makes the column the label, unless the options say otherwise. */
void ps_column_suggest_label(const struct ps_sink *sink, struct ps_column *column);

/* Whether a name, or a glob pattern with * ? and [], matches either name of the column. */
bool ps_column_matches(const struct ps_column *column, const char *pattern);
bool ps_column_matches_any(const struct ps_column *column, const struct ps_texts *patterns);
