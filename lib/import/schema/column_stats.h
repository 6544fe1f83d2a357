/* Statistics of a column's values, which the first pass collects for type inference.
 *
 * The whole input is scanned, and not a sample, because one late value can turn a column of
 * integers into floats or text. Only the distinct labels take memory that grows. */
#pragma once

#include "base/dictionary.h"
#include "import/import.h"

struct ps_column;
struct ps_sink;
struct ps_token_rows;

#define PS_BOTH_MARKS ((unsigned)PS_MARK_POINT | PS_MARK_COMMA)

struct ps_column_counts {
    /* Each cell that is not missing adds to one of these. */
    uint64_t numbers;  /* tokens that parse as a number */
    uint64_t numerals; /* strings that parse as a number */
    uint64_t arrays;   /* numbers that have a dtype or a shape */
    uint64_t booleans, texts, text_lists;
    uint64_t times, time_lists; /* ISO 8601 texts, and a format's own */

    uint64_t fractions; /* cells with a fraction, of any origin */
    uint64_t literals;  /* non-empty lists that a token or a string spells out */
    uint64_t images;
};

/* A column whose texts lead by more than this is plainly text, and is no longer parsed. */
enum { PS_PLAIN_TEXT_LEAD = 256 };

static inline int64_t ps_column_text_lead(const struct ps_column_counts *counts)
{
    return (int64_t)(counts->texts - counts->numbers - counts->arrays - counts->literals);
}

struct ps_column_stats {
    struct ps_column_counts counts;
    struct ps_dictionary labels;
    struct ps_dictionary label_tokens; /* a cache of the tokens that `labels` covers */

    /* The rest are findings, which change only a few times however long the input is. An example
     * is the first such value with its place in the input, for error messages, or NULL. */
    const char *text_example, *boolean_example, *array_example;

    /* Numbers of any origin. The sets of decimal marks hold those that some value rules out, that
     * some value requires, and under which some value has a fraction. */
    unsigned excluded_marks, proven_marks, fraction_marks;
    const char *mark_example, *rounded_example;
    bool has_ids; /* as PS_NUMBER_ID */
    bool has_comma, has_blank_tokens;

    /* Arrays and lists. */
    enum ps_dtype dtype;
    struct ps_shape shape;
    bool has_varied_shapes, has_empty_lists;
    bool has_native_lists; /* in the format's own list type */

    /* Whether some cell differs from its canonical id, as one text and as a list of texts. */
    bool has_noncanonical, has_noncanonical_items;

    /* Dates and timestamps. */
    enum ps_time_kind time;
    const char *time_example;
    bool has_native_times;

    /* Strings. */
    bool has_strings, has_binary;
    struct ps_shape image_shape;
    bool has_varied_images, has_lossless;

    const char *boolean_labels[2]; /* false and true, as first spelled */
};

/* Adds the sink's current record to the statistics of its columns. */
PS_MUST_CHECK int ps_column_stats_update(struct ps_sink *sink);

/* The same for rows, a column at a time. After a failure the statistics are useless. */
PS_MUST_CHECK int ps_column_stats_update_rows(struct ps_sink *sink,
                                              const struct ps_token_rows *rows);

/* If the token is a number, counts it, notes which decimal marks it allows, and returns true. */
bool ps_column_stats_add_number(struct ps_sink *sink, struct ps_column *column,
                                struct ps_span token);
