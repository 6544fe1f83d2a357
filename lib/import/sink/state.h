/* The state of the record sink, which type inference and the encoders share.
 *
 * The state lies below those modules, and sink/record_sink.h above them, so that no call goes in a
 * circle. A sink belongs to one thread; other threads get forks (parallel/sink_fork.h). */
#pragma once

#include "data/chunk_queue.h"
#include "image/image_file.h"
#include "import/parse/list_literal.h"
#include "import/parse/number.h"
#include "import/sink/token_rows.h"
#include "schema/time_format.h"

/* A key of a schema's import options. Its value names a field whose lists have no brackets. */
#define PS_ORIGIN_BARE_ITEMS "bare-items"

/* Another key, for the formats that read later data differently if it is --like their own. */
#define PS_ORIGIN_FORMAT "format"

/* A key of a schema's import options. Its value names a column that the import has left out, and
 * that no CSV header lists. */
#define PS_ORIGIN_LEFT_OUT "left-out"

/* What each fork of the sink has for itself, to encode one field. */
struct ps_field_scratch {
    struct ps_buffer value;
    union ps_scalar {
        int64_t i64;
        double f64;
    } number;                          /* the value, on a fast path */
    struct ps_dictionary label_tokens; /* a cache of the tokens that have been seen */
    struct ps_buffer label_classes;    /* the i32 class of each */
    uint64_t missing_count;            /* the mapping's, before the rows that are being encoded */
};

/* Which columns fill one field of the schema, and the encoder's state for that field. */
struct ps_field_mapping {
    struct ps_column **columns; /* NULL for a column that the input has not shown */
    size_t column_count;
    size_t size; /* as ps_field_size gives it */
    struct ps_field_scratch scratch;
    struct ps_dictionary classes;
    bool has_numeral_classes;
    size_t boolean_classes[2]; /* 1 + the indices of the classes named false and true, or 0 */
    bool has_bare_items;       /* lists of texts have no brackets, so NA is a list of one */
    bool canonicalises;        /* a text may differ from its canonical id */
    bool spells_times;         /* it is text, and it is known how a timestamp is to be written */
    struct ps_time_format time_format;
    uint64_t missing_count;
    enum {
        PS_FAST_PATH_NONE,
        PS_FAST_PATH_TEXT,
        PS_FAST_PATH_I64,
        PS_FAST_PATH_F64,
        PS_FAST_PATH_TIME
    } fast_path;
};

/* Where the current record is in the input, for error messages. */
struct ps_place {
    const char *name;
    const char *unit; /* "line" or "record", or NULL if the file is the record */
    uint64_t number;
    bool has_offset;
    uint64_t offset;
};

/* Where a fork of the sink keeps the records of its block. */
struct ps_sink_block {
    struct ps_token_rows rows;       /* not yet counted or encoded */
    struct ps_chunk_builder records; /* encoded */
};

/* Starts zeroed but for its first four members. A function that takes the sink, or a struct that
 * holds the sink, reports its failure in `err`. */
struct ps_sink {
    const struct ps_import *import;
    const struct ps_log *log;
    const struct ps_file *out;
    struct ps_error *err;
    struct ps_arena arena, record_arena; /* the second is freed after each record */

    /* Set by the readers. */
    struct ps_place place;
    const char *first_csv;          /* the name of the first CSV file */
    struct ps_texts header;         /* the columns of the first CSV file */
    const char *csv_with_blank_end; /* the last CSV file, if of one column and a blank end */
    bool has_semicolons;
    bool has_open_columns; /* a later record may bring new columns */
    bool sorts_columns;    /* the order of the columns means nothing */

    struct ps_column **columns, **filled; /* all, and those with a cell in the current record */
    size_t column_count, filled_count;
    struct ps_dictionary sources;      /* numbered as `columns` */
    struct ps_dictionary folded_names; /* numbered as `by_folded_name` */
    struct ps_column **by_folded_name; /* the first column of each case-folded name */
    size_t folded_count;
    struct ps_dictionary known_names; /* to --like, case-folded */

    /* The options, parsed. */
    struct ps_texts fields, drop, classes;
    /* Each item of --label and --target, and its parts between commas. A reader that interprets
     * --label itself empties `labels`. */
    struct ps_texts labels, targets;
    struct ps_settings time_formats;
    struct ps_dictionary missing, mapped_labels;
    struct ps_texts label_replacements; /* numbered as `mapped_labels` */
    size_t missing_text_count; /* how many of the first of `missing` also apply to text columns */
    bool has_given_missing;
    bool has_missing_counts;     /* one of `missing` is digits, such as 999 */
    uint32_t missing_sizes[256]; /* by last byte: a bit for each size in `missing`, modulo 32 */
    const char *item_separator;  /* or NULL */
    size_t resize_height, resize_width, resize_side;
    enum ps_import_mark decimal;

