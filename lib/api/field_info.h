/* Describes a schema's fields to callers of the public API, as struct ps_field_info. */
#pragma once

#include "schema/schema.h"

/* The most records that one call takes. */
enum { PS_CALL_RECORDS_MAX = 1 << 24 };

PS_MUST_CHECK int ps_field_info_fill(const struct ps_schema *schema, int field,
                                     struct ps_field_info *info, struct ps_error *err);

/* Returns the field's position. The error lists the fields that there are. */
PS_MUST_CHECK int ps_field_info_find(const struct ps_schema *schema, const char *name,
                                     struct ps_error *err);

PS_MUST_CHECK int ps_check_record_count(size_t record_count, struct ps_error *err);
