#include "eval/predictions.h"

#include "base/text.h"
#include "eval/decimal.h"
#include "executor/metrics_update.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

enum { DIGITS_SIZE = 40 };

struct writer {
    struct ps_buffer *out;
    const struct ps_prediction_format *format;
    bool is_json;
    const char *prefix; /* the output's name, if there are several */
    struct ps_buffer heading;
    const struct ps_field *labels[PS_OUTPUTS_MAX]; /* of the outputs that classify */
};

const struct ps_field *ps_predictions_find_id(const struct ps_schema *data, const char *name,
                                              struct ps_error *err)
{
    int position = ps_schema_find(data, name);
    if (position < 0) {
        ps_error_set(err, PS_ERROR_FAILED, "--id: the data has no field `%s`", name);
        for (size_t i = 0; i < data->field_count; i++)
            ps_error_append(err, "%s`%s`", i ? ", " : "; it has ", data->fields[i].name);
        return NULL;
    }
    const struct ps_field *field = &data->fields[position];
    if (field->form == PS_FORM_TEXT ||
        (field->form == PS_FORM_ARRAY && ps_shape_count(&field->shape) == 1))
        return field;
    ps_error_set(err, PS_ERROR_FAILED, "--id: `%s` is %s, and an id is a text or one number", name,
                 ps_field_type(field).text);
    return NULL;
}

/* Most texts are a byte or two, for which this beats the calls of strlen and memcpy. */
static inline void put(struct ps_buffer *out, const char *text)
{
    for (; *text; text++)
        ps_put_bytes_fast(out, text, 1);
}

static void put_float(const struct writer *w, double number)
{
    if (isfinite(number) || !w->is_json)
        ps_put_decimal_number(w->out, number);
    else
        put(w->out, "null");
}

static bool is_among(uint8_t byte, const char *bytes)
{
    return byte != '\0' && strchr(bytes, byte) != NULL;
}

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. But
 * numbers, handles, phone numbers and base64 start like that too. Those can call nothing, and must
 * stay as they are for a join by id. */
static bool is_formula(struct ps_span text)
{
    if (text.size == 0 || !is_among(*text.data, "=+-@\t\r"))
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum(text.data[i]) && !is_among(text.data[i], " _.-+/=@"))
            return true;
    return *text.data == '=';
}

static void put_csv_text(struct ps_buffer *out, struct ps_span text)
{
    bool needs_guard = is_formula(text), needs_quotes = needs_guard;
    for (size_t i = 0; i < text.size; i++)
        needs_quotes |= text.data[i] <= ';' && strchr(i ? ",;\"\r\n" : ",;\"\r\n ", text.data[i]);
    put(out, needs_quotes ? "\"" : "");
    if (needs_guard)
        put(out, "'");
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"')
            put(out, "\"");
        ps_put_bytes_fast(out, &text.data[i], 1);
    }
    put(out, needs_quotes ? "\"" : "");
}

static void put_json_text(struct ps_buffer *out, struct ps_span text)
{
    put(out, "\"");
    for (struct ps_cursor cursor = {.rest = text}; cursor.rest.size > 0;) {
        uint32_t code = 0;
        size_t size = ps_text_code_point(cursor.rest, &code);
        const uint8_t *character = ps_get_bytes(&cursor, PS_MAX(size, 1)).data;
        char escape[DIGITS_SIZE];
        if (size == 0 || code < ' ') {
            snprintf(escape, sizeof escape, "\\u%04x", size ? code : 0xfffd);
            put(out, escape);
        } else {
            put(out, code == '"' || code == '\\' ? "\\" : "");
            ps_put_bytes_fast(out, character, size);
        }
    }
    put(out, "\"");
}

static void put_text(const struct writer *w, struct ps_span text)
{
    (w->is_json ? put_json_text : put_csv_text)(w->out, text);
}