    bool is_inferring;                    /* this pass collects statistics, and writes nothing */
    bool may_assume, has_assumed_wrongly; /* see ps_column_stats_assume_plain */
    unsigned proven_marks;                /* the decimal marks that some column requires */
    struct ps_schema schema;
    struct ps_field_mapping *mappings; /* [schema.field_count] */
    struct ps_span *values;            /* [schema.field_count]: the encoded record */
    size_t mapped_column_count;
    bool has_reported_columns; /* those that --like lacks or cannot find */
    struct ps_chunk_queue *chunks;
    bool is_live; /* records may be slow to come, and a reader may be waiting for them */
    uint64_t record_count, skipped_count;
    bool is_out_of_memory; /* a function without a result has failed; ps_sink_finish reports that */

    struct ps_task_queue *tasks;
    size_t thread_count;
    struct ps_sink_block *block; /* NULL unless the sink is a fork */

    /* Scratch space. */
    struct ps_image image;
    struct ps_list_literal list;
    struct ps_buffer name, folded;
};

PS_MUST_CHECK int ps_sink_parse_options(struct ps_sink *sink);
void ps_sink_free(struct ps_sink *sink);

/* Frees only what a fork does not share with its parent. */
void ps_sink_free_private(struct ps_sink *sink);

/* The sink's own copy of a column of its parent, or of its own. NULL gives NULL. */
static inline struct ps_column *ps_sink_column(const struct ps_sink *sink,
                                               const struct ps_column *column)
{
    return column ? sink->columns[column->index] : NULL;
}

/* The schema that decides how a column is read, or NULL while its type is being inferred. */
static inline const struct ps_schema *ps_sink_like_for(const struct ps_sink *sink,
                                                       const struct ps_column *column)
{
    return sink->is_inferring && !column->is_known ? NULL : sink->import->like;
}

/* Returns `given`, or else the value of `key` that --like's data was imported with, or NULL. */
const char *ps_sink_option(const struct ps_sink *sink, const char *given, const char *key);

/* Stores an option in the schema, for a later --like. A NULL value is not stored. */
void ps_sink_store_option(struct ps_sink *sink, const char *key, const char *value);

/* Whether the schema has stored that value for a key which may have several. */
bool ps_sink_has_option(const struct ps_sink *sink, const char *key, const char *value);

/* Unless *kept is set already, sets it to a copy of the text, or to "" if memory runs out. */
void ps_sink_keep_first(struct ps_sink *sink, const char **kept, const char *text);

/* Likewise, with the quoted token behind the current place. */
void ps_sink_note_example(struct ps_sink *sink, const char **example, struct ps_span token);

/* Puts the current place in front of an error message, and returns -1. */
int ps_sink_locate(const struct ps_sink *sink, struct ps_error *err);

#define ps_sink_fail(sink, err, ...)                                                               \
    (ps_error_set(err, PS_ERROR_FAILED, __VA_ARGS__), ps_sink_locate(sink, err))

/* A fast filter that is true for every missing value. The token must not be empty. */
static inline bool ps_sink_may_be_missing(const struct ps_sink *sink, struct ps_span token)
{
    return sink->missing_sizes[token.data[token.size - 1]] >> (token.size % 32) & 1;
}

/* Whether a token is a missing value in a column of text, or of numbers. */
static inline bool ps_sink_is_missing(const struct ps_sink *sink, struct ps_span token,
                                      bool is_text)
{
    if (token.size == 0 || !ps_sink_may_be_missing(sink, token))
        return token.size == 0;
    int64_t number = ps_dictionary_find(&sink->missing, token);
    return number >= 0 && (!is_text || (size_t)number < sink->missing_text_count);
}

/* In a text field NA is a text, unless --missing lists it or the field is of an older shard. */
static inline bool ps_sink_has_missing_texts(const struct ps_sink *sink,
                                             const struct ps_field *field)
{
    return field->spelling == PS_SPELLING_UNSTATED || sink->has_given_missing;
}

static inline bool ps_sink_is_missing_text(const struct ps_sink *sink, const struct ps_field *field,
                                           struct ps_span token)
{
    return ps_sink_has_missing_texts(sink, field) ? ps_sink_is_missing(sink, token, true)
                                                  : token.size == 0;
}

/* Removes and returns the first item of a list of texts that has no brackets. */
static inline struct ps_span ps_sink_next_text(const struct ps_sink *sink, struct ps_span *list)
{
    return ps_string_next_item(list, sink->item_separator ? sink->item_separator : "|");
}

/* The name of the field's i-th input column. */
static inline const char *ps_field_source(const struct ps_field *field, size_t i)
{
    return field->sources.count > 0 ? field->sources.items[i] : field->name;
}
