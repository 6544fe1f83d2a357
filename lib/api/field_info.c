#include "api/field_info.h"

#include "api/argument_check.h"

#define SAME(public, stored) _Static_assert((int)(public) == (int)(stored), #public)
SAME(PS_USE_INPUT, PS_FIELD_FEATURE);
SAME(PS_USE_LABEL, PS_FIELD_LABEL);
SAME(PS_USE_TARGET, PS_FIELD_TARGET);
SAME(PS_HOLDS_ARRAY, PS_FORM_ARRAY);
SAME(PS_HOLDS_LIST, PS_FORM_LIST);
SAME(PS_HOLDS_TEXT, PS_FORM_TEXT);
SAME(PS_HOLDS_TEXTS, PS_FORM_TEXTS);
SAME(PS_HOLDS_BYTES, PS_FORM_BYTES);
SAME(PS_HOLDS_JPEG, PS_FORM_JPEG);
SAME(PS_HOLDS_JPEG + 1, PS_FORM_COUNT);
SAME(PS_TYPE_U8, PS_U8);
SAME(PS_TYPE_I8, PS_I8);
SAME(PS_TYPE_I16, PS_I16);
SAME(PS_TYPE_I32, PS_I32);
SAME(PS_TYPE_F32, PS_F32);
SAME(PS_TYPE_F64, PS_F64);
SAME(PS_TYPE_I64, PS_I64);
SAME(PS_TYPE_I64 + 1, PS_DTYPE_COUNT);

int ps_field_info_fill(const struct ps_schema *schema, int field, struct ps_field_info *info,
                       struct ps_error *err)
{
    if (ps_check_index("field", field, schema->field_count, err) < 0)
        return -1;
    const struct ps_field *f = &schema->fields[field];
    *info = (struct ps_field_info){.name = f->name,
                                   .use = (int)f->role,
                                   .holds = (int)f->form,
                                   .type = (int)f->dtype,
                                   .rank = f->shape.rank,
                                   .shape = f->shape.sizes,
                                   .class_count = f->class_count,
                                   .class_names = f->class_names};
    return 0;
}

int ps_field_info_find(const struct ps_schema *schema, const char *name, struct ps_error *err)
{
    int position = ps_schema_find(schema, name);
    if (position >= 0)
        return position;
    ps_error_set(err, PS_ERROR_USAGE, "there is no field `%s`", name);
    for (size_t i = 0; i < schema->field_count; i++)
        ps_error_append(err, "%s`%s`", i ? ", " : "; there are ", schema->fields[i].name);
    return -1;
}

int ps_check_record_count(size_t record_count, struct ps_error *err)
{
    if (record_count > PS_CALL_RECORDS_MAX)
        return ps_fail_usage(err, "%zu records at once are over the limit of %d", record_count,
                             PS_CALL_RECORDS_MAX);
    return 0;
}