/* The next cell of a row. An output's name is a word, so it needs no escape. */
static void begin_cell(const struct writer *w, const char *key)
{
    put(w->out, w->is_json ? ", \"" : ",");
    if (!w->is_json)
        return;
    put(w->out, w->prefix ? w->prefix : "");
    put(w->out, w->prefix ? "." : "");
    put(w->out, key);
    put(w->out, "\": ");
}

static void put_id(const struct writer *w, const uint8_t *ids, size_t row)
{
    const struct ps_field *field = w->format->id;
    if (field->form == PS_FORM_TEXT) {
        put_text(w, ((const struct ps_span *)ids)[row]);
        return;
    }
    char digits[DIGITS_SIZE];
    double number = ps_dtype_read(field->dtype, ids, row);
    if (field->class_names && number < (double)field->class_count) {
        put_text(w, ps_text_span(field->class_names[(size_t)number]));
        return;
    }
    if (field->dtype == PS_I64 && ((const int64_t *)ids)[row] >= 0) {
        ps_put_decimal_count(w->out, (uint64_t)((const int64_t *)ids)[row]);
        return;
    }
    /* The fewest digits that give the same number again. */
    for (int precision = field->dtype == PS_F32 ? 6 : 15; precision <= 17; precision++) {
        double parsed = NAN;
        snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (ps_text_to_double(digits, &parsed) &&
            (field->dtype == PS_F32 ? (float)parsed : parsed) == number)
            break;
    }
    if (field->dtype == PS_I64)
        snprintf(digits, sizeof digits, "%jd", (intmax_t)((const int64_t *)ids)[row]);
    const char *missing = w->is_json ? "null" : "";
    put(w->out, isfinite(number) ? digits : missing);
}

static bool predicts_one_class(const struct ps_output_spec *spec)
{
    return spec->kind == PS_OUTPUT_CLASSES || (spec->kind == PS_OUTPUT_BINARY && spec->count == 1);
}

static enum ps_row_scores scores_of(const struct writer *w, const struct ps_output_spec *spec)
{
    enum ps_row_scores wanted = w->format->request->scores;
    bool has_probabilities = spec->kind == PS_OUTPUT_CLASSES || spec->kind == PS_OUTPUT_BINARY;
    bool is_possible = wanted == PS_ROW_NO_SCORES ? predicts_one_class(spec) : has_probabilities;
    return is_possible ? wanted : PS_ROW_OUTPUTS;
}

static size_t score_count(const struct writer *w, const struct ps_output_spec *spec)
{
    enum ps_row_scores scores = scores_of(w, spec);
    if (scores == PS_ROW_NO_SCORES)
        return 0;
    return scores == PS_ROW_OUTPUTS ? spec->count : ps_metric_spec_class_count(spec);
}

/* Imported weights know no class names, and the data may. */
static const struct ps_field *find_label(const struct ps_prediction_format *format,
                                         const struct ps_output_spec *spec)
{
    const struct ps_field *label = &format->model->schema.fields[spec->label_field];
    int position = label->class_names ? -1 : ps_schema_find(format->data, label->name);
    return position < 0 ? label : &format->data->fields[position];
}

/* NULL for a class that goes by its number. */
static const char *class_name(const struct writer *w, const struct ps_output_spec *spec,
                              size_t class)
{
    const struct ps_field *label = w->labels[spec - w->format->model->outputs];
    return label->class_names && class < label->class_count ? label->class_names[class] : NULL;
}

static void put_class_name(const struct writer *w, const struct ps_output_spec *spec, size_t class)
{
    const char *name = class_name(w, spec, class), *quote = w->is_json ? "\"" : "";
    if (name) {
        put_text(w, ps_text_span(name));
        return;
    }
    put(w->out, quote);
    ps_put_decimal_count(w->out, class);
    put(w->out, quote);
}

static double probability_of(const struct ps_prediction *prediction, size_t class)
{
    if (prediction->kind == PS_OUTPUT_BINARY && prediction->count == 1)
        return 1 / (1 + exp(class ? -(double)prediction->outputs[0] : prediction->outputs[0]));
    return ps_prediction_probability(prediction, class);
}

