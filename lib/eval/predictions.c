#include "eval/predictions.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>

enum { NUMERAL_SIZE = 40 };

struct writer {
    struct ps_buffer *out;
    const struct ps_prediction_form *form;
    bool is_json;
    const char *prefix; /* the output's name, if there are several */
    struct ps_buffer heading;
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

static void put(struct ps_buffer *out, const char *text)
{
    ps_put_bytes(out, text, strlen(text));
}

static void put_count(struct ps_buffer *out, uint64_t count)
{
    char numeral[NUMERAL_SIZE];
    snprintf(numeral, sizeof numeral, "%ju", (uintmax_t)count);
    put(out, numeral);
}

/* Nine digits tell any two floats apart. */
static void put_real(const struct writer *w, double number)
{
    char numeral[NUMERAL_SIZE];
    snprintf(numeral, sizeof numeral, "%.9g", number);
    put(w->out, isfinite(number) || !w->is_json ? numeral : "null");
}

static bool is_among(uint8_t byte, const char *bytes)
{
    return byte != '\0' && strchr(bytes, byte) != NULL;
}

static bool is_of_an_id(uint8_t byte)
{
    bool is_letter = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
    return is_letter || is_among(byte, "0123456789 _.-+/=@");
}

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. But
 * numbers, handles, phone numbers and base64 start like that too. Those can call nothing, and must
 * stay as they are for a join by id. */
static bool is_formula(struct ps_span text)
{
    if (text.size == 0 || !is_among(*text.data, "=+-@\t\r"))
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (!is_of_an_id(text.data[i]))
            return true;
    return *text.data == '=';
}

static void put_cell(struct ps_buffer *out, struct ps_span text)
{
    bool needs_guard = is_formula(text), needs_quotes = needs_guard;
    for (size_t i = 0; i < text.size; i++)
        needs_quotes |= strchr(i ? ",;\"\r\n" : ",;\"\r\n ", text.data[i]) != NULL;
    put(out, needs_guard ? "\"'" : needs_quotes ? "\"" : "");
    for (size_t i = 0; i < text.size; i++)
        ps_put_short(out, text.data[i] == '"' ? (const void *)"\"\"" : &text.data[i],
                     1 + (text.data[i] == '"'));
    put(out, needs_quotes ? "\"" : "");
}

static void put_string(struct ps_buffer *out, struct ps_span text)
{
    put(out, "\"");
    for (struct ps_cursor cursor = {.rest = text}; cursor.rest.size > 0;) {
        uint32_t code = 0;
        size_t size = ps_text_character(cursor.rest, &code);
        const uint8_t *character = ps_get_bytes(&cursor, PS_MAX(size, 1)).data;
        char escape[NUMERAL_SIZE];
        if (size == 0 || code < ' ') {
            snprintf(escape, sizeof escape, "\\u%04x", size ? code : 0xfffd);
            put(out, escape);
        } else {
            put(out, code == '"' || code == '\\' ? "\\" : "");
            ps_put_short(out, character, size);
        }
    }
    put(out, "\"");
}

static void put_text(const struct writer *w, struct ps_span text)
{
    (w->is_json ? put_string : put_cell)(w->out, text);
}

/* The next cell of a row. An output's name is a word, so it needs no escape. */
static void begin(const struct writer *w, const char *key)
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
    const struct ps_field *field = w->form->id;
    if (field->form == PS_FORM_TEXT) {
        put_text(w, ((const struct ps_span *)ids)[row]);
        return;
    }
    char numeral[NUMERAL_SIZE];
    double number = ps_dtype_read(field->dtype, ids, row);
    if (field->class_names && number < (double)field->class_count) {
        put_text(w, ps_text_span(field->class_names[(size_t)number]));
        return;
    }
    /* The fewest digits that give the same number again. */
    for (int digits = field->dtype == PS_F32 ? 6 : 15; digits <= 17; digits++) {
        double again = NAN;
        snprintf(numeral, sizeof numeral, "%.*g", digits, number);
        if (ps_text_to_real(numeral, &again) &&
            (field->dtype == PS_F32 ? (float)again : again) == number)
            break;
    }
    if (field->dtype == PS_I64)
        snprintf(numeral, sizeof numeral, "%jd", (intmax_t)((const int64_t *)ids)[row]);
    put(w->out, isfinite(number) ? numeral : w->is_json ? "null" : "");
}

static bool picks_one(const struct ps_output_spec *outlet)
{
    return outlet->kind == PS_OUTLET_CLASSES ||
           (outlet->kind == PS_OUTLET_BINARY && outlet->count == 1);
}

