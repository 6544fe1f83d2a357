#include "convert/onnx/import/model_text.h"

#include "model/model.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 100, PIECE_SIZE_MAX = 1024, VARIABLES_MAX = 4000 };

struct writer {
    struct ps_onnx_program *program;
    struct ps_buffer text;
    size_t line_start;
    bool line_has_layer;
    size_t reads_left[VARIABLES_MAX]; /* a variable is free when it has none */
};

struct ps_onnx_numeral ps_onnx_format_number(double number)
{
    struct ps_onnx_numeral out;
    for (int digits = 6; digits <= 9; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, (double)(float)number);
        if (strtof(out.text, NULL) == (float)number)
            break;
    }
    return out;
}

void ps_onnx_count_uses(struct ps_onnx_program *program)
{
    program->output->use_count = 1;
    for (struct ps_onnx_step *step = program->last; step; step = step->previous) {
        if (!step->use_count)
            continue;
        if (step->left)
            step->left->use_count++;
        if (step->right)
            step->right->use_count++;
        step->next = program->first;
        program->first = step;
    }
    struct ps_onnx_step *step = program->output;
    while (step->keeps_width && step->use_count == 1)
        step = step->left ? step->left : step->right;
    if (step->weights[0] && step->width == program->output_count && step->use_count == 1)
        program->head = step;
}

