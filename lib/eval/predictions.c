#include "eval/predictions.h"

#include "executor/metrics_update.h"
#include "schema/field_item.h"

#include <math.h>

/* Parquet has a column for each class or estimate up to this many, and else one list. */
enum { PARQUET_COLUMNS_MAX = 1024 };

enum content { CLASS, CLASS_NAME, CLASS_PROBABILITY, OUTPUT, PROBABILITY };

struct ps_prediction_column {
    const char *name;
    enum content content;
    size_t output;
    size_t position;              /* of the output's number, or the probability's class */
    size_t list_count;            /* 0 unless the column has all of those, as a list */
    const struct ps_field *label; /* for the names of classes */
};

struct builder {
    struct ps_prediction_format *format;
    struct ps_arena *arena;
    const struct ps_eval_request *request;
    const struct ps_schema *data;
    struct ps_error *err;
};

static bool predicts_one_class(const struct ps_output_spec *spec)
{
    return spec->kind == PS_OUTPUT_CLASSES || (spec->kind == PS_OUTPUT_BINARY && spec->count == 1);
}

static bool has_two_classes(const struct ps_output_spec *spec)
{
    return ps_output_is_classifier(spec) && ps_output_is_two_class(spec->kind, spec->count);
}

/* Imported weights know no class names, and the data may. */
static const struct ps_field *find_label(const struct builder *b, const struct ps_output_spec *spec)
{
    const struct ps_field *label = &b->format->model->schema.fields[spec->label_field];
    int position = label->class_names ? -1 : ps_schema_find(b->data, label->name);
    return position < 0 ? label : &b->data->fields[position];
}

static struct ps_span class_name(const struct ps_field *label, size_t class,
                                 struct ps_item_text_room *room)
{
    const struct ps_field classes = {
        .dtype = PS_I64, .class_count = label->class_count, .class_names = label->class_names};
    int64_t number = (int64_t) class;
    return ps_item_text(&classes, (struct ps_span){(const uint8_t *)&number, sizeof number}, room);
}

/* The name of a column, behind its output's if the model has several. */
static const char *column_name(const struct builder *b, size_t output, const char *word,
                               struct ps_span suffix)
{
    const struct ps_model *model = b->format->model;
    bool has_prefix = model->output_count > 1;
    return ps_arena_print(b->arena, b->err, "%s%s%s%.*s",
                          has_prefix ? model->outputs[output].name : "", has_prefix ? "." : "",
                          word, (int)suffix.size, suffix.size ? (const char *)suffix.data : "");
}

static int add_column(const struct builder *b, struct ps_prediction_column column)
{
    if (!column.name)
        return -1;
    return PS_ARENA_APPEND(b->arena, b->format->columns, b->format->column_count, column, b->err);
}

static int add_predicted_class(const struct builder *b, size_t output)
{
    static const char *const names[] = {
        [CLASS] = "class", [CLASS_NAME] = "name", [CLASS_PROBABILITY] = "probability"};
    const struct ps_field *label = find_label(b, &b->format->model->outputs[output]);
    for (enum content content = CLASS; content <= CLASS_PROBABILITY; content++) {
        const char *name = column_name(b, output, names[content], (struct ps_span){0});
        if (add_column(b, (struct ps_prediction_column){name, content, output, .label = label}) < 0)
            return -1;
    }
    return 0;
}

static int add_probability(const struct builder *b, size_t output, size_t class)
{
    struct ps_item_text_room room;
    const struct ps_field *label = find_label(b, &b->format->model->outputs[output]);
    const char *name = column_name(b, output, "probability_", class_name(label, class, &room));
    return add_column(b, (struct ps_prediction_column){name, PROBABILITY, output, class});
}

static bool is_list(const struct builder *b, const struct ps_output_spec *spec)
{
    if (b->request->format != PS_ROWS_PARQUET)
        return b->request->format == PS_ROWS_JSON;
    return spec->count > (spec->kind == PS_OUTPUT_PLAIN ? 1 : PARQUET_COLUMNS_MAX);
}