static enum ps_row_scores scores_of(const struct writer *w, const struct ps_output_spec *outlet)
{
    enum ps_row_scores wanted = w->form->brief->scores;
    bool has_probabilities = outlet->kind == PS_OUTLET_CLASSES || outlet->kind == PS_OUTLET_BINARY;
    return (wanted == PS_ROW_NO_SCORES ? picks_one(outlet) : has_probabilities) ? wanted
                                                                                : PS_ROW_OUTPUTS;
}

static size_t score_count(const struct writer *w, const struct ps_output_spec *outlet)
{
    enum ps_row_scores scores = scores_of(w, outlet);
    return scores == PS_ROW_PROBABILITIES ? ps_metric_spec_class_count(outlet)
           : scores == PS_ROW_OUTPUTS     ? outlet->count
                                          : 0;
}

/* Imported weights know no class names, and the data may. */
static const char *name_of(const struct writer *w, const struct ps_output_spec *outlet,
                           size_t class, char *numeral)
{
    const struct ps_field *label = &w->form->model->schema.fields[outlet->label_field];
    int position = label->class_names ? -1 : ps_schema_find(w->form->data, label->name);
    if (position >= 0)
        label = &w->form->data->fields[position];
    if (label->class_names && class < label->class_count)
        return label->class_names[class];
    snprintf(numeral, NUMERAL_SIZE, "%zu", class);
    return numeral;
}

static double probability_of(const struct ps_guess *guess, size_t class)
{
    if (guess->kind == PS_OUTLET_BINARY && guess->count == 1)
        return 1 / (1 + exp(class ? -(double)guess->outputs[0] : guess->outputs[0]));
    return ps_guess_probability(guess, class);
}

static void put_outlet(const struct writer *w, const struct ps_output_spec *outlet,
                       const float *outputs)
{
    struct ps_guess guess = {outlet->kind, outlet->count, outputs};
    ps_guess_choose(&guess);
    ps_guess_normalise(&guess);
    if (picks_one(outlet)) {
        char numeral[NUMERAL_SIZE];
        size_t class = (size_t)ps_guess_prediction(&guess, 0);
        begin(w, "class");
        put_count(w->out, class);
        begin(w, "name");
        put_text(w, ps_text_span(name_of(w, outlet, class, numeral)));
        begin(w, "probability");
        put_real(w, probability_of(&guess, class));
    }
    size_t count = score_count(w, outlet);
    bool are_outputs = scores_of(w, outlet) == PS_ROW_OUTPUTS;
    if (count == 0)
        return;
    begin(w, are_outputs ? "outputs" : "probabilities");
    for (size_t k = 0; k < count; k++) {
        put(w->out, k ? "," : w->is_json ? "[" : "");
        put_real(w, are_outputs ? outputs[k] : probability_of(&guess, k));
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
    put_cell(w->out, ps_buffer_span(&w->heading));
}

static void put_header(struct writer *w)
{
    static const char *const of_choice[] = {"class", "name", "probability"};
    const struct ps_model *model = w->form->model;
    put(w->out, w->form->id ? "record,id" : "record");
    for (const struct ps_output_spec *o = model->outlets; o < model->outlets + model->outlet_count;
         o++) {
        const char *prefix = model->outlet_count > 1 ? o->name : NULL;
        for (size_t i = 0; picks_one(o) && i < PS_COUNT_OF(of_choice); i++)
            put_heading(w, prefix, of_choice[i], NULL);
        for (size_t k = 0; k < score_count(w, o); k++) {
            char numeral[NUMERAL_SIZE];
            snprintf(numeral, sizeof numeral, "%zu", k);
            if (scores_of(w, o) == PS_ROW_OUTPUTS)
                put_heading(w, NULL, o->name, numeral);
            else
                put_heading(w, prefix, "probability", name_of(w, o, k, numeral));
        }
    }
    put(w->out, "\n");
    w->out->failed |= w->heading.failed;
    ps_buffer_free(&w->heading);
}

void ps_predictions_put(struct ps_buffer *rows, const struct ps_prediction_form *form,
                        uint64_t first, size_t count, float *const *outputs, const uint8_t *ids)
{
    const struct ps_model *model = form->model;
    struct writer w = {rows, form, form->brief->is_json};
    if (first == 0 && !w.is_json)
        put_header(&w);
    for (size_t row = 0; row < count; row++) {
        put(rows, w.is_json ? "{\"record\": " : "");
        put_count(rows, first + row);
        w.prefix = NULL;
        if (form->id) {
            begin(&w, "id");
            put_id(&w, ids, row);
        }
        for (size_t i = 0; i < model->outlet_count; i++) {
            w.prefix = model->outlet_count > 1 ? model->outlets[i].name : NULL;
            put_outlet(&w, &model->outlets[i], outputs[i] + row * model->outlets[i].count);
        }
        put(rows, w.is_json ? "}\n" : "\n");
    }
}