static void put_output(const struct writer *w, const struct ps_output_spec *spec,
                       const float *outputs)
{
    struct ps_prediction prediction = {spec->kind, spec->count, outputs};
    ps_prediction_find_argmax(&prediction);
    ps_prediction_normalise(&prediction);
    if (predicts_one_class(spec)) {
        size_t class = (size_t)ps_prediction_value(&prediction, 0);
        begin_cell(w, "class");
        ps_put_decimal_count(w->out, class);
        begin_cell(w, "name");
        put_class_name(w, spec, class);
        begin_cell(w, "probability");
        put_float(w, probability_of(&prediction, class));
    }
    size_t count = score_count(w, spec);
    bool are_outputs = scores_of(w, spec) == PS_ROW_OUTPUTS;
    if (count == 0)
        return;
    begin_cell(w, are_outputs ? "outputs" : "probabilities");
    put(w->out, w->is_json ? "[" : "");
    for (size_t k = 0; k < count; k++) {
        put(w->out, k ? "," : "");
        put_float(w, are_outputs ? outputs[k] : probability_of(&prediction, k));
    }
    put(w->out, w->is_json ? "]" : "");
}

static void put_heading(struct writer *w, const char *prefix, const char *word, const char *suffix)
{
    const char *const parts[] = {prefix, prefix ? "." : NULL, word, suffix ? "_" : NULL, suffix};
    w->heading.size = 0;
    for (size_t i = 0; i < PS_COUNT_OF(parts); i++)
        put(&w->heading, parts[i] ? parts[i] : "");
    put(w->out, ",");
    put_csv_text(w->out, ps_buffer_span(&w->heading));
}

static void put_header(struct writer *w)
{
    static const char *const class_columns[] = {"class", "name", "probability"};
    const struct ps_model *model = w->format->model;
    put(w->out, w->format->id ? "record,id" : "record");
    for (size_t n = 0; n < model->output_count; n++) {
        const struct ps_output_spec *o = &model->outputs[n];
        const char *prefix = model->output_count > 1 ? o->name : NULL;
        for (size_t i = 0; predicts_one_class(o) && i < PS_COUNT_OF(class_columns); i++)
            put_heading(w, prefix, class_columns[i], NULL);
        for (size_t k = 0; k < score_count(w, o); k++) {
            char digits[DIGITS_SIZE];
            snprintf(digits, sizeof digits, "%zu", k);
            if (scores_of(w, o) == PS_ROW_OUTPUTS) {
                put_heading(w, NULL, o->name, digits);
                continue;
            }
            const char *name = class_name(w, o, k);
            put_heading(w, prefix, "probability", name ? name : digits);
        }
    }
    put(w->out, "\n");
    w->out->failed |= w->heading.failed;
    ps_buffer_free(&w->heading);
}

void ps_predictions_put(struct ps_buffer *rows, const struct ps_prediction_format *format,
                        uint64_t first, size_t count, float *const *outputs, const uint8_t *ids)
{
    const struct ps_model *model = format->model;
    struct writer w = {rows, format, format->request->is_json};
    for (size_t i = 0; i < model->output_count; i++)
        if (ps_output_is_classifier(&model->outputs[i]))
            w.labels[i] = find_label(format, &model->outputs[i]);
    if (first == 0 && !w.is_json)
        put_header(&w);
    for (size_t row = 0; row < count; row++) {
        put(rows, w.is_json ? "{\"record\": " : "");
        ps_put_decimal_count(rows, first + row);
        w.prefix = NULL;
        if (format->id) {
            begin_cell(&w, "id");
            put_id(&w, ids, row);
        }
        for (size_t i = 0; i < model->output_count; i++) {
            w.prefix = model->output_count > 1 ? model->outputs[i].name : NULL;
            put_output(&w, &model->outputs[i], outputs[i] + row * model->outputs[i].count);
        }
        put(rows, w.is_json ? "}\n" : "\n");
    }
}
