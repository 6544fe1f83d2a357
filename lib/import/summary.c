#include "import/summary.h"

enum { FIELDS_SHOWN = 100, CLASSES_SHOWN = 20, NAME_WIDTH_MAX = 32 };

static void describe(struct ps_error *text, const struct ps_field *field,
                     const struct ps_field_mapping *mapping)
{
    if (field->role == PS_FIELD_LABEL)
        ps_error_append(text, "label of %zu classes", field->class_count);
    else
        ps_error_append(text, "%s%s", field->role == PS_FIELD_TARGET ? "target, " : "",
                        ps_field_type(field).text);
    for (size_t k = 0; field->class_names && k < PS_MIN(field->class_count, CLASSES_SHOWN + 1);
         k++) {
        const char *name = k < CLASSES_SHOWN ? field->class_names[k] : "...";
        ps_error_append(text, "%s%.60s", k ? ", " : ": ", name);
    }
    if (field->sources.count > 1)
        ps_error_append(text, ", from %s to %s", field->sources.items[0],
                        field->sources.items[field->sources.count - 1]);
    if (mapping->missing_count > 0)
        ps_error_append(text, ", %ju missing", (uintmax_t)mapping->missing_count);
}

void ps_import_print_summary(const struct ps_source *source, const struct ps_ignored *ignored,
                             size_t hidden_count, const struct ps_data_split *split)
{
    const struct ps_sink *sink = &source->sink;
    const struct ps_log *log = sink->log;
    const struct ps_schema *schema = &sink->schema;
    size_t shown = PS_MIN(schema->field_count, FIELDS_SHOWN), width = 0;
    bool has_label = false;
    for (size_t f = 0; f < schema->field_count; f++) {
        width = PS_MAX(width, strnlen(schema->fields[f].name, NAME_WIDTH_MAX));
        has_label |= schema->fields[f].role != PS_FIELD_FEATURE;
    }
    ps_log_printf(log, PS_LOG_NOTE, "%ju records of %s", (uintmax_t)sink->record_count,
                  ps_formats[source->format].name);
    for (size_t f = 0; f < shown; f++) {
        struct ps_error text = {0}; /* serves as a string builder */
        describe(&text, &schema->fields[f], &sink->mappings[f]);
        ps_log_printf(log, PS_LOG_NOTE, "  %-*s  %s", (int)width, schema->fields[f].name,
                      text.text);
    }
    if (shown < schema->field_count)
        ps_log_printf(log, PS_LOG_NOTE, "  and %zu more, which `ps-shard info` lists",
                      schema->field_count - shown);
    if (!has_label)
        ps_log_printf(log, PS_LOG_NOTE,
                      "there is no label, so the shard is for prediction only; --label or --target "
                      "names one");
    if (ignored->example)
        ps_log_printf(log, PS_LOG_NOTE, "other files ignored: %zu, such as %s",
                      ignored->count + hidden_count, ignored->example);
    else if (hidden_count > 0)
        ps_log_printf(log, PS_LOG_NOTE, "other files ignored: %zu", hidden_count);
    if (split->excluded_count > 0)
        ps_log_printf(log, PS_LOG_NOTE, "files of other splits left out: %zu, such as %s",
                      split->excluded_count, split->excluded_example);
    if (sink->skipped_count > 0)
        ps_log_printf(log, PS_LOG_WARNING, "bad records skipped: %ju",
                      (uintmax_t)sink->skipped_count);
}
