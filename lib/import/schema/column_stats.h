/* Statistics of a column's values, which the first pass collects for type inference.
 *
 * The whole input is scanned, and not a sample, because one late value can turn a column of
 * integers into floats or text. Only the distinct labels take memory that grows. */
#pragma once

#include "base/dictionary.h"
#include "import/import.h"

struct ps_column;
struct ps_sink;

#define PS_BOTH_MARKS ((unsigned)PS_MARK_POINT | PS_MARK_COMMA)

/* An example is the first such value with its place in the input, for error messages, or NULL. */
struct ps_column_stats {
    /* Each cell that is not missing adds to one of these counts. */
    uint64_t number_count;  /* tokens that parse as a number */
    uint64_t numeral_count; /* strings that parse as a number */
    uint64_t array_count;   /* numbers that have a dtype or a shape */
    uint64_t boolean_count, text_count, text_list_count;
    const char *text_example, *boolean_example, *array_example;

    /* Numbers of any origin. The sets of decimal marks hold those that some value rules out, that
     * some value requires, and under which some value has a fraction. */
    uint64_t fraction_count; /* of cells */
    unsigned excluded_marks, proven_marks, fraction_marks;
    const char *mark_example, *rounded_example;
    bool has_ids; /* as PS_NUMBER_ID */
    bool has_comma, has_blank_tokens;

    /* Arrays and lists. */
    enum ps_dtype dtype;
    struct ps_shape shape;
    bool has_varied_shapes, has_empty_lists;
    bool has_native_lists;  /* in the format's own list type */
    uint64_t literal_count; /* of non-empty lists that a token or a string spells out */

    /* Whether some cell differs from its canonical id, as one text and as a list of texts. */
    bool has_noncanonical, has_noncanonical_items;

    /* Strings. */
    bool has_strings, has_binary;
    uint64_t image_count;
    struct ps_shape image_shape;
    bool has_varied_images, has_png;

    struct ps_dictionary labels;
    const char *boolean_labels[2]; /* false and true, as first spelled */
};

/* Adds the sink's current record to the statistics of its columns. */
PS_MUST_CHECK int ps_column_stats_update(struct ps_sink *sink);

/* If the token is a number, counts it, notes which decimal marks it allows, and returns true. */
bool ps_column_stats_add_number(struct ps_sink *sink, struct ps_column *column,
                                struct ps_span token);