/* All raw outputs, or all probabilities. */
static int add_scores(const struct builder *b, size_t output, enum content content)
{
    const struct ps_output_spec *spec = &b->format->model->outputs[output];
    size_t count = content == OUTPUT ? spec->count : ps_metric_spec_class_count(spec);
    struct ps_prediction_column column = {.content = content, .output = output};
    if (is_list(b, spec)) {
        const char *word = content == OUTPUT ? "outputs" : "probabilities";
        column.name = column_name(b, output, word, (struct ps_span){0});
        column.list_count = count;
        return add_column(b, column);
    }
    for (; column.position < count; column.position++) {
        if (content == OUTPUT)
            column.name = ps_arena_print(b->arena, b->err, "%s_%zu", spec->name, column.position);
        if (content == OUTPUT ? add_column(b, column) < 0
                              : add_probability(b, output, column.position) < 0)
            return -1;
    }
    return 0;
}

static int add_output(const struct builder *b, size_t output)
{
    const struct ps_output_spec *spec = &b->format->model->outputs[output];
    enum ps_row_scores scores = b->request->scores;
    if (scores == PS_ROW_POSITIVE && has_two_classes(spec))
        return add_probability(b, output, 1);
    if (predicts_one_class(spec) && add_predicted_class(b, output) < 0)
        return -1;
    if (scores == PS_ROW_NO_SCORES && predicts_one_class(spec))
        return 0;
    bool wants_probabilities = scores == PS_ROW_PROBABILITIES || scores == PS_ROW_POSITIVE;
    return add_scores(b, output,
                      wants_probabilities && ps_output_is_classifier(spec) ? PROBABILITY : OUTPUT);
}

static int choose_output(const struct builder *b, const char *name, bool *is_chosen)
{
    const struct ps_model *model = b->format->model;
    for (size_t i = 0; i < model->output_count; i++) {
        if (strcmp(model->outputs[i].name, name) == 0) {
            is_chosen[i] = true;
            return 0;
        }
    }
    ps_error_set(b->err, PS_ERROR_USAGE, "--outputs: the model has no output `%s`", name);
    for (size_t i = 0; i < model->output_count; i++)
        ps_error_append(b->err, "%s`%s`", i ? ", " : "; it has ", model->outputs[i].name);
    return -1;
}

/* By default the positive classes come last, so that every other column has the place that it has
 * with --scores outputs. */
static int add_outputs(const struct builder *b)
{
    const struct ps_model *model = b->format->model;
    struct ps_texts names;
    if (ps_schema_split_names(&(struct ps_schema){0}, &b->request->outputs, b->arena, &names,
                              b->err) < 0)
        return -1;
    bool is_chosen[PS_OUTPUTS_MAX];
    memset(is_chosen, names.count == 0, sizeof is_chosen);
    for (size_t i = 0; i < names.count; i++)
        if (choose_output(b, names.items[i], is_chosen) < 0)
            return -1;
    for (size_t i = 0; i < model->output_count; i++)
        if (is_chosen[i] && add_output(b, i) < 0)
            return -1;
    for (size_t i = 0; b->request->scores == PS_ROW_AUTO && i < model->output_count; i++)
        if (is_chosen[i] && has_two_classes(&model->outputs[i]) && add_probability(b, i, 1) < 0)
            return -1;
    return 0;
}

