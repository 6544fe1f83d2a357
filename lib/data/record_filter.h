/* The condition of `ps-shard cat --where`, which ps-shard(1) describes: filter_parser.c reads it,
 * filter_literals.c fits its values to the fields, and record_filter.c applies it to chunks.
 *
 * As in SQL, a comparison with a missing value is neither true nor false. A filter points into an
 * arena, and any number of threads may apply it at once. */
#pragma once

#include "data/record_router.h"

/* A text, or else a number. A long double holds every i64 and every double exactly. */
struct ps_filter_value {
    long double number;
    struct ps_span text;
};

/* How a record's value may compare with the other for a test to hold. */
enum { PS_FILTER_LESS = 1, PS_FILTER_EQUAL = 2, PS_FILTER_GREATER = 4 };

enum ps_filter_op {
    PS_FILTER_COMPARE,        /* `field` with values[0], by `orders` */
    PS_FILTER_COMPARE_FIELDS, /* `field` with `other_field`, by `orders` */
    PS_FILTER_IN,             /* `field`, or any of its items, is among the sorted `values` */
    PS_FILTER_IS_MISSING,
    PS_FILTER_NOT,
    PS_FILTER_AND,
    PS_FILTER_OR,
};

struct ps_filter_step {
    enum ps_filter_op op;
    unsigned orders;
    size_t field, other_field;
    struct ps_filter_value *values;
    size_t value_count;
    bool parses_times; /* the field is text, and is ordered against a time */
};

/* The steps are in postfix order. */
struct ps_record_filter {
    const struct ps_schema *schema;
    struct ps_filter_step *steps;
    size_t step_count;
};

/* The schema is borrowed. A failure is a usage error. */
PS_MUST_CHECK int ps_record_filter_parse(struct ps_record_filter *filter, struct ps_arena *arena,
                                         const struct ps_schema *schema, const char *text,
                                         struct ps_error *err);

/* A ps_route_function whose rule is a filter. The records that pass go to output 0. */
PS_MUST_CHECK int ps_record_filter_route(const void *filter, struct ps_chunk_view *view,
                                         uint8_t *routes, struct ps_buffer *scratch,
                                         struct ps_error *err);

/* A value as the user wrote it. */
struct ps_filter_literal {
    const char *text;
    bool is_quoted;
};

/* Gives a step of PS_FILTER_COMPARE or PS_FILTER_IN its values. A test of a label becomes
 * PS_FILTER_IN, of the classes that pass it. */
PS_MUST_CHECK int ps_filter_step_set_values(struct ps_filter_step *step, struct ps_arena *arena,
                                            const struct ps_field *field,
                                            const struct ps_filter_literal *literals, size_t count,
                                            struct ps_error *err);

/* Orders two ps_filter_value of one kind, as qsort asks. Texts go byte by byte. */
int ps_filter_values_compare(const void *a, const void *b);

/* For PS_FILTER_COMPARE or PS_FILTER_IN, and a value that is not missing. */
bool ps_filter_step_passes(const struct ps_filter_step *step, const struct ps_filter_value *value);

/* Whether it tells less from greater, and not just equal from unequal. */
static inline bool ps_filter_step_is_ordering(const struct ps_filter_step *step)
{
    return !(step->orders & PS_FILTER_LESS) != !(step->orders & PS_FILTER_GREATER);
}

static inline unsigned ps_filter_order(int comparison)
{
    return 1U << (1 + (comparison > 0) - (comparison < 0));
}
