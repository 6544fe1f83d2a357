#include "predictions.h"

#include "base/text.h"
#include "cli.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static double probability_of(const float *logits, size_t count, size_t best)
{
    double total = 0;
    for (size_t k = 0; k < count; k++)
        total += exp((double)logits[k] - logits[best]);
    return 1 / total;
}

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. */
static void print_cell(const char *text)
{
    bool is_formula = *text && strchr("=+-@\t\r", *text) && !ps_text_to_real(text, &(double){0});
    bool needs_quotes = is_formula || strpbrk(text, ",;\"\r\n") || *text == ' ';
    printf("%s%s", needs_quotes ? "\"" : "", is_formula ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    printf("%s", needs_quotes ? "\"" : "");
}

static void print_json_text(const char *text)
{
    json_t *value = ps_json_text(text);
    json_dumpf(value, stdout, JSON_ENCODE_ANY);
    json_decref(value);
}

static void print_number(double number, bool is_json)
{
    if (isfinite(number) || !is_json)
        printf("%.9g", number);
    else
        printf("null");
}

static void print_row(const struct ps_predictions *p, size_t row, bool is_json)
{
    const float *logits = p->outputs + row * p->class_count;
    struct ps_guess guess = {PS_OUTLET_CLASSES, p->class_count, logits};
    ps_guess_choose(&guess);
    size_t best = guess.best;
    char number[24];
    snprintf(number, sizeof number, "%zu", best);
    const char *name = p->label->class_names && best < p->label->class_count
                           ? p->label->class_names[best]
                           : number;
    printf(is_json ? "{\"record\": %ju, \"class\": %zu, \"name\": " : "%ju,%zu,",
           (uintmax_t)(p->first + row), best);
    (is_json ? print_json_text : print_cell)(name);
    printf(is_json ? ", \"probability\": " : ",");
    print_number(probability_of(logits, p->class_count, best), is_json);
    printf(is_json ? ", \"outputs\": [" : ",");
    for (size_t k = 0; k < p->class_count; k++) {
        printf("%s", k ? "," : "");
        print_number(logits[k], is_json);
    }
    printf(is_json ? "]}\n" : "\n");
}

int cli_print_predictions(void *context, const struct ps_predictions *p, struct ps_error *err)
{
    struct cli *cli = context;
    cli_clear_progress(cli);
    if (p->first == 0 && !cli->options.json) {
        printf("record,class,name,probability");
        for (size_t k = 0; k < p->class_count; k++)
            printf(",%s_%zu", p->output_name, k);
        printf("\n");
    }
    for (size_t row = 0; row < p->count; row++)
        print_row(p, row, cli->options.json);
    return fflush(stdout) != 0 || ferror(stdout)
               ? ps_fail_errno(err, "cannot write standard output")
               : 0;
}