static int find_ids(const struct builder *b)
{
    struct ps_schema *ids = &b->format->ids;
    struct ps_texts names;
    if (ps_schema_split_names(b->data, &b->request->ids, b->arena, &names, b->err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        const struct ps_field *field = ps_schema_require(b->data, names.items[i], b->err);
        if (!field)
            return ps_fail_prefix(b->err, "--id");
        if (!ps_field_has_one_item(field))
            return ps_fail(b->err, "--id: `%s` is %s, and an id is a text or one number",
                           field->name, ps_field_type(field).text);
        if (PS_ARENA_APPEND(b->arena, ids->fields, ids->field_count, *field, b->err) < 0)
            return -1;
    }
    return 0;
}

static const char *id_name(const struct builder *b, const struct ps_field *id)
{
    const struct ps_prediction_format *format = b->format;
    if (format->ids.field_count == 1)
        return "id";
    bool is_taken = strcmp(id->name, "record") == 0;
    for (size_t i = 0; i < format->column_count; i++)
        is_taken |= strcmp(id->name, format->columns[i].name) == 0;
    return is_taken ? ps_arena_print(b->arena, b->err, "id.%s", id->name) : id->name;
}

static enum ps_parquet_type type_of(const struct ps_prediction_column *column)
{
    static const enum ps_parquet_type types[] = {[CLASS] = PS_PARQUET_INT64,
                                                 [CLASS_NAME] = PS_PARQUET_STRING,
                                                 [CLASS_PROBABILITY] = PS_PARQUET_DOUBLE,
                                                 [OUTPUT] = PS_PARQUET_FLOAT,
                                                 [PROBABILITY] = PS_PARQUET_DOUBLE};
    return column->list_count > 0 ? PS_PARQUET_FLOAT_LIST : types[column->content];
}

int ps_prediction_format_open(struct ps_prediction_format *format, struct ps_arena *arena,
                              const struct ps_eval_request *request, const struct ps_model *model,
                              const struct ps_schema *data, struct ps_error *err)
{
    *format = (struct ps_prediction_format){model, .rows.format = request->format};
    const struct builder b = {format, arena, request, data, err};
    if (find_ids(&b) < 0 || add_outputs(&b) < 0 ||
        ps_row_schema_add(&format->rows, arena, "record", PS_PARQUET_INT64, err) < 0)
        return -1;
    for (size_t i = 0; i < format->ids.field_count; i++) {
        const struct ps_field *id = &format->ids.fields[i];
        const char *name = id_name(&b, id);
        if (!name || ps_row_schema_add(&format->rows, arena, name, ps_row_item_type(id), err) < 0)
            return -1;
    }
    for (size_t i = 0; i < format->column_count; i++) {
        const struct ps_prediction_column *column = &format->columns[i];
        if (ps_row_schema_add(&format->rows, arena, column->name, type_of(column), err) < 0)
            return -1;
    }
    return 0;
}

static double probability_of(const struct ps_prediction *prediction, size_t class)
{
    if (prediction->kind == PS_OUTPUT_BINARY && prediction->count == 1)
        return 1 / (1 + exp(class ? -(double)prediction->outputs[0] : prediction->outputs[0]));
    return ps_prediction_probability(prediction, class);
}

static double score_of(const struct ps_prediction *prediction, enum content content,
                       size_t position)
{
    return content == OUTPUT ? prediction->outputs[position] : probability_of(prediction, position);
}

static void put_column(struct ps_row_encoder *encoder, const struct ps_prediction_column *column,
                       const struct ps_prediction *prediction)
{
    if (column->list_count > 0) {
        ps_row_begin_list(encoder);
        for (size_t k = 0; k < column->list_count; k++)
            ps_row_put_number(encoder, score_of(prediction, column->content, k));
        ps_row_end_list(encoder);
        return;
    }
    if (column->content >= OUTPUT) {
        ps_row_put_number(encoder, score_of(prediction, column->content, column->position));
        return;
    }
    struct ps_item_text_room room;
    size_t class = (size_t)ps_prediction_value(prediction, 0);
    if (column->content == CLASS)
        ps_row_put_count(encoder, class);
    else if (column->content == CLASS_NAME)
        ps_row_put_text(encoder, class_name(column->label, class, &room));
    else
        ps_row_put_number(encoder, probability_of(prediction, class));
}

void ps_predictions_put(struct ps_buffer *rows, const struct ps_prediction_format *format,
                        uint64_t first, size_t count, float *const *outputs,
                        const uint8_t *const *ids)
{
    struct ps_row_encoder encoder = {&format->rows, rows};
    if (first == 0)
        ps_row_put_header(&encoder);
    for (size_t row = 0; row < count; row++) {
        ps_row_put_count(&encoder, first + row);
        for (size_t i = 0; i < format->ids.field_count; i++) {
            const struct ps_field *id = &format->ids.fields[i];
            ps_row_put_item(&encoder, id, ps_field_value(id, ids[i], row));
        }
        struct ps_prediction prediction = {0};
        for (size_t i = 0; i < format->column_count; i++) {
            const struct ps_prediction_column *column = &format->columns[i];
            if (i == 0 || column->output != column[-1].output) {
                const struct ps_output_spec *spec = &format->model->outputs[column->output];
                prediction = (struct ps_prediction){spec->kind, spec->count,
                                                    outputs[column->output] + row * spec->count};
                ps_prediction_find_argmax(&prediction);
                ps_prediction_normalise(&prediction);
            }
            put_column(&encoder, column, &prediction);
        }
    }
}
