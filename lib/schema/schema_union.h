/* Schema evolution: which types can be read as which, and the one schema that covers shards with
 * added, removed or reordered fields. data/field_conversion.h converts the values.
 *
 * Schemas are plain values that point into arenas. */
#pragma once

#include "schema/schema.h"

/* Whether data without the field can be read as if each value were missing. */
bool ps_field_can_be_missing(const struct ps_field *field);

/* Whether the types differ, and the stored values lose nothing as the wanted type: a narrower
 * number, an integer as a float or as a canonical text, and one value or a vector as a list. */
bool ps_field_is_converted(const struct ps_field *stored, const struct ps_field *wanted);

/* As ps_field_check_compatible, after any such conversion. */
PS_MUST_CHECK int ps_field_check_readable(const struct ps_field *stored,
                                          const struct ps_field *wanted, struct ps_error *err);

/* Copies a schema's fields and options, so that they can be changed and added to. */
PS_MUST_CHECK int ps_schema_copy(struct ps_schema *copy, struct ps_arena *arena,
                                 const struct ps_schema *schema, struct ps_error *err);

/* Appends a field of `other`, with the import options that are about that field. The schema starts
 * zeroed or as a copy. */
PS_MUST_CHECK int ps_schema_add_field(struct ps_schema *schema, struct ps_arena *arena,
                                      const struct ps_schema *other, const struct ps_field *field,
                                      struct ps_error *err);

/* Widens a schema, which starts zeroed, to cover the records of `other` too, and points into that.
 * Fields go by name, and new ones come last. It fails, naming the field, if no type can hold the
 * values of both. */
PS_MUST_CHECK int ps_schema_merge(struct ps_schema *schema, struct ps_arena *arena,
                                  const struct ps_schema *other, struct ps_error *err);

/* Whether the field is an input of one i64, whose values may have been whole only by chance. */
bool ps_field_can_gain_fractions(const struct ps_field *field);

/* Makes such a field f64. Each whole value keeps its key. */
void ps_field_allow_fractions(struct ps_field *field);

/* Copies a model's schema, and allows fractions in each field that has a usage, and floats in the
 * data. The model that it gives is the same function of whole values. */
PS_MUST_CHECK int ps_schema_follow_fractions(struct ps_schema *copy, struct ps_arena *arena,
                                             const struct ps_schema *schema,
                                             const struct ps_schema *data, struct ps_error *err);

/* Whether a model reads the field as an integer. */
bool ps_field_reads_as_integer(const struct ps_field *field);

/* Fails, naming the field, unless each wanted field can be read from the stored one of its name, or
 * else can be missing. */
PS_MUST_CHECK int ps_schema_check_readable(const struct ps_schema *stored,
                                           const struct ps_schema *wanted, struct ps_error *err);

/* Fails if there are wanted inputs and none is stored. That is other data, and not data with some
 * columns missing. */
PS_MUST_CHECK int ps_schema_check_some_input(const struct ps_schema *stored,
                                             const struct ps_schema *wanted, struct ps_error *err);

/* As ps_schema_find, but quick if the field is at `guess`. */
int ps_schema_find_near(const struct ps_schema *schema, const char *name, size_t guess);
