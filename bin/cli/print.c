/* Standard output: text for people, and JSON Lines for programs. */
#include "cli.h"

#include "base/text.h"

#include <stdarg.h>

enum { CLASS_NAMES_SHOWN = 20, LINE_SIZE_MAX = 16384 };

void cli_print(const char *format, ...)
{
    char line[LINE_SIZE_MAX], clean[LINE_SIZE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    bool ends_line = ps_text_ends_with(format, "\n");
    if (ends_line)
        line[strlen(line) - 1] = '\0';
    ps_text_sanitize(clean, sizeof clean, ps_text_span(line));
    printf(ends_line ? "%s\n" : "%s", clean);
}

void cli_print_schema(const struct ps_schema *schema)
{
    for (size_t f = 0; f < schema->field_count; f++) {
        const struct ps_field *field = &schema->fields[f];
        if (field->role == PS_FIELD_LABEL)
            cli_print("field      %s: %zu classes", field->name, field->class_count);
        else
            cli_print("field      %s: %s%s", field->name, ps_field_type(field).text,
                      field->role == PS_FIELD_TARGET ? ", a target" : "");
        size_t name_count = field->class_names ? field->class_count : 0;
        for (size_t k = 0; k < PS_MIN(name_count, CLASS_NAMES_SHOWN); k++)
            cli_print("%s%s", k ? ", " : ": ", field->class_names[k]);
        puts(name_count > CLASS_NAMES_SHOWN ? ", ..." : "");
    }
}

int cli_flush(struct cli *cli)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return ps_fail_errno(&cli->err, "cannot write standard output");
    return 0;
}

int cli_write_json(struct cli *cli, FILE *out, json_t *value)
{
    struct ps_buffer line = {0};
    ps_json_put_line(&line, value);
    int result = ps_buffer_check(&line, &cli->err);
    if (result == 0)
        fwrite(line.data, 1, line.size, out);
    ps_buffer_free(&line);
    return result;
}

int cli_print_json(struct cli *cli, json_t *value)
{
    if (cli_write_json(cli, stdout, value) < 0)
        return -1;
    return ferror(stdout) ? cli_flush(cli) : 0;
}