void ps_onnx_print(struct ps_buffer *text, const char *format, ...)
{
    char piece[PIECE_SIZE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(piece, sizeof piece, format, arguments);
    va_end(arguments);
    if (text->size <= PS_MODEL_TEXT_MAX)
        ps_put_bytes(text, piece, strlen(piece));
}

static struct ps_onnx_numeral name_variable(size_t variable)
{
    struct ps_onnx_numeral name;
    if (variable < 3)
        snprintf(name.text, sizeof name.text, "%c", "xyz"[variable]);
    else
        snprintf(name.text, sizeof name.text, "x%zu", variable + 1);
    return name;
}

static struct ps_onnx_numeral name_operand(const struct ps_onnx_step *step,
                                           const struct ps_onnx_step *operand)
{
    return operand ? name_variable(operand->variable) : ps_onnx_format_number(step->number);
}

static void write_call(struct writer *w, const struct ps_onnx_step *step)
{
    char first[32] = "", call[PIECE_SIZE_MAX];
    if (step == w->program->head)
        snprintf(first, sizeof first, "outputs");
    else if (step->width)
        snprintf(first, sizeof first, "%zu", step->width);
    else if (step->right)
        snprintf(first, sizeof first, "%s", name_variable(step->right->variable).text);
    const char *rest = step->arguments ? step->arguments : "";
    bool has_arguments = *first || *rest;
    size_t size = step->label ? (size_t)snprintf(call, sizeof call, "%s: ", step->label) : 0;
    if (has_arguments)
        snprintf(call + size, sizeof call - size, "%s(%s%s%s)", step->function, first,
                 *first && *rest ? ", " : "", rest);
    else
        snprintf(call + size, sizeof call - size, "%s", step->function);
    bool is_layer = step->width && step->label;
    if ((is_layer && w->line_has_layer) ||
        w->text.size - w->line_start + strlen(call) + 3 > COLUMNS) {
        w->line_start = w->text.size + 1;
        w->line_has_layer = false;
        ps_onnx_print(&w->text, "\n   ");
    }
    w->line_has_layer |= is_layer;
    ps_onnx_print(&w->text, "%s%s%s", step->left ? " | " : " ", call,
                  step->left || has_arguments ? "" : "()");
}

static void release(struct writer *w, const struct ps_onnx_step *operand)
{
    if (operand)
        w->reads_left[operand->variable]--;
}

/* A statement continues while the next call is the only user of its result. Returns its last
 * step. */
static struct ps_onnx_step *measure_statement(struct writer *w, struct ps_onnx_step *step)
{
    release(w, step->left);
    release(w, step->right);
    while (step->next && step->use_count == 1 && step->next->left == step && step->next->function) {
        step = step->next;
        release(w, step->right);
    }
    return step;
}

static int write_steps(struct writer *w, struct ps_error *err)
{
    for (struct ps_onnx_step *step = w->program->first; step;) {
        struct ps_onnx_step *last = measure_statement(w, step);
        for (last->variable = 0; w->reads_left[last->variable] > 0;)
            if (++last->variable == VARIABLES_MAX)
                return ps_fail(err, "it keeps more than %d results at once", VARIABLES_MAX);
        w->reads_left[last->variable] = last->use_count;
        w->line_start = w->text.size;
        w->line_has_layer = false;
        ps_onnx_print(&w->text, "%s =", name_variable(last->variable).text);
        if (step->left || step->sign)
            ps_onnx_print(&w->text, " %s", name_operand(step, step->left).text);
        if (step->sign)
            ps_onnx_print(&w->text, " %c %s", step->sign, name_operand(step, step->right).text);
        for (; step != last->next; step = step->next)
            if (step->function)
                write_call(w, step);
        ps_onnx_print(&w->text, "\n");
    }
    return 0;
}

/* Where the model text cannot do what the file says, the user must accept the difference with
 * --set. */
static void write_conditions(struct writer *w)
{
    const struct ps_onnx_step *in_training_mode = NULL, *tied = NULL;
    for (const struct ps_onnx_step *step = w->program->last; step; step = step->previous) {
        if (step->use_count && step->is_in_training_mode)
            in_training_mode = step;
        if (step->use_count && step->is_tied)
            tied = step;
    }
    if (in_training_mode)
        ps_onnx_print(
            &w->text,
            "param eval_mode = false\n"
            "require eval_mode, \"the file has a %s in training mode, which has no fixed "
            "result for a record; export the model after eval(), or have it evaluated as in "
            "that mode with --set eval_mode=true\"\n\n",
            in_training_mode->function);
    if (tied)
        ps_onnx_print(&w->text,
                      "param untie = false\n"
                      "require untie + (is_training() == 0), \"in the file, %s shares its weight "
                      "with another layer, and here each has a copy; --set untie=true lets the "
                      "copies train apart\"\n\n",
                      tied->label);
}

static void write_start(struct writer *w)
{
    const struct ps_onnx_program *program = w->program;
    ps_onnx_print(&w->text, "# Imported from ONNX.\n");
    if (program->head)
        ps_onnx_print(&w->text, "# For other classes, train it with --init-except %s.\n",
                      program->head->label);
    ps_onnx_print(&w->text, "format 1\nparam frozen = \"\"\nfreeze frozen\n");
    for (const struct ps_onnx_step *step = program->first; step; step = step->next)
        if (step->is_frozen)
            ps_onnx_print(&w->text, "freeze \"%s\"\n", step->label);
    ps_onnx_print(&w->text, "\ndefault optimizer = adam\ndefault lr = 1e-4\n\n");
    write_conditions(w);
    if (program->task != PS_ONNX_MULTILABEL)
        ps_onnx_print(&w->text, "param classes = data_classes(%zu)\n",
                      program->task == PS_ONNX_MULTICLASS ? program->output_count : 0);
    if (program->head && program->task == PS_ONNX_MULTILABEL)
        ps_onnx_print(&w->text, "outputs = count(label())\n");
    else if (program->head)
        ps_onnx_print(&w->text, "outputs = if(classes%s, classes, count(label()))\n",
                      program->output_count == 1 ? " > 2" : "");
    ps_onnx_write_inputs(&w->text, program);
    ps_onnx_print(&w->text, "\n");
}

static void write_loss(struct writer *w)
{
    const struct ps_onnx_program *program = w->program;
    struct ps_onnx_numeral x = name_variable(program->output->variable);
    if (program->task == PS_ONNX_MULTILABEL) {
        ps_onnx_print(&w->text,
                      "\noutput logits = %s\nloss binary_cross_entropy(logits, label())\n", x.text);
        return;
    }
    ps_onnx_print(&w->text, "\nif classes\n    output logits = %s\n", x.text);
    if (program->output_count > 1)
        ps_onnx_print(&w->text, "    loss cross_entropy(logits, label())\n");
    else
        ps_onnx_print(&w->text, "    if count(logits) == 1\n"
                                "        loss binary_cross_entropy(logits, label())\n"
                                "    else\n"
                                "        loss cross_entropy(logits, label())\n"
                                "    end\n");
    ps_onnx_print(&w->text,
                  "else\n"
                  "    output estimate = %s%s\n"
                  "    loss squared_error(estimate, label())\n"
                  "end\n",
                  x.text, program->had_softmax ? " | softmax" : "");
}

const char *ps_onnx_model_text(struct ps_onnx_program *program, struct ps_arena *arena,
                               struct ps_error *err)
{
    struct writer w = {program};
    write_start(&w);
    int result = write_steps(&w, err);
    write_loss(&w);
    if (result == 0 && w.text.size > PS_MODEL_TEXT_MAX)
        result = ps_fail(err, "its model text would be over the limit of 4 MiB");
    const char *text = NULL;
    if (result == 0 && ps_buffer_check(&w.text, err) == 0)
        text = ps_arena_copy(arena, w.text.data, w.text.size, err);
    ps_buffer_free(&w.text);
    return text;
}
